"""Serving the wizard on loopback, until it is stopped."""

import logging
import secrets
import signal
import socket
import sys
import webbrowser
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from waitress.server import create_server

from reticent.core.errors import InvalidInputError
from reticent_cli.terminal import say
from reticent_wizard.app import create_app
from reticent_wizard.demo import start_demo
from reticent_wizard.shelf import Shelf
from reticent_wizard.state import Wizard


def serve(folder: Path | None, port: int, browser: bool, demo: bool) -> None:
    """The default folder is the same from any working folder, so budgets are found again."""
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), _stop)
    # Requests take turns by design, which waitress would warn of.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    with _listen(port) as listener, TemporaryDirectory(prefix="reticent-") as scratch:
        default = Path(scratch, "demo") if demo else Path.home() / "Reticent"
        wizard = Wizard(Shelf(folder or default), Path(scratch))
        if demo:
            start_demo(wizard)
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        server = create_server(create_app(wizard, token, port), sockets=[listener])
        address = f"http://127.0.0.1:{port}/{token}/"
        say("The wizard is at this address. Keep it to yourself, and press Ctrl-C to stop.")
        print(address, flush=True)
        if wizard.is_temporary:
            say("This is a demo: nothing is kept after it stops.")
        else:
            say(f"Budgets and reports are kept in {wizard.shelf.folder}.")
        if browser:
            Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.run()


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
