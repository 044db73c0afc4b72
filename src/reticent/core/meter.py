"""Integer noise for a sensitivity and a share, and the meter that every draw debits."""

import math
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction

from reticent.core.accounting.gaussian import ExactShare, pays_for, smoothing
from reticent.core.accounting.loss import PrivacyLoss, covers, subtract
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Ints, combine
from reticent.core.noise.integers import (
    convenient_scale,
    discrete_gaussian,
    discrete_laplace,
    truncated_laplace,
)


class Family(StrEnum):
    NONE = "none"
    LAPLACE = "Laplace"
    GAUSSIAN = "Gaussian"


@dataclass(frozen=True)
class Draw:
    """The law of one integer draw."""

    family: Family
    scale: float

    @property
    def deviation(self) -> float:
        """Of the continuous law, which is never below that of the discrete one."""
        return self.scale * (math.sqrt(2) if self.family is Family.LAPLACE else 1)


@dataclass(frozen=True)
class Noise:
    family: Family
    parameter: Fraction
    """The scale of a Laplace, or the variance of a Gaussian."""
    distance: Fraction = Fraction(0)
    """The L1 distance, or for a Gaussian the squared L2 distance, that it was made to hide."""
    limit: int | None = None
    """The largest draw, where a Laplace is truncated."""
    smoothing: Fraction = Fraction(0)
    """The part of a Gaussian's variance that lets it be accounted for as a continuous one."""

    @property
    def draw(self) -> Draw:
        gaussian = self.family is Family.GAUSSIAN
        return Draw(self.family, math.sqrt(self.parameter) if gaussian else float(self.parameter))

    def add_to(self, values: Ints) -> Ints:
        """Give each value its own draw."""
        if self.family is Family.NONE:
            return values
        if self.family is Family.GAUSSIAN:
            draws = discrete_gaussian(self.parameter, len(values))
        elif self.limit is None:
            draws = discrete_laplace(self.parameter, len(values))
        else:
            draws = truncated_laplace(self.parameter, self.limit, len(values))
        return combine([1, 1], [values, draws])


NO_NOISE = Noise(Family.NONE, Fraction(0))


def noise_for(l1: Fraction, l2_squared: Fraction, share: PrivacyLoss) -> Noise:
    """The noise that hides an integer shift of these norms. It spends no delta.

    A shift of L1 norm d changes the probability of any discrete Laplace vector by a factor
    of at most exp(d/scale). A shift of L2 norm d in a discrete Gaussian vector is
    d²/(2·variance)-zCDP (Canonne, Kamath and Steinke 2020).
    """
    if share.unlimited:
        return NO_NOISE
    if share.measure == "rho":
        extra = (
            smoothing(l2_squared, share.amount) if isinstance(share, ExactShare) else Fraction(0)
        )
        variance = l2_squared / (2 * share.amount) + extra
        return Noise(Family.GAUSSIAN, variance, l2_squared, smoothing=extra)
    return Noise(Family.LAPLACE, convenient_scale(l1 / share.amount), l1)


@dataclass(frozen=True)
class Price:
    """What is charged, and what the draws may spend in all. The first must pay for the second."""

    cost: PrivacyLoss
    spends: PrivacyLoss
    shared_delta: tuple[Fraction, int] | None = None
    """Where noise and a threshold share the delta: the threshold's rho, and a person's keys."""

    def __post_init__(self) -> None:
        if not pays_for(self.cost, self.spends, self.shared_delta):
            raise InvalidInputError(
                f"A charge of {self.cost} does not pay for noise at {self.spends}.\n"
                "Give the parts less, or the whole more."
            )


class Meter:
    """Funded by a charge. A draw that it cannot pay for raises before any noise exists."""

    def __init__(self, price: Price) -> None:
        self._funds = self.left = price.spends

    def pay(self, noise: Noise, delta: Fraction = Fraction(0)) -> Noise:
        """Pay for noise on values that move by its distance in all, and for a threshold's delta.

        The cost is worked out from the noise itself, by the bounds in `noise_for`.
        """
        if self._funds.unlimited:
            return noise
        if noise.family is Family.GAUSSIAN:
            rho = noise.distance / (2 * (noise.parameter - noise.smoothing))
            exact = noise.smoothing and noise.smoothing >= smoothing(noise.distance, rho)
            self.debit((ExactShare if exact else PrivacyLoss)("rho", rho, delta))
        else:
            epsilon = noise.distance / (noise.parameter or 1)
            self.debit(PrivacyLoss("epsilon", epsilon, delta, unlimited=not noise.parameter))
        return noise

    def pay_to_select(self, share: PrivacyLoss) -> None:
        """Pay for private selections, which the exact Gaussian curve does not cover."""
        self.debit(PrivacyLoss(**vars(share)))

    def debit(self, loss: PrivacyLoss) -> None:
        funds = self._funds
        same_noise = loss.measure == funds.measure and isinstance(loss, type(funds))
        if not funds.unlimited and not (
            (same_noise or not loss.amount) and covers(self.left, loss)
        ):
            raise InvalidInputError(
                f"A step needs {loss}, which the {self.left} left of its release cannot pay for.\n"
                "No noise was drawn for it. Give the steps shares of the release's own budget."
            )
        self.left = subtract(self.left, replace(loss, measure=funds.measure))
