"""The functions of Polars' .dt namespace, with pl.date, pl.datetime and pl.duration."""

import re
from functools import reduce

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import CLOCK_PARTS, DATE_PARTS, TIME_UNITS, Call, Expr, Literal
from reticent.core.plan.types import DATE, DURATION, INT, DataType, Kind
from reticent.frontends.polars_adapter.constants import read_type, read_zone
from reticent.frontends.polars_adapter.tree import (
    Function,
    Invocation,
    call,
    direct,
    items,
    unknown_form,
    unsupported,
)

_MONTHS = {"y": 12, "q": 3, "mo": 1}
_DAYS = {"w": 7, "d": 1}
_LENGTHS = {unit: length for unit, length in TIME_UNITS.items() if length}
_TERM = re.compile(r"([0-9]{1,18})(mo|ms|us|[yqwdhms])")
_TOTALS = {
    "Days": "d",
    "Hours": "h",
    "Minutes": "m",
    "Seconds": "s",
    "Milliseconds": "ms",
    "Microseconds": "us",
}


def check_ambiguous(use: Invocation, index: int) -> None:
    """An ambiguous local time gives null, so refuse a request for anything else."""
    rule = use.constant(index, "rule for ambiguous times")
    if rule not in ("raise", "null"):
        raise unsupported(f"ambiguous={rule!r}", "Leave it out: ambiguous times become null.")


def _period(use: Invocation) -> list[tuple[int, str]]:
    """Read a period such as "1mo" or "-2h30m" as signed counts of units."""
    text = str(use.constant(1, "period"))
    body = text.removeprefix("-")
    if not body or _TERM.sub("", body):
        raise InvalidInputError(
            f"{use.name} cannot read the period {text!r}.\n"
            'Write a number and one of y, q, mo, w, d, h, m, s, ms or us, as in "1mo".'
        )
    sign = 1 if body == text else -1
    return [(sign * int(count), unit) for count, unit in _TERM.findall(body)]


def _in_units(terms: list[tuple[int, str]], sizes: dict[str, int]) -> int:
    return sum(count * sizes.get(unit, 0) for count, unit in terms)


def _truncate(use: Invocation) -> Expr:
    terms = _period(use)
    units = {unit for _, unit in terms}
    if units <= set(_MONTHS):
        period = _in_units(terms, _MONTHS), "mo"
    elif len(terms) == 1:
        period = terms[0]
    elif units.isdisjoint([*_MONTHS, "w"]):
        period = _in_units(terms, _LENGTHS), "us"
    else:
        raise unsupported("dt.truncate by months or weeks mixed with other units", "Use one unit.")
    return Call("truncate", (use.args[0],), period)


def _offset_by(use: Invocation) -> Expr:
    terms, x = _period(use), use.args[0]
    calendar = _in_units(terms, _MONTHS), _in_units(terms, _DAYS)
    clock = _in_units([term for term in terms if term[1] not in _DAYS], _LENGTHS)
    moved = Call("add_calendar", (x,), calendar) if any(calendar) else x
    return call("add", moved, Literal(clock, DURATION)) if clock else moved


def _total(name: str, microseconds: int) -> Function:
    def build(use: Invocation) -> Expr:
        (fractional,) = use.fields("fractional")
        if fractional:
            return call("divide", *use.args, Literal(microseconds, DURATION))
        return Call("whole_units", tuple(use.args), (microseconds,))

    return Function(name, build, has_options=True)


def _datetime(use: Invocation) -> Expr:
    zone = read_type({"Datetime": use.fields("time_unit", "time_zone")}).zone
    check_ambiguous(use, 7)
    local = call("make_datetime", *use.args[:7])
    return local if zone is None else Call("from_local", (local,), (zone,))


def _duration(use: Invocation) -> Expr:
    read_type({"Duration": use.options})
    zero = Literal(0, INT)
    *counts, nanoseconds = use.args
    if nanoseconds != zero:
        raise unsupported("pl.duration(nanoseconds=...)", "Use microseconds.")
    terms = [
        call("multiply", Literal(length, DURATION), count)
        for count, length in zip(counts, _LENGTHS.values(), strict=True)
        if count != zero
    ]
    return reduce(lambda x, y: call("add", x, y), terms) if terms else Literal(0, DURATION)


def _replace_time_zone(use: Invocation) -> Expr:
    target, non_existent = items(use.name, use.options, 2)
    if non_existent not in ("Raise", "Null"):
        raise unknown_form(use.name)
    check_ambiguous(use, 1)
    x, zone = use.args[0], read_zone(target)
    return call("to_local", x) if zone is None else Call("from_local", (x,), (zone,))


def _convert_time_zone(use: Invocation) -> Expr:
    return Call("cast", tuple(use.args), (DataType(Kind.DATETIME, zone=read_zone(use.options)),))


def _tag_of(part: str) -> str:
    return "WeekDay" if part == "weekday" else part.title().replace("_", "")


FUNCTIONS: dict[str, Function] = {
    **{_tag_of(part): direct(f"dt.{part}", "date_part", part) for part in DATE_PARTS + CLOCK_PARTS},
    **{
        f"Total{word}": _total(f"dt.total_{word.lower()}", _LENGTHS[unit])
        for word, unit in _TOTALS.items()
    },
    "Date": Function("dt.date", lambda use: Call("cast", (call("to_local", *use.args),), (DATE,))),
    "Truncate": Function("dt.truncate", _truncate, (2,)),
    "OffsetBy": Function("dt.offset_by", _offset_by, (2,)),
    "DatetimeFunction": Function("pl.datetime", _datetime, (8,), has_options=True),
    "Duration": Function("pl.duration", _duration, (8,), has_options=True),
    "ReplaceTimeZone": Function("dt.replace_time_zone", _replace_time_zone, (2,), has_options=True),
    "ConvertTimeZone": Function("dt.convert_time_zone", _convert_time_zone, has_options=True),
}
