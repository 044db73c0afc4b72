"""How a file and its columns are to be read, and what the curator is told of that."""

from dataclasses import dataclass, field
from typing import Any

from reticent.core.errors import InvalidInputError

THOUSANDS = (",", ".", " ", "'")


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


@dataclass
class Notes:
    all: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """The notes about what may have been misread, which `dp.scan` gives as warnings."""

    def add(self, note: str, *, doubt: bool = False) -> None:
        self.all.append(note)
        if doubt:
            self.doubts.append(note)


def shown(cell: str) -> str:
    """A cell as a message quotes it: short, and with control characters spelled out."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in cell[:40])
    return f'"{text}..."' if len(cell) > 40 else f'"{text}"'


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
