"""Snapshots in which only some partitions changed: appends and corrections."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from reticent.core.ledger.account import Book
from reticent.core.ledger.database import parsing
from reticent.core.ledger.state import Event


@dataclass(frozen=True, repr=False)
class Registered:
    """What the ledger knows of the partitions at one snapshot. It never leaves the curator."""

    versions: dict[str, tuple[int, str]]
    """The entry and the name of the last snapshot in which each changed."""
    newest: Event
    digests: dict[str, str] | None
    """Of those that have rows, and under "" of all other rows. None if they were not taken."""
    files: Mapping[str, Any] = field(default_factory=dict)
    """By name, a stamp that changes when the file does, and the periods that it has rows of."""


def charged_on(book: Book, question: str) -> tuple[int, str] | None:
    """The entry that paid for a question, and the snapshot that it named."""
    row = book.execute(
        "SELECT entry FROM reticent_questions WHERE dataset = ? AND question = ?",
        *(book.dataset, question),
    ).fetchone()
    return (row[0], (book.event(row[0]) or {})["snapshot"]) if row else None


def registered(book: Book, snapshot: str | None = None) -> Registered:
    """By default at the newest. The events are read in one step, however many there are."""
    entries = [entry for _, entry in book.state.snapshots]
    last = dict(book.state.snapshots)[snapshot] if snapshot else entries[-1]
    whole = max({*entries[: entries.index(last) + 1]} - {*book.state.partial}, default=0)
    wanted = [each for each in entries if whole <= each <= last]
    texts = book.execute(
        "SELECT entry, event FROM reticent_events WHERE dataset = ?"
        f" AND entry IN ({', '.join(map(str, wanted))}) ORDER BY entry",
        book.dataset,
    ).fetchall()
    with parsing("a snapshot"):
        (base, first), *later = ((entry, json.loads(text)) for entry, text in texts)
        names = first.get("changed", book.state.balance.partitions)
        versions = dict.fromkeys(names, (base, first["name"]))
        digests, files = first.get("digests"), first.get("files", {})
        for entry, event in later:
            versions |= dict.fromkeys(event["changed"], (entry, event["name"]))
            digests = digests or {}
            digests |= event["digests"]
            files |= event.get("files", {})
    digests = digests and {name: each for name, each in digests.items() if each}
    return Registered(
        versions, book.event(last) or {}, digests, {n: x for n, x in files.items() if x}
    )
