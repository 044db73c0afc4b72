"""Functions of text."""

import re
from functools import partial

import polars as pl

from reticent.core.plan.types import INT, Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.composed import text
from reticent.frontends.sql_adapter.conversions import apply, as_text, cast
from reticent.frontends.sql_adapter.lists import has
from reticent.frontends.sql_adapter.patterns import first_match
from reticent.frontends.sql_adapter.site import Rule, Site


def _text(site: Site, name: str = "this") -> Typed:
    return as_text(site.arg(name))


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
    if isinstance(start.constant, str) and "length" not in site.args:
        # PostgreSQL takes a pattern there, and gives its first group if it has one.
        has_group = re.search(r"\((?!\?)", re.sub(r"\\.|\[[^]]*\]", "", start.constant))
        return first_match(site.with_args(expression=site.raw("start")), int(bool(has_group)))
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
    if (x := site.arg()).kind is Kind.LIST:
        return has(x, site.arg("expression"), False)
    return apply("contains", as_text(x), options=(site.text("expression", "text to find"), False))


def _length(site: Site) -> Typed:
    x = site.arg()
    return apply("list_length", x) if x.kind is Kind.LIST else apply("length", as_text(x))


def _split_part(site: Site) -> Typed:
    separator, position = site.text("delimiter", "separator"), site.integer("index", "position")
    if not separator or not 1 <= abs(position) <= 100:
        raise site.refusal(
            "needs a separator, and a position from 1 to 100 or its negative",
            "Write SPLIT_PART(code, '-', 1).",
        )
    x, mark = _text(site), pl.escape_regex(separator)
    if position < 0:
        found = site.typed(text.piece(x.expr, separator, position))
    else:
        pattern = rf"(?s)\A(?:.*?{mark}){{{position - 1}}}(.*?)(?:{mark}|\z)"
        found = apply("extract", x, options=(pattern, 1))
    return apply("coalesce", found, apply("head", x, 0))


def _substring_index(site: Site) -> Typed:
    separator, count = site.text("delimiter", "separator"), site.integer("count", "count")
    return site.typed(text.outer_pieces(_text(site).expr, separator, count))


def _position(site: Site) -> Typed:
    return site.typed(text.position(_text(site).expr, site.text("substr", "text to find")))


def _pad(at_start: bool, site: Site) -> Typed:
    width = site.integer("width", "width")
    fill = site.text("fill", "padding") if "fill" in site.args else " "
    return site.typed(text.padded(apply("head", _text(site), width).expr, width, fill, at_start))


def _unary(op: str) -> Rule:
    return Rule("this", lambda site: apply(op, _text(site)))


def _binary(op: str) -> Rule:
    return Rule("this expression", lambda site: apply(op, _text(site), _text(site, "expression")))


# Only some versions of sqlglot mark how positions are clamped, so the conventions decide.
RULES: dict[str, Rule] = {
    "Length": Rule("this", _length),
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
    "prefix": _binary("starts_with"),
    "suffix": _binary("ends_with"),
    "mid": Rule("this start length", _substring),
    "split_part": Rule("this delimiter index", _split_part),
    "substring_index": Rule("this delimiter count", _substring_index),
    **dict.fromkeys(("StrPosition", "strpos", "instr"), Rule("this substr", _position)),
    **dict.fromkeys(("locate", "charindex"), Rule("substr this", _position)),
    "lpad": Rule("this width fill", partial(_pad, True)),
    "rpad": Rule("this width fill", partial(_pad, False)),
}
