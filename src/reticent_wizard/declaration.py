"""From the form of step 1 to a declaration."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from reticent import Ledger, facade
from reticent.facade import Budget, Contents, Dataset, Declaration, DeclaredColumn, Key, Unit, fold
from reticent_wizard.advice import plain
from reticent_wizard.forms import Form
from reticent_wizard.inspection import UNANSWERED, Inspection
from reticent_wizard.workspace import Known, Workspace, as_dataset

TYPES = {
    "string": "Text",
    "int": "Whole number",
    "float": "Number",
    "bool": "Yes or no",
    "date": "Date",
    "datetime": "Date and time",
}
_NUMERAL = re.compile(r"[-−+]?\.?\d[\d\s.,'’]*([eE][-+]?\d+| to [-−]?\d[\d,]*)?")


@dataclass(frozen=True)
class DeclaredTable:
    """All that the later steps know of the file. It holds no row."""

    declared: Declaration
    """For a new dataset, its total is still to be chosen."""
    key: str
    schema: tuple[tuple[str, pl.DataType], ...]
    """The columns that a statistic can use."""
    types: dict[str, str]
    contents: Contents
    """For the ledger alone, to tell which snapshot this is."""
    is_fixed: bool
    """Whether the total was chosen before."""
    labels: dict[str, dict[Key, str]]
    """The words for each column's codes, where they are declared, or confirmed to be public."""
    file_codes: dict[str, list[Key]]
    """The codes that an SPSS file itself marks as missing."""

    def codes_of(self, column: str) -> tuple[Key, ...]:
        """Those that stand for no answer."""
        listed = *self.declared.columns[column].missing, *self.file_codes.get(column, ())
        return tuple(dict.fromkeys(listed))

    def is_blank(self, column: str, value: Key) -> bool:
        """Whether it is read as no answer. A file's own code is not, if it is a declared key."""
        declared, own = self.declared.columns[column], self.file_codes.get(column, ())
        codes = [*declared.missing, *(code for code in own if code not in (declared.keys or ()))]
        return value in codes or fold(value) in map(fold, codes)

    def elsewhere(self) -> Known | None:
        """The budget of a declaration from which the wizard has not yet published."""
        try:
            return Known(self.key, self.declared, Ledger(self.declared.ledger, self.declared.name))
        except facade.MissingLedgerError:
            if self.declared.created:
                raise
            return None


def declare(
    inspection: Inspection, form: Form, workspace: Workspace, scratch: Path
) -> tuple[DeclaredTable, Dataset] | None:
    """Also gives the dataset, which holds the rows. None if the form has a mistake."""
    given, known = inspection.given, workspace.known()
    same = inspection.owner or next((k for k in known if k.key == form.text("same")), None)
    if form.text("same") == UNANSWERED and not (same or given) and known:
        form.refuse("same", "Say whether you have published about these people before.")
        return None
    declared = given or _declaration_of(inspection, form, same, workspace)
    if form.errors:
        return None
    dataset = as_dataset(declared, scratch)
    contents = dataset.contents
    owner = None if given else workspace.owner(contents.bare_digests)
    if owner and (same is None or same.key != owner.key):
        # Corrected types can reveal that these are rows which already have a budget.
        form.values = {**form.values, "same": owner.key}
        return declare(inspection, form, workspace, scratch)
    if same and not given and same.snapshot_of(contents) is None and not form.text("holds"):
        form.refuse("holds", "These rows are new to that budget. Confirm that its rule fits them.")
        return None
    try:
        columns = dataset.column_types()
    except facade.InvalidInputError as error:
        form.refuse("identifier", plain(error, scratch))
        return None
    types = {name: kind for name, (kind, _) in columns.items() if name and kind in TYPES}
    usable = tuple((name, columns[name][1]) for name in types)
    held = workspace.holding(declared)
    key = held.key if held else workspace.unused_name(declared.name)
    codes = {name: list[Key](each.missing) for name, each in inspection.codebook.items()}
    labels, is_fixed = _labels(inspection, declared, form), bool(given or same)
    return DeclaredTable(declared, key, usable, types, contents, is_fixed, labels, codes), dataset


def _labels(inspection: Inspection, declared: Declaration, form: Form) -> dict[str, dict[Key, str]]:
    """A file's labels are not declared as keys, since a scale often has them only at its ends."""
    labels: dict[str, dict[Key, str]] = {}
    for name, codes in inspection.codebook.items() if form.text("labels") else ():
        is_as_read = declared.columns[name].type == inspection.detected[name]
        if codes.labels and is_as_read and name != declared.unit.identifier:
            labels[name] = dict(zip(codes.keys, codes.labels, strict=True))
    for name, column in declared.columns.items():
        if column.keys and column.labels:
            labels[name] = dict(zip(column.keys, column.labels, strict=False))
    return labels


def _declaration_of(
    inspection: Inspection, form: Form, same: Known | None, workspace: Workspace
) -> Declaration:
    """The same people keep their name, ledger, unit and partitions, whatever the form says."""
    names = _names(inspection, form)
    columns = {
        names[heading]: _column(column, position, form)
        for position, (heading, column) in enumerate(inspection.columns.items())
    }
    path = inspection.file.path
    file: dict[str, Any] = {"source": str(path), "read": inspection.read, "columns": columns}
    if same is not None:
        # What was said of an earlier file, and of where it was held, does not carry over.
        anew = same.declared.replacing(snapshot=None, label=None, engine="polars", settings={})
        return anew.replacing(**file, created=True)
    name = workspace.unused_name(path.name.partition(".")[0])
    unit, budget = _unit(form, names), Budget(epsilon=1.0)
    ledger = str(workspace.ledger)
    return Declaration(name=name, ledger=ledger, unit=unit, budget=budget, reuse=True, **file)


def _names(inspection: Inspection, form: Form) -> dict[str, str]:
    """Each column's name, by its heading. The user names those of a file with no header."""
    names: dict[str, str] = {}
    for position, heading in enumerate(inspection.columns):
        typed = " ".join(form.text(f"name{position}").split()) * inspection.is_headless
        name = typed or heading
        is_taken = name.casefold() in map(str.casefold, names.values())
        if typed and (is_taken or (name != heading and name in inspection.columns)):
            form.refuse("columns", f"Two columns are called “{name}”. Give each its own name.")
        names[heading] = name
    return names


def _column(column: DeclaredColumn, position: int, form: Form) -> DeclaredColumn:
    kind, earlier = form.text(f"type{position}"), column.missing
    if kind != column.type and kind in TYPES:
        column = DeclaredColumn.model_validate({"type": kind})
    name, missing = f"missing{position}", list[Key]()
    for code in form.items(name, kind):
        # A code need not be of its column's type, as with "refused" among numbers.
        if kind not in ("int", "float") or not re.search(r"\d", code):
            missing.append(code)
        elif _NUMERAL.fullmatch(code):
            missing += form.listed(name, "float", "", [code])
        elif (text := code.strip('"')) in earlier or f'"{text}"' in form.text(name):
            missing.append(text)
        else:
            form.refuse(
                name,
                f"“{code[:40]}” is not a number. Write codes as -1, 99 or as 97 to 99. "
                "If cells hold this very text, put it in double quotes.",
            )
    return column.replacing(missing=missing)


def _unit(form: Form, names: dict[str, str]) -> Unit:
    match form.text("unit"):
        case "one":
            return Unit(contributions=1)
        case "several":
            words = "Give the most rows that one person can have, such as 12."
            return Unit(contributions=form.count("contributions", words))
        case "identifier":
            identifier = names.get(form.column("identifier", names), "")
            if not identifier:
                form.refuse("identifier", "Choose the column that tells people apart.")
            limits = {
                name: form.count(name, "Give a whole number from 1, or leave this empty.")
                for name in ("max_rows", "max_groups")
                if form.text(name)
            }
            return Unit(identifier=identifier).replacing(**limits)
    form.refuse("unit", "Say how people appear in this file.")
    return Unit()
