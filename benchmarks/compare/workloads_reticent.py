"""Reticent's reports: a declaration, and the queries in SQL as one batch."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import tomli_w
from workloads import MOST_REPEATS, RHO, SCORES

import reticent as dp

BATCH = "one batch"


def declare(workload, folder):
    columns = {
        name: {"type": "int", "keys": list(range(size)), "exhaustive": True}
        for name, size in workload.sizes.items()
    }
    if workload.scored:
        for _, question in workload.weights:
            columns[question]["scores"] = SCORES.tolist()
    declaration = {
        "name": "people",
        "source": "people.parquet",
        "ledger": "people.db",
        "unit": {"contributions": 1},
        "budget": {"rho": float(RHO * MOST_REPEATS)},
        "columns": columns,
    }
    pl.DataFrame(workload.rows).write_parquet(folder / "people.parquet")
    (folder / "people.toml").write_text(tomli_w.dumps(declaration))
    return folder / "people.toml"


def select(statistic, columns):
    listed = ", ".join(f'"{name}"' for name in columns)
    return f"SELECT {listed}, {statistic} AS answer FROM people GROUP BY {listed}"


def answers(workload):
    tables = {f"table{i}": columns for i, columns in enumerate(workload.weights)}
    means = {f"mean{i}": pair for i, pair in enumerate(workload.weights) if workload.scored}
    texts = {name: select("COUNT(*)", columns) for name, columns in tables.items()}
    texts |= {name: select(f'AVG("{q}")', [group]) for name, (group, q) in means.items()}
    weights = {name: workload.weights[columns] for name, columns in tables.items()}

    def cells(release, columns):
        values = release.collect().sort(columns)["answer"]
        return np.reshape(values.to_numpy(), workload.shape(columns))

    with tempfile.TemporaryDirectory() as folder:
        context = dp.Context.from_file(declare(workload, Path(folder)))
        queries = {name: context.sql(text) for name, text in texts.items()}
        equal = set(weights.values()) == {1}
        batch = context.batch(queries, rho=float(RHO), weights=None if equal else weights)

        def report():
            released = batch.release(fresh=True)
            return (
                [cells(released[name], columns) for name, columns in tables.items()],
                [cells(released[name], pair[:1]) for name, pair in means.items()],
            )

        yield BATCH, report
