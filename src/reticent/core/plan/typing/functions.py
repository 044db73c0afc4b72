"""Typing rules for arithmetic, for text, and for calendars, clocks and time zones."""

import math
import re

import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.expressions import CLOCK_PARTS, DATE_PARTS, DAY, RANGES, TIME_UNITS, Option
from reticent.core.plan.types import BOOL, DATETIME, DURATION, FLOAT, INT, STRING, DataType, Kind
from reticent.core.plan.typing.operands import (
    UTC_DATETIME,
    Rule,
    Typed,
    as_integer,
    as_text,
    bounded_option,
    call,
    checked_literal,
    checked_type,
    convert,
    expect,
    mismatch,
    on_first_day,
    option,
    unify,
    wrong_type,
)

_MOMENTS = (Kind.DATE, Kind.DATETIME)
_TIMES = (*_MOMENTS, Kind.DURATION)


def _as_float(op: str, x: Typed) -> Typed:
    return expect(op, x, FLOAT, "a number", Kind.BOOL, Kind.INT)


def _as_number(op: str, x: Typed) -> Typed:
    return x if x.kind is Kind.FLOAT else expect(op, x, INT, "a number", Kind.BOOL)


def _on_numbers(op: str, args: list[Typed]) -> Typed:
    if op == "divide" or any(arg.kind is Kind.FLOAT for arg in args):
        return call(op, [_as_float(op, arg) for arg in args], FLOAT)
    return call(op, [_as_number(op, arg) for arg in args], INT)


def _arithmetic(op: str, args: list[Typed]) -> Typed:
    x, y = args
    if op == "add" and (x.dtype.is_text or y.dtype.is_text):
        if not all(arg.dtype.is_text or arg.kind is Kind.NULL for arg in args):
            raise mismatch(op, x, y)
        return call("concat", [convert(arg, STRING) for arg in args], STRING, "", False)
    if op == "subtract" and x.kind is y.kind is Kind.TIME:
        x, y = on_first_day(x), on_first_day(y)
    if op in ("add", "multiply") and y.kind in _TIMES and x.kind not in _MOMENTS:
        x, y = y, x
    if x.kind in _TIMES:
        return _on_times(op, x, y)
    return _on_numbers(op, args)


def _on_times(op: str, x: Typed, y: Typed) -> Typed:
    """Arithmetic on times is arithmetic on their microseconds."""
    if op in ("add", "subtract") and y.kind in (Kind.DURATION, Kind.NULL):
        fine = DATETIME if x.kind is Kind.DATE else x.dtype
        return convert(convert(_on_microseconds(op, x, y), fine), x.dtype)
    if op == "subtract" and x.kind in _MOMENTS and y.kind in _MOMENTS:
        return convert(_on_microseconds(op, *unify(op, [x, y])[0]), DURATION)
    if op == "divide" and x.kind is y.kind is Kind.DURATION:
        return _on_microseconds(op, x, y)
    if op in ("multiply", "divide") and x.kind is Kind.DURATION and y.dtype.is_numeric:
        exact = "floor_divide" if op == "divide" and y.kind is Kind.INT else op
        return convert(convert(_on_microseconds(exact, x, y), INT), DURATION)
    if op in ("add", "subtract") and y.dtype.is_numeric:
        raise InvalidInputError(
            f'"{op}" cannot combine {x} with {y}.\n'
            "Give the number a unit, as in pl.duration(days=...) or timedelta(days=...)."
        )
    raise mismatch(op, x, y)


def _on_microseconds(op: str, *args: Typed) -> Typed:
    fine = [convert(arg, DATETIME) if arg.kind is Kind.DATE else arg for arg in args]
    return _on_numbers(op, [arg if arg.dtype.is_numeric else convert(arg, INT) for arg in fine])


def _abs(op: str, args: list[Typed]) -> Typed:
    if args[0].kind is Kind.DURATION:
        return convert(_on_microseconds(op, *args), DURATION)
    return _on_numbers(op, args)


def _to_whole(op: str, args: list[Typed], *options: Option) -> Typed:
    x = _as_number(op, args[0])
    return x if x.kind is Kind.INT else call(op, [x], FLOAT, *options)


def _round(op: str, args: list[Typed], decimals: Option, half_even: Option) -> Typed:
    decimals = bounded_option(op, "decimals", decimals, 0, 300)
    return _to_whole(op, args, decimals, option(op, "mode", half_even, bool))


def _on_float(op: str, args: list[Typed]) -> Typed:
    return call(op, [_as_float(op, args[0])], BOOL if op.startswith("is_") else FLOAT)


def _log(op: str, args: list[Typed], base: Option) -> Typed:
    if not isinstance(base, int | float) or not 0 < base < math.inf or base == 1:
        raise InvalidInputError(
            f"The base of a logarithm must be a positive constant other than 1, not {base!r}."
        )
    return call(op, [_as_float(op, args[0])], FLOAT, float(base))


def _within(op: str, args: list[Typed], low: Option, high: Option) -> Typed:
    least, most = RANGES[Kind.INT]
    low = bounded_option(op, "lower bound", low, least, most)
    high = bounded_option(op, "upper bound", high, low, most)
    return call(op, [as_integer(op, args[0])], INT, low, high)


def _pattern(op: str, pattern: Option, is_regex: Option) -> str:
    """Compile a pattern now, on a constant, so that no row can be the first to need it."""
    text = option(op, "pattern", pattern, str)
    regex = text if option(op, "kind of pattern", is_regex, bool) else pl.escape_regex(text)
    try:
        pl.Series([""]).str.contains(regex)
    except pl.exceptions.PolarsError as error:
        reason = next((line for line in str(error).splitlines() if line.startswith("error:")), "")
        raise InvalidInputError(
            f"{text[:200]!r} is not a usable regular expression. {reason}\n"
            "Correct it, or pass literal=True to match the text as it stands."
        ) from None
    return text


def _plain(result: DataType) -> Rule:
    return lambda op, args: call(op, [as_text(op, arg) for arg in args], result)


def _concat(op: str, args: list[Typed], separator: Option, skip_nulls: Option) -> Typed:
    options = option(op, "separator", separator, str), option(op, "null rule", skip_nulls, bool)
    return call(op, [convert(arg, STRING) for arg in args], STRING, *options)


def _contains(op: str, args: list[Typed], pattern: Option, is_regex: Option) -> Typed:
    return call(op, [as_text(op, args[0])], BOOL, _pattern(op, pattern, is_regex), is_regex)


def _part(op: str, args: list[Typed]) -> Typed:
    return call(op, [as_text(op, args[0]), *(as_integer(op, arg) for arg in args[1:])], STRING)


def _strip(op: str, args: list[Typed], characters: Option, start: Option, end: Option) -> Typed:
    if characters is not None:
        option(op, "characters", characters, str)
    sides = option(op, "start", start, bool), option(op, "end", end, bool)
    return call(op, [as_text(op, args[0])], STRING, characters, *sides)


def _replace_text(
    op: str, args: list[Typed], pattern: Option, is_regex: Option, new: Option, every: Option
) -> Typed:
    replacement = option(op, "replacement", new, str), option(op, "extent", every, bool)
    x = as_text(op, args[0])
    return call(op, [x], STRING, _pattern(op, pattern, is_regex), is_regex, *replacement)


def _extract(op: str, args: list[Typed], pattern: Option, group: Option) -> Typed:
    group = bounded_option(op, "group", group, 0, 1000)
    return call(op, [as_text(op, args[0])], STRING, _pattern(op, pattern, True), group)


def _split(op: str, args: list[Typed], separator: Option) -> Typed:
    result = DataType(Kind.LIST, item=STRING)
    return call(op, [as_text(op, args[0])], result, option(op, "separator", separator, str))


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
    is_clock = part in CLOCK_PARTS and args[0].kind is Kind.TIME
    x = on_first_day(args[0]) if is_clock else _local(str(part), args[0])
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
    **dict.fromkeys(("add", "subtract", "multiply", "divide"), _arithmetic),
    **dict.fromkeys(("floor_divide", "modulo", "power", "sign"), _on_numbers),
    **dict.fromkeys(("exp", "log1p", "is_nan", "is_finite"), _on_float),
    **dict.fromkeys(("floor", "ceil"), _to_whole),
    "abs": _abs,
    "round": _round,
    "log": _log,
    "within": _within,
    **dict.fromkeys(("starts_with", "ends_with"), _plain(BOOL)),
    **dict.fromkeys(("lowercase", "uppercase"), _plain(STRING)),
    **dict.fromkeys(("slice", "head", "tail"), _part),
    "length": _plain(INT),
    "concat": _concat,
    "contains": _contains,
    "strip": _strip,
    "replace_text": _replace_text,
    "extract": _extract,
    "split": _split,
    "parse_datetime": _parse_datetime,
    "make_datetime": _make_datetime,
    "to_local": _to_local,
    "from_local": _from_local,
    "date_part": _date_part,
    "truncate": _truncate,
    "add_calendar": _add_calendar,
    "whole_units": _whole_units,
}
