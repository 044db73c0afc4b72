"""Functions that are composed of other operators give Polars' values, on every engine."""

import re
from datetime import UTC, date, datetime, time, timedelta

import polars as pl
import pytest
from engines.polars.expressions.harness import SCHEMA, comparable, frame, parse, run
from engines.polars.expressions.test_like_polars import ROWS
from engines.polars.expressions.test_row_independence import hostile_rows
from engines.sql.expression_harness import ENGINES, differences

from reticent.frontends.polars_adapter import translate

pytestmark = pytest.mark.thorough

LISTED = r"""
    d.dt.strftime("%F %D %y %j %e %-d/%-m") ; z.dt.strftime("%A %a %B %b %h, %T %R %r %%")
    t.dt.strftime("%G-W%V-%u %U %W %w Q%q") ; t.dt.strftime("%I %l %k %p %P %3f%.6f")
    d.dt.to_string() ; t.dt.to_string() ; t.dt.time().dt.strftime("%H:%M") ; t.dt.month_start()
    d.dt.month_start() ; t.dt.month_end() ; z.dt.month_start() ; z.dt.month_end()
    d.dt.days_in_month() ; z.dt.is_leap_year() ; t.dt.round("1h") ; t.dt.round("1d")
    t.dt.round("1w") ; t.dt.round("1m30s") ; t.dt.epoch("s") ; d.dt.epoch("d")
    z.dt.timestamp("ms") ; d.dt.timestamp() ; t.dt.timestamp("ns") ; pl.from_epoch(i)
    d.dt.is_business_day()
    d.dt.is_business_day(week_mask=[True] * 7, holidays=[date(2020, 2, 29)])
    z.dt.is_business_day() ; t.dt.time().is_between(time(1), time(13)) ; z.cast(pl.Time)
    pl.max_horizontal(t.dt.time(), time(3)) ; u.str.slice(11, 5).str.to_time("%H:%M", strict=False)
    i.cast(pl.String).str.zfill(3) ; s.str.pad_start(4, "é") ; s.str.pad_end(3)
    s.str.count_matches("a|b") ; s.str.count_matches(".", literal=True)
    s.str.contains_any(["b.", "1"]) ; pl.format("é{}-{}", s, i)
    s.str.contains_any(["A,", "é"], ascii_case_insensitive=True) ; x.cbrt() ; x.radians()
    x.degrees() ; x.is_close(y) ; x.is_close(i, abs_tol=1) ; (x * inf).is_close(inf) ; x.truncate(1)
    x.truncate() ; d.dt.replace(day=1) ; t.dt.replace(month=1, minute=0)
    z.dt.replace(year=2024, hour=12) ; pl.business_day_count(date(2000, 1, 1), d)
    pl.business_day_count(d, date(2001, 1, 3), holidays=[date(2000, 5, 1), date(2000, 5, 6)])
"""
SOURCES = [
    source.strip()
    for line in LISTED.strip().splitlines()
    for source in line.split(" ; ")
    if hasattr(pl.Expr, "truncate") or "x.truncate" not in source
]


def same_as_polars(source, rows):
    (column,) = rows.select(parse(source))
    assert translate(parse(source), SCHEMA)[0][0] == column.name
    expected = comparable(column)
    close = [pytest.approx(x, rel=1e-14) if isinstance(x, float) else x for x in expected]
    assert comparable(run(source, rows)) == close


@pytest.mark.parametrize("source", SOURCES)
def test_values(source):
    same_as_polars(source, ROWS)


@pytest.mark.parametrize("source", [each for each in SOURCES if re.match(r"[dtz]\.|pl.bus", each)])
def test_every_day_of_eight_years(source):
    days = [date(1997, 1, 1) + timedelta(n) for n in range(8 * 366)]
    moments = [datetime(1997, 1, 1) + timedelta(n, 1_801 * n) for n in range(len(days))]
    evenings = [datetime.combine(day, time(23), UTC) for day in days]
    same_as_polars(source, frame(d=days, t=moments, z=evenings))


@pytest.mark.parametrize("engine", ENGINES)
def test_engines_agree_on_hostile_rows(engine):
    # Each copy of a zone's table of changes takes Spark seconds to compile.
    sources = [x for x in SOURCES if not (engine.startswith("spark") and x.startswith("z.dt."))]
    assert not differences(engine, sources, hostile_rows(seed=3, count=100))
