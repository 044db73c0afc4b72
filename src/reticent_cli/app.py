"""The commands, and how a failure becomes an exit code."""

import atexit
import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

from reticent_cli import audit, declaring, ledger_commands, releasing, serving
from reticent_cli.terminal import emit, say, use_utf8


def explain(
    epsilon: Annotated[float | None, Option(help="The loss, as epsilon.")] = None,
    delta: Annotated[float | None, Option(help="Its delta, if any.")] = None,
    rho: Annotated[float | None, Option(help="The loss as rho, in place of epsilon.")] = None,
    prior: Annotated[float, Option(help="How sure an attacker is beforehand.")] = 0.5,
    population: Annotated[int | None, Option(help="The number of people, to check delta.")] = None,
) -> None:
    """Say what a privacy loss promises, in plain words."""
    from textwrap import fill

    from reticent import facade, loss_of

    loss = loss_of(epsilon, delta, rho)
    advice = facade.composition_advice(loss, 'Declare composition = "gaussian" under [budget].')
    paragraphs = loss.explain(prior, population), *(fill(each, 88) for each in advice)
    emit("\n\n".join(paragraphs) + "\n")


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
    from reticent.facade import InvalidInputError

    if not all(map(find_spec, ("flask", "waitress"))):
        raise InvalidInputError(
            "The wizard needs Flask and waitress, which are not installed.\n"
            'In a clone of Reticent, run: pip install ".[wizard]"'
        )
    from reticent_wizard.app import serve

    # Unlike the other commands, this one runs for long enough to need its garbage collected.
    gc.set_threshold(10_000)
    serve(folder, port, browser, demo)


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error quotes the argument at fault, which may hold a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if message := vars(error).get("message"):
                from reticent.facade import masked

                vars(error)["message"] = masked(message)
            raise


app = typer.Typer(
    cls=_Commands,
    help="Publish statistics about people with differential privacy.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback's variables could hold private rows or a password.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: list[Callable[..., None]] = [
    wizard,
    declaring.init,
    declaring.check,
    releasing.query,
    releasing.publish,
    releasing.synthesize,
    serving.serve,
    ledger_commands.budget,
    ledger_commands.history,
    ledger_commands.snapshot,
    ledger_commands.append,
    ledger_commands.retract,
    ledger_commands.freeze,
    ledger_commands.verify,
    explain,
    audit.audit,
]
for command in _COMMANDS:
    app.command()(command)
app.add_typer(serving.analyst, name="analyst")

BAD_INPUT, BUDGET_REFUSED = 2, 3


def start() -> None:
    """Run as a short-lived process, in which looking for garbage took a fifth of the time."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    use_utf8()
    main()


def main() -> None:
    try:
        # On Windows, Typer would take the %path% of a LIKE pattern for an environment variable.
        app(prog_name="reticent", windows_expand_args=False)
    except OSError as error:
        from reticent.facade import masked

        # What Typer could not print is dropped, or Python would try it again as it exits.
        with suppress(OSError):
            emit("")
        cause = f"{error.filename or 'Reading or writing failed'}: {error.strerror or error}"
        say(f"Error: {masked(cause)}.\nMend that before you try again.")
        sys.exit(BAD_INPUT)
    except Exception as error:
        from reticent import BudgetExceededError, ReticentError
        from reticent.facade import masked

        if not isinstance(error, ReticentError):
            raise
        say(f"Error: {masked(str(error))}")
        sys.exit(BUDGET_REFUSED if isinstance(error, BudgetExceededError) else BAD_INPUT)
