"""Privacy losses in rationals, and adding, comparing and dividing them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Literal, TypeAlias

from reticent.core.accounting.conversions import epsilon_for
from reticent.core.accounting.explanation import as_text, explain
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, rational

Measure: TypeAlias = Literal["epsilon", "rho"]


@dataclass(frozen=True)
class PrivacyLoss:
    """A budget or a cost: an amount of epsilon or of rho, with a delta. Make one with `loss_of`.

    (epsilon, delta) is approximate differential privacy, and (rho, delta) is
    delta-approximate zero-concentrated privacy. Each is pure when delta is 0.

    Attributes:
        measure: "epsilon" or "rho".
        amount: How much of that measure, as an exact fraction.
        delta: The delta, as an exact fraction.
        unlimited: True only for `dp.testing.unlimited()`, which protects nobody.
    """

    measure: Measure
    amount: Fraction
    delta: Fraction = Fraction(0)
    unlimited: bool = False

    def __post_init__(self) -> None:
        exact = all(isinstance(x, Fraction) and x >= 0 for x in (self.amount, self.delta))
        if self.measure not in ("epsilon", "rho") or not exact:
            raise InvalidInputError("This is not a privacy loss.\nMake one with dp.loss_of(...).")

    @property
    def epsilon(self) -> Fraction | float | None:
        """Epsilon, or None where the loss is in rho."""
        return self._size if self.measure == "epsilon" else None

    @property
    def rho(self) -> Fraction | float | None:
        """Rho, or None where the loss is in epsilon."""
        return self._size if self.measure == "rho" else None

    def to_rho(self) -> "PrivacyLoss":
        """The zero-concentrated loss that this one implies. An epsilon gives rho = epsilon²/2."""
        if self.measure == "rho":
            return self
        # Bun and Steinke (2016): (e, d)-DP implies d-approximate e²/2-zCDP.
        return replace(self, measure="rho", amount=self.amount**2 / 2)

    def to_epsilon(self, delta: Number) -> "PrivacyLoss":
        """The (epsilon, delta) loss that this one implies.

        Args:
            delta: The delta of the result. It includes this loss's own delta, and for a loss in rho
                it must be larger than that.
        """
        total = _read_delta(delta)
        if total < self.delta or (total == self.delta and self.measure == "rho"):
            raise InvalidInputError(
                f"{self} cannot be stated with delta={_digits(total)}.\n"
                f"Pass a delta above {_digits(self.delta)}."
            )
        if self.measure == "epsilon":
            return replace(self, delta=total)
        epsilon = epsilon_for(self.amount, total - self.delta)
        return PrivacyLoss("epsilon", epsilon, total, self.unlimited)

    def explain(self, prior: Number = 0.5, population: int | None = None) -> str:
        """Say in plain words what this loss promises, and what it does not.

        Args:
            prior: How sure an attacker is of something about one person beforehand, from 0 to 1.
            population: A public estimate of the number of people, to warn of a large delta.
        """
        if self.unlimited:
            return "An unlimited budget promises nothing."
        paragraphs = explain(self.measure, self.amount, self.delta, prior, population)
        return as_text([f"The privacy loss is {self}.", *paragraphs])

    @property
    def _size(self) -> Fraction | float:
        return math.inf if self.unlimited else self.amount

    def __str__(self) -> str:
        amount = "inf" if self.unlimited else _digits(self.amount)
        return f"{self.measure}={amount}" + (f", delta={_digits(self.delta)}" * bool(self.delta))

    def __repr__(self) -> str:
        return f"PrivacyLoss({self})"


@dataclass(frozen=True, repr=False)
class GaussianTotal(PrivacyLoss):
    """An (epsilon, delta) total for many queries, which a ledger keeps in rho."""

    def __str__(self) -> str:
        return f'{super().__str__()}, composition="gaussian"'


def loss_of(
    epsilon: Number | None = None,
    delta: Number | None = None,
    rho: Number | None = None,
    *,
    composition: Literal["basic", "gaussian"] = "basic",
) -> PrivacyLoss:
    """State a privacy loss, as a total budget or as the budget of one query.

    Pass exactly one of `epsilon` and `rho`, as in `dp.loss_of(epsilon=1, delta=1e-7)`. A float
    means the simplest fraction that rounds to it, so five spends of `1/5` make exactly 1.

    Args:
        epsilon: One person makes no result more than e^epsilon times as likely. Smaller is more
            private.
        delta: A chance that the promise fails, which should be far below one over the number of
            people. Choosing keys privately needs one.
        rho: The loss in zero-concentrated differential privacy.
        composition: With "gaussian", an epsilon and a delta make a total that is spent by share or
            by accuracy. It goes further than adding epsilons beyond about ten queries.
    """
    if (epsilon is None) == (rho is None):
        raise InvalidInputError(
            "A privacy loss needs exactly one of epsilon and rho.\n"
            "Pass, for example, epsilon=1, or epsilon=1 and delta=1e-7, or rho=0.5."
        )
    measure: Measure = "epsilon" if rho is None else "rho"
    given = epsilon if rho is None else rho
    if isinstance(given, float) and given == math.inf:
        raise InvalidInputError(
            f"{measure}=inf protects nobody.\nPass a finite budget. "
            "Tests that need answers without noise can use reticent.testing.unlimited()."
        )
    amount = rational(given, measure)
    if amount < 0:
        raise InvalidInputError(
            f"{measure} cannot be negative.\nPass a number above 0, not {given}."
        )
    loss = PrivacyLoss(measure, amount, _read_delta(0 if delta is None else delta))
    if composition == "basic":
        return loss
    if composition != "gaussian":
        raise InvalidInputError(f'composition must be "basic" or "gaussian", not {composition!r}.')
    if rho is not None or not (loss.delta > 1e-100 and 1e-6 <= amount <= 1e6):
        raise InvalidInputError(
            "Gaussian composition needs an epsilon, from 1e-6 to 1e6, and a delta above 0.\n"
            "Pass, for example, epsilon=1 and delta=1e-6. A total in rho composes that way already."
        )
    return GaussianTotal(**vars(loss))


def _read_delta(delta: Number) -> Fraction:
    exact = rational(delta, "delta")
    if not 0 <= exact < 1:
        raise InvalidInputError(
            f"delta must be at least 0 and below 1, not {delta}.\n"
            "Pass a value far below one over the number of people, such as 1e-7."
        )
    return exact


def _digits(value: Fraction) -> str:
    """Write a rational as the number that a user would type for it."""
    if value.denominator == 1:
        return str(value)
    rounded = f"{float(value):.12g}"
    return rounded if Decimal(rounded) == value or value.denominator > 1000 else str(value)


# Adding, comparing and dividing losses.
# Sums of epsilon, of rho and of delta stay valid when each query and its budget are chosen
# after seeing earlier answers (Rogers et al. 2016; Whitehouse et al. 2023).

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
