"""What was typed, apart from any file, so that it outlasts the file and the wizard.

The folder keeps the latest as draft.json, and each release keeps its own as answers.json.
"""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from reticent_wizard.inspection import UNANSWERED, Inspection
from reticent_wizard.workspace import Known

Typed = dict[str, str]

_OF_PEOPLE = "unit", "contributions", "identifier", "max_rows", "max_groups"
_OF_THE_FILE = "same", "labels"
"""These are carried only to a file with the very same columns."""
_MOST_TABLES = 10


class TableAnswers(BaseModel):
    """Who is protected in files with these headings."""

    headings: list[str]
    typed: Typed


class Answers(BaseModel):
    version: Literal[1] = 1
    file: str = ""
    path: str = ""
    """Empty for an upload, whose copy does not last."""
    options: Typed = {}
    headings: list[str] = []
    tables: list[TableAnswers] = []
    """The newest is last. The protection rests on these, so an unrelated file gets none."""
    columns: dict[str, Typed] = {}
    """By heading, what was said of each column, even of one that the last file lacked."""
    output: Literal["", "statistics", "rows"] = ""
    asked: dict[str, Typed] = {}
    unsaved: dict[str, Typed] = {}
    ticks: Typed = {}
    described: Typed = {}
    budget: Typed = {}

    @classmethod
    def read(cls, path: Path) -> "Answers | None":
        """None if there is no such file, or if it is damaged or from a newer Reticent."""
        try:
            return cls.model_validate_json(path.read_bytes())
        except (OSError, ValidationError):
            return None

    @property
    def content(self) -> bytes:
        return self.model_dump_json(indent=1).encode()

    def with_step_one(self, inspection: Inspection, typed: Typed) -> "Answers":
        """A type that was only detected is not kept, since a corrected file may have a better."""
        columns, file = dict(self.columns), inspection.file
        for position, (heading, column) in enumerate(inspection.columns.items()):
            said = {
                part: typed.get(f"{part}{position}", "") for part in ("type", "missing", "name")
            }
            columns[heading] = {part: text for part, text in said.items() if text}
            if said["type"] == inspection.detected.get(heading) == column.type:
                del columns[heading]["type"]
            if column.missing:
                columns[heading]["missing"] = said["missing"]
        headings = list(inspection.columns)
        own = {k: v for k, v in typed.items() if k in (*_OF_PEOPLE, *_OF_THE_FILE)}
        tables = [each for each in self.tables if each.headings != headings]
        step_one = {
            "file": file.path.name,
            "path": "" if file.is_copy else str(file.path),
            "options": inspection.options,
            "headings": headings,
            "tables": [*tables, TableAnswers(headings=headings, typed=own)][-_MOST_TABLES:],
            "columns": {heading: said for heading, said in columns.items() if said},
        }
        return self.model_copy(update=step_one)

    def step_one(self, inspection: Inspection, like: Known | None) -> Typed:
        """The form of step 1 for this file, with every answer that still applies."""
        typed, headings = inspection.typed(like), list(inspection.columns)
        for each in self.tables:
            shared = len({*each.headings} & {*headings})
            if 2 * shared >= max(len(each.headings), len(headings)):
                names = _OF_PEOPLE + _OF_THE_FILE * (each.headings == headings)
                typed |= {name: each.typed[name] for name in names if name in each.typed}
        if like and (inspection.owner or typed["same"] == UNANSWERED):
            typed["same"] = like.key
        for position, heading in enumerate(inspection.columns):
            typed |= {f"{k}{position}": v for k, v in self.columns.get(heading, {}).items()}
        return typed

    def started_from(self, kept: "Answers", unpublished: dict[str, Typed]) -> "Answers":
        """A release's answers take the place of these, but for work that is in no report yet."""
        own = {name: typed for name, typed in unpublished.items() if name not in kept.asked}
        columns = {h: self.columns.get(h, {}) | kept.columns.get(h, {}) for h in kept.columns}
        merged: dict[str, object] = {
            "tables": [*self.tables, *kept.tables[-1:]],
            "columns": self.columns | columns,
            "unsaved": self.unsaved,
            "asked": self.asked,
        }
        if kept.output == "statistics":
            merged |= {"asked": kept.asked | own, "ticks": self.ticks, "described": self.described}
        return kept.model_copy(update=merged)
