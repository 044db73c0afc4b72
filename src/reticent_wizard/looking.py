"""The curator's first look at a file. What is found here is shown on step 1 alone."""

from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from reticent import ReticentError
from reticent.charts.text import shortened, visible
from reticent.core.errors import DataError
from reticent.engines.opening import contents_of
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Declaration, DeclaredColumn, Read
from reticent.io.reading import Layout, Reading, read_file
from reticent_wizard.forms import Form, as_typed
from reticent_wizard.shelf import Known, Shelf, ledger_of
from reticent_wizard.uploads import File

UNANSWERED = "?"
"""In place of a dataset's key, until the user says whose people these are."""

_WORDS = {"tab": "\t", "space": " ", "none": ""}


@dataclass(frozen=True)
class Look:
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

    def typed(self, like: Known | None) -> dict[str, str]:
        """The form of step 1, as it was last filled in for these people."""
        typed = {"same": like.key if like else UNANSWERED}
        for position, column in enumerate(self.columns.values()):
            typed[f"type{position}"] = column.type or ""
            typed[f"missing{position}"] = as_typed(column.missing)
        return typed


def look_at(file: File, options: Form, shelf: Shelf) -> tuple[Look, Known | None]:
    """Also gives the dataset whose people these seem to be, going by its columns."""
    if file.path.suffix.lower() == ".toml":
        return _look_at_declaration(file, shelf), None
    marks = file.marks
    reading = _read(file.path, _layout(options), shelf.owner(marks))
    marks += marks_of(reading)
    owner = shelf.owner(marks)
    alike = [k for k in shelf.known() if k.declared.columns.keys() == reading.columns.keys()]
    # Numbered columns say nothing of whose rows they hold.
    like = owner or (alike[0] if len(alike) == 1 and reading.layout.header_row != 0 else None)
    columns = {}
    for name, spec in reading.columns.items():
        before = like.declared.columns.get(name) if like else None
        column = before or DeclaredColumn.model_validate({"type": spec.type})
        columns[name] = column.model_copy(update={"format": spec.format or column.format})
    read = Read(**vars(reading.layout))
    return Look(file, read, columns, *_describe(reading), marks, owner), like


def marks_of(reading: Reading) -> tuple[str, ...]:
    return contents_of({"": reading.source}, None).bare_digests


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
            reading = read_file(path, Layout(**owner.declared.read.model_dump()))
            if reading.columns.keys() >= owner.declared.columns.keys():
                return reading
    return read_file(path, layout, sure_of_header=True)


def _look_at_declaration(file: File, shelf: Shelf) -> Look:
    dataset = Dataset(file.path)
    reading, declared = dataset.reading, dataset.declared
    dataset.open(rehearsal=True)
    marks = (*File(dataset._beside(declared.source), is_copy=False).marks, *marks_of(reading))
    owner, own = shelf.owner(marks), (ledger_of(dataset), declared.name)
    if owner and (owner.declared.ledger, owner.declared.name) != own:
        raise DataError(
            f"This declaration names a second budget: its file has one as “{owner.key}”.\n"
            "Choose the file itself, and you will be led to that budget."
        )
    given = declared.model_copy(
        update={
            "source": str(dataset._beside(declared.source)),
            "ledger": ledger_of(dataset),
            "public": {name: str(dataset._beside(at)) for name, at in declared.public.items()},
        }
    )
    return Look(file, declared.read, declared.columns, *_describe(reading), marks, given=given)


def _describe(reading: Reading) -> tuple[str, dict[str, list[str]], list[str], list[str]]:
    names = {name: str(position) for position, name in enumerate(reading.columns)}
    rows = reading.source.frame({}).collect().height
    if not rows:
        raise DataError("This file has column names, but no rows.\nChoose one with data in it.")
    first = reading.source.frame(names).head(200).collect()
    examples = {
        name: [
            shortened(visible(text), 24)
            for text in dict.fromkeys(map(str, first[slot].drop_nulls().to_list()))
        ][:3]
        for name, slot in names.items()
    }
    summary = f"{rows:,} row{'s' * (rows > 1)} and {len(names):,} column{'s' * (len(names) > 1)}"
    notes = [note for note in reading.notes if note not in reading.doubts]
    return f"{summary}, read as {reading.format}", examples, reading.doubts, notes
