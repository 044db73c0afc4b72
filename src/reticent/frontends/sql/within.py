"""What a subquery computes from each person's own rows, exactly."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Expr, Option
from reticent.core.plan.statistics import Bounds
from reticent.core.plan.types import Kind
from reticent.frontends.per_person import AGGREGATE, ALONG
from reticent.frontends.sql.calls import AggregateCall, bounds_known, read_call
from reticent.frontends.sql.parsing import parts
from reticent.frontends.sql.relations import Known, Relation, known_of
from reticent.frontends.windows import TRUE, Sorted, is_present, only_if, op

_Of = Callable[..., Expr]
"""Takes a function, its values and its options, and gives the aggregate."""

_PLAIN: dict[str, tuple[Option, ...]] = {
    **{name: (name.lower(),) for name in ("COUNT", "SUM", "MEAN", "MIN", "MAX", "MEDIAN")},
    "AVG": ("mean",),
    **dict.fromkeys(("ANY_VALUE", "BOOL_AND", "EVERY"), ("min",)),
    "BOOL_OR": ("max",),
    **dict.fromkeys(("VARIANCE", "VAR_SAMP"), ("var", 1)),
    **dict.fromkeys(("STDDEV", "STDDEV_SAMP"), ("std", 1)),
    "VAR_POP": ("var", 0),
    "STDDEV_POP": ("std", 0),
}
_QUANTILES = {"QUANTILE": "discrete", "QUANTILE_DISC": "discrete", "QUANTILE_CONT": "linear"}
_DESCENDS = {"ARG_MAX": True, "MAX_BY": True, "ARG_MIN": False, "MIN_BY": False}
_PICKS = ("FIRST", "LAST", "ANY_VALUE", *_DESCENDS)


def ordinary(node: exp.Expression, rows: Relation) -> tuple[str, Expr, Known]:
    """An aggregate of a group of one person's rows: its label, its marked tree, what is known."""

    def of(function: str, values: Expr, *options: Option, order: Sequence[Sorted] = ()) -> Expr:
        return Call(AGGREGATE, (in_order(values, order),), (function, *options))

    call, order = read_ordered(node, rows)
    if call.function == "MODE" and not call.settings:
        (x,) = call.values
        commonest = Call(ALONG, (Call(ALONG, (x, is_present(x)), ("filter",)),), ("mode",))
        return call.label, of("min", commonest), described(call.arguments[0].expr, rows)
    if call.function in ("FIRST", "LAST") and not order:
        raise InvalidInputError(
            f"{call.function} needs an order, and a table has none.\n"
            f"Write it like {call.function}(x ORDER BY day), or use ANY_VALUE(x)."
        )
    return call.label, exact_aggregate(call, order, of), known_of_call(call, rows)


def in_order(values: Expr, order: Sequence[Sorted]) -> Expr:
    if not order:
        return values
    keys, *flags = zip(*order, strict=True)
    return Call(ALONG, (values, *keys), ("sort", *flags))


def read_order(nodes: Sequence[exp.Expression], rows: Relation) -> tuple[Sorted, ...]:
    found = (parts(each, "this desc nulls_first") for each in nodes)
    return tuple((rows.value(x["this"]).expr, "desc" in x, "nulls_first" not in x) for x in found)


def read_ordered(node: exp.Expression, rows: Relation) -> tuple[AggregateCall, tuple[Sorted, ...]]:
    """The call, and the ORDER BY inside its brackets."""
    inner = node.this if isinstance(node, exp.Filter) else node
    if not (inner.expressions and isinstance(inner.expressions[0], exp.Order)):
        return read_call(node, rows), ()
    order, plain = inner.expressions[0], node.copy()
    copied = (plain.this if isinstance(plain, exp.Filter) else plain).expressions[0]
    copied.replace(copied.this)
    return read_call(plain, rows), read_order(order.expressions, rows)


def exact_aggregate(call: AggregateCall, order: Sequence[Sorted], of: _Of) -> Expr:
    function, (x, *others) = call.function, call.values
    if function in _QUANTILES:
        match call.settings:
            case (int() | float() as rank,) if 0 <= rank <= 1:
                return of("quantile", x, float(rank), _QUANTILES[function])
        raise InvalidInputError(
            f"{function} of one person's rows takes a constant from 0 to 1, and no bounds.\n"
            f"Write it like {function}(x, 0.9)."
        )
    if function not in (*_PLAIN, *_PICKS):
        raise InvalidInputError(
            f"{function} is not supported in a subquery.\nUse COUNT, SUM, AVG, MIN, MAX, MEDIAN, "
            "QUANTILE, VARIANCE, STDDEV, ARG_MIN, ARG_MAX, BOOL_OR or BOOL_AND there."
        )
    if call.settings:
        raise InvalidInputError(
            f"{function} of one person's rows is exact, and takes no bounds.\n"
            "Give them to the aggregate of the outermost SELECT."
        )
    if function in _DESCENDS:
        by = (others[0], _DESCENDS[function], True)
        return of("first_present", only_if(is_present(others[0]), x), order=[by, *order])
    if function == "ANY_VALUE" and order:
        return of("first_present", x, order=order)
    if function in ("FIRST", "LAST"):
        if order and call.condition:
            passes = op("eq_missing", call.condition.expr, TRUE)
            order = [(passes, function == "FIRST", True), *order]
        return of(function.lower(), x, order=order)
    if function.startswith(("BOOL", "EVERY")) and call.arguments[0].kind is not Kind.BOOL:
        raise InvalidInputError(f"{function} needs a condition.\nCompare the value with something.")
    if function == "SUM":
        return only_if(op("gt", of("count", x), 0), of("sum", x))
    kind, *options = ("n_unique",) if call.distinct else _PLAIN[function]
    return of(kind, x, *options)


def described(values: Expr, rows: Relation) -> Known:
    return replace(known_of(values, rows.known), bounds=bounds_known(values, rows))


def known_of_call(call: AggregateCall, rows: Relation) -> Known:
    """A total has the bounds that it would have over the declared limit on a person's rows."""
    function, most = call.function, rows.most_rows
    known = described(call.arguments[0].expr, rows)
    if function in _PICKS:
        return known
    if function == "COUNT":
        return Known(times_limit((0, 1), most))
    if known.bounds is None or function == "SUM":
        return Known(known.bounds and times_limit(known.bounds, most))
    spread = known.bounds[1] - known.bounds[0]
    if function.startswith(("VAR", "STDDEV")):
        return Known((0.0, spread**2 / 2 if function.startswith("VAR") else spread / 2**0.5))
    return Known(known.bounds)


def times_limit(bounds: Bounds, most: int | None) -> Bounds | None:
    return (min(bounds[0], 0.0) * most, max(bounds[1], 0.0) * most) if most else None
