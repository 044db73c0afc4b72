"""Processes that share one budget."""

import signal

import pytest
from core.ledger.shorthand import column, reusing, spends, table

import reticent as dp

pytestmark = pytest.mark.thorough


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


@pytest.mark.thorough
def test_processes_racing_on_one_query_pay_once_and_get_one_answer(durable, in_processes):
    answers = reports(in_processes(*[("spend", durable, [0, 1, 2])] * 8))
    assert answers == answers[:3] * 8
    ledger = dp.Ledger(durable, "p")
    ledger.verify()
    assert spends(ledger) == 3


@pytest.mark.thorough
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


def test_processes_that_race_buy_each_residual_once(durable, in_processes):
    """The two orders of the keys are two questions, with the same residuals.

    A question that is asked again before its answer is stored gets a free entry of its own.
    """
    answers = reports(in_processes(*[("ask", durable, [[by, 1e5]]) for by in ("ab", "ba") * 3]))
    a, b, c, d = answers[0][1]
    assert [values for _, values in answers] == [[a, b, c, d], [a, c, b, d]] * 3
    ledger = dp.Ledger(durable, "r")
    assert all(ledger.answer(entry).collect()["len"].to_list() == x for entry, x in answers)
    ledger.verify()
    assert ledger.spent == table(reusing(None), "ab", 1e5).cost()
    assert len(column(durable, "SELECT name FROM reticent_measurements")) == 4


@pytest.mark.slow
def test_processes_that_race_for_ever_sharper_tables_pay_as_if_in_turn(durable, in_processes):
    aims = [[["ab", 2e5 // (1 + first + 8 * step)] for step in range(3)] for first in range(8)]
    reports(in_processes(*[("ask", durable, questions) for questions in aims]))
    ledger = dp.Ledger(durable, "r")
    ledger.verify()
    sharpest = table(reusing(None), "ab", aims[-1][-1][1]).cost()
    assert ledger.spent.share == pytest.approx(sharpest.share, rel=1e-3)
