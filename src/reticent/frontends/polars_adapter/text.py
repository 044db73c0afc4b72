"""The functions of Polars' .str namespace."""

import re

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Expr
from reticent.core.plan.types import INT, STRING, Kind
from reticent.frontends.polars_adapter.constants import cast_to, named_type, read_type
from reticent.frontends.polars_adapter.times import check_ambiguous
from reticent.frontends.polars_adapter.tree import (
    Function,
    Invocation,
    direct,
    fields,
    items,
    reads_other_rows,
    unsupported,
    variant,
)


def _contains(use: Invocation) -> Expr:
    literal, _ = use.fields("literal", "strict")
    return Call("contains", (use.args[0],), (use.constant(1, "pattern"), not literal))


def _strip(name: str, start: bool, end: bool) -> Function:
    def build(use: Invocation) -> Expr:
        return Call("strip", (use.args[0],), (use.constant(1, "characters"), start, end))

    return Function(name, build, (2,))


def _strip_affix(name: str, shape: str) -> Function:
    def build(use: Invocation) -> Expr:
        affix = use.constant(1, "text")
        if not isinstance(affix, str):
            raise InvalidInputError(f"{name} needs text, not {affix!r}.")
        pattern = shape.format(pl.escape_regex(affix))
        return Call("replace_text", (use.args[0],), (pattern, True, "", False))

    return Function(name, build, (2,))


def _replace(use: Invocation) -> Expr:
    count, literal = use.fields("n", "literal")
    if count not in (1, -1):
        raise unsupported(f"str.replace(n={count})", "Replace the first match, or use replace_all.")
    pattern, replacement = use.constant(1, "pattern"), use.constant(2, "replacement")
    return Call("replace_text", (use.args[0],), (pattern, not literal, replacement, count == -1))


def _extract(use: Invocation) -> Expr:
    return Call("extract", (use.args[0],), (use.constant(1, "pattern"), use.options))


def _split(use: Invocation) -> Expr:
    if use.options is not False:
        raise unsupported("str.split(inclusive=True)", "Leave it out.")
    return Call("split", (use.args[0],), (use.constant(1, "separator"),))


def _concat(use: Invocation) -> Expr:
    return Call("concat", tuple(use.args), tuple(use.fields("delimiter", "ignore_nulls")))


def _to_integer(use: Invocation) -> Expr:
    target, _ = use.fields("dtype", "strict")
    if use.constant(1, "base") != 10:
        raise unsupported("str.to_integer in a base other than 10")
    text = Call("cast", (use.args[0],), (STRING,))
    return Call("cast", (text,), (INT,)) if target is None else cast_to(text, {"Literal": target})


def _strptime(use: Invocation) -> Expr:
    target, settings = items(use.name, use.options, 2)
    layout, _, exact, _ = fields(use.name, settings, "format", "strict", "exact", "cache")
    if layout is None:
        raise reads_other_rows(
            "Parsing dates with an inferred format",
            'Give the format, as in .str.to_date("%Y-%m-%d").',
        )
    if not exact:
        raise unsupported("Parsing dates with exact=False", "Use .str.extract(...) first.")
    check_ambiguous(use, 1)
    tag, body = variant(named_type(target))
    # Polars picks a unit to suit the format's fraction of a second. Ours is always the same.
    if tag == "Datetime":
        body = ["Microseconds", items(use.name, body, 2)[1]]
    dtype = read_type({tag: body})
    parsed = Call("parse_datetime", (use.args[0],), (layout,))
    has_offset = re.search(r"%[:#]?z", layout.replace("%%", ""))
    if dtype.kind is Kind.DATETIME and dtype.zone is None:
        return parsed
    if dtype.zone is not None and not has_offset:
        return Call("from_local", (parsed,), (dtype.zone,))
    return Call("cast", (parsed,), (dtype,))


FUNCTIONS: dict[str, Function] = {
    "Contains": Function("str.contains", _contains, (2,), has_options=True),
    "StartsWith": direct("str.starts_with", "starts_with", arity=2),
    "EndsWith": direct("str.ends_with", "ends_with", arity=2),
    "Lowercase": direct("str.to_lowercase", "lowercase"),
    "Uppercase": direct("str.to_uppercase", "uppercase"),
    "LenChars": direct("str.len_chars", "length"),
    "Slice": direct("str.slice", "slice", arity=3),
    "Head": direct("str.head", "head", arity=2),
    "Tail": direct("str.tail", "tail", arity=2),
    "StripChars": _strip("str.strip_chars", True, True),
    "StripCharsStart": _strip("str.strip_chars_start", True, False),
    "StripCharsEnd": _strip("str.strip_chars_end", False, True),
    "StripPrefix": _strip_affix("str.strip_prefix", "^{}"),
    "StripSuffix": _strip_affix("str.strip_suffix", "{}$"),
    "Replace": Function("str.replace", _replace, (3,), has_options=True),
    "Extract": Function("str.extract", _extract, (2,), has_options=True),
    "Split": Function("str.split", _split, (2,), has_options=True),
    "ConcatHorizontal": Function("pl.concat_str", _concat, None, has_options=True),
    "ToInteger": Function("str.to_integer", _to_integer, (2,), has_options=True),
    "Strptime": Function("str.strptime", _strptime, (2,), has_options=True),
}
