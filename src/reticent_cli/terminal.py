"""Printing. Data goes to stdout, and messages for the person at the terminal to stderr."""

import errno
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, TextIO

from typer import Option

# Where the library names a Python call as the fix, the command that does the same.
_FIXES = {
    "register it with dp.Ledger(ledger, dataset).register_snapshot(data)": "run reticent snapshot",
    "dp.Ledger(ledger, dataset).correct(data, partition, reason)": "reticent append --correct",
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
    "spend=False": "--no-spend",
    "Pass group_size=": "Pass --group-size",
    "Pass column=": "Pass --column",
    "a share= ": "a --share ",
    "an accuracy=": "an --accuracy",
    "in history()": "with reticent history",
    "List the keys with .with_keys(...), or in SQL with USING KEYS, or pass delta=": (
        "List the keys with USING KEYS [...] or in the declaration, or give a delta"
    ),
}


# Control codes, line separators, marks that reorder the text after them, and undecodable bytes.
_STEERING = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def use_utf8() -> None:
    """Windows would give a file or a pipe its code page, and alter the line ends inside cells."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")


def say(text: str) -> None:
    """A message that cannot be printed must not stop a release, or change the exit code."""
    for call, command in _FIXES.items():
        text = text.replace(call, command)
    with suppress(OSError):
        _write(sys.stderr, f"{printable(text)}\n")


def emit(text: str) -> None:
    """Print data. If its reader has left, as `head` does, the command goes on without it."""
    try:
        _write(sys.stdout, text)
    except OSError as error:
        # Windows reports a closed pipe as an invalid argument.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise


def _write(stream: TextIO, text: str) -> None:
    try:
        print(text, end="", file=stream, flush=True)
    except OSError:
        # Python would otherwise try the same write again as it exits.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def printable(text: str, keep: str = "\n") -> str:
    """Spell out control characters, so that text from a file cannot steer the terminal."""
    return _STEERING.sub(
        lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text
    )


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


if TYPE_CHECKING:
    import polars as pl


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[Format, Option("--format", help="How to print the data.")]


def show(frame: "pl.DataFrame", format: Format) -> None:
    from reticent.facade import to_csv

    if format is Format.CSV:
        text = to_csv(frame)
        emit(printable(text, keep="\n\t") if sys.stdout.isatty() else text)
    elif format is Format.JSON:
        emit(json.dumps(json.loads(frame.write_json()), indent=1) + "\n")
    else:
        emit(_aligned(frame) + "\n")


def _aligned(frame: "pl.DataFrame") -> str:
    columns = []
    for column in frame:
        cells = [printable(text, keep="") for text in (column.name, *map(_cell, column.to_list()))]
        width = max(map(len, cells))
        pad = str.rjust if column.dtype.is_numeric() else str.ljust
        columns.append([pad(cells[0], width), "-" * width, *(pad(c, width) for c in cells[1:])])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
