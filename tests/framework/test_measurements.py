import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

import reticent as dp
from reticent.core.meter import Family
from reticent.framework.measurements import noising
from reticent.postprocess.tails import share_interval

FLOAT, INT = dp.atom_domain(T=float), dp.atom_domain(T=int)
FLOATS, INTS = dp.vector_domain(FLOAT), dp.vector_domain(INT)
PURE, ZCDP = dp.max_divergence(), dp.zero_concentrated_divergence()
COUNTS = dp.map_domain(dp.atom_domain(T=str), INT), dp.l01inf_distance()


@pytest.fixture(autouse=True)
def seeded():
    with dp.testing.seeded(0):
        yield


@pytest.mark.parametrize(
    "space",
    [
        (FLOAT, dp.absolute_distance(T=float)),
        (INT, dp.absolute_distance(T=int)),
        (FLOATS, dp.l1_distance(T=float)),
        (dp.vector_domain(FLOAT, size=10**9), dp.l1_distance(T=float)),
        (INTS, dp.l1_distance(T=int)),
    ],
    ids=str,
)
def test_laplace_of_scale_one_maps_one_to_one(space):
    laplace = space >> dp.m.then_laplace(1.0)
    assert (laplace.map(1), laplace.map(0), laplace.check(1, 0.999)) == (1, 0, False)
    assert dp.binary_search_param(lambda s: space >> dp.m.then_laplace(s), 1, 1.0) == 1


def test_gaussian_maps():
    assert dp.m.make_gaussian(INTS, dp.l2_distance(), 2).map(1) == 0.125
    assert 0.125 < dp.m.make_gaussian(FLOATS, dp.l2_distance(), 2.0).map(1) < 0.125 + 1e-8
    assert dp.m.make_gaussian(INTS, dp.l2_distance(), 0).map(1) == math.inf


@pytest.mark.parametrize("scale", [1e-50, 0.3, 1e40])
@pytest.mark.parametrize(("name", "law"), [("laplace", stats.laplace), ("gaussian", stats.norm)])
def test_float_noise_has_its_scale(name, law, scale):
    noisy = getattr(dp.m, f"make_{name}")(FLOATS, dp.l1_distance(), scale)(
        np.full(20_000, -scale / 3)
    )
    assert stats.kstest(noisy, law(-scale / 3, scale).cdf).pvalue > 0.001
    assert stats.kstest(noisy, law(-scale / 3, 1.2 * scale).cdf).pvalue < 1e-9


def test_every_input_lands_on_one_grid():
    laplace = dp.m.make_laplace(FLOATS, dp.l1_distance(), 1.0)
    for value in (0.0, 0.1, -1e-300):
        steps = laplace(np.full(2000, value)) * 2**31
        assert (steps == steps.round()).all()
        assert set(steps % 8) == set(range(8))


def test_rounding_to_the_grid_is_unbiased_and_the_scale_allows_for_it():
    noiser = noising.Noiser(Family.LAPLACE, Fraction(1), floats=True)
    step = float(noiser._step)
    for value in (2.25, -0.25):
        rounded = noiser._on_grid(np.full(40_000, value * step), step) / step
        assert set(rounded) == {math.floor(value), math.ceil(value)}
        assert rounded.mean() == pytest.approx(value, abs=0.01)
    x = 1 / noiser._noise.parameter
    assert x + x**2 / 2 + x**3 / 6 + x**4 <= noiser._step


def test_a_coin_that_ties_is_settled_by_further_bits(monkeypatch):
    draws = iter([[0, 0], [2**46 - 1, 2**46]])
    monkeypatch.setattr(noising, "uniform_below", lambda bound, size: np.array(next(draws)))
    assert noising._coins(np.full(2, 2.0**-60)).tolist() == [True, False]


def test_extreme_values_give_ordinary_outputs():
    floats = dp.m.make_laplace(FLOATS, dp.l1_distance(), 1.0)([math.nan, math.inf, -1e308])
    assert isinstance(floats, list)
    assert abs(floats[0]) < 50
    assert floats[1:] == [np.finfo(float).max, -1e308]
    assert dp.m.make_laplace(INT, dp.absolute_distance(), 1e30)(2**63 - 1) in (2**63 - 1, -(2**63))


@pytest.mark.parametrize("name", ["laplace", "gaussian"])
@pytest.mark.parametrize("value", [1, 1.0])
def test_a_lone_key_passes_as_often_as_the_map_says(name, value):
    domain = dp.map_domain(INT, dp.atom_domain(T=type(value)))
    measurement = getattr(dp.m, f"make_{name}_threshold")(domain, dp.l01inf_distance(), 2, 5)
    loss, delta = measurement.map((1, 1, 1))
    assert loss == pytest.approx(0.5 if name == "laplace" else 0.125)
    released = measurement(dict.fromkeys(range(100_000, 0, -1), value))
    # A threshold that was off by one would move this by 65% or more.
    assert len(released) / 100_000 == pytest.approx(delta, rel=0.1)
    assert list(released) == sorted(released)
    assert min(released.values()) > 5
    assert measurement.map((3, 3, 1))[1] == pytest.approx(3 * delta)


@pytest.mark.parametrize("scores", [[4, 2], [0.5, -1.5]])
@pytest.mark.parametrize(
    ("measure", "chance"), [(PURE, math.exp(-2) / 2), (ZCDP, 1 / (1 + math.exp(2)))]
)
def test_noisy_max(scores, measure, chance):
    domain = dp.vector_domain(dp.atom_domain(T=type(scores[0])))
    best = dp.m.make_noisy_max(domain, dp.linf_distance(), measure, 1)
    assert np.mean([best(scores) for _ in range(3000)]) == pytest.approx(chance, rel=0.15)
    assert best.map(1) == (2 if measure == PURE else 0.5)


def test_top_k():
    top = dp.m.make_noisy_top_k(FLOATS, dp.linf_distance(monotonic=True), PURE, 3, 0.5)
    assert top([0.0, math.nan, math.inf, 500.0, -1e300]) == [2, 3, 0]
    assert (top([1.0]), top([]), top.map(1)) == ([0], [], 6)
    lowest = dp.m.make_noisy_max(INTS, dp.linf_distance(), PURE, 0, negate=True)
    assert lowest([3, -(2**63), 7]) == 1


def test_private_quantile():
    median = (INTS, dp.symmetric_distance()) >> dp.m.then_private_quantile(
        PURE, [0, 50, 100], 0.5, 1
    )
    assert (median([*range(101)] * 5), median.map(1)) == (50, 1)


def test_randomized_response_at_epsilon_one():
    prob = dp.binary_search_param(dp.m.make_randomized_response_bool, 1, 1.0)
    assert prob == 0.7310585786300048
    assert 1 - 1e-15 < dp.m.make_randomized_response_bool(prob).map(1) <= 1


def test_randomized_response_over_categories():
    respond = dp.m.make_randomized_response(["a", "b", "c"], 0.6)
    assert respond.map(1) == pytest.approx(math.log(3))
    for value, shares in (("b", [0.2, 0.6, 0.2]), ("other", [1 / 3] * 3)):
        seen = Counter(respond(value) for _ in range(4000))
        assert [seen[c] / 4000 for c in "abc"] == pytest.approx(shares, abs=0.025)


def test_estimators_recover_the_population():
    truth = [True] * 600 + [False] * 1400
    answers = list(map(dp.m.make_randomized_response_bool(0.8), truth))
    estimate = dp.m.estimate_randomized_response_bool(answers, 0.8).row(0, named=True)
    assert estimate["share_low"] < 0.3 < estimate["share_high"] < estimate["share_low"] + 0.08

    respond = dp.m.make_randomized_response_bitvec(
        dp.bitvector_domain(1), dp.discrete_distance(), 0.5
    )
    assert respond.map(1) == pytest.approx(2 * math.log(3))
    shares = dp.m.estimate_randomized_response_bitvec(
        [respond([x, not x, False]) for x in truth], 0.5
    )
    assert shares["share"].to_list() == pytest.approx([0.3, 0.7, 0], abs=0.05)
    assert isinstance(respond(b"\x10\x00"), bytes)


@pytest.mark.parametrize(("hits", "trials"), [(0, 9), (9, 9), (3, 20), (40_000, 1_000_000)])
def test_share_intervals_are_exact(hits, trials):
    expected = stats.binomtest(hits, trials).proportion_ci(0.99)
    assert share_interval(hits, trials, 0.01) == pytest.approx(tuple(expected), abs=1e-8)


def test_scales_and_accuracies():
    assert dp.discrete_laplacian_scale_to_accuracy(180, 0.05) == 539
    assert dp.laplacian_scale_to_accuracy(2, 0.05) == pytest.approx(stats.laplace(0, 2).ppf(0.975))
    assert dp.gaussian_scale_to_accuracy(2, 0.05) == pytest.approx(stats.norm(0, 2).ppf(0.975))
    for law in ("laplacian", "gaussian", "discrete_laplacian", "discrete_gaussian"):
        accuracy = getattr(dp, f"{law}_scale_to_accuracy")
        scale = getattr(dp, f"accuracy_to_{law}_scale")(10, 0.05)
        assert accuracy(scale, 0.05) == pytest.approx(10)
        assert accuracy(scale * 1.001, 0.05) > 10
