"""One dataset's budget: charging it, and keeping the answers that it paid for."""

import getpass
import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import wraps
from typing import ParamSpec, TypeVar

from reticent.core.accounting.loss import PrivacyLoss, nothing
from reticent.core.errors import (
    BudgetExceededError,
    InvalidInputError,
    LedgerError,
    StoppedError,
    UnreachableLedgerError,
)
from reticent.core.ledger import measurements
from reticent.core.ledger.database import Database, Execute, damaged, missing, parsing, version_of
from reticent.core.ledger.measurements import Held, Reuse
from reticent.core.ledger.state import (
    Balance,
    Event,
    State,
    checksum,
    loss_from_json,
    loss_to_json,
    matches,
    to_text,
)

_P = ParamSpec("_P")
_T = TypeVar("_T")

_EVENTS_AT_ONCE = 5000
# SQLite holds no value over 1 GB, and PostgreSQL cannot dump one over half of that.
_PART_BYTES = 500_000_000

MEASUREMENTS = "measurements"
"""The last stage of a charge, which its answer was drawn from."""


class Book:
    def __init__(self, execute: Execute, dataset: str, user: str) -> None:
        self.version = version_of(execute)
        self.has_stages = self.version > 1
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
        query = "SELECT answer, checksum FROM reticent_answers WHERE dataset = ? AND entry = ?"
        return self._read_parts(query, (entry,), (), f"the answer of entry {entry}")

    def has_answer(self, entry: int) -> bool:
        query = "SELECT 1 FROM reticent_answers WHERE dataset = ? AND entry = ?"
        return self.execute(query, self.dataset, entry).fetchone() is not None

    def add_answer(self, entry: int, answer: bytes, digest: str) -> None:
        self._write_parts("reticent_answers VALUES (?, ?, ?, ?)", (entry,), answer, digest)

    def stage(self, entry: int, key: str) -> bytes | None:
        if not self.has_stages:
            return None
        where = "dataset = ? AND entry = ? AND stage = ?"
        query = f"SELECT output, checksum FROM reticent_stages WHERE {where}"
        place = self.dataset, str(entry), key
        return self._read_parts(query, (entry, key), place, f"a stage of entry {entry}")

    def add_stage(self, entry: int, key: str, output: bytes) -> None:
        if self.has_stages:
            into = "reticent_stages VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
            digest = checksum(self.dataset, str(entry), key, output)
            self._write_parts(into, (entry, key), output, digest)

    def _part_name(self, number: int) -> str:
        """Parts after the first are rows of the same table, under a name no dataset can have."""
        return f"{self.dataset}\npart {number}" if number else self.dataset

    def _write_parts(self, into: str, key: tuple[object, ...], value: bytes, digest: str) -> None:
        """Each part carries the checksum of the whole."""
        for number, start in enumerate(range(0, len(value) or 1, _PART_BYTES)):
            part = memoryview(value)[start : start + _PART_BYTES]
            self.execute(f"INSERT INTO {into}", self._part_name(number), *key, part, digest)

    def _read_parts(
        self, query: str, key: tuple[object, ...], place: tuple[str, ...], what: str
    ) -> bytes | None:
        """The checksum covers `place` and then the value."""
        if (first := self.execute(query, self.dataset, *key).fetchone()) is None:
            return None
        parts, digest = [first[0]], first[1]
        if isinstance(first[0], bytes) and matches(digest, *place, first[0]):
            return first[0]
        query += " AND checksum = ?"
        while row := self.execute(query, self._part_name(len(parts)), *key, digest).fetchone():
            parts.append(row[0])
        whole = b"".join(parts) if all(isinstance(part, bytes) for part in parts) else None
        if not matches(digest, *place, whole):
            raise damaged(f"{what} does not match its checksum")
        return whole

    def held(self, names: Collection[str]) -> list[Held]:
        """The measurements under these names, but for those of entries that were retracted."""
        found = measurements.look_up(self.execute, self.dataset, names)
        return [each for each in found if str(each.entry) not in self.state.retracted]

    def require_newest(self, feature: str) -> None:
        if self.version < 3:
            raise LedgerError(
                f"{feature} needs a ledger of format 3, and this one is of format {self.version}.\n"
                "Open it once as a user who may write to it and create tables, which upgrades it."
            )

    def require_unfrozen(self) -> None:
        if self.state.frozen is not None:
            raise StoppedError(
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


@dataclass(frozen=True)
class Request:
    cost: PrivacyLoss
    query: str
    """In words, for the history."""
    snapshot: str | None = None
    plan: str | None = None
    question: str | None = None
    """Equal for requests that one answer serves. None is never reused."""
    partitions: tuple[str, ...] | None = None
    share: int | None = None
    """Which share of a split budget the cost is."""
    fresh: bool = False
    reuse: Reuse | None = None


@dataclass(frozen=True)
class Ticket:
    """A charge that has been made, and its answer if one was stored."""

    entry: int
    cost: PrivacyLoss
    balance: Balance
    """For the terms in which its total is stated."""
    rests_on: tuple[int, ...] = ()
    answer: bytes | None = None
    is_new: bool = field(default=False, compare=False)


def retried(store: Callable[_P, _T]) -> Callable[_P, _T]:
    """Try once more if the connection drops, whether or not the commit was made.

    Only for writes where the first value wins, so that a repeat changes nothing. A charge is not.
    """

    @wraps(store)
    def twice(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        with suppress(UnreachableLedgerError):
            return store(*args, **kwargs)
        return store(*args, **kwargs)

    return twice


class Account:
    is_analyst = False
    """Whether its user is one, whose allowance pays too."""
    asked: object = None
    """What an analyst asked for, as their history gives it back."""

    def __init__(self, database: Database, dataset: str, user: str | None = None) -> None:
        self.database = database
        self.dataset = read_label(dataset, "dataset")
        self.user = _login() if user is None else read_label(user, "user")
        self._seen = (0, "")

    @contextmanager
    def book(self, write: bool = False) -> Iterator[Book]:
        """It must still hold the newest entry that this account has seen.

        Otherwise a restore or a failover during a release would show an answer with no charge.
        """
        with self.database.transaction(write) as execute:
            book = Book(execute, self.dataset, self.user)
            if not book.holds(*self._seen):
                raise LedgerError(
                    f'The ledger no longer holds entry {self._seen[0]} of "{self.dataset}", so it '
                    "was rewound or replaced while it was open.\nPut back the ledger that has it. "
                    "If that is lost, open this one again, and allow for the charges it forgot."
                )
            yield book
        self._seen = max(self._seen, book.newest)

    def state(self) -> State:
        with self.book() as book:
            return book.state

    def balance(self) -> Balance:
        return self.state().balance

    def find(self, request: Request) -> Ticket | None:
        """The earlier charge that already pays for this request, if any. It only reads."""
        with self.book() as book:
            return _find(book, request)

    def charge(self, *requests: Request) -> list[Ticket] | None:
        """Pay for all the requests or none, in one durable step, but for those already paid for.

        Gives None, and charges nothing, if another release has taken a lone request's share, or has
        changed the measurements that a price rests on.
        """
        with self.book(write=True) as book:
            before, first = book.state.balance, book.state.entries
            if any(x and set(book.held(x.names)) != x.seen for x in (r.reuse for r in requests)):
                return None
            try:
                tickets = [self._charge(book, request) for request in requests]
            except BudgetExceededError:
                if len(requests) == 1 or self.is_analyst:
                    raise
                unpaid = [r for r in requests if not (t := _find(book, r)) or t.entry > first]
                needed = before.spoken(before.loss_from((r.cost, r.partitions) for r in unpaid))
                left = before.spoken(before.remaining, is_left=True)
                raise BudgetExceededError(
                    f"Together these releases need {needed}, but only {left} is left.\n"
                    "Nothing was charged. Ask for no more than is left.",
                    needed,
                    left,
                ) from None
        return list(filter(None, tickets)) or None

    def _charge(self, book: Book, request: Request) -> Ticket | None:
        if not self.is_analyst or _find(book, request):
            return charge_in(book, request)
        book.state.require_room(self.user, [(request.cost, request.partitions)])
        previous = book.state.analysts[self.user].last
        return charge_in(book, request, analyst=self.user, previous=previous, asked=self.asked)

    def stage(self, entry: int, key: str) -> bytes | None:
        with self.book() as book:
            return book.stage(entry, key)

    @retried
    def store_stage(self, entry: int, key: str, output: bytes) -> bytes:
        """Make a stage's output durable, and give the first that was stored for it."""
        with self.book(write=True) as book:
            book.require_unfrozen()
            book.add_stage(entry, key, output)
            return book.stage(entry, key) or output

    def held(self, names: Collection[str]) -> list[Held]:
        with self.book() as book:
            return book.held(names)

    def values_of(self, wanted: Iterable[Held]) -> dict[Held, bytes | None]:
        """A claim has none until it is drawn."""
        with self.book() as book:
            found = {each: book.stage(each.entry, each.name) for each in wanted}
        if lost := [each for each, values in found.items() if each.rho is None and not values]:
            raise damaged(f"a measurement of entry {lost[0].entry} has lost its values")
        return found

    @retried
    def store_claims(self, drawn: Mapping[Held, bytes]) -> None:
        """The first values that are stored for each stand."""
        with self.book(write=True) as book:
            book.require_unfrozen()
            for each, values in drawn.items():
                book.add_stage(each.entry, each.name, values)

    @retried
    def store(self, entry: int, answer: bytes, kept: Mapping[Held, bytes] = {}) -> bytes:
        """Make an answer durable, and give the one to show: the first stored for the charge.

        The measurements that are `kept` go with the first answer, or not at all.
        """
        with self.book(write=True) as book:
            return store_in(book, entry, answer, kept)


def charge_in(book: Book, request: Request, **fields: object) -> Ticket | None:
    if ticket := _find(book, request):
        return ticket
    if request.share not in (None, book.state.shares):
        return None
    reuse = request.reuse or Reuse()
    if gone := [each for each in reuse.rests_on if str(each) in book.state.retracted]:
        raise StoppedError(
            f"This answer was to draw on entry {gone[0]}, which has just been retracted.\n"
            "Nothing was charged. Ask again, and it is priced without that entry."
        )
    entry = book.append(
        "charge",
        cost=loss_to_json(request.cost),
        partitions=book.state.balance.place(request.cost, request.partitions),
        share=request.share is not None and request.cost != nothing(request.cost),
        query=request.query,
        plan=request.plan,
        question=request.question,
        snapshot=request.snapshot,
        **({"reuse": request.reuse.to_json()} if request.reuse else {}),
        **fields,
    )
    measurements.index(book.execute, book.dataset, entry, reuse.claims)
    if request.question is not None:
        book.execute(
            "INSERT INTO reticent_questions VALUES (?, ?, ?)"
            " ON CONFLICT (dataset, question) DO UPDATE SET entry = excluded.entry",
            *(book.dataset, request.question, entry),
        )
    return Ticket(entry, request.cost, book.state.balance, reuse.rests_on, is_new=True)


def store_in(book: Book, entry: int, answer: bytes, kept: Mapping[Held, bytes] = {}) -> bytes:
    book.require_unfrozen()
    _require_standing(book, entry)
    if (first := book.answer(entry)) is not None:
        return first
    measurements.index(book.execute, book.dataset, entry, kept)
    for each, values in kept.items():
        book.add_stage(entry, each.name, values)
    digest = checksum(answer)
    book.append("answer", entry=entry, checksum=digest)
    book.add_answer(entry, answer, digest)
    return answer


def _find(book: Book, request: Request) -> Ticket | None:
    """A charge with no answer has shown nothing, so finishing it reveals one answer in all."""
    book.require_unfrozen()
    row = book.execute(
        "SELECT entry FROM reticent_questions WHERE dataset = ? AND question = ?",
        *(book.dataset, request.question),
    ).fetchone()
    if row is None:
        return None
    entry = row[0]
    charge = book.event(entry) if isinstance(entry, int) else None
    if charge is None or charge.get("question") != request.question:
        raise damaged(f"its index of questions does not match entry {entry}")
    answer = book.answer(entry)
    if request.fresh and (answer is not None or str(entry) in book.state.retracted):
        return None
    _require_standing(book, entry)
    cost, rests_on = loss_from_json(charge["cost"]), tuple(rests_on_of(charge))
    if any(str(each) in book.state.retracted for each in rests_on):
        return None
    if answer is None and (request.reuse or "reuse" in charge):
        # With reuse, one question may be answered in many ways. Only the one paid for is finished.
        paid = [charge.get(part) for part in ("plan", "snapshot", "cost", "reuse")]
        asked = request.plan, request.snapshot, loss_to_json(request.cost)
        if paid != [*asked, request.reuse and request.reuse.to_json()]:
            return None
    return Ticket(entry, cost, book.state.balance, rests_on, answer)


def rests_on_of(charge: Event) -> list[int]:
    """The earlier entries whose measurements a charge's answer draws on."""
    return list(charge["reuse"]["rests_on"]) if "reuse" in charge else []


def _require_standing(book: Book, entry: int) -> None:
    if (reason := book.state.retracted.get(str(entry))) is not None:
        raise StoppedError(
            f"This query's answer, entry {entry}, was retracted: {reason}\n"
            "Correct the query or the data, or pass fresh=True to pay for a new answer."
        )


def read_label(text: object, name: str) -> str:
    """Check a name or a reason, which must be safe to store and to print."""
    if not isinstance(text, str) or not text.strip() or not text.isprintable() or len(text) > 500:
        raise InvalidInputError(f"{name} must be one line of text, of up to 500 characters.")
    return text


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
