from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reticent.core.exact import combine, simplest_fraction, sqrt_up

seeded = settings(derandomize=True, database=None, max_examples=200, deadline=None)


@pytest.mark.parametrize(
    ("value", "fraction"),
    [(0.2, "1/5"), (1 / 3, "1/3"), (1e-7, "1/10000000"), (2.5e-9, "1/400000000"), (-0.75, "-3/4")],
)
def test_a_float_means_its_simplest_fraction(value, fraction):
    assert simplest_fraction(value) == Fraction(fraction)


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_the_simplest_fraction_rounds_back(value):
    assert float(simplest_fraction(value)) == value


@seeded
@given(st.fractions(min_value=0, max_value=10**30))
def test_square_roots_round_up_and_barely(value):
    assert value <= sqrt_up(value) ** 2 <= value * (1 + Fraction(1, 2**60))
    assert sqrt_up(value**2) == value


def test_combining_never_wraps():
    large = np.array([2**62, -(2**63)])
    assert combine([3, 1], [large, large]).tolist() == [2**64, -(2**65)]
    assert combine([2**70], [np.array([0])]).tolist() == [0]
