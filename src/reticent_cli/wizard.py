"""`reticent wizard`."""

import gc
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option


def wizard(
    port: Annotated[int, Option(min=0, max=65535, help="By default, any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in your browser.")] = True,
    demo: Annotated[bool, Option("--demo", help="Start with a made-up staff survey.")] = False,
    folder: Annotated[
        Path | None,
        Option(help="Where budgets and reports are kept: ~/Reticent, or for the demo nowhere."),
    ] = None,
) -> None:
    """Go from a file to a safe report, in your browser."""
    from reticent.core.errors import InvalidInputError

    if not all(map(find_spec, ("flask", "waitress"))):
        raise InvalidInputError(
            "The wizard needs Flask and waitress, which are not installed.\n"
            'In a clone of Reticent, run: pip install ".[wizard]"'
        )
    from reticent_wizard.server import serve

    # Unlike the other commands, this one runs for long enough to need its garbage collected.
    gc.set_threshold(10_000)
    serve(folder, port, browser, demo)
