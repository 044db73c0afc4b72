"""Whether a query's outcome depends on which rows reach its expression.

`make fuzz` runs this file, which tries random expressions until its time is up.
"""

import argparse
import random
import re
import sys
import time
import warnings
from collections import Counter
from datetime import date, datetime

import polars as pl
from engine_support import Engine
from engines.fuzz.grammar import INF, LEVELS, NAN, POLARS, SQL, Writer, table

import reticent as dp

SCOPE = {"pl": pl, "LEVELS": LEVELS, "inf": INF, "nan": NAN, "date": date, "datetime": datetime}

# In each query, `kept` is true of no row, of one or of all, and `it` is the expression.
PLACES = {
    "filter": lambda rows, kept, it: rows.filter(kept).select(n=it.dp.count()),
    "later filter": lambda rows, kept, it: rows.filter(kept).filter(it.is_null()).select(dp.len()),
    "branch": lambda rows, kept, it: rows.select(n=pl.when(kept).then(it.is_null()).dp.count()),
    "distinct": lambda rows, kept, it: rows.filter(kept).select(n=it.dp.n_unique()),
    "key": lambda rows, kept, it: rows.filter(kept).group_by(k=it).agg(dp.len()),
    "truncation": lambda rows, kept, it: (
        rows.filter(kept).truncate_num_groups(1, by=it).select(dp.len())
    ),
    "person": lambda rows, kept, it: (
        rows.filter(kept).group_by("id").agg(m=it.max()).select(pl.col.m.dp.count())
    ),
    "join": lambda rows, kept, it: rows.join(
        rows.filter(kept).select("id"), on="id", how="semi"
    ).select(n=it.dp.count()),
}
SQL_PLACES = {
    "where": "SELECT COUNT({it}) FROM data WHERE {kept}",
    "and": "SELECT COUNT(*) FROM data WHERE {kept} AND ({it}) IS NULL",
    "case": "SELECT COUNT(CASE WHEN {kept} THEN ({it}) IS NULL END) FROM data",
    "group": "SELECT {it} AS k, COUNT(*) FROM data WHERE {kept} GROUP BY 1",
}
BY_PERSON = ("truncation", "person", "join")


def outcome(release, left):
    """What an analyst sees, but for noisy values, and whether it was charged."""
    before = left()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            seen = "answered", str(release())
        except dp.ReticentError as error:
            seen = "refused", str(error)
        except (Exception, pl.exceptions.PanicException) as error:
            seen = "crashed", repr(error)
    said = {str(each.message) for each in caught if each.category is not DeprecationWarning}
    return *seen, left() != before, sorted(said)


def outcomes(data, front_end, source, place, ranges):
    """The outcome where the rows with an id in each range are kept."""
    if front_end == "session":
        session = dp.Session.from_dataframe(dp.PureDPBudget(9), "data", data, dp.AddOneRow())

        def evaluate(kept):
            rows = dp.QueryBuilder("data").filter(kept).filter(f"({source}) IS NULL")
            return session.evaluate(rows.count(), dp.PureDPBudget(1)).columns

        return [
            outcome(lambda k=kept: evaluate(k), lambda: session.remaining_privacy_budget)
            for kept in (_between(low, high) for low, high in ranges)
        ]
    unit = dp.unit_of(contributions=1, identifier="id" if place in BY_PERSON else None)
    context = dp.Context.compositor(data, unit, dp.loss_of(epsilon=1000, delta=0.9))

    def query(low, high):
        if front_end == "sql":
            text = SQL_PLACES[place].format(it=source, kept=_between(low, high))
            return context.sql(text, epsilon=50, delta=0.1)
        rows = context.query(epsilon=50, delta=0.1)
        rows = rows.truncate_per_group(1) if place in BY_PERSON else rows
        return PLACES[place](rows, pl.col.id.is_between(low, high), _built(source))

    return [
        outcome(lambda r=each: query(*r).release().collect().schema, context.remaining_privacy_loss)
        for each in ranges
    ]


def _between(low, high):
    """Always of one length, since a message may quote it with a position."""
    return f"id BETWEEN {low:02} AND {high:02}"


def _built(source):
    class Columns(dict):
        def __missing__(self, name):
            return pl.col(name)

    try:
        return eval(source, {}, Columns(SCOPE))
    except Exception as error:
        raise dp.ReticentError(f"Polars itself cannot build it: {error}") from None


def examine(seed, engine=None):
    """Give "answered" or "refused", or else fail with all that is needed to see why."""
    rng = random.Random(seed)
    front_end = rng.choice(["polars", "polars", "polars", "sql", "sql", "session"])
    writer = Writer(rng, POLARS if front_end == "polars" else SQL)
    source, rows = writer.expression(), table(rng, writer.texts)
    place = rng.choice(list(PLACES if front_end == "polars" else SQL_PLACES))
    if engine:
        rows = engine.load(rows.drop("levels").cast({"e": pl.String, "nothing": pl.Boolean}))
    one = rng.randrange(48)
    found = outcomes(
        rows, front_end, source, place, [(98, 99), (one, one), (one // 2, 24), (0, 47)]
    )
    kind, _, charged, _ = found[0]
    same = all(_but_digits(each) == _but_digits(found[0]) for each in found)
    if not same or (kind, charged) not in (("answered", True), ("refused", False)):
        seen = "\n".join(dict.fromkeys(f"{each!s:.400}" for each in found))
        raise AssertionError(f"seed {seed}, {front_end}, {place}: {source:.600}\n{seen}")
    return kind


def _but_digits(seen):
    """A message may quote part of the range of ids."""
    return re.sub("[0-9]", "0", str(seen))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", choices=["polars", "duckdb", "spark"])
    parser.add_argument("minutes", type=float)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    given = parser.parse_args()
    engines = (
        [None] if given.engine == "polars" else [Engine(given.engine, s) for s in ("usual", "odd")]
    )
    tally, seed, end = Counter(), given.seed, time.monotonic() + 60 * given.minutes
    while time.monotonic() < end:
        try:
            tally[examine(seed, engines[seed % len(engines)])] += 1
        except AssertionError as failure:
            tally["failed"] += 1
            print(failure, flush=True)
        seed += 1
    print(f"Seeds {given.seed} to {seed - 1} on {given.engine}: {dict(tally)}")
    sys.exit(bool(tally["failed"]))


if __name__ == "__main__":
    main()
