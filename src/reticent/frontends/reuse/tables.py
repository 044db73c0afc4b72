"""Counts, sums and means by listed keys, from stored residuals.

A query can be written as a workload in a few ways. As a slice of whole tables it shares residuals
with the most other queries. With its filters in place it may cost less, or be paid by partitions.
"""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.jobs import partitions_of
from reticent.core.ledger.state import checksum, to_text
from reticent.core.plan.codec import to_json
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.tables import Table, TruncateRows
from reticent.frontends.frame import Hints
from reticent.frontends.reuse.routes import Aim, Route
from reticent.frontends.workloads.joint import Joint, Sharing
from reticent.frontends.workloads.members import Asked, Member, NotATable, peeled
from reticent.postprocess.answers import errors
from reticent.postprocess.forecast import summary_of

# A way that shares less is taken only if it saves more than this.
_WORTH_SHARING = Fraction(102, 100)
_NOTHING = PrivacyLoss("epsilon", Fraction(0))
_OWN_LIMITS = "residuals would limit a person's rows in another way"


def buying(
    curator: Curator,
    hints: Hints,
    asked: Asked,
    budget: PrivacyLoss | Aim,
    question: str | None,
    fresh: bool,
) -> Route:
    """The cheapest way to the accuracy of the budget. This raises if the query is no table."""
    if isinstance(budget, Aim):
        asked = budget.of(asked)
    best: tuple[Fraction, Joint, PrivacyLoss] | None = None
    for joint, must_be_free in _ways(curator, hints, asked, fresh):
        if isinstance(budget, Aim):
            loss = joint.least(replace(budget.like(curator), delta=Fraction(0))) or _NOTHING
        else:
            loss = budget
        cost = joint.cost(loss).amount
        if not (must_be_free and cost) and (best is None or cost * _WORTH_SHARING < best[0]):
            best = cost, joint, loss
        if not cost:
            break
    if best is None:
        if asked.wording.sets is None:
            raise NotATable(_OWN_LIMITS)
        joint = Joint(curator, hints, [Member(asked, curator.catalog, in_batch=False)])
        own = joint.least(budget.like(curator)) if isinstance(budget, Aim) else budget
        return _route(joint, own or _NOTHING, None, f"ordinary: {_OWN_LIMITS}")
    cost, joint, loss = best
    if not cost:
        path = "stored residuals, for free"
    elif cost < loss.amount:
        path = "stored residuals, and new ones for what they lack"
    else:
        path = "new residuals, which are stored"
    return replace(_route(joint, loss, question, path), cost=cost)


def stored(curator: Curator, hints: Hints, asked: Asked) -> Route | None:
    """The most accurate answer from what is held, if every residual of some way is."""
    ways = [
        (errors(joint.rehearse(_NOTHING)[0]._shown.answer), joint, entries)
        for joint, _ in _ways(curator, hints, asked, fresh=False)
        if (entries := joint.held_by())
    ]
    if not ways:
        return None
    _, joint, entries = min(ways, key=lambda way: way[0])
    # A member's text leaves out the name of its table, and one entry may hold several tables.
    question = checksum(to_text(["stored", curator.snapshot, to_json(joint.question), entries]))
    return _route(joint, _NOTHING, question, "stored residuals alone")


def _route(joint: Joint, budget: PrivacyLoss, question: str | None, path: str) -> Route:
    return Route(
        [joint.job(budget, question)],
        lambda paid: joint.releases(paid[0])[0],
        lambda alpha: summary_of(joint.rehearse(budget)[0]._shown, alpha),
        path,
    )


def _ways(
    curator: Curator, hints: Hints, asked: Asked, fresh: bool
) -> Iterator[tuple[Joint, bool]]:
    """Each way, and whether it would charge partitions that the query does not read."""
    member, seen = Member(asked, curator.catalog, in_batch=False), []
    is_partitioned = partitions_of(curator, asked.wording.rows or asked.query.table) is not None
    for sharing in [Sharing.ALL, *[Sharing.WITHIN_PARTITIONS] * is_partitioned, Sharing.KEYS]:
        try:
            joint = Joint(curator, hints, [member], sharing=sharing, fresh=fresh)
        except InvalidInputError:
            if sharing is Sharing.KEYS:
                raise
            continue  # As a slice, it is too large.
        is_whole = is_partitioned and partitions_of(curator, joint.question.table) is None
        if is_whole and curator.scope:
            continue  # Other partitions have changed since the snapshot that it is filed under.
        if joint.question not in seen and _keeps_same_rows(curator, hints, member, joint):
            seen.append(joint.question)
            yield joint, is_whole


def _keeps_same_rows(curator: Curator, hints: Hints, member: Member, joint: Joint) -> bool:
    """Whether a person is limited as they would be without reuse. If not, it is another question.

    SQL fits the declaration's limits to each query, where a workload has one limit for all tables.
    """
    asked = member.asked
    if asked.wording.rows is None:
        return True
    if asked.wording.sets is not None:
        own = Joint(curator, hints, [member]).question.table
    elif asked.query.clip:
        return False
    else:
        own = asked.query.table
    return _limit(own, curator.catalog) == _limit(joint.question.table, curator.catalog)


def _limit(table: Table, catalog: Catalog) -> object:
    """A limit on all of a person's rows, and the rows that it draws from, however they are put."""
    if not isinstance(table, TruncateRows) or table.by:
        return to_json(table)
    base, tests, _ = peeled(table.table, catalog)
    return table.limit, table.keep, to_json(base), set(map(to_json, tests))
