"""Cases for contingency tables and fitted models."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from reticent.auditing.catalogue.cases import Case
from reticent.auditing.subjects import Neighbours
from reticent.core.accounting.loss import PrivacyLoss, loss_of
from reticent.core.contingency import Candidate, Marginals
from reticent.core.exact import Floats
from reticent.core.meter import Meter, Price
from reticent.core.release import release
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.stages import Stages
from reticent.framework.fitting import covariance, least_squares, log_odds
from reticent.framework.fitting.cells import read_box
from reticent.framework.fitting.row_sums import RowBudget
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import unit_of
from reticent.models.design import AIM, MST, Algorithm, Count, Fixed
from reticent.models.storing import from_plain

# A whole release is too slow to sample, so it rests on the replay. Its two steps are sampled.
_RUNS, _RUNS_OF_A_STEP = 2, 3000
_KEYS = {"a": [0, 1], "b": [0, 1], "c": [0, 1]}
_OTHERS = [(i, i % 2, i % 2, i // 2 % 2) for i in range(2000)]
_FIXED = Fixed(queries=[Count(("a", "b")), Count(("b", "c"), weight=2)])


def contingency_cases() -> list[Case]:
    losses = loss_of(epsilon=1), loss_of(rho=0.5)
    cases = [case for loss in losses for case in (*_steps(loss), *_tables(loss))]
    loss, added = loss_of(1, Fraction(1, 10**4)), [_pair([], [(-1, 0, 1, 1)])]
    for algorithm in (AIM(), _FIXED):
        mechanism = surveyed(algorithm, loss, {"a": [0, 1]}, contributions=1)
        name = f"{type(algorithm).__name__} with private categories; added row, epsilon and delta"
        cases.append(Case(name, mechanism, added, loss, _RUNS, replayable=True))
    return cases


def surveyed(
    algorithm: Algorithm, loss: PrivacyLoss, keys: dict[str, list[int]], **unit: Any
) -> Callable[[pl.DataFrame], object]:
    """A release without its fit, so that it needs no extra."""

    def run(data: pl.DataFrame) -> object:
        rows = Context.compositor(data, unit_of(**unit), loss).query(loss)
        rows = rows.truncate_per_group(2) if "identifier" in unit else rows
        query = rows.drop("id").contingency_table(keys=keys, algorithm=algorithm)
        job = query._job()
        axes, survey = from_plain(release(query._curator, [job])[0].answer)
        tables = {f"{i} {m.columns}": m.values.tolist() for i, m in enumerate(survey.marginals)}
        singles = [each.values.tolist() for each in survey.singles]
        return [axis.keys for axis in axes], singles, list(map(list, survey.groups)), tables

    return run


def _tables(loss: PrivacyLoss) -> Iterator[Case]:
    row, far = (-1, 0, 1, 1), (-1, 1, 0, 0)
    settings: list[tuple[Algorithm, str, dict[str, Any], Neighbours]] = [
        (MST(), "3 added rows", {"contributions": 3}, _pair([], [row] * 3)),
        (AIM(), "replaced row", {"changes": 1}, _pair([row], [far])),
        (_FIXED, "identifier", {"identifier": "id"}, _pair([], [row] * 50)),
    ]
    for algorithm, words, unit, pair in settings:
        name = f"{type(algorithm).__name__}; {words}, {loss.measure}"
        yield Case(name, surveyed(algorithm, loss, _KEYS, **unit), [pair], loss, _RUNS, True)


def _steps(loss: PrivacyLoss) -> Iterator[Case]:
    """The added row takes one marginal towards what was expected, and the others away."""
    expected = [np.array([2.0]), *[np.array([0.0])] * 3]
    candidates = [Candidate((i,), each) for i, each in enumerate(expected)]

    def marginals(rows: int) -> Marginals:
        one, stages = ContributionBounds(1, 1, 1), Stages(Meter(Price(loss, loss)))
        held = Marginals(lambda cliques: [np.array([rows])] * len(cliques), one, loss, stages)
        held.read([each.columns for each in candidates])
        return held

    steps: dict[str, Callable[[int], object]] = {
        "measuring": lambda rows: marginals(rows).release((0,), Fraction(1)).values,
        "choosing": lambda rows: marginals(rows).choose(candidates, Fraction(1)),
    }
    for name, step in steps.items():
        pairs = [Neighbours(1, 2, "an added row")]
        yield Case(f"{name} a marginal; {loss.measure}", step, pairs, loss, _RUNS_OF_A_STEP, True)


def _pair(first: Sequence[tuple[int, ...]], second: Sequence[tuple[int, ...]]) -> Neighbours:
    tables = (pl.DataFrame([*_OTHERS, *x], ["id", *_KEYS], orient="row") for x in (first, second))
    return Neighbours(next(tables), next(tables), "a person in a cell of their own")


# Cases for the models. Each runs what `fit` runs after its charge, so needs no scikit-learn.

_FIT_RUNS = 200
_BOX = read_box((0, 1), "x_bounds", 2)
_METHODS = {
    "PCA": covariance(_BOX),
    "linear regression": least_squares(_BOX, read_box((0, 1), "y_bounds", 1)),
    "logistic regression": log_odds(_BOX, [0, 1]),
    "logistic regression, 3 classes": log_odds(_BOX, [0, 1, 2]),
}
_ADDED, _REPLACED = (
    ContributionBounds(1, 1, 1),
    ContributionBounds(1, 1, 1, Change.REPLACE_IN_GROUP),
)


def estimator_cases() -> list[Case]:
    return [case for loss in (loss_of(epsilon=1), loss_of(rho=0.5)) for case in _cases(loss)] + [
        _case("linear regression", "added row", loss_of(1, Fraction(1, 100)), _ADDED, _added())
    ]


def _cases(loss: PrivacyLoss) -> Iterator[Case]:
    for name in _METHODS:
        yield _case(name, "added row", loss, _ADDED, _added())
    moved = [
        Neighbours(_table([1, 1, 1]), _table(row), f"a row that becomes {row}")
        for row in ([1.0, 0, 0], [1.0, 1, 0], [np.nan, 1, 1])
    ]
    for name in ("linear regression", "logistic regression"):
        yield _case(name, "replaced row", loss, _REPLACED, moved)


def _case(
    name: str,
    unit: str,
    loss: PrivacyLoss,
    contribution: ContributionBounds,
    pairs: list[Neighbours],
) -> Case:
    method = _METHODS[name]
    price = method.price(loss)

    def fit(rows: Floats) -> dict[str, Any]:
        found = method.run(
            rows[:, :2], rows[:, 2], RowBudget(price.spends, contribution, Meter(price))
        )
        return {key: value.tolist() for key, value in found.items()}

    measure = loss.measure + " and delta" * bool(loss.delta)
    return Case(f"{name}; {unit}, {measure}", fit, pairs, price.cost, _FIT_RUNS, replayable=True)


def _added() -> list[Neighbours]:
    far = Neighbours(_table(), _table([np.inf, 1, 1]), "a far row of a rare class")
    return [far, Neighbours(_table()[:0], _table([0, 1, 0])[-1:], "the only row")]


def _table(*person: list[float]) -> Floats:
    """The others are in one corner and one class, so the far corner moves every sum the most."""
    others = [[i % 5 / 20, i % 7 / 30, 0] for i in range(700)]
    return np.array([*others, *person], np.float64)
