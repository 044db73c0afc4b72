"""From the bytes of a file to a grid of text cells: its format, and CSV and JSON Lines."""

import csv
import gzip
import io
import json
import re
import zlib
from codecs import lookup
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.errors import DataError
from reticent.io.grid import (
    HEAD_ROWS,
    Grid,
    Notes,
    column_names,
    find_header,
    is_value,
    numbered_names,
    shown,
    trimmed,
)
from reticent.io.limits import most_unpacked, require_dense, too_large_unpacked
from reticent.io.schema import Layout
from reticent.io.workbooks import read_workbook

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
        layout = replace(layout, separator=None, encoding=None, row_names=None)
        return "xlsx", *read_workbook(path, content, layout, notes)
    encoding = layout.encoding or _find_encoding(path, content, notes)
    text = content.decode(encoding, "replace").removeprefix("\ufeff")
    layout = replace(layout, encoding=encoding, sheet=None)
    if _JSON_OBJECT.match(text):
        layout = replace(layout, separator=None, header_row=None, footer=None, row_names=None)
        return "JSON Lines", _read_json_lines(path, text), layout
    return "CSV", *_read_csv(path, text, layout, notes)


def _read_content(path: Path) -> bytes:
    """The file's bytes, unpacked if it is gzipped."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        packed = len(content)
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(most_unpacked(packed) + 1)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DataError(f"{path} is a damaged gzip file: {error}.\nCopy it again.") from error
        if len(content) > most_unpacked(packed):
            raise too_large_unpacked(path, packed, "Unpack it first.")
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
    head, line = _csv_head(text, separator), layout.header_row
    row_names = _has_row_names(head, line, notes) if layout.row_names is None else layout.row_names
    if line is None:
        line = min(head) if row_names and head else find_header(path, head, notes)
    if line:
        start = sum(len(title[0]) for title in islice(_LINE.finditer(text), line - 1))
        records = _well_quoted(text[start:], separator)
        lines, body = _record_lines(path, records, separator, line)
        header = csv.reader([records[:body].decode()], delimiter=separator)
        names = [""] * row_names + column_names(path, line, next(header, []))
    else:
        # An empty line stands where the header would. A hint has left one already.
        records = _well_quoted(text if hint else f"\n{text}", separator)
        lines, body = _record_lines(path, records, separator, 1 if hint else 0)
        names = numbered_names(path, head, notes)
    require_dense(path, len(lines), len(names), len(records))
    # One more slot than there are names shows the rows that are too long.
    slots = separator.join(f'"{slot}"' for slot in range(len(names) + 1))
    cells = pl.read_csv(
        slots.encode() + b"\n" + records[body:],
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    layout = replace(layout, separator=separator, header_row=line, row_names=row_names)
    return Grid(names, trimmed(cells), lines), layout


def _has_row_names(head: dict[int, list[str]], line: int | None, notes: Notes) -> bool:
    """Whether every row has one cell more than the header, and starts with a name of its own."""
    header, *rows = [row for at, row in head.items() if row and at >= (line or 1)] or [[]]
    if line == 0 or len(header) < 2 or len(rows) < 2 or any(map(is_value, header)):
        return False
    names = {row[0].strip() for row in rows if len(row) == len(header) + 1} - {""}
    found = len(names) == len(rows) and any(row[-1].strip() for row in rows)
    if found:
        notes.add(
            "The header has one name fewer than the rows have cells, so the first cell was taken "
            "for the row's name. If it is not, set row_names to false."
        )
    return found


def _well_quoted(text: str, separator: str) -> bytes:
    """Allow a quote within a bare cell, as in 5'10", and spaces before a quoted one.

    Each line must then stand alone, or a stray quote could swallow the rows up to such a mark.
    """
    records = text.encode()
    data = np.frombuffer(records, dtype=np.uint8)
    if _first_broken_quote(data, np.flatnonzero(data == ord('"')), separator) is None:
        return records
    writer = csv.writer(mended := io.StringIO(), delimiter=separator, lineterminator="\n")
    spaces = separator != " "
    for line in _LINE.findall(text):
        if '"' not in line:
            mended.write(line)
            continue
        try:
            writer.writerows(
                csv.reader([line], delimiter=separator, skipinitialspace=spaces, strict=True)
            )
        except csv.Error:
            return records
    return mended.getvalue().encode()


def _csv_head(text: str, separator: str) -> dict[int, list[str]]:
    """The first rows, by the lines that they start on."""
    reader = csv.reader(
        (line[0] for line in _LINE.finditer(text)),
        delimiter=separator,
        skipinitialspace=separator != " ",
    )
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


def _read_json_lines(path: Path, text: str) -> Grid:
    """Polars would pick one type for a key from all the rows, so each value is taken alone."""
    rows = {
        line: _json_object(path, line, record)
        for line, record in enumerate(text.split("\n"), 1)
        if record.strip()
    }
    keys = list(dict.fromkeys(key for row in rows.values() for key in row))
    require_dense(path, len(rows), len(keys), len(text))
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
