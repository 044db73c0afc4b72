"""Internal: SQL scalar expressions into our own, through an allow-list.

It refuses any node or argument of sqlglot's that it does not know.
"""

from reticent.frontends.sql_adapter.nodes import translate_node, translate_sql
from reticent.frontends.sql_adapter.site import Scope

__all__ = ["Scope", "translate_node", "translate_sql"]
