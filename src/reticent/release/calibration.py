"""From a query's shape and budget to its mechanisms and cost. No private row is read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from reticent.accounting.gaussian import ExactShare, allowance, delta_for_keys
from reticent.accounting.loss import PrivacyLoss
from reticent.analysis.aggregates import Shape
from reticent.base.statistics import Stat
from reticent.base.unit import Change
from reticent.mechanisms.keys import KeySelection
from reticent.plan.tables import Aggregate
from reticent.release.answer import Answer, rehearse
from reticent.release.shares import Calibration, is_usable, share_out

__all__ = ["Calibration", "LaplaceBudget", "calibrate", "errors", "is_additive", "is_better"]

# Here the radii of Laplace and Gaussian noise stand as their standard deviations do.
_ALPHA = 0.1


@dataclass(frozen=True, repr=False)
class LaplaceBudget(PrivacyLoss):
    """An (epsilon, delta) whose user has asked for Laplace noise."""


def calibrate(shape: Shape, budget: PrivacyLoss) -> Calibration:
    """Epsilon takes Laplace noise and rho Gaussian. With a delta, epsilon takes the better one."""
    asked_for = isinstance(budget, LaplaceBudget)
    budget = PrivacyLoss(**vars(budget)) if asked_for else budget
    plain = share_out(shape, budget)
    has_choice = budget.measure == "epsilon" and budget.delta and not budget.unlimited
    if asked_for or not has_choice or not plain.cost.amount:
        return plain
    gaussian = _with_gaussian_noise(plain, budget)
    if gaussian and is_better(errors(rehearse(gaussian)), errors(rehearse(plain))):
        return gaussian
    return plain


def is_additive(query: Aggregate) -> bool:
    """Whether all of its noise is added to integers, where a quantile is selected."""
    return all(statistic.kind is not Stat.QUANTILE for statistic in query.statistics)


def errors(rehearsal: Answer) -> list[float]:
    """Each statistic's predicted error, and the threshold for keys."""
    found = [float(each.predict(_ALPHA).accuracy) for each in rehearsal.estimates.values()]
    return found + ([float(rehearsal.sizes.threshold)] if rehearsal.sizes else [])


def is_better(ours: Sequence[float], theirs: Iterable[float]) -> bool:
    """By the geometric mean, since errors are in many units. A tie is not worth a delta."""
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return (
        all(b for _, b in pairs) and sum(math.log(a / b) if a else -math.inf for a, b in pairs) < 0
    )


def _with_gaussian_noise(plain: Calibration, budget: PrivacyLoss) -> Calibration | None:
    """The same query under the rho that the budget allows. It costs the whole budget."""
    shape, selection = plain.shape, plain.selection and plain.selection[0]
    epsilon, delta, additive = budget.amount, budget.delta, is_additive(plain.shape.query)
    if selection is not None and not isinstance(selection, KeySelection):
        return None
    whole = allowance(epsilon, delta, additive)
    if not is_usable(whole):
        return None
    if selection is None:
        return replace(share_out(shape, whole), cost=budget)
    reach = selection.reach
    if isinstance(whole, ExactShare) and (reach.per_group, reach.change) == (
        1,
        Change.ADD_OR_REMOVE,
    ):
        trial = share_out(shape, replace(whole, delta=delta)).selection
        assert trial is not None
        groups = min(reach.rows, reach.groups)
        for_keys = delta_for_keys(whole, trial[1].amount, groups, epsilon, delta)
    else:
        whole, for_keys = allowance(epsilon, delta / 2, additive), delta / 2
    if for_keys == Fraction(0) or not is_usable(whole):
        return None
    return replace(share_out(shape, replace(whole, delta=for_keys)), cost=budget)
