"""Running a lazy frame."""

from collections.abc import Callable
from typing import TypeVar

import polars as pl

from reticent.base.errors import DataError

_Result = TypeVar("_Result")


def run(lazy: pl.LazyFrame) -> pl.DataFrame:
    return _safely(lambda flags: lazy.collect(engine="streaming", optimizations=flags))


def stream(lazy: pl.LazyFrame, take: Callable[[pl.DataFrame], None]) -> None:
    """Hand over the rows a batch at a time, in any order and on any thread."""
    _safely(
        lambda flags: lazy.sink_batches(
            take, maintain_order=False, lazy=False, engine="streaming", optimizations=flags
        )
    )


def _safely(execute: Callable[[pl.QueryOptFlags], _Result]) -> _Result:
    """Execute without moving filters into the scan.

    There they would skip Parquet row groups by their statistics, which may leave NaN out.
    Whether a row is read would then depend on the other rows of its row group.
    """
    try:
        return execute(pl.QueryOptFlags(predicate_pushdown=False))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = type(error).__name__
    # Raised outside the handler, so that no traceback leads to a message quoting a row.
    raise DataError(
        f"The table could not be read ({cause}).\n"
        "Check that its file is still there and unchanged, then load it again."
    )
