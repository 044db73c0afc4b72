"""The query service on loopback: its throughput, its wait, and what its timing gives away."""

import http.client
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from common import CACHE, in_process, seconds, table
from text_files import RETICENT

from reticent.facade import Roster

CLIENTS, REQUESTS, FITTED, TRIALS, LONGEST = 8, 500, 100, 400, 1000
COMMON = """
name = "t"
source = "t.csv"
ledger = "t.db"
budget = { epsilon = 1e4, delta = 1e-4 }
"""
LARGE = """
unit = { contributions = 1 }
[columns]
region = { type = "string", keys = ["north", "south", "east", "west"] }
age = { type = "int", bounds = [0, 100] }
"""
SMALL = """
unit = { identifier = "id", max_rows = 1 }
public = { fan = "fan.csv" }
service = { most_rows = 1001, most_faults = 10000, queries_per_minute = 100000 }
[columns]
id = { type = "int" }
text = { type = "string" }
"""
GROWN = "REPLACE(CASE WHEN id = PERSON THEN text ELSE '' END, 'é', 'Σé')"
PROBES = {
    "a slow pattern, on text that is grown for one row": (
        rf"SELECT COUNT(*) FROM t WHERE REGEXP_MATCHES({GROWN}, '\b(\w*\B){{3}}\d')"
    ),
    "64 copies of one row, with its text grown": (
        "SELECT COUNT(*) FROM (SELECT * FROM t WHERE id = PERSON) JOIN fan USING (id) "
        f"WHERE LOWER({GROWN}) > 'a'"
    ),
}


@contextmanager
def served(declaration, rows):
    """Gives what opens a connection, which is a function from a request to its reply."""
    with tempfile.TemporaryDirectory() as folder:
        rows.write_csv(Path(folder, "t.csv"))
        Path(folder, "fan.csv").write_text("id,n\n" + "".join(f"7,{n}\n8,{n}\n" for n in range(64)))
        (path := Path(folder, "t.toml")).write_text(COMMON + declaration)
        roster = Roster(path)
        token = roster.add("analyst", roster.allowance(1, None, None, None), None)
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        command = [RETICENT, "serve", path, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            port = int(server.stdout.readline().rpartition(b":")[2])

            @contextmanager
            def connected():
                def ask(**body):
                    link.request("POST", "/v1/datasets/t/queries", json.dumps(body), headers)
                    response = link.getresponse()
                    reply = json.load(response)
                    assert response.status == 200, reply
                    return reply

                with closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
                    yield ask

            try:
                yield connected, roster
            finally:
                server.terminate()


def speeds():
    chance = np.random.default_rng(0)
    regions = chance.choice(["north", "south", "east", "west"], 10**6)
    rows = pl.DataFrame({"region": regions, "age": chance.integers(0, 100, 10**6)})
    sql = "SELECT region, COUNT(*), AVG(age) FROM t WHERE age > {} GROUP BY region".format
    with served(LARGE, rows) as (connected, _):
        with connected() as ask:
            paid = [seconds(lambda n=n: ask(sql=sql(n), epsilon=1)) for n in range(10)]
            found = [seconds(lambda n=n: ask(sql=sql(n) + " ", epsilon=1)) for n in range(10)]

        def client(seed):
            with connected() as ask:
                for n in range(REQUESTS):
                    assert not ask(sql=sql((seed + n) % 10), epsilon=1)["charged"]

        with ThreadPoolExecutor(CLIENTS) as threads:
            took = seconds(lambda: list(threads.map(client, range(CLIENTS))))
    yield "a paid count and mean of 1,000,000 rows, the slowest of 10", f"{max(paid):.2f} s"
    yield "a stored answer, newly worded", f"{1000 * statistics.median(found):.0f} ms"
    yield f"stored answers to {CLIENTS} clients", f"{CLIENTS * REQUESTS / took:,.0f} a second"


def told(times):
    """A threshold is fitted to the first trials, and judged on the rest."""
    first, second = times[:FITTED], times[FITTED:]

    def right(trials, threshold, sign):
        return statistics.mean((sign * (x - threshold) > 0) == present for present, x in trials)

    rules = [(threshold, sign) for _, threshold in first for sign in (1, -1)]
    return right(second, *max(rules, key=lambda rule: right(first, *rule)))


def timing():
    """A probe asks after the id 7, whose text is the longest that may be, or 8, which is absent."""
    ids = [each for each in range(1001) if each != 8]
    texts = ["é" * (LONGEST if each == 7 else 1) for each in ids]
    chance, spends = random.Random(0), iter(range(10**6))
    with (
        served(SMALL, pl.DataFrame({"id": ids, "text": texts})) as (connected, roster),
        connected() as ask,
        connected() as other,
        ThreadPoolExecutor(1) as beside,
    ):
        stored = {"sql": "SELECT COUNT(*) FROM t", "epsilon": 1}
        other(**stored)

        def bystander():
            time.sleep(0.02)
            return sum(seconds(lambda: other(**stored)) for _ in range(4))

        for name, sql in PROBES.items():
            own, others = [], []
            for present in chance.choices([True, False], k=FITTED + TRIALS):
                probe = sql.replace("PERSON", str(7 if present else 8))
                waited = beside.submit(bystander)
                epsilon = 1 + next(spends) / 10**6
                own.append((present, seconds(lambda q=probe, e=epsilon: ask(sql=q, epsilon=e))))
                others.append((present, waited.result()))
            faults = roster.standing().budget_of("analyst")["faults"]
            wait = statistics.median(x for _, x in own)
            yield name, f"{wait:.2f} s", f"{told(own):.1%}", f"{told(others):.1%}", str(faults)


def bounds():
    os.environ["POLARS_MAX_THREADS"] = "1"
    found = in_process(sys.executable, "service_bounds.py")
    del os.environ["POLARS_MAX_THREADS"]
    worst = sorted(found.items(), key=lambda item: -item[1][0] / item[1][1])
    for name, (used, given) in worst[:5]:
        yield name, f"{used:.2f} s", f"{given:.2f} s", f"{used / given:.2f}"


def show():
    CACHE.mkdir(exist_ok=True)
    table(("request", "measured"), list(speeds()))
    table(("query", "used", "given", "ratio"), list(bounds()))
    table(("probe", "wait", "its own time", "another's time", "faults so far"), list(timing()))
