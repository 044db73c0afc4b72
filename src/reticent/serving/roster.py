"""A dataset's analysts as its ledger has them. Nothing here reads a row."""

import os
from datetime import datetime
from fractions import Fraction
from typing import Any

from reticent.core.accounting.loss import GaussianTotal, PrivacyLoss, in_terms_of, loss_of
from reticent.core.accounting.shares import kept
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, rational
from reticent.core.ledger import analysts
from reticent.core.ledger.account import Account, Book, rests_on_of
from reticent.core.ledger.state import Analyst, State, loss_from_json
from reticent.core.warden import Withholding
from reticent.frontends.datasets import Dataset
from reticent.frontends.declared import Service
from reticent.serving.wire import figures_of


class Roster:
    """A dataset that is not yet in its ledger is created there."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        dataset = Dataset(path)
        self.name, self.settings = dataset.declared.name, dataset.declared.service or Service()
        ledger = dataset.ledger()
        self._account: Account = ledger._account if ledger else dataset.open_as_curator().account

    def add(self, name: str, allowance: PrivacyLoss | None, expires: datetime | None) -> str:
        with self._account.book(write=True) as book:
            return analysts.admit(book, name, allowance, expires)

    def allow(self, name: str, allowance: PrivacyLoss) -> None:
        with self._account.book(write=True) as book:
            analysts.allow(book, name, allowance)

    def revoke(self, name: str) -> None:
        self._record("revoke analyst", name)

    def resume(self, name: str) -> None:
        self._record("resume analyst", name)

    def record_fault(self, name: str, cause: str) -> None:
        account = Withholding(self._account.database, self.name, name)
        account.record_fault(cause, self.settings.most_faults)

    def _record(self, action: str, name: str) -> None:
        with self._account.book(write=True) as book:
            analysts.named(book.state, name)
            book.append(action, analyst=name)

    def allowance(
        self, share: Number | None, epsilon: Number | None, rho: Number | None, delta: Number | None
    ) -> PrivacyLoss:
        """Unless a delta is given, it has the same part of that as of the rest.

        Under a Gaussian total, an epsilon is read as that total's is, and so at its delta.
        """
        balance = self._account.balance()
        total = balance.total
        if sum(each is not None for each in (share, epsilon, rho)) != 1:
            raise InvalidInputError(
                "An allowance is one of a share, an epsilon and a rho.\nPass, say, --share 0.2."
            )
        if share is not None:
            amount = total.amount * max(rational(share, "share"), Fraction(0))
        elif isinstance(balance.stated, GaussianTotal) and epsilon is not None:
            amount = kept(loss_of(epsilon, balance.stated.delta, composition="gaussian")).amount
        else:
            amount = in_terms_of(total, loss_of(epsilon, rho=rho)).amount
        part = total.delta * amount / (total.amount or 1)
        return PrivacyLoss(
            total.measure, amount, part if delta is None else loss_of(1, delta).delta
        )

    def standing(self) -> "Standing":
        return Standing(self._account.state())

    def history(self, name: str, before: int | None, limit: int) -> list[dict[str, Any]] | None:
        """Their charges, newest first. None where `before` is not one of theirs."""
        found: list[dict[str, Any]] = []
        with self._account.book() as book:
            entry = book.state.analysts[name].last
            if before is not None:
                if not _is_theirs(book, name, before):
                    return None
                entry = (book.event(before) or {})["previous"]
            while entry and len(found) < limit:
                found.append(_charge(book, entry))
                entry = (book.event(entry) or {})["previous"]
        return found

    def entry(self, name: str, entry: int) -> dict[str, Any] | None:
        with self._account.book() as book:
            return _charge(book, entry) if _is_theirs(book, name, entry) else None


def _is_theirs(book: Book, name: str, entry: int) -> bool:
    event = book.event(entry) or {}
    return event.get("action") == "charge" and event.get("analyst") == name


def _charge(book: Book, entry: int) -> dict[str, Any]:
    event, state = book.event(entry) or {}, book.state
    is_retracted = any(str(each) in state.retracted for each in (entry, *rests_on_of(event)))
    return {
        "entry": entry,
        "time": event["time"],
        "query": event["query"],
        "request": event["asked"],
        "cost": figures_of(loss_from_json(event["cost"]), state.balance),
        "status": "retracted" if is_retracted else _STATUS[book.has_answer(entry)],
    }


_STATUS = {True: "answer stored", False: "no answer stored"}


class Standing:
    """The ledger at one moment."""

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def epoch(self) -> object:
        """While this is the same, so is the stored answer to any request."""
        state = self._state
        return len(state.snapshots), len(state.retracted), state.frozen, state.balance.total

    def holder_of(self, digest: str) -> str | None:
        return analysts.holder_of(self._state, digest)

    def digest_of(self, name: str) -> str | None:
        """The hash of their token, while that is good."""
        found = self._state.analysts.get(name)
        return found.token if found and analysts.is_valid(found) else None

    def is_curator(self, name: str) -> bool:
        return self._state.analysts[name].is_curator

    def require_standing(self, name: str) -> None:
        self._state.require_standing(name)

    def left_to(self, name: str) -> dict[str, Any]:
        return figures_of(analysts.left_to(self._state, name), self._state.balance)

    def budget_of(self, name: str) -> dict[str, Any]:
        analyst, balance = analysts.named(self._state, name), self._state.balance
        return {
            "analyst": name,
            "status": _status(analyst),
            "expires": analyst.expires,
            "faults": analyst.faults,
            "frozen": self._state.frozen,
            "allowance": figures_of(analyst.balance.total, balance),
            "spent": figures_of(analyst.balance.spent, balance),
            "left": self.left_to(name),
        }

    def spending(self) -> dict[str, Any]:
        """For the curator."""
        balance = self._state.balance
        return {
            "total": {**figures_of(balance.total, balance), "words": str(balance.stated)},
            "spent": figures_of(balance.spent, balance),
            "left": figures_of(balance.remaining, balance),
            "frozen": self._state.frozen,
            "analysts": [self.budget_of(name) for name in sorted(self._state.analysts)],
        }


def _status(analyst: Analyst) -> str:
    if not analysts.is_valid(analyst):
        return "expired" if analyst.token else "revoked"
    return "curator" if analyst.is_curator else "suspended" if analyst.is_suspended else "active"
