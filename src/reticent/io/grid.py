"""The cells of a CSV file, a sheet or JSON Lines as text, and the row that names them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median_high

import polars as pl

from reticent.core.errors import DataError
from reticent.io.layout import Notes, shown

CELL = pl.col("cell")


@dataclass(frozen=True)
class TextColumn:
    name: str
    cells: pl.Series
    lines: pl.Series
    is_number: pl.Series | None = None
    """The cells that the file itself stores as numbers. They have a decimal point."""

    @cached_property
    def distinct(self) -> pl.DataFrame:
        """Each value, and how many cells hold it."""
        return self.cells.alias("cell").drop_nulls().value_counts(name="count")

    def count(self, test: pl.Expr) -> int:
        return int(self.distinct.filter(test)["count"].sum())

    def mostly(self, test: pl.Expr) -> bool:
        return 2 * self.count(test) > self.cells.count()

    def always(self, test: pl.Expr) -> bool:
        return self.count(test) == self.cells.count()

    def first(self, test: pl.Expr) -> str:
        """The first cell that passes a test, with its line."""
        both = pl.DataFrame({"cell": self.cells, "line": self.lines})
        cell, line = both.filter(CELL.is_not_null() & test).row(0)
        return f"{shown(cell)} on line {line}"

    def where(self, test: pl.Expr | pl.Series) -> "TextColumn":
        if isinstance(test, pl.Expr):
            test = self.cells.to_frame("cell").select(test).to_series()
        is_number = None if self.is_number is None else self.is_number.filter(test)
        return TextColumn(self.name, self.cells.filter(test), self.lines.filter(test), is_number)

    def typed_in(self) -> "TextColumn":
        """Without the cells that are stored as numbers."""
        return self if self.is_number is None else self.where(~self.is_number)

    def with_decimal(self, decimal: str | None) -> "TextColumn":
        """With stored numbers spelled like the ones that were typed in."""
        if self.is_number is None or decimal != ",":
            return self
        spelled = self.cells.str.replace(".", ",", literal=True)
        return TextColumn(self.name, spelled.zip_with(self.is_number, self.cells), self.lines)


@dataclass(frozen=True)
class Grid:
    """The rows below the header. `cells` may be wider than `names`; its own names mean nothing."""

    names: list[str]
    cells: pl.DataFrame
    lines: pl.Series
    is_number: pl.DataFrame | None = None

    def column(self, position: int, name: str) -> TextColumn:
        is_number = None if self.is_number is None else self.is_number.to_series(position)
        return TextColumn(name, self.cells.to_series(position), self.lines, is_number)

    def without(self, rows: pl.Series) -> "Grid":
        is_number = None if self.is_number is None else self.is_number.filter(~rows)
        return Grid(self.names, self.cells.filter(~rows), self.lines.filter(~rows), is_number)


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """Without padding, and with empty cells as nulls."""
    text = pl.all().str.strip_chars()
    return cells.select(pl.when(text != "").then(text))


HEAD_ROWS = 100
_VALUE = re.compile(r"[-+]?[0-9][-0-9.,/: ]*")


def find_header(place: object, head: Mapping[int, Sequence[str]], notes: Notes) -> int:
    """The line of the first row that is as full as the table. `head` has rows by their lines."""
    filled = {line: cells for line, row in head.items() if (cells := [c for c in row if c.strip()])}
    if not filled:
        raise DataError(f"{place} is empty.\nIt needs a line that names its columns.")
    values = {line: [c for c in row if is_value(c)] for line, row in filled.items()}
    usual = median_high(len(cells) for cells in filled.values())
    if any(len(cells) > 1 and not values[line] for line, cells in filled.items()):
        usual = max(usual, min(2, median_high(len(head[line]) for line in filled)))

    def is_full(line: int) -> bool:
        # A table's corner is often left empty, above the labels of its rows.
        corner = not head[line][0].strip() and all(cell.strip() for cell in head[line][1:usual])
        return len(filled[line]) + corner >= usual

    def is_detail(line: int) -> bool:
        return bool(values[line]) and line + 1 in head and line + 1 not in filled

    first = min(filled)
    header = next((line for line in filled if is_full(line) and not is_detail(line)), first)
    set_apart = header - 1 not in filled
    if values[header] and not set_apart:
        raise DataError(
            f"The header of {place} is unclear: line {first} has too few names, and line {header} "
            "holds a number or a date.\n"
            "Set header_row to the line that names the columns, and check separator. If the file "
            "has no header, set header_row=0, and delete any title above its rows."
        )
    if header > first:
        notes.add(
            f"Skipped the title above line {header}, which begins {shown(filled[first][0])}. "
            "If the columns are named on another line, set header_row.",
            doubt=not set_apart,
        )
    return header


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(cell.strip()) is not None


def numbered_names(place: object, head: Mapping[int, Sequence[str]], notes: Notes) -> list[str]:
    """The names of the columns where there is no header, and so every line is a row."""
    filled = {line: n for line, row in head.items() if (n := sum(bool(c.strip()) for c in row))}
    if not filled:
        raise DataError(f"{place} is empty.\nChoose a file with rows in it.")
    first, *rest = filled
    if rest and filled[first] == 1 < median_high(filled[line] for line in rest):
        notes.add(
            f"Line {first} has only one cell, and was read as a row. If it is a title, delete it.",
            doubt=True,
        )
    return [f"column_{i + 1}" for i in range(max(len(head[line]) for line in filled))]


def column_names(place: object, line: int, cells: Sequence[str]) -> list[str]:
    """The header's names, without the empty cells that spreadsheets pad their rows with."""
    names = [cell.strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    if not names:
        raise DataError(
            f"Line {line} of {place} is empty.\nSet header_row to the line that names the columns."
        )
    return names
