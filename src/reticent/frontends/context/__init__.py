"""Internal: the Polars-style front end."""
