"""Cases for quantiles that cut the rows, or that search a fine grid."""

from collections.abc import Iterator

import polars as pl

from reticent.accounting.loss import PrivacyLoss, loss_of
from reticent.auditing.catalogue.cases import Case
from reticent.auditing.subjects import Neighbours
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import unit_of
from reticent.frontends.context.statistics import PrivateNamespace

_RUNS = 5_000
_X, _RANGE = PrivateNamespace(pl.col("x")), (0, 10)
_DECILES = [_X.quantile(i / 10, bounds=_RANGE).alias(f"decile {i}") for i in range(1, 10)]
# The first cut nearly always falls inside the tie at 5.
_OTHERS = [1.0, 2.5, 4.0, 6.0, 7.5, 9.0] * 5 + [5.0] * 40


def quantile_cases() -> list[Case]:
    return [case for loss in (loss_of(epsilon=1), loss_of(rho=0.5)) for case in _cases(loss)]


def _cases(loss: PrivacyLoss) -> Iterator[Case]:
    def case(name: str, pairs: list[Neighbours], median: bool = False, **declared: int) -> Case:
        unit = unit_of(contributions=declared.get("added"), changes=declared.get("replaced"))
        rows = Context.compositor(pairs[0].first, unit, loss).query(loss)
        statistics = [_X.median(bounds=_RANGE)] if median else _DECILES
        query = rows.group_by("g").agg(*statistics).with_keys({"g": ["a", "b"]})
        return Case(f"{name}, {loss.measure}", query, pairs, None, _RUNS, replayable=True)

    places = {"at the lower bound": 0.0, "in a tie": 5.0, "between others": 6.7}

    def added(rows: int) -> list[Neighbours]:
        return [
            Neighbours(_table(), _table(*[("a", x)] * rows), f"a person {place}")
            for place, x in places.items()
        ]

    moved = [
        Neighbours(_table(("a", 10.0)), _table((key, x)), f"a row that ends {place} of {key}")
        for place, x in places.items()
        for key in "ab"
    ]
    yield case("median on a fine grid; added row", added(1), median=True, added=1)
    yield case("recursive deciles; 3 added rows", added(3), added=3)
    yield case("recursive deciles; replaced row", moved, replaced=1)


def _table(*person: tuple[str, float]) -> pl.DataFrame:
    rows = [*((key, x) for key in "ab" for x in _OTHERS), *person]
    return pl.DataFrame(rows, ["g", "x"], orient="row")
