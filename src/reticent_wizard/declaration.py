"""From the form of step 1 to a declaration."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from reticent import Ledger
from reticent.core.errors import InvalidInputError, MissingLedgerError
from reticent.core.ledger.datasets import Contents
from reticent.core.plan.types import to_polars
from reticent.engines.opening import as_declared, contents_of
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Budget, Declaration, DeclaredColumn, Unit
from reticent.publishing.diagnostics import diagnose
from reticent_wizard.forms import Form, parse, plain
from reticent_wizard.inspection import UNANSWERED, Inspection
from reticent_wizard.workspace import Known, Workspace, write_declaration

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
        except MissingLedgerError:
            if self.declared.created:
                raise
            return None


def declare(
    inspection: Inspection, form: Form, workspace: Workspace, scratch: Path
) -> tuple[DeclaredTable, list[str]] | None:
    """Also gives what the curator should hear before going on. None if the form has a mistake."""
    same = inspection.owner or next(
        (k for k in workspace.known() if k.key == form.text("same")), None
    )
    if form.text("same") == UNANSWERED and not (same or inspection.given) and workspace.known():
        form.refuse("same", "Say whether you have published about these people before.")
        return None
    declared = inspection.given or _declaration_of(inspection, form, same, workspace)
    if form.errors:
        return None
    dataset = Dataset(write_declaration(scratch, declared))
    source = dataset.reading.source
    contents = contents_of({"": source}, declared.label)
    owner = None if inspection.given else workspace.owner(contents.bare_digests)
    if owner and (same is None or same.key != owner.key):
        # Corrected types can reveal that these are rows which already have a budget.
        form.values = {**form.values, "same": owner.key}
        return declare(inspection, form, workspace, scratch)
    if (
        same
        and not inspection.given
        and same.snapshot_of(contents) is None
        and not form.text("holds")
    ):
        form.refuse("holds", "These rows are new to that budget. Confirm that its rule fits them.")
        return None
    try:
        schema = as_declared(source, dataset.unit).schema
    except InvalidInputError as error:
        form.refuse("identifier", plain(error, scratch))
        return None
    types = {name: str(t.kind.value) for name, t in schema.items() if name and t.kind in TYPES}
    usable = tuple((name, to_polars(schema[name])) for name in types)
    held = workspace.holding(declared)
    key = held.key if held else workspace.unused_name(declared.name)
    declaration = DeclaredTable(
        declared, key, usable, types, contents, bool(inspection.given or same)
    )
    return declaration, diagnose(dataset, None).failures


def _declaration_of(
    inspection: Inspection, form: Form, same: Known | None, workspace: Workspace
) -> Declaration:
    """The same people keep their name, ledger, unit and partitions, whatever the form says."""
    columns = {
        name: _column(column, position, form)
        for position, (name, column) in enumerate(inspection.columns.items())
    }
    file = {"source": str(inspection.file.path), "read": inspection.read, "columns": columns}
    if same is not None:
        # What was said of an earlier file, and of where it was held, does not carry over.
        anew: dict[str, object] = {
            "snapshot": None,
            "label": None,
            "engine": "polars",
            "settings": {},
        }
        return same.declared.model_copy(update={**file, **anew, "created": True})
    return Declaration.model_validate(
        {
            "name": workspace.unused_name(inspection.file.path.name.partition(".")[0]),
            "ledger": str(workspace.ledger),
            "unit": _unit(form, list(columns)),
            "budget": Budget(epsilon=1.0),
            **file,
        }
    )


def _column(column: DeclaredColumn, position: int, form: Form) -> DeclaredColumn:
    kind = form.text(f"type{position}")
    if kind != column.type and kind in TYPES:
        column = DeclaredColumn.model_validate({"type": kind})
    codes = form.items(f"missing{position}")
    # A code need not be of its column's type, as with "refused" among numbers.
    numbers = [parse(code, "float") if kind in ("int", "float") else None for code in codes]
    missing = [code if n is None else n for code, n in zip(codes, numbers, strict=True)]
    return column.model_copy(update={"missing": missing})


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
            return Unit(identifier=identifier, **limits)
    form.refuse("unit", "Say how people appear in this file.")
    return Unit()
