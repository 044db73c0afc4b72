"""Internal: errors, exact numbers, column types and the privacy unit."""
