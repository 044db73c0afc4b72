"""Ordinary aggregates of one person's rows, which no other row can disturb."""

import polars as pl

from reticent.base.types import Kind, to_polars
from reticent.plan.tables import Summary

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
