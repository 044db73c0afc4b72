"""Ledgers written by every version stay readable, and their answers stay free."""

import json
from dataclasses import replace

import msgpack
import pytest
from core.ledger import specimen
from core.ledger.shorthand import connected

import reticent as dp
from reticent.core.ledger.database import MIGRATIONS
from reticent.core.plan.types import DataType, Kind, from_polars
from reticent.postprocess.answers import TAGS

VERSIONS = range(1, len(MIGRATIONS) + 1)


def assert_as_recorded(release, recorded):
    found = specimen.described(release)
    values = {
        name: [pytest.approx(x, rel=1e-9) if isinstance(x, float) else x for x in cells]
        for name, cells in recorded["values"].items()
    }
    assert found == {**recorded, "values": values}


def column(location, query):
    with connected(location) as connection:
        return [value for (value,) in connection.execute(query).fetchall()]


def test_every_version_has_a_fixture():
    expected = {f"{version}.{suffix}" for version in VERSIONS for suffix in ("sql", "json")}
    assert {path.name for path in specimen.FORMATS.iterdir()} == expected


def test_the_newest_fixture_holds_everything(tmp_path):
    path = tmp_path / "ledger.db"
    recorded = specimen.load(path, VERSIONS[-1])
    events = column(path, "SELECT event FROM reticent_events")
    assert {json.loads(event)["action"] for event in events} == {
        *("open", "snapshot", "charge", "answer", "retract", "freeze", "unfreeze"),
        *("add partitions", "raise total"),
    }
    answers = column(path, "SELECT answer FROM reticent_answers")
    stored = repr([msgpack.unpackb(answer) for answer in answers])
    tags = [words.split()[0] for words in TAGS.values()]
    assert [tag for tag in tags if f"['{tag}', {{" not in stored] == []
    keys = (
        dp.Ledger(path, "specimen").answer(recorded["answers"]["private keys"]["entry"]).collect()
    )
    assert keys.height == 2
    later = specimen.later_keys(path)
    assert_as_recorded(later, recorded["later keys"])
    kinds = {from_polars(dtype).kind for dtype in keys.dtypes + later.collect().dtypes}
    assert kinds == {kind for kind in Kind if DataType(kind).is_scalar}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_fixture_reads_as_recorded_and_repeats_for_free(durable, version):
    recorded = specimen.load(durable, version)
    ledger = dp.Ledger(durable, "specimen")
    head = ledger.verify(specimen.FIRST, snapshot="first", since=recorded["head"])
    assert ledger.snapshots == ["first", "labelled", "second"]
    assert set(ledger.history()["user"]) == {"analyst"}
    assert [list(row) for row in ledger.budget().rows()] == recorded["budget"]
    for answer in (recorded["retracted"], *recorded["answers"].values()):
        assert_as_recorded(ledger.answer(answer["entry"]), answer)

    queries = specimen.queries(durable)
    for name, answer in recorded["answers"].items():
        assert_as_recorded(queries[name].release(), answer)
    assert specimen.bounds(durable) == recorded["bounds"]
    assert ledger.verify() == head
    queries["moments"].release(fresh=True)
    assert ledger.verify(since=head) != head


@pytest.mark.parametrize("version", VERSIONS[2:])
def test_stored_measurements_still_serve_new_questions(durable, version):
    recorded = specimen.load(durable, version)["reused"]
    context = specimen.reusing(durable, create=False)
    head, left = context.ledger.verify(), context.remaining_privacy_loss()
    for name, query in specimen.reused_queries(context).items():
        assert_as_recorded(query.release(), recorded[name])
    assert context.ledger.verify() == head
    for text in (
        "SELECT flag, COUNT(*) FROM reused WHERE wave = 2 GROUP BY ALL",
        "SELECT SUM(x, 0, 4) FROM reused",
        "SELECT x, SUM(wave, 'auto') FROM reused GROUP BY ALL",
    ):
        assert context.sql(text, share=0.001).release().cost.share == 0
    assert context.remaining_privacy_loss() == left


@pytest.mark.parametrize("version", VERSIONS)
def test_turning_reuse_on_leaves_every_answer_free(durable, version):
    recorded = specimen.load(durable, version)
    context = specimen.opened(durable, create=False, reuse=True)
    head, plain = context.ledger.verify(), specimen.queries(durable)
    for name in recorded["answers"].keys() - {"a share"}:
        query = replace(plain[name], _curator=context._curator)
        assert query.cost().epsilon == 0
        assert_as_recorded(query.release(), recorded["answers"][name])
    assert context.ledger.verify() == head


@pytest.fixture
def add_step():
    yield MIGRATIONS.append
    del MIGRATIONS[len(VERSIONS) :]


def add_notes(execute, dialect):
    execute("CREATE TABLE reticent_notes (note TEXT)")
    execute("INSERT INTO reticent_notes VALUES (?)", "migrated")


def test_a_migration_runs_once(new_location, add_step):
    old, new = new_location(), new_location()
    head = specimen.load(old, 1)["head"]
    add_step(add_notes)
    for location in (old, new, old, new):
        specimen.opened(location)
        assert column(location, "SELECT note FROM reticent_notes") == ["migrated"]
        assert column(location, "SELECT version FROM reticent_format") == [len(VERSIONS) + 1]
    dp.Ledger(old, "specimen").verify(since=head)


def test_a_migration_that_fails_half_way_changes_nothing(durable, add_step):
    def failing(execute, dialect):
        add_notes(execute, dialect)
        execute("DELETE FROM reticent_questions")
        execute("SELECT * FROM absent")

    head = specimen.load(durable, 1)["head"]
    add_step(failing)
    with pytest.raises(dp.LedgerError):
        dp.Ledger(durable, "specimen")
    assert column(durable, "SELECT version FROM reticent_format") == [1]
    MIGRATIONS[-1] = add_notes
    dp.Ledger(durable, "specimen").verify(since=head)
