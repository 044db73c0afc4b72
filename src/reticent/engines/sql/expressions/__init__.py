"""Row-wise expressions as SQL that never fails, and means the same under every setting."""

from reticent.engines.sql.expressions.lowering import lower

__all__ = ["lower"]
