"""A query tried on public rows, to see where its error comes from. Nothing is charged."""
