"""Budgets as values that can be added, subtracted, scaled and compared exactly."""

import math
from abc import ABC, abstractmethod
from fractions import Fraction
from typing import Self, TypeAlias

from reticent.core.accounting.loss import Measure, PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, rational

Exact: TypeAlias = Fraction | float
"""A fraction, or infinity."""


class PrivacyBudget(ABC):
    """The base class of `PureDPBudget`, `ApproxDPBudget` and `RhoZCDPBudget`.

    Budgets are exact fractions. They can be added, subtracted, compared for equality, and
    multiplied or divided by a number, as in `PureDPBudget(1) / 3`.
    """

    _loss: PrivacyLoss

    @abstractmethod
    def __init__(self, measure: Measure, amount: Number, delta: Number) -> None:
        infinite = isinstance(amount, float) and amount == math.inf
        size = Fraction(0) if infinite else rational(amount, measure)
        chance = rational(delta, "delta")
        if size < 0:
            raise InvalidInputError(
                f"{measure} cannot be negative.\nPass a number above 0, not {amount}."
            )
        if not 0 <= chance <= 1:
            raise InvalidInputError(
                f"delta must be between 0 and 1, not {delta}.\n"
                "Pass a value far below one over the number of people, such as 1e-7."
            )
        self._loss = _unlimited(measure) if infinite else _loss(measure, size, chance)

    @classmethod
    def _of(cls, loss: PrivacyLoss) -> Self:
        budget = cls.__new__(cls)
        budget._loss = loss
        return budget

    @classmethod
    def inf(cls) -> Self:
        """Return the infinite budget of this kind, which is meant for tests.

        A query with it has no noise, so its answer is not private.
        """
        return cls._of(_unlimited("rho" if issubclass(cls, RhoZCDPBudget) else "epsilon"))

    @property
    def is_infinite(self) -> bool:
        """Whether the budget is infinite, and so protects nobody."""
        return self._loss.unlimited

    @property
    def value(self) -> Exact | tuple[Exact, Exact]:
        """The exact epsilon or rho, as a `Fraction`, or infinity."""
        return self._amount

    @property
    def _amount(self) -> Exact:
        return math.inf if self.is_infinite else self._loss.amount

    def __add__(self, other: "PrivacyBudget") -> "PrivacyBudget":
        kind, mine, theirs = self._kind_with(other), self._loss, other._loss
        if mine.unlimited or theirs.unlimited:
            return kind.inf()
        return kind._of(_loss(mine.measure, mine.amount + theirs.amount, mine.delta + theirs.delta))

    def __sub__(self, other: "PrivacyBudget") -> "PrivacyBudget":
        kind, mine, theirs = self._kind_with(other), self._loss, other._loss
        if mine.unlimited:
            return kind.inf()
        if theirs.unlimited or theirs.amount > mine.amount or theirs.delta > mine.delta:
            raise InvalidInputError(
                f"{self} minus {other} would be negative.\nSubtract no more than the budget holds."
            )
        return kind._of(_loss(mine.measure, mine.amount - theirs.amount, mine.delta - theirs.delta))

    def __mul__(self, other: Number) -> Self:
        factor, mine = rational(other, "A budget's multiplier"), self._loss
        if factor < 0 or (mine.unlimited and not factor):
            raise InvalidInputError(
                f"{self} cannot be multiplied by {other}.\nUse a number above 0."
            )
        if mine.unlimited:
            return self
        return self._of(_loss(mine.measure, mine.amount * factor, mine.delta * factor))

    __rmul__ = __mul__

    def __truediv__(self, other: Number) -> Self:
        divisor = rational(other, "A budget's divisor")
        if divisor <= 0:
            raise InvalidInputError(f"{self} cannot be divided by {other}.\nUse a number above 0.")
        return self * (1 / divisor)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._loss == other._loss

    def __hash__(self) -> int:
        return hash((type(self), self._loss))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._loss.measure}={_plain(self._amount)})"

    def _kind_with(self, other: object) -> type["PrivacyBudget"]:
        if not isinstance(other, PrivacyBudget) or other._loss.measure != self._loss.measure:
            raise InvalidInputError(
                f"{self} cannot be combined with {other!r}.\n"
                f"Use another budget in {self._loss.measure}."
            )
        return type(other) if isinstance(other, ApproxDPBudget) else type(self)


class PureDPBudget(PrivacyBudget):
    """A budget of pure differential privacy.

    Args:
        epsilon: The privacy loss, which is at least 0. A smaller epsilon means more noise.
    """

    def __init__(self, epsilon: Number) -> None:
        super().__init__("epsilon", epsilon, 0)

    @property
    def epsilon(self) -> int | float:
        """The epsilon as an int or a float, which never means more than the exact `value`."""
        return _plain(self._amount)


class ApproxDPBudget(PrivacyBudget):
    """A budget of approximate differential privacy.

    A query needs a delta to choose its keys privately.

    Args:
        epsilon: The privacy loss, which is at least 0. A smaller epsilon means more noise.
        delta: The slack in that guarantee. Keep it far below one over the number of people. A delta
            of 1 makes the budget infinite.
    """

    def __init__(self, epsilon: Number, delta: Number) -> None:
        super().__init__("epsilon", epsilon, delta)

    @property
    def value(self) -> tuple[Exact, Exact]:
        """The exact epsilon and delta, as a pair of fractions."""
        return self._amount, self._loss.delta

    @property
    def epsilon(self) -> int | float:
        """The epsilon as an int or a float, which never means more than the exact one."""
        return _plain(self._amount)

    @property
    def delta(self) -> int | float:
        """The delta as an int or a float, which never means more than the exact one."""
        return _plain(self._loss.delta)

    def __repr__(self) -> str:
        return f"ApproxDPBudget(epsilon={self.epsilon}, delta={self.delta})"


class RhoZCDPBudget(PrivacyBudget):
    """A budget of zero-concentrated differential privacy, which buys Gaussian noise.

    A session with this budget also pays for a query in epsilon, at a rho of epsilon²/2.

    Args:
        rho: The privacy loss, which is at least 0. A smaller rho means more noise.
    """

    def __init__(self, rho: Number) -> None:
        super().__init__("rho", rho, 0)

    @property
    def rho(self) -> int | float:
        """The rho as an int or a float, which never means more than the exact `value`."""
        return _plain(self._amount)


Budget: TypeAlias = PrivacyBudget | PrivacyLoss


def to_loss(budget: object) -> PrivacyLoss:
    if isinstance(budget, PrivacyLoss):
        return budget
    if isinstance(budget, PrivacyBudget):
        return budget._loss
    raise InvalidInputError(
        f"A privacy budget is needed here, not a value of type {type(budget).__name__}.\n"
        "Pass, for example, PureDPBudget(1)."
    )


def written_like(model: Budget, loss: PrivacyLoss) -> Budget:
    """A loss in the class that the user chose for `model`."""
    return model._of(loss) if isinstance(model, PrivacyBudget) else loss


def _unlimited(measure: Measure) -> PrivacyLoss:
    return PrivacyLoss(measure, Fraction(0), unlimited=True)


def _loss(measure: Measure, amount: Fraction, delta: Fraction) -> PrivacyLoss:
    return _unlimited(measure) if delta >= 1 else PrivacyLoss(measure, amount, delta)


def _plain(exact: Exact) -> int | float:
    """An int or a float that never means more than `exact`, so it can always be spent."""
    if isinstance(exact, float):
        return exact
    if exact.denominator == 1:
        return exact.numerator
    nearest = float(exact)
    return nearest if rational(nearest, "A budget") <= exact else math.nextafter(nearest, 0)
