"""Every statistic under every way of limiting people, beside plain Polars, with the worst first.

The kind of keys, their number, the types and the skew are dealt in turn, so that each value of
each meets each statistic and each limit.
"""

import itertools
import json
import math
import sys
from dataclasses import astuple, dataclass
from functools import cache

import numpy as np
import polars as pl
from common import CACHE, in_process, peak_megabytes, peer, seconds, table

import reticent as dp

ROWS, REPEATS, LEAST_SECONDS = 10_000_000, 2, 1
"""A quick query is repeated until it has taken that long, since its time varies more."""
X, Y, W, BOUNDS = pl.col.value, pl.col.other, pl.col.weight, (0, 100)
WEIGHTED = {"weights": "weight", "weight_bounds": (0, 3)}
DECILES = [i / 10 for i in range(1, 10)]
# For each: ours, and the same in plain Polars.
STATISTICS = {
    "count": ([dp.len()], [pl.len()]),
    "count + sum": ([dp.len(), X.dp.sum(BOUNDS)], [pl.len(), X.sum()]),
    "count + sum + mean": (
        [dp.len(), X.dp.sum(BOUNDS), X.dp.mean(BOUNDS)],
        [pl.len(), X.sum().alias("sum"), X.mean()],
    ),
    'mean, "auto" bounds': ([X.dp.mean("auto")], [X.mean()]),
    "variance": ([X.dp.var(BOUNDS)], [X.var()]),
    "weighted mean": ([X.dp.mean(BOUNDS, **WEIGHTED)], [(X * W).sum() / W.sum()]),
    "ratio": ([dp.ratio("value", "other", (BOUNDS, BOUNDS))], [X.sum() / Y.sum()]),
    "covariance": ([dp.cov("value", "other", (BOUNDS, BOUNDS))], [pl.cov(X, Y)]),
    "correlation": ([dp.corr("value", "other", (BOUNDS, BOUNDS))], [pl.corr(X, Y)]),
    "distinct count": ([pl.col.code.dp.n_unique()], [pl.col.code.n_unique()]),
    "median": ([X.dp.median(bounds=BOUNDS)], [X.median()]),
    "median of candidates": ([X.dp.median(range(100))], [X.median()]),
    "weighted median": ([X.dp.median(bounds=BOUNDS, **WEIGHTED)], [X.median(), W.sum()]),
    "nine deciles": (
        [X.dp.quantile(q, bounds=BOUNDS).alias(str(q)) for q in DECILES],
        [X.quantile(q).alias(str(q)) for q in DECILES],
    ),
    "distribution": (
        [X.dp.cdf([20, 40, 60, 80])],
        [(x >= X).mean().alias(str(x)) for x in (20, 40, 60, 80)],
    ),
}
ADDITIVE = list(STATISTICS)[:7]
IN_OPENDP = *ADDITIVE[:3], "distinct count", "median of candidates"
LIMITS = "rows", "replaced rows", "truncated", "one total each", "clipped"


@dataclass(frozen=True)
class Cell:
    statistic: str
    limit: str
    keys: str = "listed"
    groups: int = 100
    text: bool = False
    skewed: bool = False

    @property
    def by(self):
        name = {100: "group", 100_000: "place"}[self.groups] + " text" * self.text
        return [] if self.keys == "no" else [name]

    @property
    def person(self):
        return "person" + " skewed" * self.skewed + " text" * self.text

    @property
    def listed(self):
        numbers = pl.int_range(self.groups, eager=True)
        return pl.DataFrame({self.by[0]: as_text(numbers, "key") if self.text else numbers})

    def __str__(self):
        keys = "no keys" if self.keys == "no" else f"{self.groups:,} {self.keys} keys"
        people = ", skewed" * (self.skewed and "rows" not in self.limit)
        return f"{self.statistic}; {self.limit}; {keys}{', text' * self.text}{people}"


NAMED = [
    Cell("count + sum", "clipped"),
    Cell('mean, "auto" bounds', "rows"),
    Cell("median of candidates", "rows"),
    Cell("count + sum + mean", "rows"),
    Cell("count + sum", "truncated"),
    Cell("count", "truncated", "unknown"),
]


def cells():
    """Only sums can be clipped, and a distribution needs its keys listed."""
    shapes = [
        ("listed", 100),
        ("unknown", 100),
        ("no", 100),
        ("listed", 100_000),
        ("unknown", 100_000),
    ]
    found = list(NAMED)
    for (i, statistic), (j, limit) in itertools.product(enumerate(STATISTICS), enumerate(LIMITS)):
        keys, groups = shapes[(i + j) % 5]
        if limit != "clipped" or statistic in ADDITIVE:
            keys = "listed" if statistic == "distribution" and keys == "unknown" else keys
            found.append(
                Cell(statistic, limit, keys, groups, (i // 2 + j) % 2 == 1, (i + j // 2) % 2 == 1)
            )
    return list(dict.fromkeys(found))


def as_text(numbers, word):
    return word + "-" + numbers.cast(pl.String)


def generated(rows):
    """People have ten rows each on average. Where they are skewed, 1% have about a third."""
    folder, random = CACHE / f"matrix-{rows}", np.random.default_rng(0)
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        for part in range(2):
            size, people = rows // 2, rows // 10
            sizes = {"person": people, "group": 100, "place": 100_000, "code": 1000}
            columns = {name: random.integers(0, most, size) for name, most in sizes.items()}
            columns["person skewed"] = (random.random(size) ** 4 * people).astype(np.int64)
            columns |= {name: random.uniform(0, 100, size) for name in ("value", "other")}
            found = pl.DataFrame({**columns, "weight": random.uniform(0, 3, size)})
            words = {"person": "person", "person skewed": "person", "group": "key", "place": "key"}
            texts = {f"{name} text": as_text(found[name], word) for name, word in words.items()}
            found.with_columns(**texts).write_parquet(folder / f"{part}.parquet")
        (folder / "_SUCCESS").touch()
    return str(folder / "*.parquet")


@cache
def opened(cell, path):
    """Opening a file checks all of its text once, which is no part of a query's time."""
    unit = {"changes": 1} if cell.limit == "replaced rows" else {"contributions": 1}
    unit |= {} if "rows" in cell.limit else {"identifier": cell.person}
    return dp.Context.compositor(dp.scan(path), dp.unit_of(**unit), dp.loss_of(100, 1e-5))


def private(cell, path):
    query = opened(cell, path).query(epsilon=1, delta=1e-7 * (cell.keys == "unknown"))
    if cell.limit == "clipped":
        query = query.clip_per_person()
    elif cell.limit == "truncated":
        query = query.truncate_num_groups(5, by=cell.by) if cell.by else query
        query = query.truncate_per_group(2, by=cell.by)
    elif cell.limit == "one total each":
        query = query.group_by(cell.person, *cell.by).agg(totals_of(cell))
        query = query.truncate_num_groups(5, by=cell.by) if cell.by else query
    ours = STATISTICS[cell.statistic][0]
    query = query.group_by(cell.by).agg(ours) if cell.by else query.select(ours)
    return (query.with_keys(cell.listed) if cell.keys == "listed" else query).release().collect()


def totals_of(cell):
    read = {name for each in STATISTICS[cell.statistic][1] for name in each.meta.root_names()}
    return [pl.col(name).sum() for name in sorted(read)] or [pl.len().alias("rows")]


def plain(cell, path):
    """With people, it adds up each one's rows in each group, and takes the statistic of those."""
    rows, theirs = pl.scan_parquet(path), STATISTICS[cell.statistic][1]
    if "rows" not in cell.limit:
        rows = rows.group_by(cell.person, *cell.by).agg(totals_of(cell))
    return rows.group_by(cell.by).agg(theirs) if cell.by else rows.select(theirs)


def measure(cell, rows):
    """Our time, that of plain Polars on its faster engine, our peak, and our time on a tenth."""
    path, tenth = generated(rows), generated(rows // 10)
    opened(cell, path)
    small = min(seconds(lambda: private(cell, tenth)) for _ in range(REPEATS))
    times, peak = [], None
    while len(times) < REPEATS or sum(each["ours"] for each in times) < LEAST_SECONDS:
        ours = seconds(lambda: private(cell, path))
        peak, query = peak or peak_megabytes(), plain(cell, path)
        engines = ["streaming", "in-memory"]
        if times:
            engines = [min(engines, key=lambda name: times[0][name])]
        found = {x: seconds(lambda x=x, query=query: query.collect(engine=x)) for x in engines}
        times.append({"ours": ours, **found})
    ours = min(each.pop("ours") for each in times)
    return ours, min(x for each in times for x in each.values()), peak, small


def run(chosen, rows=ROWS):
    generated(rows), generated(rows // 10)
    return {x: in_process(sys.executable, __file__, json.dumps(astuple(x)), rows) for x in chosen}


def lines(found):
    return [
        (
            str(cell),
            f"{ours:.2f} s",
            f"{theirs:.2f} s",
            f"{ours / theirs:.2f}",
            f"{peak:,.0f} MB",
            f"{ours / small:.1f}",
        )
        for cell, (ours, theirs, peak, small) in found
    ]


def show():
    found = run(cells())
    header = "query", "Reticent", "plain Polars", "ratio", "peak memory", "growth from a tenth"
    table(header, lines(sorted(found.items(), key=lambda item: -item[1][0] / item[1][1])))
    table(header, lines((cell, found[cell]) for cell in NAMED))
    ratios = [ours / theirs for ours, theirs, _, _ in found.values()]
    mean = math.exp(np.mean(np.log(ratios)))
    print(f"Over {len(ratios)} queries, the geometric mean of the ratios is {mean:.2f}.\n")
    show_beside_opendp(found)


def show_beside_opendp(found):
    """OpenDP has no clipping, weights, spreads or private bounds in its Polars queries."""
    python, rows = peer("opendp-polars", "opendp[polars]"), []
    for cell, (ours, *_) in found.items():
        shape = json.dumps([*astuple(cell), cell.by, cell.person])
        if cell.statistic not in IN_OPENDP or cell.limit == "clipped":
            continue
        if theirs := in_process(python, "matrix_opendp.py", shape, generated(ROWS)):
            rows.append((theirs / ours, str(cell), f"{ours:.2f} s", f"{theirs:.1f} s"))
    listed = [(*row, f"{ratio:.1f}") for ratio, *row in sorted(rows)]
    table(("query", "Reticent", "OpenDP", "times as fast"), listed)


if __name__ == "__main__":
    print(json.dumps(measure(Cell(*json.loads(sys.argv[1])), int(sys.argv[2]))))
