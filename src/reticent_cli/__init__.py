"""Internal: the `reticent` command.

It stands beside the library and each command imports what it needs, so that `--help` waits for
neither Polars nor NumPy.
"""
