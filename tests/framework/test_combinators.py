import copy
import math

import numpy as np
import pytest
from scipy import stats

import reticent as dp

INT = dp.atom_domain(T=int)
NUMBER = INT, dp.absolute_distance()
ROWS = dp.vector_domain(INT), dp.symmetric_distance()
PURE = dp.max_divergence()


def laplace(scale):
    return NUMBER >> dp.m.then_laplace(scale)


def count(scale):
    return ROWS >> dp.t.then_count() >> dp.m.then_laplace(scale)


def test_composition_adds_exactly():
    both = dp.c.make_composition([laplace(10), laplace(5)])
    assert (both.map(1), len(both(7))) == (0.3, 2)
    approximate = dp.c.make_fix_delta(NUMBER >> dp.m.then_gaussian(9), 1e-7)
    mixed = dp.c.make_composition([approximate, dp.c.make_approximate(both)])
    assert mixed.map(1) == pytest.approx((approximate.map(1)[0] + 0.3, 1e-7), rel=1e-12)


def test_composition_agrees_with_dp_accounting():
    accounting = pytest.importorskip("dp_accounting")
    scales = [4, 4, 9, 20]
    gaussians = dp.c.make_composition([NUMBER >> dp.m.then_gaussian(s) for s in scales])
    profile = dp.c.make_zCDP_to_approxDP(gaussians).map(1)
    theirs = accounting.rdp.RdpAccountant(np.linspace(1.1, 60, 3000))
    theirs.compose(accounting.ComposedDpEvent([accounting.GaussianDpEvent(s) for s in scales]))
    assert profile.epsilon(1e-6) == pytest.approx(theirs.get_epsilon(1e-6), rel=1e-5)
    assert profile.delta(1.5) == pytest.approx(theirs.get_delta(1.5), rel=1e-3)

    distribution = accounting.pld.privacy_loss_distribution
    exact = distribution.from_discrete_laplace_mechanism(1 / 4).self_compose(3)
    ours = dp.c.make_composition([laplace(4)] * 3).map(1)
    assert ours == pytest.approx(exact.get_epsilon_for_delta(1e-12), abs=1e-3)


def test_conversions():
    assert dp.c.make_pureDP_to_zCDP(laplace(2)).map(1) == 0.125
    assert dp.c.make_pureDP_to_zCDP(dp.c.make_approximate(laplace(2))).map(1) == (0.125, 0)
    gaussian = NUMBER >> dp.m.then_gaussian(2)
    fixed = dp.c.make_fix_delta(dp.c.make_zCDP_to_approxDP(gaussian), 1e-6)
    assert fixed.map(1) == (float(dp.loss_of(rho=0.125).to_epsilon(1e-6).epsilon), 1e-6)


def test_adaptive_composition_keeps_to_its_plan():
    planned = NUMBER >> dp.c.then_adaptive_composition(PURE, 1, [0.5, 0.25])
    assert planned.map(1) == 0.75
    with pytest.raises(dp.ReticentError, match="further apart"):
        planned.map(2)
    ask = planned(100)
    with pytest.raises(dp.BudgetExceededError):
        ask(laplace(1))
    assert [abs(ask(laplace(scale)) - 100) < 200 for scale in (2, 4)] == [True, True]
    with pytest.raises(dp.BudgetExceededError, match="All 2"):
        ask(laplace(1000))
    with pytest.raises(dp.ReticentError, match="cannot be pickled"):
        copy.copy(ask)


def test_a_filter_stops_at_its_total_and_holds_its_own_data():
    rows = [1] * 1000
    odometer = dp.c.make_fully_adaptive_composition(*ROWS, PURE)
    ask = dp.c.make_privacy_filter(odometer, 1, 1.0)(rows)
    rows.clear()
    assert all(ask(count(5)) > 700 for _ in range(5))
    with pytest.raises(dp.BudgetExceededError):
        ask(count(1e9))
    assert (ask.privacy_loss(1), ask.privacy_loss(2)) == (1, 2)


@pytest.mark.parametrize("rows", [1, 3])
def test_amplification_matches_the_exact_loss_of_a_sampled_count(rows):
    rate, scale = 0.1, 1
    sampled = dp.c.make_poisson_amplification(count(scale), rate)
    outputs = np.arange(-30, 30)
    without = stats.dlaplace(1 / scale).pmf(outputs)
    with_person = sum(
        stats.binom(rows, rate).pmf(k) * stats.dlaplace(1 / scale).pmf(outputs - k)
        for k in range(rows + 1)
    )
    assert sampled.map(rows) == pytest.approx(np.abs(np.log(with_person / without)).max())
    with dp.testing.seeded(0):
        assert sampled(np.zeros(100_000, dtype=int)) == pytest.approx(10_000, rel=0.03)


def test_amplification_scales_delta():
    inner = dp.m.make_user_measurement(*ROWS, dp.approximate(PURE), len, lambda d: (d, d * 1e-6))
    epsilon, delta = dp.c.make_poisson_amplification(inner, 0.01).map(1)
    assert (epsilon, delta) == pytest.approx((math.log1p(0.01 * math.expm1(1)), 1e-8))


def test_selecting_a_candidate():
    scored = laplace(1) >> (lambda score: (score, "model"))
    select = dp.c.make_select_private_candidate(scored, 0.1, threshold=2)
    assert select.map(1) == 2
    with dp.testing.seeded(0):
        results = [select(0) for _ in range(500)]
    assert min(score for score, _ in filter(None, results)) == 2
    hit = stats.dlaplace(1).sf(1)
    assert np.mean([r is not None for r in results]) == pytest.approx(
        hit / (hit + (1 - hit) * 0.1), abs=0.06
    )


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: dp.c.make_composition([]), "one or more"),
        (lambda: dp.c.make_composition([laplace(1), count(1)]), "its next step takes"),
        (lambda: dp.c.make_composition([laplace(1), NUMBER >> dp.m.then_gaussian(1)]), "Convert"),
        (lambda: dp.c.make_poisson_amplification(laplace(1), 0.5), "unknown size"),
        (
            lambda: dp.c.make_poisson_amplification(dp.c.make_pureDP_to_zCDP(count(1)), 0.5),
            "loss in",
        ),
        (lambda: dp.c.make_poisson_amplification(count(1), 0), "above 0"),
        (lambda: dp.c.make_fix_delta(laplace(1), 1e-6), "loss in"),
        (lambda: dp.c.make_approximate(dp.m.then_laplace(1)), "Expected a measurement"),
    ],
)
def test_refusals(build, words):
    with pytest.raises(dp.ReticentError, match=words):
        build()
