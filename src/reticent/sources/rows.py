"""Setting aside the rows that are not records. Each row is judged by its own cells alone."""

from collections.abc import Mapping

import polars as pl

from reticent.sources.grid import CELL, Grid
from reticent.sources.layout import ColumnSpec
from reticent.sources.notes import Notes, counted, shown
from reticent.sources.spelling import folded, is_one_of

_TOTAL = r"(?i)^(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale):?$"


def records(grid: Grid, specs: Mapping[int, ColumnSpec], notes: Notes) -> Grid:
    """Drop blank rows and rows of totals. `specs` has the declared columns by position."""
    leading = grid.cells.select(pl.coalesce(pl.all())).to_series()
    # Where there is one column, a blank line is how a missing value is written.
    blank = leading.is_null() & (len(grid.names) > 1)
    total = leading.str.contains(_TOTAL).fill_null(False) & (len(grid.names) > 1)
    if total.any():
        total &= grid.cells.select(_is_total(specs)).to_series()
    if blank.any():
        first = grid.lines.filter(blank)[0]
        notes.add(f"Skipped {counted(int(blank.sum()), 'blank row')}, from line {first}.")
    if total.any():
        notes.add(
            f"Skipped {counted(int(total.sum()), 'total row')}, from "
            f"{shown(leading.filter(total)[0])} on line {grid.lines.filter(total)[0]}. "
            "If that is a value like any other, list it in its column's keys (or its pl.Enum).",
            doubt=True,
        )
    return grid.without(blank | total)


def _is_total(specs: Mapping[int, ColumnSpec]) -> pl.Expr:
    """Whether the label is the row's only word, and is not a declared key."""
    words = pl.sum_horizontal(pl.all().str.contains(r"\p{L}{2}"))
    keys = (
        (is_one_of(pl.nth(position), spec.keys) & folded(pl.nth(position)).str.contains(_TOTAL))
        for position, spec in specs.items()
        if spec.keys
    )
    return (words == 1) & ~pl.any_horizontal(pl.lit(False), *keys).fill_null(False)


def note_long_rows(grid: Grid, notes: Notes, *, doubt: bool) -> None:
    for position in range(len(grid.names), grid.cells.width):
        extra = grid.column(position, "")
        if rows := extra.cells.count():
            notes.add(
                f"Cut the cells past the last named column in {counted(rows, 'row')}, from "
                f"{extra.first(CELL.is_not_null())}. Quote any cell that holds the separator, "
                "and check header_row.",
                doubt=doubt,
            )
            return


def note_last_row(grid: Grid, table: pl.DataFrame, notes: Notes) -> None:
    """Point out a last row that looks like a footnote or an unlabelled total. It is kept."""
    if table.height < 4:
        return
    filled = grid.cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    first = grid.cells.item(-1, 0)
    sums = [column for column in table if _ends_in_its_sum(column)]
    if first and filled[-1] == 1 and (filled[:-1] > 2).all():
        what = f"holds only {shown(first)}"
    # In a short table, one column may add up by chance.
    elif len(sums) > 1 or (sums and (table.height > 10 or not first)):
        what = f'holds {sums[0][-1]}, the total of "{sums[0].name}"'
    else:
        return
    notes.add(
        f"Line {grid.lines[-1]} {what}, and was read as a row. If it is not one, delete it.",
        doubt=True,
    )


def _ends_in_its_sum(column: pl.Series) -> bool:
    if not column.dtype.is_numeric() or not column[-1]:
        return False
    above = column[:-1].cast(pl.Float64)
    return (above != 0).sum() > 2 and bool(abs(float(above.sum()) / column[-1] - 1) < 1e-9)
