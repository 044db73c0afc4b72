"""Times of day are released as keys, on every engine, and read back from a ledger."""

from datetime import datetime, time

import duckdb
import polars as pl
import pytest

import reticent as dp

ROWS = pl.DataFrame({"seen": [datetime(2024, 1, 1 + n % 3, 9 + n % 2, 30) for n in range(400)]})
CLOCK = pl.col.seen.dt.time()
COUNTS = [(time(9, 30), 200), (time(10, 30), 200)]


def opened(data, loss=None, **options):
    loss = loss or dp.testing.unlimited()
    return dp.Context.compositor(data, dp.unit_of(contributions=1), loss, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "place", [lambda rows: rows, lambda rows: duckdb.from_arrow(rows.to_arrow())]
)
def test_keys_are_chosen_or_listed(place):
    context = opened(place(ROWS))
    query = context.query().group_by(CLOCK).agg(dp.len())
    assert query.release().collect().rows() == COUNTS
    listed = query.with_keys({"seen": [time(10, 30), time(0)]})
    assert listed.release().collect().rows() == [(time(0), 0), COUNTS[1]]
    late = context.sql(
        "SELECT seen::TIME, COUNT(*) FROM data WHERE seen::TIME > '10:00' GROUP BY 1"
    )
    assert late.release().collect().rows() == COUNTS[1:]


def test_a_stored_time_is_read_only_if_declared(tmp_path):
    path = tmp_path / "times.parquet"
    ROWS.select(CLOCK).write_parquet(path)
    assert str(dp.scan(path).schema["seen"]) == "other"
    types = {"seen": pl.Time}
    for context in opened(dp.scan(path, schema=types)), opened(ROWS.select(CLOCK), domain=types):
        assert context.query().group_by("seen").agg(dp.len()).release().collect().rows() == COUNTS


@pytest.mark.slow
def test_a_ledger_gives_the_same_keys_again(tmp_path):
    ledger = tmp_path / "ledger.db"

    def release():
        loss = dp.loss_of(epsilon=1, delta=1e-6)
        context = opened(ROWS, loss, ledger=ledger, dataset="times")
        return context.query(epsilon=1, delta=1e-6).group_by(CLOCK).agg(dp.len()).release()

    first = release()
    assert first.collect()["seen"].to_list() == [key for key, _ in COUNTS]
    assert release().collect().equals(first.collect())
    assert "09:30" in str(first)
