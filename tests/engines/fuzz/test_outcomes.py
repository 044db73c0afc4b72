"""No error shows whether a row passed a filter, a join or a branch."""

import zoneinfo
from collections import Counter
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from engine_support import ENGINES, Engine
from engines.fuzz.outcomes import PLACES, SQL_PLACES, examine, outcome, outcomes

import reticent as dp
from reticent.engines.polars import expressions as on_polars
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.trees import fn, word

pytestmark = pytest.mark.thorough

TABLE = pl.DataFrame({"id": [1, 2], "s": ["a", "b"], "salary": [83250, 51000]})
NONE_ONE_ALL = [(8, 9), (1, 1), (1, 2)]
TOO_DEEP = "a" + "{1}" * 250


def assert_refused_alike(found, words):
    assert len({str(each) for each in found}) == 1
    kind, message, charged, _ = found[0]
    assert (kind, charged) == ("refused", False)
    assert words in message


@pytest.mark.parametrize("place", SQL_PLACES)
def test_a_pattern_at_the_nesting_limit_is_refused_in_sql(place):
    source = f"LENGTH(CAST(ARRAY_CONTAINS(STRING_SPLIT_REGEX(s, '{TOO_DEEP}'), 'a') AS TEXT))"
    assert_refused_alike(outcomes(TABLE, "sql", source, place, NONE_ONE_ALL), "made-up rows")


def test_it_is_refused_in_a_session():
    found = outcomes(TABLE, "session", f"SPLIT(s, '{TOO_DEEP}')", None, NONE_ONE_ALL)
    assert_refused_alike(found, '"replace_text" with')


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("s.str.to_date('%Y%%H')", "parse_datetime"),
        ("pl.when(s == 'b').then(s).str.to_date('%Y%%H').dt.year()", "parse_datetime"),
        ("pl.lit('x').str.to_date('%Y%%M')", "parse_datetime"),
        ("salary.cast(pl.Datetime('us', 'UTC')).dt.convert_time_zone('*')", "no time zone"),
    ],
)
def test_a_format_or_zone_that_polars_cannot_run_is_refused(source, words, place):
    assert_refused_alike(outcomes(TABLE, "polars", source, place, NONE_ONE_ALL), words)


def test_contingency_tables_and_partitions_are_refused_before_their_charge():
    context = dp.Context.compositor(TABLE, dp.unit_of(contributions=1), dp.loss_of(epsilon=1))
    rows = context.query(epsilon=1).filter(id=9).select(p=pl.col.s.str.to_date("%Y%%H").is_null())
    found = outcome(rows.contingency_table().release, context.remaining_privacy_loss)
    assert_refused_alike([found], "made-up rows")

    session = dp.Session.from_dataframe(dp.PureDPBudget(1), "t", TABLE, dp.AddOneRow())
    session.create_view(dp.QueryBuilder("t").filter(f"SIZE(SPLIT(s, '{TOO_DEEP}')) > 0"), "v", True)
    found = outcome(
        lambda: session.partition_and_create("v", dp.PureDPBudget(1), "s", {"a": "a"}),
        lambda: session.remaining_privacy_budget,
    )
    assert_refused_alike([found], "made-up rows")


@pytest.mark.parametrize("engine", [None, *ENGINES[::2]])
def test_a_rule_that_always_fails_is_caught_on_every_engine(engine, monkeypatch):
    def failing(site):
        return site.x.cast(pl.Int64).cast(pl.String)

    monkeypatch.setitem(on_polars.RULES, "strip", failing)
    dialect, error = (
        (SPARK, "RAISE_ERROR") if engine and engine[0] == "spark" else (DUCKDB, "ERROR")
    )
    monkeypatch.setitem(
        dialect.rules,
        "strip",
        lambda site: fn("CONCAT", site.x, fn(error, fn("CONCAT", site.x, word("!")))),
    )
    data = Engine(*engine).load(TABLE) if engine else TABLE
    found = outcomes(data, "polars", "s.str.strip_chars('unseen')", "branch", NONE_ONE_ALL)
    assert_refused_alike(found, "\"strip\" with 'unseen' fails on")


def test_a_zone_that_python_does_not_know_cannot_fail_a_map(monkeypatch):
    def unknown(name):
        raise zoneinfo.ZoneInfoNotFoundError(name)

    moments = pl.Series([datetime(2020, 1, 1, tzinfo=UTC)] * 2).dt.convert_time_zone("Asia/Tokyo")
    table = TABLE.with_columns(at=moments)
    session = dp.Session.from_dataframe(dp.PureDPBudget(9), "t", table, dp.AddOneRow())
    rows_of = pl.DataFrame.iter_rows
    monkeypatch.setattr(
        pl.DataFrame,
        "iter_rows",
        lambda rows: (
            unknown("Asia/Tokyo") if rows.height and moments.dtype in rows.dtypes else rows_of(rows)
        ),
    )

    def count(person):
        rows = dp.QueryBuilder("t").filter(f"id = {person}")
        mapped = rows.map(lambda row: {"one": 1}, {"one": "INTEGER"})
        return session.evaluate(mapped.count(), dp.PureDPBudget(1)).columns

    found = [
        outcome(lambda n=n: count(n), lambda: session.remaining_privacy_budget) for n in (1, 9)
    ]
    assert_refused_alike(found, "tzdata")


@pytest.mark.parametrize(
    ("engine", "seeds"),
    [
        pytest.param(None, range(150), id="polars"),
        pytest.param(("duckdb", "usual"), range(25), id="duckdb", marks=pytest.mark.thorough),
        pytest.param(("spark", "usual"), range(12), id="spark", marks=pytest.mark.spark),
    ],
)
def test_random_expressions_have_one_outcome_whatever_rows_reach_them(engine, seeds):
    engine = engine and Engine(*engine)
    found = Counter(examine(seed, engine) for seed in seeds)
    assert found["answered"] > len(seeds) / 3


def test_a_warning_from_a_map_does_not_show_a_row():
    session = dp.Session.from_dataframe(dp.PureDPBudget(9), "t", pl.DataFrame({"x": [0.0, 1.0]}))

    def count(least):
        rows = dp.QueryBuilder("t").filter(f"x >= {least}")
        mapped = rows.map(lambda row: {"y": np.log(row["x"])}, {"y": "DECIMAL"})
        return session.evaluate(mapped.count(), dp.PureDPBudget(1)).columns

    found = [
        outcome(lambda n=n: count(n), lambda: session.remaining_privacy_budget) for n in (0, 1)
    ]
    assert found == [("answered", "['count']", True, [])] * 2
