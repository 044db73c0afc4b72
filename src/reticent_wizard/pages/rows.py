"""Step 5 of synthetic rows: the wait, and then the rows. Nothing here can charge."""

import io

from flask import Blueprint, abort, redirect, render_template, request, send_file, url_for
from flask.typing import ResponseReturnValue

from reticent import ReticentError
from reticent_wizard.forms import Form
from reticent_wizard.shelf import Kept
from reticent_wizard.state import current
from reticent_wizard.synthetic import downloads, making
from reticent_wizard.synthetic.jobs import Job

page = Blueprint("rows", __name__, url_prefix="/rows")


@page.get("/<key>/<int:number>/")
def show(key: str, number: int) -> ResponseReturnValue:
    wizard, kept = current(), _kept(key, number)
    job = _job(kept)
    if job and job.is_running:
        return render_template("making.html", kept=kept, stage=job.stage)
    failure, charge = wizard.plain(job.failure if job else ""), making.charge_of(kept)
    if kept.is_published:
        count, first = downloads.glance(kept)
        form = wizard.form({"count": str(count)})
        if failure:
            form.refuse("count", failure)
        return render_template(
            "rows.html", kept=kept, charge=charge, form=form, count=count, first=first
        )
    return render_template(
        "unfinished.html", kept=kept, charge=charge, failure=failure, form=wizard.form({})
    )


@page.get("/<key>/<int:number>/progress")
def progress(key: str, number: int) -> ResponseReturnValue:
    job = _job(_kept(key, number))
    return {"stage": job.stage if job and job.is_running else None}


@page.post("/<key>/<int:number>/")
def draw(key: str, number: int) -> ResponseReturnValue:
    """Finish the rows or, once they are made, draw another number of them."""
    wizard, kept, form = current(), _kept(key, number), Form(request.form.to_dict())
    last, count, field = _job(kept), None, "count" if kept.is_published else "finish"
    # The second of two clicks just joins the wait.
    if not (last and last.is_running):
        if "count" in form.values:
            most = making.most_rows(kept.recipe)
            words = f"Give a whole number from 1 to {most:,}. The script below can draw more."
            count = form.count("count", words, most)
        try:
            if not form.errors and (count or not kept.is_published):
                wizard.require_idle()
                table = wizard.draft.settled if wizard.draft else None
                work = making.resume(kept, count, table, wizard.scratch)
                wizard.job = Job(kept, last.table if last else None)
                wizard.job.start(work)
        except ReticentError as error:
            form.refuse(field, wizard.plain(error))
    wizard.errors = form.errors
    return redirect(url_for(".show", **kept.address), 303)


@page.get("/<key>/<int:number>/download/<name>")
def download(key: str, number: int, name: str) -> ResponseReturnValue:
    kept = _kept(key, number)
    if not kept.is_published or (content := downloads.download(kept, name)) is None:
        abort(404)
    return send_file(io.BytesIO(content), as_attachment=True, download_name=name)


def _job(kept: Kept) -> Job | None:
    job = current().job
    return job if job and job.kept == kept else None


def _kept(key: str, number: int) -> Kept:
    found = [k for k in current().shelf.releases(key) if k.number == number and k.is_synthetic]
    if not found:
        abort(404, "There are no such rows. Those that are kept are under Budgets and reports.")
    return found[0]
