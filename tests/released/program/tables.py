"""Made-up tables. They never change, since the frozen plans hold their types and public rows."""

import datetime

import polars as pl

ROW = pl.int_range(600)
MOMENT = datetime.datetime(2024, 2, 29, 12, 30)
LEVEL = pl.Enum(["low", "high"])
WARDS = pl.DataFrame({"ward": ["A", "B", "C"], "floor": [1, 1, 2], "beds": [400, 500, 600]})


def cycle(values, dtype=None):
    return pl.lit(pl.Series(values, dtype=dtype)).gather(ROW % len(values))


def visits(edition):
    """Four rows for each person. A ledger refuses one table under two names, hence editions."""
    return pl.select(
        id=ROW // 4,
        ward=cycle(["A", "B", "C"]),
        wave=ROW % 2 + 1,
        x=ROW % 16 / 4 + edition / 1024,
    )


def members():
    return pl.select(id=ROW, age=ROW % 60 + 18, home=cycle(["A", "B"]))


def typed():
    """A column of every type."""
    return pl.select(
        n=ROW % 2,
        small=cycle([1, None], pl.UInt8),
        x=cycle([0.5, float("nan")]),
        single=cycle([1.5, 2.5], pl.Float32),
        money=cycle([1, 2]).cast(pl.Decimal(10, 2)),
        flag=cycle([True, False]),
        text=cycle(["é'-1", None]),
        category=cycle(["a", "b"], pl.Categorical),
        level=cycle(["high", "low"], LEVEL),
        day=cycle([MOMENT.date(), None]),
        time=cycle([MOMENT, None]),
        zoned=cycle([MOMENT, None]).dt.replace_time_zone("Europe/Paris"),
        span=cycle([datetime.timedelta(hours=36), None]),
        nothing=pl.lit(None),
        items=cycle([["a", "b"], []]),
        blob=cycle([b"a", b"b"]),
    )
