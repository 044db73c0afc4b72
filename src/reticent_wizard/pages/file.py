"""Step 1: choose a file, see how it was read, and say who is protected."""

import re
from contextlib import suppress
from pathlib import Path

from flask import Blueprint, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import RequestEntityTooLarge

from reticent import ReticentError
from reticent.facade import diagnose, has_password
from reticent_wizard.declaration import TYPES, declare
from reticent_wizard.forms import Form
from reticent_wizard.inspection import TOO_LARGE, File, Inspection, inspect_file, receive
from reticent_wizard.rows import PrivateRows
from reticent_wizard.state import SECOND, Draft, Wizard, active, current, go
from reticent_wizard.workspace import Known

file_page = Blueprint("file", __name__, url_prefix="/file")


@file_page.get("/choose")
def choose() -> ResponseReturnValue:
    wizard = current()
    form = wizard.form(wizard.choice)
    # The reader names the line that it doubts to be a header.
    doubted = re.search(r"Line (\d+) was taken for the header", "".join(form.errors.values()))
    spent = []
    # A ledger that cannot be opened is reported when a file is chosen.
    with suppress(ReticentError):
        spent = [each for each in wizard.workspace.known() if each.is_used_up]
    return render_template("choose.html", form=form, doubted=doubted and doubted[1], spent=spent)


@file_page.post("/choose")
def read() -> ResponseReturnValue:
    wizard, field = current(), "file"
    if wizard.is_temporary:
        # A real file's budget must outlast the wizard.
        return go(".choose")
    try:
        wizard.require_idle()
        wizard.choice = request.form.to_dict()
        if header := wizard.choice.pop("header", ""):
            wizard.choice["header_row"] = header
        form, before = Form(wizard.choice), wizard.draft and wizard.draft.inspection.file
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
        _start(wizard, wizard.file, form, is_another=wizard.file != before)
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
    if wizard.draft is None and (path := wizard.answers.path):
        with suppress(ReticentError):
            _start(wizard, file := File(Path(path), is_copy=False), Form(), is_another=True)
            wizard.file, wizard.choice = file, {"path": path}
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
    draft.declaration, found, doubts = None, None, []
    with wizard.refusing(form, "columns"):
        found = declare(draft.inspection, form, wizard.workspace, wizard.scratch)
        doubts = diagnose(found[1], None).failures if found else []
    if form.text("same") != request.form.get("same", ""):
        wizard.notice = f"These rows already have a budget, as “{form.text('same')}”. It is used."
    draft.table = {name: text for name, text in form.values.items() if name != "anyway"}
    if doubts and "anyway" not in request.form:
        form.refuse("doubts", "\n".join(map(wizard.plain, doubts)))
    if found is None or form.errors:
        return go(".check", form.errors)
    draft.declaration, draft.rows = found[0], PrivateRows(found[1])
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


def _start(wizard: Wizard, file: File, options: Form, is_another: bool) -> None:
    """Whatever was typed for the last file is kept for this one."""
    answers, before = wizard.answers, wizard.draft
    found = _as_before(wizard, file, options) if is_another else None
    wizard.draft = Draft.resumed(answers, *found or inspect_file(file, options, wizard.workspace))
    if answers.asked or answers.ticks:
        wizard.notice = "What you asked for before is kept. Check the answers below, and continue."
    for old in (before.inspection.file, before.public) if before else ():
        if old is not None and old != file:
            old.discard()


def _as_before(wizard: Wizard, file: File, options: Form) -> tuple[Inspection, Known | None] | None:
    """A file of the same name is read with the same options, if they give the same headings."""
    answers = wizard.answers
    has_own = any(options.text(name) for name in options.values if name != "path")
    if answers.options and answers.file == file.path.name and not has_own:
        with suppress(ReticentError):
            found = inspect_file(file, Form(answers.options), wizard.workspace)
            if list(found[0].columns) == answers.headings:
                return found
    return None
