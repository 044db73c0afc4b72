"""Reading one sheet of an xlsx workbook into cells."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from reticent.core.errors import DataError, quoted
from reticent.io.grid import HEAD_ROWS, Grid, column_names, find_header, numbered_names, trimmed
from reticent.io.layout import Layout, Notes

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_workbook(path: Path, content: bytes, layout: Layout, notes: Notes) -> tuple[Grid, Layout]:
    try:
        from fastexcel import read_excel
    except ImportError as error:
        raise DataError(
            f"Reading the spreadsheet {path} needs the excel extra.\n"
            'Run pip install ".[excel]" in a clone of Reticent, or save the sheet as CSV.'
        ) from error
    book = read_excel(content)
    if layout.sheet is None:
        sheet = _find_sheet(path, book, notes)
    else:
        sheet = _named_sheet(path, book.sheet_names, layout.sheet)
    cells, is_number = _cells(book, sheet)
    place = f'{path} (sheet "{sheet}")'
    head = _rows(cells.head(HEAD_ROWS))
    line = find_header(place, head, notes) if layout.header_row is None else layout.header_row
    if line:
        names = column_names(place, line, _rows(cells.slice(line - 1, 1)).get(1, []))
    else:
        names = numbered_names(place, head, notes)
    lines = pl.int_range(line + 1, cells.height + 1, eager=True)
    grid = Grid(names, cells.slice(line), lines, is_number.slice(line))
    return grid, replace(layout, sheet=sheet, header_row=line)


def _named_sheet(path: Path, names: list[str], sheet: str | int) -> str:
    if sheet in names:
        return str(sheet)
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise DataError(f'{path} has no sheet "{sheet}".\nSet sheet to one of {quoted(names)}.')


def _find_sheet(path: Path, book: "ExcelReader", notes: Notes) -> str:
    """The only sheet with a table, or failing that the only one with anything in it."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    shapes = {name: _load(book, name, "string") for name in book.sheet_names}
    used = [name for name, cells in shapes.items() if not cells.is_empty()]
    tables = [name for name in used if min(shapes[name].shape) > 1] or used or book.sheet_names[:1]
    if len(tables) > 1:
        raise DataError(
            f"{path} has data on several sheets: {quoted(tables)}.\nSet sheet to the one to read."
        )
    if others := [name for name in used if name != tables[0]]:
        notes.add(f'Read "{tables[0]}" and left out {quoted(others)}. To read another, set sheet.')
    return tables[0]


def _cells(book: "ExcelReader", sheet: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each cell as text, and whether it is stored as a number.

    fastexcel gives a column one type. As text it rounds numbers to nine places, and as floats
    it also parses text. As booleans it reads only numbers and booleans, which tells them apart.
    """
    texts, floats = _load(book, sheet, "string"), _load(book, sheet, "float")
    flags = _load(book, sheet, "boolean")
    cells, marks = {}, {}
    for slot, (text, number, flag) in enumerate(zip(texts, floats, flags, strict=True)):
        is_number = flag.is_not_null() & ~text.is_in(["true", "false"]).fill_null(True)
        digits = number.cast(pl.String).str.strip_suffix(".0")
        dated = text.str.replace(r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", "$1")
        cells[str(slot)], marks[str(slot)] = digits.zip_with(is_number, dated), is_number
    return trimmed(pl.DataFrame(cells)), pl.DataFrame(marks)


def _load(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))


def _rows(cells: pl.DataFrame) -> dict[int, list[str]]:
    return {line: [cell or "" for cell in row] for line, row in enumerate(cells.iter_rows(), 1)}
