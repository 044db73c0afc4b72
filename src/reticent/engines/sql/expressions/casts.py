"""Casts that give null where an engine would fail, or would accept more than Polars does."""

import math

from reticent.core.plan.expressions import DAY, RANGES
from reticent.core.plan.types import STRING, DataType, Kind
from reticent.engines.sql.expressions.binding import item_at, mapped
from reticent.engines.sql.expressions.float_text import float_text
from reticent.engines.sql.expressions.floats import floor
from reticent.engines.sql.expressions.integers import floor_quotient, within
from reticent.engines.sql.expressions.lookups import constants, looked_up
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.expressions.time_text import time_text
from reticent.engines.sql.trees import (
    FALSE,
    TRUE,
    Sql,
    all_of,
    case,
    cast,
    eq,
    fn,
    ge,
    lt,
    multiply,
    ne,
    number,
    word,
)

# These mean the same to Java and to RE2.
_INTEGER = r"\A[+-]?[0-9]+\z"
_NUMBER = r"(?i)\A[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)\z"
_NAN = r"(?i)\A[+-]?nan\z"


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
            return float_text(site)
        case Kind.DATE | Kind.DATETIME, Kind.STRING:
            return time_text(site)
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
    return item_at(site.dialect, constants(site, levels, target), x)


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
    matches = "REGEXP_LIKE" if site.on_spark else "REGEXP_MATCHES"
    return fn(matches, site.x, site.dialect.text(pattern))


def _parsed(site: Site, pattern: str, type_name: str) -> Sql:
    """The pattern keeps out what only the engines accept, such as spaces, 1_000, 0x1 and 1d."""
    return cast(case((_spells(site, pattern), site.x)), type_name, safe=True)


def _if_whole(site: Site, x: Sql) -> Sql:
    fits = lt(fn("ABS", x), site.dialect.real(2.0**63))
    return site.dialect.whole(case((all_of(fits, eq(x, floor(site, x))), x)))


RULES: dict[str, Rule] = {"cast": _cast}
