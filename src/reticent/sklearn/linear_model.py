"""Private linear and logistic regression."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from reticent.core.exact import Floats, Number
from reticent.framework.fitting import least_squares, log_odds
from reticent.framework.fitting.cells import check_target, read_box, read_classes, width_of
from reticent.frontends.context.context import Context
from reticent.sklearn.estimator import (
    ClassifierMixin,
    PrivateEstimator,
    RegressorMixin,
    check_is_fitted,
    validate_data,
)

__all__ = ["LinearRegression", "LogisticRegression"]


class LinearRegression(RegressorMixin, PrivateEstimator):  # type: ignore[misc]
    """A private scikit-learn estimator of least squares with an intercept.

    `x_bounds` is one public (lower, upper) pair for all the features, or a pair for each.
    `y_bounds` is the pair for the target. Each fit costs `epsilon` and any `delta`, or `rho`. It is
    charged to `context`, if you give one. Without one, a person is one row added or removed, or
    else `n_changes` rows replaced.

    A fit sets `coef_` and `intercept_`, and says what it spent in `cost_` and `guarantee_`.
    """

    def __init__(
        self,
        *,
        x_bounds: Iterable[Any] | None = None,
        y_bounds: Iterable[Number] | None = None,
        epsilon: Number | None = None,
        delta: Number | None = None,
        rho: Number | None = None,
        context: Context | None = None,
        n_changes: int | None = None,
    ) -> None:
        self.x_bounds, self.y_bounds = x_bounds, y_bounds
        self.epsilon, self.delta, self.rho = epsilon, delta, rho
        self.context, self.n_changes = context, n_changes

    def fit(self, X: Any, y: Any) -> Self:
        """Spend the budget to fit the features `X` to the targets `y`, and return the estimator.

        Values are clamped to their bounds, and a row with a missing value is left out.
        """
        box = read_box(self.x_bounds, "x_bounds", width_of(X))
        method = least_squares(box, read_box(self.y_bounds, "y_bounds", 1))
        check_target(y, X)
        found = self._release(method, X, y, len(box.lower), self.n_changes)
        self.coef_, self.intercept_ = found["slopes"], float(found["intercept"])
        return self

    def predict(self, X: Any) -> Floats:
        """The predicted target of each row of `X`.

        This is free, and does not protect those rows.
        """
        return _scores(self, X)


class LogisticRegression(ClassifierMixin, PrivateEstimator):  # type: ignore[misc]
    """A private scikit-learn estimator of logistic regression, for two classes or more.

    `classes` lists the public labels. `x_bounds` is one public (lower, upper) pair for all the
    features, or a pair for each. Each fit costs `epsilon` and any `delta`, or `rho`. It is charged
    to `context`, if you give one. Without one, a person is one row added or removed, or else
    `n_changes` rows replaced.

    A fit sets `coef_`, `intercept_` and `classes_`, and says what it spent in `cost_` and
    `guarantee_`.
    """

    def __init__(
        self,
        *,
        x_bounds: Iterable[Any] | None = None,
        classes: Iterable[Any] | None = None,
        epsilon: Number | None = None,
        delta: Number | None = None,
        rho: Number | None = None,
        context: Context | None = None,
        n_changes: int | None = None,
    ) -> None:
        self.x_bounds, self.classes = x_bounds, classes
        self.epsilon, self.delta, self.rho = epsilon, delta, rho
        self.context, self.n_changes = context, n_changes

    def fit(self, X: Any, y: Any) -> Self:
        """Spend the budget to fit the features `X` to the labels `y`, and return the estimator.

        Values are clamped to their bounds. A row with a missing value, or with a label that is not
        in `classes`, is left out.
        """
        box, classes = read_box(self.x_bounds, "x_bounds", width_of(X)), read_classes(self.classes)
        check_target(y, X, classes)
        found = self._release(log_odds(box, classes), X, y, len(box.lower), self.n_changes)
        self.coef_, self.intercept_ = found["slopes"], found["intercept"]
        self.classes_ = np.array(classes)
        return self

    def decision_function(self, X: Any) -> Floats:
        """Each row's score for each class or, with two classes, its log odds of the second."""
        scores = _scores(self, X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of each row's probability of each class, in the order of `classes_`."""
        scores = _scores(self, X)
        if len(self.classes_) == 2:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        logs: Floats = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return logs

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probability of each class, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row of `X`.

        This is free, and does not protect those rows.
        """
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _scores(model: LinearRegression | LogisticRegression, X: Any) -> Floats:
    check_is_fitted(model)
    rows = validate_data(model, X, reset=False, accept_sparse=True)
    scores: Floats = rows @ model.coef_.T + model.intercept_
    return scores
