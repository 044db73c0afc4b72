"""Internal: resolved expressions as Polars expressions that no row can make fail."""

from reticent.engines.polars.expressions.lowering import RULES, lower

__all__ = ["RULES", "lower"]
