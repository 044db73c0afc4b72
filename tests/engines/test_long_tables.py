"""A table with more rows than Polars can number is refused at opening."""

import polars as pl
import pytest

import reticent as dp
from reticent.core.errors import DataError


def opened(data, **options):
    return dp.Context.compositor(data, dp.unit_of(contributions=1), dp.loss_of(1), **options)


@pytest.mark.parametrize("scan", [dp.scan, pl.scan_parquet])
@pytest.mark.parametrize("label", [None, "a"])
def test_it_is_refused_before_a_ledger_exists(scan, label, tmp_path, monkeypatch):
    pl.DataFrame({"x": range(10)}).write_parquet(file := tmp_path / "rows.parquet")
    place = {"ledger": tmp_path / "ledger.db", "dataset": "p", "label": label}
    monkeypatch.setattr("reticent.engines.opening._TOO_MANY_ROWS", 10)
    for options in (place, {}):
        with pytest.raises(DataError, match=r"up to 9 rows.\n.*DuckDB.*Spark"):
            opened(scan(file), **options)
    assert not place["ledger"].exists()
    monkeypatch.setattr("reticent.engines.opening._TOO_MANY_ROWS", 11)
    opened(scan(file), **place)


@pytest.mark.slow
def test_at_the_real_limit(tmp_path):
    """One small file, named many times."""
    rows = pl.select(x=pl.repeat(True, 2**24))
    rows.write_parquet(file := tmp_path / "rows.parquet", row_group_size=rows.height)
    opened(pl.scan_parquet([file] * 255))
    for copies in (256, 257):
        with pytest.raises(DataError, match="too long for Polars"):
            opened(pl.scan_parquet([file] * copies))
