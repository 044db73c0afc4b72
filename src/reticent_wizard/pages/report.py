"""Step 5: the report, and what can be taken away. All of it comes from the folder."""

import io
from pathlib import Path

from flask import Blueprint, Response, abort, redirect, render_template, send_file, url_for
from flask.typing import ResponseReturnValue

from reticent.publishing.bundles import problems
from reticent_wizard.downloads import downloads
from reticent_wizard.shelf import BUNDLE, PAGE, Kept
from reticent_wizard.state import active, current

page = Blueprint("report", __name__, url_prefix="/report")


@page.app_template_global()
def url_of(kept: Kept) -> str:
    return url_for("rows.show" if kept.is_synthetic else "report.show", **kept.address)


@page.get("/")
def latest() -> ResponseReturnValue:
    kept = active().published
    return redirect(url_of(kept) if kept else url_for("review.show"), 303)


@page.get("/<key>/<int:number>/")
def show(key: str, number: int) -> ResponseReturnValue:
    kept = _kept(key, number)
    if kept.is_synthetic:
        return redirect(url_of(kept))
    declared, ledger = kept.declared, kept.ledger
    return render_template(
        "report.html",
        kept=kept,
        ledger=ledger,
        problems=problems(kept.folder / BUNDLE, ledger),
        own_file=None if Path(declared.source).is_absolute() else declared.source,
    )


@page.get("/<key>/<int:number>/report.html")
def view(key: str, number: int) -> ResponseReturnValue:
    """The report's own policy narrows this one to its stylesheet."""
    policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'self'"
    content = (_kept(key, number).folder / PAGE).read_bytes()
    return Response(content, mimetype="text/html", headers={"Content-Security-Policy": policy})


@page.get("/<key>/<int:number>/download/<name>")
def download(key: str, number: int, name: str) -> ResponseReturnValue:
    kept = _kept(key, number)
    files = {} if kept.is_synthetic else downloads(kept)
    if name not in files:
        abort(404)
    return send_file(io.BytesIO(files[name]), as_attachment=True, download_name=name)


def _kept(key: str, number: int) -> Kept:
    found = [k for k in current().shelf.releases(key) if k.number == number and k.is_published]
    if not found:
        abort(404, "There is no such report. Those that are kept are under Budgets and reports.")
    return found[0]
