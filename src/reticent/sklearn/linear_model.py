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
    """Least squares with an intercept, from a noisy Gram matrix.

    `x_bounds` is one (lower, upper) for all features or one for each, and `y_bounds` is the
    target's. Each fit costs `epsilon` and `delta`, or `rho`, and is charged to any `context`.
    Without one, a person is one row added or removed, or else `n_changes` rows replaced.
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
        """Spend the budget. Values are clamped, and a row with a missing one is left out."""
        box = read_box(self.x_bounds, "x_bounds", width_of(X))
        method = least_squares(box, read_box(self.y_bounds, "y_bounds", 1))
        check_target(y, X)
        found = self._release(method, X, y, len(box.lower), self.n_changes)
        self.coef_, self.intercept_ = found["slopes"], float(found["intercept"])
        return self

    def predict(self, X: Any) -> Floats:
        """This is free, and does not protect the rows of X."""
        return _scores(self, X)


class LogisticRegression(ClassifierMixin, PrivateEstimator):  # type: ignore[misc]
    """Binary or multinomial logistic regression with an intercept, from noisy gradients.

    `classes` lists the labels. The other arguments are those of `LinearRegression`.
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
        """Spend the budget. A row with a missing value or an undeclared label is left out."""
        box, classes = read_box(self.x_bounds, "x_bounds", width_of(X)), read_classes(self.classes)
        check_target(y, X, classes)
        found = self._release(log_odds(box, classes), X, y, len(box.lower), self.n_changes)
        self.coef_, self.intercept_ = found["slopes"], found["intercept"]
        self.classes_ = np.array(classes)
        return self

    def decision_function(self, X: Any) -> Floats:
        """A score for each class, or with two classes the log odds of the second."""
        scores = _scores(self, X)
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of each class's chance."""
        scores = _scores(self, X)
        if len(self.classes_) == 2:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        logs: Floats = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
        return logs

    def predict_proba(self, X: Any) -> Floats:
        """Each class's chance, in the order of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        """The likeliest class. This is free, and does not protect the rows of X."""
        likeliest = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


def _scores(model: LinearRegression | LogisticRegression, X: Any) -> Floats:
    check_is_fitted(model)
    rows = validate_data(model, X, reset=False, accept_sparse=True)
    scores: Floats = rows @ model.coef_.T + model.intercept_
    return scores
