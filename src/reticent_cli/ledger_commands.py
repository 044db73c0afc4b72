"""The commands that read and tend a dataset's ledger."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from reticent_cli.declaring import Declared
from reticent_cli.terminal import Format, FormatOption, emit, say, show, working

if TYPE_CHECKING:
    from reticent import Ledger
    from reticent.facade import Dataset

Reason = Annotated[str, Option(help="Why, for the history.")]


def budget(
    declaration: Declared,
    raise_total: Annotated[
        str | None, Option(metavar="REASON", help="Raise the total to the declaration's.")
    ] = None,
    format: FormatOption = Format.TABLE,
) -> None:
    """Show what is spent and what is left."""
    from reticent.facade import protected

    dataset, ledger = _open(declaration, create=raise_total is not None)
    if raise_total is not None:
        ledger.raise_total(dataset.total, raise_total)
    show(ledger.budget(), format)
    warn_if_frozen(ledger)
    who, lifetime = protected(ledger)
    if dataset.declared.budget.composition == "gaussian":
        say(f"The releases have used {ledger.spent}, and {ledger.remaining} is left.{lifetime}")
    else:
        say(f"{who} has lost at most {ledger.spent}, of {ledger.total}.{lifetime}")


def history(declaration: Declared, format: FormatOption = Format.TABLE) -> None:
    """List every charge, and every act of a curator."""
    entries = _open(declaration, create=False)[1].history()
    if format is Format.TABLE:
        times = entries["time"].dt.strftime("%Y-%m-%d %H:%M UTC")
        entries = entries.drop("detail").with_columns(times, entries["detail"])
    show(entries, format)


def snapshot(
    declaration: Declared,
    name: Annotated[str | None, Option(help="What to call it; by default a number.")] = None,
) -> None:
    """Register the file as it is now, under the same budget."""
    from reticent.facade import Dataset

    dataset = Dataset(declaration)
    with working("Reading the file"), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        registered = dataset.register_snapshot(name)
    for warning in caught:
        say(f"Warning: {warning.message}")
    say(f'Registered the snapshot "{registered}". It draws on the same budget.')
    if copy := dataset.copy_of(registered):
        say(
            f"Its rows are kept in {copy}. Delete the copies of snapshots that you no longer query."
        )


Through = Annotated[
    str | None,
    Option(metavar="DATE", help="The last period to close. By default, the newest that has ended."),
]


def append(
    declaration: Declared,
    through: Through = None,
    correct: Annotated[
        str | None, Option(metavar="PARTITION", help="Record that this old one has changed.")
    ] = None,
    reason: Annotated[str | None, Option(help="Why it was corrected, for the history.")] = None,
) -> None:
    """Register data that has only gained partitions. Old answers stay free."""
    from reticent.facade import Dataset, InvalidInputError

    if (correct is None) != (reason is None) or (correct and through):
        raise InvalidInputError(
            "A correction is an act of its own.\nPass --correct and --reason alone."
        )
    with working("Reading the new rows"):
        found = Dataset(declaration).append(
            through, (correct, reason) if correct and reason else None
        )
    if correct:
        say(f"Recorded the correction of {correct}. It keeps what it has spent.")
        return
    say(f"Appended {_some(found.added)}." if found.added else "There is nothing new to append.")
    if found.empty:
        say(f"Closed with no rows: {_some(found.empty)}.")
    if found.left_out:
        periods = [each or "no date" for each in found.left_out]
        say(f"Left out, since they are in no closed period: the rows of {_some(periods)}.")


def _some(names: Sequence[str]) -> str:
    return (
        ", ".join(names) if len(names) < 6 else f"{names[0]} to {names[-1]} ({len(names):,} in all)"
    )


def retract(
    declaration: Declared,
    entry: Annotated[int, Argument(help="The release's number in the history.")],
    reason: Reason,
) -> None:
    """Mark a release as wrong. Nothing is refunded."""
    _open(declaration, create=True)[1].retract(entry, reason)
    say(f"Entry {entry} is retracted, and will not be served again.")


def freeze(
    declaration: Declared,
    reason: Reason,
    lift: Annotated[bool, Option("--lift", help="Allow releases again.")] = False,
) -> None:
    """Stop all releases during an incident."""
    ledger = _open(declaration, create=True)[1]
    (ledger.unfreeze if lift else ledger.freeze)(reason)
    say("Releases are allowed again." if lift else "Frozen. Nothing is released until --lift.")


def verify(
    path: Annotated[Path, Argument(help="A dataset's declaration, or a bundle's folder.")],
    bundle: Annotated[Path | None, Option(help="A bundle to check against the ledger too.")] = None,
    since: Annotated[str | None, Option(help="A hash that an earlier verify printed.")] = None,
) -> None:
    """Check a ledger and its data, or a bundle's checksums."""
    from reticent import LedgerError
    from reticent.facade import Dataset, InvalidInputError, check_rows, problems

    if path.is_dir():
        if bundle or since:
            raise InvalidInputError(
                "--bundle and --since are checked against a ledger.\n"
                "Pass the dataset's declaration first, and not a folder."
            )
        found = problems(path)
    else:
        dataset = Dataset(path)
        try:
            with working("Checking the history and the data"):
                if (ledger := dataset.ledger()) is None:
                    raise LedgerError(
                        "Tracking is off: the ledger is yet to be created.\n"
                        "Run reticent snapshot, or a query."
                    )
                check_rows(dataset.context(rehearsal=True))
                emit(f"{ledger.verify(since=since)}\n")
                found = problems(bundle, ledger) if bundle else []
        except LedgerError as error:
            found = [str(error)]
    for problem in found:
        say(f"Failed: {problem}")
    if found:
        raise Exit(1)
    say("Verified.")


def warn_if_frozen(ledger: "Ledger") -> None:
    from reticent.facade import why_frozen

    if (reason := why_frozen(ledger)) is not None:
        say(f"The dataset is frozen, so nothing can be released: {reason}")


def _open(declaration: Path, create: bool) -> "tuple[Dataset, Ledger]":
    """An existing ledger is opened without reading the data."""
    from reticent.facade import Dataset

    dataset = Dataset(declaration)
    return dataset, dataset.ledger() or dataset.context(rehearsal=not create).ledger
