"""Cases for contingency tables. Each tests all that is stored, on which the model is fitted."""

from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from reticent.accounting.loss import PrivacyLoss, loss_of
from reticent.auditing.catalogue.cases import Case
from reticent.auditing.subjects import Neighbours
from reticent.base.unit import Reach
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import unit_of
from reticent.mechanisms.marginals import Candidate, Marginals
from reticent.synthesis.algorithms import AIM, MST, Algorithm, Count, Fixed
from reticent.synthesis.surveying import take_survey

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
    """A release without its ledger and its fit, so that it needs no extra."""

    def run(data: pl.DataFrame) -> object:
        rows = Context.compositor(data, unit_of(**unit), loss).query(loss)
        rows = rows.truncate_per_group(2) if "identifier" in unit else rows
        query = rows.drop("id").contingency_table(keys=keys, algorithm=algorithm)
        stages = query._stages(loss)
        axes, survey = take_survey(query._curator.engine, query._plan, stages, lambda *_: None)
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
        held = Marginals(lambda cliques: [np.array([rows])] * len(cliques), Reach(1, 1, 1), loss)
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
