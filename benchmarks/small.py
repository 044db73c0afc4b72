"""Queries on a table so small that only their fixed costs show, beside plain Polars."""

import itertools
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import seconds, table

import reticent as dp

ROWS, GROUPS, REPEATS = 1000, 100, 200
X, BOUNDS = pl.col.value, (0, 100)
KEYS = pl.DataFrame({"key": range(GROUPS)})
SQL = (
    "SELECT key, COUNT(*) AS n, SUM(value, 0, 100) AS total,"
    " AVG(value, 0, 100) AS mean FROM people GROUP BY key USING KEYS listed"
)


def made_up():
    random = np.random.default_rng(0)
    people, keys = random.integers(0, ROWS // 10, ROWS), random.integers(0, GROUPS, ROWS)
    return pl.DataFrame({"person": people, "key": keys, "value": random.uniform(0, 100, ROWS)})


def opened(source, **unit):
    rows = dp.scan(source) if isinstance(source, Path) else source
    unit = dp.unit_of(contributions=1, **unit)
    return dp.Context.compositor({"people": rows}, unit, dp.loss_of(epsilon=1e6))


def cases(source):
    """For each, ours at some epsilon, and the same in plain Polars."""
    rows, people = opened(source), opened(source, identifier="person")
    lazy = partial(pl.scan_parquet, source) if isinstance(source, Path) else source.lazy

    def three():
        return lazy().group_by("key").agg(pl.len(), X.sum().alias("sum"), X.mean())

    def by_key(query, *statistics):
        return query.group_by("key").agg(*statistics).with_keys(KEYS)

    def truncated(epsilon):
        query = people.query(epsilon=epsilon).truncate_num_groups(5, by=["key"])
        return by_key(query.truncate_per_group(2, by=["key"]), dp.len(), X.dp.sum(BOUNDS))

    def limited():
        first = (pl.int_range(pl.len()).over("person", "key") < 2) & (
            pl.col.key.rank("dense").over("person") <= 5
        )
        return lazy().filter(first).group_by("key").agg(pl.len(), X.sum())

    return {
        "count + sum + mean": (
            lambda e: by_key(rows.query(epsilon=e), dp.len(), X.dp.sum(BOUNDS), X.dp.mean(BOUNDS)),
            three,
        ),
        "the same in SQL": (lambda e: rows.sql(SQL, epsilon=e, tables={"listed": KEYS}), three),
        "truncated per-person count + sum": (truncated, limited),
        "median": (
            lambda e: by_key(rows.query(epsilon=e), X.dp.median(range(100))),
            lambda: lazy().group_by("key").agg(X.median()),
        ),
        "count, no keys": (
            lambda e: rows.query(epsilon=e).select(dp.len()),
            lambda: lazy().select(pl.len()),
        ),
    }


def beside_polars(ours, plain):
    """The best seconds of each. No two releases have the same budget."""
    budgets = (1 + i / 1000 for i in itertools.count())
    actions = [lambda: ours(next(budgets)).release().collect(), lambda: plain().collect()]
    return np.min([[seconds(action) for action in actions] for _ in range(REPEATS)], axis=0)


def show():
    lines = {}
    with tempfile.TemporaryDirectory() as folder:
        frame, path = made_up(), Path(folder) / "people.parquet"
        frame.write_parquet(path)
        for source in (path, frame):
            for name, case in cases(source).items():
                ours, plain = beside_polars(*case)
                cells = f"{ours * 1000:.2f} ms", f"{plain * 1000:.2f} ms", f"{ours / plain:.1f}"
                lines.setdefault(name, []).extend(cells)
            opening = min(seconds(partial(opened, source)) for _ in range(REPEATS))
            lines.setdefault("opening the context", []).extend((f"{opening * 1000:.2f} ms", "", ""))
    beside = "plain Polars", "ratio"
    header = f"{ROWS:,} rows, {GROUPS} listed keys", "Parquet", *beside, "in memory", *beside
    table(header, [(name, *cells) for name, cells in lines.items()])


if __name__ == "__main__":
    show()
