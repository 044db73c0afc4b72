"""Adding, comparing and dividing losses.

Sums of epsilon, of rho and of delta stay valid when each query and its budget are chosen
after seeing earlier answers (Rogers et al. 2016; Whitehouse et al. 2023).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed, positive_int, rational

# Beyond these, scales and error bounds leave the range of a float.
_LEAST_BUDGET, _LARGEST_BUDGET = Fraction(1, 10**30), 10**30


def is_usable(budget: PrivacyLoss) -> bool:
    return budget.unlimited or _LEAST_BUDGET <= budget.amount <= _LARGEST_BUDGET


def require_usable(budget: PrivacyLoss) -> None:
    if not is_usable(budget):
        raise InvalidInputError(
            f"No statistic can be released at {budget}.\n"
            f"Give the query {budget.measure} above 0, between 1e-30 and 1e30."
        )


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


@dataclass(frozen=True)
class Allocation:
    """The fraction of the total for each release in turn. Later ones shrink by `ratio`."""

    fractions: tuple[Fraction, ...]
    ratio: Fraction = Fraction(1)

    def share(self, total: PrivacyLoss, position: int) -> PrivacyLoss:
        listed_position = min(position, len(self.fractions) - 1)
        fraction = self.fractions[listed_position] * self.ratio ** (position - listed_position)
        if fraction.denominator > 10**40:
            # Powers grow long. Thirty digits, rounded down, are enough.
            unit = 10 ** (30 + (fraction.denominator // fraction.numerator).bit_length() // 3)
            fraction = Fraction(int(fraction * unit), unit)
        return replace(total, amount=total.amount * fraction, delta=total.delta * fraction)

    def __str__(self) -> str:
        return f"{', '.join(map(str, self.fractions))}, then times {self.ratio}"


def allocation_of(
    evenly_over: int | None, weights: Iterable[Number] | None, ratio: Number | None
) -> Allocation | None:
    if sum(policy is not None for policy in (evenly_over, weights, ratio)) > 1:
        raise InvalidInputError(
            "A budget is split in one way.\nPass only one of split_evenly_over, "
            "split_by_weights and split_geometrically."
        )
    if evenly_over is not None:
        return Allocation((Fraction(1, positive_int(evenly_over, "split_evenly_over")),))
    if ratio is not None:
        shrink = rational(ratio, "split_geometrically")
        if not 0 < shrink < 1:
            raise InvalidInputError(
                f"split_geometrically must be between 0 and 1, not {ratio}.\n"
                "With 0.9, the first release takes a tenth, and each later one 0.9 of the last."
            )
        return Allocation((1 - shrink,), shrink)
    if weights is None:
        return None
    exact = [rational(weight, "Each weight") for weight in listed(weights)]
    if not exact or min(exact) <= 0:
        raise InvalidInputError(
            f"split_by_weights must list numbers above 0, such as [1, 1, 2], not {weights!r}."
        )
    return Allocation(tuple(weight / sum(exact) for weight in exact))
