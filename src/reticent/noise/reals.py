"""Exact comparison of a uniform real number with exp(-x), in big integers."""

from dataclasses import dataclass
from fractions import Fraction

from reticent.noise.entropy import random_bytes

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
