"""Step 2: what to make, and then the statistics or the columns of synthetic rows."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from reticent import ReticentError
from reticent.facade import MOST_COLUMNS, label, require_mbi
from reticent_wizard import groups, statistics
from reticent_wizard.declaration import TYPES
from reticent_wizard.forms import Form
from reticent_wizard.proposals import try_out
from reticent_wizard.state import SECOND, active, current, go, new_id
from reticent_wizard.synthetic import offers, picked, read_column, read_max_rows, try_columns

output_page = Blueprint("output", __name__, url_prefix="/output")


@output_page.get("/")
def choose() -> ResponseReturnValue:
    wizard, draft = current(), active()
    return render_template(
        "output.html",
        form=wizard.form({"output": draft.output or "statistics"}),
        lacking=_lacking(),
        unfinished=wizard.workspace.unfinished(draft.ready.key),
    )


@output_page.post("/")
def proceed() -> ResponseReturnValue:
    output = request.form.get("output", "")
    if not output or output not in SECOND:
        return go(".choose", {"output": "Choose what to make."})
    if output == "rows" and (lacking := _lacking()):
        return go(".choose", {"output": lacking})
    return go(SECOND[output].endpoint)


def _lacking() -> str:
    try:
        require_mbi()
    except ReticentError as error:
        return current().plain(error)
    return ""


statistics_page = Blueprint("statistics", __name__, url_prefix="/statistics")

_BLANK = {
    "kind": "count",
    "range": "given",
    "groups": "listed",
    "percents": "25, 50, 75",
    "passing": "50",
    "show": "shares",
}


@statistics_page.before_request
def _make_statistics() -> None:
    """The later steps follow the page last seen, even if the back button led to it."""
    active().output = "statistics"


@statistics_page.get("/", endpoint="show")
def list_statistics() -> ResponseReturnValue:
    draft = active()
    if not draft.asked:
        return redirect(url_for(".edit", name=draft.next_id))
    return render_template("statistics.html", draft=draft, statistics=draft.statistics)


@statistics_page.post("/clear")
def clear() -> ResponseReturnValue:
    """Start another report, which does not pay again for the statistics of the last."""
    wizard, draft = current(), active()
    if "all" in request.form:
        draft.asked, draft.unsaved = {}, {}
    draft.asked = wizard.unpublished(draft.asked)
    draft.unsaved = {name: draft.unsaved[name] for name in draft.edited}
    draft.budget = {k: v for k, v in draft.budget.items() if k not in ("title", "percent")}
    draft.is_budgeted = False
    return go(".show")


@statistics_page.get("/<name>")
def edit(name: str) -> ResponseReturnValue:
    draft = active()
    # A survey's statistics are mostly weighted alike.
    last = next(reversed(draft.asked.values()), {})
    blank = _BLANK | {field: text for field, text in last.items() if field.startswith("weight")}
    typed = draft.unsaved.get(name) or draft.asked.get(name) or blank
    form = current().form({"answered": "100"} | typed if name in draft.asked else typed)
    if name in draft.asked and name not in draft.edited and not form.errors:
        statistics.read_statistic(form, draft.ready)
    return render_template(
        "statistic.html",
        form=form,
        name=name,
        draft=draft,
        kinds=statistics.kinds_for(draft.ready),
        columns=statistics.columns_for(draft.ready),
        suggestions={
            column: {f"data-{part}": text for part, text in parts.items()}
            | {"data-type": draft.ready.types.get(column)}
            for column, parts in draft.suggested.items()
        },
        limits=statistics,
        tests=groups.TESTS,
        periods=groups.PERIODS,
    )


@statistics_page.post("/<name>", endpoint="keep")
def keep_statistic(name: str) -> ResponseReturnValue:
    wizard, draft = current(), active()
    typed = draft.unsaved[name] = request.form.to_dict()
    form = Form(typed)
    statistic = statistics.read_statistic(form, draft.ready)
    if not form.errors:
        with wizard.refusing(form, "kind"):
            try_out(draft.ready, statistic, wizard.scratch)
    if form.errors:
        return go(".edit", form.errors, name=name)
    draft.asked[name] = draft.unsaved.pop(name)
    if name == draft.next_id:
        draft.next_id = new_id()
    wizard.notice = f"Saved “{statistic.title}”."
    return go(".show")


@statistics_page.post("/<name>/save", endpoint="save")
def save_statistic(name: str) -> ResponseReturnValue:
    active().unsaved[name] = request.form.to_dict()
    return {}


@statistics_page.post("/<name>/cancel")
def cancel(name: str) -> ResponseReturnValue:
    active().unsaved.pop(name, None)
    return go(".show")


@statistics_page.post("/<name>/remove")
def remove(name: str) -> ResponseReturnValue:
    active().unsaved.pop(name, None)
    if active().asked.pop(name, None):
        current().notice = "The statistic is removed."
    return go(".show")


columns_page = Blueprint("columns", __name__, url_prefix="/columns")


@columns_page.before_request
def _make_rows() -> None:
    """The later steps follow the page last seen, even if the back button led to it."""
    require_mbi()
    active().output = "rows"


@columns_page.get("/", endpoint="show")
def list_columns() -> ResponseReturnValue:
    draft = active()
    return render_template(
        "columns.html", form=current().form(draft.ticks), offers=offers(draft.ready), types=TYPES
    )


@columns_page.post("/")
def pick() -> ResponseReturnValue:
    draft = active()
    draft.ticks = request.form.to_dict()
    if not 0 < len(picked(draft.ticks, draft.ready)) <= MOST_COLUMNS:
        return go(".show", {"columns": f"Tick at least one column, and at most {MOST_COLUMNS}."})
    return go(".describe")


@columns_page.post("/save")
def save_ticks() -> ResponseReturnValue:
    active().ticks = request.form.to_dict()
    return {}


@columns_page.get("/values")
def describe() -> ResponseReturnValue:
    draft = active()
    if not (chosen := picked(draft.ticks, draft.ready)):
        return redirect(url_for(".show"))
    blank, suggestions = {"max_rows": str(draft.ready.declared.unit.max_rows or 1)}, draft.suggested
    for offer in chosen:
        blank |= offer.blank(suggestions[offer.name])
    draft.described = blank | draft.described
    return render_template(
        "values.html",
        form=current().form(draft.described),
        offers=chosen,
        unit=draft.ready.declared.unit,
    )


@columns_page.post("/values", endpoint="keep")
def keep_values() -> ResponseReturnValue:
    draft = active()
    draft.described |= request.form.to_dict()
    if mistakes := _mistakes():
        return go(".describe", mistakes)
    return go("budget.show")


@columns_page.post("/values/save", endpoint="save")
def save_values() -> ResponseReturnValue:
    active().described |= request.form.to_dict()
    return {}


def _mistakes() -> dict[str, str]:
    """Each names its column, since the list at the top of the page holds them all."""
    wizard, draft = current(), active()
    table, whole = draft.ready, Form(draft.described)
    max_rows = read_max_rows(whole, table)
    for offer in picked(draft.ticks, table):
        form = Form(draft.described)
        column = read_column(form, offer, table)
        with wizard.refusing(form, f"way{offer.id}"):
            if not form.errors:
                try_columns(table, [column], max_rows and 1)
        whole.errors |= {name: f"{label(offer.name)}: {x}" for name, x in form.errors.items()}
    with wizard.refusing(whole, "values"):
        if not whole.errors and draft.columns:
            try_columns(table, draft.columns, max_rows)
    return whole.errors
