"""Exact totals as Polars aggregates, for keys that are found or matched by a hash table."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import polars as pl

from reticent.core.exact import Ints
from reticent.core.plan.types import DataType, Kind
from reticent.core.totals import (
    Distinct,
    Grid,
    GridProduct,
    GridSquares,
    GridSum,
    Present,
    Rows,
    RowTotal,
)


def as_value(values: pl.Expr, dtype: DataType) -> pl.Expr:
    """Make NaN missing."""
    return values.fill_nan(None) if dtype.kind is Kind.FLOAT else values


def largest_term(total: RowTotal) -> int:
    """The most that one row adds. No term is negative."""
    if isinstance(total, GridProduct):
        return math.prod(grid.steps for _, grid in total.factors if grid)
    return total.grid.steps if isinstance(total, GridSum | GridSquares) else 1


def fits_a_word(total: RowTotal, may_be_long: bool) -> bool:
    """Until a step multiplies them there are fewer than 2^32 rows, so 32 bits add up within 64."""
    return largest_term(total) <= (1 if may_be_long else 2**32)


def sum_up_terms(totals: Sequence[RowTotal]) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Columns to add to the rows, and the aggregates t0, t1, ... of totals that fit a word."""
    terms, sums = [], []
    for i, total in enumerate(totals):
        match total:
            case Rows():
                result = pl.len()
            case Present(place):
                result = pl.col(f"v{place}").count()
            case Distinct(place):
                result = (values := pl.col(f"v{place}")).n_unique() - (values.count() < pl.len())
            case _:
                terms.append(_term_of(total).cast(pl.UInt64, wrap_numerical=True).alias(f"t{i}"))
                result = pl.col(f"t{i}").sum()
        sums.append(result.alias(f"t{i}"))
    return terms, sums


def _term_of(total: RowTotal) -> pl.Expr:
    """What one row adds to a total, where null is nothing."""
    match total:
        case Present(place):
            return pl.col(f"v{place}").is_not_null().cast(pl.Int64)
        case GridSum(place, grid):
            return _snap(pl.col(f"v{place}"), grid)
        case GridSquares(place, grid):
            t = _snap(pl.col(f"v{place}"), grid)
            return (t * t + grid.steps // 2) // grid.steps
    assert isinstance(total, GridProduct)
    parts = (_term_of(GridSum(i, grid) if grid else Present(i)) for i, grid in total.factors)
    return reduce(pl.Expr.mul, parts)


def to_ints(column: pl.Series) -> Ints:
    column = column.fill_null(0) if column.has_nulls() else column
    narrow = column.cast(pl.Int64, strict=False)
    return np.array(column.to_list(), dtype=object) if narrow.has_nulls() else narrow.to_numpy()


def _snap(values: pl.Expr, grid: Grid) -> pl.Expr:
    position = values.cast(pl.Float64) * grid.scale
    if grid.origin:
        position -= float(grid.origin)
    # The clipped value is not negative, so the cast rounds down. It needs no check of range.
    return (position.clip(0.0, float(grid.steps)) + 0.5).cast(pl.Int64, wrap_numerical=True)
