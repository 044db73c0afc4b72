"""From the form of step 1 to a declaration."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from reticent import Ledger, facade
from reticent.facade import Budget, Contents, Declaration, DeclaredColumn, Unit
from reticent_wizard.forms import Form, parse, plain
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
) -> tuple[DeclaredTable, list[str]] | None:
    """Also gives what the curator should hear before going on. None if the form has a mistake."""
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
    table = DeclaredTable(declared, key, usable, types, contents, bool(given or same))
    return table, facade.diagnose(dataset, None).failures


def _declaration_of(
    inspection: Inspection, form: Form, same: Known | None, workspace: Workspace
) -> Declaration:
    """The same people keep their name, ledger, unit and partitions, whatever the form says."""
    columns = {
        name: _column(column, position, form)
        for position, (name, column) in enumerate(inspection.columns.items())
    }
    path = inspection.file.path
    file: dict[str, Any] = {"source": str(path), "read": inspection.read, "columns": columns}
    if same is not None:
        # What was said of an earlier file, and of where it was held, does not carry over.
        anew = same.declared.replacing(snapshot=None, label=None, engine="polars", settings={})
        return anew.replacing(**file, created=True)
    name = workspace.unused_name(path.name.partition(".")[0])
    unit, budget = _unit(form, list(columns)), Budget(epsilon=1.0)
    return Declaration(name=name, ledger=str(workspace.ledger), unit=unit, budget=budget, **file)


def _column(column: DeclaredColumn, position: int, form: Form) -> DeclaredColumn:
    kind = form.text(f"type{position}")
    if kind != column.type and kind in TYPES:
        column = DeclaredColumn.model_validate({"type": kind})
    codes = form.items(f"missing{position}")
    # A code need not be of its column's type, as with "refused" among numbers.
    numbers = [parse(code, "float") if kind in ("int", "float") else None for code in codes]
    missing = [code if n is None else n for code, n in zip(codes, numbers, strict=True)]
    return column.replacing(missing=missing)


def _unit(form: Form, columns: list[str]) -> Unit:
    match form.text("unit"):
        case "one":
            return Unit(contributions=1)
        case "several":
            words = "Give the most rows that one person can have, such as 12."
            return Unit(contributions=form.count("contributions", words))
        case "identifier":
            identifier = form.column("identifier", columns)
            if not identifier or identifier not in columns:
                form.refuse("identifier", "Choose the column that tells people apart.")
            limits = {
                name: form.count(name, "Give a whole number from 1, or leave this empty.")
                for name in ("max_rows", "max_groups")
                if form.text(name)
            }
            return Unit(identifier=identifier).replacing(**limits)
    form.refuse("unit", "Say how people appear in this file.")
    return Unit()
