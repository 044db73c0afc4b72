"""Casts that give null where an engine would fail, or would accept more than Polars does.

Floats, dates and datetimes become the text that Polars makes of them. A datetime is read in
a strftime format, with a regex for each field.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from reticent.core.plan.expressions import DAY, RANGES
from reticent.core.plan.types import STRING, DataType, Kind
from reticent.engines.sql.expressions import Rule, Site, numbers, patterns, times
from reticent.engines.sql.expressions.patterns import UnportableError
from reticent.engines.sql.expressions.text import refusing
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
    is_in,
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
            return dialect.mapped(x, lambda item: _level(site, item, enum, STRING))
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
        case Kind.INT, Kind.DATE | Kind.DATETIME | Kind.TIME:
            return numbers.within(site, x, *RANGES[target.kind])
        case Kind.DATE, Kind.DATETIME:
            return multiply(x, dialect.integer(DAY))
        case Kind.DATETIME, Kind.DATE:
            return numbers.floor_quotient(site, x, DAY)
    held_as = dialect.type_name(target)
    return x if dialect.type_name(source) == held_as else cast(x, held_as)


def _level(site: Site, x: Sql, source: DataType, target: DataType) -> Sql:
    """An enum's level as text, or in another enum."""
    if not source.levels:
        return site.dialect.literal(None, target)
    kept = set(source.levels if target.kind is Kind.STRING else target.levels or ())
    levels = [level if level in kept else None for level in source.levels]
    return site.dialect.item_at(numbers.constants(site, levels, target), x)


def _from_text(site: Site) -> Sql:
    match site.result.kind:
        case Kind.ENUM:
            return numbers.looked_up(site, [(level, level) for level in site.result.levels or ()])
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
        (numbers.is_nan(site, x), word("NaN")),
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
    (first, last), days = RANGES[Kind.DATE], numbers.floor_quotient(site, clock, DAY)
    date = case(
        (lt(days, number(first)), word("0000-12-31")),
        (gt(days, number(last)), word("+10000-01-01")),
        otherwise=_date(site, days),
    )
    time = numbers.floor_remainder(site, clock, DAY)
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
    return site.let(inside, lambda it: subtract(times.to_local(replace(site, args=[it])), it))


# Reading a datetime in a format.

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_NAMES = {"month name": _MONTHS.split(), "weekday": _WEEKDAYS.split(), "half": ["am", "pm"]}


class _Token(NamedTuple):
    pattern: str
    """A regex in Polars' dialect. Its groups hold the fields."""
    fields: tuple[str, ...] = ()


def _numeral(field: str, most: int = 2) -> _Token:
    return _Token(rf"\s*([0-9]{{1,{most}}})", (field,))


def _name(field: str, *, whole: bool = False) -> _Token:
    """Names are read in either case, and their first three letters are always enough."""
    names = [f"{n[:3]}(?:{n[3:]})?" if whole and n[3:] else n[:3] for n in _NAMES[field]]
    return _Token(f"((?i-u:{'|'.join(names)}))", (field,))


_OFFSET = ("sign", "offset hours", "offset minutes")
_SIGNED_HOURS = r"([-+\u2212])([0-9]{2})[\s:]*"
_TOKENS = {
    "%Y": _Token(r"\s*([-+][0-9]+|[0-9]{1,4})", ("year",)),
    "%y": _numeral("short year"),
    **dict.fromkeys(("%m", "%-m"), _numeral("month")),
    **dict.fromkeys(("%b", "%h"), _name("month name")),
    "%B": _name("month name", whole=True),
    **dict.fromkeys(("%d", "%-d", "%e"), _numeral("day")),
    "%j": _numeral("ordinal", 3),
    "%a": _name("weekday"),
    "%A": _name("weekday", whole=True),
    **dict.fromkeys(("%H", "%-H"), _numeral("hour")),
    **dict.fromkeys(("%I", "%-I"), _numeral("short hour")),
    "%p": _name("half"),
    "%M": _numeral("minute"),
    "%S": _numeral("second"),
    "%.f": _Token(r"(?:\.([0-9]+))?", ("fraction",)),
    **{f"%.{n}f": _Token(rf"(?:\.([0-9]{{{n}}}))?", ("fraction",)) for n in (3, 6, 9)},
    **{f"%{n}f": _Token(rf"([0-9]{{{n}}})", ("fraction",)) for n in (3, 6, 9)},
    **dict.fromkeys(("%z", "%:z"), _Token(rf"\s*{_SIGNED_HOURS}([0-5][0-9])", _OFFSET)),
    "%#z": _Token(rf"\s*(?:[Zz]|{_SIGNED_HOURS}([0-5][0-9]|$))", _OFFSET),
    "%%": _Token("%"),
}
_MEANINGS = {
    "short year": ["year"],
    "month name": ["month"],
    "short hour": ["hour"],
    "ordinal": ["month", "day"],
}
"""The fields that another spelling of them stands in for."""


def _parse_datetime(site: Site) -> Sql:
    (layout,) = site.options
    with refusing(f"The date format {layout[:200]!r}", site.dialect):
        tokens = _tokens(layout)
        values = {"whole": _capture(site, _whole(tokens), 1)}
        prefix = r"\A"
        for token in tokens:
            for index, field in enumerate(token.fields, 1):
                values[field] = _capture(site, prefix + token.pattern, index)
            prefix += _uncaptured(token)
    return site.dialect.once(
        [_number(site, field, text) for field, text in values.items()],
        lambda *found: _moment(site, dict(zip(values, found, strict=True))),
    )


def _tokens(layout: str) -> list[_Token]:
    if layout.startswith(tuple("-/:.|T")):
        # Whether Polars skips white space before it depends on the rest of the format.
        raise UnportableError("a separator at its start", "Remove it with .str.strip_prefix(...).")
    tokens, space = [_Token(r"\s*")], patterns.spelled(patterns.matching(r"\s"))
    for code in re.findall(r"%[-.:#369]*.?|.", layout, re.DOTALL):
        if code.startswith("%") and code not in _TOKENS:
            raise UnportableError(code, f"Use {' '.join(_TOKENS)}.")
        literal = r"\s*" if code in space else f"\\x{{{ord(code[0]):x}}}"
        tokens.append(_TOKENS.get(code, _Token(literal)))
    read = [each for token in tokens for f in token.fields for each in _MEANINGS.get(f, [f])]
    if twice := [field for field in read if read.count(field) > 1]:
        raise UnportableError(f"two codes for the {twice[0]}", "Read each field once.")
    if re.search(r"%\.[369]?f\s*\.", layout):
        raise UnportableError("a point after an optional fraction", "Use .%3f, .%6f or .%9f.")
    return tokens


def _uncaptured(token: _Token) -> str:
    return re.sub(r"\((?!\?)", "(?:", token.pattern)


def _whole(tokens: Sequence[_Token]) -> str:
    """A regex whose group holds something only if the tokens use up the text.

    Polars lets each field take all it can, and never goes back: 202011 is no %Y%m%d. So after
    each token the rest is optional, which leaves a regex no reason to go back either.
    """
    parts = [_uncaptured(token) for token in tokens]
    last = max(
        index for index, part in enumerate(parts) if not patterns.can_be_empty(patterns.parse(part))
    )
    opening = "".join(f"(?:{part}" for part in parts[:last])
    return rf"\A{opening}({''.join(parts[last:])}\z)?" + ")?" * last


def _capture(site: Site, pattern: str, index: int) -> Sql:
    return site.dialect.regex(patterns.parse(pattern)).extract_or_empty(site.x, index)


def _number(site: Site, field: str, text: Sql) -> Sql:
    if field == "whole":
        return fn("LENGTH", text)
    if field == "sign":
        ahead = is_in(fn("ASCII", text), [number(0), number(ord("+"))])
        return case((ahead, number(1)), otherwise=number(-1))
    if field in _NAMES:
        # The capital of i depends on the JVM's language, so that letter is masked.
        key = fn("UPPER", fn("TRANSLATE", fn("LEFT", text, number(3)), word("iI"), word("??")))
        listed = "".join(name[:3].replace("i", "?").upper().ljust(4) for name in _NAMES[field])
        return site.dialect.quotient(add(fn("INSTR", word(listed), key), number(3)), number(4))
    if field in ("fraction", *_OFFSET):
        text = fn("RPAD", text, number(6 if field == "fraction" else 2), word("0"))
    return cast(fn("NULLIF", text, word("")), "BIGINT", safe=True)


def _day(site: Site, fields: Mapping[str, Sql]) -> Sql:
    if (short := fields.get("short year")) is None:
        year = fields["year"]
    else:
        year = add(short, case((lt(short, number(70)), number(2000)), otherwise=number(1900)))
    if "ordinal" in fields:
        days = times.day_from(site, year, None, fields["ordinal"])
    else:
        month = fields["month" if "month" in fields else "month name"]
        days = times.day_from(site, year, month, fields["day"])
    if "weekday" not in fields:
        return days

    def on_that_weekday(it: Sql) -> Sql:
        # Weekdays are counted from the year 1, and an offset can bring the year 0 into range.
        later = add(it, number(7 * 53))
        return case((eq(times.part_of(site, later, "weekday"), fields["weekday"]), it))

    return site.let(days, on_that_weekday)


def _moment(site: Site, fields: Mapping[str, Sql]) -> Sql:
    """A second of 60 is a leap second, and runs on into the next minute."""
    limits = {"hour": 23, "minute": 59, "second": 60, "fraction": 999_999}
    clock = [
        times.bounded(fields[f], 0, top) if f in fields else number(0) for f, top in limits.items()
    ]
    if "short hour" in fields:
        hour = remainder(times.bounded(fields["short hour"], 1, 12), number(12))
        clock[0] = add(hour, multiply(subtract(fields["half"], number(1)), number(12)))
    if "sign" in fields:
        sign, hours, minutes = (fields[field] for field in _OFFSET)
        ahead = add(multiply(times.bounded(hours, 0, 23), number(60)), minutes)
        clock[1] = subtract(clock[1], multiply(sign, ahead))
    moment = times.moment_from(site, _day(site, fields), clock)
    return times.checked(site, case((gt(fields["whole"], number(0)), moment)))


RULES: dict[str, Rule] = {"cast": _cast, "parse_datetime": _parse_datetime}
