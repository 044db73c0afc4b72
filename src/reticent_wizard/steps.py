"""The steps, and what each needs before it can be opened."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue

from reticent_wizard.state import Draft, current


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
_OUTPUT = Step("Output", "output.choose", ("output", "statistics", "columns"), lambda d: d.settled)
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


def keep_order() -> ResponseReturnValue | None:
    """Turn back a form that was drawn for another file, and a step that is not yet open."""
    wizard = current()
    if "draft" in request.args and (not wizard.draft or request.args["draft"] != wizard.draft.id):
        wizard.notice = "That page was for another file, so nothing was changed."
        return redirect(url_for("file.check"), 303)
    for position, step in enumerate(every := steps()):
        # What is kept can be opened at any time, by its own address.
        if request.blueprint in step.pages and not step.is_open and "key" not in _arguments():
            last = next(each for each in reversed(every[:position]) if each.is_open)
            return redirect(url_for(last.endpoint), 303)
    return None


def _arguments() -> dict[str, object]:
    return request.view_args or {}
