"""Answers and stages that are too large for one row are stored in parts."""

import sqlite3

import polars as pl
import pytest
from core.ledger import specimen
from core.ledger.shorthand import column, people, run_sql, shown, spends, total
from core.ledger.test_tampering import restore, unguard

import reticent as dp
from reticent.core.ledger.account import Request

PART = "reticent.core.ledger.account._PART_BYTES"


def limit_rows(context, size):
    context._curator.account.database._connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, size)


def wide(context):
    keys = pl.DataFrame({"x": range(1000)})
    return context.query(epsilon=0.01).group_by("x").agg(dp.len()).with_keys(keys)


def test_an_answer_past_the_limit_of_a_row_is_stored_and_repeated(tmp_path, monkeypatch):
    monkeypatch.setattr(PART, 2000)
    context = people(tmp_path / "ledger.db")
    limit_rows(context, 3000)
    first = wide(context).release().collect()
    monkeypatch.undo()
    assert wide(people(tmp_path / "ledger.db")).release().collect().equals(first)
    assert spends(context.ledger) == 1
    context.ledger.verify()


def test_a_limit_of_the_database_is_not_damage(tmp_path):
    context = people(tmp_path / "ledger.db")
    limit_rows(context, 3000)
    with pytest.raises(dp.LedgerError, match=r"could not be used.*SQLITE_TOOBIG"):
        wide(context).release()


def test_the_first_value_stands_whatever_its_length(anywhere, monkeypatch):
    monkeypatch.setattr(PART, 4)
    account = people(anywhere)._curator.account
    for size in (1, 4, 5, 8, 9):
        [ticket] = account.charge(Request(dp.loss_of(0.01), "a query"))
        first = bytes(range(size))
        for value in (first, b"x" * 20, b"y"):
            assert account.store_stage(ticket.entry, "a stage", value) == first
            assert account.store(ticket.entry, value) == first


def test_a_changed_or_missing_part_is_damage(durable, monkeypatch):
    monkeypatch.setattr(PART, 100)
    context = people(durable)
    first = shown(total(context, 0).release())
    assert column(durable, "SELECT max(length(answer)) FROM reticent_answers") == [100]
    unguard(durable)
    for change in [
        "DELETE FROM reticent_answers",
        "DELETE FROM reticent_stages",
        "UPDATE reticent_answers SET answer = 'forged'",
        "UPDATE reticent_stages SET checksum = 'forged'",
    ]:
        run_sql(durable, f"{change} WHERE dataset LIKE '%part 1'")
        with pytest.raises(dp.LedgerError, match="damaged"):
            context.ledger.verify()
        restore(durable)
    assert shown(total(context, 0).release()) == first


def test_a_ledger_that_stays_in_format_1_stores_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(PART, 100)
    monkeypatch.setattr("reticent.core.ledger.locations.migrate", lambda *_: None)
    specimen.load(path := tmp_path / "ledger.db", 1)
    context = specimen.opened(path, create=False)
    assert shown(total(context, 0).release()) == shown(total(context, 0).release())
    assert column(path, "SELECT version FROM reticent_format") == [1]
    context.ledger.verify()
