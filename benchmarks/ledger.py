"""Durable charges, stored answers and free ones, in a short ledger and in a long one."""

import os
import runpy
import statistics
import tempfile
import uuid
from dataclasses import replace
from itertools import islice, product
from pathlib import Path

import numpy as np
import polars as pl
import queries
from queries import KEYS, VALUE, seconds

import reticent as dp
from reticent.core.ledger.account import Account, Request, charge_in, store_in
from reticent.core.ledger.locations import open_database
from reticent.core.ledger.measurements import Held, Reuse
from reticent.core.ledger.state import checksum
from reticent.io.digest import digest

SIZES = 1_000, 100_000
ROUNDS, CHARGES, REPEATS = 7, 30, 15
REUSE_SIZES, QUESTIONS = (100, 100_000), 51
RELEASES_AT_ONCE = 250
COST = dp.loss_of(epsilon=0.01)
SERVER = Path(__file__).resolve().parents[1] / "tests" / "postgres_server.py"


class Subject:
    """A ledger of some size, which holds the answer to one query on the large table."""

    def __init__(self, location, table, size):
        unit, total = dp.unit_of(contributions=1), dp.loss_of(epsilon=10**6)
        context = dp.Context.compositor(dp.scan(table), unit, total, ledger=location, dataset="b")
        wanted = dp.len(), VALUE.dp.sum((0, 100)), VALUE.dp.mean((0, 100))
        self.query = context.query(epsilon=1).group_by("group").agg(wanted).with_keys(KEYS)
        self.grow(location, self.query.release().entry, size)

    def grow(self, location, entry, size):
        """With releases that are modelled on that entry."""
        self.account = Account(open_database(location, create=False), "b")
        with self.account.book() as book:
            self.model = book.event(entry)
        self.fill(size)

    def request(self):
        model, question = self.model, checksum(uuid.uuid4().bytes)
        return Request(COST, model["query"], model["snapshot"], model["plan"], question)

    def fill(self, size):
        """Each release is two entries: its charge and its answer."""
        while releases := min(RELEASES_AT_ONCE, (size - self.account.state().entries) // 2):
            with self.account.book(write=True) as book:
                for _ in range(releases):
                    store_in(book, charge_in(book, self.request()).entry, os.urandom(300))

    def measure(self):
        """Charges a second, then the seconds that a stored answer and a computed one take."""
        requests = [self.request() for _ in range(CHARGES)]
        charging = seconds(lambda: [self.account.charge(request) for request in requests])
        stored = [seconds(lambda: self.query.release().collect()) for _ in range(REPEATS)]
        computed = seconds(lambda: self.query.release(fresh=True).collect())
        return CHARGES / charging, statistics.median(stored), computed


class Reusing(Subject):
    """A ledger of some size, which holds the residuals of a table by three columns."""

    def __init__(self, location, size):
        rng, keys = np.random.default_rng(0), {name: list(range(10)) for name in "abc"}
        rows = pl.DataFrame({name: rng.integers(0, 10, 50_000) for name in keys})
        terms = dp.unit_of(contributions=1), dp.loss_of(rho=10**6)
        self.context = dp.Context.compositor(
            rows, *terms, keys=keys, reuse=True, ledger=location, dataset="b"
        )
        whole = self.context.sql("SELECT a, b, c, COUNT(*) FROM data GROUP BY ALL", accuracy=10)
        self.grow(location, whole.release().entry, size)

    def request(self):
        """Each claims a measurement of its own, so that their index grows too."""
        request, cost = super().request(), dp.loss_of(rho=0.01)
        claim = Held(request.question, 50.0, rho=cost.amount)
        return replace(request, cost=cost, reuse=Reuse(claims=(claim,)))

    def answer(self, b, c):
        """Seconds from the text to the rows, for a new question and then for the same again."""
        text = f"SELECT a, COUNT(*) FROM data WHERE b = {b} AND c = {c} GROUP BY a"
        before = self.account.state()
        times = [
            seconds(lambda: self.context.sql(text, accuracy=20).release().collect())
            for _ in range(2)
        ]
        after = self.account.state()
        if (after.balance.spent, after.entries) != (before.balance.spent, before.entries + 2):
            raise RuntimeError(f"This was not one free release and its repeat: {text}")
        return times


def free_answers(cache):
    """The median seconds in each size of ledger, for a new question and for a repeat."""
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        subjects = [Reusing(Path(folder, f"{size}.db"), size) for size in REUSE_SIZES]
        slices = islice(product(range(10), repeat=2), QUESTIONS)
        rounds = [[subject.answer(*each) for subject in subjects] for each in slices]
    return dict(
        zip(("a new question", "an exact repeat"), np.median(rounds, axis=0).T, strict=True)
    )


def compare(name, locations, table):
    """The sizes take turns, so that a busy moment slows both. Each figure is a median."""
    subjects = [Subject(where, table, size) for where, size in zip(locations, SIZES, strict=True)]
    rounds = [[subject.measure() for subject in subjects] for _ in range(ROUNDS)]
    return [
        (name, size, *map(statistics.median, zip(*figures, strict=True)))
        for size, *figures in zip(SIZES, *rounds, strict=True)
    ]


def syncs_a_second(folder, count=500):
    """Of a growing file, as a journal is."""
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:

        def append():
            file.write(bytes(4096))
            os.fsync(file.fileno())

        return count / sum(seconds(append) for _ in range(count))


def run(cache):
    """Rows of (ledger, entries, *figures), the disk's sync rate, and the seconds to digest."""
    table = cache / "rows.parquet"
    if not table.exists():
        queries.write_table(table)
    with tempfile.TemporaryDirectory(dir=cache) as folder:
        rows = compare("SQLite", [Path(folder, f"{size}.db") for size in SIZES], table)
        syncs = syncs_a_second(folder)
    postgres = runpy.run_path(str(SERVER))
    if programs := postgres["find_programs"]():
        with postgres["running"](programs) as server:
            rows += compare("PostgreSQL", [server.new_location() for _ in SIZES], table)
    else:
        print("PostgreSQL is not installed, so it is left out.\n")
    return rows, syncs, min(seconds(lambda: digest(dp.scan(table))) for _ in range(3))
