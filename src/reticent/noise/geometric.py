"""The geometric distribution at any rational scale: P(G >= g) = exp(-g / scale)."""

from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from reticent.base.exact import Ints
from reticent.noise.bernoulli import bernoulli_exp
from reticent.noise.entropy import random_unsigned, uniform_below
from reticent.noise.reals import LazyUniform, exp_bounds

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
        offsets = offsets[bernoulli_exp(offsets, Fraction(_STEPS * a))]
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
            uniform = LazyUniform(int(longer[at]), 32)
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
    ratio_low, ratio_high = exp_bounds(Fraction(1, _STEPS), 96)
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
