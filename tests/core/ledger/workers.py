"""Processes that race and die.

Polars' threads do not survive a fork, so workers are forked from one process that has run no
query. It reads a list of jobs on each line, and answers with each one's exit code and reports.
"""

import gc
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import polars as pl
from core.ledger.shorthand import people, reusing, shown, table, total

import reticent as dp
from reticent.core.ledger.account import Account
from reticent.core.noise.integers import discrete_laplace

PACKAGE = Path(dp.__file__).parent
TRACED = (
    str(PACKAGE / "core" / "ledger") + os.sep,
    *(str(PACKAGE / "core" / name) for name in ("release.py", "reuse.py")),
)
PATIENCE_SECONDS = 120


def spend(report, location, numbers):
    _spend(report, people(location), numbers)


def _spend(report, context, numbers):
    for number in numbers:
        try:
            report(shown(total(context, number).release()))
        except dp.BudgetExceededError:
            report(None)


def spend_in_forks(report, location, shares):
    """The parent spends the first share. It forks while a thread is in a transaction."""
    context, inside = people(location), threading.Event()

    def hold():
        with context._curator.account.book(write=True):
            inside.set()
            time.sleep(0.05)

    threading.Thread(target=hold).start()
    inside.wait()
    children = [_fork(_spend, report, context, numbers) for numbers in shares[1:]]
    _spend(report, context, shares[0])
    assert [_wait(child) for child in children] == [0] * len(children)


def ask(report, location, questions):
    context = reusing(location)
    for by, accuracy in questions:
        release = table(context, by, accuracy).release()
        report([release.entry, release.collect()["len"].to_list()])


def die_at_line(report, location, number, stage, line):
    """Die before that line of "opening", "releasing" or "reusing", where `number` is an accuracy.

    With None, report how many lines there are.
    """
    lines = 0

    def trace(frame, event, _):
        nonlocal lines
        if event == "line":
            if lines == line:
                os.kill(os.getpid(), signal.SIGKILL)
            lines += 1
        return trace if frame.f_code.co_filename.startswith(TRACED) else None

    sys.settrace(trace if stage == "opening" else None)
    if stage == "reusing":
        query = table(reusing(location), "ab", number)
    else:
        query = total(people(location), number)
    sys.settrace(None if stage == "opening" else trace)
    release = query.release()
    sys.settrace(None)
    report(lines if line is None else shown(release) if stage != "reusing" else release.entry)


def die_on_a_timer(report, location, number, seconds):
    """The signal can land anywhere, inside a commit too."""
    query = total(people(location), number)
    threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL)).start()
    report(shown(query.release()))
    signal.pause()


def verify(report, location, dataset):
    report(dp.Ledger(location, dataset).verify())


def choose_bounds(report, location, stages):
    """Four columns get bounds in turn. It dies after storing that many `stages`, unless None."""
    context, store = people(location), Account.store_stage
    stored = itertools.count(1)

    def dying(*arguments):
        output = store(*arguments)
        if next(stored) == stages:
            os.kill(os.getpid(), signal.SIGKILL)
        return output

    Account.store_stage = dying
    sums = [(pl.col.x / n).dp.sum("auto").alias(str(n)) for n in range(1, 5)]
    release = context.query(epsilon=0.01).select(sums).release()
    report([release.entry, release.collect().row(0)])


JOBS = {
    job.__name__: job
    for job in (spend, spend_in_forks, ask, die_at_line, die_on_a_timer, verify, choose_bounds)
}


def _fork(action, *arguments):
    if child := os.fork():
        return child
    try:
        signal.alarm(PATIENCE_SECONDS)
        action(*arguments)
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def _wait(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _run_together(jobs):
    gate, opener = os.pipe()

    def work(output, name, *arguments):
        os.read(gate, 1)
        JOBS[name](lambda value: os.write(output, f"{json.dumps(value)}\n".encode()), *arguments)

    running = []
    for job in jobs:
        reports, output = os.pipe()
        running.append((_fork(work, output, *job), reports))
        os.close(output)
    os.write(opener, bytes(len(jobs)))
    for child, reports in running:
        with open(reports) as lines:
            values = [json.loads(line) for line in lines]
        yield _wait(child), values
    os.close(gate)
    os.close(opener)


@contextmanager
def started():
    command, pipe = [sys.executable, "-m", "core.ledger.workers"], subprocess.PIPE
    options = {"cwd": Path(__file__).parents[2], "env": {**os.environ, "POLARS_MAX_THREADS": "1"}}
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, **options) as forker:

        def run(*jobs):
            print(json.dumps(jobs, default=str), file=forker.stdin, flush=True)
            return json.loads(forker.stdout.readline())

        yield run


if __name__ == "__main__":
    # Tables and caches are built once here, and not in every worker. None of it runs a query.
    discrete_laplace(Fraction(10**9), 1)
    total(people(None), 0)
    gc.freeze()
    for request in sys.stdin:
        if "postgresql://" in request:
            __import__("reticent.core.ledger.postgres")
        print(json.dumps(list(_run_together(json.loads(request)))), flush=True)
