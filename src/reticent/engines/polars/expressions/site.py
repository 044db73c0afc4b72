"""What a lowering rule is given, and the constants and range checks that rules share.

Polars may evaluate both branches of a condition on every row, and some kernels also run on
the bytes under a null. So a rule makes its input safe first, and masks the result after.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from reticent.core.plan.expressions import RANGES, Value
from reticent.core.plan.types import DataType, Kind, to_polars
from reticent.engines.lowering import CallSite

Site: TypeAlias = CallSite[pl.Expr]
Rule: TypeAlias = Callable[[Site], pl.Expr]


def literal(value: Value, dtype: DataType) -> pl.Expr:
    """A constant of exactly the Polars type of `dtype`."""
    if value is not None and dtype.kind in (Kind.DATE, Kind.DATETIME, Kind.DURATION):
        return pl.lit(value, pl.Int64).cast(to_polars(dtype))
    return pl.lit(value, to_polars(dtype))


def series(values: Sequence[Value], dtype: DataType) -> pl.Series:
    """Constants of exactly the Polars type of `dtype`."""
    if dtype.kind in RANGES:
        return pl.Series(values, dtype=pl.Int64).cast(to_polars(dtype))
    return pl.Series(values, dtype=to_polars(dtype))


def in_range(count: pl.Expr, dtype: DataType) -> pl.Expr:
    """Read an Int64 as a date or a datetime, or as null outside the years 1 to 9999."""
    low, high = RANGES[dtype.kind]
    return pl.when(count.is_between(low, high)).then(count.clip(low, high)).cast(to_polars(dtype))
