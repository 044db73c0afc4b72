"""Tables of Spark and DuckDB: their types, their failures, and what is left behind."""

import math
import traceback
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow
import pyarrow.parquet as parquet
import pytest
from engine_support import Engine
from support import context, noiseless, rows

import reticent as dp
from reticent.engines.sql import spark

PERSON = dp.unit_of(contributions=1, identifier="id")
TYPED = pl.DataFrame(
    {
        "small": pl.Series([1, -128, None], dtype=pl.Int8),
        "narrow": pl.Series([0.1, math.nan, -0.0], dtype=pl.Float32),
        "money": [Decimal("0.10"), Decimal("12345678.91"), None],
        "text": ["a", "A", "é`'\"${x}\\"],
        "flag": [True, None, False],
        "day": [date(1, 1, 1), date(1582, 10, 10), date(9999, 12, 31)],
        "clock": [datetime(1969, 12, 31, 23, 59, 59, 5), datetime(2021, 10, 3, 2, 15), None],
        "instant": [
            datetime(1901, 1, 1, tzinfo=UTC),
            datetime(2021, 4, 3, 14, 45, tzinfo=UTC),
            None,
        ],
        "wait": [timedelta(microseconds=-1), timedelta(400, 1), None],
        'a b`."': [1, 1, 2],
    }
)


def by(data, *names):
    found = noiseless(data).group_by(*names).agg(dp.len()).release().collect()
    return found.schema, repr(found.rows())


def test_every_type_of_key_is_read_as_polars_reads_it(engine):
    assert by(engine.load(TYPED), *TYPED.columns) == by(TYPED, *TYPED.columns)


def test_text_is_grouped_by_code_point_whatever_its_collation(engine):
    table = pl.DataFrame({"g": ["a", "A", "a "]})
    loaded = engine.load(table)
    if engine.is_spark:
        loaded = loaded.selectExpr("g COLLATE UTF8_LCASE AS g")
    else:
        loaded = loaded.project("g COLLATE NOCASE AS g")
    assert by(loaded, "g") == by(table, "g")
    assert rows(noiseless(loaded).select(pl.col.g.dp.n_unique())) == [(3,)]


def test_names_that_differ_by_case_are_two_columns(engine):
    loaded = engine.load(pl.DataFrame({"x": [1], "y": [2]}))
    loaded = loaded.toDF("a", "A") if engine.is_spark else loaded.project('x AS a, y AS "A"')
    assert rows(noiseless(loaded).select(pl.col.a.dp.sum((0, 9)), pl.col.A.dp.sum((0, 9)))) == [
        (1, 2)
    ]


def test_lists_and_enums(usual_engine):
    table = pl.DataFrame({"id": [1, 1, 2], "g": ["b", "a", "?"], "tags": [["x"], [], None]})
    levels = {"g": pl.Enum(["b", "a"])}

    def answer(data):
        query = noiseless(data, PERSON, domain=levels).truncate_per_group(5)
        return rows(query.group_by("g").agg(pl.col.tags.list.len().dp.sum((0, 3))))

    assert answer(usual_engine.load(table)) == answer(table) == [("b", 1), ("a", 0), (None, 0)]


def test_wide_identifiers_stay_apart(usual_engine):
    ids = [Decimal(10**30), Decimal(10**30 + 1), Decimal("0.5"), Decimal(100), Decimal(10)]
    table = pl.DataFrame({"id": pl.Series(ids, dtype=pl.Decimal(38, 2))})

    def answer(data):
        return rows(noiseless(data, PERSON).truncate_per_group(1).group_by("id").agg(dp.len()))

    assert answer(usual_engine.load(table)) == answer(table)


def test_values_out_of_range_are_null(usual_engine):
    far = (
        "SELECT DATE_ADD(DATE '9999-12-31', 5) AS d, CAST(X'FF' AS STRING) AS s"
        if usual_engine.is_spark
        else "SELECT DATE 'infinity' AS d, TIMESTAMP_NS '-infinity' AS s"
    )
    assert by(usual_engine.handle.sql(far), "d", "s")[1] == "[(None, None, 1)]"


def test_a_long_chain_of_steps_stays_small(usual_engine):
    query = noiseless(usual_engine.load(pl.DataFrame({"n": [1, 2, 2**62]})))
    for _ in range(25):
        query = query.with_columns(n=pl.col.n + pl.col.n)
    assert rows(query.filter(pl.col.n > 2**25).select(dp.len())) == [(1,)]


def test_large_key_sets_are_built_in_the_engine(usual_engine, monkeypatch):
    monkeypatch.setattr("reticent.engines.sql.engine._MOST_SENT", 3)
    monkeypatch.setattr(spark, "_ROWS_A_PAGE", 2)
    table = pl.DataFrame({"g": ["a", "b", "z", None], "h": [1, 1, 1, 2]})
    listed = dp.KeySet.from_dataframe(usual_engine.load(pl.DataFrame({"g": ["a", "b", None]})))
    query = noiseless(usual_engine.load(table))
    backend, sent = query._curator.engine._backend, []
    upload = backend.upload
    monkeypatch.setattr(backend, "upload", lambda rows: sent.append(rows.height) or upload(rows))
    found = (
        query.group_by("g", "h")
        .agg(dp.len())
        .with_keys(listed * dp.KeySet.from_dict({"h": [1, 2]}))
    )
    assert [n for *_, n in rows(found)] == [1, 0, 1, 0, 0, 1]
    assert max(sent) == 2


def test_declared_keys_come_from_the_unfiltered_table(usual_engine):
    table = usual_engine.load(pl.DataFrame({"g": ["b", "a", "b"]}))
    query = noiseless(table, margins=[dp.polars.Margin(["g"], invariant="keys")])
    assert rows(query.filter(pl.col.g == "b").group_by("g").agg(dp.len())) == [("a", 0), ("b", 2)]


def test_a_frame_that_fails_on_a_row_is_refused_when_it_is_opened(usual_engine):
    loaded = usual_engine.load(pl.DataFrame({"s": ["1", "secret"]}))
    cast = "CAST(s AS BIGINT) AS n"
    with pytest.raises(dp.ReticentError, match="could not be read"):
        context(loaded.selectExpr(cast) if usual_engine.is_spark else loaded.project(cast))


def test_an_engine_error_shows_no_value_and_leaves_no_table(usual_engine, monkeypatch, capsys):
    loaded = usual_engine.load(pl.DataFrame({"s": ["1", "sec" + "ret"]}))
    cast = "CAST(s AS BIGINT) AS n"
    for backend in ("spark.SparkBackend", "duckdb.DuckDBBackend"):
        monkeypatch.setattr(f"reticent.engines.sql.{backend}.run_through", lambda *_: None)
    failing = context(loaded.selectExpr(cast) if usual_engine.is_spark else loaded.project(cast))
    query = failing.query(epsilon=0.5)
    with pytest.raises(dp.ReticentError, match="could not finish") as caught:
        query.select(pl.col.n.dp.sum((0, 1))).release()
    assert (
        "secret" not in "".join(traceback.format_exception(caught.value)) + capsys.readouterr().err
    )
    assert caught.value.__context__ is None
    assert usual_engine.temporary_tables() == []


def test_tables_of_two_connections_are_refused():
    tables = {name: duckdb.connect().sql("SELECT 1 AS x") for name in "ab"}
    with pytest.raises(dp.ReticentError, match="not in the same DuckDB session"):
        dp.Context.compositor(tables, dp.unit_of(contributions=1), dp.loss_of(epsilon=1))


def test_a_closed_connection_costs_nothing():
    connection = duckdb.connect()
    opened = context(connection.sql("SELECT 1 AS x"))
    connection.close()
    with pytest.raises(dp.ReticentError, match="Nothing was charged"):
        opened.query(epsilon=1).select(dp.len()).release()
    assert opened.current_privacy_loss().epsilon == 0


@pytest.mark.spark
def test_a_cached_frame_stays_cached():
    frame = Engine("spark", "usual").load(pl.DataFrame({"s0": [1, 2]})).cache()
    assert rows(noiseless(frame).select(dp.len())) == [(2,)]
    assert frame.storageLevel.useMemory
    frame.unpersist()


def test_every_ordinary_aggregate_is_the_same(usual_engine):
    values = [1.0, 4.0, math.nan, None, 2.5, -math.inf, 7.0, 1e16, 1.0, -1e16, None]
    table = pl.DataFrame({"id": [1] * 4 + [2] * 3 + [3] * 3 + [4], "x": values, "n": range(11)})
    functions = ("sum", "mean", "median", "min", "max", "count", "n_unique")
    wanted = {f"{f} {c}": getattr(pl.col(c), f)() for f in functions for c in "xn"}

    def answer(data):
        people = noiseless(data, PERSON).group_by("id").agg(**wanted)
        return repr(rows(people.group_by(*wanted).agg(dp.len())))

    assert answer(usual_engine.load(table)) == answer(table)


def test_the_levels_of_a_duckdb_enum_are_not_public():
    table = duckdb.connect().sql("SELECT 'rare'::ENUM('rare') AS g")
    with pytest.raises(dp.ReticentError, match="public keys or a delta"):
        context(table).query(epsilon=1).group_by("g").agg(dp.len()).release()


def test_no_filter_is_moved_inside_a_computed_table(usual_engine):
    """There it would meet the row that the join drops."""
    left = usual_engine.load(pl.DataFrame({"id": [1, 2], "s": ["7", "x"]}))
    right = usual_engine.load(pl.DataFrame({"id": [1]}))
    joined, cast = left.join(right, "id"), "CAST(s AS BIGINT) AS n"
    table = joined.selectExpr(cast) if usual_engine.is_spark else joined.project(cast)
    assert rows(noiseless(table).filter(pl.col.n > 5).select(dp.len())) == [(1,)]


def test_a_stored_value_that_cannot_be_decoded_is_found_when_it_is_opened(usual_engine, tmp_path):
    path, handle = str(tmp_path / "rows.parquet"), usual_engine.handle
    late = pyarrow.array([2**62], pyarrow.timestamp("ms", "UTC"))
    text = pyarrow.array([b"Jos\xe9"]).view(pyarrow.string())
    parquet.write_table(pyarrow.table({"t": late, "s": text}), path, write_statistics=False)
    with pytest.raises(dp.ReticentError, match="could not be read"):
        context(handle.read.parquet(path) if usual_engine.is_spark else handle.read_parquet(path))


@pytest.mark.spark
def test_spark_may_not_skip_files():
    engine, setting = Engine("spark", "usual"), "spark.sql.files.ignoreCorruptFiles"
    query = context(engine.load(pl.DataFrame({"x": [1]}))).query(epsilon=1).select(dp.len())
    engine.handle.conf.set(setting, "true")
    try:
        with pytest.raises(dp.ReticentError, match="Turn it off"):
            query.release()
    finally:
        engine.handle.conf.unset(setting)
