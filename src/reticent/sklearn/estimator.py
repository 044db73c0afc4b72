"""What the estimators share: paying for a fit, and sharing a budget without copying it."""

import copy
from collections.abc import Callable
from typing import Any, Self

from reticent.accounting.loss import PrivacyLoss, loss_of
from reticent.base.exact import Floats, Number
from reticent.frontends.context.context import Context
from reticent.release.result import guarantee_of
from reticent.release.values import release_value
from reticent.sklearn.extra import BaseEstimator, validate_data
from reticent.sklearn.fitting import Method
from reticent.sklearn.payer import LeftBehind, payer


class PrivateEstimator(BaseEstimator):  # type: ignore[misc]
    epsilon: Number | None
    delta: Number | None
    rho: Number | None
    context: Context | None

    def _release(
        self, method: Method, X: Any, y: Any, width: int, changes: int | None
    ) -> dict[str, Floats]:
        """Refusals come before the charge, and private rows after it. No fit is ever reused."""
        spelled = (self.epsilon, self.delta, self.rho)
        asked = None if all(part is None for part in spelled) else loss_of(*spelled)
        curator, reach = payer(self.context, asked, changes)
        private, costs = curator.admit(), []
        # A list is not shown to scikit-learn, which would look at its first row.
        columns = BaseEstimator()
        validate_data(columns, None if isinstance(X, list | tuple) else X, skip_check_array=True)

        def prepare(budget: PrivacyLoss) -> tuple[PrivacyLoss, Callable[[], Any]]:
            cost, meter = method.calibrate(budget, reach)
            costs.append(cost)
            return cost, lambda: method.run(X, y, meter)

        found: dict[str, Floats] = release_value(curator, asked, prepare, method.words, None, False)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(columns), n_features_in_=width)
        self.cost_, self.is_private_ = costs[-1], private
        self.guarantee_ = guarantee_of(self.cost_, curator.protects, private)
        return found

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = copy.copy(self)
        memo[id(self.context)] = self.context
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def __sklearn_clone__(self) -> Self:
        bare = copy.copy(self)
        bare.context = None
        twin: Self = BaseEstimator.__sklearn_clone__(bare)
        twin.context = self.context
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A context holds the table and the budget, and a pickle must hold neither."""
        return {**super().__getstate__(), "context": None if self.context is None else LeftBehind()}
