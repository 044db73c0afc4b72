"""Step 1: choose a file, see how it was read, and say who is protected."""

from pathlib import Path

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import RequestEntityTooLarge

from reticent import ReticentError
from reticent.facade import has_password
from reticent_wizard.declaration import TYPES, declare
from reticent_wizard.forms import Form
from reticent_wizard.inspection import TOO_LARGE, File, inspect_file, receive
from reticent_wizard.state import SECOND, Draft, Wizard, active, current, go

file_page = Blueprint("file", __name__, url_prefix="/file")


@file_page.get("/choose")
def choose() -> ResponseReturnValue:
    return render_template("choose.html", form=current().form(current().choice))


@file_page.post("/choose")
def read() -> ResponseReturnValue:
    wizard, field = current(), "file"
    if wizard.is_temporary:
        # A real file's budget must outlast the wizard.
        return go(".choose")
    try:
        wizard.require_idle()
        wizard.choice = request.form.to_dict()
        form = Form(wizard.choice)
        if upload := request.files.get("file"):
            wizard.choice["path"] = ""
            _hold(wizard, receive(upload, wizard.scratch))
        elif place := form.text("path").strip("\"'"):
            field = "path"
            if has_password(place):
                wizard.choice["path"] = ""
            _hold(wizard, File(_full(place), is_copy=False))
        if wizard.file is None:
            return go(".choose", {field: "Choose a file first."})
        _start(wizard, wizard.file, form)
    except RequestEntityTooLarge:
        return go(".choose", {field: TOO_LARGE})
    except ReticentError as error:
        return go(".choose", {field: wizard.plain(error)})
    # Options that suit this file could take the next one's cells for its headings.
    wizard.choice = {"path": form.text("path")}
    return go(".check")


@file_page.get("/check")
def check() -> ResponseReturnValue:
    wizard = current()
    if (draft := wizard.draft) is None:
        return redirect(url_for(".choose"))
    known, inspection = wizard.workspace.known(), draft.inspection
    # Once something is published from a file, its people and their budget are settled.
    key = draft.published and draft.published.address["key"]
    return render_template(
        "check.html",
        form=wizard.form(draft.table),
        inspection=inspection,
        owner=inspection.owner or next((each for each in known if each.key == key), None),
        known=known,
        types=TYPES,
    )


@file_page.post("/check")
def confirm() -> ResponseReturnValue:
    wizard = current()
    if (draft := wizard.draft) is None:
        return go(".choose")
    form = Form(request.form.to_dict())
    draft.declaration, found = None, None
    with wizard.refusing(form, "columns"):
        found = declare(draft.inspection, form, wizard.workspace, wizard.scratch)
    if form.text("same") != request.form.get("same", ""):
        wizard.notice = f"These rows already have a budget, as “{form.text('same')}”. It is used."
    draft.table = {name: text for name, text in form.values.items() if name != "anyway"}
    if found and found[1] and "anyway" not in request.form:
        form.refuse("doubts", "\n".join(map(wizard.plain, found[1])))
    if found is None or form.errors:
        return go(".check", form.errors)
    draft.declaration = found[0]
    return go(SECOND[draft.output].endpoint)


@file_page.post("/save")
def save() -> ResponseReturnValue:
    """A changed answer must be confirmed again before the later steps go by it."""
    if current().draft and (typed := request.form.to_dict()) != active().table:
        active().table, active().declaration = typed, None
    return {}


def _full(place: str) -> Path:
    try:
        return Path(place.replace("\0", "")).expanduser().absolute()
    except RuntimeError:
        return Path(place).absolute()


def _hold(wizard: Wizard, file: File) -> None:
    if wizard.file and not (wizard.draft and wizard.draft.inspection.file == wizard.file):
        wizard.file.discard()
    wizard.file = file


def _start(wizard: Wizard, file: File, options: Form) -> None:
    """The same file, read another way, keeps what was asked of it."""
    inspection, like = inspect_file(file, options, wizard.workspace)
    before, wizard.draft = wizard.draft, Draft(inspection, inspection.typed(like))
    if before is None:
        return
    if before.inspection.file == file or (
        inspection.marks and before.inspection.marks == inspection.marks
    ):
        wizard.draft.asked, wizard.draft.budget = before.asked, before.budget
        wizard.draft.ticks, wizard.draft.described = before.ticks, before.described
    for old in (before.inspection.file, before.public):
        if old is not None and old != file:
            old.discard()
