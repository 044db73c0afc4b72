"""What the user has done so far, and which steps that opens.

It is kept on the server and in the folder, so that no reload, other file or restart loses it.
"""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import Any, cast

from flask import current_app, redirect, request, url_for
from flask.typing import ResponseReturnValue

from reticent import ReticentError
from reticent.facade import InvalidInputError, RecipeColumn
from reticent_wizard.advice import plain
from reticent_wizard.declaration import DeclaredTable
from reticent_wizard.drafts import Answers, Typed
from reticent_wizard.forms import Form
from reticent_wizard.groups import Group
from reticent_wizard.inspection import File, Inspection
from reticent_wizard.releasing import Job, Publisher
from reticent_wizard.rows import PrivateRows
from reticent_wizard.statistics import Statistic, read_statistic
from reticent_wizard.synthetic import Part, picked, read_column, read_max_rows
from reticent_wizard.workspace import ANSWERS, Kept, Known, Workspace, write_whole

_LATER_STEPS = {"output", "asked", "unsaved", "ticks", "described", "budget"}


def new_id() -> str:
    return secrets.token_hex(6)


@dataclass
class Draft:
    """One file, on its way to a report or to rows. Forms are kept as they were typed."""

    inspection: Inspection
    table: Typed
    id: str = field(default_factory=new_id)
    declaration: DeclaredTable | None = None
    output: str = ""
    """Either "statistics" or "rows", once one is chosen."""
    asked: dict[str, Typed] = field(default_factory=dict)
    """Each statistic by the id in its form, so that a form sent twice adds one."""
    unsaved: dict[str, Typed] = field(default_factory=dict)
    next_id: str = field(default_factory=new_id)
    ticks: Typed = field(default_factory=dict)
    described: Typed = field(default_factory=dict)
    """For synthetic rows: the columns that were ticked, and what each can hold."""
    budget: Typed = field(default_factory=dict)
    is_budgeted: bool = False
    public: File | None = None
    published: Kept | None = None
    rows: PrivateRows | None = None
    earlier: Answers = field(default_factory=Answers)
    """What it was started from, which may speak of columns that this file lacks."""

    @classmethod
    def resumed(cls, answers: Answers, inspection: Inspection, like: Known | None) -> "Draft":
        later = answers.model_dump(include=_LATER_STEPS)
        return cls(inspection, answers.step_one(inspection, like), earlier=answers, **later)

    @property
    def answers(self) -> Answers:
        later = {name: getattr(self, name) for name in _LATER_STEPS}
        return self.earlier.with_step_one(self.inspection, self.table).model_copy(update=later)

    @property
    def edited(self) -> list[str]:
        """The statistics whose forms were changed, and then left without saving."""
        return [name for name, typed in self.unsaved.items() if typed != self.asked.get(name)]

    def mistake_in(self, name: str) -> str:
        read_statistic(form := Form(self.asked[name]), self.ready)
        return next(iter(form.errors.values()), "")

    def warnings(self, part: Statistic | Part) -> list[str]:
        return self.rows.warnings(part) if self.rows else []

    @property
    def ready(self) -> DeclaredTable:
        """For the steps that open only after the first."""
        assert self.declaration is not None
        return self.declaration

    @property
    def statistics(self) -> dict[str, Statistic]:
        """Those that make sense. One may stop doing so when a column's type is corrected."""
        return self.statistics_with({})

    def statistics_with(self, fields: Typed) -> dict[str, Statistic]:
        forms = {name: Form(typed | fields) for name, typed in self.asked.items()}
        read = {name: read_statistic(form, self.ready) for name, form in forms.items()}
        return {name: each for name, each in read.items() if not forms[name].errors}

    @property
    def columns(self) -> list[RecipeColumn]:
        """Those of the synthetic rows, or none while their form has a mistake."""
        form, table = Form(self.described), self.ready
        read_max_rows(form, table)
        columns = [read_column(form, offer, table) for offer in picked(self.ticks, table)]
        return [] if form.errors else columns

    @property
    def suggested(self) -> dict[str, Typed]:
        """For each column, the bounds and keys that were declared or typed before. None is read."""
        columns = self.ready.declared.columns
        bounds = {name: tuple(c.bounds) for name, c in columns.items() if c.bounds}
        found: dict[str, Typed] = {name: {} for name in columns}
        keys = {}
        for name, column in columns.items():
            labels = self.ready.labels.get(name, {})
            if known := [k for k in column.keys or labels if not self.ready.is_blank(name, k)]:
                keys[name] = Group(name, tuple(known), tuple(labels.items())).typed
        for name, each in self.statistics.items():
            for member in each.members:
                bounds |= {member.column: each.bounds} if each.bounds and not each.condition else {}
                keys |= {g.column: g.typed for g in member.groups if g.keys and not g.period}
                if each.kind != "count" and (text := self.asked[name].get("answered")):
                    found[member.column]["answered"] = text
        for name, (low, high) in bounds.items():
            found[name] |= {"low": f"{low:.15g}", "high": f"{high:.15g}"}
        for name, listed in keys.items():
            found[name]["keys"] = listed
        for name in (name for name, kind in self.ready.types.items() if kind == "bool"):
            found[name].setdefault("keys", "yes, no")
        return found

    @property
    def is_asked(self) -> bool:
        if self.declaration is not None and self.output == "rows":
            return bool(self.columns)
        is_saved = self.declaration is not None and not self.edited
        return is_saved and 0 < len(self.statistics) == len(self.asked)


@dataclass
class Wizard:
    workspace: Workspace
    scratch: Path
    """Removed when the wizard stops."""
    draft: Draft | None = None
    file: File | None = None
    """The last one chosen, which may need other options before it can be read."""
    choice: Typed = field(default_factory=dict)
    notice: str = ""
    errors: dict[str, str] = field(default_factory=dict)
    """Like the notice, these are for the next page only."""
    job: Job | None = None
    """The last one started."""
    lock: Lock = field(default_factory=Lock)
    command: str = "reticent wizard"
    """What starts it again with the same folder."""
    draft_name: str = "draft.json"
    stored: Answers | None = None
    """What the folder holds of the draft."""

    def __post_init__(self) -> None:
        self.stored = Answers.read(self.workspace.folder / self.draft_name)

    @property
    def answers(self) -> Answers:
        return self.draft.answers if self.draft else self.stored or Answers()

    def store(self, answers: Answers) -> None:
        if answers != (self.stored or Answers()):
            self.stored = answers.model_copy(deep=True)
            try:
                write_whole(self.workspace.folder / self.draft_name, answers.content)
            except OSError as error:
                self.notice = f"Your answers will not outlast this run: {error.strerror}."

    def unpublished(self, asked: dict[str, Typed]) -> dict[str, Typed]:
        """Those of these statistics that no report holds, which would be lost if dropped."""
        paths = self.workspace.folder.glob(f"*/release-*/{ANSWERS}")
        kept = [each for each in map(Answers.read, paths) if each and each.output == "statistics"]
        published = [typed for each in kept for typed in each.asked.values()]
        return {name: typed for name, typed in asked.items() if typed not in published}

    @property
    def used_up(self) -> Known | None:
        """The budget that the draft draws on, or seems to, if nothing is left of it."""
        if (draft := self.draft) is None:
            return None
        chosen = (k for k in self.workspace.known() if k.key == draft.table.get("same"))
        given = draft.inspection.given and self.workspace.holding(draft.inspection.given)
        known = self.known if draft.declaration else given or next(chosen, None)
        return known if known and known.is_used_up else None

    @property
    def is_temporary(self) -> bool:
        return self.workspace.folder.is_relative_to(self.scratch.resolve())

    @property
    def known(self) -> Known | None:
        """The budget that the draft draws on, as it stands now, or None if it is yet to be made."""
        return self.workspace.holding(active().ready.declared) or active().ready.elsewhere()

    def publisher(self, known: Known | None) -> Publisher:
        draft = active()
        assert draft.rows is not None
        place = self.workspace, self.scratch
        return Publisher(draft.inspection, draft.ready, known, *place, draft.rows)

    def require_idle(self) -> None:
        """A job may be reading the file, or be about to charge the budget that a page shows."""
        if self.job and self.job.is_running:
            raise InvalidInputError(
                "Synthetic rows are still being made.\nWait until they are ready, and try again."
            )

    def form(self, typed: Typed) -> Form:
        form, self.errors = Form(typed, self.errors), {}
        return form

    def plain(self, error: Exception | str) -> str:
        return plain(error, self.scratch, self.command)

    @contextmanager
    def refusing(self, form: Form, name: str) -> Iterator[None]:
        """Whatever the library refuses becomes the mistake of this field."""
        try:
            yield
        except ReticentError as error:
            form.refuse(name, self.plain(error))

    def take_notice(self) -> str:
        notice, self.notice = self.notice, ""
        return notice


def current() -> Wizard:
    return cast(Wizard, current_app.extensions["wizard"])


def active() -> Draft:
    """For the pages that open only once there is a draft."""
    draft = current().draft
    assert draft is not None
    return draft


def go(endpoint: str, errors: dict[str, str] | None = None, **values: Any) -> ResponseReturnValue:
    """Send the browser on to a page, which shows these errors."""
    if errors is not None:
        current().errors = errors
    return redirect(url_for(endpoint, **values), 303)


@dataclass(frozen=True)
class Step:
    title: str
    endpoint: str
    pages: tuple[str, ...]
    needs: Callable[[Draft], object]

    @property
    def is_open(self) -> bool:
        draft = current().draft
        return self is _FILE or (draft is not None and bool(self.needs(draft)))


_FILE = Step("File", "file.check", ("file",), lambda draft: True)
_OUTPUT = Step(
    "Output", "output.choose", ("output", "statistics", "columns"), lambda d: d.declaration
)
SECOND = {
    "": _OUTPUT,
    "statistics": replace(_OUTPUT, title="Statistics", endpoint="statistics.show"),
    "rows": replace(_OUTPUT, title="Columns", endpoint="columns.show"),
}
_LAST = {"": "Result", "statistics": "Report", "rows": "Rows"}


def steps() -> tuple[Step, ...]:
    """The second and the last go by what is being made, or looked at."""
    draft = current().draft
    own = {"output": "", "report": "statistics", "rows": "rows"}
    output = own.get(request.blueprint or "", draft.output if draft else "")
    return (
        _FILE,
        SECOND[output],
        Step("Accuracy", "budget.show", ("budget",), lambda draft: draft.is_asked),
        Step("Review", "review.show", ("review",), lambda d: d.is_asked and d.is_budgeted),
        Step(_LAST[output], "report.latest", ("report", "rows"), lambda draft: draft.published),
    )


def _back_to(step: Step) -> ResponseReturnValue:
    wizard = current()
    if (draft := wizard.draft) and draft.declaration is None:
        wizard.notice = "Press Continue to confirm this step first."
    elif draft and draft.output == "statistics" and draft.edited:
        wizard.notice = "This is not saved yet. Save it or cancel it, and then go on."
        return go("statistics.edit", name=draft.edited[0])
    return go(step.endpoint)


def keep_order() -> ResponseReturnValue | None:
    """Turn back a form that was drawn for another file, and a step that is not yet open."""
    wizard = current()
    if "draft" in request.args and (not wizard.draft or request.args["draft"] != wizard.draft.id):
        wizard.notice = "That page was for another file, so nothing was changed."
        return go("file.check")
    # What is kept can be opened at any time, by its own address.
    is_kept = "key" in (request.view_args or {})
    for position, step in enumerate(every := steps()):
        if request.blueprint in step.pages and not step.is_open and not is_kept:
            last = next(each for each in reversed(every[:position]) if each.is_open)
            return _back_to(last)
    return None
