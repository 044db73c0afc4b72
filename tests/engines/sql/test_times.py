"""Calendars, formats and time zones in SQL give the answers of the Polars engine."""

import random
from datetime import date
from itertools import product

import polars as pl
import pytest
from engines.polars.expressions.harness import NAMES, collect, frame
from engines.sql.expression_harness import ENGINES, differences, typed
from engines.sql.random_text import near_dates, share_of

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import CLOCK_PARTS, DATE_PARTS, DAY, RANGES
from reticent.core.plan.types import Kind
from reticent.engines.polars import expressions as reference
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.expressions import lower

s, i, j, d, t, w = map(pl.col, "sijdtw")
MIN, MAX = RANGES[Kind.INT]
FIRST, LAST = RANGES[Kind.DATETIME]
ENDS = [None, FIRST, FIRST + DAY, -1, 0, LAST - DAY, LAST]
LAYOUTS = [
    *("%F", "%Y%m%d", "%D", "%Y%j", "%b%Y", "%e %b %Y", "%A, %B %-d %Y", "%a %F %I:%M %p"),
    *("%FT%T%.f", "%F %T%.3f%#z", "%Y%m%d%H%M%S%6f", "%F %T%z", "%d.%m.%Y %H%%é"),
]
SPELLED = [
    *(None, "", "202011", "2021-02-29", "2020-02-29", "+0002020-1-2", "+" + "9" * 30 + "-01-01"),
    *(
        "0000-12-31",
        " May2020",
        "1/2/69",
        "1/2/70",
        "2020366",
        "2021366",
        "1 ſep 2020",
        "2020-01-02\n",
    ),
    *("0000-12-31 23:59:00-0100", "+10000-01-01 00:00:00+0100", "9999-12-31T23:59:60"),
    *(f"2020-01-02 03:04:60{end}" for end in ["Z", "+01", "+01:", "\u221201 :30", "+24:00"]),
    *("FRI 2020-01-03 12:00 am", "fri 2020-01-03 0:00 am", "1960-01-02T03:04:05.99999999999"),
]


def moments(values):
    days = [None if value is None else value // DAY for value in values]
    return frame(i=values, j=days).with_columns(t=i.cast(pl.Datetime("us")), d=j.cast(pl.Date))


@pytest.mark.parametrize("engine", ENGINES)
def test_parts_periods_and_steps_of_the_calendar(engine):
    rng = random.Random(1)
    years = [(date(y, 1, 1) - date(1970, 1, 1)).days for y in (2, 1583, 1900, 2000, 2021, 2027)]
    edges = [(year + day) * DAY - 1 for year in years for day in [*range(-3, 5), 31, 59, 60]]
    rows = moments(ENDS + edges + [rng.randint(FIRST, LAST) for _ in range(300)])
    exprs = [getattr(t.dt, part)() for part in DATE_PARTS + CLOCK_PARTS]
    exprs += [getattr(d.dt, part)() for part in DATE_PARTS]
    periods = ["1mo", "1q", "7mo", "10y", "10000y", "1w", "3w", "1d", "36600d", "5h", "7m", "3ms"]
    exprs += [t.dt.truncate(period) for period in periods] + [d.dt.truncate("1mo")]
    steps = ["1mo", "-13mo", "10000y", "-10000y", "-1d", "3660000d", "-1y1d"]
    exprs += [t.dt.offset_by(step) for step in steps]
    assert not differences(engine, exprs, rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_any_integers_make_a_datetime_or_null(engine):
    values = [None, MIN, -1, 0, 1, 2, 12, 13, 23, 24, 29, 31, 32, 59, 60, 366, 2020, 9999, 10**4]
    first, second = zip(*product([*values, 10**6, 2**32 + 1, MAX], repeat=2), strict=True)
    exprs = [pl.date(i, j, 29), pl.date(i, 2, j), pl.date(2021, i, j)]
    exprs += [pl.datetime(9999, 12, 31, i, j), pl.datetime(1, 1, 1, 0, 0, i, j)]
    exprs += [w.dt.total_days(), w.dt.total_seconds(), w.dt.total_microseconds()]
    rows = frame(i=first, j=second).with_columns(w=i.cast(pl.Duration("us")))
    assert not differences(engine, exprs, rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_formats_accept_what_polars_accepts(engine):
    layouts = share_of(engine, LAYOUTS)
    rows = frame(s=SPELLED + [text for layout in layouts for text in near_dates(1, layout, 60)])
    exprs = [s.str.to_datetime(layout) for layout in layouts]
    parsed = collect(rows, [reference.lower(typed(expr)[0], NAMES) for expr in exprs])
    assert min(parsed.count().row(0)) >= 10
    assert not differences(engine, exprs, rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_zones_agree_around_changes_of_the_clocks(engine):
    zones = ["UTC", "Etc/GMT+5", "America/New_York", "Australia/Lord_Howe", "Pacific/Apia"]
    days = [date(1883, 11, 18), date(2011, 12, 30), date(2021, 3, 14), date(2021, 11, 7)]
    days += [date(2021, 4, 3), date(2021, 10, 2), date(2099, 11, 1), date(2500, 1, 1)]
    starts = [(day - date(1970, 1, 1)).days * DAY for day in days]
    near = [start + k * DAY // 48 - e for start in starts for k in range(-9, 60) for e in (0, 1)]
    rng = random.Random(2)
    spread = [rng.randint(-50_000 * DAY, 60_000 * DAY) for _ in range(300)]
    instant = t.dt.replace_time_zone("UTC")
    exprs = [t.dt.replace_time_zone(zone) for zone in zones]
    exprs += [instant.dt.convert_time_zone(zone).dt.replace_time_zone(None) for zone in zones]
    exprs += [instant.dt.convert_time_zone("Africa/Casablanca").dt.truncate("1d")]
    assert not differences(engine, exprs, moments(ENDS + near + spread))


@pytest.mark.parametrize("dialect", [SPARK, DUCKDB])
@pytest.mark.parametrize(
    ("layout", "part"),
    [
        ("-%F", "a separator at its start"),
        ("%F %y", "two codes for the year"),
        ("%F %j", "two codes for the month"),
        ("%F %T%.f.", "a point after an optional fraction"),
        ("%F" + "x" * 70, "levels of nesting"),
    ],
)
def test_a_refused_format_is_named(dialect, layout, part):
    with pytest.raises(InvalidInputError, match=f"{part}, cannot run on {dialect.title}"):
        lower(typed(s.str.to_datetime(layout))[0], NAMES, dialect)
