"""Which way a query takes under reuse. The choice rests on public facts and released answers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, require_usable
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, LedgerError
from reticent.core.ledger.state import checksum, to_text
from reticent.core.plan.codec import to_json
from reticent.core.release import requests_for
from reticent.frontends.frame import Hints
from reticent.frontends.reuse import queries, tables
from reticent.frontends.reuse.routes import Aim, Route
from reticent.frontends.workloads.members import Asked, NotATable
from reticent.postprocess.answers import ESTIMATOR, Answers
from reticent.postprocess.forecast import summary_of
from reticent.postprocess.joint.strategy import ALPHA
from reticent.postprocess.shown import Shown

# Residuals serve later queries too, so they may cost this much more, or have this much more error.
_MORE_COST, _MORE_ERROR = 1.5, 1.1


def can_reuse(curator: Curator, asked: Asked) -> bool:
    """A plan that holds a callable has no name under which to keep anything."""
    return curator.reuse and not asked.rolled and to_json(asked.query) is not None


def buying(
    curator: Curator,
    hints: Hints,
    asked: Asked,
    wanted: PrivacyLoss | Aim,
    ordinary: Callable[[], Route],
    fresh: bool,
) -> Route:
    """Its answer is filed as the `ordinary` one would be, so it is free with reuse or without."""
    if not isinstance(wanted, Aim):
        require_usable(wanted)
    try:
        usual = ordinary()
        question = requests_for(curator, usual.jobs)[0].question
    except InvalidInputError:
        # It may be answerable only with the keys or the bounds that were remembered.
        aim = [str(part) for part in vars(wanted).values()]
        usual, question = None, checksum(to_text([curator.snapshot, to_json(asked.query), aim]))
    alone = partial(queries.buying, curator, hints, asked.query, wanted, question, fresh)
    try:
        table = tables.buying(curator, hints, asked, wanted, question, fresh)
    except InvalidInputError as error:
        if asked.wording.sets is not None:
            raise
        is_reason = isinstance(error, NotATable)
        return alone(str(error) if is_reason else "as a table it is too large, or has no limit")
    if asked.wording.sets is not None:
        return table
    is_sharp = isinstance(wanted, Aim) or usual is None or _is_as_sharp(table, usual)
    if is_sharp and not table.cost:
        return table
    other = alone("by itself it has less error at the same cost")
    return table if is_sharp and table.cost <= _MORE_COST * other.cost else other


def _is_as_sharp(table: Route, usual: Route) -> bool:
    pairs = zip(table.summary(ALPHA)["accuracy"], usual.summary(ALPHA)["accuracy"], strict=False)
    return all(ours <= _MORE_ERROR * theirs + 0.5 for ours, theirs in pairs)


def stored(curator: Curator, hints: Hints, asked: Asked) -> Route | None:
    """The most accurate answer that needs no new measurement, if there is one."""
    found = []
    with suppress(InvalidInputError):
        found.append(tables.stored(curator, hints, asked))
    if asked.wording.sets is None:
        found.append(queries.stored(curator, hints, asked.query))
    return min(
        filter(None, found), key=lambda x: x.summary(ALPHA)["accuracy"].to_list(), default=None
    )


def described(curator: Curator, route: Route, alpha: float | None) -> pl.DataFrame:
    """Its summary and its path, or those of the stored answer that a release would give."""
    with suppress(LedgerError):
        tickets = [x.plan and curator.account.find(x) for x in requests_for(curator, route.jobs)]
        if len(tickets) == 1 and tickets[0] and tickets[0].answer:
            answer = ESTIMATOR.from_bytes(tickets[0].answer)
            shown = Shown(answer.answers[0] if isinstance(answer, Answers) else answer)
            summary = partial(summary_of, shown)
            route = replace(route, summary=summary, path="its stored answer, for free")
    return route.summary(alpha).with_columns(path=pl.lit(route.path))


def offer(route: Route) -> str:
    """Words for a refusal, on the answer that is to be had for nothing."""
    errors = route.summary(ALPHA).select("column", "aggregate", "accuracy").rows()
    within = ", ".join(
        f'"{name}" within {accuracy:.3g}{" ÷ " * bool(size)}{size}'
        for name, aggregate, accuracy in errors
        for size in [aggregate.partition(" × ")[2]]
    )
    return f" With spend=False, what is stored gives {within or 'its keys'} at 95%, for free."
