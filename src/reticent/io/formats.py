"""From the bytes of a CSV, xlsx or JSON Lines file to a grid of text cells."""

import csv
import gzip
import json
import re
import zlib
from codecs import lookup
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.errors import DataError, quoted
from reticent.io.grid import (
    HEAD_ROWS,
    Grid,
    Notes,
    column_names,
    find_header,
    numbered_names,
    shown,
    trimmed,
)
from reticent.io.schema import Layout

if TYPE_CHECKING:
    from fastexcel import ExcelReader

# In order of preference: nearly any bytes are valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_ZIP = b"PK\x03\x04"
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    rb"ARROW1": "an Arrow file",
    rb"%PDF-": "a PDF document",
    rb'\s*\[\s*\{\s*"': "a JSON array",
    rb"(?i)\s*<(?:\?xml|!doctype|html|table)": "HTML or XML",
}

_CSV_SEPARATORS = "\t;|,"
_LINE = re.compile(r"[^\n]*\n")
_SEPARATOR_HINT = re.compile(r'(?i)"?sep=([\t -~])"?[,;\t]*(?=\r?\n)')


def read_grid(path: Path, layout: Layout, notes: Notes) -> tuple[str, Grid, Layout]:
    """The format's name, the cells, and the layout with what was detected filled in."""
    content = _read_content(path)
    if content.startswith(_ZIP):
        layout = replace(layout, separator=None, encoding=None)
        return "xlsx", *_read_workbook(path, content, layout, notes)
    encoding = layout.encoding or _find_encoding(path, content, notes)
    text = content.decode(encoding, "replace").removeprefix("\ufeff")
    layout = replace(layout, encoding=encoding, sheet=None)
    if _JSON_OBJECT.match(text):
        layout = replace(layout, separator=None, header_row=None)
        return "JSON Lines", _read_json_lines(path, text), layout
    return "CSV", *_read_csv(path, text, layout, notes)


def _read_content(path: Path) -> bytes:
    """The file's bytes, unpacked if it is gzipped."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{path} is a damaged gzip file: {error}.\nCopy it again.") from error
    for pattern, what in _OTHER_FORMATS.items():
        if re.match(pattern, content):
            raise DataError(f"{path} is {what}.\nSave it as CSV, xlsx, Parquet or JSON Lines.")
    return content


def _find_encoding(path: Path, content: bytes, notes: Notes) -> str:
    from charset_normalizer import from_bytes

    matches = from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None:
        raise DataError(
            f"{path} is not UTF-8, UTF-16 or Windows-1252 text.\nSet encoding, or save it as UTF-8."
        )
    if match.encoding == "cp1252":
        notes.add("The text was read as Windows-1252. If letters look wrong, set encoding.")
    return lookup(match.encoding).name


def _read_csv(path: Path, text: str, layout: Layout, notes: Notes) -> tuple[Grid, Layout]:
    if re.match(r"[^\r\n]*\r+[^\r\n]", text):
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.endswith("\n"):
        text += "\n"
    if re.match(r"[^\n\x00-\x08]*[\x00-\x08]", text):
        raise DataError(
            f"{path} is not {layout.encoding} text.\nSet encoding, or save it as UTF-8."
        )
    separator = layout.separator
    if hint := _SEPARATOR_HINT.match(text):
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or _find_separator(text, has_header=layout.header_row != 0)
    if (line := layout.header_row) is None:
        line = find_header(path, _csv_head(text, separator), notes)
    if line:
        start = sum(len(title[0]) for title in islice(_LINE.finditer(text), line - 1))
        records = text[start:].encode()
        lines, body = _record_lines(path, records, separator, line)
        header = csv.reader([records[:body].decode()], delimiter=separator)
        names = column_names(path, line, next(header, []))
    else:
        # An empty line stands where the header would. A hint has left one already.
        records = (text if hint else f"\n{text}").encode()
        lines, body = _record_lines(path, records, separator, 1 if hint else 0)
        names = numbered_names(path, _csv_head(text, separator), notes)
    # One more slot than there are names shows the rows that are too long.
    slots = separator.join(f'"{slot}"' for slot in range(len(names) + 1))
    cells = pl.read_csv(
        slots.encode() + b"\n" + records[body:],
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    return Grid(names, trimmed(cells), lines), replace(layout, separator=separator, header_row=line)


def _csv_head(text: str, separator: str) -> dict[int, list[str]]:
    """The first rows, by the lines that they start on."""
    reader = csv.reader((line[0] for line in _LINE.finditer(text)), delimiter=separator)
    rows, line = {}, 1
    with suppress(csv.Error):
        for row in islice(reader, HEAD_ROWS):
            rows[line], line = row, reader.line_num + 1
    return rows


def _find_separator(text: str, has_header: bool) -> str:
    """The mark that cuts the most rows into the same number of cells."""
    scores = {}
    for separator in _CSV_SEPARATORS:
        widths = [len(row) for row in _csv_head(text, separator).values() if "".join(row).strip()]
        several = Counter(width for width in widths if width > 1)
        if several and ((has_header and widths[0] > 1) or 2 * several.total() >= len(widths)):
            width, rows = several.most_common(1)[0]
            # A mark that cuts the header as it cuts the rest is not just part of the cells. With
            # no header to tell, a comma beside another mark is taken for a decimal one.
            fits = has_header and widths[0] == width
            scores[separator] = (fits, rows, not has_header and separator != ",", width)
    return max(scores, key=scores.__getitem__, default=",")


def _record_lines(
    path: Path, records: bytes, separator: str, first_line: int
) -> tuple[pl.Series, int]:
    """The line that each record after the first starts on, and the length of the first."""
    data = np.frombuffer(records, dtype=np.uint8)
    feeds, quotes = np.flatnonzero(data == ord("\n")), np.flatnonzero(data == ord('"'))
    if (broken := _first_broken_quote(data, quotes, separator)) is not None:
        raise DataError(
            f"Line {first_line + np.searchsorted(feeds, broken)} of {path} has a stray or unclosed "
            "quote, so its rows cannot be told apart.\n"
            'Put the whole cell in quotes and double each quote inside it, as in "a 5"" nail".'
        )
    ends = np.flatnonzero(np.searchsorted(quotes, feeds) % 2 == 0)
    return pl.Series(ends[:-1] + first_line + 1), int(feeds[ends[0]]) + 1 if records else 0


def _first_broken_quote(
    data: NDArray[np.uint8], quotes: NDArray[np.intp], separator: str
) -> int | None:
    """The position of the first quote that does not begin a well-formed quoted cell.

    Quotes open and close in turn, a doubled one being a close and an open. So the file is
    well formed when each opens at the start of a cell or right after a close, and each
    closes at the end of a cell or right before an open.
    """
    # The data ends in a line feed, which also serves as the byte before the first.
    opens, closes = quotes[::2], quotes[1::2]
    edges = list(f'{separator}\n"'.encode())
    ends_line = (data[closes + 1] == ord("\r")) & (data.take(closes + 2, mode="clip") == ord("\n"))
    sound = np.isin(data[opens - 1], edges)
    sound[: len(closes)] &= np.isin(data[closes + 1], edges) | ends_line
    sound[len(closes) :] = False
    return None if sound.all() else int(opens[sound.argmin()])


def _read_workbook(path: Path, content: bytes, layout: Layout, notes: Notes) -> tuple[Grid, Layout]:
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


def _read_json_lines(path: Path, text: str) -> Grid:
    """Polars would pick one type for a key from all the rows, so each value is taken alone."""
    rows = {
        line: _json_object(path, line, record)
        for line, record in enumerate(text.split("\n"), 1)
        if record.strip()
    }
    keys = list(dict.fromkeys(key for row in rows.values() for key in row))
    cells, is_number = [], []
    for slot, key in enumerate(keys):
        values = [row.get(key) for row in rows.values()]
        cells.append(pl.Series(str(slot), [_json_text(value) for value in values], pl.String))
        is_number.append(pl.Series(str(slot), [isinstance(value, float) for value in values]))
    if not keys:
        raise DataError(f"The objects in {path} are empty.\nGive each a key for every column.")
    names = [key.strip() for key in keys]
    return Grid(names, trimmed(pl.DataFrame(cells)), pl.Series(list(rows)), pl.DataFrame(is_number))


def _json_object(path: Path, line: int, record: str) -> dict[str, object]:
    try:
        row = json.loads(record)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise DataError(
            f"Line {line} of {path} is not a whole JSON object: {shown(record)}.\n"
            "Write JSON Lines, with one object on each line."
        )
    return row


def _json_text(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can spell half a character, which UTF-8 cannot.
    return text.encode(errors="replace").decode()
