"""From private rows to a model in their own units. This needs no scikit-learn.

A row with a missing value, or with a label that was not declared, is left out.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from reticent.core.accounting.gaussian import for_gaussian_noise
from reticent.core.accounting.loss import PrivacyLoss, is_usable
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats
from reticent.core.meter import Price
from reticent.core.plan.declaration import PrivacyUnit
from reticent.core.release import Job, Prepared
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.stages import Stages
from reticent.framework.fitting.cells import Box, read_labels, read_numbers, read_table
from reticent.framework.fitting.row_sums import RowBudget, gaussian_is_better
from reticent.framework.fitting.solvers import logistic, scatter

# A row adds to its gradient once in each step, and this many steps are typical.
_STEPS = 6


@dataclass(frozen=True)
class Method:
    words: str
    terms: int
    """About how many noisy numbers one row adds to."""
    run: Callable[[Any, Any, RowBudget], dict[str, Floats]]

    def price(self, budget: PrivacyLoss) -> Price:
        """A delta is spent only where it buys less noise."""
        if not is_usable(budget):
            raise InvalidInputError(
                f"No model can be fitted at {budget}.\n"
                f"Give it {budget.measure} above 0, between 1e-30 and 1e30."
            )
        rho = for_gaussian_noise(budget, additive=True, thresholds=False)
        if rho and gaussian_is_better(budget.amount, rho.amount, self.terms):
            return Price(budget, rho)
        pure = PrivacyLoss(budget.measure, budget.amount, unlimited=budget.unlimited)
        return Price(pure, pure)


@dataclass(frozen=True, repr=False)
class FitJob(Job):
    """A model of rows about a curator's people. No fit is ever reused."""

    method: Method
    table: Any
    target: Any
    budget: PrivacyLoss | None
    words: str

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        contribution, price = contribution_to_a_fit(curator), self.method.price(budget)

        def run(stages: Stages) -> dict[str, Floats]:
            rows = RowBudget(price.spends, contribution, stages.meter)
            return self.method.run(self.table, self.target, rows)

        return Prepared(price, run)


def contribution_to_a_fit(curator: Curator) -> ContributionBounds:
    """A replaced row may vanish, by getting a missing value, even where lengths are public."""
    unit, *others = [each.unit for each in curator.catalog.values()] or [curator.values.unit]
    if not isinstance(unit, PrivacyUnit):
        raise InvalidInputError(
            "A model protects rows, and this context protects a distance.\n"
            "Open it with dp.unit_of(contributions=...) or dp.unit_of(changes=...)."
        )
    if others:
        raise InvalidInputError(
            "This context has several tables, and a fit cannot tell whose rows X holds.\n"
            "Use a context over the one table that the model is fitted to."
        )
    if unit.identifier is not None:
        raise InvalidInputError(
            f'A value of "{unit.identifier}" may have any number of rows, and a fit cannot tell '
            "whose each is.\nKeep at most k rows a person, and use a context with "
            "dp.unit_of(contributions=k)."
        )
    change = Change.REPLACE_IN_GROUP if unit.replaced else Change.ADD_OR_REMOVE
    return ContributionBounds(unit.contributions, unit.contributions, 1, change)


def covariance(box: Box) -> Method:
    def run(table: Any, _: Any, budget: RowBudget) -> dict[str, Floats]:
        features = _features(table, box)
        found = scatter(features[_complete(features)], budget)
        return {
            "count": np.array(found.count),
            "mean": box.middle + found.mean * box.half,
            "covariance": found.covariance() * np.outer(box.half, box.half),
        }

    return Method(f"PCA of {_size(box)}", _gram_terms(len(box.lower) + 1), run)


def least_squares(box: Box, outcome: Box) -> Method:
    def run(table: Any, target: Any, budget: RowBudget) -> dict[str, Floats]:
        both = np.column_stack([_features(table, box), outcome.rescale(read_numbers(target))])
        rescaled = scatter(both[_complete(both)], budget).least_squares()
        weights = box.restore(rescaled[:, None])[:, 0] * outcome.half
        return {"intercept": weights[0] + outcome.middle[0], "slopes": weights[1:]}

    return Method(f"linear regression on {_size(box)}", _gram_terms(len(box.lower) + 2), run)


def log_odds(box: Box, classes: Sequence[Any]) -> Method:
    def run(table: Any, target: Any, budget: RowBudget) -> dict[str, Floats]:
        features, labels = _features(table, box), read_labels(target, classes)
        kept = _complete(features) & (labels >= 0)
        weights = box.restore(logistic(features[kept], labels[kept], len(classes), budget))
        return {"intercept": weights[0], "slopes": weights[1:].T}

    terms = _STEPS * (len(box.lower) + 1) * (len(classes) - 1)
    return Method(f"logistic regression of {len(classes)} classes on {_size(box)}", terms, run)


def _features(table: Any, box: Box) -> Floats:
    return box.rescale(read_table(table, len(box.lower)))


def _complete(rows: Floats) -> Any:
    return ~np.isnan(rows).any(axis=1)


def _gram_terms(width: int) -> int:
    return width * (width + 1) // 2


def _size(box: Box) -> str:
    return f"{len(box.lower)} feature" + "s" * (len(box.lower) > 1)
