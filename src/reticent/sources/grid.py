"""The cells of a CSV file, a sheet or JSON Lines, as text."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from reticent.sources.notes import shown

CELL = pl.col("cell")


@dataclass(frozen=True)
class Column:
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

    def where(self, test: pl.Expr | pl.Series) -> "Column":
        if isinstance(test, pl.Expr):
            test = self.cells.to_frame("cell").select(test).to_series()
        is_number = None if self.is_number is None else self.is_number.filter(test)
        return Column(self.name, self.cells.filter(test), self.lines.filter(test), is_number)

    def typed_in(self) -> "Column":
        """Without the cells that are stored as numbers."""
        return self if self.is_number is None else self.where(~self.is_number)

    def with_decimal(self, decimal: str | None) -> "Column":
        """With stored numbers spelled like the ones that were typed in."""
        if self.is_number is None or decimal != ",":
            return self
        spelled = self.cells.str.replace(".", ",", literal=True)
        return Column(self.name, spelled.zip_with(self.is_number, self.cells), self.lines)


@dataclass(frozen=True)
class Grid:
    """The rows below the header. `cells` may be wider than `names`; its own names mean nothing."""

    names: list[str]
    cells: pl.DataFrame
    lines: pl.Series
    is_number: pl.DataFrame | None = None

    def column(self, position: int, name: str) -> Column:
        is_number = None if self.is_number is None else self.is_number.to_series(position)
        return Column(name, self.cells.to_series(position), self.lines, is_number)

    def without(self, rows: pl.Series) -> "Grid":
        is_number = None if self.is_number is None else self.is_number.filter(~rows)
        return Grid(self.names, self.cells.filter(~rows), self.lines.filter(~rows), is_number)


def trimmed(cells: pl.DataFrame) -> pl.DataFrame:
    """Without padding, and with empty cells as nulls."""
    text = pl.all().str.strip_chars()
    return cells.select(pl.when(text != "").then(text))
