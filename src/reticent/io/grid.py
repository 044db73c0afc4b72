"""The cells of a file as text, the row that names them, and notes on both for the curator.

The names of columns are public, so the first person in a file with no header must not be
taken for a header.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from statistics import median_high

import polars as pl

from reticent.core.errors import DataError, InvalidInputError
from reticent.io.conversion import is_missing
from reticent.io.schema import ColumnSpec

CELL = pl.col("cell")
LOOKS_LIKE_A_DATE = CELL.str.contains(
    r"^(?:[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{2}|[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]"
    r"|[0-9]{1,2}\.?[- ]\p{L}{3,9}\.?[- ][0-9]{2}|\p{L}{3,9}\.? [0-9]{1,2},? [0-9]{4})"
)

HEAD_ROWS = 100
_VALUE = re.compile(r"[-+]?[0-9][-0-9.,/: ]*")

_CELL_PATTERNS = {
    "number": r"^[-+−(]?\p{Sc}? ?[.,]?[0-9][-0-9.,/:'’\s]*(?:[eE][-+]?[0-9]+)?[%\p{Sc})]?$",
    "bool": r"(?i)^(?:true|false)$",
    "email": r"^\S+@\S+\.\S+$",
    "hash": r"(?i)^[0-9a-f-]{16,}$",
    "street": r"^[0-9]+ \p{L}",
}
_CELL_KIND = pl.coalesce(
    pl.when(LOOKS_LIKE_A_DATE).then(pl.lit("date")),
    *(pl.when(CELL.str.contains(form)).then(pl.lit(kind)) for kind, form in _CELL_PATTERNS.items()),
    pl.lit("text"),
)
# Codes are alike in all but their numbers, as P7 and P120, or letter for letter, as AB12 and CD34.
_SHAPES = (
    CELL.str.replace_all("[0-9]+", "9"),
    CELL.str.replace_all("[0-9]", "9").str.replace_all(r"\p{Lu}", "A"),
)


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

    def passing(self, test: pl.Expr) -> list[str]:
        return self.distinct.filter(test)["cell"].to_list()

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


def looks_like_data(grid: Grid) -> bool:
    """Whether more of the header's cells belong in their columns than stand out from them."""
    if 2 * sum(map(is_value, grid.names)) >= sum(map(bool, grid.names)):
        return True
    named = {slot: name for slot, name in zip(grid.cells.columns, grid.names, strict=False) if name}
    recurring = [slot for slot, name in named.items() if (grid.cells[slot] == name).any()]

    def like_the_rest(trait: pl.Expr) -> pl.Expr:
        return (trait.slice(1) == trait.first()).mean() > 0.5

    kind, present = pl.col("kind"), ~is_missing(CELL, ColumnSpec())
    is_text = kind.first() == "text"
    is_code = CELL.first().str.contains("[0-9]") & (
        like_the_rest(pl.col("stem")) | like_the_rest(pl.col("shape"))
    )
    votes = (
        pl.concat([pl.DataFrame([named]), grid.cells.head(HEAD_ROWS).select(list(named))])
        .unpivot(variable_name="slot", value_name="cell")
        .filter(present & present.first().over("slot") & ~pl.col("slot").is_in(recurring))
        .with_columns(kind=_CELL_KIND, stem=_SHAPES[0], shape=_SHAPES[1])
        .group_by("slot")
        .agg(
            belongs=(~is_text & like_the_rest(kind).fill_null(True)) | is_code,
            stands_out=is_text & ~is_code & ((kind.slice(1) != "text").mean() > 0.5),
        )
    )
    return len(recurring) + votes["belongs"].sum() > votes["stands_out"].sum()


def header_doubt(line: int | None) -> tuple[str, str]:
    """The cause and the fix. Neither quotes the row."""
    title = ", and delete any title above its rows" * (line != 1)
    return (
        f"Line {line} was taken for the header, but looks like a row of data, and the names of "
        "columns are public.",
        f"If the file has no header, set header_row=0{title}. If that line does name the "
        f"columns, set header_row={line}.",
    )


def with_names(place: object, grid: Grid, declared: Collection[str], only: bool) -> Grid:
    """Each declared name takes the next column, except that `column_3` is always the third."""
    names, position = list(grid.names), 0
    for name in declared:
        numbered = re.fullmatch("column_([1-9][0-9]{0,8})", name)
        position = int(numbered[1]) if numbered else position + 1
        if position > len(names):
            raise DataError(
                f'"{name}" would be column {position}, but the first rows of {place} have '
                f"{counted(len(names), 'cell')}.\nCheck the declared names, and separator."
            )
        names[position - 1] = name
    if lost := [name for name in declared if name not in names]:
        raise InvalidInputError(
            f'"{lost[0]}" falls on the same column as another name.\n'
            "With header_row=0, declare the columns in the order of the file."
        )
    if not only:
        return replace(grid, names=names)
    # How much of a row is looked at must not depend on how long the other rows are.
    width = max(map(names.index, declared), default=0) + 1
    return replace(grid, names=names[:width], cells=grid.cells[:, : width + 1])


def joined(grids: Sequence[Grid]) -> Grid:
    """The rows of all, by the names of their columns. One that a grid lacks is empty there."""
    slots: list[dict[str, str]] = [{}] * len(grids)
    if all(grid.names == grids[0].names for grid in grids):
        names = grids[0].names
    else:
        names = list(dict.fromkeys(name for grid in grids for name in grid.names))
        slots = [
            {
                slot: str(names.index(x) if x is not None else len(names))
                for slot, x in zip_longest(grid.cells.columns, grid.names)
            }
            for grid in grids
        ]

    def stacked(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
        whole = pl.concat(
            [x.rename(y, strict=False) for x, y in zip(frames, slots, strict=True)], how="diagonal"
        )
        return whole.select(sorted(whole.columns, key=int))

    marks = [grid.is_number for grid in grids if grid.is_number is not None]
    is_number = stacked(marks).fill_null(False) if len(marks) == len(grids) else None
    lines = pl.concat([grid.lines.cast(pl.Int64).alias("") for grid in grids])
    return Grid(names, stacked(grid.cells for grid in grids), lines, is_number)
