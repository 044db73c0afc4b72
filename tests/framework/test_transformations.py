"""What each transformation gives, and what it refuses."""

import math
import random
import sys
from collections import Counter
from fractions import Fraction
from itertools import permutations

import numpy as np
import pytest

import reticent as dp
from reticent.core.noise.entropy import seeded

t = dp.t
NAN, INF, BIG = math.nan, math.inf, 2**63 - 1


def rows(T=None, bounds=None, size=None, optional=False, nan=None):
    atom = dp.atom_domain(bounds, nan, T)
    element = dp.option_domain(atom) if optional else atom
    return dp.vector_domain(element, size), dp.symmetric_distance()


def counts(metric=dp.l1_distance):
    return dp.vector_domain(dp.atom_domain(T=int)), metric()


TEXTS = ["1e+05", " 7 ", "1.5", "", "nan", "9007199254740993", "1e99", "1e" + "9" * 30]
VALUES = [
    (rows(str), t.then_cast(int), TEXTS, [100000, 7, None, None, None, 2**53 + 1, None, None]),
    (rows(str), t.then_cast("f64"), TEXTS, [1e5, 7.0, 1.5, None, None, 2.0**53, 1e99, INF]),
    (rows(str), t.then_cast(bool), ["True", "false", "x"], [True, False, None]),
    (rows(float), t.then_cast(int), [-1.7, NAN, 2.0**63, -(2.0**63)], [-1, None, None, -BIG - 1]),
    (rows(float), t.then_cast_default(str), [1, NAN], ["1.0", ""]),
    (rows(float), t.then_cast_default(bool), [2.0, NAN, 0.0], [True, False, False]),
    (rows(int), t.then_cast_default(TOA=int), [BIG], [BIG]),
    (rows(int, optional=True), t.then_cast_default(float), [None, 2], [0.0, 2.0]),
    (rows(float, optional=True), t.then_impute_constant(5), [None, NAN, 1.0], [5.0, 5.0, 1.0]),
    (rows(str, optional=True), t.then_impute_constant("?"), [None, "a"], ["?", "a"]),
    (rows(float), t.then_drop_null(), [NAN, INF], [INF]),
    (rows(float, optional=True), t.then_is_null(), [None, NAN, 0.0], [True, True, False]),
    (rows(str), t.then_is_equal("a\0"), ["a", "a\0"], [False, True]),
    (rows(str), t.then_find(["b", "a"]), ["a", "b", "c"], [1, 0, None]),
    (rows(int), t.then_find([9, 3]), [3, 9, 4, 10], [1, 0, None, None]),
    (rows(float), t.then_find_bin([0, 1]), [-INF, 0.0, 0.5, 1.0, NAN], [0, 1, 1, 2, 2]),
    (rows(int), t.then_find_bin([0.5, BIG, 1e30]), [0, 1, BIG - 1, BIG], [0, 1, 1, 2]),
    (rows(int), t.then_index(["a", "b"], "?"), [1, 0, 2, -2], ["b", "a", "?", "?"]),
    (rows(float), t.then_clamp((1, 10)), [2.0, NAN, INF, -INF], [2.0, 1.0, 10.0, 1.0]),
    (rows(float), t.then_clamp((1.0, 10.0), nan=5), [NAN], [5.0]),
    (rows(str), t.then_count(TO=float), ["a", "a"], 2.0),
    (rows(float), t.then_count_distinct(), [NAN, -NAN, 0.0, -0.0, 1.0], 3),
    (rows(float, optional=True), t.then_count_distinct(), [NAN, -NAN, None, 1, 1.0], 3),
    (rows(str), t.then_count_by(), ["b", "a", "b"], {"a": 1, "b": 2}),
    (rows(bool), t.then_count_by(TV=float), [True, False, True], {False: 1.0, True: 2.0}),
    (rows(str), t.then_count_by_categories(["b", "a"]), ["a", "x", "y"], [0, 1, 2]),
    (rows(int), t.then_count_by_categories([2, 1], False), [1, 7], [0, 1]),
    (rows(int, (-BIG, BIG)), t.then_sum(), [BIG, BIG, -BIG, -5], BIG - 5),
    (rows(int, (-BIG, BIG)), t.then_sum(), [-BIG, -BIG], -BIG - 1),
    (rows(float, (-1e16, 1e16)), t.then_sum(), [1e16, 1.0, -1e16, 1.0], 2.0),
    (rows(float, (0, 1e308)), t.then_sum(), [1e308] * 3, sys.float_info.max),
    (rows(float, (0, 1)), t.then_sum(), [], 0.0),
    (rows(int, (0, 9), 4), t.then_mean(), [1, 2, 3, 4], 2.5),
    (rows(int, (0, BIG), 3), t.then_variance(), [BIG, BIG - 1, BIG - 2], 1.0),
    (rows(float, (0, 9), 2), t.then_variance(ddof=0), [1.0, 4.0], 2.25),
    (rows(float), t.then_quantile_score_candidates([0, 5, 9], 0.5), [1, 4, 6, 8, NAN], [4, 0, 4]),
    (counts(), t.then_b_ary_tree(3, 2), [1, 2, 3, 99], [6, 3, 3, 1, 2, 3]),
    (counts(), t.then_b_ary_tree(3, 3), [BIG, 1], [BIG, BIG, 1, 0]),
]


@pytest.mark.parametrize(("space", "part", "given", "expected"), VALUES)
def test_values(space, part, given, expected):
    step = space >> part
    assert repr(step(given)) == repr(step(tuple(given))) == repr(expected)
    # An array of fixed-width text would lose a trailing NUL.
    result = step(np.array(given, dtype=object if str in map(type, given) else None))
    assert repr(result.tolist() if isinstance(expected, list) else result) == repr(expected)


def test_a_line_never_affects_another():
    text = 'a,"1\r\nb\x0c\u2028c, 2 ,extra\n\nd\n'
    frame = t.make_split_dataframe(",", ["name", "n"])
    assert (frame >> t.make_select_column("n", TOA=str))(text) == ['"1', "2", ""]
    assert frame("") == {"name": [], "n": []}
    records = t.make_split_lines() >> t.make_split_records(",")
    assert records(text) == [["a", '"1'], ["b\x0c\u2028c", "2", "extra"], ["d"]]


def test_narrow_arrays_do_not_wrap():
    total = rows(int) >> t.then_clamp((0, 1000)) >> t.then_sum()
    assert total(np.full(1000, 127, dtype=np.int8)) == 127_000
    total = rows(float) >> t.then_clamp((0, 1e39)) >> t.then_sum()
    assert total(np.full(8, 2.0**127, dtype=np.float32)) == 2.0**130


def test_float_statistics_are_the_nearest_floats_to_the_exact_ones():
    draw = random.Random(1)
    for least, most in [(-1074, -1000), (-60, 60), (-500, 400), (0, 0)]:
        values = [math.ldexp(draw.uniform(-1, 1), draw.randint(least, most)) for _ in range(50)]
        mean = sum(map(Fraction, values)) / 50
        variance = sum((Fraction(value) - mean) ** 2 for value in values) / 49
        space = rows(float, (-1e150, 1e150), 50)
        assert (space >> t.then_sum())(values) == math.fsum(values)
        assert (space >> t.then_mean())(values) == float(mean)
        assert (space >> t.then_variance())(values) == float(variance)


def test_long_vectors_are_exact():
    values = np.full(200_001, math.nextafter(1, 0))
    assert (rows(float, (0, 1)) >> t.then_sum())(values) == math.fsum(values)
    assert (rows(float, (0, 1), len(values)) >> t.then_variance())(values) == 0


@pytest.mark.parametrize(
    ("given", "size", "outcomes"),
    [([1, 2, 3], 2, permutations([1, 2, 3], 2)), ([1, 2], 3, permutations([0, 1, 2]))],
)
def test_resize_is_uniform(given, size, outcomes):
    resize = rows(int) >> t.then_resize(size, 0)
    with seeded(1):
        seen = Counter(tuple(resize(given)) for _ in range(2400))
    assert seen.keys() == set(outcomes)
    assert all(340 < times < 460 for times in seen.values())


def test_maps():
    mean = rows(float) >> t.then_clamp((0, 100_000)) >> t.then_resize(100, 0) >> t.then_mean()
    assert 1000 < mean.map(1) < 1000.000001
    assert mean.map(0) == 0
    total = rows(int, (-3, 5), size=10) >> t.then_sum()
    assert [total.map(distance) for distance in range(5)] == [0, 8, 8, 16, 16]
    assert (rows(int, size=10) >> t.then_count_by_categories([1])).map(1) == 1
    assert (rows(int, size=10) >> t.then_resize(5, 0)).map(1) == 2


@pytest.mark.parametrize(("leaves", "branching"), [(1, 2), (5, 2), (8, 2), (11, 3), (4, 9)])
def test_a_consistent_tree_is_the_least_squares_fit(leaves, branching):
    tree = counts() >> t.then_b_ary_tree(leaves, branching)
    design = np.array([tree(unit) for unit in np.eye(leaves, dtype=int)]).T
    noisy = np.random.default_rng(1).integers(-20, 20, len(design))
    fitted = t.make_consistent_b_ary_tree(branching)(noisy)
    assert fitted == pytest.approx(np.linalg.lstsq(design, noisy, rcond=None)[0])
    in_l2 = counts(dp.l2_distance) >> t.then_b_ary_tree(leaves, branching)
    assert np.linalg.norm(design, 2) <= in_l2.map(1) + 1e-12


def test_post_processing():
    assert [t.choose_branching_factor(n) for n in (1, 10, 10_000)] == [2, 10, 22]
    assert t.make_cdf()([1, 2, -5, 1]) == [0.25, 0.75, 0.75, 1.0]
    assert t.make_cdf()([-1, 0]) == [0.5, 1.0]
    assert t.make_cdf()([]) == []
    alphas = [0, 0.1, 0.5, 0.7, 1]
    linear = t.make_quantiles_from_counts([0.0, 10.0, 20.0, 30.0], alphas)
    assert linear([1, 2, 1]) == pytest.approx([0, 4, 15, 19, 30])
    assert linear([0, 2, -1]) == pytest.approx([10, 11, 15, 17, 20])
    nearest = t.make_quantiles_from_counts([0, 10, 20, 30], alphas, "nearest")
    assert nearest([9, 1, 2, 1, 3]) == [0, 0, 10, 20, 30]


REFUSALS = [
    (lambda: rows(float) >> t.then_sum(), "then_clamp"),
    (lambda: rows(float, (0, 1), nan=True) >> t.then_sum(), "without NaN"),
    (lambda: rows(float, (0, 1)) >> t.then_mean(), "then_resize"),
    (lambda: rows(float, (0, 1), 1) >> t.then_variance(), "ddof"),
    (lambda: rows(str) >> t.then_clamp((0, 1)), "int or float.*T=str"),
    (lambda: rows(int, optional=True) >> t.then_clamp((0, 1)), "then_impute_constant"),
    (lambda: rows(int) >> t.then_clamp((1, 0)), "in order"),
    (lambda: rows(float) >> t.then_clamp(None), "two finite"),
    (lambda: rows(float) >> t.then_clamp((0, 1), nan=2), "nan must be in"),
    (lambda: rows(float) >> t.then_impute_constant(NAN), "constant must be in"),
    (lambda: rows(int, (0, 1)) >> t.then_resize(3, 2), "constant must be in"),
    (lambda: rows(int) >> t.then_resize(0, 2), "size"),
    (lambda: counts() >> t.then_count(), "symmetric_distance.*l1_distance"),
    (lambda: rows(float) >> t.then_count_by(), "str or int or bool"),
    (lambda: rows(int) >> t.then_count(TO=str), "int or a float"),
    (lambda: rows(int) >> t.then_count_by_categories([1, 1]), "all different"),
    (lambda: rows(int) >> t.then_count_by_categories([1], MO="L3"), "MO"),
    (lambda: rows(int) >> t.then_find(["a"]), "Each category"),
    (lambda: rows(int) >> t.then_index(["a"], 0), "null"),
    (lambda: rows(int) >> t.then_index([], 0), "one or more"),
    (lambda: rows(int) >> t.then_find_bin([0, NAN]), "finite"),
    (lambda: rows(int) >> t.then_quantile_score_candidates([1, 1], 0.5), "increasing"),
    (lambda: rows(int) >> t.then_b_ary_tree(4, 2), "l1_distance"),
    (lambda: counts() >> t.then_b_ary_tree(4, 1), "at least 2"),
    (lambda: rows(str) >> t.then_split_lines(), "next step takes"),
    (lambda: t.make_split_lines(input_metric=dp.l1_distance()), "lines under"),
    (lambda: t.make_split_records(""), "separator"),
    (lambda: t.make_split_dataframe(",", ["a", "a"]), "different names"),
    (lambda: t.make_split_dataframe(",", ["a"]) >> t.then_select_column("b"), "'a'.*'b'"),
    (lambda: t.make_select_column("a", TOA=int), "then_cast"),
    (lambda: t.make_quantiles_from_counts([0, 1], [0.5], "cubic"), "interpolation"),
    (lambda: t.make_quantiles_from_counts([0, 1], 0.5), "alphas"),
    (lambda: t.make_quantiles_from_counts([0, 1], [0.5])([1, 2]), "2 edges"),
]


@pytest.mark.parametrize(("build", "message"), REFUSALS, ids=[message for _, message in REFUSALS])
def test_refusals(build, message):
    with pytest.raises(dp.ReticentError, match=message):
        build()
