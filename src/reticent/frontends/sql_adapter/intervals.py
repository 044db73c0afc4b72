"""Intervals, and arithmetic on dates and timestamps."""

import re
from collections.abc import Iterator
from fractions import Fraction

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import DAY
from reticent.core.plan.types import DATE, DURATION, INT, Kind
from reticent.core.plan.typing.operands import Typed, checked_literal
from reticent.frontends.sql_adapter.conversions import (
    apply,
    as_timestamp,
    cast,
    comparable,
    negative,
)
from reticent.frontends.sql_adapter.site import Conventions, set_args

# Months and days vary in length, so an interval is months, days and microseconds.
_UNITS = {
    "YEAR": (12, 0, 0),
    "QUARTER": (3, 0, 0),
    "MONTH": (1, 0, 0),
    "WEEK": (0, 7, 0),
    "DAY": (0, 1, 0),
    "HOUR": (0, 0, 3_600_000_000),
    "MINUTE": (0, 0, 60_000_000),
    "SECOND": (0, 0, 1_000_000),
    "MILLISECOND": (0, 0, 1_000),
    "MICROSECOND": (0, 0, 1),
}
_TERM = re.compile(rf"\s*([-+]?[0-9]{{1,18}}(?:\.[0-9]{{1,6}})?)\s+({'|'.join(_UNITS)})S?\b")


def is_interval(node: exp.Expression) -> bool:
    """Whether a node is an interval literal. One with several units is parsed as a sum."""
    return all(isinstance(term, exp.Interval) for term in _terms(node))


def _terms(node: exp.Expression) -> Iterator[exp.Expression]:
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Add | exp.Paren):
            pending += set_args(node, ("this", "expression")).values()
        else:
            yield node


def _spelling(interval: exp.Expression) -> str:
    parts = set_args(interval, ("this", "unit")).values()
    if not all(isinstance(part, exp.Literal | exp.Var) for part in parts):
        raise _unreadable()
    return " ".join(part.name for part in parts)


def _read(node: exp.Expression) -> tuple[int, int, int]:
    text = " ".join(map(_spelling, _terms(node))).upper()
    terms = [(Fraction(count), _UNITS[unit]) for count, unit in _TERM.findall(text)]
    totals = [sum(count * unit[index] for count, unit in terms) for index in range(3)]
    if not terms or _TERM.sub("", text).strip() or any(total % 1 for total in totals):
        raise _unreadable()
    months, days, microseconds = map(int, totals)
    return months, days, microseconds


def _unreadable() -> InvalidInputError:
    return InvalidInputError(
        "An INTERVAL must be a constant whole number of units.\n"
        "Write it like INTERVAL 1 YEAR 2 DAYS, or use DATE_ADD(date, days) with a column."
    )


def duration(node: exp.Expression) -> Typed:
    """An interval that stands alone, with days of 24 hours."""
    months, days, microseconds = _read(node)
    if months:
        raise InvalidInputError(
            "An INTERVAL of months or years has no fixed length.\n"
            "Add it to a date or a timestamp, or count in days."
        )
    return checked_literal(days * DAY + microseconds, DURATION)


def shift(x: Typed, interval: exp.Expression, sign: int) -> Typed:
    """Move x along the calendar and then the clock. A date stays one if no clock is involved."""
    if x.kind is Kind.DURATION:
        return apply("add" if sign > 0 else "subtract", x, duration(interval))
    months, days, microseconds = (sign * part for part in _read(interval))
    if microseconds or x.kind is not Kind.DATE:
        x = as_timestamp(x)
    if months or days:
        x = apply("add_calendar", x, options=(months, days))
    return apply("add", x, checked_literal(microseconds, DURATION)) if microseconds else x


def add_days(date: Typed, days: Typed) -> Typed:
    if days.kind not in (Kind.INT, Kind.NULL):
        raise InvalidInputError(
            f"A number of days must be an integer, not {days}.\nUse CAST(... AS INT)."
        )
    return cast(apply("add", cast(date, INT), days), DATE)


def days_between(end: Typed, start: Typed) -> Typed:
    return apply("subtract", cast(end, INT), cast(start, INT))


def combine_times(op: str, x: Typed, y: Typed, conventions: Conventions) -> Typed:
    """Add or subtract, where at least one side is a date or a timestamp."""
    if op == "add" and y.kind is Kind.DATE:
        x, y = y, x
    if x.kind is Kind.DATE and y.dtype.is_numeric:
        return add_days(x, y if op == "add" else negative(y))
    if x.dtype.is_numeric or y.dtype.is_numeric:
        raise InvalidInputError(
            f"Cannot {op} {x} and {y}.\nGive the number a unit, as in INTERVAL 3 DAYS."
        )
    x, y = comparable([x, y])
    if op == "subtract" and x.kind is y.kind is Kind.DATE:
        return apply(op, x, y) if conventions.dates_differ_by_interval else days_between(x, y)
    return apply(op, as_timestamp(x) if x.kind is Kind.DATE else x, y)
