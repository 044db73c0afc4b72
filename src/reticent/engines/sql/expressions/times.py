"""Calendars, clocks and time zones, kept within the years 1 to 9999.

The Gregorian calendar works on counts of days, through dates, which no session setting affects.
"""

from bisect import bisect_right
from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from reticent.core.plan.expressions import DAY, RANGES, TIME_UNITS
from reticent.core.plan.types import Kind
from reticent.engines.sql.expressions import Rule, Site
from reticent.engines.sql.expressions.numbers import within
from reticent.engines.sql.trees import (
    Sql,
    add,
    between,
    case,
    cast,
    eq,
    fn,
    ge,
    multiply,
    number,
    remainder,
    subtract,
    word,
)

_FIRST_DAY = RANGES[Kind.DATE][0]
"""1 January of the year 1, a Monday."""

_FUNCTIONS = {"week": "WEEKOFYEAR", "ordinal_day": "DAYOFYEAR"}
_CLOCK_PARTS = {
    "hour": (DAY, 3_600_000_000),
    "minute": (3_600_000_000, 60_000_000),
    "second": (60_000_000, 1_000_000),
    "millisecond": (1_000_000, 1_000),
    "microsecond": (1_000_000, 1),
}
"""The period in which each is counted, and its own length."""


def checked(site: Site, moment: Sql) -> Sql:
    """A datetime, or null outside the years 1 to 9999."""
    return site.let(moment, lambda it: within(site, it, *RANGES[Kind.DATETIME]))


def days_of(site: Site, moment: Sql) -> Sql:
    """The day of a datetime. Counted from the year 1, it needs no rounding down."""
    since = subtract(moment, site.dialect.integer(_FIRST_DAY * DAY))
    return add(site.dialect.quotient(since, site.dialect.integer(DAY)), number(_FIRST_DAY))


def past_start(site: Site, moment: Sql, period: int, origin: int = 0) -> Sql:
    """How far a datetime is into its period, where one period starts at `origin`."""
    early = origin + (_FIRST_DAY * DAY - origin) // period * period
    return remainder(subtract(moment, site.dialect.integer(early)), site.dialect.integer(period))


def part_of(site: Site, days: Sql, part: str) -> Sql:
    """One of DATE_PARTS."""
    if part == "weekday":
        return add(remainder(subtract(days, number(_FIRST_DAY)), number(7)), number(1))
    if part == "iso_year":
        thursday = add(subtract(days, part_of(site, days, "weekday")), number(4))
        return part_of(site, thursday, "year")
    return cast(fn(_FUNCTIONS.get(part, part.upper()), site.dialect.date(days)), "BIGINT")


def month_start(site: Site, year: Sql, month: Sql) -> Sql:
    """The first day of a month from 1 to 12, in a year from 0 to 10000."""
    return site.dialect.days(fn("MAKE_DATE", cast(year, "INT"), cast(month, "INT"), number(1)))


def bounded(x: Sql, low: int, high: int) -> Sql:
    """Null outside the bounds, so that no later step can overflow."""
    return case((between(x, number(low), number(high)), x))


def day_from(site: Site, year: Sql, month: Sql | None, day: Sql) -> Sql:
    """The day that these name, if there is one. Without a month, it is a day of the year."""
    first = number(1) if month is None else bounded(month, 1, 12)
    start = month_start(site, bounded(year, 0, 10_000), first)
    days = add(start, subtract(bounded(day, 1, 366), number(1)))
    part = "ordinal_day" if month is None else "day"
    return site.let(days, lambda it: case((eq(part_of(site, it, part), day), it)))


def moment_from(site: Site, days: Sql, clock: Sequence[Sql]) -> Sql:
    """A datetime from its day, then its hour, minute, second and microsecond, all in range."""
    moment = days
    for field, scale in zip(clock, (24, 60, 60, 1_000_000), strict=True):
        moment = add(multiply(moment, site.dialect.integer(scale)), field)
    return moment


def _make_datetime(site: Site) -> Sql:
    year, month, day, *clock = site.args
    clock = [bounded(x, 0, top) for x, top in zip(clock, (23, 59, 59, 999_999), strict=True)]
    days = day_from(site, year, month, day)
    return checked(site, moment_from(site, days, clock))


def _date_part(site: Site) -> Sql:
    (part,) = site.options
    if part in _CLOCK_PARTS:
        period, unit = _CLOCK_PARTS[part]
        return site.dialect.quotient(past_start(site, site.x, period), site.dialect.integer(unit))
    return part_of(site, site.x if site.subject.kind is Kind.DATE else days_of(site, site.x), part)


def _truncate(site: Site) -> Sql:
    count, unit = site.options
    if (length := TIME_UNITS[unit]) is not None:
        origin = 4 * DAY if unit == "w" else 0
        return checked(site, subtract(site.x, past_start(site, site.x, count * length, origin)))
    days = days_of(site, site.x)
    year, month = part_of(site, days, "year"), part_of(site, days, "month")
    if count == 1:
        return multiply(month_start(site, year, month), site.dialect.integer(DAY))
    months = add(multiply(year, number(12)), subtract(month, number(1)))
    past = remainder(subtract(months, number(_early_period(count))), number(count))

    def start(first: Sql) -> Sql:
        year, month = site.dialect.quotient(first, number(12)), remainder(first, number(12))
        day = month_start(site, year, add(month, number(1)))
        return multiply(day, site.dialect.integer(DAY))

    return site.let(bounded(subtract(months, past), 12, 12 * 10_000), start)


def _early_period(count: int) -> int:
    """A month at or before the year 0 that starts a period. Polars' versions disagree on it."""
    start = pl.Series([0], dtype=pl.Date).dt.truncate(f"{count}mo")
    return -(-int(start.dt.year()[0] * 12 + start.dt.month()[0] - 1) % count)


def _add_calendar(site: Site) -> Sql:
    months, days = site.options
    moved = site.x
    if months:
        date = site.dialect.date(days_of(site, moved))
        day = site.dialect.days(site.dialect.plus_months(date, months))
        moved = add(multiply(day, site.dialect.integer(DAY)), past_start(site, moved, DAY))
    return checked(site, add(moved, site.dialect.integer(days * DAY)))


# Time zones are tables of offsets, which are read from Polars and written into the SQL.
# An engine's own rules come from another edition of the time zone database, and DuckDB's need
# an extension and follow the session's calendar.

_SECOND = 1_000_000
_START, _REPEATS = -62_091 * DAY, 47_482 * DAY
"""No clock changed before 1800. From 2100, any changes follow a yearly rule."""
_CYCLE = 146_097 * DAY
"""After 400 years, dates fall on the same weekdays again."""
_BUCKET = 365 * DAY // _SECOND
_NEVER = 20_000 * 365 * DAY // _SECOND
"""An offset that moves any datetime out of range, and so makes it null."""


class _Steps(NamedTuple):
    """In seconds: `offsets[i]` holds once `i` of the edges have been reached."""

    edges: Sequence[int]
    offsets: Sequence[int]


def to_local(site: Site) -> Sql:
    return _moved(site, _changes(site.subject.zone or "UTC"))


def _from_local(site: Site) -> Sql:
    """The instant of a clock time. It is null if the clocks skip or repeat that time."""
    instants, offsets = _changes(*site.options)
    edges, by_clock = [], [-offsets[0]]
    for instant, (before, after) in zip(instants, pairwise(offsets), strict=True):
        edges += sorted([instant + before, instant + after])
        by_clock += [_NEVER, -after]
    return _moved(site, _Steps(edges, by_clock))


def _offsets_at(seconds: pl.Series, zone: str) -> pl.Series:
    instants = (seconds * _SECOND).cast(pl.Datetime("us", "UTC"))
    clocks = instants.dt.convert_time_zone(zone).dt.replace_time_zone(None)
    return clocks.cast(pl.Int64) // _SECOND - seconds


@cache
def _changes(zone: str) -> _Steps:
    """Find the days on which the offset changes, then the second. No day has two changes."""
    day = DAY // _SECOND
    end = (_REPEATS + _CYCLE) // _SECOND + 2 * day
    days = pl.int_range(_START // _SECOND, end, day, eager=True)
    offsets = _offsets_at(days, zone)
    changed = offsets.diff().fill_null(0) != 0
    edges, after = days.filter(changed), offsets.filter(changed)
    for bit in reversed(range(day.bit_length())):
        earlier = edges - 2**bit
        edges = earlier.zip_with(_offsets_at(earlier, zone) == after, edges)
    return _Steps(edges.to_list(), [offsets[0], *after])


def _moved(site: Site, steps: _Steps) -> Sql:
    """The site's argument plus the offset that holds there."""
    dialect, x = site.dialect, site.x
    if not steps.edges:
        return checked(site, add(x, dialect.integer(steps.offsets[0] * _SECOND)))
    repeats = dialect.integer(_REPEATS)
    folded = add(repeats, past_start(site, x, _CYCLE, _REPEATS))
    moment = case((ge(x, repeats), folded), otherwise=x)
    first, last = steps.edges[0] - 1, steps.edges[-1]
    low, high = dialect.integer(first * _SECOND), dialect.integer(last * _SECOND)
    inside = fn("LEAST", fn("GREATEST", moment, low), high)
    seconds = dialect.quotient(subtract(inside, low), dialect.integer(_SECOND))
    edges = [edge - first for edge in steps.edges]
    index = site.let(seconds, lambda it: _edges_reached(site, it, edges))
    moved = add(x, multiply(_item(site, steps.offsets, index), dialect.integer(_SECOND)))
    # The tables are long however few nodes they have, so they are never repeated.
    return dialect.once([moved], lambda it: checked(site, it))


def _edges_reached(site: Site, seconds: Sql, edges: Sequence[int]) -> Sql:
    """Look up how many edges precede the year, and compare with the few that lie in it."""
    starts = range(0, edges[-1] + _BUCKET + 1, _BUCKET)
    passed = [bisect_right(edges, start - 1) for start in starts]
    bucket = site.dialect.quotient(seconds, number(_BUCKET))
    counts = [_item(site, passed, bucket)]
    for rank in range(max(after - before for before, after in pairwise(passed))):
        ranked = [edges[at + rank] if at + rank < len(edges) else _NEVER for at in passed]
        counts.append(cast(ge(seconds, _item(site, ranked, bucket)), "BIGINT"))
    return reduce(add, counts)


def _item(site: Site, values: Sequence[int], index: Sql) -> Sql:
    """The list is written as one text, which is far quicker to parse than many numbers."""
    texts = fn("SPLIT", word(",".join(map(str, values))), word(","))
    return site.dialect.item_at(cast(texts, site.dialect.list_type("BIGINT")), index)


RULES: dict[str, Rule] = {
    "make_datetime": _make_datetime,
    "date_part": _date_part,
    "truncate": _truncate,
    "add_calendar": _add_calendar,
    "to_local": to_local,
    "from_local": _from_local,
    "whole_units": lambda site: site.dialect.quotient(site.x, site.dialect.integer(*site.options)),
}
