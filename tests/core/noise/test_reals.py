from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest

from reticent.core.noise.bernoulli import LazyUniform, exp_bounds

EXPONENTS = [0, Fraction(1, 10**40), Fraction(1, 32), 1, Fraction(31, 2), 47, 199, 10**4]


@pytest.mark.parametrize("bits", [0, 16, 48, 200])
def test_bounds_hold_and_are_tight(bits):
    for x in map(Fraction, EXPONENTS):
        low, high = exp_bounds(x, bits)
        with localcontext(prec=150):
            assert low <= (-Decimal(x.numerator) / x.denominator).exp() * 2**bits <= high
        assert high - low <= 2


def test_a_prefix_that_straddles_the_threshold_is_extended(fits):
    scaled = 2**16 * np.exp(-1)
    below = [LazyUniform(int(scaled), 16).is_below_exp(Fraction(1)) for _ in range(5000)]
    share = scaled % 1
    assert fits(below, [1 - share, share])
    assert not fits(below, [1 - 1.2 * share, 1.2 * share])


def test_one_uniform_gives_consistent_answers():
    for _ in range(50):
        uniform = LazyUniform(0, 0)
        answers = [uniform.is_below_exp(Fraction(k, 4)) for k in range(10)]
        assert answers[0]
        assert answers == sorted(answers, reverse=True)
