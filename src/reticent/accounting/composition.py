"""Adding, comparing and dividing losses.

Sums of epsilon, of rho and of delta stay valid when each query and its budget are chosen
after seeing earlier answers (Rogers et al. 2016; Whitehouse et al. 2023).
"""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from reticent.accounting.loss import PrivacyLoss
from reticent.base.errors import InvalidInputError


def nothing(like: PrivacyLoss) -> PrivacyLoss:
    return PrivacyLoss(like.measure, Fraction(0))


def in_terms_of(total: PrivacyLoss, cost: PrivacyLoss) -> PrivacyLoss:
    """State a cost in the measure of the budget that pays for it."""
    if total.measure == "rho":
        return cost.to_rho()
    if cost.measure == "rho" and cost.amount:
        raise InvalidInputError(
            f"The budget is in epsilon, so it cannot pay for {cost}.\n"
            "Give the query an epsilon, or declare the whole budget in rho."
        )
    return replace(cost, measure="epsilon")


def add(first: PrivacyLoss, second: PrivacyLoss) -> PrivacyLoss:
    second = in_terms_of(first, second)
    return PrivacyLoss(
        first.measure,
        first.amount + second.amount,
        first.delta + second.delta,
        first.unlimited or second.unlimited,
    )


def covers(budget: PrivacyLoss, cost: PrivacyLoss) -> bool:
    cost = in_terms_of(budget, cost)
    return budget.unlimited or (
        not cost.unlimited and cost.amount <= budget.amount and cost.delta <= budget.delta
    )


def subtract(budget: PrivacyLoss, cost: PrivacyLoss) -> PrivacyLoss:
    """What is left of a budget that covers the cost."""
    if budget.unlimited:
        return budget
    cost = in_terms_of(budget, cost)
    return PrivacyLoss(budget.measure, budget.amount - cost.amount, budget.delta - cost.delta)


def split(budget: PrivacyLoss, weights: Sequence[Fraction | int]) -> list[PrivacyLoss]:
    """Shares in proportion to the weights, which add up to the budget exactly."""
    whole = sum(weights)
    return [
        replace(budget, amount=budget.amount * weight / whole, delta=budget.delta * weight / whole)
        for weight in weights
    ]
