"""From the text of a CSV file to a grid of cells: its separator, header and quotes."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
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
    trimmed,
)
from reticent.io.limits import require_dense
from reticent.io.schema import Layout

_CSV_SEPARATORS = "\t;|,"
_LINE = re.compile(r"[^\n]*\n")
SEPARATOR_HINT = re.compile(r'(?i)"?sep=([\t -~])"?[,;\t]*(?=\r?\n)')


def has_bare_returns(text: str) -> bool:
    return re.match(r"[^\r\n]*\r+[^\r\n]", text) is not None


def settle_csv(path: Path, text: str, layout: Layout, notes: Notes) -> Layout:
    """With the separator, the header's line and any row names, from the start of the text."""
    if re.match(r"[^\n\x00-\x08]*[\x00-\x08]", text):
        raise DataError(
            f"{path} is not {layout.encoding} text.\nSet encoding, or save it as UTF-8."
        )
    separator = layout.separator
    if hint := SEPARATOR_HINT.match(text):
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or _find_separator(text, has_header=layout.header_row != 0)
    head, line = _csv_head(text, separator), layout.header_row
    row_names = _has_row_names(head, line, notes) if layout.row_names is None else layout.row_names
    if line is None:
        line = min(head) if row_names and head else find_header(path, head, notes)
    return replace(layout, separator=separator, header_row=line, row_names=row_names)


def read_csv(path: Path, text: str, layout: Layout, notes: Notes) -> tuple[Grid, Layout]:
    if has_bare_returns(text):
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.endswith("\n"):
        text += "\n"
    layout = settle_csv(path, text, layout, notes)
    separator, line = layout.separator or ",", layout.header_row
    if hint := SEPARATOR_HINT.match(text):
        text = text[hint.end() :]
    if line:
        start = sum(len(title[0]) for title in islice(_LINE.finditer(text), line - 1))
        records = well_quoted(text[start:], separator)
        lines, body = record_lines(path, records, separator, line)
        header = csv.reader([records[:body].decode()], delimiter=separator)
        names = [""] * bool(layout.row_names) + column_names(path, line, next(header, []))
    else:
        # An empty line stands where the header would. A hint has left one already.
        records = well_quoted(text if hint else f"\n{text}", separator)
        lines, body = record_lines(path, records, separator, 1 if hint else 0)
        names = numbered_names(path, _csv_head(text, separator), notes)
    require_dense(path, len(lines), len(names), len(records))
    return Grid(names, trimmed(cells_of(records[body:], separator, len(names))), lines), layout


def cells_of(
    records: bytes, separator: str, width: int, only: Sequence[int] | None = None
) -> pl.DataFrame:
    """Of well-quoted records, by position. One more slot than `width` shows longer ones."""
    slots = separator.join(f'"{slot}"' for slot in range(width + 1))
    return pl.read_csv(
        slots.encode() + b"\n" + records,
        columns=only,
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )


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


def well_quoted(text: str, separator: str) -> bytes:
    """Allow a quote within a bare cell, as in 5'10", and spaces before a quoted one.

    Each line must then stand alone, or a stray quote could swallow the rows up to such a mark.
    """
    records = text.encode()
    data = np.frombuffer(records, dtype=np.uint8)
    if first_broken_quote(data, np.flatnonzero(data == ord('"')), separator) is None:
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


def record_lines(
    path: Path, records: bytes, separator: str, first_line: int
) -> tuple[pl.Series, int]:
    """The line that each record after the first starts on, and the length of the first."""
    data = np.frombuffer(records, dtype=np.uint8)
    feeds, quotes = np.flatnonzero(data == ord("\n")), np.flatnonzero(data == ord('"'))
    if (broken := first_broken_quote(data, quotes, separator)) is not None:
        raise DataError(
            f"Line {first_line + np.searchsorted(feeds, broken)} of {path} has a stray or unclosed "
            "quote, so its rows cannot be told apart.\n"
            'Put the whole cell in quotes and double each quote inside it, as in "a 5"" nail".'
        )
    ends = np.flatnonzero(np.searchsorted(quotes, feeds) % 2 == 0)
    return pl.Series(ends[:-1] + first_line + 1), int(feeds[ends[0]]) + 1 if records else 0


def first_broken_quote(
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
