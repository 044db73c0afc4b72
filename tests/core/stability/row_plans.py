"""Random queries, and hostile neighbours that differ in a few rows."""

import math

import polars as pl

import reticent as dp
from reticent.frontends.reshaping import union

SCHEMA = {"g": pl.String, "h": pl.Int64, "x": pl.Float64, "n": pl.Int64}
CELLS = {
    "g": ["a", "b", None],
    "h": [0, 1, 2],
    "x": [None, math.nan, math.inf, -math.inf, -0.0, 0.0, 1e300, -3.0, 4.9999, 5.0, 7.5, 12.0],
    "n": [None, -(2**63), 2**63 - 1, -3, 0, 5, 12],
}
BOUNDS = [(0, 10), (-3, 12), (5, 10), (-9, -2), (0.1, 0.7), (1e15, 1e15 + 1), (-1e90, 1e90)]
STEPS = [
    lambda q: q.filter(pl.col.x > 0),
    lambda q: q.filter(pl.col.g == "a"),
    lambda q: q.drop_nulls("n"),
    lambda q: q.with_columns(x=pl.col.x / pl.col.n),
    lambda q: q.with_columns(h=pl.col.n % 3),
    lambda q: q.with_columns(h=pl.col.h // 2),
    lambda q: q.with_columns(g=pl.col.x.cast(pl.String)),
    lambda q: q.rename({"h": "n", "n": "h"}),
    lambda q: q.with_columns(m="h").unpivot(
        ["m", "n"], index=["h", "x"], variable_name="g", value_name="n"
    ),
    lambda q: q.with_columns(pl.col.x.cast(pl.String).str.split("").alias("g")).explode(
        "g", limit=2
    ),
    lambda q: q._on(union(q._frame, q.filter(pl.col.h > 0)._frame)),
]
UNITS = {
    "rows": (dp.unit_of(contributions=3), None),
    "bounds": (dp.unit_of(contributions=[dp.polars.Bound(["h"], 1, 3)]), None),
    "changes": (dp.unit_of(changes=3), None),
    "length": (dp.unit_of(contributions=3), [dp.polars.Margin(invariant="lengths")]),
    "lengths": (dp.unit_of(changes=3), [dp.polars.Margin(["h"], invariant="lengths")]),
}


def some_rows(rng, count):
    return [{name: rng.choice(cells) for name, cells in CELLS.items()} for _ in range(count)]


def neighbours(rng, unit):
    others = some_rows(rng, rng.choice([0, 6]))
    person, replacement = (rng.choice([some_rows(rng, 3), some_rows(rng, 1) * 3]) for _ in "12")
    if unit == "bounds":
        person = [{**row, "h": h} for h, row in enumerate(person)]
    if unit == "lengths":
        replacement = [{**new, "h": old["h"]} for old, new in zip(person, replacement, strict=True)]
    return others + person, others + (replacement if unit not in ("rows", "bounds") else [])


def random_query(rng):
    steps = rng.sample(STEPS, rng.randrange(3))
    by = rng.choice([[], ["g"], ["h"], ["g", "h"], ["x"], [pl.col.x > 5]])
    values, bounds = pl.col(rng.choice("xn")).dp, rng.choice(BOUNDS)
    menu = [dp.len(), values.count(), values.null_count(), values.n_unique()]
    menu += [values.sum(bounds), values.mean(bounds), values.var(bounds), values.mean("auto")]
    menu += [values.quantile(rng.choice([0.1, 0.5, 1]), [-3, 0, 5, 12])]
    wanted = [s.alias(f"s{i}") for i, s in enumerate(rng.sample(menu, rng.randrange(1, 4)))]

    def build(query):
        for step in steps:
            query = step(query)
        return query.group_by(by).agg(wanted)

    return build
