"""Typing rules for calendars, clocks and time zones."""

import re

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.expressions import CLOCK_PARTS, DATE_PARTS, DAY, TIME_UNITS, Option
from reticent.core.plan.types import DATETIME, DURATION, INT, STRING, DataType, Kind
from reticent.core.plan.typing.operands import (
    UTC_DATETIME,
    Rule,
    Typed,
    as_text,
    bounded_option,
    call,
    checked_literal,
    checked_type,
    convert,
    expect,
    option,
    wrong_type,
)

_MOST_MONTHS = 12 * 10_000
_MOST_DAYS = 366 * 10_000

_SHORTHANDS = {"%F": "%Y-%m-%d", "%D": "%m/%d/%y", "%T": "%H:%M:%S", "%R": "%H:%M"}
_DIRECTIVE = re.compile(r"%[-.:#369]*.?", re.DOTALL)
_FIELDS = {
    "year": "%Y %y",
    "month": "%m %-m %b %B %h %j",
    "day": "%d %-d %e %j",
    "hour": "%H %-H %I %-I",
    "minute": "%M",
    "second": "%S",
    "fraction": "%.f %3f %6f %9f %.3f %.6f %.9f",
    "offset": "%z %:z %#z",
    "other": "%a %A %p %%",
}


def _parse_datetime(op: str, args: list[Typed], layout: Option) -> Typed:
    written = option(op, "format", layout, str)
    layout = _DIRECTIVE.sub(lambda found: _SHORTHANDS.get(found[0], found[0]), written)
    fields = _fields_of(layout)
    x = as_text(op, args[0])
    # Parsers disagree about absent fields, so they are written into the text.
    absent = [("%m", "01")] if "month" not in fields else []
    absent += [("%d", "01")] if "day" not in fields else []
    absent += [("%M", "00")] if "hour" in fields and "minute" not in fields else []
    if absent:
        layout += "".join(f"|{directive}" for directive, _ in absent)
        filler = checked_literal("".join(f"|{text}" for _, text in absent), STRING)
        x = call("concat", [x, filler], STRING, "", False)
    return call(op, [x], UTC_DATETIME if "offset" in fields else DATETIME, layout)


def _fields_of(layout: str) -> set[str]:
    """The fields that a format reads, once it is known to name a moment."""
    used = set(_DIRECTIVE.findall(layout))
    allowed = dict.fromkeys(" ".join([*_FIELDS.values(), *_SHORTHANDS]).split())
    if unknown := used - set(allowed):
        raise InvalidInputError(
            f"The date format {layout!r} has {quoted(sorted(unknown))}, which is not supported.\n"
            f"Use {' '.join(allowed)}."
        )
    fields = {field for field, directives in _FIELDS.items() if used & set(directives.split())}
    needs = {"minute": "hour", "second": "minute", "fraction": "second", "offset": "hour"}
    for needed in ["year", *(needs[field] for field in needs if field in fields)]:
        if needed not in fields:
            raise InvalidInputError(
                f"The date format {layout!r} has no {needed}.\nAdd {_FIELDS[needed].split()[0]}."
            )
    if bool(used & {"%I", "%-I"}) != ("%p" in used):
        raise InvalidInputError(f"The date format {layout!r} needs both %I and %p, or neither.")
    return fields


def _make_datetime(op: str, args: list[Typed]) -> Typed:
    whole = [expect(op, arg, INT, "an integer", Kind.FLOAT) for arg in args]
    return call(op, whole, DATETIME)


def _local(op: str, x: Typed) -> Typed:
    """A date as it is, and a datetime as its zone's clocks show it."""
    if x.kind not in (Kind.DATE, Kind.DATETIME):
        fix = "Parse text first with .str.to_date(format)." if x.dtype.is_text else ""
        raise wrong_type(op, "a date or a datetime", x, fix)
    return call("to_local", [x], DATETIME) if x.dtype.zone else x


def _to_local(op: str, args: list[Typed]) -> Typed:
    return convert(_local(op, args[0]), DATETIME)


def _from_local(op: str, args: list[Typed], zone: Option) -> Typed:
    result = checked_type(DataType(Kind.DATETIME, zone=option(op, "time zone", zone, str)))
    return call(op, [_to_local(op, args)], result, zone)


def _date_part(op: str, args: list[Typed], part: Option) -> Typed:
    if part not in (*DATE_PARTS, *CLOCK_PARTS):
        raise InvalidInputError(
            f"{part!r} is not a part of a date.\nUse one of {quoted(DATE_PARTS + CLOCK_PARTS)}."
        )
    x = _local(str(part), args[0])
    if part in CLOCK_PARTS and x.kind is Kind.DATE:
        raise wrong_type(str(part), "a datetime", x)
    return call(op, [x], INT, part)


def _on_calendar(op: str, x: Typed, *options: Option) -> Typed:
    """Apply an operator to the local datetime, and return to the type of `x`."""
    moved = call(op, [_to_local(op, [x])], DATETIME, *options)
    if x.dtype.zone:
        return call("from_local", [moved], x.dtype, x.dtype.zone)
    return convert(moved, x.dtype)


def _truncate(op: str, args: list[Typed], count: Option, unit: Option) -> Typed:
    if unit not in TIME_UNITS:
        raise InvalidInputError(f"{unit!r} is not a unit of time.\nUse {quoted(TIME_UNITS)}.")
    length = TIME_UNITS[unit]
    most = _MOST_MONTHS if length is None else 100 * 366 * DAY // length
    return _on_calendar(op, args[0], bounded_option(op, "period", count, 1, most), unit)


def _add_calendar(op: str, args: list[Typed], months: Option, days: Option) -> Typed:
    months = bounded_option(op, "months", months, -_MOST_MONTHS, _MOST_MONTHS)
    days = bounded_option(op, "days", days, -_MOST_DAYS, _MOST_DAYS)
    return _on_calendar(op, args[0], months, days)


def _whole_units(op: str, args: list[Typed], microseconds: Option) -> Typed:
    unit = bounded_option(op, "unit", microseconds, 1, _MOST_DAYS * DAY)
    return call(op, [expect("dt.total_*", args[0], DURATION, "a duration")], INT, unit)


RULES: dict[str, Rule] = {
    "parse_datetime": _parse_datetime,
    "make_datetime": _make_datetime,
    "to_local": _to_local,
    "from_local": _from_local,
    "date_part": _date_part,
    "truncate": _truncate,
    "add_calendar": _add_calendar,
    "whole_units": _whole_units,
}
