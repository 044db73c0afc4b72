"""A large CSV or JSON Lines file as blocks of whole records, so that it is never held at once."""

import gzip
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, cast

import numpy as np

from reticent.core.errors import DataError
from reticent.io.csv_text import (
    SEPARATOR_HINT,
    cells_of,
    first_broken_quote,
    has_bare_returns,
    read_csv,
    record_lines,
    settle_csv,
    well_quoted,
)
from reticent.io.formats import find_encoding, is_csv, is_json_lines, read_json_lines
from reticent.io.grid import Grid, Notes, trimmed
from reticent.io.limits import require_dense
from reticent.io.schema import Layout

FIRST_BLOCK, BLOCK = 2**18, 2**22
_LONGEST_RECORD = 2**26


def _opened(path: Path) -> IO[bytes]:
    with path.open("rb") as file:
        is_packed = file.read(2) == b"\x1f\x8b"
    return cast(IO[bytes], gzip.open(path)) if is_packed else path.open("rb")


def settled(path: Path, layout: Layout, notes: Notes) -> Layout | None:
    """The layout, if this is a CSV file whose lines end in line feeds."""
    with _opened(path) as file:
        sample = start = file.read(FIRST_BLOCK)
        if not is_csv(path, start, layout.encoding or "utf-8"):
            return None
        # The encoding shows in the first stretch of whole lines that is not plain ASCII.
        while not layout.encoding and b"\0" not in start:
            sample += file.readline(_LONGEST_RECORD)
            if not sample.isascii() or not (sample := file.read(BLOCK)):
                break
    encoding = layout.encoding or find_encoding(path, sample or start, notes)
    text = start.decode(encoding, "replace").removeprefix("\ufeff")
    if has_bare_returns(text) or not is_csv(path, start, encoding):
        return None
    return settle_csv(path, text, replace(layout, encoding=encoding, sheet=None), notes)


class Blocks:
    """Each pass reads the file anew, and gives the rows that reading it whole would."""

    def __init__(self, path: Path, layout: Layout, notes: Notes) -> None:
        self.path, self.layout, self.separator = path, layout, layout.separator or ","
        self._stamp = self._look()
        line, records = next(self._from_header(), (1, b""))
        self.first = read_csv(path, "\n" * (line - 1) + records.decode(), layout, notes)[0]
        """The first block, which has the header."""

    def rest(self) -> Iterator[tuple[int, bytes]]:
        """The later blocks, each with the line that it starts on."""
        blocks = self._from_header()
        next(blocks, None)
        return blocks

    def grid(self, line: int, records: bytes) -> Grid:
        names = self.first.names
        lines = record_lines(self.path, b"\n" + records, self.separator, line - 1)[0]
        require_dense(self.path, len(lines), len(names), len(records))
        return Grid(names, trimmed(cells_of(records, self.separator, len(names))), lines)

    def check(self) -> None:
        """Raise now whatever a later pass would. No cell is parsed."""
        for _, records in self.rest():
            require_dense(self.path, records.count(b"\n"), len(self.first.names), len(records))

    def _look(self) -> tuple[int, ...]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino

    def _from_header(self) -> Iterator[tuple[int, bytes]]:
        """A file may have cells that span lines, or quotes within bare cells, but not both."""
        line, size, open_record, kinds = (
            max(self.layout.header_row or 1, 1),
            FIRST_BLOCK,
            b"",
            set(),
        )
        with io.TextIOWrapper(_opened(self.path), self.layout.encoding, "replace", "\n") as file:
            text = file.readline(_LONGEST_RECORD).removeprefix("\ufeff")
            line += line == 1 and not self.layout.header_row and bool(SEPARATOR_HINT.match(text))
            for _ in range(line - 1):
                text = file.readline(_LONGEST_RECORD)
            while text := text + file.read(size) + (end := file.readline(_LONGEST_RECORD)):
                records = open_record + text.encode() + b"\n" * (text[-1] != "\n")
                if b'"' in records:
                    records, open_record, kind = self._whole_records(line, records)
                    kinds |= kind
                if len(kinds) > 1 or max(len(end), len(open_record)) >= _LONGEST_RECORD:
                    raise self._unclear(line)
                if records:
                    yield line, records
                    line += int(np.count_nonzero(np.frombuffer(records, np.uint8) == ord("\n")))
                    size = BLOCK
                text = ""
        record_lines(self.path, open_record, self.separator, line)
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        if self._look() != self._stamp:
            raise DataError(f"{self.path} has changed since it was opened.\nOpen it again.")

    def _whole_records(self, line: int, lines: bytes) -> tuple[bytes, bytes, set[str]]:
        """Well-quoted records, the start of one that goes on, and what is unusual in them."""
        data = np.frombuffer(lines, np.uint8)
        feeds, quotes = np.flatnonzero(data == ord("\n")), np.flatnonzero(data == ord('"'))
        broken = first_broken_quote(data, quotes, self.separator)
        goes_on = broken == quotes[-1] and chr(data[quotes[-1] - 1]) in f'{self.separator}\n"'
        if broken is None or goes_on:
            ends = feeds[np.searchsorted(quotes, feeds) % 2 == 0]
            end = int(ends[-1]) + 1 if len(ends) else 0
            return lines[:end], lines[end:], {"spanning"} if len(ends) < len(feeds) else set()
        mended = well_quoted(lines.decode(), self.separator)
        record_lines(self.path, mended, self.separator, line)
        return mended, b"", {"bare"}

    def _unclear(self, line: int) -> DataError:
        return DataError(
            f"From line {line} on, {self.path} has a stray or unclosed quote, or a row of over "
            f"{_LONGEST_RECORD // 2**20} MB, so its rows cannot be told apart.\n"
            'Put each such cell in quotes and double each quote inside it, as in "a 5"" nail".'
        )


class JsonBlocks(Blocks):
    """Lines of JSON, of which only these keys are kept."""

    def __init__(self, path: Path, layout: Layout, names: Sequence[str]) -> None:
        self.path, self.layout, self._names = path, layout, names
        self._stamp = self._look()
        self.first = self.grid(*next(self._from_header(), (1, b"")))

    @staticmethod
    def fits(path: Path, layout: Layout, names: Sequence[str]) -> bool:
        """Whether it is JSON Lines, and spells these keys as they are given from its start."""
        with _opened(path) as file:
            if not is_json_lines(file.read(FIRST_BLOCK), layout.encoding or "utf-8"):
                return False
        return set(names) <= set(JsonBlocks(path, layout, ()).first.names)

    def grid(self, line: int, records: bytes) -> Grid:
        return read_json_lines(self.path, records.decode(), line, self._names)

    def check(self) -> None:
        for block in self.rest():
            self.grid(*block)

    def _from_header(self) -> Iterator[tuple[int, bytes]]:
        line = 1
        with io.TextIOWrapper(_opened(self.path), self.layout.encoding, "replace", "\n") as file:
            text = file.read(FIRST_BLOCK).removeprefix("\ufeff")
            while text := text + file.readline(_LONGEST_RECORD):
                yield line, text.encode()
                line, text = line + text.count("\n"), file.read(BLOCK)
        self._require_unchanged()
