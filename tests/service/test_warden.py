"""An analyst's release in this process: what the ledger shows of it, when, and what it costs."""

import json
import traceback
from dataclasses import replace

import pytest
from service.serving import admit, declare, rows

import reticent as dp
from reticent.core import warden
from reticent.engines.polars.engine import PolarsEngine
from reticent.facade import (
    BatchRequest,
    Desk,
    InvalidInputError,
    QueryRequest,
    ReadingFailedError,
    ReadsRowsError,
    Roster,
    SuspendedError,
)

STAGED = "SELECT note, AVG(pay, 'auto') AS pay FROM staff GROUP BY note"
COUNTS = "SELECT region, COUNT(*) AS n FROM staff GROUP BY region"


class Clock:
    """Time passes when it is looked at, and when rows are read."""

    def __init__(self):
        self.now, self.reading, self.failure, self.meanwhile = 0.0, 0.0, None, None

    def monotonic(self):
        self.now += 0.001
        return self.now


@pytest.fixture
def clock(monkeypatch):
    found, cells = Clock(), PolarsEngine.cells

    def reading(engine, batch):
        found.now += found.reading
        if meanwhile := vars(found).pop("meanwhile", None):
            meanwhile()
        if found.failure and batch:
            raise found.failure
        return cells(engine, batch)

    monkeypatch.setattr(warden, "time", found)
    monkeypatch.setattr(PolarsEngine, "cells", reading)
    return found


class Office:
    def __init__(self, folder, **declared):
        self.path = declare(folder, service="most_rows = 2000\nmost_faults = 2", **declared)
        for name in ("ann", "bob"):
            admit(self.path, name)
        self.given = []
        self.desk, self.roster = Desk(self.path, self.given.append), Roster(self.path)
        self.ledger = dp.Ledger(folder / "staff.db", "staff")

    def ask(self, sql=STAGED, name="ann", **budget):
        budget = budget or {"epsilon": 20, "delta": 1e-6}
        return self.desk.answer(name, QueryRequest(sql=sql, **budget))

    def budget(self, name="ann"):
        return self.roster.standing().budget_of(name)

    def stored(self):
        with self.ledger._account.book() as book:
            tables = "answers", "stages", "measurements"
            return sum(
                book.execute(f"SELECT COUNT(*) FROM reticent_{x}").fetchone()[0] for x in tables
            )


@pytest.fixture
def office(tmp_path):
    return Office(tmp_path)


@pytest.mark.parametrize(("reading", "times", "faults"), [(0, 1, 0), (0.9, 1, 0), (2.1, 4, 1)])
def test_a_release_ends_on_time_and_stores_nothing_before(
    office, clock, monkeypatch, reading, times, faults
):
    seconds = office.ask(epsilon=20, delta=1e-6, dry_run=True).fields["seconds"]
    wait, seen = warden.Warden._wait, []

    def waiting(self, start):
        is_late = wait(self, start)
        seen.append((office.stored(), office.budget()["spent"]["epsilon"]))
        return is_late

    monkeypatch.setattr(warden.Warden, "_wait", waiting)
    clock.reading = reading * seconds
    assert len(json.loads(office.ask().rows)) == 5
    assert seen == [(0, 20)]
    assert office.stored() == 4
    assert clock.now == pytest.approx(times * seconds, abs=0.01)
    assert (office.given, office.budget()["faults"]) == ([seconds, 0], faults)
    office.ledger.verify()


def test_a_failure_is_on_time_says_nothing_and_leads_to_suspension(office, clock):
    clock.failure = ValueError("secret-3")
    for count in (1, 2):
        with pytest.raises(ReadingFailedError) as failed:
            office.ask()
        assert clock.now == pytest.approx(count * office.given[0], abs=0.02)
        assert "secret" not in "".join(traceback.format_exception(failed.value))
    assert office.stored() == 2, "its keys and bounds stand"
    clock.failure = None
    with pytest.raises(SuspendedError, match="after 2 queries"):
        office.ask()
    assert office.budget()["status"] == "suspended"
    office.roster.resume("ann")
    assert not office.ask().is_charged
    assert (office.budget()["spent"]["epsilon"], office.budget()["faults"]) == (20, 0)
    actions = office.ledger.history().filter(action="fault")
    assert actions["detail"].to_list() == ["ann: A query failed."] * 2
    office.ledger.verify()


def test_of_two_that_race_one_pays_and_both_get_the_first_answer(office, clock):
    other, replies = Desk(office.path, lambda _: None), []
    request = QueryRequest(sql=STAGED, epsilon=20, delta=1e-6)
    clock.meanwhile = lambda: replies.append(other.answer("bob", request))
    assert office.ask().rows == replies[0].rows
    assert (office.ledger.spent.epsilon, office.budget("bob")["spent"]["epsilon"]) == (20, 0)


def test_a_retry_is_not_charged_again_though_more_has_been_stored_since(tmp_path, clock):
    office = Office(tmp_path, reuse=True)
    clock.failure = ValueError()
    with pytest.raises(ReadingFailedError):
        office.ask(COUNTS, epsilon=2)
    clock.failure = None
    office.ask(COUNTS, "bob", epsilon=0.5)
    assert not office.ask(COUNTS, epsilon=2).is_charged
    assert office.budget()["spent"]["epsilon"] == 2


def test_nor_is_a_retried_batch_of_several_workloads(tmp_path, clock):
    office = Office(tmp_path, reuse=True, unit='identifier = "id"')
    queries = {
        name: f"SELECT region, COUNT(*) FROM (SELECT id, MIN(region) AS region FROM staff WHERE "
        f"{name} > 30 GROUP BY id) GROUP BY CUBE (region) USING KEYS ['north', 'south']"
        for name in ("age", "pay")
    }
    batch = BatchRequest(queries={n: {"sql": sql} for n, sql in queries.items()}, epsilon=4)
    for sql in queries.values():
        office.ask(sql, "bob", epsilon=0.2)
    clock.failure = ValueError()
    with pytest.raises(ReadingFailedError):
        office.desk.answer("ann", batch)
    clock.failure, paid = None, office.budget()["spent"]
    for sql in queries.values():
        assert office.ask(sql, "bob", epsilon=0.5).is_charged
    assert not office.desk.answer("ann", batch).is_charged
    assert (office.budget()["spent"], len(office.roster.history("ann", None, 9))) == (paid, 2)


def test_a_planner_reads_no_row_and_still_gives_what_is_free(tmp_path, clock):
    office = Office(tmp_path, reuse=True, budget="rho = 10.0")
    planner = Desk(office.path)
    with pytest.raises(ReadsRowsError):
        planner.answer("ann", QueryRequest(sql=COUNTS, rho=1))
    assert office.ledger.spent.rho == 0
    office.ask(COUNTS, rho=1)
    clock.failure = AssertionError()
    total = planner.answer("bob", QueryRequest(sql="SELECT COUNT(*) AS n FROM staff", accuracy=50))
    assert json.loads(total.rows)[0]["n"] == pytest.approx(1000, abs=20)
    assert not total.is_charged


def test_a_batch_past_the_allowance_is_not_charged_in_part(office, clock, monkeypatch):
    """Another process spends between the first look at the allowance and the charge."""
    other, charge = Desk(office.path, lambda _: None), warden.Account.charge

    def charging(account, *requests):
        if len(requests) > 1:
            other.answer("ann", QueryRequest(sql=COUNTS, epsilon=100))
        return charge(account, *requests)

    monkeypatch.setattr(warden.Account, "charge", charging)
    queries = {x: {"sql": f"SELECT MEDIAN({x}) FROM staff"} for x in ("age", "pay")}
    with pytest.raises(dp.BudgetExceededError, match="allowance"):
        office.desk.answer("ann", BatchRequest(queries=queries, epsilon=150))
    assert office.ledger.spent.epsilon == office.budget()["spent"]["epsilon"] == 100
    assert office.budget()["faults"] == 0


def test_a_query_that_could_take_too_long_is_refused(office):
    office.desk._rules = replace(office.desk._rules, most_seconds=0.1)
    with pytest.raises(InvalidInputError, match=r"allows 0\.1"):
        office.ask()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("most_rows = 2000", "most_rows = 999", "most_rows"),
        ("longest = 40", "longest = 7", '"note"'),
        ("most_faults = 1000", "least_share = 0.5", "default_share"),
    ],
)
def test_a_table_past_its_ceilings_is_not_served(tmp_path, old, new, cause):
    path = declare(tmp_path)
    text = path.read_text()
    path.write_text(text.replace(old, new))
    with pytest.raises(InvalidInputError, match=cause):
        Desk(path, print)
    path.write_text(text.replace("rows = 2000", "rows = 1000").replace("st = 40", "st = 8"))
    Desk(path, print)


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("spark", marks=pytest.mark.spark)])
def test_other_engines_are_served(tmp_path, clock, engine):
    path = declare(tmp_path, service="")
    path.write_text(f'engine = "{engine}"{path.read_text()}')
    admit(path, "ann")
    reply = Desk(path, print).answer("ann", QueryRequest(sql=COUNTS, epsilon=100))
    assert [each["n"] for each in json.loads(reply.rows)] == [750, 250]


@pytest.mark.parametrize(("service", "is_held"), [("", True), ("memory_mb = 1000", False)])
def test_a_wide_table_is_held_where_it_fits_in_memory(tmp_path, service, is_held):
    path, more = declare(tmp_path, service=service), [f"x{i}" for i in range(70)]
    rows().with_columns(**dict.fromkeys(more, 1)).write_csv(tmp_path / "staff.csv")
    path.write_text(path.read_text() + "".join(f'{x} = {{ type = "int" }}\n' for x in more))
    admit(path, "ann")
    reply = Desk(path).answer("ann", QueryRequest(sql=COUNTS, dry_run=True))
    assert (reply.fields["seconds"] < 2) == is_held
