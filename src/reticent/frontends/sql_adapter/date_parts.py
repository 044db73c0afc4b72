"""The parts of dates, times and intervals, and the differences between moments."""

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import CLOCK_PARTS, DAY
from reticent.core.plan.types import DATETIME, INT, Kind
from reticent.core.plan.typing.operands import Typed, on_first_day
from reticent.frontends.composed import times
from reticent.frontends.sql_adapter.conversions import (
    apply,
    as_clock,
    as_date,
    as_timestamp,
    cast,
    from_epoch,
    in_one_zone,
)
from reticent.frontends.sql_adapter.site import Rule, Site
from reticent.frontends.sql_adapter.times import UNITS, days_between, unit_of

_PARTS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_FIELDS = {
    **{part.upper(): part for part in _PARTS},
    **dict.fromkeys(("DAYOFWEEK", "DOW", "WEEKDAY"), "weekday"),
    **dict.fromkeys(("DOY", "DAYOFYEAR"), "ordinal_day"),
    "DAYOFMONTH": "day",
    "WEEKOFYEAR": "week",
    "ISOYEAR": "iso_year",
}
_SECOND = 1_000_000


def _part(x: Typed, part: str) -> Typed:
    return apply("date_part", as_clock(x) if part in CLOCK_PARTS else as_date(x), options=(part,))


def _digits(high: str, scale: int, low: str) -> Callable[[Typed], Typed]:
    return lambda x: apply("add", apply("multiply", _part(x, high), scale), _part(x, low))


def _microseconds(x: Typed) -> Typed:
    """Since 1970 in UTC, since midnight, or in an interval."""
    if x.kind is Kind.DURATION:
        return cast(x, INT)
    return cast(on_first_day(x) if x.kind is Kind.TIME else as_timestamp(x), INT)


_COMPUTED: dict[str, Callable[[Typed], Typed]] = {
    "EPOCH": lambda x: apply("divide", _microseconds(x), _SECOND),
    "ISODOW": lambda x: _part(x, "weekday"),
    "DECADE": lambda x: apply("floor_divide", _part(x, "year"), 10),
    "YEARWEEK": _digits("iso_year", 100, "week"),
    "YEAR_MONTH": _digits("year", 100, "month"),
    "MILLISECOND": _digits("second", 1_000, "millisecond"),
    "MICROSECOND": _digits("second", _SECOND, "microsecond"),
}

# How many of each part of an interval make one of the next.
_CARRIES = {"DAY": None, "HOUR": 24, "MINUTE": 60, "SECOND": 60}
_AGE_CARRIES = {"YEAR": None, "MONTH": 12}


def _whole(site: Site, count: Typed, size: int) -> Typed:
    return count if size == 1 else site.typed(times.whole(count.expr, size))


def _left_over(site: Site, count: Typed, carry: int | None) -> Typed:
    if carry is None:
        return count
    return apply("multiply", apply("sign", count), apply("modulo", apply("abs", count), carry))


def _field(site: Site, field: str, name: str) -> Typed:
    node = site.raw(name).unnest()
    if isinstance(node, exp.Anonymous) and node.name.upper() == "AGE":
        return _of_age(site, field, node)
    x = site.arg(name)
    if x.kind is Kind.DURATION and field in _CARRIES:
        _, days, microseconds = UNITS[field]
        count = apply("whole_units", x, options=(days * DAY + microseconds,))
        return _left_over(site, count, _CARRIES[field])
    if x.kind is Kind.INT and isinstance(node, exp.Sub):
        raise site.refusal(
            "needs a time or an interval, and a date minus a date is a number of days",
            "Use the difference as it is, or DATE_DIFF('hour', start, end).",
        )
    if field in _COMPUTED:
        return _COMPUTED[field](x)
    if field not in _FIELDS:
        known = ", ".join([*_FIELDS, *_COMPUTED])
        raise site.refusal(f"of {field} is not supported", f"Use {known}.")
    value = _part(x, _FIELDS[field])
    if _FIELDS[field] == "weekday":
        return apply("add", apply("modulo", value, 7), site.conventions.sunday)
    return value


def _of_age(site: Site, field: str, age: exp.Expression) -> Typed:
    if field not in _AGE_CARRIES or len(age.expressions) != 2:
        raise _age_alone()
    end, start = _moments(*map(site.translate, age.expressions))
    months = site.typed(times.whole_months(start.expr, end.expr))
    return _left_over(site, _whole(site, months, UNITS[field][0]), _AGE_CARRIES[field])


def _age_alone() -> InvalidInputError:
    return InvalidInputError(
        "AGE takes two dates, and gives only its YEAR and its MONTH.\n"
        "Write EXTRACT(YEAR FROM AGE(DATE '2024-06-30', born)), or DATE_DIFF('day', start, end)."
    )


def _age(site: Site) -> Typed:
    raise _age_alone()


def _moments(*operands: Typed) -> list[Typed]:
    """Timestamps on the clocks of one time zone."""
    moments = in_one_zone([as_timestamp(x) for x in operands])
    zoned = next((x.dtype for x in moments if x.dtype.zone), DATETIME)
    return [cast(x, zoned) for x in moments]


def _sizes(site: Site) -> tuple[str, int, int]:
    """The unit of a difference, with its months or else its microseconds."""
    unit = unit_of(site.word("unit"))
    if unit not in UNITS:
        raise site.refusal(f"in {unit} is not supported", f"Use {', '.join(UNITS)}.")
    months, days, microseconds = UNITS[unit]
    return unit, months, days * DAY + microseconds


def complete_periods(site: Site, month_ends_count: bool = False) -> Typed:
    _, months, microseconds = _sizes(site)
    start, end = _moments(*(_as_moment(site.arg(name)) for name in ("start", "end")))
    if months:
        count = site.typed(times.whole_months(start.expr, end.expr, month_ends_count))
        return _whole(site, count, months)
    return apply("whole_units", apply("subtract", end, start), options=(microseconds,))


def _as_moment(x: Typed) -> Typed:
    return on_first_day(x) if x.kind is Kind.TIME else x


def boundaries_crossed(site: Site) -> Typed:
    """DuckDB counts weeks as whole runs of 7 days."""
    unit, months, microseconds = _sizes(site)
    start, end = site.arg("start"), site.arg("end")
    if unit in ("DAY", "WEEK"):
        return _whole(site, days_between(as_date(end), as_date(start)), microseconds // DAY)
    if not months:
        counts = (cast(x, INT) for x in _moments(_as_moment(end), _as_moment(start)))
        return apply("subtract", *(apply("floor_divide", x, microseconds) for x in counts))

    def crossed(part: str) -> Typed:
        return apply("subtract", _part(end, part), _part(start, part))

    whole = apply("multiply", crossed("year"), 12 // months)
    return whole if unit == "YEAR" else apply("add", whole, crossed(unit.lower()))


def _epoch_in(microseconds: int, site: Site) -> Typed:
    return apply("floor_divide", _microseconds(site.arg()), microseconds)


def _epoch_ms(site: Site) -> Typed:
    x = site.arg()
    return from_epoch(x, 1_000) if x.dtype.is_numeric else _epoch_in(1_000, site)


def _named(field: str, args: str = "this") -> Rule:
    return Rule(args, lambda site: _field(site, field, "this"))


_EXTRACT = Rule(
    "this expression", lambda site: _field(site, unit_of(site.word("this")), "expression")
)

RULES: dict[str, Rule] = {
    **{part.title(): _named(part.upper()) for part in _PARTS},
    "DayOfMonth": _named("DAY"),
    "DayOfWeek": _named("DOW", "this zero_based"),
    "DayOfYear": _named("DOY"),
    "WeekOfYear": _named("WEEK"),
    **{name.lower(): _named(name) for name in ("EPOCH", "ISODOW", "ISOYEAR", "DECADE", "YEARWEEK")},
    **dict.fromkeys(("Extract", "date_part", "datepart"), _EXTRACT),
    **dict.fromkeys(("unix_timestamp", "time_to_sec"), Rule("this", partial(_epoch_in, _SECOND))),
    "epoch_ms": Rule("this", _epoch_ms),
    "epoch_us": Rule("this", partial(_epoch_in, 1)),
    "timestampdiff": Rule("unit start end", complete_periods),
    "age": Rule("end start", _age),
}
