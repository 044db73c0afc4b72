"""Telling a file's format from its first bytes, and getting at its content."""

import gzip
import re
import zlib
from codecs import lookup
from pathlib import Path

from reticent.core.errors import DataError
from reticent.io.layout import Notes

# In order of preference: nearly any bytes are valid Windows-1252.
_ENCODINGS = ["utf_8", "utf_32", "utf_16", "cp1252"]
_OTHER_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an xls workbook, or one with a password",
    rb"ARROW1": "an Arrow file",
    rb"%PDF-": "a PDF document",
    rb'\s*\[\s*\{\s*"': "a JSON array",
    rb"(?i)\s*<(?:\?xml|!doctype|html|table)": "HTML or XML",
}


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1" and path.suffix.lower() != ".csv"


def is_workbook(content: bytes) -> bool:
    return content.startswith(b"PK\x03\x04")


def is_json_lines(text: str) -> bool:
    return re.match(r'\s*\{\s*["}]', text) is not None


def read_content(path: Path) -> bytes:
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
