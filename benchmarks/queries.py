"""Private queries on 10M Parquet rows, each beside the matching plain Polars query."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

import reticent as dp

ROWS, PEOPLE, GROUPS = 10_000_000, 1_000_000, 100
REPEATS = 7
KEYS = {"group": range(GROUPS)}
VALUE = pl.col.value


def write_table(path):
    rng = np.random.default_rng(0)
    table = {
        "person": rng.integers(0, PEOPLE, ROWS),
        "group": rng.integers(0, GROUPS, ROWS),
        "value": rng.uniform(0, 100, ROWS),
    }
    pl.DataFrame(table).write_parquet(path)


def start(path, **unit):
    loss = dp.loss_of(epsilon=1, delta=1e-7)
    return dp.Context.compositor(dp.scan(path), dp.unit_of(**unit), loss).query(loss)


def count_sum_mean(path):
    statistics = dp.len(), VALUE.dp.sum((0, 100)), VALUE.dp.mean((0, 100))
    return start(path, contributions=1).group_by("group").agg(statistics).with_keys(KEYS)


def plain_count_sum_mean(rows):
    return rows.group_by("group").agg(pl.len(), total=VALUE.sum(), mean=VALUE.mean())


def limited(path):
    query = start(path, contributions=1, identifier="person")
    return query.truncate_num_groups(5, by=["group"]).truncate_per_group(2, by=["group"])


def person_count_sum(path):
    return limited(path).group_by("group").agg(dp.len(), VALUE.dp.sum((0, 100))).with_keys(KEYS)


def plain_person_count_sum(rows):
    return rows.group_by("person", "group").agg(pl.len(), VALUE.sum())


def person_unknown_keys(path):
    return limited(path).group_by("group").agg(dp.len())


def plain_person_count(rows):
    return rows.group_by("person", "group").agg(pl.len())


WORKLOADS = {
    "count + sum + mean, 100 keys": (count_sum_mean, plain_count_sum_mean),
    "per-person count + sum, 100 keys": (person_count_sum, plain_person_count_sum),
    "per-person count, unknown keys": (person_unknown_keys, plain_person_count),
}


def seconds(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def measure(name, path):
    """Time from opening the file to holding the result. Plain Polars gets its faster engine."""
    private, plain = WORKLOADS[name]

    def ours():
        return private(path).release().collect()

    ours()
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) / 1024
    contenders = [
        ours,
        lambda: plain(pl.scan_parquet(path)).collect(engine="streaming"),
        lambda: plain(pl.scan_parquet(path)).collect(engine="in-memory"),
    ]
    best = np.min([[seconds(action) for action in contenders] for _ in range(REPEATS)], axis=0)
    return best[0], min(best[1:]), peak


def run(cache):
    """Rows of (workload, our seconds, plain seconds, our peak MB), each from a new process."""
    path = cache / "rows.parquet"
    if not path.exists():
        write_table(path)
    return [
        (name, *json.loads(subprocess.check_output([sys.executable, __file__, name, path])))
        for name in WORKLOADS
    ]


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
