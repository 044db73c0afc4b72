"""Reticent's answers, through its public API and with its defaults."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from datasets import GROUPS, ROWS, copied
from recipes import LOOSE, TIGHT
from tasks import COUNTS, DECILES, DELTA, EPSILON, MEDIAN_EPSILON

import reticent as dp
from reticent.publishing.plans import Plan

VALUE = pl.col.value
PLAN, GROUPED = "a plan of 100 queries", "one query of 100 groups"
LENGTH = "rows counted, with or without a value"


def start(rows, epsilon=EPSILON, delta=0, **unit):
    loss = dp.loss_of(epsilon=epsilon, delta=delta)
    return dp.Context.compositor(rows, dp.unit_of(contributions=1, **unit), loss).query(loss)


def by_group(query, groups, *statistics):
    keyed = query.group_by("group").agg(*statistics).with_keys({"group": range(groups)})
    return keyed.release().collect().drop("group").to_numpy()


def answers(column, repeats, *statistics, epsilon=EPSILON, copies=2000):
    group = np.arange(copies).repeat(len(column.values))
    rows = pl.DataFrame({"group": group, "value": np.tile(column.values, copies)})
    releases = range(repeats // copies)
    return np.vstack([by_group(start(rows, epsilon), copies, *statistics) for _ in releases])


def count(column):
    yield "default", answers(column, TIGHT, dp.len())


def total(column):
    yield "default", answers(column, TIGHT, VALUE.dp.sum(column.bounds))


def mean(column):
    yield "default", answers(column, LOOSE, VALUE.dp.mean(column.bounds))


def together(column):
    statistics = VALUE.dp.sum(column.bounds), VALUE.dp.mean(column.bounds)
    yield "default", answers(column, LOOSE, VALUE.dp.count(), *statistics)
    yield LENGTH, answers(column, LOOSE, dp.len(), *statistics)


def variance(column):
    yield "default", answers(column, LOOSE, VALUE.dp.var(column.bounds, ddof=0))


def median(column):
    statistic = VALUE.dp.median(bounds=column.bounds)
    yield "default", answers(column, LOOSE, statistic, epsilon=MEDIAN_EPSILON)


def deciles(column):
    statistics = (VALUE.dp.quantile(rank, bounds=column.bounds) for rank in DECILES)
    yield "default", answers(column, 2000, *statistics)


def person_sums(table):
    """All the groups of a release share its choice of a bound, so each repeat is a release."""
    rows = pl.DataFrame(table)
    queries = (start(rows, identifier="person").clip_per_person() for _ in range(200))
    yield "default", [by_group(query, GROUPS, VALUE.dp.sum()) for query in queries]


def published(folder, copies=500):
    """Each query has its own filter, which everyone passes, so none is answered as a repeat."""
    rows = pl.DataFrame({"part": np.arange(copies).repeat(ROWS), "value": COUNTS})
    rows.write_parquet(folder / "people.parquet")
    budget = {"epsilon": EPSILON, "delta": DELTA}
    declaration = {
        "name": "people",
        "source": "people.parquet",
        "ledger": "people.db",
        "unit": {"contributions": 1},
        "budget": budget,
        "columns": {"part": {"type": "int", "keys": list(range(copies))}, "value": {"type": "int"}},
    }
    text = "SELECT part, COUNT(*) AS n FROM people WHERE value > {} GROUP BY part"
    queries = [{"name": f"count{i}", "sql": text.format(i)} for i in range(COUNTS)]
    plan = {"dataset": "people.toml", "budget": budget, "query": queries}
    (folder / "people.toml").write_text(tomli_w.dumps(declaration))
    (folder / "plan.toml").write_text(tomli_w.dumps(plan))
    results = Plan(folder / "plan.toml", rehearsal=False).release(fresh=False)
    return np.column_stack([result.release.collect()["n"] for result in results])


def many_counts(table, copies=5):
    with tempfile.TemporaryDirectory() as folder:
        yield PLAN, published(Path(folder))
    rows = pl.DataFrame(copied(table, copies))

    def release():
        query = start(rows, delta=DELTA, identifier="person")
        query = query.truncate_num_groups(COUNTS, ["group"]).truncate_per_group(1, ["group"])
        return by_group(query, COUNTS * copies, dp.len())

    yield GROUPED, [release() for _ in range(100)]


def keys(table):
    rows, budget = pl.DataFrame(table), dp.ApproxDPBudget(EPSILON, DELTA)

    def kept():
        session = dp.Session.from_dataframe(budget, "rows", rows, dp.AddRowsWithID("person"))
        return len(session.evaluate(dp.QueryBuilder("rows").get_groups(["group"]), budget))

    yield "default", [kept() for _ in range(20)]
