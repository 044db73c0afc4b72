"""Exact totals, histograms and marginals on Polars."""

import math
from collections.abc import Sequence
from threading import Lock

import numpy as np
import polars as pl

from reticent.core.exact import Ints
from reticent.core.plan.types import DataType, Kind, Schema, to_polars
from reticent.core.totals import (
    Grid,
    GridSquares,
    GridSum,
    Histogram,
    Marginal,
    Present,
    Rows,
    RowTotal,
)
from reticent.engines.polars.running import Passes, join, streamed


def as_key(values: pl.Expr, dtype: DataType) -> pl.Expr:
    """Give equal floats equal bits, so that a key never shows which row came first."""
    if dtype.kind is not Kind.FLOAT:
        return values
    return pl.when(values == 0).then(0.0).when(values.is_nan()).then(math.nan).otherwise(values)


def as_keys(columns: Sequence[pl.Expr], types: Schema) -> list[pl.Expr]:
    """The columns k0, k1, ..., in the types that they are published in."""
    return [
        as_key(column.cast(to_polars(dtype)), dtype).alias(f"k{i}")
        for i, (column, dtype) in enumerate(zip(columns, types.values(), strict=True))
    ]


def as_value(values: pl.Expr, dtype: DataType) -> pl.Expr:
    """Make NaN missing."""
    return values.fill_nan(None) if dtype.kind is Kind.FLOAT else values


def sum_up_terms(totals: Sequence[RowTotal]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Columns to add to the rows, and the aggregates t0, t1, ... that then give the totals."""
    terms, sums = [], []
    for i, total in enumerate(totals):
        if isinstance(total, Rows):
            sums.append(pl.len().alias(f"t{i}"))
            continue
        values = pl.col(f"v{total.input}")
        if isinstance(total, GridSum | GridSquares):
            t, steps = _snap(values, total.grid), total.grid.steps
            term = t if isinstance(total, GridSum) else (t * t + steps // 2) // steps
            # Terms are below 2^53, so a 128-bit sum cannot wrap.
            terms.append(term.cast(pl.Int128, wrap_numerical=True).alias(f"t{i}"))
            result = pl.col(f"t{i}").sum()
        elif isinstance(total, Present):
            result = values.count()
        else:
            result = values.n_unique() - (values.count() < pl.len())
        sums.append(result.alias(f"t{i}"))
    return terms, sums


def bin_of(histogram: Histogram, values: pl.Expr) -> pl.Expr:
    """Null where the value is."""
    if isinstance(histogram.bins, Grid):
        return _snap(values, histogram.bins)
    edges = pl.lit(pl.Series(histogram.bins, dtype=pl.Float64))
    place = edges.search_sorted(values.cast(pl.Float64), side="right")
    return pl.when(values.is_not_null()).then(place)


def count_of_bins(histogram: Histogram) -> int:
    bins = histogram.bins
    return 1 + (bins.steps if isinstance(bins, Grid) else len(bins))


def to_ints(column: pl.Series) -> Ints:
    column = column.fill_null(0)
    narrow = column.cast(pl.Int64, strict=False)
    return np.array(column.to_list(), dtype=object) if narrow.has_nulls() else narrow.to_numpy()


def _snap(values: pl.Expr, grid: Grid) -> pl.Expr:
    position = values.cast(pl.Float64) * grid.scale
    if grid.origin:
        position -= float(grid.origin)
    # The clipped value is not negative, so the cast rounds down. It needs no check of range.
    return (position.clip(0.0, float(grid.steps)) + 0.5).cast(pl.Int64, wrap_numerical=True)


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


def tally(rows: pl.LazyFrame, keys: pl.DataFrame, bin_: pl.Expr, bins: int) -> Passes[Ints]:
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

    yield streamed(rows.select(cell.cast(pl.Int64).fill_null(size)), add)
    return counts[:size]


def count_marginals(rows: pl.LazyFrame, needs: Sequence[Marginal]) -> Passes[dict[Marginal, Ints]]:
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

    yield streamed(rows.select(f"v{i}" for i in inputs), add)
    return tables
