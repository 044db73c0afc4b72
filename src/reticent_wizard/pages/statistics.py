"""Step 2: the list of statistics, and the form for one."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from reticent import ReticentError
from reticent_wizard import statistics
from reticent_wizard.forms import Form
from reticent_wizard.proposals import try_out
from reticent_wizard.state import active, current, new_id

page = Blueprint("statistics", __name__, url_prefix="/statistics")

_BLANK = {
    "kind": "count",
    "range": "given",
    "groups": "listed",
    "percents": "25, 50, 75",
    "passing": "50",
}


@page.before_request
def _make_statistics() -> None:
    """The later steps follow the page last seen, even if the back button led to it."""
    active().output = "statistics"


@page.get("/")
def show() -> ResponseReturnValue:
    draft = active()
    if not draft.asked:
        return redirect(url_for(".edit", name=draft.next_id))
    return render_template("statistics.html", draft=draft, statistics=draft.statistics)


@page.get("/<name>")
def edit(name: str) -> ResponseReturnValue:
    draft = active()
    typed = draft.unsaved.get(name) or draft.asked.get(name) or _BLANK
    return render_template(
        "statistic.html",
        form=current().form(typed),
        name=name,
        draft=draft,
        kinds=statistics.kinds_for(draft.ready),
        columns=statistics.columns_for(draft.ready),
        suggestions={
            column: {f"data-{part}": text for part, text in parts.items()}
            for column, parts in draft.suggested.items()
        },
        limits=statistics,
    )


@page.post("/<name>")
def keep(name: str) -> ResponseReturnValue:
    wizard, draft = current(), active()
    typed = draft.unsaved[name] = request.form.to_dict()
    form = Form(typed)
    statistic = statistics.read_statistic(form, draft.ready)
    if not form.errors:
        try:
            try_out(draft.ready, statistic, wizard.scratch)
        except ReticentError as error:
            form.refuse("kind", wizard.plain(error))
    if form.errors:
        wizard.errors = form.errors
        return redirect(url_for(".edit", name=name), 303)
    draft.asked[name] = draft.unsaved.pop(name)
    if name == draft.next_id:
        draft.next_id = new_id()
    wizard.notice = f"Saved “{statistic.title}”."
    return redirect(url_for(".show"), 303)


@page.post("/<name>/save")
def save(name: str) -> ResponseReturnValue:
    active().unsaved[name] = request.form.to_dict()
    return {}


@page.post("/<name>/cancel")
def cancel(name: str) -> ResponseReturnValue:
    active().unsaved.pop(name, None)
    return redirect(url_for(".show"), 303)


@page.post("/<name>/remove")
def remove(name: str) -> ResponseReturnValue:
    if active().asked.pop(name, None):
        current().notice = "The statistic is removed."
    return redirect(url_for(".show"), 303)
