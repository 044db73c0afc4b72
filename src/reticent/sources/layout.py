"""How a file is laid out, and how each of its columns is to be read."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Layout:
    """Each field is None for "detect" or "does not apply"."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    """The mark between groups of digits, or "" for none."""
    encoding: str | None = None
    header_row: int | None = None
    """The line of the file, or the row of the sheet, that names the columns. The first is 1."""
    sheet: str | int | None = None
    """A sheet's name, or its position. The first is 1."""
    date_format: str | None = None
    """The format of each date column that has none of its own."""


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
