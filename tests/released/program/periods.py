"""Periods, running totals, and queries of several aggregates."""

from datetime import date

import polars as pl
from released.program import tables
from released.program.cases import add
from released.program.sql import add_selects

import reticent as dp

FIRST = date(2024, 1, 1)


def daily(office):
    rows = tables.visits(7).with_columns(on=FIRST + pl.duration(days=pl.col.wave))
    unit = dp.unit_of(identifier="id", per="day")
    return office.open("daily", rows, unit, partitions=dp.Partitions("on", every="day"))


def counted(context):
    return context.query(epsilon=1, delta=1e-7).truncate_per_group(2)


add("periods: by day", lambda x: counted(daily(x)).group_by("on").agg(dp.len()).release())
add("periods: all", lambda x: counted(daily(x)).select(dp.len()).release())
add(
    "periods: a running total",
    lambda x: counted(daily(x)).select(dp.len()).running_total(by="on", horizon=9).release(),
)
add(
    "a running total at once",
    lambda x: (
        x.rows.query(epsilon=1, delta=1e-7)
        .select(pl.col.x.dp.sum((0, 4)))
        .running_total(by="wave", horizon=3, start=1)
        .release()
    ),
)
add(
    "a distribution function",
    lambda x: x.rows.query(epsilon=1).select(pl.col.x.dp.cdf([1, 2.5])).release(),
)
add_selects(
    "rows",
    {
        "two aggregates": "SELECT COUNT(*) AS n FROM rows WHERE x > 1.25"
        " UNION ALL SELECT COUNT(x) FROM rows"
    },
)
