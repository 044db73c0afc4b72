"""Random plans over people with many rows, and pairs of tables that differ in one person."""

import math
import random

import polars as pl

import reticent as dp
from reticent.frontends import reshaping
from reticent.frontends import steps as maps
from reticent.frontends.steps import DropExcess, DropNonUnique

SCHEMA = {"id": pl.Int64, "g": pl.String, "h": pl.Int64, "x": pl.Float64}
CELLS = {
    "g": ["a", "b", "c", None],
    "h": [0, 1, 2, None],
    "x": [None, math.nan, math.inf, -0.0, 0.0, 1e16, -1e16, 1.0, -3.0, 10.0],
}
PUBLIC = pl.DataFrame({"h": [0, 0, 0, 1, None], "p": [1, 2, 2, 1, 0]})
UNIQUE = pl.DataFrame({"h": [0, 1], "p": [2, 2]})
G, H, X, ID = pl.col.g, pl.col.h, pl.col.x, pl.col.id


class Chance(random.Random):
    """With a large `slack`, no limit that would draw a sample is reached."""

    slack = 1


def back_to_four_columns(query, rng):
    """Let columns from the right of a join stand in for those from the left."""
    names = query.collect_schema().names()
    options = {n: [c for c in (n, f"{n}_right") if c in names] for n in SCHEMA}
    options["h"] += ["p"] * ("p" in names)
    return query.select(pl.col(rng.choice(found)).alias(n) for n, found in options.items())


def truncation(query, rng):
    by = rng.choice([["g"], ["h"], ["g", "h"], ["x"], [H // 2]])
    if rng.random() < 0.4:
        most, keep = rng.choice([1, 2]), rng.choice(["sample", "last"])
        return query.truncate_num_groups(most * (rng.slack if keep == "sample" else 1), by, keep)
    keep = rng.choice(["sample", dp.polars.SortBy("x", descending=True)])
    return query.truncate_per_group(rng.choice([1, 2]) * rng.slack, rng.choice([by, None]), keep)


def within_a_person(query, rng):
    by, order = rng.choice([["id"], ["id", "g"]]), rng.choice(["x", "h", "g"])
    place = pl.int_range(1, pl.len() + 1).over(by, order_by=order)
    made = rng.choice(
        [
            {"x": X.cum_sum(), "g": G.shift()},
            {"x": X.mean(), "g": G.max()},
            {"x": X.rolling_min(2), "h": H.first()},
            {"h": H.rank("dense"), "g": G.forward_fill()},
        ]
    )
    menu = [
        lambda: query.with_columns(**{n: x.over(by, order_by=order) for n, x in made.items()}),
        lambda: query.with_columns(h=place).filter(rng.choice([H == 2, H < 3, H <= 1, H > 1])),
        lambda: query.sort(order).unique(by, keep=rng.choice(["first", "last", "none"])),
        lambda: query.sort(order).group_by("id", "g").agg(X.var(), H.last()),
    ]
    return rng.choice(menu)()


def with_more_rows(query, rng):
    letters = pl.concat_str(G, pl.lit("bc")).str.split("")
    copies = query.unpivot(["h", "x"], index=["id", "g"], value_name="x")
    menu = [
        lambda: copies.with_columns(h=X.cast(pl.Int64), g=pl.col.variable),
        lambda: query.with_columns(g=letters).explode("g", limit=rng.choice([1, 2, None])),
        lambda: query._on(reshaping.union(query._frame, query.filter(H > 0)._frame)),
    ]
    return rng.choice(menu)()


def step(opened, query, rng, depth):
    def other():
        return plan(opened, opened.query(table=rng.choice("ab")), rng, depth + 1)

    def doubled(frame):
        made, types = [{"p": 1}, {"p": 1}, {"p": 2}], {"p": frame.schema["h"]}
        return query._on(maps.flat_map(frame, lambda _: made, types, True, 2, grouping))

    grouping = rng.random() < 0.5
    how = rng.choice(["inner", "inner", "left", "semi", "anti"])
    strategies = [DropExcess(rng.slack), DropExcess(2 * rng.slack), DropNonUnique()]
    row_wise = [
        lambda: query.filter(rng.choice([X > 0, G != "a", H.is_not_null()])),
        lambda: query.with_columns(g=rng.choice([X.cast(pl.String), H.cast(pl.String)])),
        lambda: query.with_columns(h=rng.choice([H // 2, X.cast(pl.Int64) % 3, ID])),
        lambda: query.with_columns(id=rng.choice([H, ID % 2, ID])),
        lambda: query.group_by("id", "g", "h").agg(rng.choice([X.sum(), X.mean(), X.max()])),
        lambda: query.group_by("id", "g").agg(X.sum(), h=pl.len()),
        lambda: query.join(rng.choice([PUBLIC, UNIQUE]), "h", how, nulls_equal=True),
        lambda: doubled(query._frame),
    ]
    joins = [
        lambda: query.join(other(), rng.choice([["id"], ["id", "g"]]), how, nulls_equal=True),
        lambda: query.truncate_per_group(2 * rng.slack).join(
            other().truncate_per_group(rng.slack), "h", truncation=rng.choices(strategies, k=2)
        ),
    ]
    menu = [*row_wise, *[lambda: truncation(query, rng)] * 6, *joins * (0 if depth else 2)]
    menu += [lambda: within_a_person(query, rng)] * 3 + [lambda: with_more_rows(query, rng)] * 2
    return back_to_four_columns(rng.choice(menu)(), rng)


def plan(opened, query, rng, depth=0):
    for _ in range(rng.randrange(1, 3 if depth else 5)):
        query = step(opened, query, rng, depth)
    return query


def random_query(opened, measure, seed, slack=1):
    rng = Chance(seed)
    rng.slack = slack
    query = plan(opened, opened.query(table="a", **{measure: 1}, delta=1e-6), rng)
    menu = [dp.len(), ID.dp.n_unique(), X.dp.sum((-3, 10)), X.dp.mean((0, 10)), X.dp.var((0, 1))]
    by = rng.choice([[], ["g"], ["h"], ["g", "h"], [H // 2]])
    listed = str(by) == "['g']" and rng.random() < 0.5
    # One row of each person is drawn by position, which only an ordered table can pair.
    if rng.random() < 0.3 and (query._frame.facts.stability.ordered or listed or not by):
        query, menu = query.clip_per_person(), [*menu, X.dp.sum()]
    else:
        menu += [X.dp.n_unique(), X.dp.median([0, 1, 10]), X.dp.sum("auto")]
    wanted = [s.alias(f"s{i}") for i, s in enumerate(rng.sample(menu, 2))]
    query = query.group_by(by).agg(wanted)
    query = query.with_keys({"g": ["a", None]}) if listed else query
    query.summarize()
    return query


def random_rows(rng, people, most):
    def one():
        return {name: rng.choice(cells) for name, cells in CELLS.items()}

    rows = [{"id": person, **one()} for person in people for _ in range(rng.randrange(most))]
    return rows + rows[:2]


def neighbours(rng, identifiers):
    without = {name: random_rows(rng, [None, 0, 1, 4], 6) for name in "ab"}
    added = {name: random_rows(rng, [2, 3][:identifiers], 25) for name in "ab"}
    pair = [without, {name: added[name] + rows for name, rows in without.items()}]
    return [{n: pl.DataFrame(rows, schema=SCHEMA) for n, rows in t.items()} for t in pair]
