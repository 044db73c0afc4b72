"""Functions of text, patterns, and the lists that SPLIT makes."""

import re
from functools import partial

import polars as pl
from sqlglot import exp

from reticent.core.plan.types import INT, Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter.conversions import apply, as_text, cast, null_if
from reticent.frontends.sql_adapter.site import Rule, Site, set_args, unsupported

_PLAIN_REGEX = re.compile(r"(?:[^\\.^$*+?()\[\]{}|]|\\[\\.^$*+?()\[\]{}|])+")
_MARK = "\uffff"
"""Unicode reserves this code point for a program's own use, so it can mark where to split."""


def _text(site: Site, name: str = "this") -> Typed:
    return as_text(site.arg(name))


def _like(site: Site, escape: str | None) -> Typed:
    if site.arg("expression").kind is Kind.NULL:
        return apply("eq", _text(site), None)
    pieces = []
    characters = iter(site.text("expression", "pattern"))
    for character in characters:
        if character != escape:
            pieces.append({"%": ".*", "_": "."}.get(character) or pl.escape_regex(character))
        elif (escaped := next(characters, "")) in ("%", "_", escape):
            pieces.append(pl.escape_regex(escaped))
        else:
            raise site.refusal(
                f"has the escape character {escape} before something other than % or _",
                "Double it to match the character itself.",
            )
    flags = "(?si)" if isinstance(site.node, exp.ILike) else "(?s)"
    found = apply("contains", _text(site), options=(rf"{flags}\A{''.join(pieces)}\z", True))
    return apply("not", found) if "negate" in site.args else found


_LIKE = Rule("this expression negate", lambda site: _like(site, site.conventions.like_escape))


def _escape(site: Site) -> Typed:
    like, escape = site.raw("this"), site.text("expression", "escape character")
    if not isinstance(like, exp.Like | exp.ILike):
        raise unsupported(like)
    if len(escape) != 1:
        raise site.refusal("needs one escape character", "Write it like ESCAPE '!'.")
    return _like(Site(like, set_args(like, _LIKE.args.split()), site.scope, site.translate), escape)


def _rlike(site: Site) -> Typed:
    return apply("contains", _text(site), options=(site.text("expression", "pattern"), True))


def _trim(site: Site) -> Typed:
    characters = site.text("expression", "characters") if "expression" in site.args else " "
    side = site.args.get("position")
    return apply("strip", _text(site), options=(characters, side != "TRAILING", side != "LEADING"))


def _count(site: Site, name: str) -> Typed:
    count = site.arg(name)
    if count.kind not in (Kind.INT, Kind.NULL):
        raise site.refusal(f"needs an integer, not {count}", "Use CAST(... AS INT).")
    count = cast(count, INT)
    return apply("clip", count, 0, None) if site.conventions.clamps_positions else count


def _substring(site: Site) -> Typed:
    start = site.arg("start")
    offset = apply("case", apply("gt", start, 0), apply("subtract", start, 1), start)
    if "length" not in site.args:
        return apply("slice", _text(site), offset, None)
    length = _count(site, "length")
    if not site.conventions.clamps_positions:
        # Position 0 lies before the text, and uses up one of the length.
        is_early = apply("and", apply("eq", start, 0), apply("gt", length, 0))
        length = apply("subtract", length, is_early)
    # To our operator a null length is unlimited, and a negative one gives null.
    return apply("slice", _text(site), offset, apply("coalesce", length, -1))


def _end(op: str, site: Site) -> Typed:
    return apply(op, _text(site), _count(site, "expression"))


def _concat(site: Site) -> Typed:
    return apply("concat", *map(as_text, site.items()), options=("", "coalesce" in site.args))


def _pipes(site: Site) -> Typed:
    return apply("concat", _text(site), _text(site, "expression"), options=("", False))


def _concat_ws(site: Site) -> Typed:
    separator, *parts = site.items()
    if not isinstance(separator.constant, str) or not parts:
        raise site.refusal("needs a constant separator, then texts", "Write CONCAT_WS('-', a, b).")
    return apply("concat", *map(as_text, parts), options=(separator.constant, True))


def _replace(site: Site) -> Typed:
    old = site.text("expression", "text to find")
    new = site.text("replacement", "replacement") if "replacement" in site.args else ""
    x = _text(site)
    return apply("replace_text", x, options=(old, False, new, True)) if old else x


def _contains(site: Site) -> Typed:
    return apply("contains", _text(site), options=(site.text("expression", "text to find"), False))


def _split(site: Site) -> Typed:
    return apply("split", _text(site), options=(site.text("expression", "separator"),))


def _split_on_pattern(site: Site) -> Typed:
    pattern, x = site.text("expression", "pattern"), _text(site)
    if _PLAIN_REGEX.fullmatch(pattern):
        return apply("split", x, options=(re.sub(r"\\(.)", r"\1", pattern),))
    marked = apply("replace_text", x, options=(pattern, True, _MARK, True))
    if pl.Series([""]).str.contains(pattern).item():
        raise site.refusal(
            f"takes a regular expression, and {pattern[:60]!r} matches empty text",
            "Put a special character in square brackets, as in '[|]'.",
        )
    return apply("split", marked, options=(_MARK,))


def _array_contains(site: Site) -> Typed:
    items, x = site.arg(), site.arg("expression")
    found = apply("list_contains", items, x)
    miss = apply("and", apply("list_contains", items, None), site.conventions.array_miss_with_null)
    return null_if(apply("is_null", x), apply("or", found, miss))


def _unary(op: str) -> Rule:
    return Rule("this", lambda site: apply(op, _text(site)))


def _binary(op: str) -> Rule:
    return Rule("this expression", lambda site: apply(op, _text(site), _text(site, "expression")))


# Only some versions of sqlglot mark how positions are clamped, so the conventions decide.
RULES: dict[str, Rule] = {
    "Like": _LIKE,
    "ILike": _LIKE,
    "Escape": Rule("this expression", _escape),
    "RegexpLike": Rule("this expression", _rlike),
    "Length": _unary("length"),
    "Lower": _unary("lowercase"),
    "Upper": _unary("uppercase"),
    "Trim": Rule("this expression position", _trim),
    "btrim": Rule("this expression", _trim),
    "Substring": Rule("this start length zero_start", _substring),
    "Left": Rule("this expression negative_length_returns_empty", partial(_end, "head")),
    "Right": Rule("this expression negative_length_returns_empty", partial(_end, "tail")),
    "Concat": Rule("expressions safe coalesce", _concat),
    "ConcatWs": Rule("expressions safe coalesce flatten", _concat_ws),
    "DPipe": Rule("this expression safe", _pipes),
    "Replace": Rule("this expression replacement", _replace),
    "Contains": Rule("this expression", _contains),
    "StartsWith": _binary("starts_with"),
    "EndsWith": _binary("ends_with"),
    "Split": Rule("this expression", _split),
    "RegexpSplit": Rule("this expression", _split_on_pattern),
    "ArrayContains": Rule("this expression", _array_contains),
    **dict.fromkeys(
        ("ArraySize", "Cardinality"), Rule("this", lambda site: apply("list_length", site.arg()))
    ),
}
