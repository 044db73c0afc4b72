"""Internal: the schema of a plan, and how far one person can move it."""
