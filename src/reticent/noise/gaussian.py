"""The discrete Gaussian distribution."""

import math
from fractions import Fraction

from reticent.base.exact import Floats, Ints
from reticent.noise.bernoulli import HUGE, bernoulli_exp_lazy, estimate_ratio
from reticent.noise.geometric import propose_geometric
from reticent.noise.laplace import convenient_scale, with_signs
from reticent.noise.parameters import positive
from reticent.noise.rejection import collect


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
        kept = bernoulli_exp_lazy(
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
    estimates = estimate_ratio(magnitudes, scale)
    estimates -= top / bottom
    estimates *= estimates
    estimates *= min(bottom, 2 * top * HUGE) / (2 * top)
    return estimates
