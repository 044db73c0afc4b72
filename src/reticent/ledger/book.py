"""One dataset's rows, as seen inside one transaction."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime

from reticent.base.errors import LedgerError
from reticent.ledger.database import Execute
from reticent.ledger.format import damaged, missing, parsing, version_of
from reticent.ledger.state import Event, State, checksum, matches, to_text

_EVENTS_AT_ONCE = 5000


class Book:
    def __init__(self, execute: Execute, dataset: str, user: str) -> None:
        version_of(execute)
        self.execute = execute
        self.dataset = dataset
        self._user = user
        self._state = self._read_state()

    @property
    def exists(self) -> bool:
        return self._state is not None

    @property
    def state(self) -> State:
        if self._state is None:
            raise missing(f'The dataset "{self.dataset}" in this ledger')
        return self._state

    @property
    def newest(self) -> tuple[int, str]:
        """The last entry's number and hash."""
        return (self._state.entries, self._state.head) if self._state else (0, "")

    def holds(self, entry: int, link: str) -> bool:
        if entry == 0 or (entry, link) == self.newest:
            return True
        row = self.execute(
            "SELECT hash FROM reticent_events WHERE dataset = ? AND entry = ?", self.dataset, entry
        ).fetchone()
        return bool(row == (link,))

    def append(self, action: str, **fields: object) -> int:
        """Record an event and the state that it leads to, and give its entry number."""
        time = datetime.now(UTC).isoformat(timespec="microseconds")
        text = to_text({"action": action, "time": time, "user": self._user, **fields})
        event = json.loads(text)
        before = State.opened_by(event) if action == "open" else self.state
        self._state = state = before.after(event, text)
        self.execute(
            "INSERT INTO reticent_events VALUES (?, ?, ?, ?)",
            *(self.dataset, state.entries, text, state.head),
        )
        stored = state.to_text()
        self.execute(
            "INSERT INTO reticent_datasets VALUES (?, ?, ?) ON CONFLICT (name)"
            " DO UPDATE SET state = excluded.state, checksum = excluded.checksum",
            *(self.dataset, stored, checksum(stored)),
        )
        return state.entries

    def event(self, entry: int) -> Event | None:
        """One event, checked against its link in the chain."""
        if not 1 <= entry <= self.state.entries:
            return None
        rows = self.execute(
            "SELECT entry, event, hash FROM reticent_events"
            " WHERE dataset = ? AND entry BETWEEN ? AND ?",
            *(self.dataset, entry - 1, entry),
        ).fetchall()
        texts, links = {row[0]: row[1] for row in rows}, {row[0]: row[2] for row in rows}
        if not matches(links.get(entry), links.get(entry - 1, ""), texts.get(entry)):
            raise damaged(f"entry {entry} does not match its hash")
        with parsing(f"entry {entry}"):
            event: Event = json.loads(texts[entry])
        return event

    def events(self) -> Iterator[tuple[int, str, str]]:
        """Each entry's number, text and hash, in order."""
        last = 0
        while rows := self.execute(
            "SELECT entry, event, hash FROM reticent_events WHERE dataset = ? AND entry > ?"
            " ORDER BY entry LIMIT ?",
            *(self.dataset, last, _EVENTS_AT_ONCE),
        ).fetchall():
            yield from rows
            last = rows[-1][0]

    def answer(self, entry: int) -> bytes | None:
        row = self.execute(
            "SELECT answer, checksum FROM reticent_answers WHERE dataset = ? AND entry = ?",
            *(self.dataset, entry),
        ).fetchone()
        if row is not None and not (isinstance(row[0], bytes) and matches(row[1], row[0])):
            raise damaged(f"the answer of entry {entry} does not match its checksum")
        return None if row is None else row[0]

    def require_unfrozen(self) -> None:
        if self.state.frozen is not None:
            raise LedgerError(
                f'"{self.dataset}" is frozen: {self.state.frozen}\n'
                "Nothing is released until its curator calls unfreeze."
            )

    def _read_state(self) -> State | None:
        row = self.execute(
            "SELECT state, checksum FROM reticent_datasets WHERE name = ?", self.dataset
        ).fetchone()
        last = self.execute(
            "SELECT entry, hash FROM reticent_events WHERE dataset = ? ORDER BY entry DESC LIMIT 1",
            self.dataset,
        ).fetchone()
        if row is None and last is None:
            return None
        with parsing("the record of its totals"):
            state = State.from_text(row[0]) if row and matches(row[1], row[0]) else None
        if state is None or last != (state.entries, state.head):
            raise damaged(f'the totals of "{self.dataset}" do not match its history')
        return state
