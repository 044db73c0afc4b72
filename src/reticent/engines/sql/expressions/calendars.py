"""The Gregorian calendar on counts of days, through dates, which no session setting affects."""

from collections.abc import Sequence

from reticent.core.plan.expressions import DAY, RANGES
from reticent.core.plan.types import Kind
from reticent.engines.sql.expressions.integers import within
from reticent.engines.sql.expressions.site import Site
from reticent.engines.sql.trees import (
    Sql,
    add,
    between,
    case,
    cast,
    eq,
    fn,
    multiply,
    number,
    remainder,
    subtract,
    word,
)

_EPOCH = cast(word("1970-01-01"), "DATE")
_FIRST_DAY = RANGES[Kind.DATE][0]
"""1 January of the year 1, a Monday."""

_FUNCTIONS = {"week": "WEEKOFYEAR", "ordinal_day": "DAYOFYEAR"}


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
    return cast(fn(_FUNCTIONS.get(part, part.upper()), _date(site, days)), "BIGINT")


def month_start(site: Site, year: Sql, month: Sql) -> Sql:
    """The first day of a month from 1 to 12, in a year from 0 to 10000."""
    return _days(site, fn("MAKE_DATE", cast(year, "INT"), cast(month, "INT"), number(1)))


def plus_months(site: Site, days: Sql, months: int) -> Sql:
    """The same day of another month, or that month's last."""
    if site.on_spark:
        return _days(site, fn("ADD_MONTHS", _date(site, days), number(months)))
    return _days(site, cast(add(_date(site, days), fn("TO_MONTHS", number(months))), "DATE"))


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


def _date(site: Site, days: Sql) -> Sql:
    count = cast(days, "INT")
    return fn("DATE_FROM_UNIX_DATE", count) if site.on_spark else add(_EPOCH, count)


def _days(site: Site, date: Sql) -> Sql:
    return cast(fn("UNIX_DATE", date) if site.on_spark else subtract(date, _EPOCH), "BIGINT")
