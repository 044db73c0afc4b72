"""What every ledger does: in memory, in SQLite and in PostgreSQL."""

import datetime
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import polars as pl
import pytest
from support import context

import reticent as dp
from reticent.core.ledger.account import Request

DATA = {"id": [1, 1, 2], "region": ["n", "n", "s"], "wave": [1, 2, 2], "x": [1.0, 2.0, 3.0]}
REGION, WAVE = pl.col.region, pl.col.wave
REGIONS = dp.Partitions("region", ["n", "s", "e"], most_per_person=1)


@pytest.fixture
def opened(anywhere):
    def open_context(data=DATA, unit=None, loss=None, **options):
        loss = loss or dp.loss_of(epsilon=1)
        return context(data, unit, loss, ledger=anywhere, dataset="people", user="ana", **options)

    return open_context


def spend(opened, epsilon, *tests):
    return opened.query(epsilon=epsilon).filter(*tests).select(dp.len()).release(fresh=True)


def test_threads_spend_the_budget_exactly(opened):
    account = opened()._curator.account

    def charge(_):
        try:
            return account.charge(Request(dp.loss_of(0.02), "a count")) is not None
        except dp.BudgetExceededError:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(charge, range(100))) == 50


def test_the_first_stored_answer_wins(opened):
    account = opened()._curator.account
    request = Request(dp.loss_of(0.5), "a count", question="q")
    [first], [second] = account.charge(request), account.charge(request)
    assert first == second
    assert [account.store(first.entry, answer) for answer in (b"one", b"two")] == [b"one"] * 2
    assert account.find(request).answer == b"one"
    assert account.balance().spent == dp.loss_of(0.5)


def test_unrelated_fractions_round_up_and_stay_short(opened):
    account = opened()._curator.account
    costs = [Fraction(1, 10**90 + i) for i in range(60)]
    for cost in costs:
        account.charge(Request(dp.loss_of(cost), "a count"))
    spent = account.balance().spent.epsilon
    assert 0 < spent - sum(costs) < Fraction(1, 10**390)
    assert spent.denominator <= 10**400


def test_history(opened):
    before = datetime.datetime.now(datetime.UTC)
    people = opened()
    query = people.query(epsilon=0.25).filter(WAVE > 1).group_by(big=pl.col.x > 2)
    release = query.agg(dp.len(), pl.col.x.dp.mean((0, 5))).release()
    charge = people.ledger.history().filter(action="charge").row(named=True)
    assert before <= charge["time"] <= datetime.datetime.now(datetime.UTC)
    assert (charge["entry"], charge["user"], charge["cost"]) == (
        release.entry,
        "ana",
        "epsilon=0.25",
    )
    assert (
        charge["detail"] == "len(), mean(x, 0, 5) by (x > 2.0) as big from people where (wave > 1)"
    )


def test_raising_the_total_is_recorded(opened):
    people = opened()
    spend(people, 1)
    for total in (dp.loss_of(1), dp.loss_of(0.5), dp.loss_of(rho=9), dp.testing.unlimited(), 2):
        with pytest.raises(dp.ReticentError, match="must be finite, and above epsilon=1"):
            people.ledger.raise_total(total, "why not")
    people.ledger.raise_total(dp.loss_of(1.5), "agreed by the board")
    spend(people, 0.5)
    assert people.ledger.spent == people.ledger.total == dp.loss_of(1.5)
    raised = people.ledger.history().filter(action="raise total")
    assert raised["detail"].item() == "Total epsilon=1.5. agreed by the board"


def test_retracting_refunds_nothing(opened):
    people = opened()
    entry = spend(people, 0.5).entry
    people.ledger.retract(entry, "wrong filter")
    assert people.ledger.remaining == dp.loss_of(0.5)
    assert people.ledger.history().filter(entry=entry)["status"].item() == "retracted"
    with pytest.raises(dp.ReticentError, match="not a charge"):
        people.ledger.retract(1, "the opening")


def test_freezing_stops_releases_until_it_is_lifted(opened):
    people = opened()
    query = people.query(epsilon=0.25).select(dp.len())
    query.release()
    people.ledger.freeze("incident 12")
    with pytest.raises(dp.LedgerError, match="frozen: incident 12"):
        query.release()
    assert query.summarize().height == 1
    assert people.ledger.spent == dp.loss_of(0.25)
    people.ledger.unfreeze("resolved")
    assert query.release().collect().height == 1


@pytest.mark.parametrize(
    ("policy", "shares"),
    [
        ({"split_evenly_over": 3}, ["1/3", "1/3", "1/3"]),
        ({"split_by_weights": [1, 2, 5]}, ["1/8", "1/4", "5/8"]),
        ({"split_geometrically": 0.5}, ["1/2", "1/4", "1/8"]),
    ],
)
def test_allocation_policies(opened, policy, shares):
    people = opened(**policy)
    queries = [people.query().filter(i < WAVE).select(dp.len()) for i in range(3)]
    with ThreadPoolExecutor(3) as pool:
        costs = [release.cost.epsilon for release in pool.map(dp.Query.release, queries)]
    assert sorted(costs) == sorted(map(Fraction, shares))


def test_each_partition_can_spend_the_whole_budget(opened):
    people = opened(partitions=REGIONS)
    spend(people, 0.25)
    spend(people, 0.75, REGION == "n")
    spend(people, 0.5, REGION.is_in(["s", "e"]))
    spend(people, 0.25, REGION == "s")
    assert people.ledger.budget().select(pl.exclude("^delta.*$")).rows() == [
        ("one person", None, 1, 0),
        ("whole table", None, 0.25, 0),
        ("partition", "e", 0.5, 0.25),
        ("partition", "n", 0.75, 0),
        ("partition", "s", 0.75, 0),
    ]
    with pytest.raises(dp.BudgetExceededError, match=r"only epsilon=0.25 is left"):
        spend(people, 0.5, REGION == "e")
    for tests in ([], [REGION != "n"], [REGION == "w"]):
        with pytest.raises(dp.BudgetExceededError):
            spend(people, 0.25, *tests)

    people.ledger.add_partitions(["w"])
    spend(people, 0.75, REGION == "w")
    assert people.ledger.spent == dp.loss_of(1)


@pytest.mark.parametrize(
    ("unit", "most"), [(dp.unit_of(contributions=2), 2), (dp.unit_of(changes=1), 1)]
)
def test_a_person_in_two_partitions_pays_for_the_two_largest(opened, unit, most):
    people = opened(unit=unit, partitions=dp.Partitions("wave", [1, 2, 3], most))
    for wave, epsilon in ((1, 0.1), (2, 0.2), (3, 0.3)):
        spend(people, epsilon, wave == WAVE)
    assert people.ledger.spent == dp.loss_of(0.5)
    # Charging both waves would count this release twice.
    spend(people, 0.1, WAVE.is_between(2, 3))
    assert people.ledger.spent == dp.loss_of(0.6)
