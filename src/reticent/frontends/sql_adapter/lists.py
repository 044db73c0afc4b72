"""Lists: splitting text, reading items, and ANY and ALL."""

import re
from collections.abc import Callable
from functools import partial

import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter.conversions import apply, as_text, null_if
from reticent.frontends.sql_adapter.site import Rule, Site, set_args

_PLAIN_REGEX = re.compile(r"(?:[^\\.^$*+?()\[\]{}|]|\\[\\.^$*+?()\[\]{}|])+")
_MARK = "\uffff"
"""Unicode reserves this code point for a program's own use, so it can mark where to split."""

_QUANTIFIERS = {"ANY": "or", "SOME": "or", "ALL": "and"}


def quantifier(node: exp.Expression) -> tuple[str, exp.Expression] | None:
    """The connective that ANY or ALL stands for, and what it ranges over."""
    if isinstance(node, exp.Any | exp.All):
        return _QUANTIFIERS[node.key.upper()], set_args(node, ["this"])["this"]
    is_call = isinstance(node, exp.Anonymous) and len(node.expressions) == 1
    if is_call and node.name.upper() in _QUANTIFIERS:
        return _QUANTIFIERS[node.name.upper()], node.expressions[0]
    return None


def written_items(node: exp.Expression) -> list[exp.Expression] | None:
    """The items of a list that is written out."""
    while isinstance(node, exp.Paren):
        node = node.this
    if not isinstance(node, exp.Array | exp.Tuple):
        return None
    if not node.expressions:
        raise InvalidInputError("This list is empty.\nWrite at least one item, as in ['a'].")
    return list(set_args(node, ("expressions", "value_constructor"))["expressions"])


def over(connective: str, tests: list[Typed]) -> Typed:
    return tests[0] if len(tests) == 1 else apply(connective, *tests)


def has(items: Typed, x: Typed, miss_with_null: bool | None) -> Typed:
    found = apply("list_contains", items, x)
    miss = apply("and", apply("list_contains", items, None), miss_with_null)
    return null_if(apply("is_null", x), apply("or", found, miss))


def _array_contains(site: Site) -> Typed:
    x = site.arg("expression")
    if listed := written_items(site.raw("this")):
        return over("or", [apply("eq", x, site.translate(each)) for each in listed])
    return has(site.arg(), x, site.conventions.array_miss_with_null)


def _has_several(connective: str, site: Site) -> Typed:
    column, listed = "this", written_items(site.raw("expression"))
    if listed is None and connective == "or":
        column, listed = "expression", written_items(site.raw("this"))
    if listed is None:
        raise site.refusal("needs a list that is written out", "Write it like tags && ['a', 'b'].")
    items = site.arg(column)
    return over(connective, [apply("list_contains", items, site.translate(x)) for x in listed])


def _split(site: Site) -> Typed:
    return apply("split", as_text(site.arg()), options=(site.text("expression", "separator"),))


def _split_on_pattern(site: Site) -> Typed:
    pattern, x = site.text("expression", "pattern"), as_text(site.arg())
    if _PLAIN_REGEX.fullmatch(pattern):
        return apply("split", x, options=(re.sub(r"\\(.)", r"\1", pattern),))
    marked = apply("replace_text", x, options=(pattern, True, _MARK, True))
    if pl.Series([""]).str.contains(pattern).item():
        raise site.refusal(
            f"takes a regular expression, and {pattern[:60]!r} matches empty text",
            "Put a special character in square brackets, as in '[|]'.",
        )
    return apply("split", marked, options=(_MARK,))


def _item(site: Site, first: int) -> Typed:
    items, position = site.arg(), site.integer("position", "position")
    if items.kind is not Kind.LIST:
        raise site.refusal(f"needs a list, not {items}", "For text, use SUBSTRING(x, 1, 2).")
    if 0 <= position < first:
        raise site.refusal("counts from 1", "Use 1 for the first item, and -1 for the last.")
    return apply("list_get", items, options=(position - first * (position > 0),))


def _bracket(site: Site) -> Typed:
    position, *others = site.raw("expressions")
    digits = position.this if isinstance(position, exp.Neg) else position
    if others or not digits.is_string:
        raise site.refusal(
            "takes one position, in digits", "Write tags[1], or SUBSTRING(x, 1, 2) for text."
        )
    number = exp.Literal(this="-" * (digits is not position) + digits.name, is_string=False)
    return _item(site.with_args(position=number), site.conventions.first_item)


def _size(site: Site) -> Typed:
    if "expression" in site.args and site.integer("expression", "dimension") != 1:
        raise site.refusal("has only the dimension 1", "Leave it out.")
    return apply("list_length", site.arg())


def _join(site: Site) -> Typed:
    return apply("list_join", site.arg(), options=(site.text("expression", "separator"),))


def _end(index: int) -> Callable[[Site], Typed]:
    return lambda site: apply("list_get", site.arg(), options=(index,))


_ITEM = Rule("this position", partial(_item, first=1))
_ANY = Rule("this expression", partial(_has_several, "or"))
_ALL = Rule("this expression", partial(_has_several, "and"))

RULES: dict[str, Rule] = {
    "Split": Rule("this expression", _split),
    "RegexpSplit": Rule("this expression", _split_on_pattern),
    "ArrayContains": Rule("this expression", _array_contains),
    **dict.fromkeys(("ArrayOverlaps", "list_has_any", "array_has_any"), _ANY),
    **dict.fromkeys(("ArrayContainsAll", "list_has_all", "array_has_all"), _ALL),
    **dict.fromkeys(("ArraySize", "Cardinality"), Rule("this expression", _size)),
    "Bracket": Rule("this expressions source_offset", _bracket),
    **dict.fromkeys(("list_extract", "list_element", "array_extract", "element_at"), _ITEM),
    **dict.fromkeys(("array_to_string", "array_join"), Rule("this expression", _join)),
    "list_first": Rule("this", _end(0)),
    "list_last": Rule("this", _end(-1)),
}
