"""Cases for periods and running totals. Each replays whole releases on a dataset in memory."""

from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import Any

import polars as pl

from reticent.auditing.catalogue.cases import Case
from reticent.auditing.subjects import Neighbours
from reticent.core.accounting.loss import PrivacyLoss, loss_of
from reticent.core.plan.declaration import Partitions
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import unit_of
from reticent.frontends.context.statistics import PrivateNamespace, length

_DAYS = [date(2024, 1, day) for day in range(1, 5)]
_X, _ID = PrivateNamespace(pl.col("x")), PrivateNamespace(pl.col("id"))
_Ask = Callable[[Context, PrivacyLoss], Any]


def _table(*rows: tuple[int, float]) -> pl.DataFrame:
    """Another person's rows on each day, and these of one person, by day and value."""
    others = [(0, day, 3.0) for day in _DAYS]
    own = [(1, _DAYS[day], x) for day, x in rows]
    return pl.DataFrame([*others, *own], {"id": int, "day": pl.Date, "x": float}, orient="row")


def _running(context: Context, loss: PrivacyLoss, limit: int | None = None, **start: Any) -> Any:
    rows = context.query(loss).truncate_per_group(limit) if limit else context.query(loss)
    return rows.select(length(), _X.sum((-9, 9))).running_total(by="day", horizon=4, **start)


def _by_day(context: Context, loss: PrivacyLoss) -> Any:
    return context.query(loss).truncate_per_group(2).group_by("day").agg(_X.sum((-9, 9)))


def _first_visits(context: Context, loss: PrivacyLoss) -> Any:
    first = context.query(loss).group_by("id").agg(pl.col("x").first())
    return first.select(_X.sum((-9, 9)))


def _people(context: Context, loss: PrivacyLoss) -> Any:
    return context.query(loss).select(_ID.n_unique())


def _case(
    name: str, ask: _Ask, loss: PrivacyLoss, pairs: list[Neighbours], unit: Any, **options: Any
) -> Case:
    def mechanism(rows: pl.DataFrame) -> list[tuple[Any, ...]]:
        # With reuse, answers are kept, and so a running total goes period by period.
        context = Context.compositor(rows, unit, loss, **options)
        found: list[tuple[Any, ...]] = ask(context, loss).release().collect().rows()
        return found

    return Case(f"{name}; {loss}", mechanism, pairs, loss, runs=0, replayable=True)


def period_cases() -> Iterator[Case]:
    daily, every = unit_of(identifier="id", per="day"), partial(Partitions, "day", every="day")
    one_day = [
        Neighbours(_table(), _table((0, 9), (0, 9), (0, 9)), "a person's only day"),
        Neighbours(_table((1, -9)), _table((0, 9), (0, 9), (1, -9)), "the first of two days"),
    ]
    two_days = [Neighbours(_table(), _table((0, 9), (1, 9)), "a person in two days")]
    limited = partial(_running, limit=2)
    for loss in loss_of(epsilon=1), loss_of(rho=0.5):
        in_a_day = partial(_case, loss=loss, pairs=one_day, unit=daily, partitions=every())
        across = partial(_case, loss=loss, pairs=two_days)
        yield in_a_day("a sum by day, per day", _by_day)
        yield in_a_day("each person's first value, per day", _first_visits)
        yield in_a_day("distinct people of several days, per day", _people)
        yield in_a_day("a running total day by day, per day", limited, reuse=True)
        yield across(
            "a running total day by day, of a person in two days",
            partial(_running, limit=1),
            unit=unit_of(identifier="id"),
            partitions=every(most_per_person=2),
            reuse=True,
        )
        at_once = partial(_running, start=_DAYS[0])
        yield across("a running total at once", at_once, unit=unit_of(contributions=2))
