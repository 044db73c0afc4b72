"""Serving the wizard on loopback: the Flask application, who may reach it, and the demo."""

import logging
import mimetypes
import secrets
import signal
import socket
import sys
import webbrowser
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from reticent_cli.terminal import emit, say
from waitress.server import create_server
from werkzeug.exceptions import HTTPException

from reticent import ReticentError
from reticent.examples import employee_survey
from reticent.facade import InvalidInputError, in_digits, label
from reticent_wizard import inspection
from reticent_wizard.advice import command_line
from reticent_wizard.drafts import Answers
from reticent_wizard.forms import Form, loss
from reticent_wizard.inspection import File, inspect_file
from reticent_wizard.pages.budget import budget_page, review_page
from reticent_wizard.pages.file import file_page
from reticent_wizard.pages.output import columns_page, output_page, statistics_page
from reticent_wizard.pages.results import history_page, report_page, rows_page
from reticent_wizard.state import Draft, Wizard, current, keep_order, steps
from reticent_wizard.workspace import Workspace, is_used_up, share_of, write_whole

_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
"""Python takes types from the Windows registry, where a script is often text/plain."""


def serve(folder: Path | None, port: int, browser: bool, demo: bool) -> None:
    """The default folder is the same from any working folder, so budgets are found again."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), _stop)
    # Requests take turns by design, which waitress would warn of.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with _listen(port) as listener, TemporaryDirectory(prefix="reticent-") as scratch:
        default = Path(scratch, "demo") if demo else Path.home() / "Reticent"
        wizard = Wizard(Workspace(folder or default), Path(scratch))
        wizard.command = _command(wizard.workspace.folder if folder else None, demo)
        if demo:
            start_demo(wizard)
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        server = create_server(create_app(wizard, token, port), sockets=[listener])
        address = f"http://127.0.0.1:{port}/{token}/"
        say("The wizard is at this address. Keep it to yourself, and press Ctrl-C to stop.")
        emit(f"{address}\n")
        if wizard.is_temporary:
            say("This is a demo: nothing is kept after it stops.")
        else:
            say(f"Budgets and reports are kept in {wizard.workspace.folder}.")
        if browser:
            Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run()


def _command(folder: Path | None, demo: bool) -> str:
    words = ["reticent", "wizard", *["--demo"] * demo, *["--folder", str(folder)] * bool(folder)]
    return command_line(words)


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise InvalidInputError(
            f"Port {port} cannot be used: {error.strerror}.\nChoose another --port, or none."
        ) from None


def _stop(number: int, _frame: object) -> None:
    """Leave through the blocks that remove uploads. An impatient repeat must not cut that short."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(0)


def create_app(wizard: Wizard, token: str, port: int) -> Flask:
    for suffix, kind in _STATIC_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app = Flask(__name__)
    app.extensions["wizard"] = wizard
    # A file's form has two fields for each of its columns.
    app.config.update(MAX_CONTENT_LENGTH=inspection.MOST_BYTES, MAX_FORM_MEMORY_SIZE=10**7)
    app.jinja_env.undefined = StrictUndefined
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(
        label=label,
        number=in_digits,
        loss=loss,
        plain=wizard.plain,
        as_choices=lambda names: {name: name for name in names},
    )
    app.jinja_env.globals.update(share_of=share_of, is_used_up=is_used_up)
    app.jinja_env.globals.update(wizard=wizard, steps=steps, most_bytes=inspection.MOST_BYTES)
    asking = file_page, output_page, statistics_page, columns_page, budget_page, review_page
    for page in (*asking, report_page, rows_page, history_page):
        app.register_blueprint(page)
    app.add_url_rule("/", "start", lambda: redirect(url_for("file.check")))
    app.before_request(_take_turn)
    app.before_request(keep_order)
    app.after_request(with_headers)
    app.after_request(_store_draft)
    app.teardown_request(_end_turn)
    app.register_error_handler(ReticentError, _problem)
    app.register_error_handler(HTTPException, _problem)
    app.register_error_handler(OSError, _disk_problem)
    app.wsgi_app = guarded(app.wsgi_app, token, port)  # type: ignore[method-assign, assignment]
    return app


def _take_turn() -> None:
    """One request at a time, so that the second of two clicks sees what the first did."""
    if request.endpoint != "static":
        g.has_turn = current().lock.acquire()


def _store_draft(response: Response) -> Response:
    if request.method == "POST" and g.get("has_turn"):
        current().store(current().answers)
    return response


def _end_turn(_error: BaseException | None) -> None:
    if g.pop("has_turn", False):
        current().lock.release()


def _problem(error: Exception) -> ResponseReturnValue:
    if isinstance(error, HTTPException):
        return render_template("problem.html", problem=error.description), error.code or 500
    return render_template("problem.html", problem=current().plain(error)), 409


def _disk_problem(error: OSError) -> ResponseReturnValue:
    where = error.filename or "A working file"
    if isinstance(error, FileNotFoundError):
        words = f"{where} is missing.\nIf you moved it, put it back."
        return render_template("problem.html", problem=words), 404
    words = f"{where} cannot be used: {error.strerror}.\nMend that, and try again."
    return render_template("problem.html", problem=words), 500


def guarded(app: WSGIApplication, token: str, port: int) -> WSGIApplication:
    """The token leads every path. A cookie would also go to every other port of this machine."""
    hosts = {f"{name}:{port}".removesuffix(":80") for name in ("127.0.0.1", "localhost")}

    def admits(environ: WSGIEnvironment, given: str) -> bool:
        host, origin = environ.get("HTTP_HOST"), environ.get("HTTP_ORIGIN")
        only_reads = environ["REQUEST_METHOD"] in ("GET", "HEAD")
        return (
            host in hosts
            and (origin == f"http://{host}" or (origin is None and only_reads))
            and secrets.compare_digest(given.encode(), token.encode())
        )

    def guard(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        given, _, rest = environ.get("PATH_INFO", "").removeprefix("/").partition("/")
        if not admits(environ, given):
            words = "This is not the wizard's address.\nOpen the one that reticent wizard printed."
            return with_headers(Response(words, 403, mimetype="text/plain"))(environ, start)
        return app({**environ, "SCRIPT_NAME": f"/{token}", "PATH_INFO": f"/{rest}"}, start)

    return guard


def with_headers(response: Response) -> Response:
    response.headers.setdefault(
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'",
    )
    # Step 1 shows private cells, and the back button must show what is true now.
    response.headers["Cache-Control"] = "no-store"
    response.headers["Referrer-Policy"] = "same-origin"
    response.headers["X-Content-Type-Options"] = "nosniff"
    return response


_PEOPLE = 5000
_ANSWERS = {"bounds": [1.0, 5.0], "keys": [1, 2, 3, 4, 5]}
_PUBLIC: dict[str, dict[str, object]] = {
    "region": {"keys": ["North", "South", "East", "West"]},
    "department": {"keys": ["Engineering", "Operations", "Sales", "Support", "Finance", "People"]},
    "tenure": {"bounds": [0.0, 40.0]},
    **{name: {**_ANSWERS} for name in ("engagement", "manager_support", "work_life_balance")},
}


def start_demo(wizard: Wizard) -> None:
    file = File(wizard.workspace.folder / "demo_survey.csv", is_copy=False)
    if not file.path.exists():
        write_whole(file.path, employee_survey(_PEOPLE).write_csv().encode())
    inspected, like = inspect_file(file, Form(), wizard.workspace)
    columns = {
        name: c.model_copy(update=_PUBLIC.get(name)) for name, c in inspected.columns.items()
    }
    inspected = replace(inspected, columns=columns)
    # The folder may hold a draft about real people, which the demo must leave alone.
    wizard.draft_name = "demo-draft.json"
    wizard.stored = Answers.read(wizard.workspace.folder / wizard.draft_name)
    budget = {"people": str(_PEOPLE), "title": "Employee survey"}
    answers = wizard.stored or Answers(budget=budget)
    wizard.file, wizard.draft = file, Draft.resumed(answers, inspected, like)
    wizard.draft.table.setdefault("unit", "one")
    wizard.notice = "This is a made-up staff survey, so try anything. No row is a real person."
