"""Private queries on Parquet rows, each beside the matching plain Polars query."""

import json
import sys

import numpy as np
import polars as pl
from common import in_process, peak_megabytes, seconds
from engines import KEYS, VALUE, generated

import reticent as dp

ROWS, REPEATS = 10_000_000, 7


def files(rows):
    return str(generated(rows) / "*.parquet")


def write_table(path):
    """The same rows as one file."""
    pl.read_parquet(files(ROWS), columns=["person", "group", "value"]).write_parquet(path)


def start(path, delta=0, **unit):
    loss, unit = dp.loss_of(epsilon=1, delta=delta), dp.unit_of(contributions=1, **unit)
    return dp.Context.compositor(dp.scan(path), unit, loss).query(loss)


def count_sum_mean(path):
    statistics = dp.len(), VALUE.dp.sum((0, 100)), VALUE.dp.mean((0, 100))
    return start(path).group_by("group").agg(statistics).with_keys(KEYS)


def plain_count_sum_mean(rows):
    return rows.group_by("group").agg(pl.len(), total=VALUE.sum(), mean=VALUE.mean())


def median(path):
    return start(path).group_by("group").agg(VALUE.dp.median(bounds=(0, 100))).with_keys(KEYS)


def plain_median(rows):
    return rows.group_by("group").agg(VALUE.median())


def limited(path, delta=0):
    query = start(path, delta, identifier="person")
    return query.truncate_num_groups(5, by=["group"]).truncate_per_group(2, by=["group"])


def person_count_sum(path):
    return limited(path).group_by("group").agg(dp.len(), VALUE.dp.sum((0, 100))).with_keys(KEYS)


def plain_person_count_sum(rows):
    return rows.group_by("person", "group").agg(pl.len(), VALUE.sum())


def person_unknown_keys(path):
    return limited(path, delta=1e-7).group_by("group").agg(dp.len())


def plain_person_count(rows):
    return rows.group_by("person", "group").agg(pl.len())


def many_keys(path):
    return start(path).group_by("place").agg(dp.len()).with_keys({"place": range(100_000)})


def plain_many_keys(rows):
    return rows.group_by("place").agg(pl.len())


WORKLOADS = {
    "count + sum + mean, 100 keys": (count_sum_mean, plain_count_sum_mean),
    "median, 100 keys": (median, plain_median),
    "per-person count + sum, 100 keys": (person_count_sum, plain_person_count_sum),
    "per-person count, unknown keys": (person_unknown_keys, plain_person_count),
    "count, 100,000 keys": (many_keys, plain_many_keys),
}


def measure(name, rows):
    """Time from opening the files to holding the result. Plain Polars gets its faster engine."""
    (private, plain), path = WORKLOADS[name], files(rows)

    def ours():
        return private(path).release().collect()

    ours()
    peak = peak_megabytes()
    contenders = [
        ours,
        lambda: plain(pl.scan_parquet(path)).collect(engine="streaming"),
        lambda: plain(pl.scan_parquet(path)).collect(engine="in-memory"),
    ]
    best = np.min([[seconds(action) for action in contenders] for _ in range(REPEATS)], axis=0)
    return best[0], min(best[1:]), peak


def run(rows=ROWS):
    """Rows of (workload, our seconds, plain seconds, our peak MB), each from a new process."""
    generated(rows)
    return [(name, *in_process(sys.executable, __file__, name, rows)) for name in WORKLOADS]


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], int(sys.argv[2]))))
