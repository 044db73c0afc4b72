"""Exact totals, histograms and marginals on Polars, and each person's totals scaled to a norm."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from threading import Lock

import numpy as np
import polars as pl

from reticent.core.exact import Ints
from reticent.core.plan.tables import Summary
from reticent.core.plan.types import DataType, Kind, Schema, to_polars
from reticent.core.totals import (
    CELL_BITS,
    ROUND_UP,
    Clipped,
    Grid,
    GridProduct,
    GridSquares,
    GridSum,
    Histogram,
    Marginal,
    PersonVector,
    Present,
    Rows,
    RowTotal,
    ValueSum,
)
from reticent.engines.polars.running import Passes, join, run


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
        if isinstance(total, GridProduct):
            inputs = ((pl.col(f"v{place}"), grid) for place, grid in total.factors)
            factors = (
                _snap(x, grid) if grid else pl.when(x.is_not_null()).then(1) for x, grid in inputs
            )
            terms.append(reduce(pl.Expr.mul, factors).cast(pl.Int128).alias(f"t{i}"))
            sums.append(pl.col(f"t{i}").sum())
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


def weights_of(weights: GridSum) -> pl.Expr:
    return _snap(pl.col(f"v{weights.input}"), weights.grid)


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
        """Batches come in any order, and on any thread."""
        with adding:
            np.add.at(counts, batch.to_series().to_numpy(), 1)

    places = rows.select(cell.cast(pl.Int64).fill_null(size))
    yield places.sink_batches(add, maintain_order=False, lazy=True)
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


# Exact totals of one person's rows, and scaling them to a norm.

# 2^32 terms of this size fit 128 bits.
_LARGEST_TERM = 2.0**93
_FRACTION = 2.0**62


def limbs(values: pl.Expr, name: str) -> list[pl.Expr]:
    """Split floats into integer columns, for `exact_sum`.

    A float sum rounds differently when the engine's batches split it differently, and those
    depend on other people's rows. Integers add up the same way in any order. Values saturate
    at about 1e28, and are cut below about 2e-19.
    """
    bounded = values.cast(pl.Float64).clip(-_LARGEST_TERM, _LARGEST_TERM)
    whole = bounded.abs().floor() * bounded.sign()
    fraction = ((bounded - whole) * _FRACTION).cast(pl.Int64, strict=False)
    return [
        whole.cast(pl.Int128, strict=False).alias(f"{name} whole"),
        fraction.cast(pl.Int128).alias(f"{name} fraction"),
    ]


def limb_sums(name: str) -> list[pl.Expr]:
    return [pl.col(f"{name} whole").sum(), pl.col(f"{name} fraction").sum()]


def exact_sum(name: str) -> pl.Expr:
    """The float that `limb_sums` stand for."""
    whole, fraction = (pl.col(f"{name} {part}").cast(pl.Float64) for part in ("whole", "fraction"))
    return whole + fraction * (1 / _FRACTION)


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


def person_cells(
    rows: pl.LazyFrame, person: str, by: Sequence[str], vector: PersonVector
) -> pl.DataFrame:
    """One row for each person and group, with the vector's coordinates in x0, x1, ..."""
    totals = list(
        {total: 0 for c in vector.coordinates if not isinstance(c, ValueSum) for _, total in c}
    )
    terms, sums = sum_up_terms(totals)
    results = []
    for i, coordinate in enumerate(vector.coordinates):
        if isinstance(coordinate, ValueSum):
            values = pl.col(f"v{coordinate.input}").cast(pl.Float64)
            terms += limbs(
                values.clip(*coordinate.bounds) if coordinate.bounds else values, f"x{i}"
            )
            sums += limb_sums(f"x{i}")
            value = exact_sum(f"x{i}")
        else:
            parts = [
                pl.col(f"t{totals.index(total)}").cast(pl.Int128) * weight
                for weight, total in coordinate
            ]
            value = sum(parts[1:], parts[0]).cast(pl.Float64)
        results.append((value * vector.unit).alias(f"x{i}"))
    cells = rows.with_columns(terms).group_by(*by, person=person).agg(sums)
    return run(cells.select(*by, "person", *results))


def norm_bins(cells: pl.DataFrame, vector: PersonVector, edges: Sequence[float]) -> pl.LazyFrame:
    """Each person's bin, in a column `bin`."""
    sizes = [_size(pl.col(f"x{i}"), vector) for i in range(len(vector.coordinates))]
    rows = pl.concat(cells.lazy().select("person", *limbs(size, "size")) for size in sizes)
    norm = exact_sum("size").sqrt() if vector.euclidean else exact_sum("size")
    position = pl.lit(pl.Series(edges, dtype=pl.Float64)).search_sorted(norm, side="left")
    return rows.group_by("person").agg(limb_sums("size")).select(bin=position)


def clipped_cells(cells: pl.DataFrame, clip: Clipped) -> pl.LazyFrame:
    """The cells with integer coordinates, each person's of norm at most the limit."""
    names = [f"x{i}" for i in range(len(clip.vector.coordinates))]
    cells = _within_range(cells.with_columns(pl.col(names) * clip.scale), names)
    whole = cells.lazy().with_columns(pl.col(names).round().cast(pl.Int64).cast(pl.Int128))
    sizes = [_size(pl.col(name), clip.vector) for name in names]
    norm = pl.col("norm")
    if clip.vector.euclidean:
        norm = (norm.cast(pl.Float64).sqrt() * ROUND_UP).ceil().cast(pl.Int128)
    norms = (
        whole.select("person", norm=sum(sizes[1:], sizes[0]))
        .group_by("person")
        .agg(pl.col("norm").sum())
        .select("person", norm.clip(lower_bound=clip.limit))
    )
    return whole.join(norms, on="person").with_columns(
        pl.col(name).abs() * clip.limit // pl.col("norm") * pl.col(name).sign() for name in names
    )


def _within_range(cells: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Halve a person until their largest cell fits. They stay far above the limit."""
    largest = pl.max_horizontal(pl.col(names).abs())
    if not cells.select((largest >= 2.0**CELL_BITS).any()).item():
        return cells
    _, bits = np.frexp(cells.select(largest.max().over("person")).to_series().to_numpy())
    factor = pl.Series(np.ldexp(1.0, np.minimum(CELL_BITS - bits, 0)))
    return cells.with_columns(pl.col(names) * factor)


def _size(value: pl.Expr, vector: PersonVector) -> pl.Expr:
    return value * value if vector.euclidean else value.abs()
