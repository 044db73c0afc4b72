"""The one way from a plan to a published answer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.calibration import Calibration, calibrate
from reticent.core.curator import Curator
from reticent.core.ledger.account import Request, Ticket
from reticent.core.ledger.state import loss_to_json, to_text
from reticent.core.plan.codec import to_json
from reticent.core.plan.declaration import names_of
from reticent.core.plan.tables import Aggregate, Table
from reticent.core.stability.partitions import partitions_read
from reticent.core.stability.queries import Shape, analyse
from reticent.core.stages import Answer, add_noise, rehearse
from reticent.postprocess.answers import from_bytes, to_bytes
from reticent.postprocess.notes import limits_of
from reticent.postprocess.result import Release
from reticent.postprocess.shown import Shown
from reticent.postprocess.wording import in_words

_Answers = TypeVar("_Answers", Answer, list[Answer])


def release(
    curator: Curator, query: Aggregate, budget: PrivacyLoss | None, fresh: bool = False
) -> Release:
    """Refusals come before the charge, private rows after it, and the answer is stored last."""
    shape, private = analyse(query, curator.catalog), curator.admit()
    ticket = None
    while ticket is None:
        request, calibration = _request(curator, query, shape, budget, fresh)
        ticket = _earlier(curator, request, [calibration]) or curator.account.charge(request)
    return _finish(curator, calibration, ticket, private)


def release_all(
    curator: Curator, queries: Sequence[tuple[Aggregate, PrivacyLoss]], fresh: bool = False
) -> list[Release]:
    """The same for several queries, which are charged all at once or not at all."""
    private = curator.admit()
    prepared = [_request(curator, q, analyse(q, curator.catalog), b, fresh) for q, b in queries]
    for request, calibration in prepared:
        _earlier(curator, request, [calibration])
    tickets = curator.account.charge_all([request for request, _ in prepared])
    pairs = zip(prepared, tickets, strict=True)
    return [_finish(curator, calibration, ticket, private) for (_, calibration), ticket in pairs]


def release_as_one(
    curator: Curator,
    queries: Sequence[tuple[Aggregate, PrivacyLoss]],
    cost: PrivacyLoss,
    fresh: bool = False,
) -> list[Release]:
    """The same for queries whose shares cost `cost` together.

    No part of that cost belongs to one of them, so they have one charge and one stored answer.
    """
    private = curator.admit()
    calibrations = [calibrate(analyse(query, curator.catalog), share) for query, share in queries]
    request = _joint_request(curator, queries, cost, fresh)
    ticket = _earlier(curator, request, calibrations) or curator.account.charge_all([request])[0]
    answers = _stored(curator, ticket, lambda: [_draw(curator, each) for each in calibrations])
    pairs = zip(calibrations, answers, strict=True)
    return [_shown(curator, each.shape, answer, ticket, private) for each, answer in pairs]


def is_paid(
    curator: Curator, queries: Sequence[tuple[Aggregate, PrivacyLoss]], cost: PrivacyLoss | None
) -> bool:
    """Whether earlier charges cover `release_all` or, given their `cost`, `release_as_one`."""
    if cost is not None:
        return bool(curator.account.find(_joint_request(curator, queries, cost, False)))
    prepared = (_request(curator, q, analyse(q, curator.catalog), b, False) for q, b in queries)
    return all(curator.account.find(request) for request, _ in prepared)


def _joint_request(
    curator: Curator,
    queries: Sequence[tuple[Aggregate, PrivacyLoss]],
    cost: PrivacyLoss,
    fresh: bool,
) -> Request:
    plans = [_plan(curator, query) for query, _ in queries]
    # As parts of the whole, which do not depend on how an epsilon is converted to rho.
    whole = sum(share.amount for _, share in queries)
    shares = [loss_to_json(replace(share, amount=share.amount / whole)) for _, share in queries]
    plan = to_text(list(zip(plans, shares, strict=True))) if all(plans) else None
    words = f"{len(queries)} queries together: " + "; ".join(in_words(q) for q, _ in queries[:5])
    question = plan and curator.question(plan, cost)
    return Request(cost, words, curator.snapshot, plan, question, fresh=bool(fresh))


def _request(
    curator: Curator, query: Aggregate, shape: Shape, asked: PrivacyLoss | None, fresh: bool
) -> tuple[Request, Calibration]:
    plan = _plan(curator, query)
    budget, share = curator.budget_for(asked)
    calibration = calibrate(shape, budget)
    request = Request(
        calibration.cost,
        in_words(query),
        curator.snapshot,
        plan,
        plan and curator.question(plan, calibration.cost if share is None else None),
        partitions_of(curator, query.table),
        share,
        bool(fresh),
    )
    return request, calibration


def _plan(curator: Curator, query: Aggregate) -> str | None:
    return to_json(query, len(curator.catalog) == 1) if curator.account.database.durable else None


def _earlier(curator: Curator, request: Request, parts: Sequence[Calibration]) -> Ticket | None:
    """Any charge that already covers a request. If rows must be read, it refuses what it can."""
    ticket = curator.account.find(request) if request.plan else None
    if ticket and ticket.answer is not None:
        return ticket
    for part in parts:
        curator.engine.try_out(part.shape.query, curator.catalog)
        curator.engine.check(part.shape.query, part.shape.keys.schema, part.shape.person)
        rehearse(part)
    curator.require_unchanged()
    return ticket


def _finish(curator: Curator, calibration: Calibration, ticket: Ticket, private: bool) -> Release:
    """An earlier charge may have been another share of a split budget, and it sets the noise."""
    if ticket.answer is None and ticket.cost != calibration.cost:
        calibration = calibrate(calibration.shape, ticket.cost)
    answer = _stored(curator, ticket, lambda: _draw(curator, calibration))
    return _shown(curator, calibration.shape, answer, ticket, private)


def _draw(curator: Curator, calibration: Calibration) -> Answer:
    shape = calibration.shape
    return add_noise(calibration, curator.engine.read(shape.query, shape.keys.schema, shape.person))


def _stored(curator: Curator, ticket: Ticket, draw: Callable[[], _Answers]) -> _Answers:
    """The first answer that was stored for a charge, which is drawn now if there is none."""
    stored = ticket.answer
    if stored is None:
        drawn = draw()
        curator.require_unchanged()
        if not curator.account.database.durable:
            return drawn
        stored = curator.account.store(ticket.entry, to_bytes(drawn))
    return cast(_Answers, from_bytes(stored))


def _shown(
    curator: Curator, shape: Shape, answer: Answer, ticket: Ticket, private: bool
) -> Release:
    shown = Shown(answer, limits=limits_of(shape.query, curator.catalog, answer))
    return Release(shown, ticket.cost, curator.protects, private, (ticket.entry,))


def partitions_of(curator: Curator, table: Table) -> tuple[str, ...] | None:
    declared = curator.partitions
    values = declared and partitions_read(table, declared.column, curator.catalog)
    return names_of(declared, values) if declared and values else None
