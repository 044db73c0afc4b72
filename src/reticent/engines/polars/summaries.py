"""Exact totals of one person's rows: as Polars aggregates, and over runs of sorted rows."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.plan.tables import Summary
from reticent.core.plan.types import Kind, to_polars
from reticent.engines.polars.sorting import Piece

Words: TypeAlias = NDArray[np.int64]

_LIMB = 31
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


def adds_up(summary: Summary) -> bool:
    """Whether `over_runs` has it."""
    is_number = summary.input.dtype.kind in (Kind.FLOAT, Kind.INT, Kind.BOOL)
    return summary.function == "count" or (summary.function in ("sum", "mean") and is_number)


def as_term(summary: Summary, values: pl.Expr) -> pl.Expr:
    """What each row adds to it."""
    if summary.function == "count":
        return values.is_not_null()
    return values.fill_null(False if summary.input.dtype.kind is Kind.BOOL else 0)


def over_runs(summary: Summary, terms: NDArray[Any]) -> Callable[[Piece], pl.Series]:
    """What `summarize` gives for each cell of a piece."""
    dtype = pl.Float64 if summary.function == "mean" else to_polars(summary.dtype)
    is_size = terms.dtype == np.bool_ and terms.all()

    def totals(piece: Piece) -> pl.Series:
        if is_size:
            return pl.Series(piece.sizes)
        if (own := terms.take(piece.rows)).dtype.kind == "f":
            return pl.Series(float_sums(own, piece.cells))
        if _fit_together(own := own.astype(np.int64)):
            return pl.Series(sums(own, piece.cells))
        parts = own >> _LIMB, own & (2**_LIMB - 1)
        high, low = (pl.lit(pl.Series(sums(each, piece.cells))).cast(pl.Int128) for each in parts)
        return pl.select(high * 2**_LIMB + low).to_series()

    return lambda piece: totals(piece).cast(dtype, strict=False)


def sums(terms: Words, starts: Words) -> Words:
    """Of each run. A running total may wrap, and its differences are exact all the same."""
    if 3 * len(starts) < len(terms):
        return np.add.reduceat(terms, starts)
    running = np.zeros(len(terms) + 1, np.int64)
    np.cumsum(terms, out=running[1:])
    before, found = running.take(starts), np.empty(len(starts), np.int64)
    np.subtract(before[1:], before[:-1], out=found[:-1])
    found[-1:] = running[-1:] - before[-1:]
    return found


def whole_sums(terms: Words, starts: Words) -> Floats:
    """Small terms need only one limb. Both ways round once, so other runs make no difference."""
    if _fit_together(terms):
        return sums(terms, starts).astype(float)
    return np.add(*_limb_sums(terms, starts))


def float_sums(values: Floats, starts: Words) -> Floats:
    """As `limbs` defines them: whole parts and fractions are each summed exactly."""
    top = None
    if max(values.max(initial=0), -values.min(initial=0)) >= FRACTION:
        values = values.clip(-LARGEST_TERM, LARGEST_TERM)
        with np.errstate(under="ignore"):  # Whatever the user has set, a tiny value is no error.
            top = np.trunc(values / FRACTION)
        values = values - top * FRACTION
    wholes = values.astype(np.int64)
    fractions = ((values - wholes) * FRACTION).astype(np.int64)
    if top is None:
        found = whole_sums(wholes, starts)
    else:
        upper = sums(top.astype(np.int64), starts) * FRACTION
        middle, lower = _limb_sums(wholes, starts)
        # The second term holds exactly what the first sum lost, so the whole rounds only once.
        found = (first := upper + middle) + ((upper - first) + middle + lower)
    return found + np.add(*_limb_sums(fractions, starts)) / FRACTION if fractions.any() else found


def _fit_together(terms: Words) -> bool:
    return max(int(terms.max(initial=0)), -int(terms.min(initial=0))) * len(terms) < 2**63


def _limb_sums(terms: Words, starts: Words) -> tuple[Floats, Floats]:
    """Two floats whose sum is exactly that of each run, as long as that is below 2^84."""
    mask = 2**_LIMB - 1
    high, low = sums(terms >> _LIMB, starts), sums(terms & mask, starts)
    return (high + (low >> _LIMB)) * 2.0**_LIMB, (low & mask).astype(float)
