"""Receiving a file, and the curator's inspection of it. Its cells are shown on step 1 alone.

The copy of an upload lasts only as long as the wizard runs.
"""

import gzip
import hashlib
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path

from werkzeug.datastructures import FileStorage

from reticent import ReticentError, facade
from reticent.facade import Codes, DataError, Declaration, DeclaredColumn, Layout, Read, Reading
from reticent_wizard.forms import Form, as_typed
from reticent_wizard.workspace import Known, Workspace

MOST_BYTES = 200 * 10**6
MOST_UNPACKED = 1000 * 10**6
_INSTEAD = "Give its place on this computer instead."
TOO_LARGE = f"This file is too large to upload: the most is {MOST_BYTES // 10**6} MB.\n{_INSTEAD}"


@dataclass(frozen=True)
class File:
    path: Path
    is_copy: bool

    @property
    def marks(self) -> tuple[str, ...]:
        """What a ledger knows these very bytes by."""
        if not os.path.isfile(self.path):
            return ()
        try:
            with self.path.open("rb") as file:
                return (hashlib.file_digest(file, "sha256").hexdigest(),)
        except OSError as error:
            raise DataError(
                f"{self.path} cannot be read: {error.strerror}.\nChoose a file that you may open."
            ) from None

    def discard(self) -> None:
        if self.is_copy:
            shutil.rmtree(self.path.parent, ignore_errors=True)


def receive(upload: FileStorage, scratch: Path) -> File:
    """The copy keeps the file's name, which the declaration will give as its source."""
    name = re.split(r"[/\\]", upload.filename or "")[-1]
    name = "".join(c if c.isprintable() else "_" for c in name)
    name = name.encode()[-200:].decode(errors="ignore").lstrip("~. ") or "data"
    if name.lower().endswith(".toml"):
        raise DataError(
            f"A declaration points to files beside it, so it cannot be uploaded.\n{_INSTEAD}"
        )
    file = File(Path(tempfile.mkdtemp(dir=scratch, prefix="upload-"), name), is_copy=True)
    try:
        upload.save(file.path)
    except OSError as error:
        file.discard()
        raise DataError(f"The file cannot be copied: {error.strerror}.\n{_INSTEAD}") from None
    if _unpacked_size(file.path) > MOST_UNPACKED:
        file.discard()
        raise DataError(
            f"This file unpacks to more than {MOST_UNPACKED // 10**6:,} MB.\n"
            "Save it as Parquet, and give its place on this computer."
        )
    return file


def _unpacked_size(path: Path) -> int:
    """As far as the limit. What is wrong with a damaged file is for its reader to say."""
    size = 0
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as workbook:
        return sum(part.file_size for part in workbook.infolist())
    with suppress(OSError, EOFError, zlib.error), gzip.open(path) as packed:
        while size <= MOST_UNPACKED and (chunk := packed.read(2**20)):
            size += len(chunk)
    return size


UNANSWERED = "?"
"""In place of a dataset's key, until the user says whose people these are."""

_WORDS = {"tab": "\t", "space": " ", "none": ""}


@dataclass(frozen=True)
class Inspection:
    file: File
    read: Read | None
    columns: dict[str, DeclaredColumn]
    summary: str
    examples: dict[str, list[str]]
    doubts: list[str]
    notes: list[str]
    """Those that are no cause for doubt."""
    marks: tuple[str, ...]
    """What a ledger would know the file and its rows by."""
    owner: Known | None = None
    """The dataset that these very rows already belong to."""
    given: Declaration | None = None
    """The declaration that was opened, with its paths in full. Nothing in it is changed."""
    detected: dict[str, str | None] = field(default_factory=dict)
    """The type of each column, going by this file alone."""
    options: dict[str, str] = field(default_factory=dict)
    """The reading options that were typed."""
    codebook: dict[str, Codes] = field(default_factory=dict)
    """Of an SPSS, Stata or SAS file. It is not public until the user says so."""

    @property
    def is_headless(self) -> bool:
        return self.given is None and self.read is not None and self.read.header_row == 0

    def typed(self, like: Known | None) -> dict[str, str]:
        """The form of step 1, as it was last filled in for these people."""
        typed = {"same": like.key if like else UNANSWERED}
        for position, column in enumerate(self.columns.values()):
            typed[f"type{position}"] = column.type or ""
            typed[f"missing{position}"] = as_typed(column.missing)
        if self.is_headless and self.owner:
            typed |= {f"name{n}": name for n, name in enumerate(self.owner.declared.columns)}
        return typed


def inspect_file(
    file: File, options: Form, workspace: Workspace
) -> tuple[Inspection, Known | None]:
    """Also gives the dataset whose people these seem to be, going by its columns."""
    if file.path.suffix.lower() == ".toml":
        return _inspect_declaration(file, workspace), None
    marks = file.marks
    reading = _read(file.path, _layout(options), workspace.owner(marks))
    marks += facade.digests_of(reading)
    owner = workspace.owner(marks)
    alike = [k for k in workspace.known() if k.declared.columns.keys() == reading.columns.keys()]
    # Numbered columns say nothing of whose rows they hold.
    like = owner or (alike[0] if len(alike) == 1 and reading.layout.header_row != 0 else None)
    earlier, columns = like.declared.columns if like else {}, {}
    if reading.layout.header_row == 0:
        earlier = dict(zip(reading.columns, earlier.values(), strict=False))
    for name, spec in reading.columns.items():
        before = earlier.get(name)
        column = before or DeclaredColumn.model_validate({"type": spec.type})
        columns[name] = column.replacing(format=spec.format or column.format)
    read = Read(**vars(reading.layout))
    return replace(
        Inspection(file, read, columns, *_describe(reading), marks, owner),
        detected={name: spec.type for name, spec in reading.columns.items()},
        options={f.name: text for f in fields(Layout) if (text := options.text(f.name))},
        codebook=reading.codebook,
    ), like


def _layout(options: Form) -> Layout:
    given: dict[str, str | int] = {}
    for name in (each.name for each in fields(Layout)):
        if text := options.text(name):
            is_position = name in ("header_row", "sheet") and text.isdecimal() and len(text) < 9
            given[name] = int(text) if is_position else _WORDS.get(text, text)
    return Layout(**given)  # type: ignore[arg-type]


def _read(path: Path, layout: Layout, owner: Known | None) -> Reading:
    """A file that was seen before is read as it was then, unless the user says otherwise."""
    if owner and owner.declared.read and layout == Layout():
        with suppress(ReticentError):
            reading = facade.read_file(path, Layout(**owner.declared.read.model_dump()))
            is_headless = reading.layout.header_row == 0
            if is_headless or reading.columns.keys() >= owner.declared.columns.keys():
                return reading
    return facade.read_file(path, layout, sure_of_header=True)


def _inspect_declaration(file: File, workspace: Workspace) -> Inspection:
    dataset = facade.Dataset(file.path)
    if dataset.is_database or dataset.has_periods:
        what = "reads a database" if dataset.is_database else "has periods"
        raise DataError(
            f"This declaration {what}, and the wizard works on files that are whole.\n"
            "Use the reticent command with it, so that its one budget is kept."
        )
    reading, given = dataset.reading, dataset.located
    dataset.open(rehearsal=True)
    marks = (*File(Path(given.source), is_copy=False).marks, *facade.digests_of(reading))
    if (owner := workspace.owner(marks)) and not owner.holds(given):
        raise DataError(
            f"This declaration names a second budget: its file has one as “{owner.key}”.\n"
            "Choose the file itself, and you will be led to that budget."
        )
    return Inspection(file, given.read, given.columns, *_describe(reading), marks, given=given)


def _describe(reading: Reading) -> tuple[str, dict[str, list[str]], list[str], list[str]]:
    rows, examples = facade.examples_of(reading)
    if not rows:
        raise DataError("This file has column names, but no rows.\nChoose one with data in it.")
    width = len(examples)
    summary = f"{rows:,} row{'s' * (rows > 1)} and {width:,} column{'s' * (width > 1)}"
    notes = [note for note in reading.notes if note not in reading.doubts]
    return f"{summary}, read as {reading.format}", examples, reading.doubts, notes
