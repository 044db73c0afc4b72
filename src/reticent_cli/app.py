"""The commands, and how a failure becomes an exit code."""

import atexit
import gc
import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from reticent_cli import audit, declaring, explain, keeping, releasing, synthesize, wizard
from reticent_cli.terminal import say


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error quotes the argument at fault, which may hold a password."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if message := vars(error).get("message"):
                from reticent.io.passwords import masked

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
    wizard.wizard,
    declaring.init,
    declaring.check,
    releasing.query,
    releasing.publish,
    synthesize.synthesize,
    keeping.budget,
    keeping.history,
    keeping.snapshot,
    keeping.retract,
    keeping.freeze,
    keeping.verify,
    explain.explain,
    audit.audit,
]
for command in _COMMANDS:
    app.command()(command)

BAD_INPUT, BUDGET_REFUSED = 2, 3


def start() -> None:
    """Run as a short-lived process, in which looking for garbage took a fifth of the time."""
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    main()


def main() -> None:
    try:
        app(prog_name="reticent")
    except Exception as error:
        from reticent import BudgetExceededError, ReticentError
        from reticent.io.passwords import masked

        if not isinstance(error, ReticentError):
            raise
        say(f"Error: {masked(str(error))}")
        sys.exit(BUDGET_REFUSED if isinstance(error, BudgetExceededError) else BAD_INPUT)
