"""Each failure is a clear error that shows no answer, and the context outlives it."""

import os
import resource
import shutil
import tempfile
import traceback
from contextlib import contextmanager
from pathlib import Path

import pytest
from core.ledger.shorthand import (
    connected,
    is_postgres,
    people,
    read_only,
    run_sql,
    shown,
    spends,
    total,
)
from postgres_server import PASSWORD

import reticent as dp


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


@contextmanager
def refused(words):
    """The error also names a fix, and holds no password anywhere."""
    with pytest.raises(dp.ReticentError, match=words) as caught:
        yield
    error = caught.value
    assert "\n" in str(error)
    assert PASSWORD not in "".join([repr(error), *traceback.format_exception(error)])
    assert (error.__cause__, error.__context__) == (None, None)


@contextmanager
def surviving(location):
    """A context with one release. Afterwards it still has that, and can make one more."""
    context = people(location)
    first = shown(total(context, 0).release())
    head = context.ledger.verify()
    yield context
    assert shown(total(context, 0).release()) == first
    total(context, 1).release()
    assert spends(context.ledger) == 2
    dp.Ledger(location, "p").verify(since=head)


def uses(location, context):
    """A new release, a repeat, and both ways of opening."""
    return (
        total(context, 1).release,
        total(context, 0).release,
        lambda: people(location, create=False),
        lambda: dp.Ledger(location, "p"),
    )


def assert_all_refused(attempts, words):
    for attempt in attempts:
        with refused(words):
            attempt()


@contextmanager
def between_charge_and_store(context, action):
    engine = context._curator.engine
    read = engine.read

    def act_and_read(*arguments):
        action()
        return read(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "read", act_and_read)
        yield


@pytest.mark.parametrize(
    "spoil",
    [
        pytest.param(lambda whole: b"\xff" * len(whole), id="overwritten"),
        pytest.param(lambda whole: whole[:24].ljust(len(whole), b"\xff"), id="only a header"),
        pytest.param(lambda whole: whole[:27] + b"\xff" + whole[28:8192], id="truncated"),
        pytest.param(lambda whole: b"", id="empty"),
        pytest.param(lambda whole: b"name,age\nAda,36\n" * 50, id="text"),
    ],
)
def test_a_spoiled_file(path, spoil):
    with surviving(path) as context:
        attempts = uses(path, context)
        whole = path.read_bytes()
        path.write_bytes(spoil(whole))
        assert_all_refused(attempts, "damaged")
        with refused("damaged"):
            people(path)
        assert path.read_bytes() == spoil(whole)
        path.write_bytes(whole)


def test_a_changed_byte_is_refused_or_harmless(path):
    context = people(path)
    first, head = shown(total(context, 0).release()), context.ledger.verify()
    whole, caught = path.read_bytes(), 0
    for position in [i for i, byte in enumerate(whole) if byte][::29]:
        spoiled = bytearray(whole)
        spoiled[position] ^= 1 << position % 8
        path.write_bytes(spoiled)
        try:
            ledger = dp.Ledger(path, "p")
            assert (ledger.verify(), spends(ledger)) == (head, 1)
            assert shown(ledger.answer(first[0])) == first
        except dp.LedgerError:
            caught += 1
    assert caught > 50


def test_another_programs_database_is_left_alone(path):
    run_sql(path, "CREATE TABLE orders (id INTEGER)")
    before = path.read_bytes()
    with refused("not a Reticent ledger"):
        people(path)
    assert path.read_bytes() == before


def test_a_ledger_that_lost_a_table_is_not_made_anew(durable):
    with surviving(durable) as context:
        attempts = uses(durable, context)
        run_sql(durable, "ALTER TABLE reticent_format RENAME TO aside")
        assert_all_refused(attempts, "damaged|does not exist")
        with refused("damaged"):
            people(durable)
        run_sql(durable, "ALTER TABLE aside RENAME TO reticent_format")


def test_a_newer_ledger(durable):
    with surviving(durable) as context:
        attempts = uses(durable, context)
        run_sql(durable, "UPDATE reticent_format SET version = version + 1")
        assert_all_refused(attempts, "Upgrade Reticent")
        run_sql(durable, "UPDATE reticent_format SET version = version - 1")


def test_a_locked_ledger(durable, monkeypatch):
    monkeypatch.setattr("reticent.core.ledger.database.LOCK_WAIT_SECONDS", 0.02)
    with surviving(durable) as context, connected(durable) as other:
        attempts = uses(durable, context)
        other.execute("BEGIN; LOCK reticent_format" if is_postgres(durable) else "BEGIN EXCLUSIVE")
        assert_all_refused(attempts, "locked by another program")
        other.execute("ROLLBACK")
        monkeypatch.undo()


def test_a_read_only_file_serves_stored_answers_alone():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger.db")
        with surviving(path) as context, read_only(path):
            for opened in (context, people(path)):
                assert total(opened, 0).release().entry == 3
                with refused("read-only"):
                    total(opened, 1).release()


def test_a_read_only_server_serves_stored_answers_alone(postgres):
    location = postgres.new_location()
    with surviving(location):
        reader = people(f"{location}%20-cdefault_transaction_read_only%3Don")
        assert total(reader, 0).release().entry == 3
        with refused("read-only"):
            total(reader, 1).release()


def test_a_file_deleted_while_open(path):
    with surviving(path) as context:
        attempts = uses(path, context)
        whole = path.read_bytes()
        path.unlink()
        assert_all_refused(attempts, "does not exist, and it should")
        assert not path.exists()
        path.write_bytes(whole)


def test_a_file_replaced_while_open_is_the_one_that_is_read(path, tmp_path):
    with surviving(path) as context:
        copy = shutil.copy(path, tmp_path / "copy.db")
        dp.Ledger(copy, "p").freeze("incident")
        os.replace(copy, path)
        with refused("frozen"):
            total(context, 0).release()
        context.ledger.unfreeze("resolved")


def test_a_restore_that_forgets_the_charge_shows_no_answer(path, tmp_path):
    with surviving(path) as context:
        backup = shutil.copy(path, tmp_path / "backup.db")

        def restore():
            path.rename(tmp_path / "newest.db")
            os.rename(backup, path)
            total(people(path), 2).release()

        with between_charge_and_store(context, restore), refused("rewound or replaced"):
            total(context, 1).release()
        os.replace(tmp_path / "newest.db", path)


def test_a_missing_ledger_is_not_a_fresh_budget(durable):
    for _ in range(2):
        with refused("The ledger .* does not exist, and it should"):
            people(durable, create=False)
    assert spends(people(durable).ledger) == 0


def test_a_missing_folder(tmp_path):
    path = tmp_path / "absent" / "ledger.db"
    with refused("Check the path, its folder"):
        people(path)
    path.parent.mkdir()
    with refused("cannot be opened"):
        people(path.parent)
    assert spends(people(path).ledger) == 0


@contextmanager
def disk_filler():
    """Gives a function that stops every file from growing, until the block ends."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk(path):
    def create():
        people(path)

    def fails_when_full(action):
        with disk_filler() as fill:
            fill()
            action()

    with refused("disk is full"):
        fails_when_full(create)
    assert list(path.parent.iterdir()) == []
    with surviving(path) as context:
        with refused("disk is full"):
            fails_when_full(total(context, 1).release)
        assert spends(context.ledger) == 1
        with (
            refused("disk is full"),
            disk_filler() as fill,
            between_charge_and_store(context, fill),
        ):
            total(context, 1).release()
        assert context.ledger.history()["status"][-1] == "no answer stored"


def test_a_server_that_crashes_between_charge_and_store(postgres):
    location = postgres.new_location()
    with surviving(location) as context:
        attempts = uses(location, context)
        try:
            with between_charge_and_store(context, postgres.stop), refused("connection was lost"):
                total(context, 1).release()
            assert_all_refused(attempts, "cannot be reached")
        finally:
            postgres.start()
        assert context.ledger.history()["status"][-1] == "no answer stored"


def test_a_database_with_no_encoding(postgres):
    postgres.execute("CREATE DATABASE plain ENCODING 'SQL_ASCII' TEMPLATE template0")
    with surviving(postgres.url("plain")):
        pass


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgresql://curator:{password}x@{server}/postgres", "refused the user or password"),
        ("postgresql://curator:{password}@{server}/{password}", "no such database"),
        ("postgresql://curator:{password}%zz@{server}/postgres", "URL that cannot be read"),
        ("postgresql://curator:{password}%ff@{server}/postgres", "URL that cannot be read"),
        ("postgresql://curator:{password}\udcff@{server}/postgres", "URL that cannot be read"),
        ("postgresql://curator:{password}@[{server}/postgres", "URL that cannot be read"),
        ("{url}?{password}=1", "URL that cannot be read"),
        ("{url}?connect_timeout={password}", "URL that cannot be read"),
        ("{url}\0{password}", "URL that cannot be read"),
        ("{url}?options=-csearch_path%3Dabsent", "no schema"),
        ("postgresql:/curator:{password}@{server}/postgres", "must be the path of a file"),
        ("postgresql+psycopg://curator:{password}@{server}/x", "must be the path of a file"),
        ("curator:{password}@{server}/postgres", "must be the path of a file"),
        ("user=curator PASSWORD = {password}", "must be the path of a file"),
    ],
    ids=ascii,
)
def test_a_bad_address_is_not_echoed(postgres, url, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = url.format(url=postgres.url(), password=PASSWORD, server=f"127.0.0.1:{postgres.port}")
    with refused(words):
        people(url)


def test_no_repr_holds_the_password(postgres):
    context = people(postgres.new_location())
    query, curator = total(context, 0), context._curator
    objects = context, query, query.release(), context.ledger, curator, vars(curator.account)
    assert PASSWORD not in repr([*objects, context.ledger.history().rows()])
