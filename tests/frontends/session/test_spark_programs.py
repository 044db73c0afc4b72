"""What a program that was written for Spark frames does with a session's public tables."""

import datetime
import pickle
import sys

import polars as pl
import pytest
from engine_support import Engine
from polars.testing import assert_frame_equal

import reticent as dp
from reticent import KeySet, QueryBuilder

KEYS = KeySet.from_dict({"a": [2, 1], "b": ["x", None]})
ROWS = [(1, "x"), (1, None), (2, "x"), (2, None)]


def collected(frame):
    return list(map(tuple, frame.collect()))


def test_without_spark_keys_are_a_plain_polars_frame(monkeypatch):
    monkeypatch.delitem(sys.modules, "pyspark.sql", raising=False)
    assert type(KEYS.dataframe()) is pl.DataFrame
    assert "pyspark.sql" not in sys.modules
    with pytest.raises(dp.ReticentError, match="SparkSession"):
        KEYS.dataframe("spark")


@pytest.mark.spark
@pytest.mark.filterwarnings("ignore:The copy keyword is deprecated")
def test_keys_serve_as_a_spark_frame_and_still_as_a_polars_frame(capsys):
    engine = Engine("spark", "usual")
    from pyspark.sql import DataFrame

    keys = KEYS.dataframe()
    assert isinstance(KEYS.dataframe(engine.handle), DataFrame)
    assert collected(keys) == ROWS
    assert keys.sort("b", "a").toPandas()["a"].tolist() == [1, 2, 1, 2]
    assert collected(keys.select("a").sort("a", ascending=False).limit(1)) == [(2,)]
    assert collected(keys.filter(keys.a > 1)) == collected(keys.filter("a > 1")) == ROWS[2:]
    other = engine.load(pl.DataFrame({"a": [1]}))
    assert other.join(keys, "a").count() == keys.join(other, "a").count() == 2
    assert KeySet.from_dataframe(keys.where("a = 1")) == KEYS.filter("a = 1")
    keys.show(n=1, truncate=False)
    assert "only showing top 1 row" in capsys.readouterr().out

    key = datetime.datetime(2024, 3, 31, 2, 30), datetime.date(2024, 1, 1), True, 0.5, None
    typed = KeySet.from_tuples([key], list("tdbfn"))
    typed *= KeySet.from_dict({"e": pl.Series(["u"], dtype=pl.Enum(["u"]))})
    assert collected(typed.dataframe()) == [(*key, "u")]
    assert collected(KEYS.filter("a = 3").dataframe()) == []

    plain = pl.DataFrame(ROWS, ["a", "b"], orient="row")
    assert_frame_equal(keys, plain)
    assert_frame_equal(pickle.loads(pickle.dumps(keys)), plain)
    assert keys.filter(pl.col.a > 1).rows() == keys.filter(a=2).rows() == ROWS[2:]
    assert keys.join(plain, on="a").height == 8
    assert (keys["a"].sum(), keys.count().rows()) == (6, [(4, 2)])
    assert KeySet.from_dataframe(keys) == KEYS
    assert not hasattr(keys, "absent")
    keys.extend(plain.head(1))
    assert collected(keys) == [*ROWS, ROWS[0]]


@pytest.mark.spark
def test_tables_with_no_columns_on_spark(unlimited, exact):
    engine = Engine("spark", "usual")
    table, none = engine.load(pl.DataFrame({"n": [1, 3]})), KeySet.from_dict({})
    session = unlimited(table)
    session.add_public_dataframe("p", table)
    assert collected(session.public_source_dataframes["p"]) == [(1,), (3,)]
    assert KeySet.from_dataframe(none.dataframe(engine.handle)) == none
    copies = QueryBuilder("t").flat_map(lambda row: [{}] * row["n"], {}, max_rows=2)
    session.create_view(copies, "v", cache=True)
    assert collected(exact(session, QueryBuilder("v").count())) == [(3,)]
