"""Many marginals in one pass over the rows."""

from collections.abc import Sequence
from threading import Lock

import numpy as np
import polars as pl

from reticent.base.exact import Ints
from reticent.base.totals import Marginal
from reticent.engines.polars.running import stream


def count_marginals(rows: pl.LazyFrame, needs: Sequence[Marginal]) -> dict[Marginal, Ints]:
    if not needs:
        return {}
    inputs = sorted({i for need in needs for i in need.inputs})
    tables, adding = {need: np.zeros(need.shape, np.int64) for need in needs}, Lock()

    def add(batch: pl.DataFrame) -> None:
        columns = dict(zip(inputs, batch, strict=True))
        codes = {i: column.fill_null(0).to_numpy() for i, column in columns.items()}
        present = {i: x.is_not_null().to_numpy() for i, x in columns.items() if x.has_nulls()}
        for need, table in tables.items():
            cell = codes[need.inputs[0]]
            for i, size in zip(need.inputs[1:], need.shape[1:], strict=True):
                cell = cell * size + codes[i]
            if masks := [present[i] for i in need.inputs if i in present]:
                cell = cell[np.logical_and.reduce(masks)]
            counts = np.bincount(cell)
            with adding:
                table.reshape(-1)[: len(counts)] += counts

    stream(rows.select(f"v{i}" for i in inputs), add)
    return tables
