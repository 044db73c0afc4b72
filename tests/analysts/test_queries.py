"""A model-written corpus of analysts' queries, with no noise, against DuckDB and Polars.

The harness acts as a curator would. It declares the bounds of the tables' own columns, some keys,
and limits that drop nothing. In Polars it limits each person's rows at the private aggregate, and
releases only at the end, or where `pl.concat` needs frames.
"""

import inspect
import re
from functools import cache
from unittest import mock

import duckdb
import polars as pl
import pytest
from analysts import polars_queries, sql_queries
from analysts.refused import DIFFERENT, NOT_PRIVATE, NOT_YET
from analysts.tables import DEVICES, EVENT_TYPES, REGIONS, TABLES
from polars.testing import assert_series_equal

import reticent as dp
from reticent.frontends.context.formulas import PrivateExpr
from reticent.frontends.frame import Hints

# Analysts still type these.
pytestmark = [
    pytest.mark.thorough,
    pytest.mark.filterwarnings("ignore:`q?cut` is deprecated:DeprecationWarning"),
]

LIMIT = 50
BOUNDS = {
    "amount": (0, 500),
    "seconds": (0, 3600),
    "age": (16, 80),
    "status": (1, 3),
    "hours": (0, 80),
    "income": (0, 200_000),
    "weight": (0, 3),
    **dict.fromkeys(["q1", "q2", "q3"], (1, 5)),
}
KEYS = {
    "device": tuple(DEVICES),
    "event_type": tuple(EVENT_TYPES),
    "sex": ("F", "M"),
    "region": (*REGIONS, None),
}

# Columns of quantiles. Each is a point of a grid, at a rank, where the others interpolate.
QUANTILES = {
    "sql.median_income": ["median"],
    "sql.latency_percentiles": ["p50", "p90"],
    "sql.lifetime_value": ["median"],
    "sql.pg_percentile": ["p75"],
    "polars.amount_summary": ["median"],
    "polars.lifetime_value": ["median"],
    "polars.median_income": ["income"],
    "polars.latency_percentiles": ["p50", "p90", "p95"],
}
# A correlation's values are snapped to a coarser grid than those of other statistics.
CORRELATIONS = "sql.correlation", "polars.correlation"
# Every public key is released, even with no rows. These pick out such groups.
EMPTY_GROUPS = {
    "sql.rollup_totals": pl.col("n") == 0,
    "polars.age_bands": pl.col("n") == 0,
    "sql.promo_effect": pl.col("promo").is_null(),
    "polars.promo_effect": pl.col("promo").is_null(),
}


@cache
def context(table):
    by_person = table == "events"
    opened = dp.Context.compositor(
        data={table: TABLES[table]},
        privacy_unit=dp.unit_of(contributions=1, identifier="user_id" if by_person else None),
        privacy_loss=dp.testing.unlimited(),
    )
    limit = LIMIT if by_person else None
    # What a declaration would say, which cannot have an infinite budget.
    opened._hints = Hints(bounds=BOUNDS, keys=KEYS, max_rows=limit, max_groups=limit)
    return opened


class Plain:
    """The adapter for plain Polars."""

    countries = TABLES["countries"].lazy()

    def len(self):
        return pl.len()

    def count(self, expr):
        return expr.count()

    def n_unique(self, expr):
        return expr.drop_nulls().n_unique()

    def sum(self, expr, bounds):
        return expr.sum()

    def mean(self, expr, bounds):
        return expr.mean()

    def std(self, expr, bounds):
        return expr.std()

    def var(self, expr, bounds):
        return expr.var()

    def median(self, expr, bounds):
        return expr.median()

    def quantile(self, expr, q, bounds):
        return expr.quantile(q, "linear")

    def corr(self, x, y, bounds):
        return pl.corr(x, y)


class Private:
    """The adapter for Reticent."""

    countries = TABLES["countries"].lazy()

    def len(self):
        return dp.len()

    def median(self, expr, bounds):
        return expr.dp.median(bounds=bounds)

    def quantile(self, expr, q, bounds):
        return expr.dp.quantile(q, bounds=bounds)

    def corr(self, x, y, bounds):
        return dp.corr(x, y, bounds)

    def __getattr__(self, name):
        return lambda expr, *bounds: getattr(expr.dp, name)(*bounds)


def has_statistic(items):
    return any(
        has_statistic(item) if isinstance(item, list | tuple) else isinstance(item, PrivateExpr)
        for item in items
    )


class Steps:
    """Passes each step to a query. At the statistics, it limits each person's rows."""

    def __init__(self, query, by_person, group=lambda query: query):
        self.query, self.by_person, self.group = query, by_person, group

    def group_by(self, *by, **named):
        return Steps(self.query, self.by_person, lambda query: query.group_by(*by, **named))

    def group_by_dynamic(self, *by, **named):
        return Steps(self.query, self.by_person, lambda query: query.group_by_dynamic(*by, **named))

    def __getattr__(self, name):
        def step(*args, **named):
            args = [arg.query if isinstance(arg, Steps) else arg for arg in args]
            final = has_statistic([*args, *named.values()])
            query = self.query.truncate_per_group(LIMIT) if final and self.by_person else self.query
            return Steps(getattr(self.group(query), name)(*args, **named), self.by_person)

        return step


@cache
def database():
    connection = duckdb.connect(config={"threads": 1})
    for name, table in TABLES.items():
        connection.from_arrow(table.to_arrow()).create(name)
    return connection


def texts(name):
    query = sql_queries.QUERIES[name]
    return (query, query) if isinstance(query, str) else query


def private_answer(case):
    language, name = case.split(".")
    if language == "sql":
        text = texts(name)[0]
        opened = context("survey" if re.search(r"\bsurvey\b", text) else "events")
        return opened.sql(text, tables={"countries": TABLES["countries"]}).release().collect()
    table, function = polars_queries.QUERIES[name]
    concat = pl.concat

    def released(items, **options):
        frames = (x.query.release().lazy() if isinstance(x, Steps) else x for x in items)
        return concat(frames, **options)

    with mock.patch.object(pl, "concat", released):
        result = function(Steps(context(table).query(), table == "events"), Private())
    return (result.query.release() if isinstance(result, Steps) else result).collect()


def plain_answer(case):
    language, name = case.split(".")
    if language == "sql":
        return database().sql(texts(name)[1]).pl()
    table, function = polars_queries.QUERIES[name]
    return function(TABLES[table].lazy(), Plain()).collect()


def is_ordered(case):
    """Whether the outermost SELECT orders, or a sort follows the last aggregate and grouping."""
    language, name = case.split(".")
    if language == "sql":
        text, found = " ".join(texts(name)[1].split()), True
        while found:
            text, found = re.subn(r"\([^()]*\)", "", text)
        return "ORDER BY" in text
    source = inspect.getsource(polars_queries.QUERIES[name][1])
    return ".sort(" in re.split(r"\ba\.|\.group_by\(", source)[-1]


def comparable(frame, ordered):
    frame = frame.with_columns(
        pl.selectors.numeric().cast(pl.Float64),
        (pl.selectors.enum() | pl.selectors.categorical()).cast(pl.String),
        pl.selectors.date().cast(pl.Datetime("us")),
    )
    return frame if ordered else frame.sort(frame.columns)


CASES = [f"sql.{name}" for name in sql_queries.QUERIES]
CASES += [f"polars.{name}" for name in polars_queries.QUERIES]
REFUSED = NOT_PRIVATE | NOT_YET


def test_the_lists_name_queries():
    assert {*REFUSED, *DIFFERENT, *QUANTILES, *EMPTY_GROUPS} <= set(CASES)
    assert not NOT_PRIVATE.keys() & NOT_YET.keys()


def test_the_limits_drop_nothing():
    assert TABLES["events"].group_by("user_id").len()["len"].max() <= LIMIT


@pytest.mark.parametrize("case", [case for case in CASES if case not in REFUSED | DIFFERENT])
def test_the_answer_is_the_plain_one(case):
    actual, expected = private_answer(case), plain_answer(case)
    if case in EMPTY_GROUPS:
        actual = actual.remove(EMPTY_GROUPS[case])
    assert actual.shape == expected.shape
    actual, expected = (comparable(frame, is_ordered(case)) for frame in (actual, expected))
    for ours, theirs in zip(actual, expected, strict=True):
        assert_series_equal(
            ours,
            theirs,
            check_names="(" not in theirs.name,  # DuckDB names a column for its expression.
            rel_tol=0.02 if theirs.name in QUANTILES.get(case, ()) else 1e-6,
            abs_tol=2e-5 if case in CORRELATIONS else 1e-6,
        )


@pytest.mark.parametrize("case", REFUSED)
def test_a_listed_query_is_refused(case):
    assert plain_answer(case).height
    with pytest.raises(dp.ReticentError):
        private_answer(case)
