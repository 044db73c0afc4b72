"""Every transformation, on every pair of nearby small inputs made of hostile values."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, product

import numpy as np
import pytest

import reticent as dp
from reticent.core.noise.entropy import seeded

t = dp.t
SYMMETRIC, CHANGE_ONE = dp.symmetric_distance(), dp.change_one_distance()
BIG, SIZE = 2**63 - 1, 3


def bounded(low, *middle, high):
    return dp.atom_domain((low, high)), [low, *middle, high]


FLOATS = dp.atom_domain(T=float), [math.nan, -math.inf, -0.0, 1e308]
INTS = dp.atom_domain(T=int), [-BIG - 1, 0, 1, BIG]
TEXTS = dp.atom_domain(T=str), ["", '"\0,\x0c', "1e+05", "9" * 400 + ",x\r"]
OPTIONS = dp.option_domain(FLOATS[0]), [None, math.nan, 1.0, math.inf]
BOUNDED = [
    bounded(-3, 0, high=5),
    bounded(-BIG // 3, 1, high=BIG),
    bounded(-0.1, 5e-324, high=0.7),
    bounded(1e16, 1e16 + 2, high=1e16 + 6),
    bounded(0.0, 1.0, high=1.7e308),
]

ON_ROWS = {
    "cast": [(kind, t.then_cast(T)) for kind in (FLOATS, TEXTS) for T in (int, float)],
    "cast_default": [(OPTIONS, t.then_cast_default(int)), (INTS, t.then_cast_default(str))],
    "clamp": [(FLOATS, t.then_clamp((0.5, 1.0))), (INTS, t.then_clamp((0, 9)))],
    "count": [(OPTIONS, t.then_count())],
    "count_by": [(TEXTS, t.then_count_by()), (INTS, t.then_count_by())],
    "count_by_categories": [
        (INTS, t.then_count_by_categories([1, 0], MO=norm))
        for norm in (dp.l1_distance(), "L2Distance<f64>")
    ],
    "count_distinct": [(kind, t.then_count_distinct()) for kind in (FLOATS, OPTIONS)],
    "drop_null": [(kind, t.then_drop_null()) for kind in (FLOATS, OPTIONS)],
    "find": [(TEXTS, t.then_find(["", "a"]))],
    "find_bin": [(kind, t.then_find_bin([0, 1.5])) for kind in (FLOATS, INTS)],
    "impute_constant": [(kind, t.then_impute_constant(0.0)) for kind in (FLOATS, OPTIONS)],
    "index": [(INTS, t.then_index(["a", "b"], None))],
    "is_equal": [(OPTIONS, t.then_is_equal(1.0))],
    "is_null": [(OPTIONS, t.then_is_null())],
    "mean": [(kind, t.then_mean()) for kind in BOUNDED],
    "quantile_score_candidates": [
        (kind, t.then_quantile_score_candidates([-5, 0, 5], alpha))
        for kind, alpha in ((FLOATS, 0.5), (INTS, 0.1), (FLOATS, 1))
    ],
    "split_records": [(TEXTS, t.then_split_records(","))],
    "sum": [(kind, t.then_sum()) for kind in BOUNDED],
    "variance": [(kind, t.then_variance(ddof)) for kind in BOUNDED for ddof in (0, 1)],
}
ON_TEXT = {
    "split_lines": t.then_split_lines(),
    "split_dataframe": t.then_split_dataframe(",", ["a", "b"]),
    "select_column": t.then_split_dataframe(",", ["a", "b"]) >> t.then_select_column("b"),
}
TESTED_ALONE = {"resize", "b_ary_tree"}
WITHOUT_A_MAP = {"cdf", "quantiles_from_counts", "consistent_b_ary_tree", "user_transformation"}


def distance(metric, first, second):
    """Exact, but for L2, and as a tuple."""
    if metric in (SYMMETRIC, CHANGE_ONE):
        a, b = (
            Counter(map(repr, zip(*x.values(), strict=True) if isinstance(x, dict) else x))
            for x in (first, second)
        )
        if metric == CHANGE_ONE:
            return ((a - b).total() if a.total() == b.total() else math.inf,)
        return ((a - b).total() + (b - a).total(),)
    if metric == dp.absolute_distance():
        return (abs(Fraction(first) - Fraction(second)),)
    if metric == dp.l01inf_distance():
        gaps = [abs(first.get(key, 0) - second.get(key, 0)) for key in {*first, *second}]
        return sum(map(bool, gaps)), sum(gaps), max(gaps, default=0)
    gaps = [abs(a - b) for a, b in zip(first, second, strict=True)]
    if metric == dp.l2_distance():
        return (Fraction(math.isqrt(sum(gap**2 for gap in gaps) << 80), 2**40),)
    return (sum(gaps) if metric == dp.l1_distance() else max(gaps),)


def datasets(values, size):
    lengths = range(SIZE + 1) if size is None else [size]
    return [list(rows) for n in lengths for rows in combinations_with_replacement(values, n)]


def share_of_bound(step, inputs, outputs):
    """Check every pair within 2 of each other, and give how near the bound they come."""
    assert all(map(step.output_domain.member, outputs))
    shares = []
    for (x, fx), (y, fy) in combinations(zip(inputs, outputs, strict=True), 2):
        (d_in,) = distance(step.input_metric, x, y)
        if d_in <= 2:
            bound = step._map(Fraction(d_in))
            bounds = bound if isinstance(bound, tuple) else (bound,)
            pairs = list(zip(distance(step.output_metric, fx, fy), bounds, strict=True))
            assert all(isinstance(most, Fraction) and gap <= most for gap, most in pairs), (x, y)
            shares.append(min(gap / most if most else 1 for gap, most in pairs))
    return max(shares)


def test_every_transformation_has_a_case():
    made = {name.removeprefix("make_") for name in t.__all__ if name.startswith("make_")}
    assert made == {*ON_ROWS, *ON_TEXT, *TESTED_ALONE, *WITHOUT_A_MAP}


@pytest.mark.parametrize("metric", [SYMMETRIC, CHANGE_ONE], ids=repr)
@pytest.mark.parametrize(
    ("name", "size"),
    [(n, s) for n in ON_ROWS for s in (None, SIZE) if s or n not in ("mean", "variance")],
)
def test_rows(name, size, metric):
    shares = []
    for (element, values), part in ON_ROWS[name]:
        step = (dp.vector_domain(element, size), metric) >> part
        inputs = datasets(values, size)
        outputs = [step(rows) for rows in inputs]
        shares.append(share_of_bound(step, inputs, outputs))
        dtype = type(values[0]) if isinstance(values[0], int | float) else object
        backwards = [step(np.array(rows[::-1], dtype)) for rows in inputs]
        assert len({(type(result), getattr(result, "dtype", 0)) for result in backwards}) == 1
        for first, second in zip(outputs, backwards, strict=True):
            plain = second.tolist() if isinstance(second, np.ndarray) else second
            assert not any(distance(step.output_metric, first, plain))
    # Counts make no use of a public size, so they have room to spare there.
    if not (name.startswith("count") and size and metric == SYMMETRIC):
        assert max(shares) > 0.999999


@pytest.mark.parametrize("metric", [SYMMETRIC, CHANGE_ONE], ids=repr)
@pytest.mark.parametrize("name", ON_TEXT)
@pytest.mark.parametrize(("between", "last"), [("\n", "\n"), ("\n", ""), ("\r\n", "")])
def test_text(name, metric, between, last):
    """The last line may be blank, and may lack its line feed."""
    step = (dp.atom_domain(T=str), metric) >> ON_TEXT[name]
    inputs = [list(lines) for n in range(SIZE + 1) for lines in product(TEXTS[1], repeat=n)]
    outputs = [step(between.join(lines) + last * bool(lines)) for lines in inputs]
    assert share_of_bound(step, inputs, outputs) == 1


@pytest.mark.parametrize("metric", [SYMMETRIC, CHANGE_ONE], ids=repr)
@pytest.mark.parametrize("size", [1, 2, 4])
def test_resize(size, metric):
    """Each output of one input is near some output of its neighbour."""
    step = (dp.vector_domain(INTS[0]), metric) >> t.then_resize(size, 7)
    inputs = datasets([-BIG - 1, 0, BIG], None)
    with seeded(1):
        outputs = [{tuple(sorted(step(rows))) for _ in range(30)} for rows in inputs]
    assert all(step.output_domain.member(rows) for each in outputs for rows in each)
    gaps = [
        min(distance(metric, one, other) for other in others)
        for x, ones in zip(inputs, outputs, strict=True)
        for y, others in zip(inputs, outputs, strict=True)
        if distance(metric, x, y) == (1,)
        for one in ones
    ]
    assert max(gaps) == (step.map(1),)


@pytest.mark.parametrize("metric", [dp.l1_distance(), dp.l2_distance()], ids=repr)
def test_b_ary_tree(metric):
    step = (dp.vector_domain(INTS[0]), metric) >> t.then_b_ary_tree(4, 2)
    bases = [[0, 0, 0, 0], [BIG - 1, BIG - 1, -BIG, 0], [-BIG - 1] * 4]
    moves = [[1, 0, 0, 0], [0, 0, 0, 1], [1, 1, 1, 1]]
    shares = []
    for base in bases:
        for move in moves:
            inputs = [base, [a + b for a, b in zip(base, move, strict=True)]]
            (d_in,), outputs = distance(metric, *inputs), list(map(step, inputs))
            assert all(map(step.output_domain.member, outputs))
            shares.append(distance(metric, *outputs)[0] / step._map(Fraction(d_in)))
    assert 0.999999 < max(shares) <= 1
