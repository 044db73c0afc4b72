"""Each dataset's budget, by partition, with its reports and its history."""

from flask import Blueprint, render_template
from flask.typing import ResponseReturnValue

from reticent_wizard.state import current
from reticent_wizard.synthetic.making import unfinished

page = Blueprint("history", __name__, url_prefix="/budgets")


@page.get("/")
def show() -> ResponseReturnValue:
    wizard = current()
    known = wizard.shelf.known()
    opened = wizard.known if wizard.draft and wizard.draft.settled else None
    if opened and all(each.key != opened.key for each in known):
        known.append(opened)
    return render_template("history.html", known=known, unfinished=unfinished)
