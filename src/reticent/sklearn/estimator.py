"""What the estimators share: scikit-learn, which is optional, and the budget that pays a fit."""

import copy
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import uuid4

from reticent.core.accounting.loss import PrivacyLoss, in_terms_of, loss_of
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, LedgerError
from reticent.core.exact import Floats, Number, positive_int
from reticent.core.plan.declaration import PrivacyUnit
from reticent.core.release import release
from reticent.engines.opening import Tracking, open_values
from reticent.framework.fitting import FitJob, Method
from reticent.framework.jobs import to_values
from reticent.frontends.context.context import Context
from reticent.postprocess.result import guarantee_of

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
        clone,
    )
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise InvalidInputError(
        "Private models need scikit-learn 1.6 or later.\n"
        'In a clone of Reticent, run: pip install ".[sklearn]"'
    ) from error

__all__ = [
    "BaseEstimator",
    "ClassNamePrefixFeaturesOutMixin",
    "ClassifierMixin",
    "RegressorMixin",
    "TransformerMixin",
    "check_is_fitted",
    "clone",
    "validate_data",
]


@dataclass(frozen=True)
class LeftBehind:
    """Stands for the context in a pickle, so that the copy cannot fit without paying."""

    token: str = field(default_factory=lambda: uuid4().hex, repr=False)
    """New in each pickle, so a cache that is keyed by one never serves another context's fit."""


def _paying(context: object, asked: PrivacyLoss | None, changes: object) -> Curator:
    if context is None:
        return _alone(asked, changes)
    if isinstance(context, LeftBehind):
        raise LedgerError(
            "This estimator was pickled, and its context's budget stayed behind.\n"
            "Fit in one process (n_jobs=None), or attach one with set_params(context=...)."
        )
    if not isinstance(context, Context):
        raise InvalidInputError("context must be a dp.Context.\nOpen one with its compositor.")
    if changes is not None:
        raise InvalidInputError(
            "The context already says what one person is.\nLeave out n_changes and n_samples."
        )
    curator = context._curator
    total = curator.account.balance().total
    if asked is not None and curator.allocation:
        raise InvalidInputError(
            "This context's budget is already split over its releases.\n"
            "Give the estimator no budget of its own, or open the context without the split."
        )
    if asked is not None:
        in_terms_of(total, asked)
    elif not (curator.allocation or total.unlimited):
        raise InvalidInputError(
            f"This estimator has no budget.\nPass {total.measure}=, "
            "or give the context split_evenly_over or split_by_weights."
        )
    return curator


def _alone(asked: PrivacyLoss | None, changes: object) -> Curator:
    """A budget of its own, for one fit."""
    if asked is None:
        raise InvalidInputError("This estimator has no budget.\nPass epsilon= or rho=.")
    rows = 1 if changes is None else positive_int(changes, "n_changes")
    unit = PrivacyUnit(rows, replaced=changes is not None)
    return open_values(to_values([0], unit, None), asked, None, Tracking())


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
        curator = _paying(self.context, asked, changes)
        # A list is not shown to scikit-learn, which would look at its first row.
        columns = BaseEstimator()
        validate_data(columns, None if isinstance(X, list | tuple) else X, skip_check_array=True)

        (paid,) = release(curator, [FitJob(method, X, y, asked, method.words)])
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(columns), n_features_in_=width)
        self.cost_, self.is_private_ = paid.cost, paid.private
        self.guarantee_ = guarantee_of(self.cost_, curator.protects, paid.private)
        return dict(paid.answer)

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
