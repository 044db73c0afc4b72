"""Delta tables, by version."""

import json
import tomllib

import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from io_forms import STAFF, ask, command, declare, held

import reticent as dp

COUNT = "SELECT COUNT(*) FROM staff"


@pytest.fixture
def table(tmp_path):
    """Version 0 has 60 rows, and version 1 has 50."""
    write_deltalake(tmp_path / "t", STAFF, partition_by=["zip"])
    DeltaTable(tmp_path / "t").delete("id < 5")
    return tmp_path / "t"


def rewrite_log(table, change):
    for log in (table / "_delta_log").glob("*.json"):
        actions = [json.loads(line) for line in log.read_text().splitlines()]
        for action in actions:
            change(action)
        log.write_text("\n".join(map(json.dumps, actions)))


def in_order(frame):
    return frame.sort(pl.all())


def test_each_version_holds_just_its_rows(table):
    assert in_order(held(dp.scan(table, version=0))).equals(in_order(STAFF))
    assert in_order(held(dp.scan(table))).equals(in_order(STAFF.filter(pl.col.id >= 5)))


def test_init_pins_the_version_while_the_table_changes(table, capsys):
    out = table.with_name("staff.toml")
    command(capsys, "init", table, "--out", out, "--contributions", 2, "--epsilon", 1e18)
    assert tomllib.loads(out.read_text())["read"] == {"version": 1}
    assert ask(out, COUNT) == [(50,)]
    write_deltalake(table, STAFF, mode="append")
    assert ask(out, COUNT, 2e15) == [(50,)]
    out.write_text(out.read_text().replace("[read]\nversion = 1", "[read]\nversion = 2"))
    with pytest.raises(dp.LedgerError, match="the rows have changed"):
        ask(out, COUNT)
    assert command(capsys, "snapshot", out)[0] == 0
    assert ask(out, COUNT) == [(110,)]


def test_a_label_vouches_for_one_version(table):
    declared = declare(table.parent, "t", 'label = "May"')
    assert ask(declared, COUNT) == [(50,)]
    write_deltalake(table, STAFF, mode="append")
    with pytest.raises(dp.LedgerError, match="the rows have changed"):
        ask(declared, COUNT)


def test_a_column_that_was_added_is_null_in_older_rows(table):
    write_deltalake(table, STAFF.head(2).with_columns(new=7), mode="append", schema_mode="merge")
    assert held(dp.scan(table))["new"].value_counts().sort("new").rows() == [(None, 50), (7, 2)]


def test_partition_values_come_from_the_log(tmp_path):
    write_deltalake(tmp_path, pl.DataFrame({"k": ["a"], "x": [1]}), partition_by=["k"])
    (tmp_path / "k=a").rename(tmp_path / "k=b")
    rewrite_log(
        tmp_path, lambda x: "add" in x and x["add"].update(path="k=b" + x["add"]["path"][3:])
    )
    assert held(dp.scan(tmp_path)).rows() == [("a", 1)]


def test_a_table_with_no_rows_left(table):
    DeltaTable(table).delete()
    assert held(dp.scan(table)).equals(STAFF.clear())


def test_deletion_vectors_are_refused(table):
    features = dict.fromkeys(["readerFeatures", "writerFeatures"], ("deletionVectors",))
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    rewrite_log(table, lambda x: x.get("protocol", {}).update(versions | features))
    with pytest.raises(dp.ReticentError, match="deletionVectors"):
        dp.scan(table)


def test_a_version_that_is_gone_or_never_was(table):
    with pytest.raises(dp.ReticentError, match="Its newest is 1"):
        dp.scan(table, version=9)
    DeltaTable(table).vacuum(0, dry_run=False, enforce_retention_duration=False)
    with pytest.raises(dp.ReticentError, match="vacuumed"):
        dp.scan(table, version=0)


def test_only_a_delta_table_has_versions(tmp_path):
    STAFF.write_parquet(tmp_path / "t.parquet")
    with pytest.raises(dp.ReticentError, match="not a Delta table"):
        dp.scan(tmp_path / "t.parquet", version=0)
