import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import optimize, stats

import reticent as dp
from reticent.core.accounting.loss import add, covers, split


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        ({}, "exactly one"),
        ({"epsilon": 1, "rho": 1}, "exactly one"),
        ({"epsilon": -1}, "negative"),
        ({"rho": -0.1}, "negative"),
        ({"epsilon": math.nan}, "finite"),
        ({"epsilon": math.inf}, "protects nobody"),
        ({"epsilon": "1"}, "must be a number"),
        ({"epsilon": True}, "must be a number"),
        ({"epsilon": 1, "delta": 1}, "below 1"),
        ({"epsilon": 1, "delta": -1e-9}, "at least 0"),
    ],
)
def test_bad_losses_are_refused(loss, words):
    with pytest.raises(dp.ReticentError, match=words):
        dp.loss_of(**loss)


def test_losses_are_exact_and_print_as_typed():
    loss = dp.loss_of(epsilon=np.float64(0.1), delta=1e-7)
    assert (loss.epsilon, loss.delta, loss.rho) == (Fraction(1, 10), Fraction(1, 10**7), None)
    assert str(loss) == "epsilon=0.1, delta=1e-07"
    assert str(dp.loss_of(rho=1 / 3)) == "rho=1/3"


def test_shares_add_up_exactly():
    whole = dp.loss_of(epsilon=1, delta=1e-7)
    a, b, c = split(whole, [1, 1, 1])
    assert add(add(a, b), c) == whole


def test_a_budget_must_cover_both_parts():
    budget = dp.loss_of(epsilon=1, delta=1e-7)
    assert covers(budget, budget)
    assert not covers(budget, dp.loss_of(epsilon=0.1, delta=2e-7))
    assert not covers(budget, dp.testing.unlimited())


def test_epsilon_implies_rho():
    assert dp.loss_of(epsilon=0.2, delta=1e-9).to_rho() == dp.loss_of(rho=0.02, delta=1e-9)


@pytest.mark.parametrize("rho", [1e-4, 0.05, 0.5, 20])
@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-12])
def test_rho_converts_between_the_gaussian_truth_and_the_simple_bound(rho, delta):
    mu = math.sqrt(2 * rho)

    def gaussian_delta(eps):
        tail = math.exp(eps + stats.norm.logcdf(-mu / 2 - eps / mu))
        return stats.norm.cdf(mu / 2 - eps / mu) - tail - delta

    simple = rho + 2 * math.sqrt(rho * math.log(1 / delta))
    assert (
        optimize.brentq(gaussian_delta, 0, simple) < dp.loss_of(rho=rho).to_epsilon(delta).epsilon
    )
    assert dp.loss_of(rho=rho).to_epsilon(delta).epsilon < simple


def test_rho_converts_as_dp_accounting_does():
    rdp = pytest.importorskip("dp_accounting.rdp")
    orders = np.linspace(1.01, 200, 4000)
    theirs, _ = rdp.compute_epsilon(orders, 0.05 * orders, 1e-6)
    assert theirs - 1e-4 < dp.loss_of(rho=0.05).to_epsilon(1e-6).epsilon <= theirs


def test_conversion_needs_delta_beyond_that_already_spent():
    with pytest.raises(dp.ReticentError, match="above 1e-06"):
        dp.loss_of(rho=1, delta=1e-6).to_epsilon(1e-6)
