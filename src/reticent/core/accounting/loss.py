"""Privacy losses, in rationals."""

import math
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
    """An amount of epsilon or of rho, with a delta. Make one with `loss_of`.

    (epsilon, delta) is approximate differential privacy, and (rho, delta) is
    delta-approximate zero-concentrated privacy. Each is pure when delta is 0.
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
        """The zero-concentrated loss that this one implies."""
        if self.measure == "rho":
            return self
        # Bun and Steinke (2016): (e, d)-DP implies d-approximate e²/2-zCDP.
        return replace(self, measure="rho", amount=self.amount**2 / 2)

    def to_epsilon(self, delta: Number) -> "PrivacyLoss":
        """The (epsilon, delta) loss that this one implies, at a total of `delta`."""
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
        """The guarantee in plain words, for an attacker who starts `prior` sure of something."""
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


def loss_of(
    epsilon: Number | None = None, delta: Number | None = None, rho: Number | None = None
) -> PrivacyLoss:
    """A privacy loss: `epsilon` or `rho`, and optionally `delta`."""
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
    return PrivacyLoss(measure, amount, _read_delta(0 if delta is None else delta))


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
