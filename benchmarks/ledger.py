"""Durable charges and stored answers, in a short ledger and in a long one."""

import os
import runpy
import statistics
import tempfile
import uuid
from pathlib import Path

import queries
from queries import KEYS, VALUE, seconds

import reticent as dp
from reticent.core.ledger.account import Account, Request, charge_in, store_in
from reticent.core.ledger.locations import open_database
from reticent.core.ledger.state import checksum
from reticent.io.digest import digest

SIZES = 1_000, 100_000
ROUNDS, CHARGES, REPEATS = 7, 30, 15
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
        self.account = Account(open_database(location, create=False), "b")
        entry = self.query.release().entry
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
