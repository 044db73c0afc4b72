"""Step 5 and the history: what is kept in the folder. Nothing here can charge."""

import io
from pathlib import Path

from flask import Blueprint, Response, abort, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from reticent.facade import problems
from reticent_wizard.downloads import downloads, glance, rows_file
from reticent_wizard.forms import Form
from reticent_wizard.history import record_of, records
from reticent_wizard.recovery import answers_of
from reticent_wizard.releasing import Job, most_rows, resume
from reticent_wizard.state import SECOND, Draft, active, current, go
from reticent_wizard.workspace import BUNDLE, PAGE, ROWS, Kept

report_page = Blueprint("report", __name__, url_prefix="/report")


@report_page.app_template_global()
def url_of(kept: Kept) -> str:
    return url_for("rows.show" if kept.is_synthetic else "report.show", **kept.address)


@report_page.get("/")
def latest() -> ResponseReturnValue:
    kept = active().published
    return redirect(url_of(kept) if kept else url_for("review.show"), 303)


@report_page.get("/<key>/<int:number>/", endpoint="show")
def show_report(key: str, number: int) -> ResponseReturnValue:
    kept = _kept(key, number)
    if kept.is_synthetic:
        return redirect(url_of(kept))
    declared, ledger = kept.declared, kept.ledger
    return render_template(
        "report.html",
        kept=kept,
        ledger=ledger,
        record=record_of(current().workspace, kept),
        problems=problems(kept.folder / BUNDLE, ledger),
        own_file=None if Path(declared.source).is_absolute() else declared.source,
    )


@report_page.get("/<key>/<int:number>/report.html")
def view(key: str, number: int) -> ResponseReturnValue:
    """The report's own policy narrows this one to its stylesheet."""
    policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"
    content = (_unretracted(_kept(key, number)).folder / PAGE).read_bytes()
    return Response(content, mimetype="text/html", headers={"Content-Security-Policy": policy})


@report_page.get("/<key>/<int:number>/download/<name>", endpoint="download")
def download_report(key: str, number: int, name: str) -> ResponseReturnValue:
    kept = _unretracted(_kept(key, number))
    return _attachment(None if kept.is_synthetic else downloads(kept).get(name), name)


@report_page.post("/<key>/<int:number>/again")
def again(key: str, number: int) -> ResponseReturnValue:
    """Start a new draft from a release. Statistics that are in no report yet stay in it."""
    wizard = current()
    old, before = wizard.answers, wizard.draft
    answers = old.started_from(answers_of(_kept(key, number)), wizard.unpublished(old.asked))
    wizard.notice = f"This starts from number {number} of “{key}”, which stays as it is."
    if before is None:
        wizard.store(answers)
        return go("file.check")
    if answers.file != old.file:
        wizard.notice += f" That was made from {answers.file}, and this will be from {old.file}."
    wizard.draft = draft = Draft.resumed(answers, before.inspection, before.inspection.owner)
    draft.public, draft.published = before.public, before.published
    is_as_confirmed = all(before.table.get(k, "") == text for k, text in draft.table.items())
    if before.declaration is None or not is_as_confirmed:
        wizard.notice += " Check that this is the file to use."
        return go("file.check")
    draft.table, draft.declaration, draft.rows = before.table, before.declaration, before.rows
    return go(SECOND[draft.output].endpoint)


def _unretracted(kept: Kept) -> Kept:
    if (record := record_of(current().workspace, kept)) and record.is_retracted:
        abort(410, "This was retracted, so it must not be shared. Make a corrected one instead.")
    return kept


def _kept(key: str, number: int, rows: bool = False) -> Kept:
    """A report can be opened once it is published, and rows while they are still being made."""
    found = [kept for kept in current().workspace.releases(key) if kept.number == number]
    if not found or not (found[0].is_synthetic if rows else found[0].is_published):
        missing = "There are no such rows." if rows else "There is no such report."
        abort(404, f"{missing} Those that are kept are under Budgets and reports.")
    return found[0]


def _attachment(content: bytes | None, name: str) -> ResponseReturnValue:
    if content is None:
        abort(404)
    return send_file(io.BytesIO(content), as_attachment=True, download_name=name)


rows_page = Blueprint("rows", __name__, url_prefix="/rows")


@rows_page.get("/<key>/<int:number>/", endpoint="show")
def show_rows(key: str, number: int) -> ResponseReturnValue:
    wizard, kept = current(), _kept(key, number, rows=True)
    job = _job(kept)
    if job and job.is_running:
        return render_template("making.html", kept=kept, stage=job.stage)
    failure, charge = wizard.plain(job.failure if job else ""), kept.charge
    if kept.is_published:
        count, first = glance(kept) if (kept.folder / ROWS).is_file() else (None, None)
        form = wizard.form({"count": str(count or "")})
        if failure:
            form.refuse("count", failure)
        return render_template(
            "rows.html", kept=kept, charge=charge, form=form, count=count, first=first
        )
    return render_template(
        "unfinished.html", kept=kept, charge=charge, failure=failure, form=wizard.form({})
    )


@rows_page.get("/<key>/<int:number>/progress")
def progress(key: str, number: int) -> ResponseReturnValue:
    job = _job(_kept(key, number, rows=True))
    return {"stage": job.stage if job and job.is_running else None}


@rows_page.post("/<key>/<int:number>/")
def draw(key: str, number: int) -> ResponseReturnValue:
    """Finish the rows or, once they are made, draw another number of them."""
    wizard, kept, form = current(), _kept(key, number, rows=True), Form(request.form.to_dict())
    last, count, field = _job(kept), None, "count" if kept.is_published else "finish"
    # The second of two clicks just joins the wait.
    if not (last and last.is_running):
        is_whole = kept.is_published and (kept.folder / ROWS).is_file()
        if "count" in form.values and (is_whole or form.text("count")):
            most = most_rows(kept.recipe)
            words = f"Give a whole number from 1 to {most:,}. The script below can draw more."
            count = form.count("count", words, most)
        with wizard.refusing(form, field):
            if not form.errors and (count or not is_whole):
                wizard.require_idle()
                table = wizard.draft.declaration if wizard.draft else None
                work = resume(kept, count, table, wizard.scratch)
                wizard.job = Job(kept, work, last.table if last else None)
    return go(".show", form.errors, **kept.address)


@rows_page.get("/<key>/<int:number>/download/<name>", endpoint="download")
def download_rows(key: str, number: int, name: str) -> ResponseReturnValue:
    kept = _unretracted(_kept(key, number, rows=True))
    return _attachment(rows_file(kept, name) if kept.is_published else None, name)


def _job(kept: Kept) -> Job | None:
    job = current().job
    return job if job and job.kept == kept else None


history_page = Blueprint("history", __name__, url_prefix="/budgets")


@history_page.get("/", endpoint="show")
def show_history() -> ResponseReturnValue:
    wizard = current()
    known = wizard.workspace.known()
    opened = wizard.known if wizard.draft and wizard.draft.declaration else None
    if opened and all(each.key != opened.key for each in known):
        known.append(opened)
    listed = {each.key: records(wizard.workspace, each.key) for each in known}
    return render_template("history.html", known=known, records=listed)
