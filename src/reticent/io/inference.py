"""Choosing the type of a text column, and its marks for decimals, from its cells."""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from reticent.core.errors import DataError
from reticent.core.plan.types import DATE, DATETIME, FLOAT, DataType
from reticent.io.conversion import (
    ISO,
    ISO_UTC,
    SERIAL,
    folded,
    in_format,
    parse,
    plain_number,
    read_moment,
    utc_offset,
)
from reticent.io.grid import CELL, LOOKS_LIKE_A_DATE, Notes, TextColumn, counted
from reticent.io.schema import THOUSANDS, Layout

_AMOUNT = CELL.str.contains(
    r"^[-+−(]?(?:\p{Sc} ?)?-?\d+(?:[.,' ]\d+)*(?: ?[%\p{Sc}]| \p{L}{1,5}|[-)])?$"
)
_NAMES_A_DATE = re.compile(r"(?i)(?:^|[^a-z])(?:date|day|dob|born|datum)(?:$|[^a-z])")

_FORMATS = [
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d/%m/%y", "%m/%d/%y"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y"),
]

_NUMERALS = CELL.str.contains(r"^[-+−]?[0-9.,][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?$")
_MARKED = CELL.str.contains(r"[.,'’\s]")


def infer_type(
    column: TextColumn, form: str | None, layout: Layout, notes: Notes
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
    column: TextColumn, number: pl.Expr, form: str | None, notes: Notes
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
    decimal = pl.when(number.str.contains("^[0-9]+[.][0-9]+$")).then(number)
    if column.count(merged := decimal.n_unique().over(parse(decimal, FLOAT)) > 1):
        notes.add(
            f'In "{column.name}", {column.first(CELL.is_in(column.passing(merged)))} is also '
            "written with other digits, and both were read as one number. If these are codes, "
            "declare the column as a string.",
            doubt=True,
        )
    return "int" if column.always(whole.is_not_null()) else "float", None


def _infer_moment(column: TextColumn, form: str, notes: Notes) -> tuple[str, str | None]:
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
    column: TextColumn, odd: pl.Expr, kind: str, options: str, notes: Notes
) -> tuple[str, None]:
    notes.add(
        f'"{column.name}" was read as text, because {column.first(odd)} is not a {kind} '
        f"({counted(column.count(odd), 'such cell')}). Correct the file, check {options}, or "
        "declare the column's type to read such cells as missing.",
        # Classifications mix digits with capitals, and are text.
        doubt=column.count(odd & ~CELL.str.contains("^[0-9]*[A-Z]{1,2}[0-9]*$")) > 0,
    )
    return "string", None


def _note_cases(column: TextColumn, notes: Notes) -> None:
    spellings = CELL.str.normalize("NFC").n_unique().over(folded(CELL))
    if column.count(spellings > 1):
        notes.add(
            f'In "{column.name}", {column.first(spellings > 1)} also occurs in another case. '
            "Declare the column's keys to read them as one value."
        )


def find_format(column: TextColumn) -> str:
    """The format that reads the most cells. Two that read them differently are refused."""
    if not column.mostly(LOOKS_LIKE_A_DATE) or column.mostly(is_date(ISO)):
        return ISO
    marks = {mark for mark in "/.- " if column.count(CELL.str.contains(mark, literal=True))}
    counts = {ISO: column.count(is_date(ISO))} | {
        form: column.count(in_format(CELL, form).is_not_null())
        for form in _FORMATS
        if form[2] in marks
    }
    best, *rivals = (form for form, count in counts.items() if count == max(counts.values()))
    for rival in rivals if best != ISO else ():
        differs = in_format(CELL, best) != in_format(CELL, rival)
        if column.count(differs):
            raise DataError(
                f'In "{column.name}", {column.first(differs)} could have its day or its month '
                f'first.\nSet date_format to "{best}" or "{rival}".'
            )
    return best


def is_date(form: str, dtype: DataType = DATE) -> pl.Expr:
    return read_moment(CELL, form, dtype).is_not_null()


def find_marks(columns: Sequence[TextColumn], layout: Layout, notes: Notes) -> Layout:
    """Fill in `decimal` and `thousands` from the columns that may hold numbers."""
    marked = [
        column.typed_in().where(_NUMERALS & _MARKED)
        for column in columns
        if column.count(_NUMERALS & _MARKED) and column.mostly(_NUMERALS)
    ]
    implied = {".": ",", ",": "."}.get(layout.thousands or "")
    decimal = layout.decimal or implied or _find_decimal(marked, layout, notes)
    thousands = layout.thousands
    if thousands is None:
        thousands = _find_thousands(marked, decimal, notes)
    return replace(layout, decimal=decimal, thousands=thousands)


def _find_decimal(columns: Sequence[TextColumn], layout: Layout, notes: Notes) -> str:
    marks = THOUSANDS if layout.thousands is None else (layout.thousands,)
    point, comma = (
        pl.any_horizontal(_fits(decimal, mark) for mark in marks if mark != decimal)
        for decimal in ".,"
    )
    # Most files have only plain decimals, which one cheap test settles.
    plain = _fits(".", "")
    if all(column.always(plain) for column in columns) and (
        not columns or any(column.count(~CELL.str.contains(r"\.[0-9]{3}$")) for column in columns)
    ):
        return "."
    points, commas = _count(columns, point & ~comma), _count(columns, comma & ~point)
    if commas > points:
        notes.add(
            f"{_first(columns, comma & ~point)} was taken to show that the decimal mark is a "
            "comma. If it is not, set decimal.",
            doubt=bool(points) or layout.separator == ",",
        )
        return ","
    if not points and _count(columns, point & comma):
        unclear = point & comma & (CELL.str.contains(",") | (layout.separator == ";"))
        unclear &= CELL.str.contains("[.,]")
        if _count(columns, unclear):
            raise DataError(
                f"{_first(columns, unclear)} could have a decimal mark or a thousands mark.\n"
                'Set decimal to "." or ",".'
            )
        if _count(columns, dotted := point & comma & CELL.str.contains("[.]")):
            notes.add(
                f"{_first(columns, dotted)} was read with a decimal point. "
                'If the point marks thousands, set decimal to ",".'
            )
    return "."


def _find_thousands(columns: Sequence[TextColumn], decimal: str, notes: Notes) -> str:
    unread = [column.where(~_fits(decimal, "")) for column in columns]
    unread = [column for column in unread if len(column.cells)]
    counts = {mark: _count(unread, _fits(decimal, mark)) for mark in THOUSANDS if mark != decimal}
    best = max(counts, key=counts.__getitem__)
    if not counts[best]:
        return ""
    notes.add(
        f'{_first(unread, _fits(decimal, best))} was taken to show that "{best}" marks thousands. '
        'If it does not, set thousands to "".'
    )
    return best


def _fits(decimal: str, thousands: str) -> pl.Expr:
    return plain_number(CELL, decimal, thousands).cast(pl.Float64, strict=False).is_not_null()


def _count(columns: Sequence[TextColumn], test: pl.Expr) -> int:
    return sum(column.count(test) for column in columns)


def _first(columns: Sequence[TextColumn], test: pl.Expr) -> str:
    column = next(column for column in columns if column.count(test))
    return f'In "{column.name}", {column.first(test)}'
