"""Internal: what `reticent audit` runs."""
