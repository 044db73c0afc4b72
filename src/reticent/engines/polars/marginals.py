"""Many marginals in one pass over the rows."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import polars as pl

from reticent.base.exact import Ints
from reticent.base.totals import Marginal
from reticent.engines.polars.running import stream


def count_marginals(rows: pl.LazyFrame, needs: Sequence[Marginal]) -> dict[Marginal, Ints]:
    """A missing code is counted in one more place along its axis, which is then cut off."""
    if not needs:
        return {}
    sizes = {i: size for need in needs for i, size in zip(need.inputs, need.shape, strict=True)}
    tables = {need: np.zeros([size + 1 for size in need.shape], np.int64) for need in needs}
    adding = Lock()

    def add(batch: pl.DataFrame) -> None:
        codes = {i: batch[f"v{i}"].fill_null(size).to_numpy() for i, size in sizes.items()}
        for need, table in tables.items():
            cell = codes[need.inputs[0]]
            for i in need.inputs[1:]:
                cell = cell * (sizes[i] + 1) + codes[i]
            counts = np.bincount(cell)
            with adding:
                table.reshape(-1)[: len(counts)] += counts

    stream(rows.select(f"v{i}" for i in sizes), add)
    return {need: table[tuple(map(slice, need.shape))] for need, table in tables.items()}
