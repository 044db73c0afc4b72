"""Internal: composable transformations and measurements over plain values."""
