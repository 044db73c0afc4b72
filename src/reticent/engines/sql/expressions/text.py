"""Text, compared and counted by code point."""

from contextlib import AbstractContextManager

from sqlglot import exp

from reticent.core.plan.types import STRING
from reticent.engines.sql.expressions import regexes
from reticent.engines.sql.expressions.characters import EVERY, matching, spelled
from reticent.engines.sql.expressions.letter_cases import change_case
from reticent.engines.sql.expressions.regex_syntax import Characters, parse, verbatim
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import (
    Sql,
    add,
    all_of,
    case,
    cast,
    fn,
    ge,
    is_null,
    lt,
    negated,
    number,
    subtract,
)

_LONGEST = 2**31 - 2
"""No text on Spark is longer, and neither engine takes a position much beyond it."""
_FARTHEST = 2**40
"""The Polars engine goes no further back from the end of a text."""


def _exact(site: Site, name: str, other: Sql, *rest: Sql) -> Sql:
    """A function that looks for one text in another, whatever the collation."""
    return fn(name, site.dialect.comparable(site.x, STRING), other, *rest)


def _refusing(site: Site) -> AbstractContextManager[None]:
    return regexes.refusing(f"The pattern {site.options[0][:200]!r}", site.dialect)


def _affix(site: Site, spark_name: str, duckdb_name: str) -> Sql:
    return _exact(site, spark_name if site.on_spark else duckdb_name, site.args[1])


def _length(x: Sql) -> Sql:
    return cast(fn("LENGTH", x), "BIGINT")


def _limited(count: Sql) -> Sql:
    """A count that is not negative and fits an INT. Null becomes 0."""
    return cast(fn("LEAST", fn("GREATEST", count, number(0)), number(_LONGEST)), "INT")


def _place(x: Sql, offset: Sql) -> Sql:
    """How many characters precede an offset that counts from the end if it is negative."""
    from_end = add(_length(x), fn("LEAST", fn("GREATEST", offset, number(-_FARTHEST)), number(0)))
    return case((lt(offset, number(0)), from_end), otherwise=offset)


def _window(x: Sql, start: Sql, length: Sql | None = None) -> Sql:
    count = [] if length is None else [_limited(length)]
    return fn("SUBSTRING", x, add(_limited(start), number(1)), *count)


def _slice(site: Site) -> Sql:
    x, offset, length = site.args
    first, count = site.constant(1), site.constant(2)
    if first is not None and count is not None and min(first, count) >= 0:
        return fn("SUBSTRING", x, number(min(first, _LONGEST) + 1), number(min(count, _LONGEST)))
    start = _place(x, offset)
    # The part of the window that lies before the text is lost. Neither sum can overflow.
    inside = add(fn("GREATEST", length, number(0)), fn("LEAST", start, number(0)))
    part = _window(x, start, case((is_null(length), number(_LONGEST)), otherwise=inside))
    valid = ge(fn("COALESCE", length, number(0)), number(0))
    return case((all_of(negated(is_null(offset)), valid), part))


def _head(site: Site) -> Sql:
    x, count = site.args
    return case((negated(is_null(count)), _window(x, number(0), _place(x, count))))


def _tail(site: Site) -> Sql:
    x, count = site.args
    start = subtract(_length(x), _limited(_place(x, count)))
    return case((negated(is_null(count)), _window(x, start)))


def _concat(site: Site) -> Sql:
    separator, skip_nulls = site.options
    between = site.dialect.text(separator)
    if skip_nulls:
        return fn("CONCAT_WS", between, *site.args)
    parts = [each for arg in site.args for each in ([between, arg] if separator else [arg])]
    return _joined(parts[1:] if separator else parts)


def _joined(parts: list[Sql]) -> Sql:
    """By halves, since a long chain would overflow the stack of an engine's parser."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    return exp.Paren(this=exp.DPipe(this=_joined(parts[:half]), expression=_joined(parts[half:])))


def _contains(site: Site) -> Sql:
    pattern, is_regex = site.options
    if not is_regex or pattern.isalnum():
        return _exact(site, "CONTAINS", site.dialect.text(pattern))
    with _refusing(site):
        return regexes.contains(site.x, parse(pattern), site.dialect)


def _strip(site: Site) -> Sql:
    characters, start, end = site.options
    characters = spelled(matching(r"\s")) if characters is None else characters
    if not characters or not (start or end):
        return site.x
    side = "BOTH" if start and end else "LEADING" if start else "TRAILING"
    return exp.Trim(this=site.x, expression=site.dialect.text(characters), position=side)


def _replace_text(site: Site) -> Sql:
    pattern, is_regex, replacement, every = site.options
    if every and pattern and not is_regex:
        return _exact(site, "REPLACE", site.dialect.text(pattern), site.dialect.text(replacement))
    with _refusing(site):
        tree = parse(pattern) if is_regex else verbatim(pattern)
        new = regexes.template(replacement, tree) if is_regex else [replacement]
        return regexes.replace(site.x, tree, new, every, site.dialect)


def _extract(site: Site) -> Sql:
    pattern, group = site.options
    with _refusing(site):
        return regexes.extract(site.x, parse(pattern), group, site.dialect)


def _split(site: Site) -> Sql:
    (separator,) = site.options
    if not separator:
        return regexes.every_match(site.x, Characters(EVERY), site.dialect)
    if not site.on_spark:
        return _exact(site, "STRING_SPLIT", site.dialect.text(separator))
    with _refusing(site):
        return regexes.split(site.x, verbatim(separator), site.dialect)


RULES: dict[str, Rule] = {
    "concat": _concat,
    "contains": _contains,
    "starts_with": lambda site: _affix(site, "STARTSWITH", "PREFIX"),
    "ends_with": lambda site: _affix(site, "ENDSWITH", "SUFFIX"),
    "lowercase": lambda site: change_case(site.x, site.dialect, upper=False),
    "uppercase": lambda site: change_case(site.x, site.dialect, upper=True),
    "length": lambda site: _length(site.x),
    "slice": _slice,
    "head": _head,
    "tail": _tail,
    "strip": _strip,
    "replace_text": _replace_text,
    "extract": _extract,
    "split": _split,
}
