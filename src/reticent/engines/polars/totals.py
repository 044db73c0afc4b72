"""Exact totals as Polars expressions."""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from reticent.base.exact import Ints
from reticent.base.totals import (
    Grid,
    GridSquares,
    GridSum,
    Histogram,
    Present,
    Rows,
    RowTotal,
)
from reticent.base.types import DataType, Kind, Schema, to_polars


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
