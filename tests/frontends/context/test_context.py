import subprocess
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support import context, noiseless, rows, spendthrift

import reticent as dp

X = pl.col.x
DATA = {"g": ["a", "a", "b"], "x": [1.0, 2.0, 4.0]}


@pytest.mark.parametrize(
    "margins", [None, [dp.polars.Margin(by=["SEX", "YEAR"], invariant="lengths")]]
)
@pytest.mark.parametrize("names", ["sum", "len sum", "count null_count", "len sum mean var std"])
def test_without_noise_answers_equal_polars(names, margins):
    survey = dp.examples.labour_survey(people=300)
    hours, by = pl.col.HWUSUAL - 20.25, [pl.col.SEX, pl.col.YEAR]
    ours, plain = [], []
    for name in names.split():
        bounded = name not in ("len", "count", "null_count")
        ours.append(getattr(hours.dp, name)(*[(-5, 40.5)] * bounded).alias(name))
        plain.append(getattr(hours.clip(-5, 40.5), name)().alias(name))
    assert_frame_equal(
        noiseless(survey, margins=margins).group_by(by).agg(ours).release().collect(),
        survey.group_by(by).agg(plain).sort(by),
        check_dtypes=False,
        rel_tol=1e-7,
    )


def test_row_steps():
    query = (
        noiseless({"g": ["a", None, "b", "b"], "x": [1, 2, 3, 4], "y": [0, 0, 0, None]})
        .drop_nulls("g")
        .filter(X < 9, X > 0)
        .with_columns(double=X * 2, one=1)
        .drop("x")
        .rename({"double": "x"})
        .select("g", "one", X + 1)
    )
    assert query.collect_schema() == pl.Schema({"g": pl.String, "one": pl.Int64, "x": pl.Int64})
    assert rows(query.filter(g="b").select(total=X.dp.sum((0, 99)))) == [(16,)]
    assert rows(query.select(pl.lit(1)).select(dp.len())) == [(3,)]


def test_pandas_and_arrow_frames():
    for data in (pd.DataFrame(DATA), pl.DataFrame(DATA).to_arrow(), pl.LazyFrame(DATA)):
        assert rows(noiseless(data).group_by("g").agg(X.dp.sum((0, 9)))) == [("a", 3), ("b", 4)]


@pytest.mark.filterwarnings("ignore:.*`cut` is deprecated")
def test_booleans_enums_and_bins_need_no_delta():
    query = spendthrift(DATA, epsilon=10**6)
    enum = pl.col.g.cast(pl.Enum(["b", "z"]))
    assert rows(query.group_by(X > 1).agg(dp.len())) == [(False, 1), (True, 2), (None, 0)]
    assert rows(query.group_by(enum).agg(dp.len())) == [("b", 1), ("z", 0), (None, 2)]
    assert rows(query.group_by(X.cut([2])).agg(dp.len())) == [
        ("(-inf, 2]", 2),
        ("(2, inf]", 1),
        (None, 0),
    ]
    mixed = query.group_by("g", big=X > 1).agg(dp.len()).with_keys({"g": ["b"]})
    assert rows(mixed) == [("b", False, 0), ("b", True, 1), ("b", None, 0)]


def test_integer_keys_match_a_float_column():
    query = noiseless(DATA).group_by("x").agg(dp.len())
    assert rows(query.with_keys({"x": [4, 5], "label": ["p", "q"]}, on=["x"])) == [(4, 1), (5, 0)]


def test_a_boolean_needs_no_bounds():
    assert rows(noiseless(DATA).select((X > 1).dp.sum())) == [(2,)]


def test_shares_are_taken_in_turn():
    opened = context(DATA, loss=dp.loss_of(epsilon=1), split_by_weights=[1, 3])
    query = opened.query().select(dp.len())
    assert [query.release().cost.epsilon for _ in "12"] == [Fraction(1, 4), Fraction(3, 4)]
    assert query.summarize().height == 1
    with pytest.raises(dp.BudgetExceededError):
        query.release()


def test_delta_is_charged_only_for_choosing_keys():
    opened = context(DATA, split_evenly_over=2)
    query = opened.query().group_by("g").agg(dp.len())
    assert query.with_keys({"g": ["a"]}).release().cost == dp.loss_of(0.5)
    assert query.release().cost == dp.loss_of(0.5, 5e-7)
    assert opened.remaining_privacy_loss() == dp.loss_of(0, 5e-7)


def test_a_rho_budget_pays_for_an_epsilon_query():
    opened = context(DATA, loss=dp.loss_of(rho=1))
    opened.query(epsilon=1).select(dp.len()).release()
    assert opened.remaining_privacy_loss() == dp.loss_of(rho=0.5)


def test_summary_columns():
    query = spendthrift(DATA, epsilon=1, delta=1e-6).group_by("g").agg(X.dp.sum((0, 4)))
    base = ["column", "aggregate", "distribution", "scale"]
    assert query.with_keys({"g": ["a"]}).summarize().columns == base
    assert query.summarize(0.05).columns == [*base, "accuracy", "threshold"]
    assert query.summarize().select(base).rows() == [
        ("x", "sum", "Laplace", 8),
        ("g", "keys", "Laplace", 2),
    ]


@pytest.mark.parametrize("measure", ["epsilon", "rho"])
@pytest.mark.parametrize("column", ["len", "x_sum", "x_median"])
def test_cost_for_is_the_least_loss_that_is_accurate_enough(measure, column):
    opened = context(DATA, loss=dp.loss_of(**{measure: 1}))
    wanted = dp.len(), X.dp.sum((0, 4)), X.dp.median(bounds=(0, 4))
    cost = opened.query().select(wanted).cost_for(accuracy=10, alpha=0.05, column=column)

    def accuracy(factor):
        query = opened.query(**{measure: getattr(cost, measure) * factor}).select(wanted)
        return query.summarize(0.05).filter(column=column)["accuracy"].item()

    assert accuracy(1) <= 10 < accuracy(Fraction(9999, 10000))
    assert opened.current_privacy_loss() == dp.loss_of(**{measure: 0})


def test_cost_for_a_mean_takes_a_group_size():
    query = context(DATA).query().select(X.dp.mean((0, 80)))
    assert query.cost_for(1, group_size=1000).epsilon == pytest.approx(0.08 * 2.9957, rel=1e-4)


def test_a_release_says_whom_it_protects_or_that_it_does_not():
    query = spendthrift(DATA, dp.unit_of(contributions=36), epsilon=0.2).select(dp.len())
    words = "Differentially private at epsilon=0.2. One person is up to 36 rows, added or removed."
    assert query.release().guarantee == words
    with dp.testing.seeded(0):
        seeded = query.release()
    for release in (seeded, noiseless(DATA).select(dp.len()).release()):
        assert not release.is_private
        assert "NOT PRIVATE" in repr(release)


REFUSALS = [
    (lambda q: q.filter(pl.col.X > 1), 'no column "X".\nDid you mean "x"'),
    (lambda q: q.select(pl.col.nope.dp.count()), 'no column "nope"'),
    (lambda q: q.select(pl.col.nope.dp.len()), 'no column "nope"'),
    (lambda q: q.group_by("nope"), 'no column "nope"'),
    (lambda q: q.rename({"nope": "y"}), 'no column "nope"'),
    (lambda q: q.rename({"x": "g"}), 'named "g"'),
    (lambda q: q.drop("nope"), 'no column "nope"'),
    (lambda q: q.filter(X), "true or false"),
    (lambda q: q.select(X.dp.sum()), "needs bounds"),
    (lambda q: q.select(X.dp.median()), "needs bounds"),
    (lambda q: q.select(X.dp.sum((9, 0))), "reversed"),
    (lambda q: q.select(X.dp.sum((1, 1))), "no room"),
    (lambda q: q.select(X.dp.mean((0, float("inf")))), "finite"),
    (lambda q: q.select(X.dp.mean((0, float("nan")))), "finite"),
    (lambda q: q.select(X.dp.mean((0, None))), "must be a number"),
    (lambda q: q.select(X.dp.mean(10)), "must be a pair"),
    (lambda q: q.select(X.dp.quantile(50, bounds=(0, 1))), "between 0 and 1"),
    (lambda q: q.select(X.dp.median([])), "list of numbers"),
    (lambda q: q.select(X.dp.median((0, 9))), "look like bounds"),
    (lambda q: q.select(pl.col.g.dp.sum((0, 1))), "needs numbers"),
    (lambda q: q.select(X.sum()), r"\.dp\.sum"),
    (lambda q: q.group_by("g").agg(X.mean()), r"\.dp\.mean"),
    (lambda q: q.with_columns(X.shift()), "shift"),
    (lambda q: q.select(dp.len(), X), "value for each row"),
    (lambda q: q.with_columns(dp.len()), "is a statistic"),
    (lambda q: q.select(X), "ends in rows"),
    (lambda q: q.group_by().agg(), "no statistic"),
    (lambda q: q.group_by("g").agg(), "either public keys or a delta"),
    (lambda q: q.select(dp.len()).filter(X > 1), "only the grouping columns"),
    (lambda q: q.select(dp.len()).clip_per_person(), "already ends in statistics"),
    (lambda q: q.group_by("g").agg(dp.len()), "either public keys or a delta"),
    (lambda q: q.group_by("g").agg(dp.len()).with_keys({"g": [1]}), "of type int"),
    (lambda q: q.group_by("g").agg(dp.len()).with_keys({"h": ["a"]}), 'a column "h"'),
    (lambda q: q.group_by("g", "x").agg(dp.len()).with_keys({"g": ["a"]}), 'no column for "x"'),
    (lambda q: q.select(dp.len()).summarize(alpha=5), "between 0 and 1"),
    (lambda q: q.select(X.dp.mean((0, 1))).cost_for(1), "group_size"),
    (lambda q: q.select(dp.len(), X.dp.count()).cost_for(1), "Pass column="),
]


@pytest.mark.parametrize(("build", "words"), REFUSALS, ids=[words for _, words in REFUSALS])
def test_bad_queries_are_refused_before_any_charge(build, words):
    opened = context(DATA)
    with pytest.raises(dp.ReticentError, match=words):
        build(opened.query(epsilon=1)).release()
    assert opened.current_privacy_loss() == dp.loss_of(epsilon=0)


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda: dp.unit_of(), "exactly one"),
        (lambda: dp.unit_of(contributions=0), "at least 1"),
        (lambda: dp.unit_of(changes=1.5), "whole number"),
        (lambda: dp.unit_of(contributions=[dp.polars.Bound(["g"], 1)]), "rows in all"),
        (lambda: dp.PrivacyLoss("epsilon", Fraction(1), Fraction(-9)), "not a privacy loss"),
        (lambda: dp.loss_of(np.array([1, 2])), "must be a number"),
        (lambda: dp.loss_of(Decimal("sNaN")), "finite"),
        (lambda: X.dp.sum(np.array(3)), "must be a pair"),
        (lambda: context(DATA, margins=5), "must be a list"),
        (lambda: context(DATA, margins=[dp.polars.Margin(5, invariant="keys")]), "column names"),
        (
            lambda: rows(spendthrift(DATA, dp.unit_of(changes=10**400), rho=1).select(dp.len())),
            "all noise",
        ),
        (lambda: context(DATA, unit=1), "dp.unit_of"),
        (lambda: context(DATA, loss=1.0), "dp.loss_of"),
        (lambda: context(DATA, split_evenly_over=0), "at least 1"),
        (lambda: context(DATA, split_by_weights=[1, -1]), "above 0"),
        (lambda: context(DATA, split_evenly_over=2, split_by_weights=[1]), "in one way"),
        (lambda: context(DATA, split_evenly_over=2).query(epsilon=1), "already split"),
        (lambda: context(DATA, margins=[dp.polars.Margin(["h"], invariant="keys")]), 'column "h"'),
        (lambda: dp.polars.Margin(invariant="length"), "invariant must be"),
        (lambda: context(DATA).query(rho=1), "budget is in epsilon"),
        (lambda: context(DATA).query(0.5), "by name"),
        (lambda: context(DATA).query().select(dp.len()).release(), "has no budget"),
        (lambda: context(DATA).query(epsilon=0).select(dp.len()).release(), "above 0"),
        (lambda: context(DATA).query(dp.testing.unlimited()).select(dp.len()).release(), "=inf"),
    ],
)
def test_bad_declarations_are_refused(act, words):
    with pytest.raises(dp.ReticentError, match=words):
        act()


def test_importing_loads_nothing_optional():
    heavy = {"pandas", "pyarrow", "scipy", "sqlglot", "psycopg", "fastexcel", "matplotlib"}
    heavy |= {"jax", "mbi", "sklearn"}
    program = f"import sys, reticent; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
