"""A dataset's history is a chain of events, and its state is what they add up to."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cache, lru_cache
from hashlib import sha256
from typing import Any, TypeAlias

from reticent.core.accounting.loss import (
    GaussianTotal,
    PrivacyLoss,
    add,
    covers,
    in_terms_of,
    nothing,
    subtract,
)
from reticent.core.accounting.shares import Share, kept
from reticent.core.errors import BudgetExceededError, SuspendedError

# Sums of unrelated fractions grow without end, so past this denominator they are rounded up.
_FINEST = 10**400


@dataclass(frozen=True)
class Balance:
    """A person is in the same `most_partitions` partitions for life.

    A release that reads other partitions alone is the same with them or without. So their
    loss is at most what whole-table releases spent, plus that many largest partition totals.
    """

    total: PrivacyLoss
    whole: PrivacyLoss
    partitions: Mapping[str, PrivacyLoss] = field(default_factory=dict)
    most_partitions: int = 1
    promise: GaussianTotal | None = None
    """The curator's total, where `total` is the rho that it is kept in."""

    @property
    def stated(self) -> PrivacyLoss:
        return self.promise or self.total

    def spoken(self, loss: PrivacyLoss, is_left: bool = False) -> PrivacyLoss:
        """A loss in the terms in which the curator stated the total."""
        if self.promise is None:
            return loss
        rho = in_terms_of(self.total, loss)
        promise, whole = self.promise, self.total
        return Share("rho", rho.amount, rho.delta, total=promise, whole=whole, is_left=is_left)

    @property
    def spent(self) -> PrivacyLoss:
        return self._with_largest(self.whole, list(self.partitions.values()), self.most_partitions)

    @property
    def remaining(self) -> PrivacyLoss:
        """What a query on the whole table may still spend."""
        return subtract(self.total, self.spent)

    def remaining_in(self, partition: str) -> PrivacyLoss:
        others = [loss for name, loss in self.partitions.items() if name != partition]
        own = add(self.whole, self.partitions[partition])
        return subtract(self.total, self._with_largest(own, others, self.most_partitions - 1))

    def after(self, cost: PrivacyLoss, scope: tuple[str, ...] | None) -> "Balance":
        """Add a cost to each partition in `scope`, or with None to the whole table."""
        if scope is None:
            return replace(self, whole=_add(self.whole, cost))
        charged = {name: _add(self.partitions[name], cost) for name in scope}
        return replace(self, partitions={**self.partitions, **charged})

    def loss_from(self, charges: Iterable[tuple[PrivacyLoss, Sequence[str] | None]]) -> PrivacyLoss:
        """What one person would lose by these charges alone, each to its partitions or to all."""
        whole = every = none = nothing(self.total)
        parts: dict[str, PrivacyLoss] = {}
        for cost, scope in charges:
            whole, every = whole if scope else add(whole, cost), add(every, cost)
            parts |= {name: add(parts.get(name, none), cost) for name in scope or ()}
        largest = self._with_largest(whole, list(parts.values()), self.most_partitions)
        return min(largest, every, key=lambda loss: loss.amount)

    def place(self, cost: PrivacyLoss, reads: tuple[str, ...] | None) -> tuple[str, ...] | None:
        """Where to charge a release that reads these partitions. An overspend is refused.

        One person may be in several of them, and then one charge to the whole table can be less.
        """
        known = reads is not None and set(reads) <= self.partitions.keys()
        options = {scope: self.after(cost, scope).spent for scope in [reads] * known + [None]}
        if affordable := [scope for scope, spent in options.items() if covers(self.total, spent)]:
            return min(affordable, key=lambda scope: options[scope].amount)
        needed, left = in_terms_of(self.total, cost), self.remaining
        if known and reads and min(len(reads), self.most_partitions) == 1:
            left = min(map(self.remaining_in, reads), key=lambda loss: (loss.amount, loss.delta))
        needed, left = self.spoken(needed), self.spoken(left, is_left=True)
        raise BudgetExceededError(
            f"This release needs {needed}, but only {left} is left.\n"
            "Nothing was charged. Ask for no more than is left.",
            needed,
            left,
        )

    @staticmethod
    def _with_largest(base: PrivacyLoss, losses: list[PrivacyLoss], count: int) -> PrivacyLoss:
        return PrivacyLoss(
            base.measure,
            base.amount + sum(sorted((loss.amount for loss in losses), reverse=True)[:count]),
            base.delta + sum(sorted((loss.delta for loss in losses), reverse=True)[:count]),
            base.unlimited or any(loss.unlimited for loss in losses),
        )


def _add(spent: PrivacyLoss, cost: PrivacyLoss) -> PrivacyLoss:
    def bounded(value: Fraction) -> Fraction:
        fits = value.denominator <= _FINEST
        return value if fits else Fraction(math.ceil(value * _FINEST), _FINEST)

    exact = add(spent, cost)
    return replace(exact, amount=bounded(exact.amount), delta=bounded(exact.delta))


# A dataset's history is a chain of events, and its state is what they add up to.
# Both are stored as JSON. The state is kept so that a charge takes the same time however long
# the history is; `verify` rebuilds it from the events.

Event: TypeAlias = dict[str, Any]
"""An `action`, its `time` and `user`, and the fields that `State.after` reads for it."""


def to_text(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def checksum(*parts: str | bytes) -> str:
    encoded = (part.encode() if isinstance(part, str) else part for part in parts)
    return sha256(b"\n".join(encoded)).hexdigest()


def matches(expected: object, *parts: Any) -> bool:
    """Whether stored values have this checksum. In a damaged file they may be of any type."""
    return all(isinstance(part, str | bytes) for part in parts) and checksum(*parts) == expected


def loss_to_json(loss: PrivacyLoss) -> list[str]:
    return [loss.measure, "inf" if loss.unlimited else str(loss.amount), str(loss.delta)]


def loss_from_json(parts: list[Any]) -> PrivacyLoss:
    measure, amount, delta = parts
    unlimited = amount == "inf"
    return PrivacyLoss(measure, Fraction(0 if unlimited else amount), Fraction(delta), unlimited)


def total_to_json(total: PrivacyLoss) -> dict[str, list[str]]:
    """The rho of a Gaussian total is stored, so that it never depends on a later conversion."""
    promise = {"promise": loss_to_json(total)} if isinstance(total, GaussianTotal) else {}
    return {"total": loss_to_json(kept(total)), **promise}


def _promise(stored: Mapping[str, Any]) -> GaussianTotal | None:
    return GaussianTotal(**vars(loss_from_json(stored["promise"]))) if "promise" in stored else None


@dataclass(frozen=True)
class Analyst:
    """Someone who asks through the service. Their allowance is a quota within the total."""

    balance: Balance
    """It lists only the partitions that they have been charged to."""
    token: str = ""
    """Its hash, or nothing once it is revoked."""
    expires: str | None = None
    is_curator: bool = False
    """Whether the token is for seeing everyone's spending, in place of asking."""
    faults: int = 0
    is_suspended: bool = False
    last: int = 0
    """The entry of their newest charge, which names the one before it."""

    @property
    def left(self) -> PrivacyLoss:
        """Someone who is admitted again may have spent more than their new allowance."""
        total, spent = self.balance.total, self.balance.spent
        amount, delta = total.amount - spent.amount, total.delta - spent.delta
        return PrivacyLoss(total.measure, max(amount, Fraction(0)), max(delta, Fraction(0)))

    def charged(self, cost: PrivacyLoss, scope: tuple[str, ...] | None) -> "Analyst":
        new = dict.fromkeys(scope or (), nothing(self.balance.total))
        balance = replace(self.balance, partitions={**new, **self.balance.partitions})
        return replace(self, balance=balance.after(cost, scope))

    def after(self, event: Event, entry: int) -> "Analyst":
        match event["action"]:
            case "charge":
                scope = event["partitions"] and tuple(event["partitions"])
                return replace(self.charged(loss_from_json(event["cost"]), scope), last=entry)
            case "add analyst":
                allowance = event["allowance"] or loss_to_json(self.balance.spent)
                balance = replace(self.balance, total=loss_from_json(allowance))
                facts = event["token"], event["expires"], event["allowance"] is None
                return Analyst(balance, *facts, self.faults, self.is_suspended, self.last)
            case "allow analyst":
                total = loss_from_json(event["allowance"])
                return replace(self, balance=replace(self.balance, total=total))
            case "revoke analyst":
                return replace(self, token="")
            case "resume analyst":
                return replace(self, faults=0, is_suspended=False)
            case "fault":
                is_suspended = self.is_suspended or event["suspends"]
                return replace(self, faults=self.faults + 1, is_suspended=is_suspended)
        raise ValueError(f"unknown action {event['action']!r}")

    def to_json(self) -> list[Any]:
        balance, *facts = vars(self).values()
        parts = {name: loss_to_json(loss) for name, loss in balance.partitions.items()}
        return [loss_to_json(balance.total), loss_to_json(balance.whole), parts, *facts]


@dataclass(frozen=True)
class State:
    declaration: Mapping[str, Any]
    """Who is protected. It never changes."""
    balance: Balance
    entries: int = 0
    head: str = ""
    """The hash of the last event, which covers all before it."""
    shares: int = 0
    """How many releases have taken a share of a split budget."""
    frozen: str | None = None
    snapshots: tuple[tuple[str, int], ...] = ()
    """Each one's name and entry, oldest first."""
    retracted: Mapping[str, str] = field(default_factory=dict)
    """The reason, by the charge's entry."""
    partial: tuple[int, ...] = ()
    """The entries of the snapshots that name the partitions which changed in them."""
    analysts: Mapping[str, Analyst] = field(default_factory=dict)

    def require_standing(self, name: str) -> None:
        analyst = self.analysts[name]
        if analyst.is_curator or not analyst.token:
            raise SuspendedError("This token cannot ask queries.\nUse an analyst's own token.")
        if analyst.is_suspended:
            raise SuspendedError(
                f'"{name}" is suspended, after {analyst.faults} queries that were late or failed.\n'
                "The curator can lift that with: reticent analyst resume"
            )

    def require_room(
        self, name: str, charges: Iterable[tuple[PrivacyLoss, tuple[str, ...] | None]]
    ) -> None:
        """Refuse charges past an allowance or the total. Each has the partitions that it reads."""
        self.require_standing(name)
        balance, analyst, needed = self.balance, self.analysts[name], nothing(self.balance.total)
        for cost, reads in charges:
            scope = balance.place(cost, reads)
            balance, analyst = balance.after(cost, scope), analyst.charged(cost, scope)
            needed = add(needed, cost)
        if (needed.amount or needed.delta) and not covers(
            analyst.balance.total, analyst.balance.spent
        ):
            needed, left = balance.spoken(needed), balance.spoken(self.analysts[name].left)
            raise BudgetExceededError(
                f"This query needs {needed}, but only {left} of your allowance is left.\n"
                "Nothing was charged. Ask for no more than is left, or ask the curator for more.",
                needed,
                left,
            )

    @staticmethod
    def opened_by(event: Event) -> "State":
        total = loss_from_json(event["total"])
        balance = Balance(total, nothing(total), {}, event["most_partitions"], _promise(event))
        return State(event["declaration"], balance)

    def after(self, event: Event, text: str) -> "State":
        """Add one event, whose stored form is `text`."""
        state = replace(self, entries=self.entries + 1, head=checksum(self.head, text))
        balance = self.balance
        if (name := event.get("analyst")) is not None:
            none = nothing(balance.total)
            new = Analyst(Balance(none, none, {}, balance.most_partitions))
            analyst = self.analysts.get(name, new).after(event, state.entries)
            state = replace(state, analysts={**self.analysts, name: analyst})
            if event["action"] != "charge":
                return state
        match event["action"]:
            case "charge":
                scope = None if event["partitions"] is None else tuple(event["partitions"])
                balance = balance.after(loss_from_json(event["cost"]), scope)
                return replace(state, balance=balance, shares=self.shares + event["share"])
            case "raise total":
                total = loss_from_json(event["total"])
                return replace(
                    state, balance=replace(balance, total=total, promise=_promise(event))
                )
            case "add partitions":
                added = dict.fromkeys(event["partitions"], nothing(balance.total))
                partitions = {**added, **balance.partitions}
                return replace(state, balance=replace(balance, partitions=partitions))
            case "snapshot":
                return replace(
                    state,
                    snapshots=(*self.snapshots, (event["name"], state.entries)),
                    partial=(*self.partial, *[state.entries] * ("changed" in event)),
                )
            case "retract":
                return replace(
                    state, retracted={**self.retracted, str(event["entry"]): event["reason"]}
                )
            case "freeze":
                return replace(state, frozen=event["reason"])
            case "unfreeze":
                return replace(state, frozen=None)
            case "open" | "answer":
                return state
        raise ValueError(f"unknown action {event['action']!r}")

    def to_text(self) -> str:
        balance, analysts = self.balance, {n: x.to_json() for n, x in self.analysts.items()}
        return to_text(
            {
                "declaration": self.declaration,
                "total": loss_to_json(balance.total),
                "whole": loss_to_json(balance.whole),
                "partitions": {name: loss_to_json(x) for name, x in balance.partitions.items()},
                "most_partitions": balance.most_partitions,
                "entries": self.entries,
                "head": self.head,
                "shares": self.shares,
                "frozen": self.frozen,
                "snapshots": self.snapshots,
                "retracted": self.retracted,
                **({"promise": loss_to_json(balance.promise)} if balance.promise else {}),
                **({"partial": self.partial} if self.partial else {}),
                **({"analysts": analysts} if analysts else {}),
            }
        )

    @staticmethod
    @lru_cache(maxsize=4)
    def from_text(text: str) -> "State":
        """Every transaction reads it, and partitions tend to have spent alike."""
        stored, parsed = json.loads(text), cache(lambda *parts: loss_from_json([*parts]))
        balance = Balance(
            loss_from_json(stored["total"]),
            loss_from_json(stored["whole"]),
            {name: parsed(*loss) for name, loss in stored["partitions"].items()},
            stored["most_partitions"],
            _promise(stored),
        )

        def analyst(total: list[str], whole: list[str], parts: Any, *facts: Any) -> Analyst:
            spent = {name: parsed(*loss) for name, loss in parts.items()}
            own = Balance(parsed(*total), parsed(*whole), spent, balance.most_partitions)
            return Analyst(own, *facts)

        return State(
            stored["declaration"],
            balance,
            stored["entries"],
            stored["head"],
            stored["shares"],
            stored["frozen"],
            tuple((name, entry) for name, entry in stored["snapshots"]),
            stored["retracted"],
            tuple(stored.get("partial", ())),
            {name: analyst(*each) for name, each in stored.get("analysts", {}).items()},
        )
