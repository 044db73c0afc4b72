import math
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from reticent.core.errors import InvalidInputError
from reticent.core.noise.integers import _estimate_exponents, discrete_gaussian

AWKWARD = Fraction(3**70 + 1, 3**70)
SMALL = [Fraction(1, 9), 1 / AWKWARD, Fraction(1), Fraction(200), 180**2 * AWKWARD]
LARGE = [2**31, 2**50 - 1, 2**55 + 1, 2**61, 10**40, pytest.param(10**400, id="1e400")]
TINY = [Fraction(1, 10**12), Fraction(1, 10**24), Fraction(3, 10**400)]


def assert_gaussian(values, variance, fits):
    limit = int(10 * math.sqrt(variance))
    for factor in (1, 0.8, 1.2):
        weights = np.exp(-((np.arange(-limit, limit + 1) / factor) ** 2) / float(2 * variance))
        assert fits(values + limit, weights) == (factor == 1)


@pytest.mark.parametrize("variance", SMALL, ids=float)
def test_small_variances_fit(variance, fits):
    assert_gaussian(discrete_gaussian(variance, 200_000), variance, fits)


@pytest.mark.parametrize("sigma", LARGE, ids=float)
def test_large_variances_fit_and_have_uniform_low_bits(sigma, fits):
    values = discrete_gaussian(sigma**2 * AWKWARD, 10_000)
    assert values.dtype == np.int64 or sigma > 2**58
    # At these scales a bin's exact mass is within 1e-9 of the continuous one.
    edges = np.linspace(-3, 3, 25)
    bins = np.digitize([value / sigma for value in values.tolist()], edges)
    for factor in (1, 0.8, 1.2):
        masses = np.diff(stats.norm.cdf(edges, scale=factor), prepend=0, append=1)
        assert fits(bins, masses) == (factor == 1)
    assert fits(values % 256, np.ones(256))


def test_tiny_variances_give_zero():
    for variance in TINY:
        assert not discrete_gaussian(variance, 1000).any()


@pytest.mark.usefixtures("slow_paths")
def test_the_slow_paths_fit(fits):
    assert_gaussian(discrete_gaussian(Fraction(7, 3), 2000), Fraction(7, 3), fits)


def test_the_estimated_exponents_keep_their_bound():
    for variance in [*TINY, *SMALL, 2**100 * AWKWARD, 10**80 * AWKWARD]:
        scale = Fraction(math.isqrt(int(variance)) + 1)
        magnitudes = [int(scale * k / 7) for k in range(100)]
        estimates = _estimate_exponents(np.array(magnitudes), scale, variance)
        for y, estimate in zip(magnitudes, map(Fraction, estimates), strict=True):
            x = (y - variance / scale) ** 2 / (2 * variance)
            assert abs(estimate - x) < 2**-40 or min(estimate, x) > 31


def test_working_memory_does_not_grow_with_size():
    tracemalloc.start()
    try:
        values = discrete_gaussian(Fraction(2**80), 1_000_000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < values.nbytes + 4_000_000


def test_edges():
    assert discrete_gaussian(Fraction(1), 0).shape == (0,)
    with pytest.raises(InvalidInputError, match="variance"):
        discrete_gaussian(Fraction(0), 1)
