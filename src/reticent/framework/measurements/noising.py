"""Adding exact integer noise to integers and to floats."""

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, ball, rational, sqrt_up, upper
from reticent.core.meter import Family, Noise
from reticent.core.noise.entropy import uniform_below
from reticent.core.noise.integers import convenient_scale
from reticent.framework.distances import Amount
from reticent.framework.domains import INT_RANGE

# The grid for floats is this many halvings below the scale. Draws then stay below 2^53,
# but for a chance under 2^-10000.
_GRID_BITS = {Family.LAPLACE: 32, Family.GAUSSIAN: 45}
_MANTISSA = 2**53


@dataclass(frozen=True)
class Noiser:
    """Floats are moved to a power-of-two grid, and get integer noise in its steps.

    The last float addition rounds an exact sum, which is post-processing.
    """

    family: Family
    scale: Fraction
    floats: bool

    def add_to(self, values: Any) -> NDArray[Any]:
        if not self.floats:
            noisy = self._noise.add_to(np.asarray(values, dtype=np.int64))
            return (noisy.clip(*INT_RANGE) if noisy.dtype == object else noisy).astype(np.int64)
        # A NaN is at no finite distance from a number, so any public value can stand for it.
        finite = np.nan_to_num(np.asarray(values, dtype=np.float64))
        if not self.scale:
            return finite
        step = float(self._step)
        draws = self._noise.add_to(np.zeros(len(finite), dtype=np.int64)).astype(np.float64)
        with np.errstate(over="ignore"):
            moved: Floats = self._on_grid(finite, step) + draws * step + 0.0
        return moved.clip(-sys.float_info.max, sys.float_info.max)

    def loss(self, distance: Amount, length: Amount) -> Amount:
        """Epsilon for an L1 distance, or rho for an L2 distance over `length` values.

        Laplace: floats are rounded at random without bias, so an output's probability is a
        line between two grid points whose ratio is at most exp(1/t), for noise of t steps.
        Its logarithm then moves by at most exp(1/t) - 1 for each step of distance, and
        t = scale/step + 1/2 makes that at most step/scale. No term depends on the length.

        Gaussian: rounding to the nearest step adds up to one step to each gap.
        """
        if distance == 0 or not self.scale or distance == math.inf:
            return math.inf if distance else Fraction(0)
        if self.family is Family.LAPLACE:
            return distance / self.scale
        rounding = self._step * sqrt_up(Fraction(length)) if self.floats else 0
        return ((distance + rounding) / self.scale) ** 2 / 2

    def chance_above(self, margin: Fraction) -> Fraction:
        """At least the chance that noise and rounding add more than `margin` to a value."""
        if not self.scale:
            return Fraction(margin < 0)
        least = math.floor(margin / self._step - self.floats) + 1
        parameter = self._noise.parameter
        if self.family is Family.LAPLACE:
            if least < 1:
                return Fraction(1)
            chance = (-ball(least / parameter)).exp() / (1 + (-ball(1 / parameter)).exp())
        else:
            # Past one deviation the density is convex, so its sum is within this integral.
            start = least - Fraction(1, 2)
            if start < 0 or start**2 < parameter:
                return Fraction(1)
            chance = (ball(start) / ball(2 * parameter).sqrt()).erfc() / 2
        return Fraction(1, 10**300) if chance < 1e-300 else upper(chance)

    @cached_property
    def _step(self) -> Fraction:
        if not self.floats:
            return Fraction(1)
        return Fraction(2) ** (math.frexp(self.scale)[1] - _GRID_BITS[self.family])

    @cached_property
    def _noise(self) -> Noise:
        steps = self.scale / self._step
        if not steps:
            return Noise(Family.NONE, steps)
        if self.family is Family.GAUSSIAN:
            return Noise(self.family, steps**2)
        return Noise(self.family, convenient_scale(steps + Fraction(self.floats, 2)))

    def _on_grid(self, values: Floats, step: float) -> Floats:
        # Floats from this size up are multiples of the step already.
        large = _MANTISSA * step
        sizes = np.minimum(np.abs(values), large) / step
        if self.family is Family.GAUSSIAN:
            whole = np.rint(sizes)
        else:
            whole = np.floor(sizes)
            whole += _coins(sizes - whole)
        return np.where(np.abs(values) < large, np.copysign(whole * step, values), values)


def _coins(chances: Floats) -> NDArray[np.bool_]:
    """Each is true with exactly its chance. A tie in 53 bits is settled by the next 53."""
    scaled = chances * _MANTISSA
    leading = scaled.astype(np.int64)
    drawn = uniform_below(_MANTISSA, len(chances))
    heads: NDArray[np.bool_] = drawn < leading
    if (tied := np.flatnonzero((drawn == leading) & (scaled > leading))).size:
        heads[tied] = _coins(scaled[tied] - leading[tied])
    return heads


def read_scale(scale: object) -> Fraction:
    exact = rational(scale, "scale")
    if exact and not 1e-100 <= exact <= 1e100:
        raise InvalidInputError(f"scale must be 0, or from 1e-100 to 1e100, not {scale}.")
    return exact
