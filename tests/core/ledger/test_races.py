"""Processes that share one budget."""

import signal

import pytest
from core.ledger.shorthand import column, spends

import reticent as dp


def reports(results):
    assert {code for code, _ in results} == {0}
    return [value for _, values in results for value in values]


def assert_exactly_100_succeeded(location, outcomes, attempts):
    answers = [outcome for outcome in outcomes if outcome is not None]
    assert (len(outcomes), len(answers), len(dict(answers))) == (attempts, 100, 100)
    ledger = dp.Ledger(location, "p")
    ledger.verify()
    assert ledger.spent == dp.loss_of(epsilon=1)
    assert all(ledger.answer(entry).collect().item() == value for entry, value in answers)
    assert ledger.history()["action"].to_list() == ["open", "snapshot", *["charge"] * 100]


@pytest.mark.slow
def test_16_processes_race_to_create_a_ledger_and_spend_it(durable, in_processes):
    jobs = [("spend", durable, list(range(first, 200, 16))) for first in range(16)]
    assert_exactly_100_succeeded(durable, reports(in_processes(*jobs)), 200)


def test_processes_racing_on_one_query_pay_once_and_get_one_answer(durable, in_processes):
    answers = reports(in_processes(*[("spend", durable, [0, 1, 2])] * 8))
    assert answers == answers[:3] * 8
    ledger = dp.Ledger(durable, "p")
    ledger.verify()
    assert spends(ledger) == 3


def test_a_context_opened_before_a_fork_keeps_one_budget(durable, in_processes):
    shares = [list(range(first, 105, 3)) for first in range(3)]
    outcomes = reports(in_processes(("spend_in_forks", durable, shares)))
    assert_exactly_100_succeeded(durable, outcomes, 105)


def test_processes_that_finish_a_killed_release_share_each_stage(durable, in_processes):
    outputs = "SELECT checksum FROM reticent_stages"
    assert in_processes(("choose_bounds", durable, 2)) == [[-signal.SIGKILL, []]]
    before = column(durable, outputs)
    answers = reports(in_processes(*[("choose_bounds", durable, None)] * 4))
    assert answers == answers[:1] * 4
    after = column(durable, outputs)
    assert (len(before), len(after), len({*before, *after})) == (2, 5, 5)
    ledger = dp.Ledger(durable, "p")
    ledger.verify()
    assert spends(ledger) == 1
