"""From the bytes of a file to a grid of text cells: its format, its encoding, and JSON Lines."""

import gzip
import io
import json
import re
import zlib
from codecs import lookup
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from reticent.core.errors import DataError
from reticent.io.csv_text import read_csv
from reticent.io.grid import Grid, Notes, shown, trimmed
from reticent.io.limits import most_unpacked, require_dense, too_large_unpacked
from reticent.io.schema import Layout
from reticent.io.workbooks import read_workbook

# In order of preference: nearly any bytes are valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_ZIP = b"PK\x03\x04"
_JSON_OBJECT = re.compile(r'\s*\{\s*["}]')
# These have readers of their own, which a packed or misnamed file does not reach.
_CODED_FORMATS = {
    rb"<stata_dta>|[n-s][\x01\x02]\x01\x00": ("a Stata", ".dta"),
    rb"\$FL[23]@\(#\)": ("an SPSS", ".sav"),
    rb"\x00{12}\xc2\xea\x81\x60": ("a SAS", ".sas7bdat"),
}
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    rb"ARROW1": "an Arrow file",
    rb"%PDF-": "a PDF document",
    rb'\s*\[\s*\{\s*"': "a JSON array",
    rb'(?:```|//|# )[^\n]*\n\{\s*"[^"\n]*"\s*:': "JSON under a first line that is not JSON",
    rb"(?i)\s*<(?:\?xml|!doctype|html|table)": "HTML or XML",
}


def read_grid(path: Path, layout: Layout, notes: Notes) -> tuple[str, Grid, Layout]:
    """The format's name, the cells, and the layout with what was detected filled in."""
    content = _read_content(path)
    if content.startswith(_ZIP):
        layout = replace(layout, separator=None, encoding=None, row_names=None)
        return "xlsx", *read_workbook(path, content, layout, notes)
    encoding = layout.encoding or find_encoding(path, content, notes)
    text = content.decode(encoding, "replace").removeprefix("\ufeff")
    layout = replace(layout, encoding=encoding, sheet=None)
    if _JSON_OBJECT.match(text):
        layout = replace(layout, separator=None, header_row=None, footer=None, row_names=None)
        grid = read_json_lines(path, text)
        if not grid.names:
            raise DataError(f"The objects in {path} are empty.\nGive each a key for every column.")
        return "JSON Lines", grid, layout
    return "CSV", *read_csv(path, text, layout, notes)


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
    _require_known(path, content)
    return content


def _require_known(path: Path, content: bytes) -> None:
    for pattern, (what, suffix) in _CODED_FORMATS.items():
        if re.match(pattern, content):
            raise DataError(
                f"{path} is {what} file.\nUnpack it if it is packed, and end its name in {suffix}."
            )
    for pattern, what in _OTHER_FORMATS.items():
        if re.match(pattern, content):
            raise DataError(f"{path} is {what}.\nSave it as CSV, xlsx, Parquet or JSON Lines.")


def is_csv(path: Path, start: bytes, encoding: str) -> bool:
    """From the start of a file, as `read_grid` would tell."""
    _require_known(path, start)
    return not (start.startswith(_ZIP) or is_json_lines(start, encoding))


def is_json_lines(start: bytes, encoding: str) -> bool:
    return bool(_JSON_OBJECT.match(start.decode(encoding, "replace").removeprefix("\ufeff")))


def find_encoding(path: Path, content: bytes, notes: Notes) -> str:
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


def read_json_lines(path: Path, text: str, start: int = 1, names: Sequence[str] = ()) -> Grid:
    """Polars would pick one type for a key from all the rows, so each value is taken alone.

    `start` is the text's first line. With `names`, those are the columns, whatever keys occur.
    """
    rows = {
        line: _json_object(path, line, record)
        for line, record in enumerate(text.split("\n"), start)
        if record.strip()
    }
    keys = list(dict.fromkeys(key for row in rows.values() for key in row))
    if names:
        spelled = {key.strip(): key for key in keys}
        if sum(key.strip() in names for key in keys) > len(spelled.keys() & set(names)):
            raise DataError(f"{path} has keys that differ only by spaces.\nSpell each one way.")
        keys = [spelled.get(name, name) for name in names]
    require_dense(path, len(rows), len(keys), len(text))
    cells, is_number = [], []
    for slot, key in enumerate(keys):
        values = [row.get(key) for row in rows.values()]
        cells.append(pl.Series(str(slot), [_json_text(value) for value in values], pl.String))
        is_number.append(pl.Series(str(slot), [isinstance(x, float) for x in values], pl.Boolean))
    lines = pl.Series(list(rows), dtype=pl.Int64)
    return Grid(
        [x.strip() for x in keys], trimmed(pl.DataFrame(cells)), lines, pl.DataFrame(is_number)
    )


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
    if type(value) is int:
        return str(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can spell half a character, which UTF-8 cannot.
    return text.encode(errors="replace").decode()
