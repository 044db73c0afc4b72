"""Running a lazy frame."""

import polars as pl

from reticent.base.errors import DataError


def run(lazy: pl.LazyFrame) -> pl.DataFrame:
    """Collect without moving filters into the scan.

    There they would skip Parquet row groups by their statistics, which may leave NaN out.
    Whether a row is read would then depend on the other rows of its row group.
    """
    try:
        flags = pl.QueryOptFlags(predicate_pushdown=False)
        return lazy.collect(engine="streaming", optimizations=flags)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = type(error).__name__
    # Raised outside the handler, so that no traceback leads to a message quoting a row.
    raise DataError(
        f"The table could not be read ({cause}).\n"
        "Check that its file is still there and unchanged, then load it again."
    )
