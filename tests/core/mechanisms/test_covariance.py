"""The covariance: its value, its sensitivity, its interval, and each way of asking for it."""

import itertools
import math

import numpy as np
import polars as pl
import pytest
from engine_support import ENGINES, Engine
from support import context, noiseless, spendthrift, worst_stretch

import reticent as dp

BOUNDS = (0, 1), (-3, 9)
COV = dp.cov("x", "y", BOUNDS)
ODD = pl.DataFrame(
    {
        "g": ["a"] * 7 + ["b"],
        "x": [0.0, 0.25, 7.0, math.nan, 0.5, None, -math.inf, 0.5],
        "y": [1, 2, 50, 4, None, 6, -9, 3],
    }
)
# Group a, once its rows with a missing value are left out and the rest are clamped.
CLEAN = np.array([[0, 0.25, 1, 0], [1, 2, 9, -3]])


def related(size, groups=1, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.beta(0.5, 2, size * groups)
    y = np.clip(8 - 9 * x + rng.normal(size=len(x)), -3, 9)
    return pl.DataFrame({"g": np.repeat(range(groups), size), "x": x, "y": y})


@pytest.mark.parametrize("engine", [None, *ENGINES])
@pytest.mark.parametrize("ddof", [0, 1])
def test_it_is_of_the_clamped_rows_that_have_both_values(engine, ddof):
    rows = noiseless(Engine(*engine).load(ODD) if engine else ODD)
    query = rows.group_by("g").agg(c=dp.cov("x", "y", BOUNDS, ddof)).with_keys({"g": [*"abc"]})
    expected = [np.cov(CLEAN, ddof=ddof)[0, 1], 0, 0]
    assert query.release().collect()["c"].to_list() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("call", "ddof"),
    [("COVAR_SAMP(x, y, 0, 1, -3, 9)", 1), ("COVAR_POP(x, y + 0, 0, 1, -3, 9)", 0)],
)
def test_sql_asks_for_it(call, ddof):
    unlimited = context(ODD, loss=dp.testing.unlimited())
    found = unlimited.sql(f"SELECT {call} FILTER (WHERE g = 'a') FROM data").release()
    assert found.collect().item() == pytest.approx(np.cov(CLEAN, ddof=ddof)[0, 1], abs=1e-5)
    assert "between 0 and 1, and between -3 and 9" in found.notes[0]


def test_a_session_asks_for_it():
    session = dp.Session.from_dataframe(dp.PureDPBudget(1e9), "t", ODD.head(7))
    found = session.evaluate(
        dp.QueryBuilder("t").covariance("x", "y", BOUNDS), dp.PureDPBudget(1e9)
    )
    assert found["x_y_covariance"].item() == pytest.approx(np.cov(CLEAN)[0, 1], abs=1e-4)


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 1}], ids=str)
@pytest.mark.parametrize("replaced", [False, True])
def test_one_person_moves_it_as_far_as_declared_and_no_further(loss, replaced):
    unit = dp.unit_of(**{"changes" if replaced else "contributions": 1})
    people = [[pair] for pair in itertools.product([-9.0, 0.3, 9.0, None], [-9.0, 1e30])]

    def query(person):
        rows = pl.DataFrame([(0.5, 0.5), *person], {"x": float, "y": float}, orient="row")
        return spendthrift(rows, unit, **loss).select(COV)

    pairs = itertools.combinations(people, 2) if replaced else (([], each) for each in people)
    assert max(worst_stretch(query(first), query(second)) for first, second in pairs) == 1


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 0.5}], ids=str)
@pytest.mark.parametrize("size", [5, 100, 2000])
def test_intervals_cover_the_truth_and_are_not_much_wider_than_that_needs(loss, size):
    rows = related(size, groups=400)
    truth = rows.group_by("g").agg(pl.cov("x", "y")).sort("g")["x"].to_numpy()
    query = spendthrift(rows, **loss).group_by("g").agg(c=COV).with_keys({"g": range(400)})
    with dp.testing.seeded(0):
        found = query.release().intervals(0.1)
    value, low, high = (found[name].to_numpy() for name in ("c", "c_low", "c_high"))
    assert ((low <= value) & (value <= high) & (abs(value) <= 6)).all()
    assert ((low <= truth) & (truth <= high)).mean() > 0.87
    if size == 2000:
        needed = np.quantile(abs(value - truth), 0.9)
        assert np.median(high - low) / 2 < 1.4 * needed
        assert needed < query.summarize(0.1)["accuracy"].item() / size


def test_it_has_a_price_a_preview_and_a_stored_answer(tmp_path):
    opened = context(related(500), ledger=tmp_path / "ledger.db", dataset="d")
    query = opened.query(epsilon=0.5).select(c=COV)
    assert query.cost_for(0.1, group_size=500).epsilon == pytest.approx(0.72, abs=0.01)
    public = related(500, seed=1)
    by_group = query.preview(public, repeats=5).by_group()
    assert by_group["true"].item() == pytest.approx(public.select(pl.cov("x", "y")).item())
    first, again = query.release(), query.release()
    assert first.intervals().equals(again.intervals())
    assert opened.current_privacy_loss() == dp.loss_of(0.5)


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda c: c.query().select(dp.cov("x", "y", (0, 1))), "a pair of bounds for each"),
        (lambda c: c.query().select(dp.cov("x", "y", ((0, 1), (9, 0)))), "reversed"),
        (lambda c: c.query().select(dp.cov("x", "g", BOUNDS)), "needs numbers"),
        (lambda c: c.sql("SELECT COVAR_SAMP(x) FROM data"), "two values"),
        (lambda c: c.sql("SELECT COVAR_SAMP(x, y) FROM data"), "needs bounds"),
        (lambda c: c.sql("SELECT COVAR_SAMP(x, y, 0, 1) FROM data"), "for each value"),
    ],
)
def test_mistakes_are_named(ask, words):
    with pytest.raises(dp.ReticentError, match=words):
        ask(context(ODD))
