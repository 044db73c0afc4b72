"""Checking a dataset's whole history."""

import json
from typing import Any

from reticent.core.accounting.loss import covers
from reticent.core.errors import LedgerError
from reticent.core.ledger.account import Book
from reticent.core.ledger.database import damaged, parsing
from reticent.core.ledger.state import Event, State, matches


def verify(book: Book, since: str | None) -> str:
    """Rebuild the chain, the totals and the indexes, and give the newest hash."""
    stored = book.state
    state: State | None = None
    questions: dict[str, int] = {}
    answers: dict[int, str] = {}
    unanswered: set[int] = set()
    digests: set[str] = set()
    found = since is None
    for entry, text, link in book.events():
        number, head = (state.entries, state.head) if state else (0, "")
        if entry != number + 1 or not matches(link, head, text):
            raise damaged(f"entry {entry} was changed, or one before it was removed")
        found |= link == since
        with parsing(f"entry {entry}"):
            event: Event = json.loads(text)
            state = (state or State.opened_by(event)).after(event, text)
            match event["action"]:
                case "charge":
                    questions[event["question"]] = entry
                    unanswered.add(entry)
                    if not covers(state.balance.total, state.balance.spent):
                        raise damaged(f"entry {entry} spends more than the total")
                case "answer":
                    if event["entry"] not in unanswered:
                        raise damaged(f"entry {entry} is an answer with no charge of its own")
                    unanswered.remove(event["entry"])
                    answers[event["entry"]] = event["checksum"]
                case "snapshot":
                    digests.update(event["bare_digests"])
    if state is None or state.to_text() != stored.to_text():
        raise damaged("its totals are not what its history adds up to")

    def rows(columns: str, table: str) -> list[tuple[Any, ...]]:
        text = f"SELECT {columns} FROM reticent_{table} WHERE dataset = ?"
        return list(book.execute(text, book.dataset).fetchall())

    for table, columns, expected in (
        ("questions", "question, entry", {q for q in questions.items() if q[0] is not None}),
        ("answers", "entry, checksum", set(answers.items())),
        ("digests", "digest", {(digest,) for digest in digests}),
    ):
        if set(rows(columns, table)) != expected:
            raise damaged(f"its {table} do not match its history")
    for entry in answers:
        book.answer(entry)
    for entry, key in rows("entry, stage", "stages") if book.has_stages else ():
        book.stage(entry, key)
    if book.version > 2:
        book.held([name for (name,) in rows("DISTINCT name", "measurements")])
    if not found:
        raise LedgerError(
            "The history no longer holds that earlier hash, so it was rewound or replaced.\n"
            "Restore the ledger that has it: this one has forgotten charges."
        )
    return state.head
