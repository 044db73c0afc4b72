"""Laplace and Gaussian noise on numbers, vectors and dicts, drawn as exact integers."""

import math
import sys
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Number, ball, rational, sqrt_up, upper
from reticent.core.meter import Family, Noise
from reticent.core.noise.entropy import uniform_below
from reticent.core.noise.integers import convenient_scale
from reticent.framework.core import Measurement, misfit
from reticent.framework.distances import (
    ABSOLUTE,
    L01INF,
    L02INF,
    L1,
    L2,
    PURE,
    ZCDP,
    Amount,
    Metric,
    approximate,
)
from reticent.framework.domains import (
    INT_RANGE,
    AtomDomain,
    Domain,
    MapDomain,
    VectorDomain,
    like,
    number_type,
)

# Rounding is allowed for at this length, where a vector's own is not public.
_LONGEST = 2**32

# The grid for floats is this many halvings below the scale. Draws then stay below 2^53,
# but for a chance under 2^-10000.
_GRID_BITS = {Family.LAPLACE: 32, Family.GAUSSIAN: 45}
_MANTISSA = 2**53


def make_laplace(input_domain: Domain, input_metric: Metric, scale: Number) -> Measurement:
    """A measurement that adds Laplace noise of this `scale` to a number or a vector.

    The input metric is `absolute_distance` for a number, and `l1_distance` for a vector. Integers
    get integer noise. Its loss in epsilon is the distance divided by the scale.
    """
    return _additive(Family.LAPLACE, input_domain, input_metric, scale, (L1,))


def make_gaussian(input_domain: Domain, input_metric: Metric, scale: Number) -> Measurement:
    """A measurement that adds Gaussian noise to a number or a vector.

    `scale` is the standard deviation. The input metric is `absolute_distance` for a number, and
    `l2_distance` for a vector. Integers get integer noise. Its loss in rho is (distance / scale)² /
    2.
    """
    # An L1 distance is at least the L2 distance.
    return _additive(Family.GAUSSIAN, input_domain, input_metric, scale, (L2, L1))


def make_laplace_threshold(
    input_domain: Domain, input_metric: Metric, scale: Number, threshold: Number
) -> Measurement:
    """A measurement that adds Laplace noise of this `scale` to a dict whose keys are private.

    It keeps the keys whose noisy value is strictly above `threshold`, or strictly below one that is
    negative. The input metric is `l01inf_distance`, and the loss is (epsilon, delta).
    """
    return _thresholded(Family.LAPLACE, input_domain, input_metric, scale, threshold, (L01INF,))


def make_gaussian_threshold(
    input_domain: Domain, input_metric: Metric, scale: Number, threshold: Number
) -> Measurement:
    """A measurement that adds Gaussian noise of this `scale` to a dict whose keys are private.

    It keeps the keys whose noisy value is strictly above `threshold`, or strictly below one that is
    negative. The input metric is `l02inf_distance`, and the loss is (rho, delta).
    """
    metrics = (L02INF, L01INF)
    return _thresholded(Family.GAUSSIAN, input_domain, input_metric, scale, threshold, metrics)


def _additive(
    family: Family, domain: Domain, metric: Metric, scale: Number, metrics: tuple[Metric, ...]
) -> Measurement:
    vector = domain if isinstance(domain, VectorDomain) else None
    kind = number_type(vector.element_domain if vector else domain)
    if kind is None or metric not in (metrics if vector else (ABSOLUTE,)):
        needs = f"a number under {ABSOLUTE}, or a vector of numbers under {metrics[0]}"
        fix = "Aggregate first, as with dp.t.then_sum()."
        raise misfit(family.lower(), domain, metric, needs, fix)
    noiser = Noiser(family, read_scale(scale), floats=kind is float)
    length = (vector.size or _LONGEST) if vector else 1

    def release(value: Any) -> Any:
        if not vector:
            return noiser.add_to([value]).item()
        if len(value) > length:
            raise InvalidInputError(
                f"A vector of over {_LONGEST:,} values needs a size in its domain."
            )
        return like(value, noiser.add_to(value))

    measure = PURE if family is Family.LAPLACE else ZCDP
    return Measurement(domain, metric, release, lambda d: noiser.loss(d, length), measure)


def _thresholded(
    family: Family,
    domain: Domain,
    metric: Metric,
    scale: Number,
    threshold: Number,
    metrics: tuple[Metric, ...],
) -> Measurement:
    """Outside the event that a key of one input alone is kept, this is noise on shared keys.

    There are at most l0 such keys, each of value at most the largest gap. A key whose value
    is 0 is at distance 0 from an absent one, so it is never kept. The noise is symmetric, so
    keeping the values below a negative threshold has the same chances as keeping those above.
    """
    if (
        not isinstance(domain, MapDomain)
        or not number_type(domain.value_domain)
        or not isinstance(domain.key_domain, AtomDomain)
        or domain.key_domain.T is float
        or metric not in metrics
    ):
        needs = f"a dict from text, integers or booleans to numbers, under {metrics[0]}"
        raise misfit("A threshold", domain, metric, needs, "Start with dp.t.then_count_by().")
    key = domain.key_domain.T
    noiser = Noiser(family, read_scale(scale), floats=number_type(domain.value_domain) is float)
    limit = rational(threshold, "threshold")
    if abs(limit) > 1e300:
        raise InvalidInputError("threshold must be within ±1e300.")
    limit = Fraction(float(limit)) if noiser.floats else limit

    def release(values: Any) -> dict[Any, Any]:
        keys = sorted(key(each) for each, value in values.items() if value > 0 or value < 0)
        noisy = noiser.add_to([values[each] for each in keys]).tolist()
        pairs = zip(keys, noisy, strict=True)
        return {each: x for each, x in pairs if (x < limit if limit < 0 else x > limit)}

    def bound(distance: tuple[Fraction, Fraction, Fraction]) -> tuple[Amount, Fraction]:
        keys, total, largest = distance
        largest = min(largest, total)
        if not keys or not largest:
            return Fraction(0), Fraction(0)
        total = min(total, keys * largest)
        if family is Family.GAUSSIAN:
            squared = min(
                total**2, keys * largest**2, total * largest if metric == L01INF else total**2
            )
            total = sqrt_up(squared)
        delta = min(Fraction(1), keys * noiser.chance_above(abs(limit) - largest))
        return noiser.loss(total, keys), delta

    measure = approximate(PURE if family is Family.LAPLACE else ZCDP)
    return Measurement(domain, metric, release, bound, measure)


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
