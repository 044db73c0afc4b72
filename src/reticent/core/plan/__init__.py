"""Internal: expressions, table operations and key sets, as frozen data."""
