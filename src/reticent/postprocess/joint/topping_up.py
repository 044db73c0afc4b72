"""Buying only the precision that stored residuals lack.

A workload is to be as accurate as its budget would make it with nothing stored. Precisions of
independent measurements add, so each residual is raised from what is held to what that needs.
"""

import decimal
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss, nothing
from reticent.core.exact import Floats
from reticent.core.mechanisms.residuals import Axes, Tabulation
from reticent.core.meter import Family
from reticent.core.workload import Strategy
from reticent.postprocess.joint.strategy import Planner

# A query is free if what is held is within this factor of its variance, so that repeats are.
_NEAR = 1.0002


def top_up(planner: Planner, budget: PrivacyLoss, held: Mapping[Axes, float]) -> Strategy:
    """With a budget of nothing, it takes what is held. A public length is measured for nothing."""
    budget = replace(budget, delta=Fraction(0))
    have = np.array([held[axes] for axes in planner.residuals])
    if not budget.amount and not budget.unlimited and have.all():
        return Strategy(budget, ())
    fresh = planner.strategy(budget)
    if not have.any() or not budget.amount:
        return fresh
    gaussian = budget.measure == "rho"
    bought, limits = planner.precisions(fresh), planner.worst_cells

    def excess(precisions: Floats) -> Floats:
        return limits.times(1 / np.maximum(precisions, 1e-100)) / allowed

    allowed = _NEAR * limits.times(1 / np.maximum(bought, 1e-100))
    allowed = np.maximum(allowed, planner.allowed(Family.GAUSSIAN if gaussian else Family.LAPLACE))
    allowed = np.maximum(allowed, 1e-100)
    if have.all() and excess(have).max() <= 1:
        return Strategy(nothing(budget), ())
    if type(budget) is not PrivacyLoss:
        return fresh  # Its charge is fixed.
    if not gaussian:
        scale = _least(lambda x: excess(have + x * x * bought).max() <= 1, 1.0)
        return replace(fresh, spends=_part(budget, scale * float(budget.amount)))

    # The least rho raises each precision to at least a common multiple of sqrt(claim × gain).
    residuals = [Tabulation(axes, bool(axes)) for axes in planner.residuals]
    gains = np.array([planner.gain(each, True)[1][0] for each in residuals])
    best, prices = np.maximum(bought - have, 0) / gains, 1 / allowed
    for _ in range(1 if len(allowed) == 1 else 40):
        shape = np.sqrt(limits.combined(prices) * gains)
        most = 2 * excess(shape).max()
        raised = shape * _least(lambda x, s=shape: excess(np.maximum(have, x * s)).max() <= 1, most)
        costs = np.maximum(raised - have, 0) / gains
        best = min(best, costs, key=np.sum)
        prices = np.maximum(prices * excess(np.maximum(have, raised)) ** 2, 1e-12 / allowed)
    total = float(best.sum()) or 1.0
    tabulations = tuple(
        replace(each, weight=max(1, math.ceil(cost / total * 2**40)))
        for each, cost, precision in zip(residuals, best, have, strict=True)
        if cost or not precision
    )
    return Strategy(_part(budget, total), tabulations)


def _least(holds: Callable[..., np.bool_], most: float) -> float:
    """The least number up to `most` for which it holds, to six digits."""
    low = most * 1e-12
    while most > low * (1 + 1e-6):
        middle = math.sqrt(low) * math.sqrt(most)
        low, most = (low, middle) if holds(middle) else (middle, most)
    return most


def _part(budget: PrivacyLoss, amount: float) -> PrivacyLoss:
    """Rounded up, with a little over, so that the same query then finds enough."""
    rounded = decimal.Context(6, decimal.ROUND_CEILING).create_decimal_from_float(amount * 1.00001)
    return replace(budget, amount=min(Fraction(rounded), budget.amount))
