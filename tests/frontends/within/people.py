"""Small tables of people, and a way to see the rows that a query has made of them."""

import math
import random
from datetime import date, datetime, time, timedelta

import polars as pl
from polars.testing import assert_frame_equal
from support import context

import reticent as dp
from reticent.frontends.frame import Hints

PERSON = dp.unit_of(contributions=1, identifier="id")


def visits():
    """No person has two rows at one time, so every order that ends in `t` is strict."""
    rng, rows = random.Random(3), []
    for person in range(12):
        for hour in rng.sample(range(900), rng.choice([1, 2, 3, 5, 9])):
            moment = datetime(2024, 1, 20) + timedelta(hours=hour)
            rows.append(
                {
                    "id": person,
                    "t": moment,
                    "day": moment.date(),
                    "g": rng.choice(["a", "b", "B", None]),
                    "n": rng.choice([1, 2, 2, 7, None]),
                    "x": rng.choice([0.5, -3.25, 10.0, 4.0, None]),
                    "tags": rng.choice([["p"], ["q", "p", None], [], None]),
                }
            )
    return pl.DataFrame(rng.sample(rows, len(rows)))


def hostile(seed, people):
    """Every type, with ties, copies of rows, and values that upset sums and sorts."""
    rng = random.Random(seed)
    cells = {
        "g": (pl.String, ["a", "A", "é", ""]),
        "n": (pl.Int64, [2**63 - 1, -(2**63), 1, 1]),
        "x": (pl.Float64, [math.nan, math.inf, -math.inf, -0.0, 0.0, 1e16, -1e16, 1.0, 0.1]),
        "b": (pl.Boolean, [True, False]),
        "day": (pl.Date, [date(1, 1, 1), date(9999, 12, 31)]),
        "t": (pl.Datetime("us"), [datetime(2024, 1, 1), datetime(1969, 1, 1)]),
    }
    rows = [
        {"id": person, **{name: rng.choice([*v, None]) for name, (_, v) in cells.items()}}
        for person in people
        for _ in range(rng.choice([1, 4, 12]))
    ]
    rows += rng.sample(rows, len(rows) // 3)
    schema = {"id": pl.Int64, **{name: dtype for name, (dtype, _) in cells.items()}}
    return pl.DataFrame(rng.sample(rows, len(rows)), schema)


ODD_COLUMNS = {
    "nothing": pl.lit(None),
    "clock": pl.when("b").then(time(1)),
    "span": pl.col.t - datetime(2000, 1, 1),
    "zoned": pl.col.t.dt.replace_time_zone("Asia/Tokyo"),
    "level": pl.col.g.cast(pl.Enum(["é", "a", "A", ""])),
    **{f"list of {n}": pl.concat_list(n, n) for n in ("g", "n", "x", "b", "day", "t")},
    "list of levels": pl.concat_list(pl.col.g.cast(pl.Enum(["é", "a", "A", ""]))),
    "list of nothing": pl.concat_list(pl.lit(None), pl.lit(None)),
    "record": pl.struct("g", "n"),
}


def opened(data, **hints):
    found = context(data, PERSON, dp.testing.unlimited())
    found._hints = Hints(**hints)
    return found


def rows_of(query):
    """Each distinct row, and how many there are of it."""
    names = [name for name, dtype in query.collect_schema().items() if not dtype.is_nested()]
    counted = query.truncate_per_group(10**4).group_by(names).agg(dp.len().alias("copies"))
    return counted.release().collect().filter(pl.col.copies > 0)


def assert_same_rows(ours, plain):
    """`ours` is from `rows_of`."""
    names = ours.columns[:-1]
    assert names == [name for name, dtype in plain.schema.items() if not dtype.is_nested()]
    sides = ours.select(pl.exclude("copies").repeat_by("copies")).explode(names), plain[names]
    assert_same_answer(*sides)


def assert_same_answer(*sides):
    numbers, words = pl.selectors.numeric(), pl.selectors.enum()
    ours, plain = (
        side.with_columns(numbers.cast(pl.Float64).round(7), words.cast(pl.String)).sort(pl.all())
        for side in sides
    )
    assert_frame_equal(ours, plain, check_dtypes=False)
