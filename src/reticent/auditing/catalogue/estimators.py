"""Cases for the models. Each runs what `fit` runs after its charge, so needs no scikit-learn."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from reticent.accounting.loss import PrivacyLoss, loss_of
from reticent.auditing.catalogue.cases import Case
from reticent.auditing.subjects import Neighbours
from reticent.base.exact import Floats
from reticent.base.unit import Change, Reach
from reticent.sklearn.declarations import read_box
from reticent.sklearn.fitting import covariance, least_squares, log_odds

_RUNS = 200
_BOX = read_box((0, 1), "x_bounds", 2)
_METHODS = {
    "PCA": covariance(_BOX),
    "linear regression": least_squares(_BOX, read_box((0, 1), "y_bounds", 1)),
    "logistic regression": log_odds(_BOX, [0, 1]),
    "logistic regression, 3 classes": log_odds(_BOX, [0, 1, 2]),
}
_ADDED, _REPLACED = Reach(1, 1, 1), Reach(1, 1, 1, Change.REPLACE_IN_GROUP)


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


def _case(name: str, unit: str, loss: PrivacyLoss, reach: Reach, pairs: list[Neighbours]) -> Case:
    method = _METHODS[name]
    cost, meter = method.calibrate(loss, reach)

    def fit(rows: Floats) -> dict[str, Any]:
        found = method.run(rows[:, :2], rows[:, 2], meter)
        return {key: value.tolist() for key, value in found.items()}

    measure = loss.measure + " and delta" * bool(loss.delta)
    return Case(f"{name}; {unit}, {measure}", fit, pairs, cost, _RUNS, replayable=True)


def _added() -> list[Neighbours]:
    far = Neighbours(_table(), _table([np.inf, 1, 1]), "a far row of a rare class")
    return [far, Neighbours(_table()[:0], _table([0, 1, 0])[-1:], "the only row")]


def _table(*person: list[float]) -> Floats:
    """The others are in one corner and one class, so the far corner moves every sum the most."""
    others = [[i % 5 / 20, i % 7 / 30, 0] for i in range(700)]
    return np.array([*others, *person], np.float64)
