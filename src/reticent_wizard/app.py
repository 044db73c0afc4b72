"""The Flask application, and what all its pages share."""

from flask import Flask, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from reticent import ReticentError
from reticent.charts.text import label
from reticent_wizard import uploads, wording
from reticent_wizard.guard import guarded, with_headers
from reticent_wizard.pages import (
    budget,
    columns,
    file,
    history,
    output,
    report,
    review,
    rows,
    statistics,
)
from reticent_wizard.state import Wizard, current
from reticent_wizard.steps import keep_order, steps


def create_app(wizard: Wizard, token: str, port: int) -> Flask:
    app = Flask(__name__)
    app.extensions["wizard"] = wizard
    # A file's form has two fields for each of its columns.
    app.config.update(MAX_CONTENT_LENGTH=uploads.MOST_BYTES, MAX_FORM_MEMORY_SIZE=10**7)
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        label=label,
        number=wording.number,
        loss=wording.loss,
        plain=wizard.plain,
        as_choices=lambda names: {name: name for name in names},
    )
    app.jinja_env.globals.update(wizard=wizard, steps=steps, most_bytes=uploads.MOST_BYTES)
    for page in (file, output, statistics, columns, budget, review, report, rows, history):
        app.register_blueprint(page.page)
    app.add_url_rule("/", view_func=_start)
    app.before_request(_take_turn)
    app.before_request(keep_order)
    app.after_request(with_headers)
    app.teardown_request(_end_turn)
    app.register_error_handler(ReticentError, _problem)
    app.register_error_handler(HTTPException, _problem)
    app.wsgi_app = guarded(app.wsgi_app, token, port)  # type: ignore[method-assign, assignment]
    return app


def _start() -> ResponseReturnValue:
    return redirect(url_for("file.check"))


def _take_turn() -> None:
    """One request at a time, so that the second of two clicks sees what the first did."""
    if request.endpoint != "static":
        g.has_turn = current().lock.acquire()


def _end_turn(_error: BaseException | None) -> None:
    if g.pop("has_turn", False):
        current().lock.release()


def _problem(error: Exception) -> ResponseReturnValue:
    if isinstance(error, HTTPException):
        return render_template("problem.html", problem=error.description), error.code or 500
    return render_template("problem.html", problem=current().plain(error)), 409
