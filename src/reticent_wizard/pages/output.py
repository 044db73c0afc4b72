"""The start of step 2: statistics, or synthetic rows."""

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from reticent import ReticentError
from reticent.models.fitting import require_mbi
from reticent_wizard.state import active, current
from reticent_wizard.steps import SECOND
from reticent_wizard.synthetic.making import unfinished

page = Blueprint("output", __name__, url_prefix="/output")


@page.get("/")
def choose() -> ResponseReturnValue:
    wizard, draft = current(), active()
    return render_template(
        "output.html",
        form=wizard.form({"output": draft.output or "statistics"}),
        lacking=_lacking(),
        unfinished=unfinished(wizard.shelf, draft.ready.key),
    )


@page.post("/")
def proceed() -> ResponseReturnValue:
    output = request.form.get("output", "")
    if not output or output not in SECOND:
        current().errors = {"output": "Choose what to make."}
    elif output == "rows" and (lacking := _lacking()):
        current().errors = {"output": lacking}
    else:
        return redirect(url_for(SECOND[output].endpoint), 303)
    return redirect(url_for(".choose"), 303)


def _lacking() -> str:
    try:
        require_mbi()
    except ReticentError as error:
        return f"{error}\nThen start the wizard again."
    return ""
