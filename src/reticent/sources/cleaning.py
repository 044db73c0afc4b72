"""From any Polars type to the one that stands for its kind, row by row and without failing."""

from datetime import date

import polars as pl

from reticent.base.types import Kind, from_polars, to_polars

_FIRST_DAY = (date.min - date(1970, 1, 1)).days
_LAST_DAY = (date.max - date(1970, 1, 1)).days
_TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6}
_MOST_MILLISECONDS = (2**63 - 1) // 1000


def clean(column: pl.Expr, stored: pl.DataType) -> pl.Expr:
    """Give a column of a supported type its standard type. What does not fit becomes null."""
    dtype = from_polars(stored)
    if isinstance(stored, pl.List):
        item = stored.inner() if isinstance(stored.inner, type) else stored.inner
        cleaned = clean(pl.element(), item)
        return column if cleaned.meta.eq(pl.element()) else column.list.eval(cleaned)
    if dtype.kind is Kind.DATE:
        column = _within(column, _FIRST_DAY, _LAST_DAY)
    elif isinstance(stored, pl.Datetime) and stored.time_unit != "ns":
        # A day's margin keeps the year in range both in UTC and on the zone's own clocks.
        margin = 0 if stored.time_zone in (None, "UTC") else 1
        day = _TICKS_PER_DAY[stored.time_unit]
        column = _within(column, (_FIRST_DAY + margin) * day, (_LAST_DAY + 1 - margin) * day - 1)
    elif stored == pl.Duration("ms"):
        column = _within(column, -_MOST_MILLISECONDS, _MOST_MILLISECONDS)
    standard = to_polars(dtype)
    return column if stored == standard else column.cast(standard, strict=False)


def _within(column: pl.Expr, low: int, high: int) -> pl.Expr:
    return pl.when(column.to_physical().is_between(low, high)).then(column)
