"""Internal: the embedded engine."""
