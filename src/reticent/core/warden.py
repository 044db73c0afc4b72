"""An analyst's release: its work is bounded first, and it ends at a time fixed from public facts.

From the first check that may touch a row until that time, nothing is written to the ledger but
the charge, and the process keeps one core busy. So neither the ledger nor the machine's load
shows when the reading really ended. A release that is late ends at two, four or eight times its
due time. That, and any failure after the charge, is a fault of its analyst's.
"""

import gc
import math
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fractions import Fraction

from reticent.core.accounting.loss import PrivacyLoss, in_terms_of, nothing
from reticent.core.errors import InvalidInputError, LedgerError, ReticentError
from reticent.core.ledger.account import Account, Request, Ticket, rests_on_of, retried, store_in
from reticent.core.ledger.datasets import charge_for
from reticent.core.ledger.measurements import Held
from reticent.core.work import Ceilings, Load, seconds_for, seconds_to_plan

LATEST = 8
"""A release is given up at this many times its due time."""


class ReadingFailedError(ReticentError):
    """A release failed after its charge. Its cause might show a row, so it is not given."""

    def __init__(self) -> None:
        super().__init__(
            "The query failed after it was charged, which counts towards suspending its analyst.\n"
            "Ask it again, and it is finished at no new charge. If that fails, tell the curator."
        )


class ReadsRowsError(ReticentError):
    """The release was admitted, but this process may not read rows. Nothing was charged."""


class OvertakenError(ReticentError):
    """The ledger has moved on, and the release is to be planned again. It has shown nothing."""


class Withholding(Account):
    """An account that can keep what a release stores to itself, and then store it all at once."""

    is_analyst, withholds = True, False
    charging = 0.0
    """The seconds that it has spent on charges, which depend on no row."""

    def begin(self, asked: object) -> None:
        """Start on a request, which may take several tries at a release."""
        self.asked, self.has_paid = asked, False
        self._only: Collection[int] | None = None
        self._tried: set[int] = set()

    def hold(self) -> None:
        self._stages: dict[tuple[int, str], bytes] = {}
        self._answers: list[tuple[int, bytes, Mapping[Held, bytes]]] = []
        self.withholds, self.charging = True, 0.0

    def held(self, names: Collection[str]) -> list[Held]:
        return [x for x in super().held(names) if self._only is None or x.entry in self._only]

    def find(self, request: Request) -> Ticket | None:
        """A retry is not to pay again, though more may be stored now than at its first try.

        So where its question has an unfinished charge, it is planned on what that one drew on.
        """
        ticket = super().find(request)
        if ticket is None and request.reuse:
            with self.book() as book:
                entry = charge_for(book, request.question)
                if entry and entry not in self._tried and not book.has_answer(entry):
                    self._tried.add(entry)
                    self._only = [*(self._only or ()), *rests_on_of(book.event(entry) or {})]
                    raise OvertakenError
            if self._only is not None:
                self._only = None
                raise OvertakenError
        return ticket

    def charge(self, *requests: Request) -> list[Ticket] | None:
        start = time.monotonic()
        try:
            tickets = super().charge(*requests)
        finally:
            self.charging += time.monotonic() - start
        self.has_paid |= any(x.is_new and x.cost != nothing(x.cost) for x in tickets or ())
        return tickets

    def stage(self, entry: int, key: str) -> bytes | None:
        own = self._stages.get((entry, key)) if self.withholds else None
        return own or super().stage(entry, key)

    def store_stage(self, entry: int, key: str, output: bytes) -> bytes:
        if not self.withholds:
            return super().store_stage(entry, key, output)
        return self.stage(entry, key) or self._stages.setdefault((entry, key), output)

    def values_of(self, wanted: Iterable[Held]) -> dict[Held, bytes | None]:
        found, own = super().values_of(wanted), self._stages if self.withholds else {}
        return {each: own.get((each.entry, each.name), x) for each, x in found.items()}

    def store_claims(self, drawn: Mapping[Held, bytes]) -> None:
        for each, values in drawn.items():
            self.store_stage(each.entry, each.name, values)

    def store(self, entry: int, answer: bytes, kept: Mapping[Held, bytes] = {}) -> bytes:
        if not self.withholds:
            return super().store(entry, answer, kept)
        self._answers.append((entry, answer, kept))
        return answer

    @retried
    def publish(self) -> None:
        """All or nothing, since each part was drawn after those before it."""
        self.withholds = False
        with self.book(write=True) as book:
            book.require_unfrozen()
            for (entry, key), output in self._stages.items():
                book.add_stage(entry, key, output)
                if book.stage(entry, key) != output:
                    raise OvertakenError
            if any(store_in(book, *each) != each[1] for each in self._answers):
                raise OvertakenError

    def record_fault(self, cause: str, most: int) -> None:
        with self.book(write=True) as book:
            count = book.state.analysts[self.user].faults + 1
            book.append("fault", analyst=self.user, reason=cause, suspends=count >= most)


@dataclass(frozen=True)
class Rules:
    ceilings: Ceilings
    least: Fraction
    """The least that a release may pay for reading rows, in the measure of the total."""
    most_faults: int
    most_seconds: float
    overhead: float
    """The seconds that any reading is given, besides those for its rows."""
    pace: float = 1
    """How many times slower this machine is than the bounds assume."""


@dataclass
class Warden:
    """Watches over the releases of one analyst's request."""

    account: Withholding
    rules: Rules
    starting: Callable[[float], None] | None = None
    """Told the time of a reading as it starts, and 0 as it ends. Without it, none starts."""
    is_dry: bool = False
    """Whether to stop before any charge, even one of nothing."""
    seconds: float = 0
    _start: float | None = field(default=None, init=False)
    _is_charged: bool = field(default=False, init=False)

    def admit(self, loads: Collection[Load | None], unpaid: Sequence[Request]) -> None:
        """Refuse from public facts, or start the clock."""
        rules, known = self.rules, [each for each in loads if each is not None]
        if len(known) < len(loads):
            raise InvalidInputError(
                "The service answers queries and batches alone.\nAsk the curator for this release."
            )
        with self.account.book() as book:
            book.state.require_standing(self.account.user)
        if not any(each.query for each in known):
            if self.is_dry:
                raise ReadsRowsError
            return
        work = sum(seconds_for(each, rules.ceilings) + seconds_to_plan(each) for each in known)
        seconds = math.ceil(20 * rules.pace * (rules.overhead + work)) / 20
        if seconds > rules.most_seconds:
            raise InvalidInputError(
                f"This query could take {seconds:,.0f} seconds, and the service allows "
                f"{rules.most_seconds:g}.\nAsk for fewer statistics or simpler expressions at "
                "once, and list the keys. Or ask the curator to declare tighter ceilings."
            )
        self.seconds = max(seconds, self.seconds)
        self._require_affordable(unpaid)
        if self.starting is None or self.is_dry:
            raise ReadsRowsError
        self.starting(self.seconds)
        if self._start is None:
            self._start = time.monotonic()
            self.account.hold()

    def charged(self) -> None:
        self._is_charged = True

    @contextmanager
    def watching(self) -> Iterator[None]:
        """However a release ends, it does so on time. A refusal is padded as an answer is."""
        failure: BaseException | None = None
        try:
            yield
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # Polars' panics are not Exceptions.
            failure = error
        if self._start is not None and self.starting:
            is_late, has_failed = self._wait(self._start), self._is_charged and failure is not None
            self._start, self._is_charged = None, False
            if has_failed or is_late:
                cause = "A query failed." if has_failed else "A query was late."
                self.account.record_fault(cause, self.rules.most_faults)
            self.starting(0)
            # After a failure too its finished stages stand, so that none is drawn anew.
            with suppress(*(OvertakenError, LedgerError) * has_failed):
                self.account.publish()
            if has_failed:
                raise ReadingFailedError from None
        if failure is not None:
            raise failure

    def _wait(self, start: float) -> bool:
        """Gives whether it was late. Sleeping would free a core, which others could notice."""
        gc.collect(1)
        start += self.account.charging
        due = slot_after(time.monotonic() - start, self.seconds)
        while time.monotonic() < start + due:
            pass
        return due > self.seconds

    def _require_affordable(self, unpaid: Sequence[Request]) -> None:
        with self.account.book() as book:
            balance = book.state.balance
            book.state.require_room(self.account.user, [(x.cost, x.partitions) for x in unpaid])
        paid = sum(in_terms_of(balance.total, each.cost).amount for each in unpaid)
        if 0 < paid < self.rules.least:
            least = PrivacyLoss(balance.total.measure, self.rules.least)
            raise InvalidInputError(
                f"A query that reads rows must spend at least {balance.spoken(least)}.\n"
                "Give it a larger budget, or ask for a smaller error."
            )


def slot_after(elapsed: float, seconds: float) -> float:
    """The first of `seconds` and its doublings that has not yet passed."""
    return float(seconds * 2 ** max(math.ceil(math.log2(max(elapsed, 1e-9) / seconds)), 0))
