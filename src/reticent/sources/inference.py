"""Choosing the type of a text column from its cells: the curator's act, never a query's."""

import re

import polars as pl

from reticent.base.types import DATE, DATETIME, FLOAT
from reticent.sources.dates import (
    ISO,
    ISO_UTC,
    LOOKS_LIKE_A_DATE,
    SERIAL,
    find_format,
    is_date,
)
from reticent.sources.grid import CELL, Column
from reticent.sources.layout import Layout
from reticent.sources.notes import Notes, counted
from reticent.sources.parsing import parse, utc_offset
from reticent.sources.spelling import folded, plain_number

_AMOUNT = CELL.str.contains(
    r"^[-+−(]?(?:\p{Sc} ?)?-?\d+(?:[.,' ]\d+)*(?: ?[%\p{Sc}]| \p{L}{1,5}|[-)])?$"
)
_NAMES_A_DATE = re.compile(r"(?i)(?:^|[^a-z])(?:date|day|dob|born|datum)(?:$|[^a-z])")


def infer_type(
    column: Column, form: str | None, layout: Layout, notes: Notes
) -> tuple[str, str | None]:
    """The narrowest type that fits every cell, and its date format. No cell is missing."""
    if column.cells.is_empty():
        return "string", None
    if form and form != SERIAL and column.always(is_date(form)):
        return _infer_moment(column, form, notes)
    number = plain_number(CELL, layout.decimal or ".", layout.thousands or "")
    is_number = parse(number, FLOAT).is_not_null()
    if column.mostly(is_number):
        return _infer_number(column, number, form, notes)
    if column.always(CELL.str.to_lowercase().is_in(["true", "false"])):
        return "bool", None
    if column.mostly(LOOKS_LIKE_A_DATE):
        return _infer_moment(column, form or find_format(column), notes)
    if column.mostly(_AMOUNT) and not column.count(CELL.str.contains("^0[0-9]")):
        return _left_as_text(column, ~is_number, "number", "decimal and thousands", notes)
    _note_cases(column, notes)
    return "string", None


def _infer_number(
    column: Column, number: pl.Expr, form: str | None, notes: Notes
) -> tuple[str, str | None]:
    whole = number.cast(pl.Int64, strict=False)
    # As floats, long identifiers would be rounded into one another.
    too_long = number.str.contains("^[+-]?[0-9]+$") & whole.is_null()
    if column.count(CELL.str.contains("^[+-]?0[0-9]") | too_long):
        return "string", None
    if column.count(odd := parse(number, FLOAT).is_null()):
        return _left_as_text(column, odd, "number", "decimal and thousands", notes)
    if _NAMES_A_DATE.search(column.name) and column.always(whole.is_between(10_000, 60_000)):
        if form == SERIAL:
            return "date", SERIAL
        notes.add(
            f'In "{column.name}", {column.first(whole > 0)} was read as a number. If it is a '
            f'spreadsheet\'s number for a date, set date_format to "{SERIAL}".',
            doubt=True,
        )
    return "int" if column.always(whole.is_not_null()) else "float", None


def _infer_moment(column: Column, form: str, notes: Notes) -> tuple[str, str | None]:
    dtype = DATETIME if column.count(CELL.str.contains(":")) else DATE
    if column.count(odd := ~is_date(form, dtype)):
        return _left_as_text(column, odd, "date", "date_format", notes)
    if "%y" in form:
        notes.add(
            f'In "{column.name}", {column.first(~odd)} has no century. '
            "Years are read as 1970 to 2069; write all four digits for others.",
            doubt=True,
        )
    has_offset = CELL.str.contains("^[0-9]{4}-") & utc_offset(CELL).is_not_null()
    if form == ISO and column.always(has_offset):
        return "datetime", ISO_UTC
    if column.count(has_offset) and not column.always(has_offset):
        return _left_as_text(column, ~has_offset, "time with an offset", "date_format", notes)
    return str(dtype), form


def _left_as_text(
    column: Column, odd: pl.Expr, kind: str, options: str, notes: Notes
) -> tuple[str, None]:
    notes.add(
        f'"{column.name}" was read as text, because {column.first(odd)} is not a {kind} '
        f"({counted(column.count(odd), 'such cell')}). Correct the file, check {options}, or "
        "declare the column's type to read such cells as missing.",
        # Classifications mix digits with capitals, and are text.
        doubt=column.count(odd & ~CELL.str.contains("^[0-9]*[A-Z]{1,2}[0-9]*$")) > 0,
    )
    return "string", None


def _note_cases(column: Column, notes: Notes) -> None:
    spellings = CELL.str.normalize("NFC").n_unique().over(folded(CELL))
    if column.count(spellings > 1):
        notes.add(
            f'In "{column.name}", {column.first(spellings > 1)} also occurs in another case. '
            "Declare the column's keys to read them as one value."
        )
