"""From the bytes of an xlsx workbook to a grid of text cells."""

import io
import re
import zipfile
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import polars as pl

from reticent.core.errors import DataError, quoted
from reticent.io.grid import (
    CELL,
    HEAD_ROWS,
    Grid,
    Notes,
    column_names,
    counted,
    find_header,
    numbered_names,
    trimmed,
)
from reticent.io.limits import most_cells, most_unpacked, too_large_unpacked
from reticent.io.schema import Layout

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_CELL = rb"<(?:\w+:)?c "
_PLACE = re.compile(rb"\br=[\"']([A-Za-z]{1,7})([0-9]{1,10})[\"']")
_FILLED = re.compile(_CELL + rb"[^>]*?" + _PLACE.pattern + rb"[^>]*(?<!/)>")
_ERROR = re.compile(rb"(" + _CELL + rb"[^>]*\bt=[\"']e[\"'][^>]*(?<!/)>)(.*?)(</(?:\w+:)?c>)", re.S)
_UNCOMPUTED = re.compile(
    rb"(" + _CELL + rb"[^>]*>)<f\b[^>]*?(?:/>|>[^<]*</f>)(?:<v\s*/>|<v></v>)?</c>"
)


def read_workbook(path: Path, content: bytes, layout: Layout, notes: Notes) -> tuple[Grid, Layout]:
    try:
        from fastexcel import read_excel
    except ImportError as error:
        raise DataError(
            f"Reading the spreadsheet {path} needs the excel extra.\n"
            'Run pip install ".[excel]" in a clone of Reticent, or save the sheet as CSV.'
        ) from error
    book = read_excel(_checked(path, content, notes))
    if layout.sheet is None:
        sheet = _find_sheet(path, book, notes)
    else:
        sheet = _named_sheet(path, book.sheet_names, layout.sheet)
    cells, is_number = _sheet_cells(book, sheet)
    place = f'{path} (sheet "{sheet}")'
    head = _sheet_rows(cells.head(HEAD_ROWS))
    line = find_header(place, head, notes) if layout.header_row is None else layout.header_row
    if line:
        names = column_names(place, line, _sheet_rows(cells.slice(line - 1, 1)).get(1, []))
    else:
        names = numbered_names(place, head, notes)
    lines = pl.int_range(line + 1, cells.height + 1, eager=True)
    grid = Grid(names, cells.slice(line), lines, is_number.slice(line))
    _note_clock_times(grid, notes)
    return grid, replace(layout, sheet=sheet, header_row=line)


def _checked(path: Path, content: bytes, notes: Notes) -> bytes:
    """Refuse what would exhaust memory, and empty the error cells, which may stop the reader."""
    packed, mended = zipfile.ZipFile(io.BytesIO(content)), {}
    if sum(part.file_size for part in packed.infolist()) > most_unpacked(len(content)):
        raise too_large_unpacked(path, len(content), "Save the sheet as CSV.")
    for name in packed.namelist():
        if not re.search(r"(?i)sheets/[^/]*\.xml$", name):
            continue
        xml = packed.read(name)
        _require_compact(path, xml)
        if errors := [tag for tag, _, _ in _ERROR.findall(xml)]:
            notes.add(f"Read {_cells(errors, 'error cell', name)} as missing.")
            mended[name] = _ERROR.sub(rb"\1\3", xml)
        if formulas := [tag for tag in _UNCOMPUTED.findall(xml) if b't="str"' not in tag]:
            notes.add(
                f"Read {_cells(formulas, 'formula', name)} as missing, since no value is stored. "
                "Open the workbook in a spreadsheet program, and save it again.",
                doubt=True,
            )
    if not mended:
        return content
    with zipfile.ZipFile(copy := io.BytesIO(), "w") as written:
        for name in packed.namelist():
            written.writestr(name, mended.get(name) or packed.read(name))
    return copy.getvalue()


def _cells(tags: list[bytes], noun: str, part: str) -> str:
    place = b"".join(found.groups()).decode() if (found := _PLACE.search(tags[0])) else "a cell"
    return f"{counted(len(tags), noun)}, from {place} of {Path(part).stem},"


def _require_compact(path: Path, xml: bytes) -> None:
    """The reader holds every cell up to the furthest, however few are filled."""
    places = _FILLED.findall(xml)
    letters = max({x.upper() for x, _ in places}, key=lambda x: (len(x), x), default=b"")
    width = reduce(lambda number, letter: 26 * number + letter - 64, letters, 0)
    height = max((int(row) for _, row in places), default=0)
    if width * height > most_cells(len(places)):
        lowest = next(x + row for x, row in places if int(row) == height)
        widest = next(x + row for x, row in places if x.upper() == letters)
        raise DataError(
            f"A sheet of {path} has {len(places):,} cells, but reaches as far as "
            f"{' and '.join(dict.fromkeys((lowest.decode(), widest.decode())))}.\n"
            "Delete the stray rows and columns, and save it again."
        )


def _note_clock_times(grid: Grid, notes: Notes) -> None:
    """A spreadsheet stores a time of day, or a duration, as a moment after its first day."""
    early = CELL.str.contains("^(?:1899-12-3|1900-0[12]-[0-9]{2} [0-9])")
    for position, name in enumerate(grid.names[: grid.cells.width]):
        column = grid.column(position, name)
        if column.cells.str.contains("^1(?:899|900)-").any() and column.mostly(early):
            notes.add(
                f'In "{name}", {column.first(early)} is a time of day or a duration, and was read '
                "as a moment around 1900. Turn it into a number, such as =A2*24 for hours.",
                doubt=True,
            )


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
    shapes = {name: _load_sheet(book, name, "string") for name in book.sheet_names}
    used = [name for name, cells in shapes.items() if not cells.is_empty()]
    tables = [name for name in used if min(shapes[name].shape) > 1] or used or book.sheet_names[:1]
    if len(tables) > 1:
        raise DataError(
            f"{path} has data on several sheets: {quoted(tables)}.\nSet sheet to the one to read."
        )
    if others := [name for name in used if name != tables[0]]:
        notes.add(f'Read "{tables[0]}" and left out {quoted(others)}. To read another, set sheet.')
    return tables[0]


def _sheet_cells(book: "ExcelReader", sheet: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each cell as text, and whether it is stored as a number.

    fastexcel gives a column one type. As text it rounds numbers to nine places, and as floats
    it also parses text. As booleans it reads only numbers and booleans, which tells them apart.
    """
    texts, floats = _load_sheet(book, sheet, "string"), _load_sheet(book, sheet, "float")
    flags = _load_sheet(book, sheet, "boolean")
    cells, marks = {}, {}
    for slot, (text, number, flag) in enumerate(zip(texts, floats, flags, strict=True)):
        is_number = flag.is_not_null() & ~text.is_in(["true", "false"]).fill_null(True)
        digits = number.cast(pl.String).str.strip_suffix(".0")
        dated = text.str.replace(r"^([0-9]{4}-[0-9]{2}-[0-9]{2}) 00:00:00$", "$1")
        cells[str(slot)], marks[str(slot)] = digits.zip_with(is_number, dated), is_number
    return trimmed(pl.DataFrame(cells)), pl.DataFrame(marks)


def _load_sheet(
    book: "ExcelReader", sheet: str, dtype: Literal["string", "float", "boolean"]
) -> pl.DataFrame:
    return pl.DataFrame(book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype))


def _sheet_rows(cells: pl.DataFrame) -> dict[int, list[str]]:
    return {line: [cell or "" for cell in row] for line, row in enumerate(cells.iter_rows(), 1)}
