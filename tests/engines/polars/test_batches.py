"""The readings of a batch share one scan, where they have enough columns in common."""

import math

import polars as pl
import pyarrow.parquet as parquet
import pytest
from engines.contract.test_contract import read
from support import noiseless

import reticent as dp
from reticent.core.totals import Present
from reticent.engines.polars.running import CAN_SHARE, flags, run, run_together


@pytest.mark.parametrize(("columns", "together"), [("x", []), ("xy", []), ("xxx", [3])])
def test_a_scan_is_shared_where_that_pays(columns, together, tmp_path, monkeypatch):
    pl.DataFrame({"x": [1, 2, 3], "y": [1, 2, 3]}).write_parquet(tmp_path / "rows.parquet")
    query, collect_all, sizes = noiseless(dp.scan(tmp_path / "rows.parquet")), pl.collect_all, []

    def watched(queries, **options):
        plan = pl.explain_all(queries, optimizations=options["optimizations"])
        assert plan.count("Parquet SCAN") == 1
        sizes.append(len(queries))
        return collect_all(queries, **options)

    monkeypatch.setattr(pl, "collect_all", watched)
    sums = [
        query.filter(pl.col(c) > i).select(pl.col(c).dp.sum((0, 3))) for i, c in enumerate(columns)
    ]
    found = query._curator.engine.cells([(read(each), [Present(0)]) for each in sums])
    assert [cells.exact.totals[Present(0)][0] for cells in found] == [3, 2, 1][: len(columns)]
    assert sizes == (together if CAN_SHARE else [])


@pytest.fixture
def filtered(tmp_path):
    """Two filters on one file. Each keeps a NaN that the row group's statistics leave out."""
    parquet.write_table(pl.DataFrame({"x": [1.0, math.nan]}).to_arrow(), tmp_path / "x.parquet")
    rows = pl.scan_parquet(tmp_path / "x.parquet")
    return [rows.filter(pl.col.x > least) for least in (5, 6)]


def test_no_filter_is_moved_into_a_table_that_one_query_reads_twice(filtered):
    both = pl.concat(filtered)
    assert "SELECTION" not in both.explain(optimizations=flags())
    assert run(both).height == 2


def test_queries_run_apart_if_sharing_would_move_their_filters(filtered, monkeypatch):
    def height(query):
        return (yield query).height

    monkeypatch.setattr(pl, "collect_all", None)
    assert run_together([height(query) for query in filtered]) == [1, 1]
