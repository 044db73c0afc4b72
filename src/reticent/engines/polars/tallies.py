"""Counting rows into an array, which beats a hash table while the cells are few."""

from threading import Lock

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.engines.polars.joining import join
from reticent.engines.polars.running import stream

MOST_CELLS = 2**21


def consecutive(keys: pl.DataFrame) -> range | None:
    """The keys as a range, if they are one column of integers that rise by 1."""
    if keys.dtypes != [pl.Int64] or keys.is_empty() or keys.to_series().has_nulls():
        return None
    values = keys.to_series().to_numpy()
    found = range(int(values[0]), int(values[-1]) + 1)
    # The first test rules out a difference that has wrapped.
    return (
        found if found.stop - found.start == len(values) and (np.diff(values) == 1).all() else None
    )


def tally(rows: pl.LazyFrame, keys: pl.DataFrame, bin_: pl.Expr, bins: int) -> NDArray[np.int64]:
    """The rows in each bin of each key in turn. Other keys and null bins are left out."""
    if not keys.width:
        cell = bin_
    elif span := consecutive(keys):
        key = pl.col(keys.columns[0])
        # The offset of a key outside the span may wrap, but is not used.
        cell = pl.when(key.is_between(span[0], span[-1])).then((key - span[0]) * bins + bin_)
    else:
        rows = join(rows, keys.lazy().with_row_index("group"), keys.columns, "inner")
        cell = pl.col("group") * bins + bin_
    size = (keys.height if keys.width else 1) * bins
    counts, adding = np.zeros(size + 1, dtype=np.int64), Lock()

    def add(batch: pl.DataFrame) -> None:
        with adding:
            np.add.at(counts, batch.to_series().to_numpy(), 1)

    stream(rows.select(cell.cast(pl.Int64).fill_null(size)), add)
    return counts[:size]
