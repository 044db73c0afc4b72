"""Reading a datetime in a strftime format, with a regex for each field."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reticent.engines.sql.expressions.regex_syntax import (
    UnportableError,
    can_be_empty,
    matching,
    parse,
    spelled,
)
from reticent.engines.sql.expressions.regexes import refusing
from reticent.engines.sql.expressions.site import Rule, Site, once
from reticent.engines.sql.expressions.times import bounded, checked, day_from, moment_from, part_of
from reticent.engines.sql.trees import (
    Sql,
    add,
    case,
    cast,
    eq,
    fn,
    gt,
    is_in,
    lt,
    multiply,
    number,
    remainder,
    subtract,
    word,
)

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_NAMES = {"month name": _MONTHS.split(), "weekday": _WEEKDAYS.split(), "half": ["am", "pm"]}


class _Token(NamedTuple):
    pattern: str
    """A regex in Polars' dialect. Its groups hold the fields."""
    fields: tuple[str, ...] = ()


def _digits(field: str, most: int = 2) -> _Token:
    return _Token(rf"\s*([0-9]{{1,{most}}})", (field,))


def _name(field: str, *, whole: bool = False) -> _Token:
    """Names are read in either case, and their first three letters are always enough."""
    names = [f"{n[:3]}(?:{n[3:]})?" if whole and n[3:] else n[:3] for n in _NAMES[field]]
    return _Token(f"((?i-u:{'|'.join(names)}))", (field,))


_OFFSET = ("sign", "offset hours", "offset minutes")
_SIGNED_HOURS = r"([-+\u2212])([0-9]{2})[\s:]*"
_TOKENS = {
    "%Y": _Token(r"\s*([-+][0-9]+|[0-9]{1,4})", ("year",)),
    "%y": _digits("short year"),
    **dict.fromkeys(("%m", "%-m"), _digits("month")),
    **dict.fromkeys(("%b", "%h"), _name("month name")),
    "%B": _name("month name", whole=True),
    **dict.fromkeys(("%d", "%-d", "%e"), _digits("day")),
    "%j": _digits("ordinal", 3),
    "%a": _name("weekday"),
    "%A": _name("weekday", whole=True),
    **dict.fromkeys(("%H", "%-H"), _digits("hour")),
    **dict.fromkeys(("%I", "%-I"), _digits("short hour")),
    "%p": _name("half"),
    "%M": _digits("minute"),
    "%S": _digits("second"),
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
    return once(
        site.dialect,
        [_number(site, field, text) for field, text in values.items()],
        lambda *numbers: _moment(site, dict(zip(values, numbers, strict=True))),
    )


def _tokens(layout: str) -> list[_Token]:
    if layout.startswith(tuple("-/:.|T")):
        # Whether Polars skips white space before it depends on the rest of the format.
        raise UnportableError("a separator at its start", "Remove it with .str.strip_prefix(...).")
    tokens, space = [_Token(r"\s*")], spelled(matching(r"\s"))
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
    last = max(index for index, part in enumerate(parts) if not can_be_empty(parse(part)))
    opening = "".join(f"(?:{part}" for part in parts[:last])
    return rf"\A{opening}({''.join(parts[last:])}\z)?" + ")?" * last


def _capture(site: Site, pattern: str, index: int) -> Sql:
    return site.dialect.regex(parse(pattern)).extract_or_empty(site.x, index)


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
        days = day_from(site, year, None, fields["ordinal"])
    else:
        month = fields["month" if "month" in fields else "month name"]
        days = day_from(site, year, month, fields["day"])
    if "weekday" not in fields:
        return days

    def on_that_weekday(it: Sql) -> Sql:
        # Weekdays are counted from the year 1, and an offset can bring the year 0 into range.
        later = add(it, number(7 * 53))
        return case((eq(part_of(site, later, "weekday"), fields["weekday"]), it))

    return site.let(days, on_that_weekday)


def _moment(site: Site, fields: Mapping[str, Sql]) -> Sql:
    """A second of 60 is a leap second, and runs on into the next minute."""
    limits = {"hour": 23, "minute": 59, "second": 60, "fraction": 999_999}
    clock = [bounded(fields[f], 0, top) if f in fields else number(0) for f, top in limits.items()]
    if "short hour" in fields:
        hour = remainder(bounded(fields["short hour"], 1, 12), number(12))
        clock[0] = add(hour, multiply(subtract(fields["half"], number(1)), number(12)))
    if "sign" in fields:
        sign, hours, minutes = (fields[field] for field in _OFFSET)
        ahead = add(multiply(bounded(hours, 0, 23), number(60)), minutes)
        clock[1] = subtract(clock[1], multiply(sign, ahead))
    moment = moment_from(site, _day(site, fields), clock)
    return checked(site, case((gt(fields["whole"], number(0)), moment)))


RULES: dict[str, Rule] = {"parse_datetime": _parse_datetime}
