"""Calendars, clocks and time zones, kept within the years 1 to 9999."""

import re

import polars as pl

from reticent.core.plan.expressions import DAY
from reticent.engines.polars.expressions.site import Rule, Site, in_range

_FIXED_WIDTH = re.compile(r"(%[YmdHMS]|[-/:.| T])*")
_FIXED_FRACTION = re.compile(r"(?:%T|:%S)%\.([369])f(?:$|%[#:]*z|[^%0-9])")
_FIELD_RANGES = ((1, 9999), (1, 12), (1, 31), (0, 23), (0, 59), (0, 59), (0, 999_999))


def _checked(site: Site, moment: pl.Expr) -> pl.Expr:
    return in_range(moment.cast(pl.Int64), site.result)


def _parse_datetime(site: Site) -> pl.Expr:
    """Polars' quick parser can read past the end of a short text, after a month's name.

    It gives way to the general parser on meeting %t, which matches any white space or none.
    """
    (layout,) = site.options
    if not _FIXED_WIDTH.fullmatch(layout):
        layout = f"%t{layout}"
    parsed = site.x.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    if fraction := _FIXED_FRACTION.search(layout):
        # Older Polars takes any number of digits there.
        digits = site.x.str.extract(r":\s*[0-9]+\.([0-9]+)").str.len_chars()
        parsed = pl.when(digits.is_null() | (digits == int(fraction[1]))).then(parsed)
    return _checked(site, parsed)


def _make_datetime(site: Site) -> pl.Expr:
    """Polars raises for a day that does not exist, so count on from the first of the month."""
    fields = list(zip(site.args, _FIELD_RANGES, strict=True))
    year, month, day, hour, minute, second, fraction = (x.clip(*span) for x, span in fields)
    days = pl.date(year, month, 1).cast(pl.Int64) + day - 1
    exists = days.cast(pl.Date).dt.day() == day
    count = days * DAY + ((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction
    valid = pl.all_horizontal(exists, *(x.is_between(*span) for x, span in fields))
    return pl.when(valid).then(count).cast(pl.Datetime("us"))


def _date_part(site: Site) -> pl.Expr:
    part: pl.Expr = getattr(site.x.dt, site.options[0])()
    return part.cast(pl.Int64)


def _truncate(site: Site) -> pl.Expr:
    count, unit = site.options
    return _checked(site, site.x.dt.truncate(f"{count}{unit}"))


def _add_calendar(site: Site) -> pl.Expr:
    months, days = site.options
    moved = site.x.dt.offset_by(f"{months}mo") if months else site.x
    return in_range(moved.cast(pl.Int64) + days * DAY, site.result)


def _from_local(site: Site) -> pl.Expr:
    (zone,) = site.options
    return _checked(site, site.x.dt.replace_time_zone(zone, ambiguous="null", non_existent="null"))


def _whole_units(site: Site) -> pl.Expr:
    unit: int = site.options[0]
    count = site.x.cast(pl.Int64)
    return pl.when(count < 0).then(count + (unit - 1)).otherwise(count) // unit


RULES: dict[str, Rule] = {
    "parse_datetime": _parse_datetime,
    "make_datetime": _make_datetime,
    "date_part": _date_part,
    "truncate": _truncate,
    "add_calendar": _add_calendar,
    "to_local": lambda site: _checked(site, site.x.dt.replace_time_zone(None)),
    "from_local": _from_local,
    "whole_units": _whole_units,
}
