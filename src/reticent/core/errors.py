"""The errors that Reticent raises. Each message names the cause and the fix."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import TYPE_CHECKING, ClassVar


class ReticentError(Exception):
    """The base of every error that Reticent raises."""


class InvalidInputError(ReticentError, ValueError):
    """An argument or a query was refused. Nothing was charged."""

    def __init__(self, message: str, session_fix: str | None = None) -> None:
        super().__init__(message)
        self.session_fix = session_fix and f"{message.partition(chr(10))[0]}\n{session_fix}"
        """The whole message again, where a Session's user needs other calls to fix it."""


class DataError(ReticentError):
    """The data could not be read."""


class LedgerError(ReticentError):
    """The budget could not be read or charged, so no answer was shown."""


class MissingLedgerError(LedgerError):
    """A ledger, or a dataset in one, does not exist."""


class ReadOnlyLedgerError(LedgerError):
    """This user may not write to the ledger."""


class UnreachableLedgerError(LedgerError):
    """There is no connection to the ledger. A commit that was under way may have been made."""


class StoppedError(LedgerError):
    """The curator has frozen the dataset, or retracted the answer. The message is for anyone."""


class SuspendedError(ReticentError):
    """An analyst may not ask queries now. Nothing was charged."""


class BudgetExceededError(ReticentError, RuntimeError):
    """A release needs more budget than is left. Nothing was charged.

    Where they are known, `needed` and `remaining` hold the two amounts.
    """

    def __init__(self, message: str, needed: object = None, remaining: object = None) -> None:
        super().__init__(message)
        self.needed = needed
        self.remaining = remaining


def quoted(names: Iterable[str], most: int = 20) -> str:
    """List names for a message."""
    listed = [f'"{name}"' for name in names]
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more if listed else "none"


def unknown_column(name: str, known: Iterable[str]) -> InvalidInputError:
    """The error for a column that the table does not have."""
    by_folded = {column.casefold(): column for column in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    if close:
        fix = f'Did you mean "{by_folded[close[0]]}"?'
    else:
        fix = f"Use one of {quoted(by_folded.values())}."
    return InvalidInputError(f'There is no column "{name}".\n{fix}')


class MissingMethodError(InvalidInputError, AttributeError):
    """It is an AttributeError too, which `hasattr` and released programs expect."""


def no_method(name: str, known: Iterable[str], fix: str) -> AttributeError:
    """Python looks for names that start with `_` by itself, and needs no advice."""
    if name.startswith("_"):
        return AttributeError(name)
    close = get_close_matches(name, [each for each in known if not each.startswith("_")], 1, 0.8)
    advice = f"Did you mean {close[0]}?" if close else fix
    return MissingMethodError(f'There is no "{name}" here.\n{advice}')


class Explaining:
    """A method that it lacks is refused with what to write in its place."""

    _INSTEAD: ClassVar[Mapping[str, str]] = {}
    """By names, which are separated by spaces."""
    _OTHERWISE: ClassVar[str] = ""

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            fix = next((x for names, x in self._INSTEAD.items() if name in names.split()), None)
            known = [] if fix else [each for each in dir(type(self)) if not each.startswith("_")]
            raise no_method(name, known, fix or self._OTHERWISE or f"Use {quoted(known, 40)}.")
