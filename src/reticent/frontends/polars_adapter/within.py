"""Polars' nodes that read several rows of a group, as marks for `frontends/per_person.py`."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from reticent.core.plan.expressions import Call, Expr, Literal, Option
from reticent.core.plan.types import DURATION
from reticent.frontends.per_person import AGGREGATE, ALONG
from reticent.frontends.polars_adapter.tree import (
    Node,
    fields,
    items,
    read_literal,
    unknown_form,
    unsupported,
    variant,
)
from reticent.frontends.windows import TRUE, is_present, op

Reading: TypeAlias = tuple[Sequence[Node], Callable[..., Expr]]
"""The nodes that are operands, and what to make of their trees. The first gives the name."""

_AGGREGATES = {
    "Sum": "sum",
    "Mean": "mean",
    "Median": "median",
    "NUnique": "n_unique",
    "First": "first",
    "Last": "last",
    "FirstNonNull": "first_present",
    "LastNonNull": "last_present",
}
_RUNNING = {"CumSum": "sum", "CumMin": "min", "CumMax": "max"}
_REPEATS = {
    "IsUnique": "is_unique",
    "IsDuplicated": "is_duplicated",
    "IsFirstDistinct": "is_first_distinct",
    "IsLastDistinct": "is_last_distinct",
}
_ANY_LENGTH = 2**62


def read_over(body: Node) -> tuple[Node, Node, Node, tuple[bool, ...]]:
    """The function, the lists of keys to group and to sort by, and the two flags of that sort."""
    known = {name: x for name, x in body.items() if name != "may_reorder"}
    inner, by, order, how = fields("over", known, "function", "partition_by", "order_by", "mapping")
    if how != "GroupsToRows":
        raise unsupported("over(mapping_strategy=...)", "Leave it out, or use .group_by(...).")
    if order is None:
        return inner, by, [], (False, False)
    key, said = items("over", order, 2)
    keys, packed = _parts(key)
    flags = (any([said[name], *packed.get(name, ())]) for name in ("descending", "nulls_last"))
    return inner, by, keys, tuple(flags)


def read_within(tag: str, body: Node) -> Reading | None:
    """None for a node that reads only its own row, or that is unknown."""
    match tag:
        case "Agg":
            return _read_aggregate(*variant(body))
        case "Filter":
            return fields("filter", body, "input", "by"), _along("filter")
        case "Sort":
            values, how = fields("sort", body, "expr", "options")
            return [values], _along("sort", (how["descending"],), (how["nulls_last"],))
        case "SortBy":
            values, by, how = fields("sort_by", body, "expr", "by", "sort_options")
            flags = [how[name] for name in ("descending", "nulls_last")]
            return [values, *by], _along("sort", *(tuple(x * len(by))[: len(by)] for x in flags))
        case "Slice":
            values, offset, length = fields("slice", body, "input", "offset", "length")
            most = _constant("slice", length, int, type(None))
            span = _constant("slice", offset, int), _ANY_LENGTH if most is None else most
            return [values], _along("slice", *span)
        case "Gather" if body.get("returns_scalar"):
            return _read_get(body["expr"], body["idx"])
        case "Function":
            inputs, function = fields("a function", body, "input", "function")
            return _read_function(inputs, *variant(function))
    return None


def _aggregate(*options: Option) -> Callable[..., Expr]:
    return lambda values: Call(AGGREGATE, (values,), options)


def _along(*options: Option) -> Callable[..., Expr]:
    return lambda *args: Call(ALONG, args, options)


def _read_aggregate(kind: str, body: Node) -> Reading:
    if kind in _AGGREGATES:
        return [body], _aggregate(_AGGREGATES[kind])
    if kind == "Count":
        values, with_nulls = fields("count", body, "input", "include_nulls")
        return [values], _aggregate("len" if with_nulls else "count")
    if kind in ("Min", "Max") and not fields(kind, body, "input", "propagate_nans")[1]:
        return [body["input"]], _aggregate(kind.lower())
    if kind in ("Std", "Var"):
        values, ddof = items(kind.lower(), body, 2)
        return [values], _aggregate(kind.lower(), ddof)
    if kind == "Quantile":
        return _read_quantile(*fields("quantile", body, "expr", "quantile", "method"))
    raise unsupported(
        f"The aggregate {kind.lower()} of a person's rows",
        "Use len, count, null_count, n_unique, sum, mean, median, quantile, std, var, min, max, "
        "first, last, any or all.",
    )


def _read_quantile(values: Node, node: Node, method: str) -> Reading:
    rank = _constant("quantile", node, int, float)
    if not 0 <= rank <= 1:
        raise unsupported(f"A quantile of {rank}", "Give a number from 0 to 1.")
    name = "discrete" if method == "Equiprobable" else method.lower()
    return [values], _aggregate("quantile", float(rank), name)


def _read_get(values: Node, index: Node) -> Reading:
    match index:
        case {"Function": {"input": [by], "function": "ArgMax" | "ArgMin" as which}}:
            return [values, by], _at_extreme(which == "ArgMax")
    one = _along("slice", _constant("get", index, int), 1)
    return [values], lambda x: _aggregate("max")(one(x))


def _at_extreme(greatest: bool) -> Callable[..., Expr]:
    def build(values: Expr, by: Expr) -> Expr:
        known = (_along("filter")(each, is_present(by)) for each in (values, by))
        return _aggregate("first")(_along("sort", (greatest,), (True,))(*known))

    return build


def _read_function(inputs: Sequence[Node], name: str, how: Node) -> Reading | None:
    first = inputs[:1]
    match name, how:
        case "NullCount", None:
            return first, _aggregate("null_count")
        case "Boolean", {"Any": {"ignore_nulls": True}} | {"All": {"ignore_nulls": True}}:
            return first, _aggregate(variant(how)[0].lower())
        case "Boolean", str() if how in _REPEATS:
            return _parts(inputs[0])[0], _along(_REPEATS[how])
        case "Quantile", {"method": method}:
            return _read_quantile(inputs[0], inputs[1], method)
        case "MaxBy" | "MinBy", None:
            return inputs, _at_extreme(name == "MaxBy")
        case "DropNulls", None:
            return first, lambda x: _along("filter")(x, is_present(x))
        case "Unique" | "Mode" | "Reverse", _:
            return first, _along(name.lower())
        case ("Shift" | "ShiftAndFill" | "PctChange", None) | ("Diff", "Ignore"):
            function = {"Diff": "diff", "PctChange": "pct_change"}.get(name, "shift")
            back = -_constant(function, inputs[1], int)
            return [*first, *inputs[2:]], _along(function, back, back)
        case "RLEID", None:
            return first, _along("rle_id", -1, -1)
        case "CumSum" | "CumMin" | "CumMax" | "CumCount", {"reverse": backwards}:
            span = (0, None) if backwards else (None, 0)
            if name == "CumCount":
                return first, _along("frame", *span, 0, "count")
            return first, _along("running", *span, _RUNNING[name])
        case "Rank", {"options": {"method": str(method), "descending": descending}}:
            if method == "Random":
                raise unsupported('rank("random")', 'Use rank("ordinal").')
            return first, _along("rank", method.lower(), descending)
        case "FillNullWithStrategy", {"Forward": most}:
            return first, _along("frame", most and -most, 0, 0, "last_present")
        case "FillNullWithStrategy", {"Backward": most}:
            return first, _along("frame", 0, most, 0, "first_present")
        case "FillNullWithStrategy", "Min" | "Max" | "Mean":
            return first, lambda x: op("coalesce", x, _aggregate(how.lower())(x))
        case "RollingExpr", {"function": str(function), "options": dict(options)}:
            return first, _read_rolling(function.lower(), options)
        case "RollingExprBy", {"function_by": str(function), "options": dict(options)}:
            return inputs, _read_rolling_by(function.lower().removesuffix("by"), options)
        case "TopK", {"descending": lowest}:
            best = _along("slice", 0, _constant("top_k", inputs[1], int))
            return first, lambda x: best(_along("sort", (not lowest,), (True,))(x))
        case "Range", {"IntRange": {"step": 1}}:
            return _read_range(*inputs)
    return None


def _rolled(function: str, how: dict[str, Any]) -> tuple[Option, ...]:
    """The least number of values, the function, and its options."""
    if function not in ("sum", "mean", "min", "max", "std", "var") or how.get("weights"):
        raise unsupported(
            f"rolling_{function}, or a rolling function with weights,",
            "Use rolling_sum, rolling_mean, rolling_min, rolling_max, rolling_std or rolling_var.",
        )
    ddof = [variant(how["fn_params"])[1]["ddof"]] if function in ("std", "var") else []
    return how.get("min_samples", how.get("min_periods")), function, *ddof


def _read_rolling_by(function: str, how: dict[str, Any]) -> Callable[..., Expr]:
    size, span = how["window_size"], _along("span", how["closed_window"], *_rolled(function, how))
    if size["negative"]:
        raise unsupported("A rolling window of negative length", "Leave out the minus sign.")

    def build(values: Expr, time: Expr) -> Expr:
        start, calendar = time, (-size["months"], -7 * size["weeks"] - size["days"])
        if size["parsed_int"]:
            return span(values, time, op("subtract", time, size["nsecs"]))
        if any(calendar):
            start = Call("add_calendar", (start,), calendar)
        if size["nsecs"]:
            start = op("subtract", start, Literal(size["nsecs"] // 1000, DURATION))
        return span(values, time, start)

    return build


def _read_rolling(function: str, how: dict[str, Any]) -> Callable[..., Expr]:
    if (size := how["window_size"]) < 1:
        raise unsupported("A rolling window of no rows", "Give it a window_size of at least 1.")
    end = (size - 1) // 2 if how["center"] else 0
    return _along("frame", end - size + 1, end, *_rolled(function, how))


def _read_range(start: Node, stop: Node) -> Reading:
    first, added = _constant("int_range", start, int), 0
    match stop:
        case {"BinaryExpr": {"left": "Len", "op": "Plus", "right": more}}:
            stop, added = "Len", _constant("int_range", more, int)
    if stop != "Len" or first != added:
        raise unsupported(
            "This int_range", "Write pl.int_range(pl.len()), or pl.int_range(1, pl.len() + 1)."
        )
    return [start], lambda _: _along("number", first)(TRUE)


def _parts(node: Node) -> tuple[Sequence[Node], dict[str, Any]]:
    """The values that Polars has packed into one key, and any order that it has put in the key."""
    match node:
        case {"Function": {"input": parts, "function": "AsStruct"}}:
            return parts, {}
        case {"Function": {"input": parts, "function": {"RowEncode": how}}}:
            tag, order = variant(how.get("variant"))
            if tag != "Ordered" or any(len({*flags}) > 1 for flags in order.values()):
                raise unknown_form("over")
            return parts, order
    return [node], {}


def _constant(what: str, node: Node, *kinds: type) -> Any:
    match node:
        case {"Function": {"input": [{"Cast": {"expr": inner}}], "function": "Negate"}}:
            return -_constant(what, inner, int)  # Older Polars writes tail(n) so.
    tag, body = variant(node)
    if tag != "Literal" or type(value := read_literal(body).value) not in kinds:
        raise unsupported(f"{what} with an argument that is computed", "Give it a plain number.")
    return value
