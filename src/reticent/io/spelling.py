"""Reading cells as a layout and a column's spec say they are written. Each is read alone."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import DATETIME, STRING, DataType, Kind
from reticent.io.conversion import convert, parse
from reticent.io.schema import ColumnSpec, Layout

_MISSING = r"(?i)^(?:|[.?–—-]|na|n\.a\.|#?n/a|<na>|nan|nat|null|none|\\N)$"

ISO = "iso"
ISO_UTC = "iso-utc"
SERIAL = "serial"
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_SERIAL_OF_1970 = 25_569


def read_text(text: pl.Expr, dtype: DataType, spec: ColumnSpec, layout: Layout) -> pl.Expr:
    """Read cells that have no padding. One that does not fit is null."""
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
    clocks = ("",) if re.search("%-?[HITR]", form) else _CLOCKS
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
