"""Weighted statistics, ratios and correlations: their exact values, and what one person moves."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from engine_support import ENGINES, Engine
from support import noiseless, spendthrift, worst_stretch

import reticent as dp
from reticent.auditing.replay import replay
from reticent.auditing.subjects import Neighbours

X, RANGE = pl.col.x, (-2, 6)
WEIGHTS = {"weights": "w", "weight_bounds": (0.5, 3)}
STATISTICS = {
    "len": dp.len(**WEIGHTS),
    "count": X.dp.count(**WEIGHTS),
    "sum": X.dp.sum(RANGE, **WEIGHTS),
    "mean": X.dp.mean(RANGE, **WEIGHTS),
    "median": X.dp.median(bounds=RANGE, **WEIGHTS),
    "listed": X.dp.quantile(0.3, range(-2, 7), **WEIGHTS),
    "rate": dp.ratio(X > 3, X > 0, **WEIGHTS),
    "ratio": dp.ratio("x", "w", (RANGE, (0, 3))),
    "corr": dp.corr("x", "w", (RANGE, (0, 3))),
}
ODD = pl.DataFrame(
    {
        "g": ["a"] * 9 + ["b"],
        "x": [1.0, 4.0, 70.0, math.nan, 2.0, None, -math.inf, 5.0, 2.0, 3.0],
        "w": [1.0, math.inf, 0.75, 2.0, None, 1.5, -4.0, math.nan, 0.25, None],
    }
)
# Group a's rows with both values, after clamping. Two more have only a weight, and two a value.
VALUES, SIZES = np.array([1, 4, 6, -2, 2]), np.array([1, 3, 0.75, 0.5, 0.5])
AS_NUMBERS = np.array([1, 3, 0.75, 0, 0.25])
EXPECTED = {
    "len": SIZES.sum() + 3.5,
    "count": SIZES.sum(),
    "sum": VALUES @ SIZES,
    "mean": np.average(VALUES, weights=SIZES),
    "median": 4,
    "listed": 2,
    # NaN is above every number.
    "rate": (3.75 + 2) / (5.25 + 2),
    "ratio": (VALUES.sum() + 7) / (AS_NUMBERS.sum() + 3.5),
    "corr": np.corrcoef(VALUES, AS_NUMBERS)[0, 1],
}
LOSSES = [{"epsilon": 1}, pytest.param({"rho": 1}, marks=pytest.mark.slow)]

ELSEWHERE = [pytest.param(*x.values, id=x.id, marks=[*x.marks, pytest.mark.slow]) for x in ENGINES]


@pytest.mark.parametrize("engine", [None, *ELSEWHERE])
def test_each_is_of_the_clamped_rows(engine):
    rows = noiseless(Engine(*engine).load(ODD) if engine else ODD)
    found = rows.group_by("g").agg(**STATISTICS).with_keys({"g": [*"abc"]}).release().intervals()
    assert found.select(*EXPECTED).row(0, named=True) == pytest.approx(EXPECTED, abs=1e-6)
    assert found.select("len", "count", "sum").rows()[1:] == [(0, 0, 0)] * 2


@pytest.mark.parametrize("engine", [None, *ELSEWHERE[::2]])
def test_clipping_scales_both_totals_of_a_person_alike(engine):
    rows = pl.DataFrame({"id": [1] * 4 + [2], "x": [4.0] * 4 + [1.0], "w": [2.0] * 4 + [1.0]})
    people = noiseless(Engine(*engine).load(rows) if engine else rows, dp.unit_of(identifier="id"))
    query = people.clip_per_person(2).select(a=STATISTICS["mean"], b=STATISTICS["ratio"])
    assert query.release().collect().row(0) == pytest.approx((17 / 5, 9 / 5))


@pytest.mark.parametrize("rank", [0.1, 0.5, 0.77])
def test_a_weighted_quantile_is_that_of_repeated_rows(rank):
    random = np.random.default_rng(0)
    x, w = random.integers(100, size=41), random.integers(4, size=41)
    weighted = X.dp.quantile(rank, bounds=(0, 100), weights="w", weight_bounds=(0, 3))
    found = noiseless({"x": x, "w": w}).select(weighted).release().collect().item()
    ends = np.quantile(np.repeat(x, w), [rank - 1e-9, rank + 1e-9], method="inverted_cdf")
    assert ends[0] <= found <= ends[1]


HOSTILE = list(itertools.product([-math.inf, 0.3, 1e30, math.nan], [-1.0, 1.1, math.inf, None]))
EXTREME = [(-math.inf, 3.0), (1e30, math.inf), (1e30, None)]
UNITS = {
    "added": ({"contributions": 1}, None),
    "replaced": ({"changes": 1}, None),
    "public length": ({"contributions": 1}, [dp.polars.Margin(invariant="lengths")]),
}


def table(*person):
    return pl.DataFrame([(0.5, 0.5), *person], {"x": float, "w": float}, orient="row")


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize("name", STATISTICS)
def test_one_row_moves_it_no_further_than_declared(name, unit, loss):
    declared, margins = UNITS[unit]

    def query(*person):
        rows = spendthrift(table(*person), dp.unit_of(**declared), margins=margins, **loss)
        return rows.select(STATISTICS[name])

    changed = [query(each) for each in HOSTILE]
    others = [query()] if unit == "added" else [query(each) for each in EXTREME]
    worst = max(worst_stretch(*pair) for pair in itertools.product(changed, others))
    assert worst == 1 if unit == "added" or name not in ("len", "count", "sum") else worst <= 1


@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("clipped", [False, True])
def test_a_heavy_person_moves_it_as_far_as_declared(loss, clipped):
    names = ["mean", "ratio"] if clipped else ["sum", "mean", "listed", "corr"]

    def query(rows, name):
        data = table(*[(1e30, math.inf)] * rows).with_columns(id=pl.int_range(pl.len()) > 0)
        people = spendthrift(data.cast({"id": int}), dp.unit_of(identifier="id"), **loss)
        limited = people.clip_per_person(3) if clipped else people.truncate_per_group(3)
        return limited.select(STATISTICS[name])

    for name in names:
        assert 1 - 1e-9 < worst_stretch(query(0, name), query(50, name)) <= 1


@pytest.mark.slow
@pytest.mark.parametrize("loss", LOSSES, ids=str)
@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize("ranks", [[0.5], [i / 10 for i in range(1, 10)]], ids=len)
def test_weighted_quantiles_lose_no_more_than_they_are_charged(ranks, replaced, loss):
    """Replay finds the true loss from the penalties that were sampled. One search is tight."""
    others = [(x / 4, 0.5 + x % 3) for x in range(-7, 23)]
    before = table(*others, *[(-2.0, 3.0)] * replaced)
    pairs = [Neighbours(before, table(*others, (x, 1e9)), str(x)) for x in (-2.0, 2.0, 6.0)]
    rows = spendthrift(before, dp.unit_of(**UNITS["replaced" if replaced else "added"][0]), **loss)
    query = rows.select(X.dp.quantile(x, bounds=RANGE, **WEIGHTS) for x in ranks)
    found = replay(query, pairs, seed=0)
    assert found.passed
    assert found.loss > (0.45 if len(ranks) == 1 else 0.05)
