"""Typing rules for text."""

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Option
from reticent.core.plan.types import BOOL, INT, STRING, DataType, Kind
from reticent.core.plan.typing.operands import (
    Rule,
    Typed,
    as_integer,
    as_text,
    bounded_option,
    call,
    convert,
    option,
)


def _pattern(op: str, pattern: Option, is_regex: Option) -> str:
    """Compile a pattern now, on a constant, so that no row can be the first to need it."""
    text = option(op, "pattern", pattern, str)
    regex = text if option(op, "kind of pattern", is_regex, bool) else pl.escape_regex(text)
    try:
        pl.Series([""]).str.contains(regex)
    except pl.exceptions.PolarsError as error:
        reason = next((line for line in str(error).splitlines() if line.startswith("error:")), "")
        raise InvalidInputError(
            f"{text[:200]!r} is not a usable regular expression. {reason}\n"
            "Correct it, or pass literal=True to match the text as it stands."
        ) from None
    return text


def _plain(result: DataType) -> Rule:
    return lambda op, args: call(op, [as_text(op, arg) for arg in args], result)


def _concat(op: str, args: list[Typed], separator: Option, skip_nulls: Option) -> Typed:
    options = option(op, "separator", separator, str), option(op, "null rule", skip_nulls, bool)
    return call(op, [convert(arg, STRING) for arg in args], STRING, *options)


def _contains(op: str, args: list[Typed], pattern: Option, is_regex: Option) -> Typed:
    return call(op, [as_text(op, args[0])], BOOL, _pattern(op, pattern, is_regex), is_regex)


def _part(op: str, args: list[Typed]) -> Typed:
    return call(op, [as_text(op, args[0]), *(as_integer(op, arg) for arg in args[1:])], STRING)


def _strip(op: str, args: list[Typed], characters: Option, start: Option, end: Option) -> Typed:
    if characters is not None:
        option(op, "characters", characters, str)
    sides = option(op, "start", start, bool), option(op, "end", end, bool)
    return call(op, [as_text(op, args[0])], STRING, characters, *sides)


def _replace_text(
    op: str, args: list[Typed], pattern: Option, is_regex: Option, new: Option, every: Option
) -> Typed:
    replacement = option(op, "replacement", new, str), option(op, "extent", every, bool)
    x = as_text(op, args[0])
    return call(op, [x], STRING, _pattern(op, pattern, is_regex), is_regex, *replacement)


def _extract(op: str, args: list[Typed], pattern: Option, group: Option) -> Typed:
    group = bounded_option(op, "group", group, 0, 1000)
    return call(op, [as_text(op, args[0])], STRING, _pattern(op, pattern, True), group)


def _split(op: str, args: list[Typed], separator: Option) -> Typed:
    result = DataType(Kind.LIST, item=STRING)
    return call(op, [as_text(op, args[0])], result, option(op, "separator", separator, str))


RULES: dict[str, Rule] = {
    **dict.fromkeys(("starts_with", "ends_with"), _plain(BOOL)),
    **dict.fromkeys(("lowercase", "uppercase"), _plain(STRING)),
    **dict.fromkeys(("slice", "head", "tail"), _part),
    "length": _plain(INT),
    "concat": _concat,
    "contains": _contains,
    "strip": _strip,
    "replace_text": _replace_text,
    "extract": _extract,
    "split": _split,
}
