"""Exact biased coins, on arrays.

Each coin is the event U < p for its own uniform real U. The leading bits of U nearly always
settle it, and the others are drawn only when they do not.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Ints, rational
from reticent.core.noise.entropy import random_bytes, random_unsigned

Bools: TypeAlias = NDArray[np.bool_]

HUGE = 2**64
"""Where estimates are capped, so that no float overflows."""

_PREFIX_BITS = 16
_SQUARINGS = 10
_MARGIN = 2.0**-20


def bernoulli(p: Fraction, size: int) -> Bools:
    """Coins that are true with probability p.

    U and p are compared by their first digit in base 256. After a tie the rest of U is again
    uniform, and is compared with the rest of p.
    """
    p = rational(p, "p")
    if not 0 <= p <= 1:
        raise InvalidInputError(f"p must be between 0 and 1, not {p}.")
    digit = min(255, math.floor(256 * p))
    drawn = random_unsigned(8, size)
    heads = drawn < digit
    ties = np.flatnonzero(drawn == digit)
    if ties.size:
        heads[ties] = bernoulli(256 * p - digit, ties.size)
    return heads


def bernoulli_exp(values: Ints, scale: Fraction) -> Bools:
    """For each value >= 0, a coin that is true with probability exp(-value / scale)."""
    flat = values.ravel()
    heads = bernoulli_exp_lazy(
        estimate_ratio(flat, scale), lambda at: Fraction(int(flat[at]), scale)
    )
    return heads.reshape(values.shape)


def bernoulli_exp_lazy(estimates: Floats, exact: Callable[[int], Fraction]) -> Bools:
    """For each i, a coin that is true with probability exp(-x), where x = exact(i) >= 0.

    `estimates[i]` must be within 2^-24 of x, unless both are above 31. Since exp(-x) has slope
    at most 1, `estimate_exp` is then within 2^-22 of the probability. Floats settle a coin only
    if all the reals with U's first 16 bits are on one side of that estimate, by a margin four
    times as wide. About 1 coin in 60,000 is left, and big integers finish it with the same U.
    """
    cells = 2.0**_PREFIX_BITS
    prefixes = random_unsigned(_PREFIX_BITS, estimates.size)
    lead = estimate_exp(estimates)
    lead *= cells
    lead -= prefixes
    heads = lead > 1 + _MARGIN * cells
    for at in (heads ^ (lead >= -_MARGIN * cells)).nonzero()[0].tolist():
        heads[at] = LazyUniform(int(prefixes[at]), _PREFIX_BITS).is_below_exp(exact(at))
    return heads


def estimate_exp(x: Floats) -> Floats:
    """exp(-x) to within 2^-23, for x >= 0, from IEEE arithmetic alone.

    With n = 1024, ((2n - x)/(2n + x))^n = exp(-2n·artanh(x/2n)) = exp(-x - e), and for x <= 32
    the series of artanh gives 0 <= e <= x³/(11.9·n²). As x³·exp(-x) < 1.35, the error is under
    0.114/n² = 0.912·2^-23. Rounding adds at most 4n·2^-53 = 2^-41, and capping x at 32 adds 2^-46.
    """
    twice_n = 2.0 ** (_SQUARINGS + 1)
    capped = np.minimum(x, 32.0)
    power: Floats = twice_n - capped
    capped += twice_n
    power /= capped
    for _ in range(_SQUARINGS):
        power *= power
    return power


def estimate_ratio(values: Ints, scale: Fraction) -> Floats:
    """values / scale for values >= 0, after at most three roundings.

    The relative error is under 2^-51, except that a ratio above `HUGE` may come out as any
    float from `HUGE` to its square, and one below 2^-900 as anything that small.
    """
    top, bottom = scale.numerator, scale.denominator
    if values.dtype == object:
        return np.array([min(value * bottom, HUGE * top) / top for value in values.tolist()])
    estimates = values.astype(np.float64)
    estimates *= min(bottom, HUGE * top) / top
    return estimates


_GUARD_BITS = 16


def exp_bounds(x: Fraction, bits: int) -> tuple[int, int]:
    """Integers, a unit or two apart, with low <= 2^bits · exp(-x) <= high, for x >= 0.

    The series of exp(x) has positive terms. It is summed twice in fixed point, rounding every
    term down and then up. Past term 2x each is at most half the one before, so the last term
    bounds all that are left out.
    """
    if x >= bits:
        return 0, 1
    top, bottom = x.numerator, x.denominator
    one = 1 << (bits + _GUARD_BITS)
    term_down = term_up = sum_down = sum_up = one
    index = 0
    while term_up > 1 or index * bottom < 2 * top:
        index += 1
        term_down = term_down * top // (bottom * index)
        term_up = -(-term_up * top // (bottom * index))
        sum_down += term_down
        sum_up += term_up
    return (one << bits) // (sum_up + term_up), -(-(one << bits) // sum_down)


@dataclass
class LazyUniform:
    """A uniform real U in [0, 1), of which only the first `bits` bits have been drawn."""

    prefix: int
    bits: int

    def is_below_exp(self, x: Fraction) -> bool:
        """Whether U < exp(-x).

        U lies in [prefix, prefix + 1) / 2^bits. More bits are drawn until that interval is clear
        of the bounds on exp(-x), which happens with probability 1.
        """
        while True:
            low, high = exp_bounds(x, self.bits)
            if not low <= self.prefix < high:
                return self.prefix < low
            self.prefix = self.prefix << 32 | int.from_bytes(random_bytes(4))
            self.bits += 32
