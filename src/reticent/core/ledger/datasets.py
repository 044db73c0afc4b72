"""Opening a dataset, and the snapshots that its budget covers."""

import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss
from reticent.core.errors import InvalidInputError, LedgerError, quoted
from reticent.core.ledger.account import Account, Book, read_label
from reticent.core.ledger.database import Database
from reticent.core.ledger.state import Event, to_text, total_to_json

_APPEND = " If it has only gained partitions, append it, and the old ones' answers stay free."


@dataclass(frozen=True)
class Terms:
    """What a dataset promises. Everyone who opens it must state the same."""

    declaration: Mapping[str, Any]
    """Its "words" are for messages, and the rest must match."""
    total: PrivacyLoss
    most_partitions: int = 1
    partitions: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Contents:
    """What tells one state of the data from another. A digest never leaves the ledger."""

    schemas: Mapping[str, Mapping[str, str]]
    label: str | None = None
    digest: str | None = None
    bare_digests: tuple[str, ...] = ()
    """Of each table that has rows, whatever its columns are called."""


def open_dataset(
    account: Account,
    terms: Terms,
    contents: Contents | None,
    snapshot: str | None,
    create: bool,
    detailed: Callable[[Contents], tuple[Contents, Mapping[str, Any]]] = lambda x: (x, {}),
) -> str | None:
    """Check the terms and the data, creating the dataset if it is new. Gives the snapshot.

    `detailed` adds what only the first snapshot's record needs, which takes a read of the rows.
    """
    if terms.total.unlimited and account.database.durable:
        raise InvalidInputError(
            "An unlimited budget is for tests, and a durable ledger refuses it.\n"
            "Leave out ledger=, or give a finite budget."
        )
    # Most openings change nothing, and so work on a ledger that is read-only.
    with account.book() as book:
        if book.exists or not create:
            name = _check(book, terms, contents, snapshot)
            if set(terms.partitions) <= book.state.balance.partitions.keys():
                return name
    first = detailed(contents) if contents is not None and not book.exists else None
    with account.book(write=True) as book:
        if not book.exists:
            total, most = total_to_json(terms.total), terms.most_partitions
            if "promise" in total:
                book.require_newest("Gaussian composition")
            book.append("open", declaration=terms.declaration, **total, most_partitions=most)
            if first is not None:
                add_snapshot(book, first[0], snapshot, first[1])
        name = _check(book, terms, contents, snapshot)
        add_partitions(book, terms.partitions)
        return name


def add_partitions(book: Book, names: tuple[str, ...]) -> None:
    """A new partition has spent nothing of its own: whole-table releases already count for it."""
    if new := sorted(set(names) - book.state.balance.partitions.keys()):
        book.append("add partitions", partitions=new)


def add_snapshot(
    book: Book, contents: Contents, name: str | None, details: Mapping[str, Any] = {}
) -> str:
    """Where the `details` say which partitions have `changed`, the others are as they were."""
    taken = dict(book.state.snapshots)
    if "changed" in details:
        book.require_newest("Appending")
        add_partitions(book, tuple(details["changed"]))
    numbers = (str(n) for n in range(len(taken) + 1, 2 * len(taken) + 2))
    name = next(n for n in numbers if n not in taken) if name is None else read_label(name, "name")
    if name in taken:
        raise LedgerError(f'There is already a snapshot "{name}".\nGive the new one another name.')
    if "changed" not in details and (same := _matching(book, contents)):
        raise LedgerError(f'This data is already the snapshot "{same}".\nOpen it by that name.')
    for digest in contents.bare_digests:
        book.execute(
            "INSERT INTO reticent_digests VALUES (?, ?) ON CONFLICT DO NOTHING",
            digest,
            book.dataset,
        )
        (owner,) = book.execute(
            "SELECT dataset FROM reticent_digests WHERE digest = ?", digest
        ).fetchone()
        if owner != book.dataset:
            raise LedgerError(
                f'This data already belongs to the dataset "{owner}", and a new name does not '
                f'give it a new budget.\nOpen it with dataset="{owner}".'
            )
    # The salt keeps the chain's hashes, which are shown, from confirming a guess at the data.
    book.append("snapshot", name=name, salt=secrets.token_hex(16), **vars(contents), **details)
    return name


def check_snapshot(book: Book, contents: Contents, name: str | None) -> str:
    """Check the data against a snapshot, by default the newest."""
    entries = dict(book.state.snapshots)
    name = next(reversed(entries)) if name is None else name
    register = "register it with dp.Ledger(ledger, dataset).register_snapshot(data)."
    if name not in entries:
        raise LedgerError(
            f'"{book.dataset}" has no snapshot "{name}".\n'
            f"Use one of {quoted(entries)}. If the data is new, {register}"
        )
    if "every" in book.state.declaration:
        require_schema(book.event(entries[name]) or {}, contents, book.dataset)
        return name
    difference = _difference(book.event(entries[name]) or {}, contents)
    if difference is None:
        return name
    other = _matching(book, contents)
    raise LedgerError(
        f'This is not the snapshot "{name}" of "{book.dataset}": {difference}.\n'
        + (f'Open it with snapshot="{other}".' if other else f"If that is meant, {register}")
        + _APPEND * (not other and book.state.declaration["partitions"] is not None)
    )


def require_schema(snapshot: Event, contents: Contents, dataset: str) -> None:
    if difference := _difference(snapshot, replace(contents, digest=snapshot["digest"])):
        raise LedgerError(
            f'These are not the columns of "{dataset}": {difference}.\n'
            "Give the new rows the columns and types of the old."
        )


def dataset_names(database: Database) -> list[str]:
    with database.transaction(write=False) as execute:
        return [name for (name,) in execute("SELECT name FROM reticent_datasets").fetchall()]


def holds_digest(book: Book, digest: str) -> bool:
    query = "SELECT 1 FROM reticent_digests WHERE digest = ? AND dataset = ?"
    return book.execute(query, digest, book.dataset).fetchone() is not None


def charge_for(book: Book, question: str | None) -> int | None:
    query = "SELECT entry FROM reticent_questions WHERE dataset = ? AND question = ?"
    row = book.execute(query, book.dataset, question).fetchone()
    return None if row is None else int(row[0])


def _check(book: Book, terms: Terms, contents: Contents | None, snapshot: str | None) -> str | None:
    declared, total = dict(book.state.declaration), book.state.balance.stated
    words = declared.pop("words")
    if to_text(declared) != to_text({k: v for k, v in terms.declaration.items() if k != "words"}):
        raise LedgerError(
            f'"{book.dataset}" was declared with another privacy unit or other partitions: '
            f"{words}\nDeclare it the same way. One unit holds for a budget's whole life."
        )
    if isinstance(total, GaussianTotal) != isinstance(terms.total, GaussianTotal):
        raise LedgerError(
            f'"{book.dataset}" has a total of {total}, not {terms.total}.\n'
            "Open it with its own. One composition holds for a budget's whole life."
        )
    if total != terms.total:
        raise LedgerError(
            f'"{book.dataset}" has a total of {total}, not {terms.total}.\nOpen it with its own '
            "total. To raise that, on the record, call dp.Ledger(ledger, dataset).raise_total."
        )
    return None if contents is None else check_snapshot(book, contents, snapshot)


def _matching(book: Book, contents: Contents) -> str | None:
    for name, entry in book.state.snapshots:
        if _difference(book.event(entry) or {}, contents) is None:
            return name
    return None


def _difference(snapshot: Event, contents: Contents) -> str | None:
    schemas = json.loads(to_text(contents.schemas))
    for table in sorted({*schemas, *snapshot["schemas"]}):
        before, now = snapshot["schemas"].get(table, {}), schemas.get(table, {})
        for column in sorted({*before, *now}):
            if before.get(column) != now.get(column):
                was, is_now = before.get(column, "absent"), now.get(column, "absent")
                return f'the column "{column}" was {was}, and is {is_now}'
    if snapshot["label"] != contents.label:
        return (
            "it has no label"
            if snapshot["label"] is None
            else f'its label is "{snapshot["label"]}"'
        )
    return None if snapshot["digest"] == contents.digest else "the rows have changed"
