"""Running a lazy frame."""

import polars as pl


def run(lazy: pl.LazyFrame) -> pl.DataFrame:
    """Collect without moving filters into the scan.

    There they would skip Parquet row groups by their statistics, which may leave NaN out.
    Whether a row is read would then depend on the other rows of its row group.
    """
    return lazy.collect(
        engine="streaming", optimizations=pl.QueryOptFlags(predicate_pushdown=False)
    )
