"""Internal: SQL scalar expressions into our own, through an allow-list.

It refuses any node or argument of sqlglot's that it does not know.
"""

from reticent.frontends.sql_adapter.nodes import translate_node
from reticent.frontends.sql_adapter.scope import Conventions, Scope
from reticent.frontends.sql_adapter.spark import translate_sql

__all__ = ["Conventions", "Scope", "translate_node", "translate_sql"]
