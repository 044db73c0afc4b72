"""Cutting delimited text into cells, and refusing text whose quoting is broken."""

import csv
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.errors import DataError
from reticent.io.grid import HEAD_ROWS, Grid, column_names, find_header, numbered_names, trimmed
from reticent.io.layout import Layout, Notes

_SEPARATORS = "\t;|,"
_LINE = re.compile(r"[^\n]*\n")
_HINT = re.compile(r'(?i)"?sep=([\t -~])"?[,;\t]*(?=\r?\n)')


def read_csv(path: Path, text: str, layout: Layout, notes: Notes) -> tuple[Grid, Layout]:
    if re.match(r"[^\r\n]*\r+[^\r\n]", text):
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.endswith("\n"):
        text += "\n"
    if re.match(r"[^\n\x00-\x08]*[\x00-\x08]", text):
        raise DataError(
            f"{path} is not {layout.encoding} text.\nSet encoding, or save it as UTF-8."
        )
    separator = layout.separator
    if hint := _HINT.match(text):
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or _find_separator(text)
    if (line := layout.header_row) is None:
        line = find_header(path, _head(text, separator), notes)
    if line:
        start = sum(len(title[0]) for title in islice(_LINE.finditer(text), line - 1))
        records = text[start:].encode()
        lines, body = _records(path, records, separator, line)
        header = csv.reader([records[:body].decode()], delimiter=separator)
        names = column_names(path, line, next(header, []))
    else:
        # An empty line stands where the header would. A hint has left one already.
        records = (text if hint else f"\n{text}").encode()
        lines, body = _records(path, records, separator, 1 if hint else 0)
        names = numbered_names(path, _head(text, separator), notes)
    # One more slot than there are names shows the rows that are too long.
    slots = separator.join(f'"{slot}"' for slot in range(len(names) + 1))
    cells = pl.read_csv(
        slots.encode() + b"\n" + records[body:],
        separator=separator,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    return Grid(names, trimmed(cells), lines), replace(layout, separator=separator, header_row=line)


def _head(text: str, separator: str) -> dict[int, list[str]]:
    """The first rows, by the lines that they start on."""
    reader = csv.reader((line[0] for line in _LINE.finditer(text)), delimiter=separator)
    rows, line = {}, 1
    with suppress(csv.Error):
        for row in islice(reader, HEAD_ROWS):
            rows[line], line = row, reader.line_num + 1
    return rows


def _find_separator(text: str) -> str:
    """The mark that cuts the most rows into the same number of cells."""
    scores = {}
    for separator in _SEPARATORS:
        widths = [len(row) for row in _head(text, separator).values() if "".join(row).strip()]
        several = Counter(width for width in widths if width > 1)
        if several and (widths[0] > 1 or 2 * several.total() >= len(widths)):
            width, rows = several.most_common(1)[0]
            # A mark that cuts the first line as it cuts the rest is not just part of the cells.
            scores[separator] = (widths[0] == width, rows, width)
    return max(scores, key=scores.__getitem__, default=",")


def _records(path: Path, records: bytes, separator: str, first_line: int) -> tuple[pl.Series, int]:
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
