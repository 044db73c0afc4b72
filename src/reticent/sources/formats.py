"""Telling a file's format from its first bytes."""

import re
from pathlib import Path

from reticent.base.errors import DataError

_SAVE_AS_CSV = "Save it as comma-separated UTF-8 text"
_OTHER_FORMATS = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": ("a spreadsheet or a zip archive", "pl.read_excel"),
    rb"ARROW1": ("an Arrow file", "pl.scan_ipc"),
    rb"\xff\xfe|\xfe\xff|\x00\x00\xfe\xff": ("UTF-16 or UTF-32 text", "pl.read_csv"),
    rb'\s*(?:\[\s*)?\{\s*"': ("JSON or JSON Lines", "pl.read_json or pl.scan_ndjson"),
}
_OTHER_SEPARATORS = {b";": "semicolons", b"\t": "tabs", b"|": "vertical bars"}


def is_parquet(path: Path) -> bool:
    return _starts_with(path, b"PAR1") and path.suffix.lower() != ".csv"


def is_gzip(path: Path) -> bool:
    return _starts_with(path, b"\x1f\x8b")


def check_csv_start(path: Path, start: bytes) -> None:
    """Refuse a file that plainly is not comma-separated UTF-8 text."""
    for pattern, (what, reader) in _OTHER_FORMATS.items():
        if re.match(pattern, start):
            raise _unsupported(path, f"is {what}", reader)
    line = start.lstrip().partition(b"\n")[0]
    if re.search(rb"[\x00-\x08]", line) or "\ufffd" in line.decode(errors="replace"):
        raise _unsupported(path, "is neither Parquet nor UTF-8 text", "another reader")
    unquoted = re.sub(rb'"[^"]*(?:"|$)', b"", line).rstrip()
    if b"\r" in unquoted:
        raise _unsupported(path, "ends its lines with a bare carriage return", "pl.read_csv")
    if unquoted.startswith(b"sep="):
        raise _unsupported(path, 'begins with a "sep=" line', "pl.read_csv")
    for separator, name in _OTHER_SEPARATORS.items():
        if unquoted.count(separator) > unquoted.count(b","):
            raise _unsupported(path, f"is separated by {name}", "pl.read_csv")


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def _unsupported(path: Path, cause: str, reader: str) -> DataError:
    return DataError(
        f"{path} {cause}, which dp.scan does not read.\n"
        f"{_SAVE_AS_CSV}, or load it with {reader} and pass the frame."
    )
