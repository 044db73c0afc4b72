"""Cases for table queries. Each tests what the query is charged."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, get_args

import polars as pl

from reticent.auditing.assertions import neighbours
from reticent.auditing.catalogue.cases import Case
from reticent.auditing.catalogue.periods import period_cases
from reticent.auditing.subjects import Neighbours
from reticent.core.accounting.loss import PrivacyLoss, loss_of
from reticent.core.plan.declaration import PrivacyUnit
from reticent.core.plan.tables import JoinKind
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import Margin, unit_of
from reticent.frontends.context.formulas import PrivateExpr
from reticent.frontends.context.query import Query
from reticent.frontends.context.statistics import PrivateNamespace, corr, cov, length, ratio
from reticent.frontends.session.query_builder import QueryBuilder
from reticent.frontends.session.session import Session
from reticent.frontends.steps import DropExcess, DropNonUnique

_RUNS = 20_000
# A chosen bound takes a whole release for each run. Far fewer could show no violation at all.
_RUNS_WITH_CHOICES = 200

_EPSILON, _RHO = loss_of(epsilon=1), loss_of(rho=0.5)
# Large enough that sampling sees the keys that it excuses.
_DELTA = Fraction(1, 100)

_SCHEMA = {"id": int, "g": str, "x": float, "n": int}
_RANGE, _KEYS = (0, 10), ["a", "b", "c"]
_X, _N, _ID = (PrivateNamespace(pl.col(name)) for name in ("x", "n", "id"))
_COV = cov("x", "n", (_RANGE, _RANGE))
_MEDIAN = _X.median([0, 5, 10])
_OF_TWO = {
    "corr": corr("x", "n", (_RANGE, _RANGE)),
    "ratio": ratio("x", "n", (_RANGE, _RANGE)),
    "weighted mean": _X.mean(_RANGE, weights="n", weight_bounds=_RANGE),
    "weighted median": _X.median([0, 5, 10], weights="n", weight_bounds=_RANGE),
}


@dataclass(frozen=True)
class _Setting:
    """A query with no steps yet, and the neighbours under its unit."""

    name: str
    rows: Query
    pairs: list[Neighbours]

    def case(self, name: str, query: Query, runs: int = _RUNS) -> Case:
        return Case(f"{name}; {self.name}", query, self.pairs, None, runs, replayable=True)


def query_cases() -> list[Case]:
    cases: list[Case] = []
    for loss in (_EPSILON, _RHO):
        cases += [*_statistics(loss), *_replaced(loss), *_private_keys(loss), *_people(loss)]
        cases += [*_workloads(loss), sequence_case(loss)]
    cases += period_cases()
    return [*cases, *_gaussian_under_epsilon(), *_joins(_EPSILON), *_capped_joins(_EPSILON)]


def _setting(
    name: str, loss: PrivacyLoss, margins: list[Margin] | None = None, **declared: Any
) -> _Setting:
    unit = unit_of(**declared)
    assert isinstance(unit, PrivacyUnit)
    pairs = neighbours(_SCHEMA, unit, {"x": _RANGE, "n": _RANGE}, {"g": _KEYS}, margins)
    context = Context.compositor(pairs[0].first, unit, loss, split_evenly_over=1, margins=margins)
    return _Setting(f"{name}, {loss.measure}", context.query(), pairs)


def _by_key(rows: Query, *statistics: PrivateExpr) -> Query:
    return rows.group_by("g").agg(*statistics).with_keys(pl.DataFrame({"g": _KEYS}))


def _statistics(loss: PrivacyLoss) -> Iterator[Case]:
    added = _setting("added row", loss, contributions=1)
    for name, statistic in {
        "len": length(),
        "count": _X.count(),
        "null_count": _X.null_count(),
        "n_unique": _X.n_unique(),
        "sum": _X.sum(_RANGE),
        "integer sum": _N.sum(_RANGE),
        "mean": _X.mean(_RANGE),
        "var": _X.var(_RANGE),
        "std": _X.std(_RANGE),
        "cov": _COV,
        "median": _MEDIAN,
        "quantile": _N.quantile(0.75, bounds=_RANGE),
        "weighted sum": _X.sum(_RANGE, weights="n", weight_bounds=_RANGE),
        **_OF_TWO,
    }.items():
        yield added.case(name, added.rows.select(statistic))
    yield added.case("chosen bounds", added.rows.select(_N.sum("auto")), _RUNS_WITH_CHOICES)
    yield added.case("get_bounds", _get_bounds(added, loss), _RUNS // 10)
    several = _setting("3 added rows", loss, contributions=3)
    together = length(), _X.mean(_RANGE), _N.sum(_RANGE)
    yield several.case("len, mean and sum by key", _by_key(several.rows, *together))


def _get_bounds(setting: _Setting, loss: PrivacyLoss) -> Query:
    """Only a session asks for bounds, so take the plan that it would release."""
    session = Session.from_dataframe(loss, "data", setting.pairs[0].first)
    plan, _ = session._prepare(QueryBuilder("data").get_bounds("n"), loss)
    return replace(setting.rows, _curator=session._curator, _budget=loss, _aggregate=plan)


def _gaussian_under_epsilon() -> Iterator[Case]:
    """With a person in many groups, a delta buys Gaussian noise."""
    loss, places = replace(_EPSILON, delta=_DELTA), range(12)
    others = pl.DataFrame({"id": [i // 12 for i in range(480)], "place": [*places] * 40})
    pairs = [
        Neighbours(
            others, pl.concat([others, pl.DataFrame({"id": [-1] * 12, "place": spread})]), name
        )
        for name, spread in (("a person in every group", places), ("half new keys", range(6, 18)))
    ]
    context = Context.compositor(others, unit_of(identifier="id"), loss)
    setting = _Setting("identifier, epsilon and delta", context.query(loss), pairs)
    limited = setting.rows.truncate_num_groups(12, "place").truncate_per_group(1, "place")
    counted = limited.group_by("place").agg(length(signed=True))
    yield setting.case("Gaussian len by key", counted.with_keys({"place": places}))
    yield setting.case("Gaussian len by private key", counted)


def _replaced(loss: PrivacyLoss) -> Iterator[Case]:
    replaced = _setting("replaced row", loss, changes=1)
    yield replaced.case("mean", replaced.rows.select(_X.mean(_RANGE)))
    for name, statistic in {"cov": _COV, "median": _MEDIAN, **_OF_TWO}.items():
        yield replaced.case(name, replaced.rows.select(statistic))
    # The person's key follows their value, so the replacement moves between two groups.
    moving = replaced.rows.group_by(high=pl.col("x") > 5)
    yield replaced.case("len by key", moving.agg(length()))
    whole = _setting("public length", loss, [Margin(invariant="lengths")], contributions=1)
    yield whole.case("len and count", whole.rows.select(length(), _X.count()))
    yield whole.case("var", whole.rows.select(_X.var(_RANGE)))
    margin = Margin(["g"], invariant="lengths")
    groups = _setting("public group lengths", loss, [margin], contributions=1)
    yield groups.case("mean by key", groups.rows.group_by("g").agg(_X.mean(_RANGE)))


def _private_keys(loss: PrivacyLoss) -> Iterator[Case]:
    loss = replace(loss, delta=_DELTA)
    added = _setting("added row", loss, contributions=1)
    yield added.case("len by private key", added.rows.group_by("g").agg(length()))
    yield added.case("sum by private key", added.rows.group_by("g").agg(_X.sum(_RANGE)))
    replaced = _setting("replaced row", loss, changes=1)
    halves = replaced.rows.group_by(pl.col("n") // 6)
    yield replaced.case("len by private key", halves.agg(length()))
    person = _setting("identifier", loss, identifier="id")
    limited = person.rows.truncate_num_groups(2, "g").truncate_per_group(3, "g")
    yield person.case("truncated len by private key", limited.group_by("g").agg(length()))
    clipped = person.rows.clip_per_person(3).group_by("g")
    yield person.case("clipped len by private key", clipped.agg(length()))
    yield person.case("keys alone", person.rows.group_by("g").agg(), _RUNS_WITH_CHOICES)


def _people(loss: PrivacyLoss) -> Iterator[Case]:
    person = _setting("identifier", loss, identifier="id")
    rows = person.rows
    yield person.case("people", rows.select(_ID.n_unique()))
    yield person.case("truncated sum", rows.truncate_per_group(3).select(_X.sum(_RANGE)))
    limited = rows.truncate_num_groups(2, "g").truncate_per_group(3, "g")
    yield person.case("truncated mean by key", _by_key(limited, _X.mean(_RANGE)))
    yield person.case("truncated median by key", _by_key(limited, _MEDIAN))
    each = rows.group_by("id").agg(pl.col("x").sum())
    yield person.case("sum of per-person sums", each.select(_X.sum(_RANGE)))
    yield person.case("clipped sum by key", _by_key(rows.clip_per_person(20), _X.sum()))
    yield person.case("clipped mean by key", _by_key(rows.clip_per_person(3), _X.mean(_RANGE)))
    chosen = rows.clip_per_person().select(length())
    yield person.case("chosen norm", chosen, _RUNS_WITH_CHOICES)


def _workloads(loss: PrivacyLoss) -> Iterator[Case]:
    units: dict[str, dict[str, Any]] = {
        "added row": {"contributions": 1},
        "replaced row": {"changes": 1},
        "identifier": {"identifier": "id"},
    }
    for name, declared in units.items():
        setting = _setting(name, loss, **declared)
        rows = replace(setting.rows, _curator=replace(setting.rows._curator, allocation=None))
        rows = rows.truncate_per_group(2) if name == "identifier" else rows
        tables = {
            "by key": _by_key(rows, length(), _X.mean(_RANGE)),
            "filtered": _by_key(rows.filter(pl.col("n") > 5), length()),
            "total": rows.select(_N.sum(_RANGE)),
        }
        batch = Context(rows._curator).batch(tables, loss)
        title = f"tables that agree; {setting.name}"
        yield Case(title, batch, setting.pairs, None, _RUNS_WITH_CHOICES, replayable=True)


def sequence_case(loss: PrivacyLoss) -> Case:
    """Queries that draw on each other's measurements. The claim is what the ledger charged."""
    setting = _setting("added row", loss, contributions=1)

    def spend(data: pl.DataFrame) -> tuple[PrivacyLoss, list[object]]:
        keys: dict[str, Sequence[object]] = {"g": _KEYS, "n": [0, 10]}
        context = Context.compositor(data, unit_of(contributions=1), loss, keys=keys, reuse=True)
        shown: list[object] = []
        first, slight, ample = (context.query(share=share) for share in (0.1, 0.01, 0.2))
        for query in (
            first.group_by("g", "n").agg(length()),
            slight.filter(pl.col("n") == 10).group_by("g").agg(length()),
            ample.group_by("g").agg(length(), _X.mean(_RANGE)),
            first.select(_X.var(_RANGE)),
            ample.select(_X.var(_RANGE)),
        ):
            shown += [query.cost(), query.release().intervals().rows()]
        return context.current_privacy_loss(), shown

    pairs, title = setting.pairs[:4], f"a sequence with reuse; {setting.name}"
    return Case(title, spend, pairs, spend(pairs[0].first)[0], 0, replayable=True)


def _joins(loss: PrivacyLoss) -> Iterator[Case]:
    added = _setting("added row", loss, contributions=1)
    public = pl.DataFrame({"g": ["a", "a", "a", "b"], "place": [1, 2, 3, 4]})
    person = _setting("identifier", loss, identifier="id")
    small = person.rows.filter(pl.col("n") < 10).select("id")
    for how in get_args(JoinKind):
        joined = added.rows.join(public, on="g", how=how)
        yield added.case(f"public {how} join", joined.select(length()))
        joined = person.rows.join(small, on="id", how=how).truncate_per_group(3)
        yield person.case(f"{how} join on the identifier", joined.select(length()))


def _capped_joins(loss: PrivacyLoss) -> Iterator[Case]:
    """On each side, the person's row competes with another's for its key."""

    def tables(others: bool, person: bool) -> Mapping[str, pl.DataFrame]:
        rows = [(1, others), (2, others)]
        return {
            name: pl.DataFrame(rows + [(key, not others)] * person, ["k", name], orient="row")
            for key, name in enumerate(("left", "right"), start=1)
        }

    pairs = [
        Neighbours(tables(others, False), tables(others, True), f"a row that sorts {place}")
        for others, place in ((True, "first"), (False, "last"))
    ]
    context = Context.compositor(pairs[0].first, unit_of(contributions=1), loss)
    left, right = (context.query(epsilon=loss.amount, table=name) for name in ("left", "right"))
    setting = _Setting(f"added row, {loss.measure}", left, pairs)
    for cap in (DropExcess(1), DropNonUnique()):
        joined = left.join(right, on="k", truncation=(cap, cap))
        counts = joined.group_by("left", "right").agg(length(signed=True))
        yield setting.case(f"private join, {type(cap).__name__}", counts)


_SEARCH_RUNS = 5_000
_SEARCHED, _SEARCH_RANGE = PrivateNamespace(pl.col("x")), (0, 10)
_DECILES = [
    _SEARCHED.quantile(i / 10, bounds=_SEARCH_RANGE).alias(f"decile {i}") for i in range(1, 10)
]
# The first cut nearly always falls inside the tie at 5.
_OTHERS = [1.0, 2.5, 4.0, 6.0, 7.5, 9.0] * 5 + [5.0] * 40


def quantile_cases() -> list[Case]:
    return [case for loss in (loss_of(epsilon=1), loss_of(rho=0.5)) for case in _cases(loss)]


def _cases(loss: PrivacyLoss) -> Iterator[Case]:
    def case(name: str, pairs: list[Neighbours], median: bool = False, **declared: int) -> Case:
        unit = unit_of(contributions=declared.get("added"), changes=declared.get("replaced"))
        rows = Context.compositor(pairs[0].first, unit, loss).query(loss)
        statistics = [_SEARCHED.median(bounds=_SEARCH_RANGE)] if median else _DECILES
        query = rows.group_by("g").agg(*statistics).with_keys({"g": ["a", "b"]})
        return Case(f"{name}, {loss.measure}", query, pairs, None, _SEARCH_RUNS, replayable=True)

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
