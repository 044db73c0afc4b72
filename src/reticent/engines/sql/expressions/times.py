"""Calendars, clocks and time zones, kept within the years 1 to 9999."""

import polars as pl

from reticent.core.plan.expressions import DAY, TIME_UNITS
from reticent.core.plan.types import Kind
from reticent.engines.sql.expressions import calendars, formats, zones
from reticent.engines.sql.expressions.calendars import (
    bounded,
    checked,
    days_of,
    part_of,
    past_start,
)
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import Sql, add, multiply, number, remainder, subtract

_CLOCK_PARTS = {
    "hour": (DAY, 3_600_000_000),
    "minute": (3_600_000_000, 60_000_000),
    "second": (60_000_000, 1_000_000),
    "millisecond": (1_000_000, 1_000),
    "microsecond": (1_000_000, 1),
}
"""The period in which each is counted, and its own length."""


def _make_datetime(site: Site) -> Sql:
    year, month, day, *clock = site.args
    clock = [bounded(x, 0, top) for x, top in zip(clock, (23, 59, 59, 999_999), strict=True)]
    days = calendars.day_from(site, year, month, day)
    return checked(site, calendars.moment_from(site, days, clock))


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
        return multiply(calendars.month_start(site, year, month), site.dialect.integer(DAY))
    months = add(multiply(year, number(12)), subtract(month, number(1)))
    past = remainder(subtract(months, number(_early_period(count))), number(count))

    def start(first: Sql) -> Sql:
        year, month = site.dialect.quotient(first, number(12)), remainder(first, number(12))
        day = calendars.month_start(site, year, add(month, number(1)))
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
        day = calendars.plus_months(site, days_of(site, moved), months)
        moved = add(multiply(day, site.dialect.integer(DAY)), past_start(site, moved, DAY))
    return checked(site, add(moved, site.dialect.integer(days * DAY)))


RULES: dict[str, Rule] = {
    "parse_datetime": lambda site: formats.parse_datetime(site, *site.options),
    "make_datetime": _make_datetime,
    "date_part": _date_part,
    "truncate": _truncate,
    "add_calendar": _add_calendar,
    "to_local": lambda site: zones.to_local(site, site.subject.zone or "UTC"),
    "from_local": lambda site: zones.from_local(site, *site.options),
    "whole_units": lambda site: site.dialect.quotient(site.x, site.dialect.integer(*site.options)),
}
