"""Internal: the one path from a plan to a published answer."""
