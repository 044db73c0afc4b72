"""The ways in which dates are written, and telling which one a column uses."""

import re
from dataclasses import replace

import polars as pl

from reticent.core.errors import DataError, InvalidInputError
from reticent.core.plan.types import DATE, DATETIME, DataType
from reticent.io.conversion import convert, parse
from reticent.io.grid import CELL, TextColumn

ISO = "iso"
ISO_UTC = "iso-utc"
SERIAL = "serial"
LOOKS_LIKE_A_DATE = CELL.str.contains(
    r"^(?:[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2}|[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]"
    r"|[0-9]{1,2}\.?[- ]\p{L}{3,9}\.?[- ][0-9]{2}|\p{L}{3,9}\.? [0-9]{1,2},? [0-9]{4})"
)

_FORMATS = [
    *(mark.join(order) for mark in "/.-" for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d/%m/%y", "%m/%d/%y"),
    *("%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y"),
]
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_SERIAL_OF_1970 = 25_569


def read_moment(text: pl.Expr, form: str | None, dtype: DataType) -> pl.Expr:
    """Read a date or a datetime that follows a format, or else is written in ISO form."""
    if form is None or form in (ISO, ISO_UTC):
        return parse(text, dtype)
    found = replace(DATETIME, zone="UTC") if _has_offset(form) else DATETIME
    return pl.coalesce(convert(_written(text, form), found, dtype), parse(text, dtype))


def _written(text: pl.Expr, form: str) -> pl.Expr:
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
        pl.DataFrame({"cell": ["x"]}).select(_written(CELL, form))
        sound = re.search("%[YyFD]", form) is not None
    except pl.exceptions.PolarsError:
        sound = False
    if not sound:
        raise InvalidInputError(
            f'"{form}" is not a date format.\n'
            'Write date_format, or the format of a column, like "%d/%m/%Y".'
        )


def find_format(column: TextColumn) -> str:
    """The format that reads the most cells. Two that read them differently are refused."""
    if not column.mostly(LOOKS_LIKE_A_DATE) or column.mostly(is_date(ISO)):
        return ISO
    marks = {mark for mark in "/.- " if column.count(CELL.str.contains(mark, literal=True))}
    counts = {ISO: column.count(is_date(ISO))} | {
        form: column.count(_written(CELL, form).is_not_null())
        for form in _FORMATS
        if form[2] in marks
    }
    best, *rivals = (form for form, count in counts.items() if count == max(counts.values()))
    for rival in rivals if best != ISO else ():
        differs = _written(CELL, best) != _written(CELL, rival)
        if column.count(differs):
            raise DataError(
                f'In "{column.name}", {column.first(differs)} could have its day or its month '
                f'first.\nSet date_format to "{best}" or "{rival}".'
            )
    return best


def is_date(form: str, dtype: DataType = DATE) -> pl.Expr:
    return read_moment(CELL, form, dtype).is_not_null()
