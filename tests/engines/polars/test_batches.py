"""The readings of a batch share one scan, where they have enough columns in common."""

import polars as pl
import pytest
from engines.contract.test_contract import read
from support import noiseless

import reticent as dp
from reticent.core.totals import Present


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
    assert sizes == together
