"""Step 2 of synthetic rows: which columns, and what each can hold."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from reticent import ReticentError
from reticent.charts.text import label
from reticent.models.design import MOST_COLUMNS
from reticent.models.fitting import require_mbi
from reticent_wizard.forms import Form
from reticent_wizard.settling import TYPES
from reticent_wizard.state import active, current
from reticent_wizard.synthetic.columns import offers, picked, read_column, read_max_rows
from reticent_wizard.synthetic.proposals import try_out

page = Blueprint("columns", __name__, url_prefix="/columns")


@page.before_request
def _make_rows() -> None:
    """The later steps follow the page last seen, even if the back button led to it."""
    require_mbi()
    active().output = "rows"


@page.get("/")
def show() -> ResponseReturnValue:
    draft = active()
    return render_template(
        "columns.html", form=current().form(draft.ticks), offers=offers(draft.ready), types=TYPES
    )


@page.post("/")
def pick() -> ResponseReturnValue:
    draft = active()
    draft.ticks = request.form.to_dict()
    if not 0 < len(picked(draft.ticks, draft.ready)) <= MOST_COLUMNS:
        current().errors = {"columns": f"Tick at least one column, and at most {MOST_COLUMNS}."}
        return redirect(url_for(".show"), 303)
    return redirect(url_for(".describe"), 303)


@page.post("/save")
def save_ticks() -> ResponseReturnValue:
    active().ticks = request.form.to_dict()
    return {}


@page.get("/values")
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


@page.post("/values")
def keep() -> ResponseReturnValue:
    draft = active()
    draft.described |= request.form.to_dict()
    if mistakes := _mistakes():
        current().errors = mistakes
        return redirect(url_for(".describe"), 303)
    return redirect(url_for("budget.show"), 303)


@page.post("/values/save")
def save() -> ResponseReturnValue:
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
        try:
            if not form.errors:
                try_out(table, [column], max_rows and 1)
        except ReticentError as error:
            form.refuse(f"way{offer.id}", wizard.plain(error))
        whole.errors |= {name: f"{label(offer.name)}: {x}" for name, x in form.errors.items()}
    try:
        if not whole.errors and draft.columns:
            try_out(table, draft.columns, max_rows)
    except ReticentError as error:
        whole.refuse("values", wizard.plain(error))
    return whole.errors
