"""From a cell, or a Python value, to its declared type: row by row, and without failing.

Each row is read alone and nothing here fails on a row: a value that does not fit becomes null.
So one person's cells never change how another's are read.
"""

import datetime
import numbers
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any
from unicodedata import normalize

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import DATETIME, STRING, DataType, Kind, from_polars, to_polars
from reticent.io.schema import ColumnSpec, Layout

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

_MISSING = r"(?i)^(?:|[.?–—-]|na|n\.a\.|#?n/a|<na>|nan|nat|null|none|\\N)$"

ISO = "iso"
ISO_UTC = "iso-utc"
SERIAL = "serial"
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_SERIAL_OF_1970 = 25_569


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
    elif stored.is_decimal():
        # Versions of Polars round a direct cast differently. Text is always rounded correctly.
        column = column.cast(pl.String)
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
        return _whole(column)
    if wanted.kind is Kind.DATE:
        return column.dt.date()
    if wanted.kind is Kind.DATETIME and found.zone is None:
        return clean(_in_zone(column.cast(pl.Datetime("us")), wanted.zone), to_polars(wanted))
    return clean(column.cast(to_polars(wanted), strict=False), to_polars(wanted))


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
        exact = pl.when(number.abs() < 2.0**53).then(_whole(number))
        return pl.coalesce(text.cast(pl.Int64, strict=False), exact)
    if dtype.kind is Kind.DATE:
        day = _iso(text).str.slice(0, 10).str.to_date("%Y-%m-%d", strict=False)
        return clean(day, pl.Date())
    return clean(_datetime(_iso(text), dtype.zone), to_polars(dtype))


def _whole(number: pl.Expr) -> pl.Expr:
    """A float as an integer, or null if it is not one."""
    return pl.when(number == number.floor()).then(number.cast(pl.Int64, strict=False))


def utc_offset(text: pl.Expr) -> pl.Expr:
    """The "Z" or "+01:00" that ends an ISO datetime, or null."""
    return text.str.slice(16).str.extract(f"(?:{_OFFSET})$", 0)


def _in_zone(clock: pl.Expr, zone: str | None) -> pl.Expr:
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
    return pl.coalesce(moment, _in_zone(clock, zone))


def read_text(text: pl.Expr, dtype: DataType, spec: ColumnSpec, layout: Layout) -> pl.Expr:
    """Read cells that have no padding, as the layout and the spec say that they are written."""
    if dtype.is_text:
        return parse(recode(text.str.normalize("NFC"), STRING, spec), dtype)
    if spec.missing:
        text = pl.when(~is_one_of(text, spec.missing)).then(text)
    if dtype.is_numeric:
        text = plain_number(text, layout.decimal or ".", layout.thousands or "")
    elif dtype.kind is not Kind.BOOL:
        return recode(read_moment(text, spec.format, dtype), dtype, spec)
    return recode(parse(text, dtype), dtype, spec)


def recode(column: pl.Expr, dtype: DataType, spec: ColumnSpec) -> pl.Expr:
    """Turn missing codes into nulls, and other spellings of a key into the key."""
    if spec.missing and dtype.is_text:
        column = pl.when(~is_one_of(column.cast(pl.String), spec.missing)).then(column)
    elif spec.missing:
        column = pl.when(~column.is_in(_missing_values(dtype, spec).implode())).then(column)
    if dtype.kind is Kind.STRING and (known := _keys_by_spelling(spec)):
        key = folded(column).replace_strict(known, default=None, return_dtype=pl.String)
        column = pl.coalesce(key, column)
    return column


def replacements(dtype: DataType, spec: ColumnSpec) -> dict[Any, Any]:
    """What `recode` does, as a table of constants. Text is listed folded."""
    if dtype.is_text:
        return _keys_by_spelling(spec) | dict.fromkeys(_folded_texts(spec.missing))
    return dict.fromkeys(_missing_values(dtype, spec).to_physical() if spec.missing else ())


def _missing_values(dtype: DataType, spec: ColumnSpec) -> pl.Series:
    return _texts(spec.missing).to_frame().select(parse(pl.first(), dtype)).to_series().drop_nulls()


def _keys_by_spelling(spec: ColumnSpec) -> dict[str, str]:
    """Keys that differ only by case are left out, and so are matched exactly."""
    if not spec.keys:
        return {}
    keys = _texts(spec.keys).unique()
    spellings = _folded_texts(keys)
    uses = Counter(spellings)
    return {s: key for s, key in zip(spellings, keys, strict=True) if uses[s] == 1}


def is_missing(text: pl.Expr, spec: ColumnSpec) -> pl.Expr:
    """Whether a cell outside a text column says that there is no value."""
    usual = text.str.contains(_MISSING)
    return usual | is_one_of(text, spec.missing) if spec.missing else usual


def is_one_of(text: pl.Expr, values: Iterable[object]) -> pl.Expr:
    return folded(text).is_in(_folded_texts(values).implode())


def folded(text: pl.Expr) -> pl.Expr:
    return text.str.strip_chars().str.normalize("NFC").str.to_lowercase()


def fold(value: object) -> str:
    """What `folded` makes of a cell that holds this value."""
    return normalize("NFC", str(value).strip()).lower()


def accent_forms(text: str) -> list[str]:
    """A query does not normalise accents, so it lists both ways of writing them."""
    return list(dict.fromkeys([normalize("NFC", text), normalize("NFD", text)]))


def plain_number(text: pl.Expr, decimal: str, thousands: str) -> pl.Expr:
    """Respell a number with a decimal point and no groups. Misplaced marks leave no number."""
    text = text.str.replace("−", "-", literal=True)
    if thousands:
        mark = {" ": "[ \u00a0\u202f\u2009]", "'": "['’]"}.get(thousands, re.escape(thousands))
        # In India the groups before the last have two digits.
        inner = "{2,3}" if thousands == "," else "{3}"
        groups = f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{inner})*{mark}[0-9]{{3}}"
        grouped = text.str.contains(f"^[+-]?{groups}(?:[{decimal}][0-9]*)?$")
        text = pl.when(grouped).then(text.str.replace_all(mark, "")).otherwise(text)
    if decimal == ",":
        text = text.str.replace_many([",", "."], [".", ","])
    return text


def read_moment(text: pl.Expr, form: str | None, dtype: DataType) -> pl.Expr:
    """Read a date or a datetime that follows a format, or else is written in ISO form."""
    if form is None or form in (ISO, ISO_UTC):
        return parse(text, dtype)
    found = replace(DATETIME, zone="UTC") if _has_offset(form) else DATETIME
    return pl.coalesce(convert(in_format(text, form), found, dtype), parse(text, dtype))


def in_format(text: pl.Expr, form: str) -> pl.Expr:
    """The cells that follow a format, with or without a time, as datetimes."""
    if form == SERIAL:
        days = text.cast(pl.Float64, strict=False)
        # Spreadsheets count a 29 February 1900, so earlier numbers are a day out.
        days = pl.when(days.is_between(61, 2_958_465)).then(days - _SERIAL_OF_1970)
        return ((days * 86_400).round().cast(pl.Int64) * 10**6).cast(pl.Datetime("us"))
    clocks = ("",) if re.search("%-?[HITR]", form) else _CLOCK_FORMATS
    moment = pl.coalesce(
        text.str.to_datetime(form + clock, time_unit="us", strict=False) for clock in clocks
    )
    # %Y would take "24" for the year 24.
    return pl.when(moment.dt.year().is_between(1000, 9999)).then(moment)


def _has_offset(form: str) -> bool:
    return re.search("%[:#]?z", form) is not None


def check_format(form: str) -> None:
    """Refuse a format that no date can follow, before any cell is read."""
    if form in (ISO, ISO_UTC, SERIAL):
        return
    try:
        pl.DataFrame({"cell": ["x"]}).select(in_format(pl.col("cell"), form))
        sound = re.search("%[YyFD]", form) is not None
    except pl.exceptions.PolarsError:
        sound = False
    if not sound:
        raise InvalidInputError(
            f'"{form}" is not a date format.\n'
            'Write date_format, or the format of a column, like "%d/%m/%Y".'
        )


def _texts(values: Iterable[object]) -> pl.Series:
    return pl.Series([str(value) for value in values if value is not None], dtype=pl.String)


def _folded_texts(values: Iterable[object]) -> pl.Series:
    return _texts(values).str.strip_chars().str.normalize("NFC").str.to_lowercase()


def conform(value: Any, dtype: DataType) -> object:
    """The value as a plain object that a column of this type can hold, or else None."""
    if isinstance(value, np.generic):
        value = value.item()
    with suppress(OverflowError, ValueError):
        match dtype.kind:
            case Kind.BOOL if isinstance(value, bool):
                return value
            case Kind.INT if isinstance(value, numbers.Real) and value == int(float(value)):
                return int(float(value)) if abs(float(value)) < 2**63 else None
            case Kind.INT if isinstance(value, int) and -(2**63) <= value < 2**63:
                return value
            case Kind.FLOAT if isinstance(value, numbers.Real):
                return float(value)
            case Kind.STRING if isinstance(value, str):
                return str.encode(value).decode()
            case Kind.DATETIME if isinstance(value, datetime.datetime):
                moment = value.astimezone(datetime.UTC) if value.tzinfo else value
                return datetime.datetime.combine(moment.date(), moment.time().replace(fold=0))
            case Kind.DATE if isinstance(value, datetime.date):
                return datetime.date(value.year, value.month, value.day)
    return None
