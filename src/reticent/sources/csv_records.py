"""Cutting a CSV file into whole records, and refusing one whose quoting is broken."""

import gzip
import re
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from reticent.base.errors import DataError
from reticent.sources.formats import check_csv_start, is_gzip

_BLOCK_BYTES = 1 << 23
_BLANK_LINE = re.compile(rb"\n[ \t\r]*(?=\n)")
_QUOTED_OR_BLANK = re.compile(rb'("[^"]*")|' + _BLANK_LINE.pattern)
_RECORD = re.compile(rb'(?:[^"\n]++|"[^"]*+")*+\n')


def read_records(path: Path) -> Iterator[bytes]:
    """Yield the header, then blocks of whole records. Each ends in a line feed."""
    blocks = _blocks(path)
    for block in blocks:
        if block.strip():
            block = block[block.rfind(b"\n", 0, len(block) - len(block.lstrip())) + 1 :]
            header = _RECORD.match(block)
            assert header is not None
            yield header[0]
            yield block[header.end() :]
            yield from blocks
            return
    raise DataError(f"{path} is empty.\nA CSV file needs a first line that names its columns.")


def without_blank_lines(records: bytes) -> bytes:
    """Drop blank lines after the first line, except inside a quoted cell."""
    return _QUOTED_OR_BLANK.sub(rb"\1", records) if _BLANK_LINE.search(records) else records


def _blocks(path: Path) -> Iterator[bytes]:
    line = 1
    try:
        with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            while block := file.read(_BLOCK_BYTES) + file.readline():
                if line == 1:
                    block = block.removeprefix(BOM_UTF8)
                    check_csv_start(path, block)
                parts, quotes = [block], block.count(b'"')
                while quotes % 2 and (rest := file.readline()):
                    parts.append(rest)
                    quotes += rest.count(b'"')
                if not parts[-1].endswith(b"\n"):
                    parts.append(b"\n")
                block = b"".join(parts)
                if quotes and (broken := _first_broken_quote(block)) is not None:
                    raise _broken_quoting(path, line + block.count(b"\n", 0, broken))
                yield block
                line += block.count(b"\n")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DataError(f"{path} is a damaged gzip file: {error}.\nCopy it again.") from error


def _first_broken_quote(block: bytes) -> int | None:
    """The position of the first quote that does not begin a well-formed quoted cell.

    Quotes open and close in turn, a doubled one being a close and an open. So the file is
    well formed when each opens at the start of a cell or right after a close, and each
    closes at the end of a cell or right before an open.
    """
    # The block ends in a line feed, which also serves as the byte before the first.
    data = np.frombuffer(block, dtype=np.uint8)
    quotes = np.flatnonzero(data == ord('"'))
    opens, closes = quotes[::2], quotes[1::2]
    edges = list(b',\n"')
    ends_line = (data[closes + 1] == ord("\r")) & (data.take(closes + 2, mode="clip") == ord("\n"))
    sound = np.isin(data[opens - 1], edges)
    sound[: len(closes)] &= np.isin(data[closes + 1], edges) | ends_line
    sound[len(closes) :] = False
    return None if sound.all() else int(opens[sound.argmin()])


def _broken_quoting(path: Path, line: int) -> DataError:
    return DataError(
        f"Line {line} of {path} has a stray or unclosed quote, so its rows cannot be told apart.\n"
        'Put the whole cell in quotes and double each quote inside it, as in "a 5"" nail".'
    )
