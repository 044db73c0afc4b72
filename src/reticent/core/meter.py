"""Integer noise, calibrated to a sensitivity and a share of the budget."""

import math
from dataclasses import dataclass
from fractions import Fraction

from reticent.core.accounting.gaussian import ExactShare, smoothing
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Ints, combine
from reticent.core.noise.integers import (
    convenient_scale,
    discrete_gaussian,
    discrete_laplace,
    truncated_laplace,
)
from reticent.postprocess.tails import Draw, Family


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
