from fractions import Fraction

import numpy as np
import pytest

from reticent.core.errors import InvalidInputError
from reticent.core.noise import bernoulli as coins
from reticent.core.noise.bernoulli import (
    bernoulli,
    bernoulli_exp,
    estimate_exp,
    estimate_ratio,
    exp_bounds,
)


@pytest.mark.parametrize("p", [Fraction(1, 2), Fraction(1, 300), Fraction(3**80, 2**128)])
def test_a_coin_has_its_probability(p, fits):
    heads = bernoulli(p, 500_000)
    assert fits(heads, [1 - p, p])
    assert not fits(heads, [1 - 1.2 * p, 1.2 * p])


def test_certain_and_impossible_coins():
    assert bernoulli(Fraction(1), 100_000).all()
    assert not bernoulli(Fraction(0), 100_000).any()
    assert bernoulli(Fraction(1, 3), 0).shape == (0,)
    assert bernoulli_exp(np.zeros(500_000, dtype=np.int64), Fraction(1, 10**400)).all()
    assert not bernoulli_exp(np.ones(500_000, dtype=np.int64), Fraction(1, 10**400)).any()
    with pytest.raises(InvalidInputError, match="between 0 and 1"):
        bernoulli(Fraction(3, 2), 1)


@pytest.mark.parametrize(("value", "scale"), [(1, 3), (5, 2), (2**62, 2**62 + 1), (10**400,) * 2])
def test_an_exponential_coin_has_its_probability(value, scale, fits):
    heads = bernoulli_exp(np.array([value] * 20_000), Fraction(scale))
    right, wrong = np.exp(-value / scale), np.exp(-value / scale / 1.2)
    assert fits(heads, [1 - right, right])
    assert not fits(heads, [1 - wrong, wrong])


@pytest.mark.parametrize("x", [0, Fraction(1, 10**9), Fraction(1, 3), 3, 11, 40])
@pytest.mark.parametrize("error", [-(2.0**-24), 2.0**-24])
def test_floats_settle_only_what_is_certain(x, error, monkeypatch):
    """Try every prefix, with the worst estimates that the contract allows."""
    monkeypatch.setattr(coins, "random_unsigned", lambda bits, size: np.arange(size))
    deferred = []

    def exact(prefix):
        deferred.append(prefix)
        return Fraction(x)

    heads = coins.bernoulli_exp_lazy(np.full(2**16, max(0, x + error)), exact)
    low, high = exp_bounds(Fraction(x), 16)
    assert heads[:low].all()
    assert not heads[high:].any()
    assert set(range(low, high)) <= set(deferred)
    assert len(deferred) <= 2


def test_the_estimate_of_exp_keeps_its_bound():
    x = np.append(np.linspace(0, 40, 200_001), [1e-300, 1e300])
    assert np.abs(estimate_exp(x) - np.exp(-np.minimum(x, 100))).max() < 2.0**-23


@pytest.mark.parametrize("dtype", [np.int64, object])
@pytest.mark.parametrize("scale", [Fraction(10, 3), Fraction(7**90, 3**100), Fraction(1, 10**400)])
def test_the_estimate_of_a_ratio_keeps_its_bound(dtype, scale):
    values = [0, 1, 2**53 + 1, 2**63 - 1]
    estimates = estimate_ratio(np.array(values, dtype=dtype), scale)
    for value, estimate in zip(values, map(Fraction, estimates), strict=True):
        ratio = value / scale
        assert abs(estimate - ratio) <= ratio / 2**51 or min(estimate, ratio) >= coins.HUGE
