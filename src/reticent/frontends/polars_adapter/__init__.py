"""Internal: Polars expressions into our own, through an allow-list.

Polars does not promise that its serialised form is stable. Only this package reads that form,
and it refuses any node, field or option that it does not know.
"""

from reticent.frontends.polars_adapter.nodes import translate, translate_node
from reticent.frontends.polars_adapter.tree import Node, fields, read_tree, variant

__all__ = ["Node", "fields", "read_tree", "translate", "translate_node", "variant"]
