"""Typing rules for comparing values, choosing among them and mapping them to others."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.expressions import RANGES, Literal, Option, Value
from reticent.core.plan.types import BOOL, INT, NULL, STRING, DataType, Kind
from reticent.core.plan.typing.operands import (
    Rule,
    Typed,
    bounded_option,
    call,
    checked_literal,
    checked_type,
    checked_values,
    common_type,
    convert,
    convert_values,
    option,
    unify,
    with_levels,
    wrong_type,
)

_ORDERED = (Kind.INT, Kind.FLOAT, Kind.DATE, Kind.DATETIME, Kind.DURATION)
_FARTHEST_ITEM = 1_000_000


def _scalars(op: str, args: Sequence[Typed]) -> tuple[list[Typed], DataType]:
    for arg in args:
        if not arg.dtype.is_scalar:
            raise wrong_type(op, "single values", arg, "For a list, use .list.contains(...).")
    return unify(op, args)


def _equality(op: str, args: list[Typed]) -> Typed:
    met, dtype = _scalars(op, args)
    return call(op, [convert(arg, BOOL) for arg in met] if dtype == NULL else met, BOOL)


def _order(op: str, args: list[Typed]) -> Typed:
    enums = {arg.dtype for arg in args if arg.kind is Kind.ENUM}
    if len(enums) > 1:
        raise InvalidInputError(
            f"{args[0]} and {args[1]} have different levels, so they have no common order.\n"
            "Cast both to one pl.Enum, or to pl.String."
        )
    for enum in enums:
        for arg in args:
            if isinstance(arg.constant, str) and arg.constant not in (enum.levels or ()):
                raise InvalidInputError(
                    f'"{arg.constant}" is not a level, so it has no place in the enum\'s order.\n'
                    f"Use one of {quoted(map(str, enum.levels or ()))}, or cast to pl.String."
                )
        args = [convert(arg, enum) if arg.dtype.is_text else arg for arg in args]
    return _equality(op, args)


def _is_null(op: str, args: list[Typed]) -> Typed:
    return call(op, unify(op, args)[0], BOOL)


def _as_condition(op: str, x: Typed) -> Typed:
    if x.kind not in (Kind.BOOL, Kind.NULL):
        fix = 'Compare it with something, in brackets, as in (pl.col("age") > 17).'
        raise wrong_type(op, "a condition", x, fix)
    return convert(x, BOOL)


def _logic(op: str, args: list[Typed]) -> Typed:
    return call(op, [_as_condition(op, arg) for arg in args], BOOL)


def _case(op: str, args: list[Typed]) -> Typed:
    if len(args) < 3 or len(args) % 2 == 0:
        raise InvalidInputError('"case" takes pairs of a condition and a value, then a default.')
    conditions = [_as_condition("when", arg) for arg in args[:-1:2]]
    (*values, default), dtype = _scalars("when/then", [*args[1::2], args[-1]])
    pairs = [arg for pair in zip(conditions, values, strict=True) for arg in pair]
    return call(op, [*pairs, default], dtype)


def _coalesce(op: str, args: list[Typed]) -> Typed:
    met, dtype = _scalars("fill_null/coalesce", args)
    return call(op, met, dtype)


def _extreme(op: str, args: list[Typed]) -> Typed:
    for arg in args:
        if arg.kind is Kind.ENUM:
            raise wrong_type(op, "numbers, times or plain text", arg)
    met, dtype = _scalars(op, args)
    return met[0] if dtype == NULL else call(op, met, dtype)


def _clip(op: str, args: list[Typed]) -> Typed:
    x, *bounds = args
    if x.kind is Kind.INT:
        bounds = [_whole_if_possible(bound) for bound in bounds]
    met, dtype = _scalars(op, [x, *bounds])
    if dtype.kind not in _ORDERED:
        raise wrong_type(op, "a number or a time", x)
    low, high = met[1].constant, met[2].constant
    if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
        raise InvalidInputError(
            f"The lower bound of clip, {low}, is above the upper bound, {high}.\nSwap them."
        )
    return call(op, met, checked_type(dtype))


def _whole_if_possible(bound: Typed) -> Typed:
    value = bound.constant
    if isinstance(value, float) and value.is_integer() and abs(value) <= RANGES[Kind.INT][1]:
        return checked_literal(int(value), INT)
    return bound


def _keys(op: str, x: Typed, keys: Option, dtype: Option) -> tuple[Typed, dict[int, Value]]:
    """Bring `x` and constants to one type. Give, by position, the constants that x can equal."""
    values, source = checked_values(op, keys, dtype)
    present = [value for value in values if value is not None]
    if x.kind is Kind.ENUM and (source.is_text or not present):
        possible = {None, *(x.dtype.levels or ())}
        return x, {index: value for index, value in enumerate(values) if value in possible}
    if source.is_text and x.kind in (Kind.DATE, Kind.DATETIME, Kind.TIME):
        x, *times = _scalars(op, [x, *(checked_literal(value, STRING) for value in values)])[0]
        return x, {index: time.constant for index, time in enumerate(times)}
    sample = checked_literal(present[0], source) if present else checked_literal(None, NULL)
    (x, _), target = _scalars(op, [x, sample])
    x = convert(x, BOOL) if target == NULL else x
    return x, dict(enumerate(convert_values(values, source, target)))


def _is_in(op: str, args: list[Typed], values: Option, dtype: Option) -> Typed:
    x, keys = _keys(op, args[0], values, dtype)
    present = tuple(key for key in keys.values() if key is not None)
    return call(op, [x], BOOL, present, checked_type(x.dtype))


def _mapping(
    op: str, args: list[Typed], keys: Option, key_type: Option, values: Option, value_type: Option
) -> Typed:
    """Type `lookup` and `replace`. The last argument is what an unmatched row gets."""
    new, new_type = checked_values(op, values, value_type)
    if len(new) != len(option(op, "keys", keys, tuple)):
        raise InvalidInputError("A replacement needs as many new values as old ones.")
    x, old = _keys("replace", args[0], keys, key_type)
    default = x if op == "replace" else args[1]
    result = _mapped_type(new, new_type, default)
    default = convert(default, result)
    if op == "replace":
        x, old = _keys(op, default, keys, key_type)
    if len({key if key == key else "NaN" for key in old.values()}) < len(old):
        raise InvalidInputError("A replacement lists an old value twice.\nList each once.")
    if not old:
        return default
    operands = [x] if op == "replace" else [x, default]
    kept = tuple(convert_values([new[index] for index in old], new_type, result))
    return call(op, operands, result, tuple(old.values()), checked_type(x.dtype), kept, result)


def _mapped_type(new: Sequence[Value], new_type: DataType, default: Typed) -> DataType:
    """The type that holds both the new values and the default."""
    if default.kind is Kind.ENUM and new_type.is_text:
        return with_levels(default.dtype, new)
    sample = next((value for value in new if value is not None), None)
    untyped = sample is None and default.dtype != NULL
    known = checked_literal(sample, NULL if untyped else new_type)
    if known.dtype.is_text and default.kind in (Kind.DATE, Kind.DATETIME, Kind.TIME):
        raise wrong_type("replace", "dates as new values", known, "Pass datetime.date values.")
    return checked_type(_scalars("replace", [known, default])[1])


def _bin(
    op: str, args: list[Typed], breaks: Option, dtype: Option, right_closed: Option, labels: Option
) -> Typed:
    if args[0].kind not in _ORDERED:
        raise wrong_type("cut", "a number or a time", args[0])
    x, converted = _keys("cut", args[0], breaks, dtype)
    edges: tuple[Any, ...] = tuple(converted.values())
    if any(edge is None or edge != edge for edge in edges) or any(
        a >= b for a, b in pairwise(edges)
    ):
        raise InvalidInputError(
            f"Breaks must be distinct, ascending and not missing, unlike {list(edges)}."
        )
    if labels is None:
        result = DataType(Kind.INT, levels=tuple(range(len(edges) + 1)))
    else:
        result = checked_type(DataType(Kind.ENUM, levels=option(op, "labels", labels, tuple)))
        if len(result.levels or ()) != len(edges) + 1:
            raise InvalidInputError(
                f"{len(edges)} breaks make {len(edges) + 1} bins.\nGive one label for each bin."
            )
    closed = option(op, "closed side", right_closed, bool)
    return call(op, [x], result, edges, checked_type(x.dtype), closed, labels)


def _cast(op: str, args: list[Typed], target: Option) -> Typed:
    return convert(args[0], checked_type(option(op, "type", target, DataType)))


def _as_list(op: str, x: Typed) -> DataType:
    if x.dtype.item is None:
        raise wrong_type(op, "a list", x, "Make one from text with .str.split(...).")
    return x.dtype.item


def _list_length(op: str, args: list[Typed]) -> Typed:
    _as_list(op, args[0])
    return call(op, args, INT)


def _list_get(op: str, args: list[Typed], index: Option) -> Typed:
    item = checked_type(_as_list(op, args[0]))
    index = bounded_option(op, "index", index, -_FARTHEST_ITEM, _FARTHEST_ITEM)
    return checked_literal(None, NULL) if item == NULL else call(op, args, item, index)


def _list_join(op: str, args: list[Typed], separator: Option) -> Typed:
    if not _as_list(op, args[0]).is_text:
        raise wrong_type(op, "a list of texts", args[0], "Join single items, or use another list.")
    texts = convert(args[0], DataType(Kind.LIST, item=STRING))
    return call(op, [texts], STRING, option(op, "separator", separator, str))


def _list_contains(op: str, args: list[Typed]) -> Typed:
    items, x = args
    item = _as_list(op, items)
    met = common_type(item, x.dtype)
    if met is None or item == NULL:
        raise wrong_type(op, f"a value to find in a list of {item}", x)
    if isinstance(x.expr, Literal) and x.constant in (item.levels or ()):
        met = item
    items = convert(items, DataType(Kind.LIST, item=met))
    return call(op, [items, convert(x, met)], BOOL)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("eq", "ne", "eq_missing"), _equality),
    **dict.fromkeys(("lt", "le", "gt", "ge"), _order),
    **dict.fromkeys(("not", "and", "or"), _logic),
    **dict.fromkeys(("least", "greatest"), _extreme),
    **dict.fromkeys(("lookup", "replace"), _mapping),
    "is_null": _is_null,
    "is_in": _is_in,
    "case": _case,
    "coalesce": _coalesce,
    "clip": _clip,
    "bin": _bin,
    "cast": _cast,
    "list_length": _list_length,
    "list_get": _list_get,
    "list_join": _list_join,
    "list_contains": _list_contains,
}
