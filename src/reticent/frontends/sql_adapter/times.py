"""Intervals, and arithmetic and functions on dates and timestamps."""

import re
from collections.abc import Iterator
from fractions import Fraction

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import CLOCK_PARTS, DAY
from reticent.core.plan.types import DATE, DURATION, INT, Kind
from reticent.core.plan.typing.operands import Typed, checked_literal
from reticent.frontends.sql_adapter.conversions import (
    MOMENTS,
    apply,
    as_date,
    as_text,
    as_timestamp,
    cast,
    comparable,
    negative,
)
from reticent.frontends.sql_adapter.site import Conventions, Rule, Site, set_args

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

_PARTS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_FIELDS = {
    **{part.upper(): part for part in _PARTS},
    **dict.fromkeys(("DAYOFWEEK", "DOW"), "weekday"),
    "DOY": "ordinal_day",
}
_PERIODS = {
    **dict.fromkeys(("YEAR", "YYYY", "YY"), (12, "mo")),
    "QUARTER": (3, "mo"),
    **dict.fromkeys(("MONTH", "MON", "MM"), (1, "mo")),
    "WEEK": (1, "w"),
    **dict.fromkeys(("DAY", "DD"), (1, "d")),
    "HOUR": (1, "h"),
    "MINUTE": (1, "m"),
    "SECOND": (1, "s"),
}
_FORMAT_PIECE = re.compile(r"(%-?[A-Za-z])(?:strict)?|'([^'%]+)'|([A-Za-z%'\[\]])")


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


def _read_interval(node: exp.Expression) -> tuple[int, int, int]:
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


def _duration(node: exp.Expression) -> Typed:
    """An interval that stands alone, with days of 24 hours."""
    months, days, microseconds = _read_interval(node)
    if months:
        raise InvalidInputError(
            "An INTERVAL of months or years has no fixed length.\n"
            "Add it to a date or a timestamp, or count in days."
        )
    return checked_literal(days * DAY + microseconds, DURATION)


def shift(x: Typed, interval: exp.Expression, sign: int) -> Typed:
    """Move x along the calendar and then the clock. A date stays one if no clock is involved."""
    if x.kind is Kind.DURATION:
        return apply("add" if sign > 0 else "subtract", x, _duration(interval))
    months, days, microseconds = (sign * part for part in _read_interval(interval))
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


def _part(site: Site, x: Typed, part: str) -> Typed:
    moment = as_timestamp(x) if part in CLOCK_PARTS else as_date(x)
    value = apply("date_part", moment, options=(part,))
    if part == "weekday":
        return apply("add", apply("modulo", value, 7), site.conventions.sunday)
    return value


def _part_rule(part: str) -> Rule:
    return Rule("this", lambda site: _part(site, site.arg(), part))


def _extract(site: Site) -> Typed:
    field = site.word("this")
    if field not in _FIELDS:
        raise site.refusal(f"of {field} is not supported", f"Use {', '.join(_FIELDS)}.")
    return _part(site, site.arg("expression"), _FIELDS[field])


def _truncate(site: Site) -> Typed:
    unit = site.word("unit")
    if unit not in _PERIODS:
        raise site.refusal(f"to {unit} is not supported", f"Use {', '.join(_PERIODS)}.")
    return apply("truncate", as_timestamp(site.arg()), options=_PERIODS[unit])


def _layout(site: Site) -> str:
    """sqlglot has turned the format into strftime's, and left alone what it does not know."""

    def piece(found: re.Match[str]) -> str:
        if found[3]:
            raise site.refusal(
                f'cannot read "{found[3]}" in a format',
                "Use fields such as yyyy, MM, dd, HH, mm and ss, and quote other letters.",
            )
        return "%6f" if found[1] == "%f" else found[1] or found[2]

    return _FORMAT_PIECE.sub(piece, site.text("format", "format"))


def _parsed(site: Site) -> Typed:
    x = site.arg()
    if "format" not in site.args:
        return x
    layout = _layout(site)
    return x if x.kind in MOMENTS else apply("parse_datetime", as_text(x), options=(layout,))


def _date_add(site: Site) -> Typed:
    if site.word("unit") != "DAY":
        raise site.refusal("counts only days", "Add an INTERVAL instead.")
    return add_days(as_date(site.arg()), site.arg("expression"))


def _add_months(site: Site) -> Typed:
    months = site.integer("expression", "number of months")
    return apply("add_calendar", as_date(site.arg()), options=(months, 0))


def _date_diff(site: Site) -> Typed:
    return days_between(as_date(site.arg()), as_date(site.arg("expression")))


RULES: dict[str, Rule] = {
    **{part.title(): _part_rule(part) for part in _PARTS},
    "DayOfMonth": _part_rule("day"),
    "DayOfWeek": Rule("this zero_based", lambda site: _part(site, site.arg(), "weekday")),
    "DayOfYear": _part_rule("ordinal_day"),
    "WeekOfYear": _part_rule("week"),
    "Extract": Rule("this expression", _extract),
    "date_part": Rule("this expression", _extract),
    "TimestampTrunc": Rule("this unit", _truncate),
    "DateTrunc": Rule("this unit", lambda site: as_date(_truncate(site))),
    "TsOrDsToDate": Rule("this format safe", lambda site: as_date(_parsed(site))),
    "StrToTime": Rule("this format safe", lambda site: as_timestamp(_parsed(site))),
    "TsOrDsAdd": Rule("this expression unit", _date_add),
    "AddMonths": Rule("this expression", _add_months),
    "DateDiff": Rule("this expression", _date_diff),
    "Interval": Rule("this unit", lambda site: _duration(site.node)),
}
