"""Reading text as a given type. Each cell is read alone, and is null if it does not parse."""

import polars as pl

from reticent.base.types import DataType, Kind, to_polars
from reticent.sources.cleaning import clean

_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = "[0-9]{2}:[0-9]{2}"
_SECONDS = r":[0-5][0-9](?:\.[0-9]{1,9})?"
_OFFSET = "Z|[+-](?:[01][0-9]|2[0-3])(?::?[0-5][0-9])?"
_DATETIME = f"^{_DAY}(?:[T ]{_CLOCK}(?:{_SECONDS})? ?(?:{_OFFSET})?)?$"

_TRUE = ["true", "t", "yes", "y", "1"]
_FALSE = ["false", "f", "no", "n", "0"]

PARSED_KINDS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING, Kind.ENUM, Kind.DATE, Kind.DATETIME)


def parse(text: pl.Expr, dtype: DataType) -> pl.Expr:
    """Read a String column as a type of one of the `PARSED_KINDS`."""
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
