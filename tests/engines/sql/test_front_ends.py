"""Sessions, SQL, ledgers and the command, on Spark and DuckDB."""

import json
import random

import duckdb
import polars as pl
import pyarrow
import pyarrow.parquet as parquet
import pytest
from support import context
from typer.testing import CliRunner

import reticent as dp
from reticent import AddRowsWithID, KeySet, MaxRowsPerID, PureDPBudget, QueryBuilder, Session
from reticent.frontends.datasets import Dataset
from reticent_cli.app import app

VISITS = pl.DataFrame(
    {
        "id": [1, 1, 2, 3, 3, 3, None],
        "ward": ["A", " a", "B", "B", "n/a", "C", "A"],
        "minutes": [10, 20, 999, 5, 5, 7, 1],
    }
)
WARDS = KeySet.from_dict({"ward": ["A", "B"]})
UNLIMITED = PureDPBudget(float("inf"))
pytestmark = [pytest.mark.thorough, pytest.mark.filterwarnings("ignore:NOT PRIVATE")]


def evaluate(data, query, view=None):
    session = Session.from_dataframe(UNLIMITED, "visits", data, AddRowsWithID("id"))
    if view is not None:
        session.create_view(view, "view", cache=True)
    return [session.evaluate(query, UNLIMITED) for _ in range(1 + (view is not None))]


def as_rows(frame):
    return frame.rows() if isinstance(frame, pl.DataFrame) else list(map(tuple, frame.collect()))


def test_a_session_gives_a_spark_frame_for_a_spark_frame(usual_engine):
    query = QueryBuilder("visits").filter("minutes < 100").enforce(MaxRowsPerID(9))
    (found,) = evaluate(usual_engine.load(VISITS), query.groupby(WARDS).sum("minutes", 0, 60))
    assert type(found).__module__.startswith("pyspark" if usual_engine.is_spark else "polars")
    assert as_rows(found) == [("A", 10), ("B", 5)]


def test_python_functions_run_where_the_rows_are(usual_engine):
    def summed(visits):
        return [{"total": sum(visit["minutes"] for visit in visits)}]

    query = (
        QueryBuilder("visits")
        .map(
            lambda row: {"inverse": 1 / (row["minutes"] - 5)}, {"inverse": "DECIMAL"}, augment=True
        )
        .filter("inverse IS NOT NULL")
        .flat_map_by_id(summed, {"total": "INTEGER"})
        .enforce(MaxRowsPerID(1))
        .sum("total", 0, 100)
    )
    assert as_rows(evaluate(usual_engine.load(VISITS), query)[0]) == [(30 + 100 + 7,)]


def test_a_cached_view_keeps_its_sample_and_its_function_runs_once(usual_engine):
    table = pl.DataFrame({"id": [i // 10 for i in range(400)], "n": range(400)})
    view = QueryBuilder("visits").enforce(MaxRowsPerID(1))
    view = view.map(
        lambda row: {"r": row["n"] + random.randrange(99)}, {"r": "INTEGER"}, augment=True
    )
    first, second = evaluate(usual_engine.load(table), QueryBuilder("view").sum("r", 0, 999), view)
    assert as_rows(first) == as_rows(second)
    assert usual_engine.temporary_tables() == []


def test_sql_joins_a_table_of_the_engine_with_one_in_memory(usual_engine):
    tables = {"visits": VISITS, "people": pl.DataFrame({"id": [1, 3], "age": [30, 70]})}
    text = """
        SELECT age > 65 AS old, COUNT(*) AS people, SUM(total, 0, 100) AS minutes
        FROM (
            SELECT id, age, SUM(minutes) AS total FROM visits JOIN people USING (id)
            GROUP BY id, age
        )
        GROUP BY old
    """

    def answer(data):
        unit = dp.unit_of(contributions=1, identifier="id")
        return (
            dp.Context.compositor(data, unit, dp.testing.unlimited()).sql(text).release().collect()
        )

    assert answer({**tables, "visits": usual_engine.load(VISITS)}).equals(answer(tables))
    assert answer(tables)["minutes"].to_list() == [30, 17, 0]


def test_a_ledger_knows_a_table_again_and_notices_a_change(usual_engine, tmp_path):
    def opened(table, dataset="visits"):
        return context(usual_engine.load(table), ledger=tmp_path / "ledger.db", dataset=dataset)

    first, again = (
        opened(table).query(epsilon=0.5).select(dp.len()).release()
        for table in (VISITS, VISITS.reverse())
    )
    assert again.entry == first.entry
    with pytest.raises(dp.LedgerError, match="snapshot"):
        opened(VISITS.with_columns(minutes=pl.col.minutes.reverse()))
    with pytest.raises(dp.LedgerError, match="visits"):
        opened(VISITS.rename({"ward": "aisle"}), "others")


def test_a_duckdb_table_that_changes_after_it_is_opened_is_refused(tmp_path):
    connection = duckdb.connect()
    connection.from_arrow(VISITS.to_arrow()).create("visits")
    tracking = {"ledger": tmp_path / "ledger.db", "dataset": "visits"}
    context(VISITS, **tracking)
    opened = context(connection.table("visits"), **tracking)
    connection.execute("DELETE FROM visits WHERE id = 2")
    with pytest.raises(dp.LedgerError, match="has changed"):
        opened.query(epsilon=0.5).select(dp.len()).release()
    assert opened.current_privacy_loss().epsilon == 0


DECLARATION = """
name = "visits"
source = "{source}"
ledger = "{engine}.db"
engine = "{engine}"
unit = {{ identifier = "id", max_rows = 5, max_groups = 3 }}
budget = {{ epsilon = 1e9 }}
[columns]
id = {{ type = "int" }}
Ward = {{ type = "string", keys = ["A", "B"], missing = ["N/A"] }}
minutes = {{ type = "float", bounds = [0, 60], missing = [999] }}
"""
QUERY = "SELECT Ward, COUNT(minutes) AS n, SUM(minutes) AS total FROM visits GROUP BY Ward"


def run(*words):
    result = CliRunner().invoke(app, [str(word) for word in words])
    assert result.exit_code == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("source", ["visits.csv", "by_minutes"])
def test_a_declaration_names_its_engine(usual_engine, source, tmp_path):
    VISITS.write_csv(tmp_path / "visits.csv")
    VISITS.write_parquet(tmp_path / "by_minutes", partition_by="minutes")
    declared = tmp_path / "visits.toml"
    declared.write_text(DECLARATION.format(source=source, engine=usual_engine.name))
    engine = dp.Context.from_file(declared)._curator.engine
    assert engine._backend.dialect.name == usual_engine.name
    found = json.loads(run("query", declared, QUERY, "--epsilon", 1e8, "--format", "json"))
    assert [(row["Ward"], row["n"], round(row["total"])) for row in found] == [
        ("A", 2, 30),
        ("B", 1, 5),
    ]
    plan = tmp_path / "plan.toml"
    plan.write_text(
        f'dataset = "visits.toml"\nbudget.epsilon = 1\n[[query]]\nname = "w"\nsql = "{QUERY}"\n'
    )
    run("publish", plan, "--out", tmp_path / "out")
    assert (tmp_path / "out" / "report.html").exists()
    run("check", declared)
    run("verify", declared)


def test_a_setting_that_the_engine_refuses_is_named(tmp_path):
    declared = tmp_path / "visits.toml"
    VISITS.write_csv(tmp_path / "visits.csv")
    text = DECLARATION.format(source="visits.csv", engine="duckdb")
    declared.write_text(text + '[settings]\nmemory_limit = "plenty"\n')
    with pytest.raises(dp.ReticentError, match="at settings: The engine duckdb did not start"):
        dp.Context.from_file(declared)


def test_only_the_curator_sees_why_an_engine_cannot_read_a_declared_file(tmp_path):
    wards = pyarrow.array([b"Jos\xe9"]).view(pyarrow.string())
    table = pyarrow.table({"id": [1], "ward": wards, "minutes": [1]})
    parquet.write_table(table, tmp_path / "visits.parquet", write_statistics=False)
    declared = tmp_path / "visits.toml"
    declared.write_text(DECLARATION.format(source="visits.parquet", engine="duckdb"))
    with pytest.raises(dp.ReticentError, match="its curator can run") as caught:
        dp.Context.from_file(declared)
    assert caught.value.__context__ is None
    with pytest.raises(dp.ReticentError, match="Jos"):
        Dataset(declared).open_as_curator(rehearsal=True)
