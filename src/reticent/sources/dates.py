"""The ways in which dates are written, and telling which one a column uses."""

import re

import polars as pl

from reticent.base.errors import DataError, InvalidInputError
from reticent.base.types import DATETIME
from reticent.sources.grid import CELL, Column
from reticent.sources.parsing import parse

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


def as_iso(text: pl.Expr, form: str | None) -> pl.Expr:
    """Respell the cells that follow a format, with or without a time. Others stay as they are."""
    if form is None or form in (ISO, ISO_UTC):
        return text
    if form == SERIAL:
        days = text.cast(pl.Float64, strict=False)
        # Spreadsheets count a 29 February 1900, so earlier numbers are a day out.
        days = pl.when(days.is_between(61, 2_958_465)).then(days - _SERIAL_OF_1970)
        moment = ((days * 86_400).round().cast(pl.Int64) * 10**6).cast(pl.Datetime("us"))
    else:
        clocks = ("",) if re.search("%-?[HITR]", form) else _CLOCKS
        moment = pl.coalesce(
            text.str.to_datetime(form + clock, time_unit="us", strict=False) for clock in clocks
        )
        # %Y would take "24" for the year 24.
        moment = pl.when(moment.dt.year().is_between(1000, 9999)).then(moment)
    offset = "%:z" if re.search("%[:#]?z", form) else ""
    return pl.coalesce(moment.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{offset}"), text)


def check_format(form: str) -> None:
    """Refuse a format that no date can follow, before any cell is read."""
    try:
        pl.DataFrame({"cell": ["x"]}).select(as_iso(CELL, form))
        sound = form in (ISO, ISO_UTC, SERIAL) or re.search("%[YyFD]", form) is not None
    except pl.exceptions.PolarsError:
        sound = False
    if not sound:
        raise InvalidInputError(
            f'"{form}" is not a date format.\n'
            'Write date_format, or the format of a column, like "%d/%m/%Y".'
        )


def find_format(column: Column) -> str:
    """The format that reads the most cells. Two that read them differently are refused."""
    if not column.mostly(LOOKS_LIKE_A_DATE) or column.mostly(is_date(ISO)):
        return ISO
    counts = {form: column.count(is_date(form)) for form in (ISO, *_FORMATS)}
    best, *rivals = (form for form, count in counts.items() if count == max(counts.values()))
    for rival in rivals if best != ISO else ():
        differs = as_iso(CELL, best) != as_iso(CELL, rival)
        if column.count(differs):
            raise DataError(
                f'In "{column.name}", {column.first(differs)} could have its day or its month '
                f'first.\nSet date_format to "{best}" or "{rival}".'
            )
    return best


def is_date(form: str) -> pl.Expr:
    return parse(as_iso(CELL, form), DATETIME).is_not_null()
