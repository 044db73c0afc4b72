"""From the type that a column has to the one that was declared, row by row and without failing."""

from datetime import date

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import DataType, Kind, from_polars, to_polars

_FIRST_DAY = (date.min - date(1970, 1, 1)).days
_LAST_DAY = (date.max - date(1970, 1, 1)).days
_TICKS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6}
MOST_MILLISECONDS = (2**63 - 1) // 1000

_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = "[0-9]{2}:[0-9]{2}"
_SECONDS = r":[0-5][0-9](?:\.[0-9]{1,9})?"
_OFFSET = "Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?"
_DATETIME = f"^{_DAY}(?:[T ]{_CLOCK}(?:{_SECONDS})? ?(?:{_OFFSET})?)?$"

_TRUE = ["true", "t", "yes", "y", "1"]
_FALSE = ["false", "f", "no", "n", "0"]

PARSED_KINDS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING, Kind.ENUM, Kind.DATE, Kind.DATETIME)

_NUMBERS = {Kind.BOOL, Kind.INT, Kind.FLOAT}
_MOMENTS = {Kind.DATE, Kind.DATETIME}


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
        column = _within(column, -MOST_MILLISECONDS, MOST_MILLISECONDS)
    standard = to_polars(dtype)
    return column if stored == standard else column.cast(standard, strict=False)


def _within(column: pl.Expr, low: int, high: int) -> pl.Expr:
    return pl.when(column.to_physical().is_between(low, high)).then(column)


def check_conversion(name: str, found: DataType, wanted: DataType) -> None:
    """Refuse, from the two types alone, what `convert` cannot do."""
    kinds = {found.kind, wanted.kind}
    via_text = (found.is_text or wanted.is_text) and kinds.issubset(PARSED_KINDS)
    if found == wanted or found.kind is Kind.NULL or via_text:
        return
    if not (kinds <= _NUMBERS or kinds <= _MOMENTS):
        raise InvalidInputError(
            f'The column "{name}" holds {found}, which cannot be read as {wanted}.\n'
            "Declare another type, or leave the column out of schema=."
        )


def convert(column: pl.Expr, found: DataType, wanted: DataType) -> pl.Expr:
    """Convert a cleaned column row by row. A value with no counterpart becomes null."""
    if found == wanted:
        return column
    if found.kind is Kind.NULL:
        return column.cast(to_polars(wanted))
    if found.is_text or wanted.is_text:
        return parse(column.cast(pl.String), wanted)
    if wanted.kind is Kind.BOOL:
        return pl.when(column == 1).then(True).when(column == 0).then(False)
    if (found.kind, wanted.kind) == (Kind.FLOAT, Kind.INT):
        return whole(column)
    if wanted.kind is Kind.DATE:
        return column.dt.date()
    if wanted.kind is Kind.DATETIME and found.zone is None:
        return clean(in_zone(column.cast(pl.Datetime("us")), wanted.zone), to_polars(wanted))
    return clean(column.cast(to_polars(wanted), strict=False), to_polars(wanted))


def parse(text: pl.Expr, dtype: DataType) -> pl.Expr:
    """Read text as one of the `PARSED_KINDS`. Each cell is read alone, and is null if it fails."""
    if dtype.is_text:
        return text.cast(to_polars(dtype), strict=False)
    text = text.str.strip_chars()
    if dtype.kind is Kind.BOOL:
        word = text.str.to_lowercase()
        return pl.when(word.is_in(_TRUE)).then(True).when(word.is_in(_FALSE)).then(False)
    if dtype.kind is Kind.FLOAT:
        return text.cast(pl.Float64, strict=False).fill_nan(None)
    if dtype.kind is Kind.INT:
        # "3.0" and "1e+05" are whole numbers. From 2^53 on, the float may have been rounded.
        number = text.cast(pl.Float64, strict=False)
        exact = pl.when(number.abs() < 2.0**53).then(whole(number))
        return pl.coalesce(text.cast(pl.Int64, strict=False), exact)
    if dtype.kind is Kind.DATE:
        day = _iso(text).str.slice(0, 10).str.to_date("%Y-%m-%d", strict=False)
        return clean(day, pl.Date())
    return clean(_datetime(_iso(text), dtype.zone), to_polars(dtype))


def whole(number: pl.Expr) -> pl.Expr:
    """A float as an integer, or null if it is not one."""
    return pl.when(number == number.floor()).then(number.cast(pl.Int64, strict=False))


def utc_offset(text: pl.Expr) -> pl.Expr:
    """The "Z" or "+01:00" that ends an ISO datetime, or null."""
    return text.str.slice(16).str.extract(f"(?:{_OFFSET})$", 0)


def in_zone(clock: pl.Expr, zone: str | None) -> pl.Expr:
    """The first moment at which a zone's clocks show this time, or null if they skip it."""
    return clock.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")


def _iso(text: pl.Expr) -> pl.Expr:
    return pl.when(text.str.contains(_DATETIME)).then(text)


def _datetime(text: pl.Expr, zone: str | None) -> pl.Expr:
    """A cell with an offset names a moment; one without is a time on the zone's clocks."""
    minutes = (text + "T00:00").str.slice(11, 5)  # a date alone means midnight
    seconds = text.str.slice(16).str.extract(f"^{_SECONDS}", 0).fill_null(":00")
    clock = pl.concat_str(text.str.slice(0, 10), pl.lit(" "), minutes, seconds).str.to_datetime(
        "%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False
    )
    offset = utc_offset(text).str.replace("Z", "+00").str.replace(":", "").str.pad_end(5, "0")
    hhmm = offset.cast(pl.Int64, strict=False)
    ahead = hhmm.sign() * (hhmm.abs() // 100 * 60 + hhmm.abs() % 100)
    moment = (clock.to_physical() - ahead * 60_000_000).cast(pl.Datetime("us", zone))
    return pl.coalesce(moment, in_zone(clock, zone))
