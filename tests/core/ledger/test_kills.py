"""A process is killed 200 times on each database, at every stage of a release."""

import signal

import numpy as np
import pytest
from core.ledger.shorthand import people, reusing, shown, spends, table, total

import reticent as dp

ROUNDS_PER_LEDGER = 10


def recover(context, number, result):
    """Check the ledger after the release `number` was killed, retry, and say how far it got."""
    code, seen = result
    assert code == -signal.SIGKILL
    ledger = context.ledger
    ledger.verify()
    charges = [row for row in ledger.history().iter_rows(named=True) if row["action"] == "charge"]
    assert spends(ledger) == len(charges) in (number, number + 1)
    entry, status = None, "not charged"
    if len(charges) > number:
        entry, status = charges[-1]["entry"], charges[-1]["status"]
    stored = [shown(ledger.answer(entry))] if status == "answer stored" else []
    assert seen in ([], stored)

    retried = shown(total(context, number).release())
    assert entry in (None, retried[0])
    assert stored in ([], [retried])
    assert spends(ledger) == number + 1
    return status


def in_turn(new_location, moments):
    """Each moment with a ledger, a context on it, and the number of releases that it holds."""
    for first in range(0, len(moments), ROUNDS_PER_LEDGER):
        location = new_location()
        context = people(location)
        for number, moment in enumerate(moments[first : first + ROUNDS_PER_LEDGER]):
            yield location, context, number, moment
        dp.Ledger(location, "p").verify()


def spread_over_lines(in_processes, location, stage, count):
    [(code, [lines])] = in_processes(("die_at_line", location, 0, stage, None))
    assert code == 0
    return np.linspace(0, lines - 1, count).round().astype(int).tolist()


@pytest.mark.slow
def test_killed_while_creating_the_ledger(new_location, in_processes):
    found = set()
    for line in spread_over_lines(in_processes, new_location(), "opening", 40):
        location = new_location()
        [result] = in_processes(("die_at_line", location, 0, "opening", line))
        try:
            context = people(location, create=False)
            found.add("all of it")
        except dp.LedgerError as error:
            found.add(" ".join(str(error).split()[:2]))
            with pytest.raises(dp.LedgerError, match="does not exist"):
                raise
            context = people(location)
        assert recover(context, 0, result) == "not charged"
    assert found == {"The ledger", "The dataset", "all of it"}


@pytest.mark.slow
def test_killed_at_each_step_of_a_release(new_location, in_processes):
    lines = spread_over_lines(in_processes, new_location(), "releasing", 140)
    reached = [
        recover(context, number, *in_processes(("die_at_line", where, number, "releasing", line)))
        for where, context, number, line in in_turn(new_location, lines)
    ]
    stages = ["not charged", "no answer stored", "answer stored"]
    assert set(reached) == set(stages)
    assert reached == sorted(reached, key=stages.index)


@pytest.mark.slow
def test_killed_on_a_timer(new_location, in_processes):
    for where, context, number, delay in in_turn(new_location, np.geomspace(0.002, 0.05, 20)):
        [result] = in_processes(("die_on_a_timer", where, number, delay))
        # A server may still be committing for the dead process. A writer waits for that.
        with context._curator.account.book(write=True):
            pass
        recover(context, number, result)


@pytest.mark.slow
def test_killed_at_each_step_of_buying_residuals(new_location, in_processes):
    """Another question finishes what was paid for, and the first is then free and agrees."""
    [(_, [lines])] = in_processes(("die_at_line", new_location(), 1e5, "reusing", None))
    price, reached = table(reusing(None), "ab", 1e5).cost(), set()
    for line in np.linspace(0, lines - 1, 40).round().astype(int).tolist():
        location = new_location()
        [(code, _)] = in_processes(("die_at_line", location, 1e5, "reusing", line))
        assert code == -signal.SIGKILL
        context = reusing(location)
        context.ledger.verify()
        reached.add(context.ledger.history()["status"][-1])
        other, same = (table(context, by, 1e5).release().collect() for by in ("ba", "ab"))
        assert other.select("a", "b", "len").sort("a", "b").equals(same)
        assert context.current_privacy_loss() == price
        context.ledger.verify()
    assert reached == {None, "no answer stored", "answer stored"}
