"""Those who ask through the service: their tokens, their standing, and what they may spend."""

import hashlib
import secrets
from dataclasses import replace
from datetime import UTC, datetime

from reticent.core.accounting.loss import PrivacyLoss, covers
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.ledger.account import Book, read_label
from reticent.core.ledger.state import Analyst, State, loss_to_json


def admit(book: Book, name: str, allowance: PrivacyLoss | None, expires: datetime | None) -> str:
    """Give a new token, of which only a hash is kept. With no allowance, it is a curator's.

    A name that is admitted again keeps what it has spent, and its faults.
    """
    book.require_newest("An analyst")
    if (known := book.state.analysts.get(read_label(name, "name"))) and is_valid(known):
        raise InvalidInputError(
            f'"{name}" has a token already.\nRevoke it first to give a new one, or change only '
            "the allowance with: reticent analyst allow"
        )
    token = f"reticent_{secrets.token_hex(24)}"
    book.append(
        "add analyst",
        analyst=name,
        allowance=allowance and _checked(book.state, allowance),
        token=hashed(token),
        expires=expires and expires.astimezone(UTC).isoformat(timespec="seconds"),
    )
    return token


def allow(book: Book, name: str, allowance: PrivacyLoss) -> None:
    if not covers(allowance, spent := named(book.state, name).balance.spent):
        raise InvalidInputError(
            f'"{name}" has already spent {book.state.balance.spoken(spent)}.\n'
            "Allow at least that, or revoke their token."
        )
    book.append("allow analyst", analyst=name, allowance=_checked(book.state, allowance))


def named(state: State, name: str) -> Analyst:
    if name not in state.analysts:
        raise InvalidInputError(
            f'There is no analyst "{name}".\nUse one of {quoted(state.analysts)}.'
        )
    return state.analysts[name]


def holder_of(state: State, digest: str) -> str | None:
    found = (name for name, x in state.analysts.items() if secrets.compare_digest(x.token, digest))
    return next((name for name in found if is_valid(state.analysts[name])), None)


def is_valid(analyst: Analyst) -> bool:
    ends = analyst.expires and datetime.fromisoformat(analyst.expires)
    return bool(analyst.token) and not (ends and ends <= datetime.now(UTC))


def left_to(state: State, name: str) -> PrivacyLoss:
    """Of their allowance or of the total, whichever is less."""
    own, shared = state.analysts[name].left, state.balance.remaining
    return replace(own, amount=min(own.amount, shared.amount), delta=min(own.delta, shared.delta))


def _checked(state: State, allowance: PrivacyLoss) -> list[str]:
    balance = state.balance
    is_alike = allowance.measure == balance.total.measure
    if not (is_alike and allowance.amount and covers(balance.total, allowance)):
        raise InvalidInputError(
            f"An allowance must be above 0, and within the total of {balance.stated}.\n"
            "Give a smaller one, such as a share of 0.2."
        )
    return loss_to_json(allowance)


def hashed(token: str) -> str:
    """A token is too long to guess, so a quick hash keeps it safe. MySQL's logins need this one."""
    return hashlib.sha1(hashlib.sha1(token.encode(errors="replace")).digest()).hexdigest()
