"""What a stream of counts on the Adult table spends: with reuse, without it, and in OpenDP.

Usage: python stream.py [STREAMS [QUERIES]]
"""

import subprocess
import sys
import time

import numpy as np
import polars as pl
import tomli_w
from batches import in_new_folder
from common import HERE, peer, table
from matplotlib.figure import Figure
from synthetic import DATA, adult

import reticent as dp

STREAMS, QUERIES, MOST_CODES = 3, 1000, 16
ACCURACY, ALPHA, TOTAL_RHO = 20, 0.05, 100.0
IMAGE = HERE.parent / "docs" / "images" / "stream.png"
WAYS = {
    "exact repeats only, `keys=`": (False, False),
    "exact repeats only, `exhaustive`": (False, True),
    "reuse, `keys=`": (True, False),
    "reuse, `exhaustive`": (True, True),
}
GAUSSIAN = dp.loss_of(1, 1e-6, composition="gaussian")

# OpenDP's accuracy is the least error that is too large, and ours is the largest that is allowed.
PEER = """
import sys
import opendp.prelude as dp

dp.enable_features("contrib")
scale = dp.accuracy_to_discrete_gaussian_scale(float(sys.argv[1]) + 1, float(sys.argv[2]))
space = dp.vector_domain(dp.atom_domain(T="i64")), dp.symmetric_distance()
for size in map(int, sys.argv[3:]):
    counts = space >> dp.t.then_count_by_categories(
        list(range(size)), null_category=False, MO=dp.L2Distance[float]
    )
    print((counts >> dp.m.then_gaussian(scale)).map(1))
"""


def questions(sizes, seed, count):
    """A column to count by, and the values of 0, 1 or 2 others. Every choice is uniform."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        by, *filtered = rng.choice(list(sizes), 1 + rng.integers(3), replace=False).tolist()
        yield by, tuple((name, int(rng.integers(sizes[name]))) for name in sorted(filtered))


def sql(by, filters):
    where = " AND ".join(f'"{name}" = {value}' for name, value in filters)
    return f'SELECT "{by}", COUNT(*) AS n FROM adult {where and f"WHERE {where}"} GROUP BY "{by}"'


def open_adult(folder, rows, sizes, reuse, exhaustive):
    """The ledger is durable, so that exact repeats are free without reuse too."""
    keys = {name: list(range(size)) for name, size in sizes.items()}
    if not exhaustive:
        terms = {"adult": rows}, dp.unit_of(contributions=1), dp.loss_of(rho=TOTAL_RHO)
        place = {"ledger": folder / "adult.db", "dataset": "adult"}
        return dp.Context.compositor(*terms, keys=keys, reuse=reuse, **place)
    declaration = {
        "name": "adult",
        "source": "adult.parquet",
        "ledger": "adult.db",
        "reuse": reuse,
        "unit": {"contributions": 1},
        "budget": {"rho": TOTAL_RHO},
        "columns": {name: {"type": "int", "keys": keys[name], "exhaustive": True} for name in keys},
    }
    rows.write_parquet(folder / "adult.parquet")
    (folder / "adult.toml").write_text(tomli_w.dumps(declaration))
    return dp.Context.from_file(folder / "adult.toml")


def ask(folder, rows, sizes, stream, reuse, exhaustive):
    """A row for each query. Spending is read from the ledger."""
    context, found, seen = open_adult(folder, rows, sizes, reuse, exhaustive), [], set()
    for by, filters in stream:
        started = time.perf_counter()
        cells = context.sql(sql(by, filters), accuracy=ACCURACY).release().intervals(ALPHA)
        took = time.perf_counter() - started
        kept = rows.filter(True, *(pl.col(name) == value for name, value in filters))
        true = np.bincount(kept[by], minlength=sizes[by])[cells[by]]
        value, low, high = cells.select("n", "n_low", "n_high").to_numpy().T
        found.append(
            {
                "spent": context.ledger.budget()["rho_spent"][0],
                "seconds": took,
                "repeat": (by, filters) in seen,
                "widest": max((value - low).max(), (high - value).max()),
                "covered": ((low <= true) & (true <= high)).sum(),
                "cells": cells.height,
            }
        )
        seen.add((by, filters))
    return pl.DataFrame(found).with_columns(free=pl.col.spent.diff().fill_null(1) == 0)


def opendp_costs(sizes):
    """The rho of a count by each column. A filter does not change it."""
    python = peer("opendp-polars", "opendp[polars]")
    command = [python, "-c", PEER, *map(str, (ACCURACY, ALPHA, *sizes.values()))]
    return dict(zip(sizes, map(float, subprocess.check_output(command).split()), strict=True))


def draw(curves):
    """All of them, and beside that the foot of the same plot."""
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    lines = {
        "OpenDP": ("OpenDP", "#d55e00", "-"),
        "exact repeats only, `keys=`": ("exact repeats only", "#777777", "-"),
        "reuse, `keys=`": ("reuse, keys=", "#0072b2", "--"),
        "reuse, `exhaustive`": ("reuse, exhaustive", "#0072b2", "-"),
    }
    whole, foot = figure.subplots(1, 2)
    for axes, top in ((whole, "OpenDP"), (foot, "reuse, `keys=`")):
        for name, (label, colour, style) in lines.items():
            axes.plot([0, *curves[name]], style, color=colour, label=label)
        axes.set(xlim=(0, len(curves[top])), ylim=(0, 1.1 * curves[top][-1]), xlabel="queries")
        axes.spines[["top", "right"]].set_visible(False)
    whole.set_ylabel("rho spent, in units of one query")
    foot.set_title("the same, enlarged", fontsize=10)
    keys = whole.get_legend_handles_labels()
    figure.legend(*keys, loc="outside upper center", ncols=len(lines), frameon=False)
    figure.savefig(IMAGE, dpi=110)


def spread(values, form):
    return f"{np.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def show_streams(streams, count):
    rows, sizes = adult()
    sizes = {name: size for name, size in sizes.items() if size <= MOST_CODES}
    asked = [list(questions(sizes, seed, count)) for seed in range(streams)]
    costs, runs = opendp_costs(sizes), {name: [] for name in WAYS}
    for stream in asked:
        for name, way in WAYS.items():
            runs[name].append(in_new_folder(ask, rows, sizes, stream, *way))
            print(name, runs[name][-1]["spent"][-1], file=sys.stderr)
    plain = next(iter(WAYS))
    unit = runs[plain][0]["spent"][0]
    spent = {"OpenDP": np.cumsum([[costs[by] for by, _ in each] for each in asked], axis=1) / unit}
    spent |= {name: np.array([run["spent"] for run in runs[name]]) / unit for name in WAYS}
    prices, answers = [], []
    for name, curves in spent.items():
        free = [run["free"].sum() for run in runs.get(name, ())] or [0]
        ratios = curves[:, -1] / spent[plain][:, -1]
        figures = spread(curves[:, -1], ",.1f"), spread(ratios, ".3f"), spread(free, ".0f")
        prices.append((name, f"{curves[:, count // 10 - 1].mean():.1f}", *figures))
    for name, each in runs.items():
        new = [run.filter(~pl.col.repeat) for run in each]
        covered = [run["covered"].sum() / run["cells"].sum() for run in new]
        every = pl.concat(each)
        kinds = every, every.filter("free", ~pl.col.repeat), every.filter(~pl.col.free)
        times = (f"{x['seconds'].median() * 1000:.0f} ms" if x.height else "" for x in kinds)
        answers.append((name, f"{every['widest'].max():g}", spread(covered, ".1%"), *times))
    costs = f"cost of {count // 10:,}", f"cost of {count:,}", "over exact repeats only"
    table((f"{streams} streams", *costs, "free queries"), prices)
    times = "median query", "new and free", "paid"
    table((f"{streams} streams", "widest half-width", "coverage", *times), answers)
    print(f"One query costs rho = {unit:.6f}.\n")
    draw({name: curves.mean(axis=0) for name, curves in spent.items()})


def deviation(query):
    """As the query predicts it. For a norm that is yet to be chosen, it is in units of that."""
    family, scale = query.summarize().select("distribution", "scale").row(0)
    return scale * (2**0.5 if family == "Laplace" else 1)


def show_counts():
    """Each of 100 different counts is released, so that the total is seen to hold them."""
    rows, lines = adult()[0], []
    for name, total in (("adding epsilons", dp.loss_of(1, 1e-6)), ("gaussian", GAUSSIAN)):
        context, found = dp.Context.compositor(rows, dp.unit_of(contributions=1), total), []
        for code in range(100):
            query = context.query(share=0.01).filter(pl.col.fnlwgt == code).select(dp.len())
            found.append(deviation(query))
            query.release()
        lines.append((name, f"{max(found):.1f}"))
    table(("100 counts on (1, 1e-6)", "sd of each"), lines)


def second_sum(total, by, reuse):
    """The predicted sd of a per-person sum in norms, after one of the same rows by `g`."""
    rng, size = np.random.default_rng(0), 50_000
    sizes = {"id": 5000, "g": 13, "h": 13}
    columns = {name: rng.integers(0, count, size) for name, count in sizes.items()}
    rows = pl.DataFrame(columns | {"x": rng.lognormal(2, 1, size)})
    rows = rows.with_columns(pl.col("g", "h").cast(str).cast(pl.Enum(map(str, range(13)))))
    unit = dp.unit_of(contributions=1, identifier="id")
    context = dp.Context.compositor(rows, unit, total, reuse=reuse)

    def summed(column, name):
        grouped = context.query(share=0.1).clip_per_person().group_by(column)
        return grouped.agg(pl.col.x.dp.sum().alias(name))

    norm = summed("g", "first").release().chosen["first"]["norm"]
    second = summed(by, "second")
    is_remembered = second.summarize()["aggregate"][0] == "sum"
    return deviation(second) / (norm if is_remembered else 1)


def show_norms():
    lines = []
    for name, total in (("epsilon = 1", dp.loss_of(epsilon=1)), ("(1, 1e-6), gaussian", GAUSSIAN)):
        for by, words in (("g", "the same column"), ("h", "another column")):
            without, reusing = second_sum(total, by, False), second_sum(total, by, True)
            figures = f"{without:.2f}", f"{reusing:.2f}", f"{reusing / without:.3f}"
            lines.append((name, words, *figures))
    table(("total", "second sum by", "sd without reuse, in norms", "with reuse", "ratio"), lines)


def show(streams=STREAMS, count=QUERIES):
    if not (DATA / "adult.csv.gz").exists():
        sys.exit(f"The stream is asked of adult.csv.gz, in {DATA}.")
    show_streams(streams, count)
    show_counts()
    show_norms()


if __name__ == "__main__":
    show(*map(int, sys.argv[1:]))
