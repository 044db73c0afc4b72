"""Poolers, dropped connections and other troubles that are no fault of the ledger."""

import itertools
import threading
from contextlib import suppress

import pytest
from core.ledger.shorthand import column, connected, people, run_sql, shown, spends, total
from core.ledger.test_bad_input import between_charge_and_store, refused

import reticent as dp
from reticent.core.accounting.loss import nothing
from reticent.core.ledger.account import Request
from reticent.core.ledger.measurements import Held

pytestmark = pytest.mark.slow


@pytest.fixture(params=["postgres", "pgbouncer"])
def location(request):
    return request.getfixturevalue(request.param).new_location()


def test_clients_of_one_pool_take_turns_and_leave_nothing_behind(pgbouncer):
    location = pgbouncer.new_location()
    for number in range(3):
        context = people(location)
        for each in range(4):
            total(context, 4 * number + each).release()
    assert spends(context.ledger) == 12
    for _ in range(3):
        assert column(location, "SHOW lock_timeout") == ["0"]
        assert column(location, "SELECT name FROM pg_prepared_statements") == []
    assert column(location, "SELECT pid FROM pg_locks WHERE locktype = 'advisory'") == []


def test_the_settings_of_another_client_of_the_pool_do_not_apply(pgbouncer):
    location = pgbouncer.new_location()
    context = people(location)
    for _ in range(3):
        run_sql(location, "SET search_path = public; SET synchronous_commit = off")
    total(context, 0).release()
    with context._curator.account.book(write=True) as book:
        assert book.execute("SHOW synchronous_commit").fetchone() == ("on",)
        assert book.execute("SHOW lock_timeout").fetchone() == ("30s",)


def test_a_pooler_that_cannot_serve_a_ledger_is_named(pgbouncer):
    for url, words in [
        (pgbouncer.url(database="by_statement"), "pool_mode"),
        (pgbouncer.url(database="absent"), "no such database"),
        (pgbouncer.url() + "?options=-csearch_path%3Dpublic", "ALTER ROLE"),
    ]:
        with refused(words):
            people(url)


@pytest.mark.parametrize("state", ["42P05", "26000", "53200", "54000", "XX000", "XX001"])
def test_only_corruption_is_called_damage(postgres, state):
    location = postgres.new_location()
    context = people(location)
    run_sql(
        location,
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS"
        f" $$ BEGIN RAISE SQLSTATE '{state}'; END $$;"
        "CREATE TRIGGER fail BEFORE INSERT ON reticent_events EXECUTE FUNCTION fail()",
    )
    with refused("is damaged" if state == "XX001" else f"could not be used.*{state}"):
        total(context, 0).release()


def test_a_server_that_restarts_while_a_query_runs_is_waited_for(postgres, monkeypatch):
    monkeypatch.setattr("reticent.core.ledger.database.RECONNECT_SECONDS", 30)
    context, starter = people(postgres.new_location()), threading.Timer(0.3, postgres.start)

    def restart():
        postgres.stop()
        starter.start()

    try:
        with between_charge_and_store(context, restart):
            entry, value = shown(total(context, 0).release(fresh=True))
    finally:
        starter.join()
    assert shown(context.ledger.answer(entry)) == [entry, value]
    assert spends(context.ledger) == 1


def drop(connection):
    with suppress(connection.Error):
        connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")
    assert connection.broken


def dropping(patch, when, after=False, then=lambda: None):
    """Lose the connection once, at the first statement that `when` picks. Gives those picked."""
    from reticent.core.ledger import postgres

    run, picked = postgres._run, []

    def run_or_drop(connection, text, *values):
        if picked or not when(text):
            return run(connection, text, *values)
        picked.append(text)
        if after:
            run(connection, text, *values)
        drop(connection)
        then()
        return run(connection, text, *values)

    patch.setattr(postgres, "_run", run_or_drop)
    return picked


def nth(number, start=""):
    seen = itertools.count()
    return lambda text: text.startswith(start) and next(seen) == number


def test_a_drop_before_any_statement_of_a_release_goes_unnoticed(location):
    context = people(location)
    for number in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            picked = dropping(patch, nth(number))
            entry, value = shown(total(context, number).release(fresh=True))
        assert shown(context.ledger.answer(entry)) == [entry, value]
        assert spends(context.ledger) == number + 1
        if not picked:
            break
    assert number > 30
    context.ledger.verify()


def test_a_commit_that_lands_unacknowledged_is_not_made_twice(location):
    context, failures = people(location), []
    for number in itertools.count():
        with pytest.MonkeyPatch.context() as patch:
            picked = dropping(patch, nth(number, "COMMIT"), after=True)
            try:
                total(context, number).release()
            except dp.LedgerError as error:
                failures.append((str(error), context.ledger.history()["status"][-1]))
        total(context, number).release()
        assert spends(context.ledger) == number + 1
        if not picked:
            break
    assert [status for _, status in failures] == ["no answer stored"]
    assert all("connection was lost" in words for words, _ in failures)
    context.ledger.verify()


@pytest.mark.parametrize("landed", [False, True])
@pytest.mark.parametrize("kind", ["answer", "stage", "claim"])
def test_storing_survives_a_drop_at_its_commit(location, monkeypatch, kind, landed):
    """Another charge comes in between, so the transaction cannot simply be replayed."""
    context, other = people(location), people(location)
    account = context._curator.account
    (ticket,) = account.charge(Request(nothing(account.balance().total), "a query"))
    entry = ticket.entry
    picked = dropping(monkeypatch, nth(0, "COMMIT"), landed, total(other, 0).release)
    if kind == "answer":
        assert account.store(entry, b"first") == b"first"
        assert account.store(entry, b"second") == b"first"
    elif kind == "stage":
        assert account.store_stage(entry, "key", b"first") == b"first"
    else:
        account.store_claims({Held("key", entry=entry): b"first"})
    assert kind == "answer" or account.stage(entry, "key") == b"first"
    assert picked
    assert spends(context.ledger) == 1
    context.ledger.verify()


def test_an_answer_that_another_stored_during_the_drop_wins(location, monkeypatch):
    context, other, theirs = people(location), people(location), []

    def finish():
        theirs.extend(shown(total(other, 0).release()))

    dropping(monkeypatch, nth(0, "INSERT INTO reticent_answers"), then=finish)
    assert shown(total(context, 0).release()) == theirs
    assert spends(context.ledger) == 1
    context.ledger.verify()


def test_a_charge_is_not_replayed_over_another(location, monkeypatch):
    context, other = people(location), people(location)
    spend_all = other.query(epsilon=1).select(dp.len()).release
    dropping(monkeypatch, nth(0, "INSERT"), then=spend_all)
    with refused("connection was lost"):
        total(context, 0).release()
    assert spends(context.ledger) == 100
    context.ledger.verify()
    with connected(location) as connection:
        connection.execute("BEGIN; LOCK reticent_format NOWAIT; ROLLBACK")
