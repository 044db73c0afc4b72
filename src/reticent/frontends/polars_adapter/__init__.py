"""Internal: Polars expressions into our own, through an allow-list.

Polars does not promise that its serialised form is stable. Only this package reads that form,
and it refuses any node, field or option that it does not know.
"""

from reticent.frontends.polars_adapter.nodes import translate

__all__ = ["translate"]
