"""What a curator declares of a table: its columns' types, and how its file is written."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any
from unicodedata import normalize

import polars as pl

from reticent.core.errors import DataError, InvalidInputError, quoted, unknown_column
from reticent.core.plan.types import (
    BOOL,
    DATE,
    DATETIME,
    DURATION,
    FLOAT,
    INT,
    OTHER,
    STRING,
    DataType,
    from_polars,
)

THOUSANDS = (",", ".", " ", "'")

_NAMED = {str(dtype): dtype for dtype in (INT, FLOAT, STRING, BOOL, DATE, DATETIME)}
_PYTHON: dict[type, DataType] = {
    int: INT,
    float: FLOAT,
    str: STRING,
    bool: BOOL,
    date: DATE,
    datetime: DATETIME,
    timedelta: DURATION,
}


@dataclass(frozen=True)
class Layout:
    """Each field is None for "detect" or "does not apply"."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    """The mark between groups of digits, or "" for none."""
    encoding: str | None = None
    header_row: int | None = None
    """The line of the file, or the row of the sheet, that names the columns, from 1. 0 is none."""
    sheet: str | int | None = None
    """A sheet's name, or its position. The first is 1."""
    date_format: str | None = None
    """The format of each date column that has none of its own."""
    footer: str | None = None
    """The label of the rows that are totals, with | between several, or "" for none."""
    row_names: bool | None = None
    """Whether each row starts with a cell that the header does not name, as R writes them."""
    version: int | None = None
    """Of a Delta table."""

    def __post_init__(self) -> None:
        mark = self.separator
        is_mark = isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
        rules = {
            "separator": (is_mark, 'one character, such as ";" or a tab'),
            "decimal": (self.decimal in (".", ","), '"." or ","'),
            "thousands": (
                self.thousands in ("", *THOUSANDS) and self.thousands != self.decimal,
                "a comma, a point, a space, an apostrophe or empty, and differ from decimal",
            ),
            "encoding": (_is_encoding(self.encoding), 'a name such as "utf-8" or "cp1252"'),
            "header_row": (
                _is_position(self.header_row, least=0),
                "a line's number from 1, or 0 for a file with no header",
            ),
            "sheet": (
                isinstance(self.sheet, str) or _is_position(self.sheet),
                "a sheet's name, or its position from 1",
            ),
            "date_format": (isinstance(self.date_format, str), 'text such as "%d/%m/%Y"'),
            "footer": (isinstance(self.footer, str), 'a label such as "Total", or "" for none'),
            "row_names": (isinstance(self.row_names, bool), "true or false"),
            "version": (_is_position(self.version, least=0), "a whole number from 0"),
        }
        for option, (holds, rule) in rules.items():
            if not holds and (value := getattr(self, option)) is not None:
                raise InvalidInputError(f"{option} cannot be {value!r}.\nIt must be {rule}.")


@dataclass(frozen=True)
class ColumnSpec:
    type: str | None = None
    """None to infer it, or for a Parquet column to keep it as stored."""
    format: str | None = None
    """How dates are written, such as "%d/%m/%Y"."""
    missing: tuple[Any, ...] = ()
    """Codes that are read as null."""
    keys: tuple[Any, ...] | None = None
    """A text cell that matches one of these, apart from padding or case, is read as it."""


def _is_position(value: object, least: int = 1) -> bool:
    return type(value) is int and value >= least


def _is_encoding(name: object) -> bool:
    try:
        b"text".decode(str(name), "replace")
    except (LookupError, ValueError):
        return False
    return isinstance(name, str)


def read_declaration(schema: object, columns: Collection[str]) -> dict[str, DataType]:
    """The types that `schema` gives to some or all of `columns`."""
    if schema is None:
        return {}
    if not isinstance(schema, Mapping):
        raise InvalidInputError(
            f"schema must map column names to types, but it is a {type(schema).__name__}.\n"
            'Write it like schema={"age": "int"}.'
        )
    declared = {}
    for name, given in schema.items():
        if str(name) not in columns:
            raise unknown_column(str(name), columns)
        declared[str(name)] = read_type(name, given)
    return declared


def distinct_names(labels: Iterable[object]) -> list[str]:
    """The names of a frame's columns, none of which may repeat."""
    names = [str(label) for label in labels]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"The table repeats the column {quoted(repeated)}.\nRename one of them.")
    return names


def read_type(name: str, given: object) -> DataType:
    """The type that was given to one column."""
    if isinstance(given, DataType):
        return given
    if isinstance(given, str) and given in _NAMED:
        return _NAMED[given]
    if isinstance(given, type) and given in _PYTHON:
        return _PYTHON[given]
    if isinstance(given, type) and issubclass(given, pl.DataType):
        given = None if given.is_nested() or given is pl.Enum else given()
    if isinstance(given, pl.DataType) and from_polars(given) != OTHER:
        return from_polars(given)
    raise InvalidInputError(
        f'The type that schema= gives for "{name}" is unknown, incomplete or not supported.\n'
        f"Use one of {quoted(_NAMED)}, or a Polars type such as pl.Enum([...])."
    )


def match_columns(declared: Collection[str], names: Sequence[str]) -> dict[int, str]:
    """The declared name at each position: an exact match, or else ignoring padding and case."""
    matched: dict[int, str] = {}
    for name in declared:
        places = [i for i, found in enumerate(names) if found == name] or [
            i for i, found in enumerate(names) if _folded(found) == _folded(name)
        ]
        if not places:
            raise unknown_column(name, names)
        if len(places) > 1:
            raise DataError(f'The header repeats "{name}".\nGive each column its own name.')
        if places[0] in matched:
            raise InvalidInputError(
                f'"{matched[places[0]]}" and "{name}" mean the same column.\nDeclare it once.'
            )
        matched[places[0]] = name
    return matched


def names_any(declared: Collection[str], names: Sequence[str]) -> bool:
    return not set(map(_folded, declared)).isdisjoint(map(_folded, names))


def _folded(name: str) -> str:
    return normalize("NFC", " ".join(name.split())).casefold()
