"""Weights and ratios in each language, and with batches, plans, reuse and a ledger."""

import random
import re

import duckdb
import numpy as np
import polars as pl
import pytest
from support import context, spendthrift

import reticent as dp
from reticent.frontends.frame import Hints

_random = random.Random(0)
COLUMNS = {
    "g": ["a", "b"],
    "s": [1, 2, 3, None],
    "x": [0.0, 1.5, 2.25, 4.0, None],
    "y": [-2, 0, 3, None],
    "w": [0.5, 1.0, 2.75, None],
    "k": [1, 2, 5],
    "f": [True, False, None],
}
ROWS = pl.DataFrame({name: _random.choices(values, k=600) for name, values in COLUMNS.items()})
BOUNDS = {"s": (1, 3), "x": (0, 4), "y": (-2, 3), "w": (0.5, 3), "k": (1, 5)}
KEYS = {"g": ["a", "b"]}
S, X = pl.col.s, pl.col.x
WEIGHTS = {"weights": "w", "weight_bounds": (0.5, 3)}
RATE = dp.ratio(S == 2, S.is_in([1, 2]), **WEIGHTS)
UNLIMITED = dp.testing.unlimited()


def declared(loss=UNLIMITED, rows=ROWS, unit=None, **options):
    opened = context(rows, unit, loss, **options)
    opened._hints = Hints(bounds=BOUNDS, keys={"g": ("a", "b")})
    return opened


def by_group(query, **statistics):
    return query.group_by("g").agg(**statistics).with_keys(KEYS)


def kinds(query):
    return [each.kind for each in query._aggregate.statistics]


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register("data", ROWS.to_arrow())
        yield connection


def assert_as_in_duckdb(database, quotient, together=True):
    """By itself, and as one of several tables that agree."""
    text, opened = f"SELECT g, {quotient} AS r FROM data GROUP BY g ORDER BY g", declared()
    releases = [(query := opened.sql(text)).release()]
    if together:
        tables = {"r": query, "w": opened.sql("SELECT SUM(w) FROM data")}
        releases.append(opened.batch(tables, UNLIMITED, consistent=True).release()["r"])
    for release in releases:
        found = release.intervals().drop_nulls("g")["r"]
        for ours, (_, theirs) in zip(found, database.sql(text).fetchall(), strict=True):
            if theirs is not None and np.isfinite(float(theirs)):
                assert ours == pytest.approx(float(theirs), rel=2e-5, abs=2e-5), text
    return query


@pytest.mark.parametrize(
    ("quotient", "expected"),
    [
        ("SUM(x) / COUNT(x)", ["mean"]),
        ("SUM(k) / COUNT(*)", ["mean"]),
        ("100.0 * SUM(f) / NULLIF(COUNT(*), 0)", ["mean"]),
        ("COUNT(*) FILTER (WHERE s = 2) / COUNT(*) FILTER (WHERE s <> 3)", ["mean"]),
        ("SUM(w) FILTER (WHERE s = 2) / SUM(w) FILTER (WHERE s IN (1, 2))", ["weighted_mean"]),
        ("SUM(CASE WHEN s = 2 THEN w ELSE 0 END)::DOUBLE / SUM(w)", ["weighted_mean"]),
        ("SUM(y * w) / SUM(w)", ["weighted_mean"]),
        ("SUM(w) FILTER (WHERE s > 1) / SUM(w) FILTER (WHERE s < 3)", ["ratio"]),
        ("SUM(y) / SUM(k)", ["ratio"]),
        ("SUM(x * 0 + 1) / COUNT(x * 0 + 1)", ["mean"]),
        ("SUM(x) / SUM(y)", ["sum", "sum"]),
        ("SUM(k) // COUNT(*)", ["sum", "len"]),
    ],
)
def test_a_quotient_is_measured_as_the_statistic_with_least_error(database, quotient, expected):
    is_quick = expected in (["weighted_mean"], ["ratio"])
    assert kinds(assert_as_in_duckdb(database, quotient, is_quick)) == expected


TESTS = ["s = 2", "s IN (1, 2)", "s <> 3", "s IS NULL", "f", "NOT f", "x > 1", "x > 2", "TRUE"]
TESTS += ["s = 2 AND x > 1", "s = 2 OR f", "x IS NOT NULL", "COALESCE(s, 0) < 3"]
TERMS = ["x", "w", "k", "y", "1", "-1", "0.5", "x * w", "x + 1", "COALESCE(x, 0)", "f::INT"]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_random_quotients_are_as_in_duckdb(database, seed):
    pick = random.Random(seed).choice

    def total(term):
        otherwise = pick(["", "ELSE 0", "ELSE 1"])
        term = pick([term, term, f"CASE WHEN {pick(TESTS)} THEN {term} {otherwise} END"])
        call = pick([*[f"SUM({term})"] * 4, f"COUNT({term})", "COUNT(*)"])
        call = pick([call, f"{call} FILTER (WHERE {pick(TESTS)})"])
        return pick([call, call, f"(2.5 * {call})"])

    for _ in range(25):
        weight = pick(["w", "k", "k * w", "1"])
        top = pick([weight, f"({pick(TERMS)}) * {weight}", pick(TERMS)])
        assert_as_in_duckdb(database, f"{total(top)} / {total(weight)}")


def test_sql_and_python_give_the_same_weighted_statistics():
    sql = "SELECT WEIGHTED_COUNT(w), WEIGHTED_SUM(x, w), WEIGHTED_AVG(x, w), WEIGHTED_MEDIAN(x, w),"
    sql += " WEIGHTED_QUANTILE(x, w, 0.9, 0, 4, 0.5, 3), CORR(x, w) FROM data WHERE s = 1"
    statistics = [dp.len(**WEIGHTS), X.dp.sum((0, 4), **WEIGHTS), X.dp.mean((0, 4), **WEIGHTS)]
    statistics += [X.dp.quantile(rank, bounds=(0, 4), **WEIGHTS) for rank in (0.5, 0.9)]
    statistics += [dp.corr("x", "w", ((0, 4), (0.5, 3)))]
    found = declared().query().filter(S == 1).select(statistics).release()
    assert declared().sql(sql).release().collect().rows() == found.collect().rows()
    assert "two factors are clamped to between 0 and 4, and between 0.5 and 3" in found.notes[1]


def test_a_weighted_count_is_floored_unless_it_is_signed():
    groups = spendthrift(ROWS.clear(), epsilon=1).group_by("k")
    query = groups.agg(a=dp.len(**WEIGHTS), b=X.dp.count(signed=True, **WEIGHTS))
    with dp.testing.seeded(0):
        release = query.with_keys({"k": range(200)}).release()
        rolled = query.with_keys({"k": range(5)}).rollup().release().collect()
    assert release.intervals()["a_low"].min() == 0 > release.collect()["b"].min()
    assert "the SUM of the weights" in "".join(release.notes)
    assert rolled["a"].min() >= 0
    assert rolled["a"][0] == rolled["a"][1:].sum()
    exact = by_group(declared().query(), n=dp.len(**WEIGHTS)).rollup().release().collect()
    assert exact["n"][0] == pytest.approx(ROWS["w"].sum())


@pytest.mark.parametrize("nonnegative", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_weighted_tables_agree_with_their_rates_and_means(nonnegative):
    opened, people = context(ROWS, loss=dp.loss_of(rho=9)), dp.len(**WEIGHTS)
    rows = opened.query()
    tables = {
        "rate": by_group(rows, v=RATE),
        "part": by_group(rows.filter(S == 2), v=people),
        "whole": by_group(rows.filter(S.is_in([1, 2])), v=people),
        "all": rows.filter(S == 2, pl.col.g.is_in(KEYS["g"])).select(v=people),
        "mean": by_group(rows, v=X.dp.mean((0, 4), **WEIGHTS)),
        "sum": by_group(rows, v=X.dp.sum((0, 4), **WEIGHTS)),
        "count": by_group(rows, v=X.dp.count(**WEIGHTS)),
    }
    with dp.testing.seeded(0):
        releases = opened.batch(tables, rho=9, consistent=True, nonnegative=nonnegative).release()
    found = {name: release.collect()["v"].to_numpy() for name, release in releases.items()}
    assert found["rate"] == pytest.approx(found["part"] / found["whole"])
    assert found["mean"] == pytest.approx(found["sum"] / found["count"])
    assert found["all"] == pytest.approx(found["part"].sum())
    low, high = releases["rate"].compare("v", "a", "b").row(0)[3:5]
    assert low < found["rate"][0] - found["rate"][1] < high


def test_a_ratio_has_totals_with_intervals():
    text = "SELECT g, SUM(x) / SUM(k) AS r FROM data GROUP BY ROLLUP (g)"
    with dp.testing.seeded(0):
        found = declared(dp.loss_of(9)).sql(text, epsilon=9).release().intervals(1e-4)
    assert found["r_low"][0] < ROWS["x"].sum() / ROWS["k"].sum() < found["r_high"][0]


def test_sql_clips_the_people_of_a_ratio_together():
    rows, unit = ROWS.with_columns(id=pl.int_range(600) // 3), dp.unit_of(identifier="id")
    query = declared(dp.loss_of(9), rows, unit).sql(
        "SELECT SUM(x) / SUM(k) AS r FROM data", epsilon=9
    )
    assert kinds(query) == ["ratio"]
    assert "each person is scaled down" in "".join(query.release().notes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("statistic", "truth", "size"),
    [
        (RATE, pl.col.w.filter(S == 2).sum() / pl.col.w.filter(S < 3).sum(), "total weight"),
        (dp.ratio("x", "k", ((0, 4), (0, 5))), X.sum() / pl.col.k.sum(), "denominator"),
        (dp.corr("x", "k", ((0, 4), (1, 5))), pl.corr("x", "k"), "count"),
    ],
)
def test_it_has_a_price_a_preview_and_is_reused(statistic, truth, size):
    total = dp.loss_of(10, 1e-6, composition="gaussian")
    opened = context(ROWS, loss=total, keys=KEYS, reuse=True)
    first, again, sharper = (opened.query(share=x).select(v=statistic) for x in (0.3, 0.1, 0.6))
    assert first.summarize()["aggregate"].item().endswith(f"× {size}")
    with pytest.raises(dp.ReticentError, match="group_size"):
        first.cost_for(0.1)
    assert first.cost_for(0.1, group_size=10).rho > 99 * first.cost_for(0.1, group_size=100).rho
    public = ROWS.head(300)
    true = first.preview(public, repeats=3).by_group()["true"].item()
    assert true == pytest.approx(public.select(truth).item())
    assert first.release().intervals().equals(again.release().intervals())
    assert float(sharper.release().cost.share) == pytest.approx(0.3, abs=0.01)
    with pytest.raises(dp.BudgetExceededError, match=f"÷ {size} at 95%"):
        opened.query(rho=1e6).select(v=statistic).release()


QUOTIENT = "SELECT g, SUM(x) / COUNT(*) AS r FROM data GROUP BY g"
TOTALS = "SELECT g, SUM(x), COUNT(*) FROM data GROUP BY g"


@pytest.mark.parametrize("together", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("clipped", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_quotient_that_was_paid_for_as_two_totals_stays_free(tmp_path, together, clipped):
    """Earlier versions charged a quotient as the plan of its totals."""
    rows = ROWS.with_columns(id=pl.int_range(600) // 3)
    unit = dp.unit_of(identifier="id") if clipped else None
    opened = declared(dp.loss_of(99, 1e-3), rows, unit, ledger=tmp_path / "a.db", dataset="d")

    def ask(text):
        if not together:
            return opened.sql(text, epsilon=5).release().collect()
        tables = {str(i): opened.sql(f"SELECT COUNT(*) FROM data WHERE k > {i}") for i in range(30)}
        batch = opened.batch(
            {"r": opened.sql(text), **tables}, epsilon=1, delta=1e-6, consistent=False
        )
        return batch.release()["r"].collect()

    totals, spent = ask(TOTALS), opened.current_privacy_loss()
    assert ask(QUOTIENT)["r"].equals((totals["sum_x"] / totals["count"]).fill_nan(None))
    assert opened.current_privacy_loss() == spent


def test_a_ratio_stays_free_once_its_totals_are_paid_for_too(tmp_path):
    opened = declared(dp.loss_of(9), ledger=tmp_path / "a.db", dataset="d")
    first = opened.sql(QUOTIENT, epsilon=1).release()
    opened.sql(TOTALS, epsilon=2).release()
    assert opened.sql(QUOTIENT, epsilon=1).release().intervals().equals(first.intervals())
    assert opened.current_privacy_loss() == dp.loss_of(3)


def test_an_accuracy_may_still_name_a_total_of_a_quotient():
    opened = declared(dp.loss_of(9))
    costs = (opened.sql(x, epsilon=1).cost_for(20, column="sum_x") for x in (QUOTIENT, TOTALS))
    assert len(set(costs)) == 1


DECLARATION = """
name = "data"
source = "data.parquet"
ledger = "data.db"
unit = { contributions = 1 }
budget = { epsilon = 100 }
[columns]
g = { keys = ["a", "b", "nobody"] }
s = { keys = [1, 2, 3] }
x = { bounds = [0, 4] }
w = { bounds = [0.5, 3] }
k = { bounds = [1, 5] }
"""
PLANNED = {
    "rate": "SUM(w) FILTER (WHERE s = 2) / SUM(w) FILTER (WHERE s < 3)",
    "ratio": "SUM(x) / SUM(k)",
    "people": "WEIGHTED_COUNT(w)",
    "corr": "CORR(x, w)",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "top", ["", "consistent = true", "sample = true", "guess = { rows = 600 }"]
)
def test_a_plan_publishes_them_with_a_group_that_is_all_noise(tmp_path, top):
    ROWS.write_parquet(tmp_path / "data.parquet")
    (tmp_path / "data.toml").write_text(DECLARATION)
    entry = '[[query]]\nname = "{}"\nsql = "SELECT g, {} AS v FROM data GROUP BY g"\n{}\n'
    compare = 'compare = [{ column = "v", first = "a", second = "nobody" }]' * ("sample" not in top)
    entries = [entry.format(*pair, compare) for pair in PLANNED.items()]
    entries += [
        entry.format("rolled", PLANNED["ratio"], "rollup = true"),
        entry.format("aimed", PLANNED["rate"], "accuracy = 0.1\ngroup_size = 200"),
        entry.format("older", PLANNED["ratio"], 'accuracy = 50\ncolumn = "sum_x"'),
        entry.format("median", "WEIGHTED_MEDIAN(x, w)", ""),
    ]
    plan = f'dataset = "data.toml"\n{top}\nbudget = {{ epsilon = 20 }}\n{"".join(entries)}'
    (tmp_path / "plan.toml").write_text(plan)
    dp.publish(tmp_path / "plan.toml", tmp_path / "bundle")
    (report,) = (tmp_path / "bundle").glob("*.html")
    assert not {"nan", "inf"} & set(re.findall("[a-z]+", report.read_text().lower()))
    for name in PLANNED:
        (table,) = (tmp_path / "bundle").rglob(f"{name}.csv")
        assert {"v", "v_low", "v_high"} <= set(pl.read_csv(table).columns)


@pytest.mark.slow
@pytest.mark.parametrize("language", ["Python", "SQL"])
def test_the_weighted_unemployment_rate_of_the_labour_survey(shared_data, language):
    rows = pl.read_csv(shared_data / "lfs_france_50k.csv.gz", columns=["ILOSTAT", "COEFF"])
    status, weight = pl.col.ILOSTAT, pl.col.COEFF.clip(0, 3)
    truth = rows.select(weight.filter(status == 2).sum() / weight.filter(status < 3).sum()).item()
    opened = context(rows, dp.unit_of(contributions=36), dp.loss_of(epsilon=1000))
    rate = dp.ratio(status == 2, status.is_in([1, 2]), weights="COEFF", weight_bounds=(0, 3))
    text = "SELECT SUM(COEFF, 0, 3) FILTER (WHERE ILOSTAT = 2)"
    text += " / SUM(COEFF, 0, 3) FILTER (WHERE ILOSTAT IN (1, 2)) AS ratio FROM data"
    query = (
        opened.sql(text, epsilon=1) if language == "SQL" else opened.query(epsilon=1).select(rate)
    )
    with dp.testing.seeded(0):
        found = pl.concat(query.release().intervals() for _ in range(500))
    assert ((found["ratio"] - truth) ** 2).mean() ** 0.5 <= 0.012
    assert ((found["ratio_low"] <= truth) & (truth <= found["ratio_high"])).mean() > 0.93


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: dp.len(weights="w"), "weight_bounds="),
        (lambda: dp.len(weights="w", weight_bounds=(-1, 3)), "cannot be negative"),
        (lambda: dp.len(weights="g", weight_bounds=(0, 3)), "needs numbers"),
        (lambda: dp.len(weights=pl.col("x", "w"), weight_bounds=(0, 3)), "one column"),
        (lambda: X.dp.mean("auto", **WEIGHTS), "cannot be chosen privately"),
        (lambda: dp.ratio("x", "k"), "numerator needs bounds"),
        (lambda: dp.ratio("x", "y", ((0, 4), (-2, 3))), "lower bound of 0"),
        (lambda: dp.corr("x", "y", (0, 4)), "a pair of bounds for each"),
        ("WEIGHTED_AVG(x)", "two values"),
        ("WEIGHTED_AVG(x, y)", "cannot be negative"),
        ("WEIGHTED_COUNT(w, 'auto')", "cannot be chosen privately"),
        ("WEIGHTED_QUANTILE(x, w)", "a constant from 0 to 1"),
        ("ARG_MAX(x)", "two values"),
        ("ARG_MAX(g, x)", "ORDER BY a statistic"),
        ("BOOL_OR(f)", r"AVG\(condition\)"),
        ("ANY_VALUE(g)", "GROUP BY"),
    ],
)
def test_mistakes_are_named(ask, words):
    opened = declared()
    with pytest.raises(dp.ReticentError, match=words):
        _ = opened.query().select(ask()) if callable(ask) else opened.sql(f"SELECT {ask} FROM data")
