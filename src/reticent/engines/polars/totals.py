"""Exact totals, histograms and marginals on Polars."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from threading import Lock

import numpy as np
import polars as pl

from reticent.core.exact import Floats, Ints
from reticent.core.plan.tables import Summary
from reticent.core.plan.types import DataType, Kind, Schema, to_polars
from reticent.core.totals import (
    Distinct,
    Grid,
    GridProduct,
    GridSquares,
    GridSum,
    Histogram,
    Marginal,
    Present,
    Rows,
    RowTotal,
)
from reticent.engines.polars.running import Passes, join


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


def sum_up_terms(
    totals: Sequence[RowTotal], may_be_long: bool
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    """Columns to add to the rows, and the aggregates t0, t1, ... that then give the totals.

    A table has fewer than 2^32 rows until a step multiplies them, so terms of up to 2^32 add up
    within 64 bits. No term is negative, and the rest are below 2^53.
    """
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
                grids = (
                    [x for _, x in total.factors]
                    if isinstance(total, GridProduct)
                    else [total.grid]
                )
                is_short = math.prod(grid.steps for grid in grids if grid) <= 2**32
                wide = pl.UInt64 if is_short and not may_be_long else pl.Int128
                terms.append(term_of(total).cast(wide, wrap_numerical=True).alias(f"t{i}"))
                result = pl.col(f"t{i}").sum()
        sums.append(result.alias(f"t{i}"))
    return terms, sums


def term_of(total: RowTotal) -> pl.Expr:
    """What one row adds to a total, where null is nothing."""
    match total:
        case Present(place):
            return pl.col(f"v{place}").is_not_null().cast(pl.Int64)
        case GridSum(place, grid):
            return _snap(pl.col(f"v{place}"), grid)
        case GridSquares(place, grid):
            t = _snap(pl.col(f"v{place}"), grid)
            return (t * t + grid.steps // 2) // grid.steps
        case GridProduct(factors):
            parts = (term_of(GridSum(i, grid) if grid else Present(i)) for i, grid in factors)
            return reduce(pl.Expr.mul, parts)
    assert isinstance(total, Rows), "a distinct count is no sum over rows"
    return pl.lit(1, pl.Int64)


def bin_of(histogram: Histogram, values: pl.Expr) -> pl.Expr:
    """Null where the value is."""
    if isinstance(histogram.bins, Grid):
        return _snap(values, histogram.bins)
    search = _edges_at_most(histogram.bins)

    def places(batch: pl.Series) -> pl.Series:
        if not batch.has_nulls():
            return pl.Series(search(batch.to_numpy()))
        found = pl.Series(search(batch.fill_null(0.0).to_numpy()))
        return found.zip_with(batch.is_not_null(), found.clear(len(found)))

    return values.cast(pl.Float64).map_batches(places, pl.Int64, is_elementwise=True)


@lru_cache(maxsize=8)
def _edges_at_most(listed: tuple[float, ...]) -> Callable[[Floats], Ints]:
    """A search whose branches do not depend on the values, and so is several times as quick.

    Buckets never fall as values rise, so an edge in an earlier bucket than a value's is below it,
    and one in a later bucket above. Only those in its own are compared with it.
    """
    if not listed:
        return lambda x: np.zeros(len(x), np.int64)
    edges, low, high = np.array(listed, np.float64), listed[0], listed[-1]
    scale = _BUCKETS / max(high - low, 1e-300)

    def evenly(x: Floats) -> Ints:
        return np.asarray((x.clip(low, high) - low) * scale, np.int64)

    def by_size(x: Floats) -> Ints:
        return x.view(np.int64) >> 49

    # Negative floats count from the table's end, and downwards. -0.0 shares a bucket with 0.0.
    half = np.arange(_BUCKETS // 2)
    ways = (evenly, np.arange(_BUCKETS + 1)), (by_size, np.append(half, -half) + _BUCKETS // 2)
    tallies = [np.bincount(order[way(edges)], minlength=_BUCKETS + 1) for way, order in ways]
    (bucket, order), sizes = min(zip(ways, tallies, strict=True), key=lambda each: each[1].max())
    if (most := sizes.max()) > _MOST_IN_A_BUCKET:
        return lambda x: edges.searchsorted(x, side="right")
    before, ended = (sizes.cumsum() - sizes)[order], np.append(edges, np.nan)

    def search(values: Floats) -> Ints:
        places = np.empty(len(values), np.int64)
        for start in range(0, len(values), _IN_CACHE):
            x, found = values[start : start + _IN_CACHE], places[start : start + _IN_CACHE]
            found[:] = before.take(bucket(x))
            for _ in range(most):
                found += ended.take(found) <= x
        return places

    return search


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


MOST_CELLS = 2**24
_BUCKETS, _MOST_IN_A_BUCKET, _IN_CACHE = 2**15, 8, 2**14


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


def numbered(rows: pl.LazyFrame, keys: pl.DataFrame) -> tuple[pl.LazyFrame, pl.Expr]:
    """The rows, and the place of each among the keys. One that has none is left out, or is null."""
    if not keys.width:
        return rows, pl.lit(0, pl.Int64)
    if span := consecutive(keys):
        key = pl.col(keys.columns[0])
        # The offset of a key outside the span may wrap, but is not used.
        return rows, pl.when(key.is_between(span[0], span[-1])).then(key - span[0])
    rows = join(rows, keys.lazy().with_row_index("group"), keys.columns, "inner")
    return rows, pl.col("group").cast(pl.Int64)


def tally(
    rows: pl.LazyFrame, cell: pl.Expr, size: int, weight: pl.Expr | None = None
) -> Passes[Ints]:
    """The rows, or their weight, in each of `size` cells. A null cell is left out."""
    counts, adding = np.zeros(size + 1, dtype=np.int64), Lock()

    def add(batch: pl.DataFrame) -> None:
        """Batches come in any order, and on any thread."""
        weights = 1 if weight is None else batch["weight"].to_numpy()
        with adding:
            np.add.at(counts, batch["cell"].to_numpy(), weights)

    wanted = {"cell": cell.fill_null(size)} | (
        {} if weight is None else {"weight": weight.fill_null(0)}
    )
    # Adding columns keeps the number of rows, where selecting constants would not.
    named = rows.with_columns(**wanted).select(*wanted)
    yield named.sink_batches(add, maintain_order=False, lazy=True)
    return counts[:size]


def count_marginals(rows: pl.LazyFrame, needs: Sequence[Marginal]) -> Passes[dict[Marginal, Ints]]:
    """Polars holds fewer than 2^32 rows, so terms of 31 bits add up within 64."""
    if not needs:
        return {}
    cells: dict[Marginal, pl.Expr] = {}
    terms: dict[RowTotal, pl.Expr] = {}
    for need in needs:
        # A cell past the last takes the rows with a missing input.
        cell, size = pl.lit(0, pl.UInt32), math.prod(need.shape)
        for i, length in zip(need.inputs, need.shape, strict=True):
            cell = cell * length + pl.col(f"code {i}")
        cells[replace(need, total=Rows())] = cell.fill_null(size)
        if not isinstance(total := need.total, Rows):
            values = pl.col(f"v{total.input}")
            term = _snap(values, total.grid) if isinstance(total, GridSum) else values.is_not_null()
            terms[total] = term.cast(pl.Int64).fill_null(0)
    sums, adding = {need: np.zeros(math.prod(need.shape) + 1, np.int64) for need in needs}, Lock()

    def add(batch: pl.DataFrame) -> None:
        columns = {key: x.to_numpy() for key, x in zip([*cells, *terms], batch, strict=True)}
        with adding:
            for need, table in sums.items():
                np.add.at(table, columns[replace(need, total=Rows())], columns.get(need.total, 1))

    inputs = {i for need in needs for i in need.inputs}
    codes = (
        pl.col(f"v{i}").cast(pl.UInt32, wrap_numerical=True).alias(f"code {i}") for i in inputs
    )
    wanted = {f"sum {i}": x for i, x in enumerate([*cells.values(), *terms.values()])}
    # Adding columns keeps the number of rows, where selecting constants would not.
    named = rows.with_columns(codes).with_columns(**wanted).select(*wanted)
    yield named.sink_batches(add, maintain_order=False, lazy=True)
    return {need: table[:-1].reshape(need.shape) for need, table in sums.items()}


# Exact totals of one person's rows.

# 2^32 terms of this size fit 128 bits.
LARGEST_TERM = 2.0**93
FRACTION = 2.0**62


def limbs(values: pl.Expr, name: str) -> list[pl.Expr]:
    """Split floats into integer columns, for `exact_sum`.

    A float sum rounds differently when the engine's batches split it differently, and those
    depend on other people's rows. Integers add up the same way in any order. Values saturate
    at about 1e28, and are cut below about 2e-19.
    """
    bounded = values.cast(pl.Float64).clip(-LARGEST_TERM, LARGEST_TERM)
    whole = bounded.abs().floor() * bounded.sign()
    fraction = ((bounded - whole) * FRACTION).cast(pl.Int64, strict=False)
    return [
        whole.cast(pl.Int128, strict=False).alias(f"{name} whole"),
        fraction.cast(pl.Int128).alias(f"{name} fraction"),
    ]


def limb_sums(name: str) -> list[pl.Expr]:
    return [pl.col(f"{name} whole").sum(), pl.col(f"{name} fraction").sum()]


def exact_sum(name: str) -> pl.Expr:
    """The float that `limb_sums` stand for."""
    whole, fraction = (pl.col(f"{name} {part}").cast(pl.Float64) for part in ("whole", "fraction"))
    return whole + fraction * (1 / FRACTION)


def summarize(summary: Summary, name: str) -> tuple[list[pl.Expr], list[pl.Expr], pl.Expr]:
    """For values in the column `name`: what to add to rows, to aggregate, and to keep."""
    values, function = pl.col(name), summary.function
    if function in ("sum", "mean"):
        if summary.input.dtype.kind is Kind.FLOAT:
            terms, sums, total = limbs(values, name), limb_sums(name), exact_sum(name)
        else:
            terms, sums, total = [values.cast(pl.Int128)], [values.sum()], values
        if function == "sum":
            return terms, sums, total.cast(to_polars(summary.dtype), strict=False)
        # The caller divides by a count, so that there is one definition of division.
        return terms, sums, total.cast(pl.Float64)
    if function == "median":
        ends = [values.cast(pl.Float64).quantile(0.5, side) for side in ("lower", "higher")]
        return [], [(ends[0] * 0.5 + ends[1] * 0.5).alias(name)], values
    reduced = {
        "count": values.count(),
        "n_unique": values.drop_nulls().n_unique(),
        "min": values.min(),
        "max": values.max(),
        "first": values.drop_nulls().first(),
        "last": values.drop_nulls().last(),
    }[function]
    return [], [reduced], values.cast(to_polars(summary.dtype))
