"""Messages for the person at the terminal. Data goes to stdout, and all else to stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

# Where the library names a Python call as the fix, the command that does the same.
_FIXES = {
    "register it with dp.Ledger(ledger, dataset).register_snapshot(data)": "run reticent snapshot",
    "call dp.Ledger(ledger, dataset).raise_total": "run reticent budget with --raise-total",
    'Open it with dataset="': 'Use its declaration, whose name = "',
    'Open it with snapshot="': 'To use that one, declare snapshot = "',
    "Open it by that name.": "There is nothing to register.",
    " Tests that need answers without noise can use reticent.testing.unlimited().": "",
    ", or leave it out for a budget in memory": "",
    "Give it bounds from what you know of the subject, or cuts between its bins, or keys": (
        "Declare its bounds, from what you know of the subject, or pass --cuts, or declare its keys"
    ),
    "Choose them with .select(...)": "Choose them with --columns",
    "calls unfreeze": "runs reticent freeze with --lift",
    "fresh=True": "--fresh",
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


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Gives a function of what is being done and how much is done. A log gets each step once."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    parts = SpinnerColumn(), BarColumn(), TimeElapsedColumn()
    words, shown = TextColumn("{task.description}", markup=False), sys.stderr.isatty()
    bar = Progress(*parts, words, console=Console(stderr=True), transient=True)
    task, said = bar.add_task("", total=1), set()

    def report(what: str, done: float) -> None:
        bar.update(task, description=printable(what, keep=""), completed=done)
        if not shown and what not in said:
            said.add(what)
            say(what)

    with bar if shown else nullcontext():
        yield report
