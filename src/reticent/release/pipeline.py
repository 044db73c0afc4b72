"""The one way from a plan to a published answer."""

from collections.abc import Sequence

from reticent.accounting.loss import PrivacyLoss
from reticent.analysis.aggregates import Shape, analyse
from reticent.analysis.partitions import partitions_read
from reticent.base.partitions import names_of
from reticent.ledger.account import Request, Ticket
from reticent.plan.canonical import to_json
from reticent.plan.tables import Aggregate
from reticent.plan.wording import in_words
from reticent.release.answer import add_noise, rehearse
from reticent.release.calibration import calibrate
from reticent.release.curator import Curator
from reticent.release.result import Release
from reticent.release.shown import Shown
from reticent.release.stored import from_bytes, to_bytes


def release(
    curator: Curator, query: Aggregate, budget: PrivacyLoss | None, fresh: bool = False
) -> Release:
    """Refusals come before the charge, private rows after it, and the answer is stored last."""
    shape, private = analyse(query, curator.catalog), curator.admit()
    ticket = None
    while ticket is None:
        request, earlier = _prepare(curator, query, shape, budget, fresh)
        ticket = earlier or curator.account.charge(request)
    return _answer(curator, shape, ticket, private)


def release_all(
    curator: Curator, queries: Sequence[tuple[Aggregate, PrivacyLoss]], fresh: bool = False
) -> list[Release]:
    """The same for several queries, which are charged all at once or not at all."""
    shapes, private = [analyse(query, curator.catalog) for query, _ in queries], curator.admit()
    requests = [
        _prepare(curator, query, shape, budget, fresh)[0]
        for (query, budget), shape in zip(queries, shapes, strict=True)
    ]
    tickets = curator.account.charge_all(requests)
    return [_answer(curator, *each, private) for each in zip(shapes, tickets, strict=True)]


def _prepare(
    curator: Curator, query: Aggregate, shape: Shape, asked: PrivacyLoss | None, fresh: bool
) -> tuple[Request, Ticket | None]:
    """What to charge, and any earlier charge that already covers it."""
    plan = to_json(query, len(curator.catalog) == 1) if curator.account.database.durable else None
    budget, share = curator.budget_for(asked)
    calibration = calibrate(shape, budget)
    request = Request(
        calibration.cost,
        in_words(query),
        curator.snapshot,
        plan,
        plan and curator.question(plan, calibration.cost if share is None else None),
        _partitions(curator, query),
        share,
        bool(fresh),
    )
    earlier = curator.account.find(request) if plan else None
    if earlier is None:
        curator.engine.check(shape.query, shape.keys.schema, shape.person)
        curator.require_unchanged()
        rehearse(calibration)
    return request, earlier


def _answer(curator: Curator, shape: Shape, ticket: Ticket, private: bool) -> Release:
    if ticket.answer is None:
        reading = curator.engine.read(shape.query, shape.keys.schema, shape.person)
        answer = add_noise(calibrate(shape, ticket.cost), reading)
        curator.require_unchanged()
        if curator.account.database.durable:
            answer = from_bytes(curator.account.store(ticket.entry, to_bytes(answer)))
    else:
        answer = from_bytes(ticket.answer)
    return Release(Shown(answer), ticket.cost, curator.protects, private, (ticket.entry,))


def _partitions(curator: Curator, query: Aggregate) -> tuple[str, ...] | None:
    declared = curator.partitions
    values = declared and partitions_read(query.table, declared.column, curator.catalog)
    return names_of(declared, values) if declared and values else None
