"""Intervals, and making and moving dates and timestamps."""

import re
from collections.abc import Iterator
from fractions import Fraction

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import DAY
from reticent.core.plan.types import DATE, DATETIME, DURATION, INT, TIME, DataType, Kind
from reticent.core.plan.typing.operands import Typed, checked_literal, on_first_day
from reticent.frontends.composed import times
from reticent.frontends.composed.printing import printed
from reticent.frontends.sql_adapter.conversions import (
    CAST_RULES,
    MOMENTS,
    apply,
    as_clock,
    as_date,
    as_text,
    as_timestamp,
    cast,
    comparable,
    constant,
    negative,
)
from reticent.frontends.sql_adapter.site import Conventions, Rule, Site, set_args

# Months and days vary in length, so an interval is months, days and microseconds.
UNITS = {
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
_SHORT_UNITS = {
    "YEAR": "Y YR",
    "QUARTER": "Q QTR",
    "MONTH": "MON",
    "WEEK": "W WK",
    "DAY": "D",
    "HOUR": "H HR",
    "MINUTE": "M MIN",
    "SECOND": "S SEC",
    "MILLISECOND": "MS",
    "MICROSECOND": "US",
}
_SPELLINGS = {
    spelling: unit
    for unit, short in _SHORT_UNITS.items()
    for word in (unit, *short.split())
    for spelling in ([word, f"{word}S"] if len(word) > 1 else [word])
}
_TERM = re.compile(rf"\s*([-+]?[0-9]{{1,18}}(?:\.[0-9]{{1,6}})?)\s*({'|'.join(_SPELLINGS)})\b")

_PERIODS = {
    **dict.fromkeys(("YEAR", "YYYY", "YY"), (12, "mo")),
    "DECADE": (120, "mo"),
    "QUARTER": (3, "mo"),
    **dict.fromkeys(("MONTH", "MON", "MM"), (1, "mo")),
    "WEEK": (1, "w"),
    **dict.fromkeys(("DAY", "DD"), (1, "d")),
    "HOUR": (1, "h"),
    "MINUTE": (1, "m"),
    "SECOND": (1, "s"),
}
_EPOCH = {"year": 1970, "month": 1, "day": 1, "hour": 0, "minute": 0, "second": 0}
_FORMAT_PIECE = re.compile(r"(%-?[A-Za-z])(?:strict)?|'([^'%]+)'|([A-Za-z%'\[\]])")


def unit_of(word: str) -> str:
    """A unit's full name in the singular. Any other word stays as it is."""
    return _SPELLINGS.get(word, word)


def is_interval(node: exp.Expression) -> bool:
    """Whether a node is an interval literal. One with several units is parsed as a sum."""
    return all(isinstance(term, exp.Interval) for term in _terms(node))


def _terms(node: exp.Expression) -> Iterator[exp.Expression]:
    pending = [node]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Add | exp.Paren):
            pending += set_args(node, ("this", "expression")).values()
        elif isinstance(node, exp.Cast) and node.to.is_type("interval") and node.this.is_string:
            yield exp.Interval(this=node.this.copy())
        else:
            yield node


def _spelling(interval: exp.Expression) -> str:
    parts = set_args(interval, ("this", "unit")).values()
    if not all(isinstance(part, exp.Literal | exp.Var) for part in parts):
        raise _unreadable()
    return " ".join(part.name for part in parts)


def _read_interval(node: exp.Expression) -> tuple[int, int, int]:
    text = " ".join(map(_spelling, _terms(node))).upper()
    terms = [(Fraction(count), UNITS[_SPELLINGS[unit]]) for count, unit in _TERM.findall(text)]
    totals = [sum(count * unit[index] for count, unit in terms) for index in range(3)]
    if not terms or _TERM.sub("", text).strip() or any(total % 1 for total in totals):
        raise _unreadable()
    months, days, microseconds = map(int, totals)
    return months, days, microseconds


def _unreadable() -> InvalidInputError:
    return InvalidInputError(
        "An INTERVAL must be a constant whole number of units.\n"
        "Write it like INTERVAL 1 YEAR 2 DAYS, or INTERVAL (n) DAY with a column."
    )


def _counted(site: Site, interval: exp.Expression) -> tuple[Typed, str] | None:
    """The count and the unit of an interval whose count is not written in digits."""
    if not isinstance(interval, exp.Interval) or isinstance(interval.this, exp.Literal | exp.Var):
        return None
    args = set_args(interval, ("this", "unit"))
    if len(args) < 2:
        raise _unreadable()
    return site.translate(interval.this), unit_of(interval.text("unit").upper())


def _add_units(x: Typed, count: Typed, unit: str) -> Typed:
    """Months need a constant count. A date stays one if no clock is involved."""
    if unit not in UNITS:
        raise InvalidInputError(f"{unit[:60]} is not a unit of time.\nUse {', '.join(UNITS)}.")
    months, days, microseconds = UNITS[unit]
    if count.kind is Kind.INT and isinstance(count.constant, int):
        return _moved(x, *(count.constant * size for size in UNITS[unit]))
    if months:
        raise InvalidInputError(
            f"The number of {unit}S to add must be a constant.\n"
            "Count in days, or use MAKE_DATE(year, month, day)."
        )
    if days and x.kind is Kind.DATE:
        return add_days(x, apply("multiply", count, days))
    step = apply("multiply", checked_literal(days * DAY + microseconds, DURATION), count)
    return apply("add", as_timestamp(x), step)


def _alone(site: Site) -> Typed:
    """An interval that stands alone."""
    if not (counted := _counted(site, site.node)):
        return _duration(site.node)
    count, unit = counted
    one = exp.Interval(this=exp.Literal.number(1), unit=exp.Var(this=unit))
    return apply("multiply", _duration(one), count)


def _cast(site: Site) -> Typed:
    return _duration(site.node) if is_interval(site.node) else CAST_RULES["Cast"].build(site)


def _duration(node: exp.Expression) -> Typed:
    """An interval that stands alone, with days of 24 hours."""
    months, days, microseconds = _read_interval(node)
    if months:
        raise InvalidInputError(
            "An INTERVAL of months or years has no fixed length.\n"
            "Add it to a date or a timestamp, or count in days."
        )
    return checked_literal(days * DAY + microseconds, DURATION)


def shift(site: Site, x: Typed, step: exp.Expression, sign: int) -> Typed:
    """Move x by an interval. A time of day wraps around midnight."""
    if x.kind is Kind.DURATION:
        length = site.translate(step) if _counted(site, step) else _duration(step)
        return apply("add" if sign > 0 else "subtract", x, length)
    if x.kind is Kind.TIME:
        return cast(shift(site, on_first_day(x), step, sign), TIME)
    if counted := _counted(site, step):
        return _add_units(x, counted[0] if sign > 0 else negative(counted[0]), counted[1])
    return _moved(x, *(sign * part for part in _read_interval(step)))


def _moved(x: Typed, months: int, days: int, microseconds: int) -> Typed:
    """Move x along the calendar and then the clock. A date stays one if no clock is involved."""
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
    if op == "add" and (x.kind, y.kind) == (Kind.DATE, Kind.TIME):
        return apply(op, as_timestamp(x), cast(cast(on_first_day(y), INT), DURATION))
    if x.dtype.is_numeric or y.dtype.is_numeric:
        raise InvalidInputError(
            f"Cannot {op} {x} and {y}.\nGive the number a unit, as in INTERVAL 3 DAYS."
        )
    x, y = comparable([x, y])
    if op == "subtract" and x.kind is y.kind is Kind.DATE:
        return apply(op, x, y) if conventions.dates_differ_by_interval else days_between(x, y)
    return apply(op, as_timestamp(x) if x.kind is Kind.DATE else x, y)


def _truncate(site: Site) -> Typed:
    unit = unit_of(site.word("unit"))
    if unit not in _PERIODS:
        raise site.refusal(f"to {unit} is not supported", f"Use {', '.join(_PERIODS)}.")
    return apply("truncate", as_timestamp(site.arg()), options=_PERIODS[unit])


def _bucket(site: Site) -> Typed:
    """DuckDB's buckets count from January 2000, or from its first Monday."""
    width = site.raw("width")
    months, days, microseconds = _read_interval(
        exp.Interval(this=width.copy()) if width.is_string else width
    )
    x, length = site.arg(), days * DAY + microseconds
    if min(months, length) != 0 or max(months, length) <= 0 or (months and "origin" in site.args):
        raise site.refusal(
            "needs a width in months with no origin, or else in days or less",
            "Write it like TIME_BUCKET(INTERVAL 15 MINUTE, ts).",
        )
    if months:
        later = apply("add_calendar", as_timestamp(x), options=(-360 % months, 0))
        start = _moved(apply("truncate", later, options=(months, "mo")), -(-360 % months), 0, 0)
    else:
        origin = site.arg("origin") if "origin" in site.args else constant("2000-01-03")
        since = apply("subtract", *(cast(as_timestamp(each), INT) for each in (x, origin)))
        start = apply("subtract", as_timestamp(x), cast(apply("modulo", since, length), DURATION))
    return as_date(start) if x.kind is Kind.DATE else start


def _at_time_zone(site: Site) -> Typed:
    """A plain timestamp is read in the zone, and an instant becomes what its clocks show."""
    x, zone = as_timestamp(site.arg()), site.text("zone", "time zone")
    return _on_clocks(x, zone) if x.dtype.zone else apply("from_local", x, options=(zone,))


def _on_clocks(x: Typed, zone: str) -> Typed:
    return apply("to_local", cast(x, DataType(Kind.DATETIME, zone=zone)))


def _convert_tz(site: Site) -> Typed:
    source, target = site.text("source", "time zone"), site.text("target", "time zone")
    x = as_timestamp(site.arg())
    if (ahead := _offset(source)) is None:
        x = apply("from_local", x, options=(source,))
    else:
        x = _moved(apply("to_local", x), 0, 0, -ahead)
    ahead = _offset(target)
    return _on_clocks(x, target) if ahead is None else _moved(cast(x, DATETIME), 0, 0, ahead)


def _offset(zone: str) -> int | None:
    """The microseconds by which a zone such as +05:30 is ahead of UTC."""
    found = re.fullmatch(r"([-+])([0-9]{1,2}):([0-9]{2})", zone)
    return found and int(f"{found[1]}60000000") * (int(found[2]) * 60 + int(found[3]))


def _made(site: Site) -> Typed:
    """The fields that a function does not take are those of the start of 1970."""
    names = RULES[site.node.name.lower()].args.split()
    fields = (site.arg(name) if name in names else constant(x) for name, x in _EPOCH.items())
    *larger, seconds = fields
    count = cast(apply("round", apply("multiply", seconds, 1_000_000), options=(0, True)), INT)
    parts = (apply(op, count, 1_000_000) for op in ("floor_divide", "modulo"))
    return apply("make_datetime", *larger, *parts)


def _add_named_units(site: Site) -> Typed:
    if "this" not in site.args:  # Spark's DATEADD(date, days).
        return add_days(as_date(site.arg("unit")), site.arg("count"))
    return _add_units(site.arg(), site.arg("count"), unit_of(site.word("unit")))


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
    "TimestampTrunc": Rule("this unit", _truncate),
    "DateTrunc": Rule("this unit", lambda site: as_date(_truncate(site))),
    "TsOrDsToDate": Rule("this format safe", lambda site: as_date(_parsed(site))),
    "StrToTime": Rule("this format safe", lambda site: as_timestamp(_parsed(site))),
    "TsOrDsAdd": Rule("this expression unit", _date_add),
    "AddMonths": Rule("this expression", _add_months),
    "DateDiff": Rule("this expression", _date_diff),
    "Interval": Rule("this unit", _alone),
    "TimeToStr": Rule(
        "this format", lambda site: site.typed(printed(as_clock(site.arg()).expr, _layout(site)))
    ),
    "TimeStrToTime": Rule("this", lambda site: as_timestamp(site.arg())),
    **dict.fromkeys(CAST_RULES, Rule("this to safe", _cast)),
    "AtTimeZone": Rule("this zone", _at_time_zone),
    "timezone": Rule("zone this", _at_time_zone),
    "convert_tz": Rule("this source target", _convert_tz),
    **dict.fromkeys(("time_bucket", "date_bin"), Rule("width this origin", _bucket)),
    **dict.fromkeys(("timestampadd", "dateadd"), Rule("unit count this", _add_named_units)),
    "last_day": Rule("this", lambda site: site.typed(times.last_day(as_date(site.arg()).expr))),
    "make_date": Rule("year month day", lambda site: as_date(_made(site))),
    "make_time": Rule("hour minute second", lambda site: cast(_made(site), TIME)),
    "make_timestamp": Rule(" ".join(_EPOCH), _made),
}
