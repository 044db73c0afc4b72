"""Many tables at once: a batch beside plain Polars, and a long plan beside the released commit.

Usage: python batches.py [ROWS [QUERIES]]
"""

import os
import subprocess
import sys
import tempfile
from itertools import combinations, islice, product
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from common import CACHE, HERE, seconds, table

import reticent as dp

ROWS, REPEATS = 5_000_000, 5
QUERIES, PLAN_ROWS, PLAN_REPEATS, RELEASED = 1000, 5000, 3, "48ddc5e"
SIZES = dict(zip("abcdefghi", (2, 2, 3, 4, 5, 5, 6, 8, 10), strict=True))
PAIRS = list(combinations(SIZES, 2))
KEYS = {
    "int": {name: list(range(size)) for name, size in SIZES.items()},
    "string": {name: [f"answer {i}" for i in range(size)] for name, size in SIZES.items()},
}


def write_rows(path, kind, rows):
    """The columns are independent, so as many combinations occur as can."""
    rng = np.random.default_rng(0)
    columns = {
        name: pl.Series(keys).gather(rng.integers(0, len(keys), rows))
        for name, keys in KEYS[kind].items()
    }
    pl.DataFrame(columns).write_parquet(path)


def declare(folder, source, kind):
    """It uses no key that the released commit lacks."""
    declaration = {
        "name": "people",
        "source": str(source),
        "ledger": "people.db",
        "unit": {"contributions": 1},
        "budget": {"rho": 100.0},
        "columns": {name: {"type": kind, "keys": keys} for name, keys in KEYS[kind].items()},
    }
    (folder / "people.toml").write_text(tomli_w.dumps(declaration))
    return folder / "people.toml"


def batch(context):
    text = "SELECT {0}, {1}, COUNT(*) AS n FROM people GROUP BY {0}, {1}"
    queries = {"_".join(pair): context.sql(text.format(*pair)) for pair in PAIRS}
    released = context.batch(queries, rho=0.5).release(fresh=True)
    return [release.collect() for release in released.values()]


def beside_polars(folder, kind, rows):
    """Seconds to open the dataset, for a batch, and for plain queries in turn and all together."""
    source = folder / "people.parquet"
    write_rows(source, kind, rows)
    path = declare(folder, source, kind)
    context = dp.Context.from_file(path)

    def plain():
        return [pl.scan_parquet(source).group_by(*pair).len() for pair in PAIRS]

    contenders = [lambda: dp.Context.from_file(path), lambda: batch(context)]
    for engine in ("streaming", "in-memory"):
        contenders.append(lambda engine=engine: [query.collect(engine=engine) for query in plain()])
        contenders.append(lambda engine=engine: pl.collect_all(plain(), engine=engine))
    best = np.min([[seconds(action) for action in contenders] for _ in range(REPEATS)], axis=0)
    return best[0], best[1], min(best[2::2]), min(best[3::2])


def small_queries():
    """Distinct counts by one column, under one equality filter and then under two."""
    for width in (1, 2):
        for filtered in combinations(SIZES, width):
            for values in product(*map(KEYS["int"].get, filtered)):
                where = " AND ".join(map("{} = {}".format, filtered, values))
                for by in (name for name in SIZES if name not in filtered):
                    yield f"SELECT {by}, COUNT(*) AS n FROM people WHERE {where} GROUP BY {by}"


def export(commit, folder):
    archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=HERE.parent)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder / "src"


def beside_release(folder, count):
    """Seconds for each way to publish, as a whole process with a new ledger."""
    source, today = folder / "people.parquet", Path(dp.__file__).parents[1]
    write_rows(source, "int", PLAN_ROWS)
    texts = islice(small_queries(), count)
    queries = [{"name": f"q{i}", "sql": text} for i, text in enumerate(texts)]
    if len(queries) < count:
        sys.exit(f"There are only {len(queries):,} distinct queries.")
    # Users' imports come from cached bytecode, which a plan of one query writes first.
    cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}

    def publish(code, keys, queries):
        place = Path(tempfile.mkdtemp(dir=folder))
        plan = {"dataset": declare(place, source, "int").name, **keys, "budget": {"rho": 0.5}}
        (place / "plan.toml").write_text(tomli_w.dumps(plan | {"query": queries}))
        command = [sys.executable, "-m", "reticent", "publish", "plan.toml", "--out", "report"]
        environment = cached | {"PYTHONPATH": str(code)}

        def run():
            done = subprocess.run(command, cwd=place, env=environment, capture_output=True)
            if done.returncode:
                sys.exit(done.stderr.decode()[-3000:])

        return seconds(run)

    ways = {
        "`consistent = true`": (today, {"consistent": True}),
        "without it": (today, {}),
        RELEASED: (export(RELEASED, folder), {}),
    }
    for way in ways.values():
        publish(*way, queries[:1])
    rounds = [[publish(*way, queries) for way in ways.values()] for _ in range(PLAN_REPEATS)]
    return dict(zip(ways, np.min(rounds, axis=0), strict=True))


def in_new_folder(measure, *arguments):
    """The folder is on the disk, so that the ledger's syncs are real."""
    CACHE.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        return measure(Path(folder).resolve(), *arguments)


def show(rows=ROWS, count=QUERIES):
    lines = []
    for kind, title in (("int", "integer columns"), ("string", "text columns")):
        opening, ours, *plain = in_new_folder(beside_polars, kind, rows)
        beside = (cell for took in plain for cell in (f"{took:.3f} s", f"{ours / took:.2f}"))
        lines.append((title, f"{ours:.3f} s", *beside, f"{opening:.3f} s"))
    plain = "plain Polars", "ratio", "`collect_all`", "ratio"
    table((f"{len(PAIRS)} tables, {rows:,} rows", "one batch", *plain, "opening"), lines)
    times = in_new_folder(beside_release, count)
    old = times.pop(RELEASED)
    lines = [
        (name, f"{took:.1f} s", f"{old:.1f} s", f"{took / old:.3f}") for name, took in times.items()
    ]
    table((f"a plan of {count:,} queries", "Reticent", f"commit {RELEASED}", "ratio"), lines)


if __name__ == "__main__":
    show(*map(int, sys.argv[1:]))
