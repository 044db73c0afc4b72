"""Text, compared and counted by code point."""

from contextlib import AbstractContextManager

from sqlglot import exp

from reticent.core.plan.types import STRING
from reticent.engines.lowering import balanced
from reticent.engines.sql.expressions.regex_syntax import (
    EVERY,
    Characters,
    matching,
    parse,
    spelled,
    verbatim,
)
from reticent.engines.sql.expressions.regexes import refusing, template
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
    joined,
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


def refusing_pattern(site: Site) -> AbstractContextManager[None]:
    return refusing(f"The pattern {site.options[0][:200]!r}", site.dialect)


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
    return balanced(joined, parts[1:] if separator else parts)


def _contains(site: Site) -> Sql:
    pattern, is_regex = site.options
    if not is_regex or pattern.isalnum():
        return _exact(site, "CONTAINS", site.dialect.text(pattern))
    with refusing_pattern(site):
        return site.dialect.regex(parse(pattern)).contains(site.x)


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
    with refusing_pattern(site):
        tree = parse(pattern) if is_regex else verbatim(pattern)
        new = template(replacement, tree) if is_regex else [replacement]
        return site.dialect.regex(tree).replace(site.x, new, every)


def _extract(site: Site) -> Sql:
    pattern, group = site.options
    with refusing_pattern(site):
        return site.dialect.regex(parse(pattern)).extract(site.x, group)


def letters(site: Site) -> Sql:
    """The list of a text's characters, which is what splitting at an empty text gives."""
    pattern = site.dialect.regex(Characters(EVERY)).pattern()
    return fn("REGEXP_EXTRACT_ALL", site.x, site.dialect.text(pattern), number(0))


RULES: dict[str, Rule] = {
    "concat": _concat,
    "contains": _contains,
    "starts_with": lambda site: _exact(site, site.dialect.functions.starts_with, site.args[1]),
    "ends_with": lambda site: _exact(site, site.dialect.functions.ends_with, site.args[1]),
    "length": lambda site: _length(site.x),
    "slice": _slice,
    "head": _head,
    "tail": _tail,
    "strip": _strip,
    "replace_text": _replace_text,
    "extract": _extract,
}
