"""The steps, and what each needs before it can be opened."""

from collections.abc import Callable
from dataclasses import dataclass

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue

from reticent_wizard.state import Draft, current


@dataclass(frozen=True)
class Step:
    title: str
    endpoint: str
    needs: Callable[[Draft], object]

    @property
    def page(self) -> str:
        return self.endpoint.partition(".")[0]

    @property
    def is_open(self) -> bool:
        draft = current().draft
        return self is STEPS[0] or (draft is not None and bool(self.needs(draft)))


STEPS = (
    Step("File", "file.check", lambda draft: True),
    Step("Statistics", "statistics.show", lambda draft: draft.settled),
    Step("Accuracy", "budget.show", lambda draft: draft.is_asked),
    Step("Review", "review.show", lambda draft: draft.is_asked and draft.is_budgeted),
    Step("Report", "report.latest", lambda draft: draft.published),
)


def keep_order() -> ResponseReturnValue | None:
    """Turn back a form that was drawn for another file, and a step that is not yet open."""
    wizard = current()
    if "draft" in request.args and (not wizard.draft or request.args["draft"] != wizard.draft.id):
        wizard.notice = "That page was for another file, so nothing was changed."
        return redirect(url_for("file.check"), 303)
    for position, step in enumerate(STEPS):
        # A report that is kept can be opened at any time, by its own address.
        if step.page == request.blueprint and not step.is_open and "key" not in _arguments():
            last = next(each for each in reversed(STEPS[:position]) if each.is_open)
            return redirect(url_for(last.endpoint), 303)
    return None


def _arguments() -> dict[str, object]:
    return request.view_args or {}
