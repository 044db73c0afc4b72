import datetime

import pandas as pd
import polars as pl
import pytest

import reticent as dp
from reticent import ColumnType, KeySet, PureDPBudget, QueryBuilder, Session

GRID = KeySet.from_dict({"a": [2, 1, 1], "b": ["x", None]})
HUGE = KeySet.from_dict({name: range(1000) for name in "abcd"})


def rows(keys):
    found = keys.dataframe().rows()
    assert keys.size() == len(found)
    return found


def test_every_constructor_drops_duplicates():
    expected = [(1, "x"), (1, None), (2, "x"), (2, None)]
    assert rows(GRID) == expected
    assert rows(KeySet.from_tuples(expected * 2, ["a", "b"])) == expected
    assert rows(KeySet.from_dataframe(pd.DataFrame(expected * 2, columns=["a", "b"]))) == expected
    assert rows(KeySet.from_dict({"x": [0.0, -0.0]})) == [(0.0,)]


def test_columns_and_types():
    keys = KeySet.from_dict({"^d.*$": [datetime.date(2024, 1, 1)]}) * GRID
    assert keys.columns() == keys.dataframe().columns == ["^d.*$", "a", "b"]
    types = [each.column_type for each in keys.schema().values()]
    assert types == [ColumnType.DATE, ColumnType.INTEGER, ColumnType.VARCHAR]


def test_no_columns_is_one_group():
    nothing = KeySet.from_dict({})
    assert (nothing.size(), nothing.columns(), nothing.schema()) == (1, [], {})
    assert nothing * GRID == GRID
    assert nothing == KeySet.from_tuples([], []) == nothing.union(nothing)


def test_subtraction():
    assert rows(GRID - KeySet.from_tuples([(None, 1)], ["b", "a"])) == [
        (1, "x"),
        (2, "x"),
        (2, None),
    ]
    assert rows(GRID - KeySet.from_dict({"b": ["x", "y"]})) == [(1, None), (2, None)]


def test_projection():
    assert rows(GRID["b", "a"]) == [("x", 1), ("x", 2), (None, 1), (None, 2)]
    assert rows(KeySet.from_dataframe(GRID.dataframe())["a"]) == [(1,), (2,)]
    assert rows(GRID.filter("a > 2")["b"]) == []


def test_filter_join_and_union():
    assert rows(GRID.filter("a = 1 OR b IS NULL")) == [(1, "x"), (1, None), (2, None)]
    assert GRID.filter(pl.col.a == 1) == GRID.filter("a = 1")
    other = KeySet.from_tuples([(True, None), (False, "z")], ["c", "b"])
    assert rows(GRID.join(other)) == [(1, None, True), (2, None, True)]
    more = KeySet.from_tuples([("x", 1), ("y", 3)], ["b", "a"])
    assert rows(GRID.union(more)) == [*rows(GRID), (3, "y")]


def test_equality_is_of_sets():
    listed = KeySet.from_dataframe(GRID["b", "a"].dataframe())
    assert GRID.is_equivalent(listed)
    assert len({GRID, listed}) == 1
    assert KeySet.from_dict({"a": [1, 3], "b": ["x", None]}) != GRID
    assert KeySet.from_dict({"a": ["1", "2"], "b": ["x", None]}) != GRID
    assert GRID.filter("a = 1") != GRID


def test_huge_products_are_never_built():
    assert HUGE.size() == 10**12
    assert HUGE["d", "a"].size() == 10**6
    assert HUGE.filter("a < 10").size() == 10**10
    assert (HUGE - KeySet.from_dict({"b": range(1, 1000)})).size() == 10**9
    assert HUGE.join(KeySet.from_dict({"c": [1], "e": [1, 2]})).size() == 2 * 10**9
    assert HUGE["d", "c", "b", "a"] == HUGE


def test_too_many_keys_are_refused_before_any_charge():
    session = Session.from_dataframe(PureDPBudget(1), "t", pl.DataFrame(dict.fromkeys("abcd", 1)))
    for build in (
        lambda: session.evaluate(QueryBuilder("t").groupby(HUGE).count(), PureDPBudget(1)),
        HUGE.dataframe,
        lambda: HUGE.union(HUGE),
        lambda: HUGE.filter("a + b + c + d = 0"),
    ):
        with pytest.raises(dp.ReticentError, match="limit is 200,000,000"):
            build()
    assert session.remaining_privacy_budget == PureDPBudget(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: KeySet.from_dict([1]), "must be a dict"),
        (lambda: KeySet.from_dict({"a": "xy"}), "not a list"),
        (lambda: KeySet.from_dict({"a": [1, "x"]}), "share a type"),
        (lambda: KeySet.from_dict({"a": [[1]]}), "list of int"),
        (lambda: KeySet.from_tuples(["x", "y"], ["a"]), "one value for each"),
        (lambda: KeySet.from_tuples([(1, 2)], ["a", "a"]), "repeated"),
        (lambda: GRID * GRID, "join"),
        (lambda: GRID * 2, "KeySet"),
        (lambda: GRID["a"] - GRID, "same columns"),
        (lambda: GRID["z"], "no column"),
        (lambda: GRID[[]], "No column"),
        (lambda: GRID.filter("z = 1"), "no column"),
        (lambda: GRID["a"].join(GRID["b"]), "Multiply"),
        (lambda: GRID.union(GRID["a"]), "same columns"),
        (lambda: GRID["a"].union(KeySet.from_dict({"a": ["x"]})), "int"),
    ],
)
def test_bad_keys(make, message):
    with pytest.raises(dp.ReticentError, match=message):
        make()
