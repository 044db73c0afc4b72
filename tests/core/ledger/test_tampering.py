"""History refuses changes, and verify finds those that get past it."""

import re

import pytest
from core.ledger.shorthand import connected, is_postgres, run_sql, total
from support import context

import reticent as dp
from reticent.core.ledger.state import checksum, loss_to_json

HISTORY = "reticent_events", "reticent_answers", "reticent_digests", "reticent_stages"
TABLES = (*HISTORY, "reticent_datasets", "reticent_questions")
FORGED = checksum(b"forged")


@pytest.fixture
def opened(durable):
    """Entries 3 and 5 are charges, and 4 and 6 their answers."""
    people = context({"x": [1, 2]}, loss=dp.loss_of(1), ledger=durable, dataset="p")
    for number in range(2):
        total(people, number).release()
    return people


def unguard(location):
    """Drop the triggers, and keep a copy of every table."""
    if is_postgres(location):
        drops = [f"DROP TRIGGER append_only ON {table}" for table in HISTORY]
    else:
        drops = [f"DROP TRIGGER {t}_no_{act}" for t in HISTORY for act in ("update", "delete")]
    copies = [f"CREATE TABLE old_{table} AS SELECT * FROM {table}" for table in TABLES]
    run_sql(location, ";".join(["BEGIN", *drops, *copies, "COMMIT"]))


def restore(location):
    steps = (f"DELETE FROM {t}; INSERT INTO {t} SELECT * FROM old_{t}" for t in TABLES)
    run_sql(location, ";".join(["BEGIN", *steps, "COMMIT"]))


def test_history_cannot_be_updated_or_deleted(opened, durable):
    head = opened.ledger.verify()
    changes = ["UPDATE {} SET dataset = 'q'", "DELETE FROM {}"]
    with connected(durable) as connection:
        for change in changes + ["TRUNCATE {}"] * is_postgres(durable):
            for table in HISTORY:
                with pytest.raises(connection.Error, match="append-only"):
                    connection.execute(change.format(table))
    assert opened.ledger.verify() == head


def test_verify_finds_every_change(opened, durable):
    head = opened.ledger.verify()
    state = opened._curator.account.state().to_text()
    refilled = state.replace("1/50", "0")
    assert refilled != state
    forged = "'forged'" if is_postgres(durable) else "CAST('forged' AS BLOB)"
    unguard(durable)
    for change in [
        "UPDATE reticent_events SET event = replace(event, '1/100', '1/900') WHERE entry = 3",
        "UPDATE reticent_events SET hash = 'x' WHERE entry = 2",
        "UPDATE reticent_events SET entry = 0 WHERE entry = 1",
        "DELETE FROM reticent_events WHERE entry = 3",
        "DELETE FROM reticent_events WHERE entry > 4",
        "DELETE FROM reticent_events",
        f"UPDATE reticent_answers SET answer = {forged} WHERE entry = 3",
        f"UPDATE reticent_answers SET answer = {forged}, checksum = '{FORGED}' WHERE entry = 3",
        "DELETE FROM reticent_answers WHERE entry = 5",
        f"UPDATE reticent_stages SET output = {forged} WHERE entry = 3",
        "UPDATE reticent_stages SET stage = 'another'",
        "UPDATE reticent_stages SET entry = 4 WHERE entry = 3",
        f"UPDATE reticent_datasets SET state = '{refilled}'",
        f"UPDATE reticent_datasets SET state = '{refilled}', checksum = '{checksum(refilled)}'",
        f"UPDATE reticent_datasets SET state = 'forged', checksum = '{FORGED}'",
        "DELETE FROM reticent_datasets",
        "UPDATE reticent_questions SET entry = 8 - entry",
        "DELETE FROM reticent_questions WHERE entry = 3",
        "INSERT INTO reticent_questions VALUES ('p', 'another', 3)",
        "UPDATE reticent_digests SET dataset = 'q'",
        "INSERT INTO reticent_digests VALUES ('another', 'p')",
    ]:
        run_sql(durable, change)
        with pytest.raises(dp.LedgerError, match="damaged"):
            opened.ledger.verify()
        restore(durable)
        assert opened.ledger.verify() == head, change


def test_a_changed_answer_or_index_is_not_served(opened, durable):
    unguard(durable)
    for change in [
        "UPDATE reticent_answers SET answer = 'forged'",
        "UPDATE reticent_questions SET entry = 8 - entry",
        "DELETE FROM reticent_events WHERE entry = 3",
    ]:
        run_sql(durable, change)
        with pytest.raises(dp.LedgerError, match="damaged"):
            total(opened, 0).release()
        restore(durable)


def test_a_missing_entry_is_not_taken_for_the_one_before(opened, durable):
    unguard(durable)
    run_sql(durable, "DELETE FROM reticent_events WHERE entry = 2")
    with pytest.raises(dp.LedgerError, match="entry 2 does not match"):
        context({"x": [1, 2]}, loss=dp.loss_of(1), ledger=durable, dataset="p")


@pytest.mark.parametrize(
    ("action", "fields", "words"),
    [
        ("answer", {"entry": 3}, "an answer with no charge of its own"),
        ("answer", {"entry": 1}, "an answer with no charge of its own"),
        ("answer", {}, "entry 7 cannot be read"),
        ("charge", {"cost": loss_to_json(dp.loss_of(1))}, "spends more than the total"),
    ],
)
def test_a_sound_chain_must_also_keep_the_rules(opened, action, fields, words):
    with opened._curator.account.book(write=True) as book:
        book.append(action, **fields, partitions=None, share=False, question=None)
    with pytest.raises(dp.LedgerError, match=re.escape(words)):
        opened.ledger.verify()


def test_an_older_copy_is_found_by_a_later_hash(opened, durable):
    early = opened.ledger.verify()
    unguard(durable)
    total(opened, 2).release()
    late = opened.ledger.verify(since=early)
    restore(durable)
    ledger = dp.Ledger(durable, "p")
    assert ledger.verify() == ledger.verify(since=early) == early
    with pytest.raises(dp.LedgerError, match="rewound or replaced"):
        ledger.verify(since=late)
    with pytest.raises(dp.LedgerError, match="rewound or replaced while it was open"):
        total(opened, 3).release()
