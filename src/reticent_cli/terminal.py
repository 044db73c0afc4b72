"""Messages for the person at the terminal. Data goes to stdout, and all else to stderr."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Where the library names a Python call as the fix, the command that does the same.
_FIXES = {
    "register it with dp.Ledger(ledger, dataset).register_snapshot(data)": "run reticent snapshot",
    "call dp.Ledger(ledger, dataset).raise_total": "run reticent budget with --raise-total",
    'Open it with dataset="': 'Use its declaration, whose name = "',
    'Open it with snapshot="': 'To use that one, declare snapshot = "',
    "Open it by that name.": "There is nothing to register.",
    " Tests that need answers without noise can use reticent.testing.unlimited().": "",
    ", or leave it out for a budget in memory": "",
    "calls unfreeze": "runs reticent freeze with --lift",
    "pass fresh=True": "pass --fresh",
    "in history()": "with reticent history",
    "List the keys with .with_keys(...), or in SQL with USING KEYS, or pass delta=": (
        "List the keys with USING KEYS [...] or in the declaration, or give a delta"
    ),
}


def say(text: str) -> None:
    for call, command in _FIXES.items():
        text = text.replace(call, command)
    print(printable(text), file=sys.stderr)


def printable(text: str, keep: str = "\n") -> str:
    """Spell out control characters, so that text from a file cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in keep else ascii(c)[1:-1] for c in text)


@contextmanager
def working(what: str) -> Iterator[None]:
    """Show a spinner. It counts no rows, so it says nothing of the data."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console

    with Console(stderr=True).status(what):
        yield
