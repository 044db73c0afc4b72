"""The command on a large CSV file, beside plain Polars, as whole processes."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 3
MAKE = """
import sys, numpy as np, polars as pl
rows, random = int(sys.argv[1]), np.random.default_rng(0)
pl.DataFrame({
    "id": np.arange(rows),
    "region": pl.Series(["north", "south", "east", "west"])[random.integers(0, 4, rows)],
    "age": random.integers(18, 90, rows),
    "pay": random.uniform(0, 9000, rows).round(2),
    "day": pl.Series(random.integers(19000, 20000, rows)).cast(pl.Date),
}).write_csv("people.csv")
"""
PLAIN = """
import polars as pl
print(pl.scan_csv("people.csv").group_by("region").agg(pl.len(), pl.col.pay.mean()).collect())
"""
SQL = "SELECT region, COUNT(*), AVG(pay, 0, 9000) FROM people GROUP BY region"
KEYS = " USING KEYS ['north', 'south', 'east', 'west']"
RETICENT = str(Path(sys.executable).with_name("reticent"))


def run(folder: str, *command: str) -> tuple[float, float]:
    """Seconds, and the peak of memory in MB."""
    # Users' imports come from cached bytecode, which the first commands write.
    cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, env=cached, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def measure(rows: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        run(folder, sys.executable, "-c", MAKE, str(rows))
        init = "init people.csv --contributions 1 --epsilon 100 --out people.toml"
        query = RETICENT, "query", "people.toml", SQL + KEYS, "--epsilon", "1"
        found = {"`init`": [run(folder, RETICENT, *init.split())]}
        found["the first query, which takes the snapshot"] = [run(folder, *query)]
        commands = {
            "a new answer": (*query, "--fresh"),
            "a stored answer": query,
            "plain Polars": (sys.executable, "-c", PLAIN),
        }
        for _ in range(ROUNDS):
            for name, command in commands.items():
                found.setdefault(name, []).append(run(folder, *command))
        size = Path(folder, "people.csv").stat().st_size / 1e6
    seconds = {name: statistics.median(x for x, _ in runs) for name, runs in found.items()}
    print(f"\n| {rows:,} rows, {size:.0f} MB | time | ratio | memory |\n| --- | --- | --- | --- |")
    for name, runs in found.items():
        ratio, peak = seconds[name] / seconds["plain Polars"], max(x for _, x in runs)
        print(f"| {name} | {seconds[name]:.2f} s | {ratio:.2f} | {peak:.0f} MB |")


def show() -> None:
    for count in 10**6, 10**7:
        measure(count)
