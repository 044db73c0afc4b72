"""Reading cells as a layout and a column's spec say they are written. Each is read alone."""

import re
from collections import Counter
from collections.abc import Iterable

import polars as pl

from reticent.base.types import STRING, DataType, Kind
from reticent.sources.dates import read_moment
from reticent.sources.layout import ColumnSpec, Layout
from reticent.sources.parsing import parse

_MISSING = r"(?i)^(?:|[.?–—-]|na|n\.a\.|#?n/a|<na>|nan|nat|null|none|\\N)$"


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
        codes = _texts(spec.missing).to_frame().select(parse(pl.first(), dtype)).to_series()
        column = pl.when(~column.is_in(codes.drop_nulls().implode())).then(column)
    if spec.keys and dtype.kind is Kind.STRING:
        keys = _texts(spec.keys).unique()
        spellings = _folded_texts(keys)
        # Keys that differ only by case are matched exactly.
        uses = Counter(spellings)
        known = {s: key for s, key in zip(spellings, keys, strict=True) if uses[s] == 1}
        if known:
            key = folded(column).replace_strict(known, default=None, return_dtype=pl.String)
            column = pl.coalesce(key, column)
    return column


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


def _texts(values: Iterable[object]) -> pl.Series:
    return pl.Series([str(value) for value in values if value is not None], dtype=pl.String)


def _folded_texts(values: Iterable[object]) -> pl.Series:
    return _texts(values).str.strip_chars().str.normalize("NFC").str.to_lowercase()
