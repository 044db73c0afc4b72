"""Maps that make no new column, and tables that have none."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engine_support import Engine

import reticent as dp
from reticent import AddRowsWithID, KeySet, MaxRowsPerID, PureDPBudget, QueryBuilder, Session

TABLE = pl.DataFrame({"id": [1, 1, 2], "g": ["a", "b", "a"], "_": [1, 2, 3]})
NONE = [{}, pl.DataFrame(), pl.LazyFrame(), pd.DataFrame(), pa.table({})]


def t():
    return QueryBuilder("t")


def copies(row):
    return [{}] * row["_"]


def blank():
    return t().map(lambda _: {}, {})


@pytest.fixture(params=["polars", "duckdb"])
def table(request):
    return TABLE if request.param == "polars" else Engine("duckdb", "usual").load(TABLE)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (blank().count(), 3),
        (blank().count_distinct(), 1),
        (t().filter("id > 2").map(lambda _: {}, {}).count_distinct(), 0),
        (blank().replace_null_and_nan().drop_null_and_nan().filter("TRUE").count(), 3),
        (blank().map(lambda row: {"n": 2 + len(row)}, {"n": "INTEGER"}).sum("n", 0, 9), 6),
        (blank().flat_map(lambda _: [{}, {}], {}, max_rows=2).count(), 6),
        (t().map(lambda _: {}, {}, augment=True).sum("_", 0, 9), 6),
        (t().map(lambda row: {"unused": 1 / (row["_"] - 2)}, {}).count(), 3),
        (t().flat_map(copies, {}, max_rows=2).count(), 1 + 2 + 2),
        (t().flat_map(copies, {}, augment=True, max_rows=3).sum("_", 0, 9), 1 + 4 + 9),
        (t().join_public({"g": ["a"]}).count(), 2),
        (t().join_public({"g": ["a", "a"]}, how="left").count(), 5),
    ],
)
def test_steps_with_no_new_column(unlimited, exact, table, query, expected):
    assert exact(unlimited(table), query).item() == expected


@pytest.mark.parametrize("cache", [False, True])
def test_a_view_with_no_columns_keeps_its_rows(unlimited, exact, table, cache):
    session = unlimited(table)
    session.create_view(t().flat_map(copies, {}, max_rows=2), "v", cache)
    assert session.get_schema("v") == {}
    assert exact(session, QueryBuilder("v").count()).item() == 5


def test_a_map_by_identifier_may_keep_only_that(unlimited, exact, table):
    session = unlimited(table, AddRowsWithID("id"))
    session.create_view(t().flat_map_by_id(lambda rows: [{}] * (len(rows) - 1), {}), "v")
    assert list(session.get_schema("v")) == ["id"]
    assert exact(session, QueryBuilder("v").enforce(MaxRowsPerID(5)).count()).item() == 1


def test_copies_of_a_row_raise_the_noise():
    session = Session.from_dataframe(PureDPBudget(1), "t", TABLE)
    query = t().flat_map(copies, {}, max_rows=3).count()
    assert session.summarize(query, PureDPBudget(1))["scale"].item() == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: t().flat_map(copies, {}, True, True, 2), "needs a new column"),
        (lambda: t().map(None, {}), "needs a function"),
        (lambda: t().map(lambda _: [{}], {}), "wrong kind"),
        (lambda: t().flat_map(lambda _: {}, {}, max_rows=1), "wrong kind"),
        (lambda: t().map(lambda row: {"k": row["z"]}, {}), 'no column "z"'),
        (lambda: t().join_public(pl.DataFrame()), "no columns cannot be joined"),
        (lambda: blank().join_public(TABLE), "no columns cannot be joined"),
    ],
)
def test_mistakes_are_still_refused_for_free(make, message):
    session = Session.from_dataframe(PureDPBudget(1), "t", TABLE)
    with pytest.raises(dp.ReticentError, match=message):
        session.evaluate(make().count(), PureDPBudget(1))
    assert session.remaining_privacy_budget == PureDPBudget(1)


@pytest.mark.parametrize("none", NONE, ids=lambda none: type(none).__name__)
def test_a_public_table_may_have_no_columns(exact, capsys, none):
    builder = Session.Builder().with_privacy_budget(PureDPBudget.inf())
    session = builder.with_private_dataframe("t", TABLE).with_public_dataframe("p", none).build()
    session.add_public_dataframe("q", none)
    session.describe()
    assert 'Public table "q":' in capsys.readouterr().out
    assert session.get_schema("p") == {}
    assert session.public_source_dataframes["q"].shape == (0, 0)
    keys = KeySet.from_dataframe(none)
    assert keys == KeySet.from_dict({}) == KeySet.from_dataframe(keys.dataframe())
    assert exact(session, t().groupby(keys).count()).rows() == [(3,)]
