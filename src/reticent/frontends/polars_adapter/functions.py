"""How a Polars function is translated, and the functions outside .str and .dt."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from decimal import Decimal

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Expr, Literal, Option, Value
from reticent.core.plan.types import BOOL, FLOAT, INT, NULL, STRING, Kind, Schema
from reticent.core.plan.typing import resolve
from reticent.frontends.composed import numbers
from reticent.frontends.composed.trees import op
from reticent.frontends.polars_adapter.tree import (
    Node,
    bins_from_data,
    cast_to,
    fields,
    items,
    read_values,
    reads_other_rows,
    unknown_form,
    unpack_values,
    unsupported,
    variant,
)

_NULL = Literal(None, NULL)


@dataclass(frozen=True)
class Invocation:
    """One use of a Polars function."""

    name: str
    args: list[Expr]
    lists: list[Node]
    """The inputs that list constants, not yet read."""
    options: Node
    schema: Schema

    def fields(self, *names: str) -> list[Node]:
        """The options, which must be exactly those named."""
        return fields(self.name, self.options, *names)

    def constant(self, index: int, what: str) -> Value:
        """The value of an argument that may not vary by row."""
        arg = self.args[index]
        if not isinstance(arg, Literal):
            raise InvalidInputError(
                f"The {what} of {self.name} must be a constant.\nPass a plain Python value."
            )
        return arg.value


@dataclass(frozen=True)
class Function:
    name: str
    """As the user writes it."""
    build: Callable[[Invocation], Expr]
    arity: Container[int] | None = (1,)
    """How many inputs it may have. None takes any number, and spreads selectors over them."""
    has_options: bool = False
    lists: Container[int] = ()
    """The positions of inputs that list constants."""


def call(op: str, *args: Expr) -> Call:
    return Call(op, args)


def direct(name: str, op: str, *options: Option, arity: int | None = 1) -> Function:
    """A function that has no options of its own and is one of our operators."""
    counts = None if arity is None else (arity,)
    return Function(name, lambda use: Call(op, tuple(use.args), options), counts)


def pick(use: Invocation, choices: dict[str, Option], chosen: Node) -> Option:
    """Translate an option that has a fixed set of values."""
    if not isinstance(chosen, str) or chosen not in choices:
        raise unknown_form(use.name)
    return choices[chosen]


def _negated(name: str, op: str) -> Function:
    return Function(name, lambda use: call("not", call(op, *use.args)))


def _with_constant(name: str, op: str, constant: Literal) -> Function:
    return Function(name, lambda use: call(op, *use.args, constant))


def _is_infinite(use: Invocation) -> Expr:
    return call("not", call("or", call("is_finite", *use.args), call("is_nan", *use.args)))


def _log(use: Invocation) -> Expr:
    return Call("log", (use.args[0],), (use.constant(1, "base"),))


def _round(use: Invocation) -> Expr:
    decimals, mode = use.fields("decimals", "mode")
    half_even = pick(use, {"HalfToEven": True, "HalfAwayFromZero": False}, mode)
    return Call("round", tuple(use.args), (decimals, half_even))


def _clip(use: Invocation) -> Expr:
    given = use.fields("has_min", "has_max")
    x, *bounds = items(use.name, use.args, 1 + sum(given))
    return call("clip", x, bounds[0] if given[0] else _NULL, bounds[-1] if given[1] else _NULL)


def _fill_by_strategy(use: Invocation) -> Expr:
    strategy, _ = variant(use.options)
    if strategy not in ("Zero", "One"):
        name = f'fill_null(strategy="{strategy.lower()}")'
        raise reads_other_rows(name, "Fill with a constant, as in .fill_null(0).")
    return call("coalesce", *use.args, Literal(int(strategy == "One"), INT))


def _is_between(use: Invocation) -> Expr:
    (closed,) = use.fields("closed")
    x, low, high = use.args
    above = pick(use, {"Both": "ge", "Left": "ge", "Right": "gt", "None": "gt"}, closed)
    below = "le" if closed in ("Both", "Right") else "lt"
    return call("and", call(str(above), x, low), call(below, x, high))


def _is_in(use: Invocation) -> Expr:
    (nulls_equal,) = use.fields("nulls_equal")
    listed = read_values(use.name, *use.lists)
    found = Call("is_in", tuple(use.args), tuple(listed))
    return call("coalesce", found, Literal(None in listed.values, BOOL)) if nulls_equal else found


def _total(terms: Sequence[Expr]) -> Expr:
    """Add as a balanced tree, which stays shallow however many columns there are."""
    if len(terms) == 1:
        return terms[0]
    half = (len(terms) + 1) // 2
    return call("add", _total(terms[:half]), _total(terms[half:]))


def _sum_horizontal(use: Invocation) -> Expr:
    (ignore_nulls,) = use.fields("ignore_nulls")
    zero = Literal(0, INT)
    return _total([call("coalesce", arg, zero) if ignore_nulls else arg for arg in use.args])


def _mean_horizontal(use: Invocation) -> Expr:
    present = _total([call("not", call("is_null", arg)) for arg in use.args])
    return call("divide", _sum_horizontal(use), present)


def _mapping(use: Invocation) -> tuple[Option, ...]:
    old, new = (read_values(use.name, node) for node in use.lists)
    values = new.values * len(old.values) if len(new.values) == 1 else new.values
    return (*old, values, new.dtype)


def _replace_strict(use: Invocation) -> Expr:
    (target,) = use.fields("return_dtype")
    x, default, *_ = *use.args, _NULL
    found = Call("lookup", (x, default), _mapping(use))
    return found if target is None else cast_to(found, target)


def _cut(use: Invocation) -> Expr:
    breaks, labels, left_closed, include_breaks = use.fields(
        "breaks", "labels", "left_closed", "include_breaks"
    )
    if include_breaks:
        raise unsupported("cut(include_breaks=True)", "Leave it out.")
    if not all(map(math.isfinite, breaks)):
        raise InvalidInputError(
            f"The breaks of cut must be finite, unlike {breaks}.\nThe outer bins are open already."
        )
    breaks = sorted(breaks)
    if labels is None:
        edges = ["-inf", *(format(Decimal(repr(x)), "f").removesuffix(".0") for x in breaks), "inf"]
        shape = "[{}, {})" if left_closed else "({}, {}]"
        labels = map(shape.format, edges, edges[1:])
    return Call("bin", tuple(use.args), (tuple(breaks), FLOAT, not left_closed, tuple(labels)))


def _bin(use: Invocation) -> Expr:
    method, labels, include_intervals = use.fields("method", "labels", "include_intervals")
    kind, settings = variant(method)
    if kind != "Intervals":
        raise bins_from_data(f"bin_{kind.lower()}")
    spec, right_closed = fields(use.name, settings, "spec", "right_closed")
    source, breaks = variant(spec)
    if source != "Breaks":
        raise bins_from_data("bin_intervals with a number of bins")
    if include_intervals:
        raise unsupported("bin_intervals(include_intervals=True)", "Leave it out.")
    labels = None if labels is None else tuple(labels)
    return Call("bin", tuple(use.args), (*unpack_values(breaks), right_closed, labels))


def _to_physical(use: Invocation) -> Expr:
    """The positions of bins and of an Enum's labels are made by `bin`, and so are public keys."""
    (x,) = use.args
    if isinstance(x, Call) and x.op == "bin":
        return Call("bin", x.args, (*x.options[:3], None))
    if not use.schema:
        raise InvalidInputError(
            "to_physical needs the column's type, which is not known here.\n"
            "Name the column itself, which has the same groups."
        )
    dtype = resolve(x, use.schema)[1]
    if dtype.kind is Kind.ENUM:
        places = tuple(range(len(labels := dtype.levels or ())))
        found = Call(
            "lookup", (Call("cast", (x,), (STRING,)), _NULL), (labels, STRING, places, INT)
        )
        return Call("bin", (found,), (places[1:], INT, False, None))
    if dtype.kind in (Kind.DATE, Kind.DATETIME, Kind.DURATION, Kind.TIME):
        return Call("cast", (x,), (INT,))
    if dtype.kind in (Kind.BOOL, Kind.INT, Kind.FLOAT):
        return x
    raise InvalidInputError(
        f"to_physical cannot take {dtype}: the codes of a Categorical depend on other rows.\n"
        "List the labels with .cast(pl.Enum([...])) first, or use .replace_strict({...})."
    )


def _list_contains(use: Invocation) -> Expr:
    (nulls_equal,) = use.fields("nulls_equal")
    found = call("list_contains", *use.args)
    return found if nulls_equal else call("case", call("is_null", use.args[1]), _NULL, found)


def _cut_off(use: Invocation) -> Expr:
    (decimals,) = use.fields("decimals")
    if not 0 <= decimals <= 18:
        raise unsupported(f"truncate({decimals})", "Keep 0 to 18 decimals.")
    return numbers.cut_off(use.args[0], decimals)


def _is_close(use: Invocation) -> Expr:
    absolute, relative, nans_equal = use.fields("abs_tol", "rel_tol", "nans_equal")
    x, y = (op("multiply", arg, 1.0) for arg in use.args)
    size = op("greatest", op("abs", x), op("abs", y))
    room = op("greatest", op("multiply", size, relative), absolute)
    near = op("le", op("abs", op("subtract", x, y)), room)
    same = op("and", op("eq", x, y), op("or", nans_equal, op("not", op("is_nan", x))))
    is_finite = op("and", op("is_finite", x), op("is_finite", y))
    return op("case", is_finite, near, op("is_null", op("add", x, y)), None, same)


def _list_get(use: Invocation) -> Expr:
    return Call("list_get", (use.args[0],), (use.constant(1, "index"),))


def _list_join(use: Invocation) -> Expr:
    texts = use.args[0]
    whole = Call("list_join", (texts,), (use.constant(1, "separator"),))
    return whole if use.options else op("case", op("list_contains", texts, None), None, whole)


def instead(name: str, fix: str) -> Function:
    """A function that is refused, with what to write in its place."""

    def build(use: Invocation) -> Expr:
        raise unsupported(name, fix)

    return Function(name, build, (1, 2, 3), has_options=True, lists=(1, 2))


FUNCTIONS: dict[str, Function] = {
    "Negate": _with_constant("negation", "multiply", Literal(-1, INT)),
    "Abs": direct("abs", "abs"),
    "Sign": direct("sign", "sign"),
    "Floor": direct("floor", "floor"),
    "Ceil": direct("ceil", "ceil"),
    "Round": Function("round", _round, has_options=True),
    "Exp": direct("exp", "exp"),
    "Log": Function("log", _log, (2,)),
    "Log1p": direct("log1p", "log1p"),
    "Pow.Generic": direct("pow", "power", arity=2),
    "Pow.Sqrt": _with_constant("sqrt", "power", Literal(0.5, FLOAT)),
    "Pow.Cbrt": Function("cbrt", lambda use: numbers.cube_root(*use.args)),
    "Truncate": Function("truncate", _cut_off, has_options=True),
    "Trigonometry.Radians": _with_constant("radians", "multiply", Literal(math.pi / 180, FLOAT)),
    "Trigonometry.Degrees": _with_constant("degrees", "multiply", Literal(180 / math.pi, FLOAT)),
    "Clip": Function("clip", _clip, (2, 3), has_options=True),
    "FillNull": direct("fill_null", "coalesce", arity=2),
    "FillNullWithStrategy": Function("fill_null", _fill_by_strategy, has_options=True),
    "Coalesce": direct("pl.coalesce", "coalesce", arity=None),
    "MinHorizontal": direct("pl.min_horizontal", "least", arity=None),
    "MaxHorizontal": direct("pl.max_horizontal", "greatest", arity=None),
    "SumHorizontal": Function("pl.sum_horizontal", _sum_horizontal, None, has_options=True),
    "MeanHorizontal": Function("pl.mean_horizontal", _mean_horizontal, None, has_options=True),
    "Replace": Function(
        "replace", lambda use: Call("replace", tuple(use.args), _mapping(use)), (3,), lists=(1, 2)
    ),
    "ReplaceStrict": Function(
        "replace_strict", _replace_strict, (3, 4), has_options=True, lists=(1, 2)
    ),
    "Cut": Function("cut", _cut, has_options=True),
    "Bin": Function("bin_intervals", _bin, has_options=True),
    "Boolean.Not": direct("not_", "not"),
    "Boolean.AllHorizontal": direct("pl.all_horizontal", "and", arity=None),
    "Boolean.AnyHorizontal": direct("pl.any_horizontal", "or", arity=None),
    "Boolean.IsNull": direct("is_null", "is_null"),
    "Boolean.IsNotNull": _negated("is_not_null", "is_null"),
    "Boolean.IsNan": direct("is_nan", "is_nan"),
    "Boolean.IsNotNan": _negated("is_not_nan", "is_nan"),
    "Boolean.IsFinite": direct("is_finite", "is_finite"),
    "Boolean.IsInfinite": Function("is_infinite", _is_infinite),
    "Boolean.IsBetween": Function("is_between", _is_between, (3,), has_options=True),
    "Boolean.IsIn": Function("is_in", _is_in, (2,), has_options=True, lists=(1,)),
    "ListExpr.Contains": Function("list.contains", _list_contains, (2,), has_options=True),
    "Boolean.IsClose": Function("is_close", _is_close, (2,), has_options=True),
    "ListExpr.Get": Function("list.get", _list_get, (2,), has_options=True),
    "ListExpr.Join": Function("list.join", _list_join, (2,), has_options=True),
    "ListExpr.Length": direct("list.len", "list_length"),
    "ListExpr.SetOperation": instead("list.set_*", "Combine .list.contains(...) with | or &."),
    "StructExpr.FieldByName": instead("struct.field", "Keep each value in a column of its own."),
    "ToPhysical": Function("to_physical", _to_physical),
    "RoundSF": instead("round_sig_figs", "Use .round(decimals), or .cut([...])."),
}
