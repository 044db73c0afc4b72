"""The geometric, discrete Laplace and discrete Gaussian distributions, drawn exactly."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Ints, magnitude, rational
from reticent.core.noise import bernoulli
from reticent.core.noise.entropy import (
    collect,
    positive,
    random_bits,
    random_unsigned,
    uniform_below,
)

_STEPS = 32
"""The one scale that is drawn from a table. All others are built on it."""

_UNSETTLED = -1


def propose_geometric(scale: Fraction, tries: int) -> Ints:
    """Independent geometric values: the survivors of `tries` tries, 98% of them or more.

    Write scale/32 = a/b. Let Q be geometric of scale 32, and R uniform below a and kept with
    probability exp(-R/32a). Each x >= 0 is a·Q + R in one way, with weight
    exp(-Q/32 - R/32a) = exp(-x/32a). So X = a·Q + R is geometric of scale 32a, and
    P(floor(X/b) >= g) = P(X >= b·g) = exp(-g/scale).
    """
    a, b = (scale / _STEPS).as_integer_ratio()
    if a == 1:
        offsets = np.zeros(tries, dtype=np.int64)
    else:
        offsets = uniform_below(a, tries)
        offsets = offsets[bernoulli.bernoulli_exp(offsets, Fraction(_STEPS * a))]
    steps = _draw_steps(offsets.size)
    reach = a * (int(steps.max(initial=0)) + 1)
    if reach <= b:
        return np.zeros(steps.size, dtype=np.int64)
    values: Ints = steps.astype(np.int64 if reach < 2**63 else object)
    values *= a
    values += offsets
    values //= b
    return values.astype(np.int64, copy=False) if reach // b < 2**63 else values


def _draw_steps(size: int) -> NDArray[np.int64]:
    """Geometric values of scale 32.

    Q counts the k >= 1 with U < exp(-k/32), for a uniform real U, so P(Q >= k) = exp(-k/32).
    The first 16 bits of U settle that count 99.5% of the time, and the first 32 nearly always.
    """
    prefixes = random_unsigned(16, size)
    steps = _steps_by_prefix().take(prefixes).astype(np.int64)
    unsettled = (steps == _UNSETTLED).nonzero()[0]
    if unsettled.size:
        longer = prefixes[unsettled].astype(np.int64) << 16 | random_unsigned(16, unsettled.size)
        least, most = _bracket(longer, longer)
        for at in (least != most).nonzero()[0]:
            uniform = bernoulli.LazyUniform(int(longer[at]), 32)
            while uniform.is_below_exp(Fraction(int(least[at]) + 1, _STEPS)):
                least[at] += 1
        steps[unsettled] = least
    return steps


def _bracket(first: Ints, last: Ints) -> tuple[Ints, Ints]:
    """Count the thresholds surely, and possibly, above a U whose 32 leading bits are first..last.

    If the counts agree, some listed threshold is surely not above U, since the last has a lower
    bound of 0. Then neither is any later one, and the count is Q.
    """
    lows, highs = _thresholds()
    return (
        lows.size - np.searchsorted(lows, last, side="right"),
        highs.size - np.searchsorted(highs, first, side="right"),
    )


@cache
def _thresholds() -> tuple[Ints, Ints]:
    """Lower and upper bounds on 2^32 · exp(-k/32), rising, from the first below 1 back to k = 1."""
    ratio_low, ratio_high = bernoulli.exp_bounds(Fraction(1, _STEPS), 96)
    low = high = 1 << 96
    lows, highs = [], []
    while low >> 64:
        low, high = low * ratio_low >> 96, (high * ratio_high >> 96) + 1
        lows.append(low >> 64)
        highs.append((high >> 64) + 1)
    return np.array(lows[::-1], dtype=np.int64), np.array(highs[::-1], dtype=np.int64)


@cache
def _steps_by_prefix() -> NDArray[np.int16]:
    """Q for each value of U's first 16 bits, where they settle it."""
    first = np.arange(2**16, dtype=np.int64) << 16
    least, most = _bracket(first, first + (2**16 - 1))
    return np.where(least == most, least, _UNSETTLED).astype(np.int16)


_FAST_NUMERATOR = 2**52


def convenient_scale(scale: Fraction) -> Fraction:
    """Round a scale up, by less than a relative 2^-31, so that 64-bit integers can sample it.

    A scale with a short numerator is returned as it is. Any other keeps its leading 32 or 33
    bits. Above about 2^58 the noise itself outgrows 64 bits, whatever the rounding.
    """
    scale = positive(scale, "scale")
    if scale.numerator <= _FAST_NUMERATOR:
        return scale
    unit = Fraction(2) ** (scale.numerator.bit_length() - scale.denominator.bit_length() - 32)
    return math.ceil(scale / unit) * unit


def discrete_laplace(scale: Fraction, size: int) -> Ints:
    """Integers with P(z) proportional to exp(-|z| / scale).

    A geometric magnitude has that weight, and `with_signs` keeps it.
    """
    scale = positive(scale, "scale")
    return collect(lambda tries: with_signs(propose_geometric(scale, tries)), size)


def truncated_laplace(scale: Fraction, limit: int, size: int) -> Ints:
    """Integers in [-limit, limit] with P(z) proportional to exp(-|z| / scale).

    The magnitude is a geometric value modulo m = limit + 1. Remainder r gathers the weights
    exp(-(r + j·m)/scale) over all j, which is exp(-r/scale) times a constant. No try is lost to
    the limit, however narrow it is.
    """
    scale = positive(scale, "scale")
    modulus, remainder = divmod(rational(limit, "limit") + 1, 1)
    if modulus < 1 or remainder:
        raise InvalidInputError(f"limit must be a whole number of at least 0, not {limit}.")

    def propose(tries: int) -> Ints:
        magnitudes = propose_geometric(scale, tries)
        if magnitude(magnitudes) >= modulus:
            magnitudes %= modulus
        if modulus <= 2**63:
            magnitudes = magnitudes.astype(np.int64, copy=False)
        return with_signs(magnitudes)

    return collect(propose, size)


def with_signs(magnitudes: Ints) -> Ints:
    """Give each magnitude a fair sign and reject -0, so that each z has half the weight of |z|."""
    negative = random_bits(magnitudes.size).view(np.int8)
    signed: Ints = magnitudes * (1 - 2 * negative)
    survivors: Ints = signed[magnitudes >= negative]
    return survivors


def discrete_gaussian(variance: Fraction, size: int) -> Ints:
    """Integers with P(z) proportional to exp(-z² / 2v), where v is `variance`.

    A geometric magnitude y of scale t is kept with probability exp(-(y - v/t)²/2v). Its weight
    becomes exp(-y/t - y²/2v + y/t - v/2t²), a constant times exp(-y²/2v), and `with_signs` keeps
    that. Any t is exact. One just above sqrt(v) keeps from 30% to 76% of tries. The variance is
    never rounded.
    """
    variance = positive(variance, "variance")
    scale = convenient_scale(Fraction(math.isqrt(math.floor(variance)) + 1))

    def propose(tries: int) -> Ints:
        magnitudes = propose_geometric(scale, tries)
        kept = bernoulli.bernoulli_exp_lazy(
            _estimate_exponents(magnitudes, scale, variance),
            lambda at: (int(magnitudes[at]) - variance / scale) ** 2 / (2 * variance),
        )
        return with_signs(magnitudes.compress(kept))

    return collect(propose, size)


def _estimate_exponents(magnitudes: Ints, scale: Fraction, variance: Fraction) -> Floats:
    """x = (y - v/t)²/2v to within 2^-40, unless both it and the estimate are above 31.

    With c = v/t² < 1, x = w²/2 where w = (y/t - c)/sqrt(c). Relative errors of 2^-51 in y/t, c
    and their difference move w by under 2^-50·(|w| + 1), since sqrt(c) < 1, and x <= 32 means
    |w| <= 8. The cap on 1/2c acts only if t = 1 and v < 2^-65. Then x and its estimate are both
    below 2^-65 at y = 0, and both above 2^63 elsewhere.
    """
    top = variance.numerator * scale.denominator**2
    bottom = variance.denominator * scale.numerator**2
    estimates = bernoulli.estimate_ratio(magnitudes, scale)
    estimates -= top / bottom
    estimates *= estimates
    estimates *= min(bottom, 2 * top * bernoulli.HUGE) / (2 * top)
    return estimates
