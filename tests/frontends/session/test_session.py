import subprocess
import sys

import polars as pl
import pytest

import reticent as dp
from reticent import (
    AddMaxRows,
    AddMaxRowsInMaxGroups,
    AddOneRow,
    AddRowsWithID,
    ApproxDPBudget,
    BinningSpec,
    ColumnDescriptor,
    ColumnType,
    KeySet,
    MaxGroupsPerID,
    MaxRowsPerID,
    PureDPBudget,
    QueryBuilder,
    RhoZCDPBudget,
    Session,
)

TABLE = pl.DataFrame({"id": [1, 1, 2], "g": ["a", "b", "a"], "x": [1.0, 2.0, 3.0]})
ONE = PureDPBudget(1)
COUNT = QueryBuilder("t").count()
GROUPS = KeySet.from_dict({"g": ["a", "b"]})


def t():
    return QueryBuilder("t")


def open_session(budget=ONE, change=None):
    return Session.from_dataframe(budget, "t", TABLE, change)


def test_a_budget_is_spent_exactly():
    session = open_session(PureDPBudget(0.7))
    with pytest.raises(dp.BudgetExceededError):
        session.evaluate(COUNT, PureDPBudget(0.8))
    session.evaluate(COUNT, PureDPBudget(0.4))
    with pytest.raises(RuntimeError, match=r"epsilon=0\.4, but only epsilon=0\.3 "):
        session.evaluate(COUNT, PureDPBudget(0.4))
    assert session.remaining_privacy_budget == PureDPBudget(0.3)
    session.evaluate(COUNT, PureDPBudget(0.3))
    assert session.remaining_privacy_budget == PureDPBudget(0)


def test_both_orders_of_arguments():
    for session in (
        Session.from_dataframe(ONE, "t", TABLE, AddOneRow()),
        Session.from_dataframe(TABLE.to_pandas(), "t", ONE),
        Session.from_dataframe(TABLE.to_arrow(), source_id="t", privacy_budget=ONE),
        Session.from_dataframe(ONE, source_id="t", dataframe=TABLE.lazy()),
        Session.from_dataframe(privacy_budget=ONE, source_id="t", dataframe=TABLE),
    ):
        assert session.summarize(COUNT, ONE)["scale"].item() == 1
        assert session.evaluate(COUNT, dp.loss_of(epsilon=1)).columns == ["count"]


def test_counts_are_signed():
    query = t().groupby(KeySet.from_dict({"id": range(10, 500)})).count()
    assert open_session().evaluate(query, ONE)["count"].min() < 0


def test_an_answer_that_is_not_private_warns_once():
    with pytest.warns(UserWarning, match="NOT PRIVATE") as caught:
        open_session(PureDPBudget.inf()).evaluate(COUNT, ONE)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(dp.BudgetExceededError):
        open_session().evaluate(COUNT, PureDPBudget.inf())


def test_delta_is_spent_on_unlisted_keys_alone():
    session = open_session(ApproxDPBudget(3, 1e-6))
    session.evaluate(COUNT, ApproxDPBudget(1, 1e-6))
    session.evaluate(t().get_groups("g"), ApproxDPBudget(1, 4e-7))
    assert session.remaining_privacy_budget == ApproxDPBudget(1, 6e-7)
    session = open_session(dp.loss_of(rho=1, delta=1e-6))
    session.evaluate(t().groupby("g").count(), dp.loss_of(rho=0.25, delta=1e-6))
    assert session.remaining_privacy_budget == dp.loss_of(rho=0.75)


@pytest.mark.parametrize("rho", [0.125, 0.3])
def test_laplace_noise_under_rho(rho):
    budget, query = RhoZCDPBudget(rho), t().count(mechanism=dp.CountMechanism.LAPLACE)
    session = open_session(budget)
    assert "Gaussian" in session.summarize(COUNT, budget)["distribution"].item()
    assert "Laplace" in session.summarize(query, budget)["distribution"].item()
    session.evaluate(query, budget)
    assert session.remaining_privacy_budget.rho < 1e-11


def test_the_protected_change_sets_the_noise():
    def scale(change, budget):
        return open_session(budget, change).summarize(t().groupby(GROUPS).count(), budget)["scale"][
            0
        ]

    assert scale(AddMaxRows(6), ONE) == scale(AddMaxRowsInMaxGroups("g", 2, 3), ONE) == 6
    spread = scale(AddMaxRowsInMaxGroups("g", 2, 3), RhoZCDPBudget(0.5))
    assert spread == pytest.approx(18**0.5)


def test_a_builder_changes_in_place_and_its_queries_do_not(unlimited, exact):
    session, builder = unlimited(TABLE), t()
    before, twin, grouped = builder.count(), builder.clone(), builder.groupby([])
    builder.filter("x > 1")
    queries = before, twin.count(), grouped.count(), builder.count()
    assert [exact(session, query).item() for query in queries] == [3, 3, 3, 2]


@pytest.mark.parametrize("cache", [True, False])
def test_views(unlimited, exact, cache):
    session = unlimited(TABLE)
    session.create_view(t().filter("x > 1"), "some", cache)
    session.create_view(QueryBuilder("some").filter("g = 'a'"), "few", cache)
    session.delete_view("some")
    assert session.private_sources == ["t", "few"]
    assert exact(session, QueryBuilder("few").count()).item() == 1


def test_looking_is_free_and_reads_no_row(tmp_path, capsys):
    TABLE.write_parquet(path := tmp_path / "t.parquet")
    session = Session.from_dataframe(ONE, "t", dp.scan(path), AddRowsWithID("id", "people"))
    path.unlink()
    session.add_public_dataframe("names", {"g": ["a"]})
    session.create_view(t().rename({"id": "who"}).enforce(MaxRowsPerID(2)), "v", cache=True)
    assert session.get_schema("t")["x"] == ColumnDescriptor(ColumnType.DECIMAL, True, True, True)
    assert session.get_column_types("names") == {"g": ColumnType.VARCHAR}
    assert (session.get_id_column("v"), session.get_id_space("v")) == ("who", "people")
    assert session.get_grouping_column("v") is None
    assert session.public_sources == ["names"]
    assert session.public_source_dataframes["names"].rows() == [("a",)]
    grouped = QueryBuilder("v").groupby(GROUPS)
    assert session.summarize(grouped.count(), ONE, 0.05)["scale"].item() == 2
    for subject in (None, "names", t(), grouped, grouped.count()):
        session.describe(subject)
    printed = capsys.readouterr().out
    assert "has PureDPBudget(epsilon=1) left" in printed
    assert 'who  INTEGER    ID column, in the space "people"' in printed
    assert 'columns "g", "count".\nGrouped by "g", with 2 keys.' in printed
    assert session.remaining_privacy_budget == ONE


def test_grouping_columns():
    session = open_session(change=AddMaxRowsInMaxGroups("g", 2, 1))
    session.create_view(t().rename({"g": "h"}), "renamed")
    assert (session.get_grouping_column("renamed"), session.get_id_space("t")) == ("h", None)
    session = open_session()
    session.create_view(t().flat_map(lambda _: [], {"k": "INTEGER"}, True, True, 2), "made")
    assert [session.get_grouping_column(name) for name in ("t", "made")] == [None, "k"]


def test_partitions_hold_their_own_rows(unlimited, exact):
    splits = {"first": "a", "second": "b"}
    parts = unlimited(TABLE).partition_and_create("t", PureDPBudget.inf(), "g", splits)
    assert [exact(part, QueryBuilder(name).count()).item() for name, part in parts.items()] == [
        2,
        1,
    ]


@pytest.mark.parametrize(("groups", "left"), [(1, 0.75), (2, 0.5)])
def test_partitions_cost_as_many_as_one_person_is_in(groups, left):
    session, share = open_session(change=AddRowsWithID("id")), PureDPBudget(0.25)
    session.create_view(t().enforce(MaxGroupsPerID("g", groups)), "v")
    parts = session.partition_and_create("v", share, "g", {"a": "a", "b": "b", "c": "c"})
    assert session.remaining_privacy_budget == PureDPBudget(left)
    parts["b"].evaluate(QueryBuilder("b").count_distinct("id"), share)
    assert [part.remaining_privacy_budget.epsilon for part in parts.values()] == [0.25, 0, 0.25]


def test_a_stopped_session_refuses():
    session = open_session()
    part = session.partition_and_create("t", ONE / 2, "g", {"t": "a"})["t"]
    session.stop()
    for call in (
        lambda: session.evaluate(COUNT, ONE / 2),
        lambda: part.evaluate(COUNT, ONE / 2),
        lambda: session.create_view(t(), "v"),
        lambda: session.partition_and_create("t", ONE / 2, "g", {"a": "a"}),
    ):
        with pytest.raises(RuntimeError, match="stopped"):
            call()


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (t(), "ends in a statistic"),
        (QueryBuilder("u").count(), 'no private table "u"'),
        (t().filter("z > 1").count(), 'no column "z"'),
        (t().filter("x >").count(), "SQL"),
        (t().filter(pl.col("^z$") > 1).count(), "matches no column"),
        (t().filter(True).count(), "A condition"),
        (t().sum("g", 0, 1), "needs numbers"),
        (t().count("g", "gaussian"), "RhoZCDPBudget"),
        (t().count_distinct("z"), 'no column "z"'),
        (t().groupby(GROUPS).count("g"), "more than one column"),
        (t().groupby("g").count(), "KeySet"),
        (t().get_groups("g"), "delta"),
        (t().groupby(KeySet.from_dict({"g": [1]})).count(), "of type int"),
        (t().enforce(MaxRowsPerID(1)).count(), "AddRowsWithID"),
        (t().join_private("t").count(), "TruncationStrategy"),
        (t().join_public("t").count(), "no public table"),
        (t().join_public({"z": [1]}).count(), "share no column"),
        (t().flat_map(lambda _: [], {"k": "INTEGER"}).count(), "max_rows"),
        (t().map(lambda row: {"k": row["z"]}, {"k": "INTEGER"}).count(), 'no column "z"'),
        (t().bin_column("g", BinningSpec([0, 1])).count(), "edges are of type"),
        (t().histogram("x", [0, 1], "g"), "already a column"),
        (t().replace_null_and_nan({"id": 0.5}).count(), "INTEGER"),
        (t().replace_infinity({"x": 1}).count(), "two replacements"),
        (t().drop_infinity("g").count(), "never infinite"),
    ],
)
def test_a_refused_query_costs_nothing(query, message):
    session = open_session()
    with pytest.raises(ValueError, match=message):
        session.evaluate(query, ONE)
    session.evaluate(COUNT, ONE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.evaluate(COUNT, ONE), "MaxRowsPerID"),
        (lambda s: s.evaluate(t().replace_null_and_nan({"id": 0}).count(), ONE), "ID column"),
        (lambda s: s.evaluate(COUNT, 1), r"PureDPBudget\(1\)"),
        (lambda s: s.evaluate(t().count_distinct("id"), PureDPBudget(0)), "above 0"),
        (lambda s: s.summarize(COUNT, RhoZCDPBudget(1)), "budget is in epsilon"),
        (lambda s: s.create_view(COUNT, "v"), "no statistic"),
        (lambda s: s.create_view(t(), "t"), "already a table"),
        (lambda s: s.add_public_dataframe("a b", TABLE), "cannot name a table"),
        (lambda s: s.delete_view("v"), "no private table"),
        (lambda s: s.describe(5), "table's name"),
        (lambda s: s.partition_and_create("t", ONE, "g", {"a": "a"}), "MaxGroupsPerID"),
        (lambda s: s.partition_and_create("t", ONE, "id", {"a b": 1}), "cannot name a table"),
        (lambda s: s.partition_and_create("t", ONE * 2, "id", {"a": 1}), "is left"),
    ],
)
def test_a_refused_call_costs_nothing(call, message):
    session = open_session(change=AddRowsWithID("id"))
    with pytest.raises(dp.ReticentError, match=message):
        call(session)
    assert session.remaining_privacy_budget == ONE


def two_id_tables():
    builder = Session.Builder().with_privacy_budget(ONE).with_id_space("people")
    builder.with_private_dataframe("t", TABLE, AddRowsWithID("id", "people"))
    return builder.with_private_dataframe("u", TABLE, AddRowsWithID("id", "peple"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Session.from_dataframe(TABLE, "t"), "one budget"),
        (lambda: Session.from_dataframe(ONE, "t", TABLE, source_id="u"), "one name"),
        (lambda: Session.from_dataframe(1, "t", TABLE), "privacy budget"),
        (lambda: open_session(change=AddOneRow), r"AddOneRow\(\)"),
        (lambda: open_session(change=AddRowsWithID("z")), 'no column "z"'),
        (lambda: Session.Builder().build(), "with_privacy_budget"),
        (lambda: Session.Builder().with_privacy_budget(ONE).build(), "with_private_dataframe"),
        (lambda: two_id_tables().build(), "with_id_space"),
        (lambda: two_id_tables().with_public_dataframe("t", TABLE), "already a table"),
        (lambda: AddMaxRows(0), "at least 1"),
        (lambda: MaxGroupsPerID("g", 1.5), "whole number"),
        (lambda: t().sum("x", 1, 0), "reversed"),
        (lambda: t().quantile("x", 90, 0, 1), "between 0 and 1"),
        (lambda: t().count(mechanism="cauchy"), "no mechanism"),
        (lambda: t().groupby({"g": ["a"]}), "KeySet.from_dict"),
        (lambda: t().map(dict, {"k": int}), "ColumnType"),
        (lambda: t().select([]), "no column"),
        (lambda: t().enforce(3), "MaxRowsPerID"),
        (lambda: t().join_public(TABLE, how="outer"), "left"),
        (lambda: t().join_public(TABLE, []), "empty"),
        (lambda: t().join_private("t", 1, 1), "DropExcess"),
    ],
)
def test_bad_declarations(call, message):
    with pytest.raises(dp.ReticentError, match=message):
        call()


def test_importing_loads_no_sql_parser():
    check = "import sys, reticent; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
