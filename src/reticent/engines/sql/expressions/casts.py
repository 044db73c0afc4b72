"""Casts that give null where an engine would fail, or would accept more than Polars does.

Floats, dates and datetimes become the text that Polars makes of them.
"""

import math
from dataclasses import replace

from reticent.core.plan.expressions import DAY, RANGES
from reticent.core.plan.types import STRING, DataType, Kind
from reticent.engines.sql.expressions.choices import constants, looked_up
from reticent.engines.sql.expressions.numbers import floor_quotient, floor_remainder, is_nan, within
from reticent.engines.sql.expressions.site import Rule, Site, mapped
from reticent.engines.sql.expressions.times import to_local
from reticent.engines.sql.trees import (
    FALSE,
    TRUE,
    Sql,
    add,
    all_of,
    case,
    cast,
    eq,
    fn,
    ge,
    gt,
    is_null,
    lt,
    multiply,
    ne,
    negated,
    number,
    remainder,
    subtract,
    word,
)

# These mean the same to Java and to RE2.
_INTEGER = r"\A[+-]?[0-9]+\z"
_NUMBER = r"(?i)\A[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)\z"
_NAN = r"(?i)\A[+-]?nan\z"

_SECOND = 1_000_000
_MINUTE = 60 * _SECOND
_HOUR = 60 * _MINUTE


def _cast(site: Site) -> Sql:
    x, dialect, source, target = site.x, site.dialect, site.subject, site.result
    match source.kind, target.kind:
        case Kind.NULL, _:
            return dialect.literal(None, target)
        case Kind.LIST, _ if (enum := source.item) and enum.kind is Kind.ENUM:
            return mapped(dialect, x, lambda item: _level(site, item, enum, STRING))
        case Kind.ENUM, _:
            return _level(site, x, source, target)
        case Kind.STRING, _:
            return _from_text(site)
        case Kind.FLOAT, Kind.STRING:
            return _float_text(site)
        case Kind.DATE | Kind.DATETIME, Kind.STRING:
            return _time_text(site)
        case Kind.INT | Kind.FLOAT, Kind.BOOL:
            return ne(x, number(0))
        case Kind.FLOAT, Kind.INT:
            fits = all_of(ge(x, dialect.real(-(2.0**63))), lt(x, dialect.real(2.0**63)))
            return dialect.whole(case((fits, x)))
        case Kind.INT, Kind.DATE | Kind.DATETIME:
            return within(site, x, *RANGES[target.kind])
        case Kind.DATE, Kind.DATETIME:
            return multiply(x, dialect.integer(DAY))
        case Kind.DATETIME, Kind.DATE:
            return floor_quotient(site, x, DAY)
    held_as = dialect.type_name(target)
    return x if dialect.type_name(source) == held_as else cast(x, held_as)


def _level(site: Site, x: Sql, source: DataType, target: DataType) -> Sql:
    """An enum's level as text, or in another enum."""
    if not source.levels:
        return site.dialect.literal(None, target)
    kept = set(source.levels if target.kind is Kind.STRING else target.levels or ())
    levels = [level if level in kept else None for level in source.levels]
    return site.dialect.item_at(constants(site, levels, target), x)


def _from_text(site: Site) -> Sql:
    match site.result.kind:
        case Kind.ENUM:
            return looked_up(site, [(level, level) for level in site.result.levels or ()])
        case Kind.BOOL:
            spelt = site.dialect.comparable(fn("LOWER", site.x), site.subject)
            return case((eq(spelt, word("true")), TRUE), (eq(spelt, word("false")), FALSE))
        case Kind.FLOAT:
            nan = case((_spells(site, _NAN), site.dialect.real(math.nan)))
            return fn("COALESCE", _parsed(site, _NUMBER, "DOUBLE"), nan)
    through_float = site.let(_parsed(site, _NUMBER, "DOUBLE"), lambda x: _if_whole(site, x))
    return fn("COALESCE", _parsed(site, _INTEGER, "BIGINT"), through_float)


def _spells(site: Site, pattern: str) -> Sql:
    return fn(site.dialect.functions.matches, site.x, site.dialect.text(pattern))


def _parsed(site: Site, pattern: str, type_name: str) -> Sql:
    """The pattern keeps out what only the engines accept, such as spaces, 1_000, 0x1 and 1d."""
    return cast(case((_spells(site, pattern), site.x)), type_name, safe=True)


def _if_whole(site: Site, x: Sql) -> Sql:
    fits = lt(fn("ABS", x), site.dialect.real(2.0**63))
    return site.dialect.whole(case((all_of(fits, eq(x, site.dialect.floor(x))), x)))


def _float_text(site: Site) -> Sql:
    """The fewest digits that read back as the float, and the nearest such."""
    x, real = site.x, site.dialect.real
    return case(
        (eq(x, number(0)), word("0.0")),
        (is_nan(site, x), word("NaN")),
        (eq(x, real(math.inf)), word("inf")),
        (eq(x, real(-math.inf)), word("-inf")),
        otherwise=site.dialect.float_text(x),
    )


def _time_text(site: Site) -> Sql:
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
    return cast(site.dialect.date(days), site.dialect.text_type)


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
    inside = fn("LEAST", fn("GREATEST", site.x, low), high)
    return site.let(inside, lambda it: subtract(to_local(replace(site, args=[it])), it))


RULES: dict[str, Rule] = {"cast": _cast}
