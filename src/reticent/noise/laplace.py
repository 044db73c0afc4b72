"""The discrete Laplace distribution, whole or truncated."""

import math
from fractions import Fraction

import numpy as np

from reticent.base.errors import InvalidInputError
from reticent.base.exact import Ints, magnitude, rational
from reticent.noise.entropy import random_bits
from reticent.noise.geometric import propose_geometric
from reticent.noise.parameters import positive
from reticent.noise.rejection import collect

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
