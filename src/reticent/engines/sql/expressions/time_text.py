"""Dates and datetimes as Polars spells them."""

from reticent.core.plan.expressions import DAY, RANGES, Call
from reticent.core.plan.types import DATETIME, Kind
from reticent.engines.sql.expressions import times
from reticent.engines.sql.expressions.integers import floor_quotient, floor_remainder
from reticent.engines.sql.expressions.site import Site
from reticent.engines.sql.trees import (
    Sql,
    add,
    case,
    cast,
    fn,
    gt,
    is_null,
    lt,
    negated,
    number,
    remainder,
    subtract,
    word,
)

_SECOND = 1_000_000
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE


def time_text(site: Site) -> Sql:
    if site.subject.kind is Kind.DATE:
        return _date(site, site.x)

    def with_offset(offset: Sql) -> Sql:
        return fn("CONCAT", *_datetime(site, add(site.x, offset)), *_zone(site, offset))

    if site.subject.zone is None:
        text = fn("CONCAT", *_datetime(site, site.x))
    else:
        text = site.let(_offset(site), with_offset)
    # DuckDB's CONCAT skips nulls.
    return case((negated(is_null(site.x)), text))


def _date(site: Site, days: Sql) -> Sql:
    if site.on_spark:
        return cast(fn("DATE_FROM_UNIX_DATE", cast(days, "INT")), "STRING")
    return cast(add(cast(word("1970-01-01"), "DATE"), cast(days, "INTEGER")), "VARCHAR")


def _datetime(site: Site, clock: Sql) -> list[Sql]:
    """A zone's clocks can show a day more at either end of the range of dates."""
    (first, last), days = RANGES[Kind.DATE], floor_quotient(site, clock, DAY)
    date = case(
        (lt(days, number(first)), word("0000-12-31")),
        (gt(days, number(last)), word("+10000-01-01")),
        otherwise=_date(site, days),
    )
    time = floor_remainder(site, clock, DAY)
    return [
        *(date, word(" ")),
        *_hours_and_minutes(site, time),
        *(word(":"), _digits(site, time, _SECOND, 60)),
        *(word("."), _digits(site, time, 1, _SECOND)),
    ]


def _zone(site: Site, offset: Sql) -> list[Sql]:
    """The offset to the nearest minute."""
    sign = case((lt(offset, number(0)), word("-")), otherwise=word("+"))
    return [sign, *_hours_and_minutes(site, add(fn("ABS", offset), number(_MINUTE // 2)))]


def _hours_and_minutes(site: Site, time: Sql) -> list[Sql]:
    return [_digits(site, time, _HOUR, 24), word(":"), _digits(site, time, _MINUTE, 60)]


def _digits(site: Site, time: Sql, unit: int, count: int) -> Sql:
    dialect = site.dialect
    field = remainder(dialect.quotient(time, dialect.integer(unit)), number(count))
    return fn("LPAD", cast(field, dialect.text_type), number(len(str(count - 1))), word("0"))


def _offset(site: Site) -> Sql:
    """How far the zone's clocks are ahead. No zone changes in the first or last days of time."""
    first, last = RANGES[Kind.DATETIME]
    low, high = site.dialect.integer(first + 2 * DAY), site.dialect.integer(last - 2 * DAY)
    call = Call("to_local", site.call.args, (site.subject, DATETIME))

    def at(instant: Sql) -> Sql:
        return subtract(times.RULES["to_local"](Site(call, [instant], site.dialect)), instant)

    return site.let(fn("LEAST", fn("GREATEST", site.x, low), high), at)
