"""Private principal components."""

import numbers
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from reticent.core.accounting.loss import loss_of
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Number, positive_int, rational
from reticent.framework.core import Measurement
from reticent.framework.distances import CHANGE_ONE, SYMMETRIC
from reticent.framework.domains import user_domain
from reticent.framework.fitting import covariance
from reticent.framework.fitting.cells import Box, read_box, read_table, width_of
from reticent.framework.fitting.row_sums import row_by_row
from reticent.framework.fixed_loss import measurement_at
from reticent.frontends.context.context import Context
from reticent.sklearn.estimator import (
    ClassNamePrefixFeaturesOutMixin,
    PrivateEstimator,
    TransformerMixin,
    check_is_fitted,
    clone,
    validate_data,
)

__all__ = ["PCA"]


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, PrivateEstimator):  # type: ignore[misc]
    """A private scikit-learn estimator of principal components.

    `n_components` is how many to keep, or the share of the variance that they must explain. With
    `whiten`, `transform` scales each to a variance of 1. `x_bounds` is one public (lower, upper)
    pair for all the features, or a pair for each. Each fit costs `epsilon` and any `delta`, or
    `rho`. It is charged to `context`, if you give one. Without one, a person is one row added or
    removed, or else `n_changes` rows replaced.

    A fit sets `components_`, `explained_variance_` and `mean_`, among others, and says what it
    spent in `cost_` and `guarantee_`.

    Three arguments are for programs that were written for OpenDP. `row_norm` bounds each feature by
    ±row_norm, `n_features` is checked against the data, and `n_samples` declares the number of rows
    public, so that a person's rows are replaced.
    """

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        x_bounds: Iterable[Any] | None = None,
        whiten: bool = False,
        epsilon: Number | None = None,
        delta: Number | None = None,
        rho: Number | None = None,
        context: Context | None = None,
        n_changes: int | None = None,
        row_norm: Number | None = None,
        n_samples: int | None = None,
        n_features: int | None = None,
    ) -> None:
        self.n_components, self.x_bounds, self.whiten = n_components, x_bounds, whiten
        self.epsilon, self.delta, self.rho = epsilon, delta, rho
        self.context, self.n_changes = context, n_changes
        self.row_norm, self.n_samples, self.n_features = row_norm, n_samples, n_features

    def fit(self, X: Any, y: Any = None) -> Self:
        """Spend the budget to find the components of the rows `X`, and return the estimator.

        Values are clamped to their bounds, and a row with a missing value is left out. `y` is not
        used.
        """
        box = self._box(width_of(X))
        width, changes = len(box.lower), self.n_changes
        wanted = _read_components(self.n_components, width)
        if self.n_samples is not None:
            positive_int(self.n_samples, "n_samples")
            changes = 1 if changes is None else changes
        found = self._release(covariance(box), X, None, width, changes)

        ascending, vectors = np.linalg.eigh(found["covariance"])
        # Smaller variances than this are lost in the rounding of the largest.
        variances, axes = np.maximum(ascending[::-1], ascending[-1] * 1e-15), vectors.T[::-1]
        axes = axes * np.sign(axes[np.arange(width), np.abs(axes).argmax(axis=1)])[:, None]
        shares = variances / variances.sum()
        kept = wanted if isinstance(wanted, int) else int((shares.cumsum()[:-1] < wanted).sum()) + 1
        self.mean_, self.components_, self.n_components_ = found["mean"], axes[:kept], kept
        self.explained_variance_, self.explained_variance_ratio_ = variances[:kept], shares[:kept]
        self.singular_values_ = np.sqrt(variances[:kept] * found["count"])
        self.noise_variance_ = float(variances[kept:].mean()) if kept < width else 0.0
        return self

    def measurement(self) -> Measurement:
        """The fit as a `Measurement`, which fits this estimator to an array and returns it.

        Its `map(d_in)` gives the estimator's budget. Where `n_samples` is given, `d_in` counts
        rows added plus rows removed, so one replaced row is 2. No context is charged.
        """
        if self.context is not None:
            raise InvalidInputError(
                "A measurement keeps no budget, so it cannot charge the context.\n"
                "Call .fit(X), or leave out context=."
            )
        # A copy is fitted, so that set_params cannot change what the map has promised.
        frozen, width = clone(self), len(self._box(None).lower)
        _read_components(self.n_components, width)
        size = None if self.n_samples is None else positive_int(self.n_samples, "n_samples")
        changes = 1 if self.n_changes is None else positive_int(self.n_changes, "n_changes")
        metric = CHANGE_ONE if size is None and self.n_changes is not None else SYMMETRIC

        def fits(X: Any) -> bool:
            shape: tuple[int, ...] = getattr(X, "shape", ())
            return len(shape) == 2 and shape[1] == width and size in (None, shape[0])

        def fit(X: Any) -> PCA:
            fitted = vars(clone(frozen).fit(X))
            self.__dict__.pop("feature_names_in_", None)
            self.__dict__.update({name: x for name, x in fitted.items() if name.endswith("_")})
            return self

        domain = user_domain(f"arrays of {size or 'any number of'} rows and {width} columns", fits)
        loss = loss_of(self.epsilon, self.delta, self.rho)
        return measurement_at(loss, changes * (2 if size else 1), (domain, metric), fit)

    def transform(self, X: Any) -> Floats:
        """The coordinates of each row of `X` along the components.

        Each row is mapped by itself, so a private step may follow. A missing value gives NaN.
        """
        with np.errstate(all="ignore"):
            return row_by_row(self._centred(X), self.components_.T / self._stretch)

    def inverse_transform(self, X: Any) -> Floats:
        """The points, in the original features, whose coordinates are the rows of `X`."""
        check_is_fitted(self)
        points: Floats = np.asarray(X, np.float64) * self._stretch @ self.components_ + self.mean_
        return points

    def score_samples(self, X: Any) -> Floats:
        """The log likelihood of each row of `X`, under a Gaussian with these components.

        This is free, and does not protect those rows.
        """
        centred = self._centred(X)
        along = centred @ self.components_.T
        terms = along**2 / self.explained_variance_ + np.log(2 * np.pi * self.explained_variance_)
        total: Floats = terms.sum(axis=1)
        if rest := self.n_features_in_ - self.n_components_:
            across = ((centred - along @ self.components_) ** 2).sum(axis=1)
            total += across / self.noise_variance_ + rest * np.log(2 * np.pi * self.noise_variance_)
        return -total / 2

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log likelihood of the rows of `X`. It does not protect those rows."""
        return float(self.score_samples(X).mean())

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    @property
    def _stretch(self) -> Floats:
        return np.sqrt(self.explained_variance_) if self.whiten else np.ones(self.n_components_)

    def _centred(self, X: Any) -> Floats:
        check_is_fitted(self)
        if width_of(X) is not None:
            validate_data(self, X, reset=False, skip_check_array=True)
        return read_table(X, self.n_features_in_) - self.mean_

    def _box(self, width: int | None) -> Box:
        if self.n_features is not None:
            declared = positive_int(self.n_features, "n_features")
            if width not in (None, declared):
                raise InvalidInputError(
                    f"n_features is {declared}, but X has {width} columns.\nLeave n_features out."
                )
            width = declared
        if self.row_norm is None:
            return read_box(self.x_bounds, "x_bounds", width)
        norm = rational(self.row_norm, "row_norm")
        if self.x_bounds is not None or norm <= 0:
            raise InvalidInputError(
                "row_norm must be above 0, and takes the place of x_bounds.\nPass one of them."
            )
        return read_box((-norm, norm), "x_bounds", width)


def _read_components(wanted: object, width: int) -> int | float:
    if wanted is None:
        return width
    if isinstance(wanted, numbers.Real) and not isinstance(wanted, bool):
        if isinstance(wanted, numbers.Integral) and 1 <= int(wanted) <= width:
            return int(wanted)
        if not isinstance(wanted, numbers.Integral) and 0 < float(wanted) < 1:
            return float(wanted)
    raise InvalidInputError(
        f"n_components cannot be {wanted!r}.\n"
        f"Pass a number from 1 to {width}, or a share of the variance such as 0.9."
    )
