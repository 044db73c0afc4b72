"""Clipping in SQL: Polars' integers by every plan, from one reading for all the statistics."""

import json
import math

import duckdb
import numpy as np
import polars as pl
import pytest
from engine_support import Engine
from engines.contract.test_contract import plain, read
from engines.sampling import PERSON
from support import noiseless

from reticent.core.totals import Clipped, Norms, PersonVector, Rows, ValueSum
from reticent.engines.sql import clipping
from reticent.engines.sql.duckdb import DuckDBBackend
from reticent.engines.sql.spark import SparkBackend

pytestmark = pytest.mark.thorough

rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "id": rng.choice([*"abcdefghABCDEFGH"], 200),
        "g": rng.integers(0, 5, 200),
        "x": rng.normal(size=200) * 100,
    }
)
POWERS = tuple(2.0**i for i in range(-31, 93))
COUNT, VALUES = ((1, Rows()),), ValueSum(0, None)
VECTORS = [
    PersonVector((COUNT,), 1.0, euclidean=False),
    PersonVector((VALUES,), 1.0, euclidean=False),
    PersonVector((VALUES, COUNT), 0.5, euclidean=True),
]
NORMS = [Norms(vector, POWERS) for vector in VECTORS]


def reading(data):
    query = noiseless(data, PERSON).clip_per_person().group_by("g").agg(pl.col.x.dp.sum())
    return read(query.with_keys({"g": range(4)}))


def clips(scale):
    limits = zip(VECTORS, (10, 500, 150), strict=True)
    return [
        Clipped(vector, scale, min(int(norm * scale), 2**40), i)
        for vector, norm in limits
        for i in range(len(vector.coordinates))
    ]


def in_stages(data, *stages):
    rows = reading(data)
    return [plain(rows.cells(needs)) for needs in stages]


@pytest.mark.parametrize("scale", [2.0**30, 2.0**45], ids=["fitting", "halved"])
@pytest.mark.parametrize("plan", ["alone", "after norms", "wide"])
def test_every_plan_gives_the_same_integers(engine, scale, plan, monkeypatch):
    if plan == "wide":
        monkeypatch.setattr(clipping, "FEW_CELLS", 0)
        monkeypatch.setattr(clipping, "_MOST_SENT", 0)
    stages = [*[NORMS] * (plan != "alone"), clips(scale)]
    assert in_stages(engine.load(TABLE), *stages) == in_stages(TABLE, *stages)


def test_the_most_and_largest_cells_that_short_sums_take(usual_engine):
    size = clipping.FEW_CELLS
    table = pl.DataFrame({"id": 1, "g": range(size), "x": 2.0**47 - rng.integers(1, 9, size) / 4})
    needs = [Clipped(PersonVector((VALUES,), 1.0, x), 1.0, 2**40, 0) for x in (False, True)]

    def totals(data):
        query = noiseless(data, PERSON).clip_per_person().group_by("g").agg(pl.col.x.dp.sum())
        return plain(read(query.with_keys({"g": range(size)})).cells(needs))

    assert totals(usual_engine.load(table)) == totals(table)


def test_norms_at_and_beside_each_edge(usual_engine):
    sizes = [y for x in POWERS for y in (math.nextafter(x, 0), x, math.nextafter(x, math.inf))]
    table = pl.DataFrame({"g": 0, "x": [0.0, math.inf, *sizes]})
    table = table.with_columns(id=pl.int_range(pl.len()))
    needs = [NORMS[1], Norms(VECTORS[1], (1.0, 4.0, 5.0))]
    assert in_stages(usual_engine.load(table), needs) == in_stages(table, needs)


def test_a_table_that_grows_between_stages_is_still_clipped(tmp_path):
    path = tmp_path / "rows.parquet"
    TABLE.head(1).with_columns(g=0).write_parquet(path)
    rows, need = reading(duckdb.connect().read_parquet(str(path))), clips(2.0**30)[1]
    rows.cells(NORMS)
    TABLE.head(1).with_columns(g=0, x=1e25).write_parquet(path)
    assert plain(rows.cells([need]))[1][need] == [need.limit, 0, 0, 0]


def test_duckdb_scans_once_for_each_stage(tmp_path, monkeypatch):
    fetch, scans = DuckDBBackend.fetch, []
    TABLE.write_parquet(path := tmp_path / "rows.parquet")

    def counted(self, rows, expected=0):
        text = f"EXPLAIN (FORMAT JSON) {self.dialect.render(rows.statement())}"
        names = {**rows.inputs, "anchor": self._anchor, "text": text}
        found = eval("anchor.query('explained', text)", names).fetchall()
        scans.append(json.dumps(json.loads(found[-1][1])).count('"name": "PARQUET_SCAN'))
        return fetch(self, rows, expected)

    monkeypatch.setattr(DuckDBBackend, "fetch", counted)
    data = duckdb.connect().read_parquet(str(path))
    in_stages(data, NORMS, clips(2.0**30), clips(2.0**45))
    assert scans == [1, 1, 1]


@pytest.mark.spark
@pytest.mark.parametrize("is_lost", [False, True])
def test_spark_lets_its_cells_go_and_outlives_their_loss(is_lost):
    spark = Engine("spark", "usual")

    def held():
        return set(spark.handle._jsc.getPersistentRDDs())

    before, rows, needs = held(), reading(spark.load(TABLE)), clips(2.0**30)
    rows.cells(NORMS)
    assert len(held() - before) == 1
    if is_lost:
        SparkBackend(spark.handle).let_go(rows._counted[0].rows)
    assert [plain(rows.cells(needs))] == in_stages(TABLE, needs)
    assert not held() - before
