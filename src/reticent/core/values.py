"""Charging for, and keeping, a release whose answer is plain data."""

import json
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.ledger.account import Request, Ticket
from reticent.postprocess.answers import value_from_bytes, value_to_bytes

Prepare: TypeAlias = Callable[[PrivacyLoss], tuple[PrivacyLoss, Callable[[], Any]]]
"""From a budget to the cost within it, and the function that then reads the data."""


def release_value(
    curator: Curator,
    asked: PrivacyLoss | None,
    prepare: Prepare,
    words: str,
    plan: str | None,
    fresh: bool,
) -> Any:
    return release_in_stages(curator, asked, prepare, words, plan, fresh)[0]


def release_in_stages(
    curator: Curator,
    asked: PrivacyLoss | None,
    prepare: Prepare,
    words: str,
    plan: str | None,
    fresh: bool,
    partitions: tuple[str, ...] | None = None,
    check: Callable[[PrivacyLoss], None] = lambda budget: None,
) -> tuple[Any, Ticket]:
    """As for a table: the charge comes before the data is read, and the answer is stored last.

    `check` refuses what it can, where data is about to be read.
    """
    curator.admit()
    account = curator.account
    plan = plan if account.database.durable else None
    ticket = None
    while ticket is None:
        budget, share = curator.budget_for(asked)
        cost, compute = prepare(budget)
        question = plan and curator.question(plan, cost if share is None else None)
        request = Request(
            cost, words, curator.snapshot, plan, question, partitions, share, bool(fresh)
        )
        ticket = account.find(request) if plan else None
        if ticket is None or ticket.answer is None:
            check(budget)
            curator.require_unchanged()
        ticket = ticket or account.charge(request)
    if ticket.answer is not None:
        return value_from_bytes(ticket.answer), ticket
    if ticket.cost != cost:
        # An interrupted release is finished within what it was charged.
        _, compute = prepare(ticket.cost)
    answer = compute()
    curator.require_unchanged()
    if not account.database.durable:
        return answer, ticket
    stored = account.store(ticket.entry, value_to_bytes(answer))
    return value_from_bytes(stored) if plan else answer, ticket


def plain_text(value: Any) -> str | None:
    """Text that is equal only for equal plain data, or None for anything else."""

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic | range):
            return encode(item.tolist() if hasattr(item, "tolist") else list(item))
        if isinstance(item, list | tuple):
            return [encode(each) for each in item]
        if isinstance(item, Mapping):
            return {"dict": sorted(json.dumps([encode(k), encode(v)]) for k, v in item.items())}
        if isinstance(item, Fraction | Decimal | bytes) or (
            isinstance(item, type) and item in (int, float, str, bool)
        ):
            return {"repr": repr(item)}
        if item is None or type(item) in (bool, int, float, str):
            return item
        raise TypeError

    try:
        return json.dumps({"version": 1, "value": encode(value)})
    except TypeError:
        return None
