"""Exact totals of one person's rows, and scaling them to a norm."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from reticent.core.plan.tables import Summary
from reticent.core.plan.types import Kind, to_polars
from reticent.core.totals import CELL_BITS, ROUND_UP, Clipped, PersonVector, ValueSum
from reticent.engines.polars.running import run
from reticent.engines.polars.totals import sum_up_terms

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
