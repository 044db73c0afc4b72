from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from reticent.core.errors import InvalidInputError
from reticent.core.noise.integers import convenient_scale, discrete_laplace, truncated_laplace

AWKWARD = Fraction(3**70 + 1, 3**70)
SMALL = [Fraction(1, 3), Fraction(1), Fraction(10, 3), Fraction(32), Fraction(180), 5 * AWKWARD]
LARGE = [Fraction(2**31 * 10, 3), 2**50 - 1, 2**50, 2**40 * AWKWARD, 2**60, 2**63 + 1, 10**40]


def weights(scale, limit):
    return np.exp(-np.abs(np.arange(-limit, limit + 1)) / float(scale))


def assert_laplace(values, scale, limit, fits):
    assert fits(values + limit, weights(scale, limit))
    assert not fits(values + limit, weights(scale * 1.2, limit))
    assert not fits(values + limit, weights(scale * 0.8, limit))


@pytest.mark.parametrize("scale", SMALL, ids=float)
def test_small_scales_fit(scale, fits):
    values = discrete_laplace(scale, 100_000)
    assert values.dtype == np.int64
    assert_laplace(values, scale, int(40 * scale), fits)


@pytest.mark.parametrize("scale", [*LARGE, pytest.param(10**400, id="1e400")], ids=float)
def test_large_scales_fit_and_have_uniform_low_bits(scale, fits):
    values = discrete_laplace(Fraction(scale), 20_000)
    assert values.dtype == np.int64 or scale > 2**58
    # At these scales a bin's exact mass is within 1e-9 of the continuous one.
    edges = np.linspace(-4, 4, 33)
    bins = np.digitize([value / int(scale) for value in values.tolist()], edges)
    for factor in (1, 0.8, 1.2):
        masses = np.diff(stats.laplace.cdf(edges, scale=factor), prepend=0, append=1)
        assert fits(bins, masses) == (factor == 1)
    assert fits(values % 256, np.ones(256))


@pytest.mark.parametrize("scale", [Fraction(1, 10**12), Fraction(7, 10**400)], ids=["12", "400"])
def test_tiny_scales_give_zero(scale):
    assert not discrete_laplace(scale, 1000).any()


@pytest.mark.usefixtures("slow_paths")
def test_the_slow_paths_fit(fits):
    assert_laplace(discrete_laplace(Fraction(7, 3), 3000), Fraction(7, 3), 90, fits)


def test_single_draws_fit(fits):
    values = np.concatenate([discrete_laplace(Fraction(1), 1) for _ in range(3000)])
    assert_laplace(values, 1, 40, fits)


def test_neighbouring_draws_are_independent(fits):
    first, second = np.clip(discrete_laplace(Fraction(1), 100_000), -1, 1).reshape(-1, 2).T + 1
    one = [1, np.e - 1, 1]
    assert fits(3 * first + second, np.outer(one, one).ravel())


@pytest.mark.parametrize(("scale", "limit"), [(1, 1), (Fraction(10, 3), 7), (180, 200), (2, 80)])
def test_truncated_noise_fits(scale, limit, fits):
    assert_laplace(truncated_laplace(Fraction(scale), limit, 200_000), scale, limit, fits)


@pytest.mark.parametrize("scale", [2**40, 10**40])
def test_a_limit_far_below_the_scale_is_flat(scale, fits):
    values = truncated_laplace(Fraction(scale), 3, 10_000)
    assert values.dtype == np.int64
    assert fits(values + 3, np.ones(7))


@pytest.mark.parametrize("scale", [1, 2**59, 10**40])
@pytest.mark.parametrize("limit", [0, 2**63 - 1, 2**63, 10**39])
def test_extreme_limits_hold(scale, limit):
    assert max(map(abs, truncated_laplace(Fraction(scale), limit, 200).tolist())) <= limit


@pytest.mark.parametrize("scale", [Fraction(180), Fraction(10, 3), Fraction(1, 10**12), 2**50 - 1])
def test_simple_scales_are_already_convenient(scale):
    assert convenient_scale(scale) == scale


def test_other_scales_round_up_slightly():
    for power in range(-40, 140):
        for scale in (Fraction(2) ** power * AWKWARD, Fraction(2) ** power / AWKWARD):
            rounded = convenient_scale(scale)
            assert scale <= rounded <= scale * (1 + Fraction(1, 10**9))
            assert rounded.numerator <= max(2**34, rounded)


def test_empty_draws():
    assert discrete_laplace(Fraction(1), 0).shape == (0,)
    assert truncated_laplace(Fraction(1), 3, 0).shape == (0,)


def test_bad_parameters_are_refused():
    for scale in (0, -1, float("inf")):
        with pytest.raises(InvalidInputError, match="scale"):
            discrete_laplace(scale, 1)
    for limit in (-1, 1.5):
        with pytest.raises(InvalidInputError, match="limit"):
            truncated_laplace(Fraction(1), limit, 1)
