"""What a subquery computes from each person's own rows, exactly: aggregates and windows."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Expr, Literal, Option
from reticent.core.plan.statistics import Bounds
from reticent.core.plan.types import Kind
from reticent.frontends.per_person import AGGREGATE, ALONG
from reticent.frontends.sql.calls import AggregateCall, bounds_known, read_call
from reticent.frontends.sql.parsing import aggregate_name, parts, whole_number
from reticent.frontends.sql.relations import Known, Relation, known_of
from reticent.frontends.sql_adapter.site import match_name, pointing_at
from reticent.frontends.windows import TRUE, Over, Sorted, Windows, is_present, only_if, op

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

    call, order = _read(node, rows)
    return call.label, _aggregate(call, order, of), _known(call, rows)


def in_order(values: Expr, order: Sequence[Sorted]) -> Expr:
    if not order:
        return values
    keys, *flags = zip(*order, strict=True)
    return Call(ALONG, (values, *keys), ("sort", *flags))


def read_order(nodes: Sequence[exp.Expression], rows: Relation) -> tuple[Sorted, ...]:
    found = (parts(each, "this desc nulls_first") for each in nodes)
    return tuple((rows.value(x["this"]).expr, "desc" in x, "nulls_first" not in x) for x in found)


def _read(node: exp.Expression, rows: Relation) -> tuple[AggregateCall, tuple[Sorted, ...]]:
    """The call, and the ORDER BY inside its brackets."""
    inner = node.this if isinstance(node, exp.Filter) else node
    if not (inner.expressions and isinstance(inner.expressions[0], exp.Order)):
        return read_call(node, rows), ()
    order, plain = inner.expressions[0], node.copy()
    copied = (plain.this if isinstance(plain, exp.Filter) else plain).expressions[0]
    copied.replace(copied.this)
    return read_call(plain, rows), read_order(order.expressions, rows)


def _aggregate(call: AggregateCall, order: Sequence[Sorted], of: _Of) -> Expr:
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
        return of(function.lower(), x, order=order or _no_order(function, of))
    if function.startswith(("BOOL", "EVERY")) and call.arguments[0].kind is not Kind.BOOL:
        raise InvalidInputError(f"{function} needs a condition.\nCompare the value with something.")
    if function == "SUM":
        return only_if(op("gt", of("count", x), 0), of("sum", x))
    kind, *options = ("n_unique",) if call.distinct else _PLAIN[function]
    return of(kind, x, *options)


def _no_order(function: str, of: _Of) -> Sequence[Sorted]:
    if isinstance(of, _Framed):
        return ()
    raise InvalidInputError(
        f"{function} needs an order, and a table has none.\n"
        f"Write it like {function}(x ORDER BY day), or use ANY_VALUE(x)."
    )


def described(values: Expr, rows: Relation) -> Known:
    return replace(known_of(values, rows.known), bounds=bounds_known(values, rows))


def _known(call: AggregateCall, rows: Relation) -> Known:
    """A total has the bounds that it would have over the declared limit on a person's rows."""
    function, most = call.function, rows.most_rows
    known = described(call.arguments[0].expr, rows)
    if function in _PICKS:
        return known
    if function == "COUNT":
        return Known(_times((0, 1), most))
    if known.bounds is None or function == "SUM":
        return Known(known.bounds and _times(known.bounds, most))
    spread = known.bounds[1] - known.bounds[0]
    if function.startswith(("VAR", "STDDEV")):
        return Known((0.0, spread**2 / 2 if function.startswith("VAR") else spread / 2**0.5))
    return Known(known.bounds)


def _times(bounds: Bounds, most: int | None) -> Bounds | None:
    return (min(bounds[0], 0.0) * most, max(bounds[1], 0.0) * most) if most else None


# Windows.


def windows_in(nodes: Sequence[exp.Expression]) -> Iterator[exp.Expression]:
    for node in nodes:
        found = node.walk(prune=lambda each: isinstance(each, exp.Window | exp.Query))
        yield from (each for each in found if isinstance(each, exp.Window))


def with_windows(
    rows: Relation, nodes: Sequence[exp.Expression], defined: Sequence[exp.Expression]
) -> tuple[Relation, list[str]]:
    """The rows with a column for each of some windows, and the names of those columns."""
    if rows.frame.identifier is None:
        raise InvalidInputError(
            "A window over rows needs an identifier to stay within, and this table has none.\n"
            "Use GROUP BY first, and a window over its aggregates."
        )
    windows, named, found = Windows(rows.frame), {each.name: each for each in defined}, []
    for node in nodes:
        with pointing_at(node):
            found.append(_window(node.this, _Framed(windows, _over(node, named, rows)), rows))
            windows.type_of(found[-1][0])
    names = [f"{windows.unused()} {i}" for i in range(len(found))]
    while windows.frame.schema.keys() & names:
        names = [f"~{name}" for name in names]
    frame = windows.frame.with_columns(zip(names, (values for values, _ in found), strict=True))
    known = {name: each for name, (_, each) in zip(names, found, strict=True)}
    return replace(rows, frame=frame, known={**rows.known, **known}), names


class _Framed:
    """Aggregates over one window."""

    def __init__(self, windows: Windows, over: Over) -> None:
        self.windows, self.over = windows, over

    def __call__(
        self, function: str, values: Expr, *options: Option, order: Sequence[Sorted] = ()
    ) -> Expr:
        over = self.over
        if order and not over.is_whole:
            raise InvalidInputError(
                "An aggregate with an order of its own cannot go over a moving window.\n"
                "Use FIRST_VALUE or LAST_VALUE, or leave out the window's ORDER BY."
            )
        if function.startswith(("first", "last")):
            return self.pick(function, values, replace(over, order=tuple(order) or over.order))
        return self.windows.aggregate(function, values, over, *options)

    def pick(self, function: str, values: Expr, over: Over) -> Expr:
        """A frame that ends with the rows that tie has what the last of those rows has."""
        found = self.windows.column(function, values, replace(over, peers=False))
        if not over.peers or over.is_whole or (function == "first" and over.start is None):
            return found
        ties = (*over.by, self.windows.column("rank", TRUE, Over(over.by, over.order)))
        order = ((self.windows.number(over), False, False),)
        return self.windows.column(
            "last" if over.start is None else "first", found, Over(ties, order)
        )


def _over(node: exp.Expression, named: Mapping[str, exp.Expression], rows: Relation) -> Over:
    said: dict[str, Any] = parts(node, "this partition_by order spec alias over")
    unused = dict(named)
    while base := said.pop("alias", None):
        if (name := match_name(base.name, unused)) is None:
            raise InvalidInputError(
                f'There is no window "{base.name}".\nDefine it with WINDOW {base.name} AS (...).'
            )
        said = {**parts(unused.pop(name), "this partition_by order spec alias"), **said}
    by = tuple(rows.value(each).expr for each in said.get("partition_by", ()))
    order = read_order(said["order"].expressions, rows) if "order" in said else ()
    if "spec" not in said:
        return Over(by, order, None, 0, peers=True) if order else Over(by)
    spec = parts(said["spec"], "kind start start_side end end_side")
    start, end = (_edge(spec.get(at), spec.get(f"{at}_side")) for at in ("start", "end"))
    has_peers = spec["kind"].upper() != "ROWS"
    if has_peers and (start or end):
        raise InvalidInputError(_FRAMES)
    sides = [str(spec.get(f"{at}_side")).upper() for at in ("start", "end")]
    is_backwards = None not in (start, end) and (start or 0) > (end or 0)
    if (
        is_backwards
        or (start, sides[0]) == (None, "FOLLOWING")
        or (end, sides[1]) == (None, "PRECEDING")
    ):
        raise InvalidInputError("This frame ends before it starts.\nSwap its two ends.")
    return Over(by, order, start, end, has_peers)


_FRAMES = (
    "Over one person's rows, a frame can only count rows.\n"
    "Write it like ROWS BETWEEN 6 PRECEDING AND CURRENT ROW. For a span of time, use a subquery "
    "that is tied to the identifier, as in (SELECT COUNT(*) FROM data b WHERE b.id = a.id AND ...)."
)


def _edge(given: Any, side: str | None) -> int | None:
    if given is None or isinstance(given, str):
        return None if str(given).upper() == "UNBOUNDED" else 0
    if (rows := whole_number(given)) is None:
        raise InvalidInputError(_FRAMES)
    return -rows if str(side).upper() == "PRECEDING" else rows


def _window(node: exp.Expression, of: _Framed, rows: Relation) -> tuple[Expr, Known]:
    if aggregate_name(node):
        call, order = _read(node, rows)
        return _aggregate(call, order, of), _known(call, rows)
    call_node = node.this if isinstance(node, exp.IgnoreNulls | exp.RespectNulls) else node
    if isinstance(node, exp.Filter):
        raise InvalidInputError("FILTER goes only with an aggregate.\nUse CASE in its place.")
    if isinstance(call_node, exp.Lag | exp.Lead | exp.FirstValue | exp.LastValue | exp.NthValue):
        return _value(call_node, isinstance(node, exp.IgnoreNulls), of, rows)
    windows, over = of.windows, Over(of.over.by, of.over.order)
    if isinstance(node, exp.RowNumber | exp.Rank | exp.DenseRank):
        parts(node, "")
        function = node.sql_name().lower()
        return windows.column(function, TRUE, over), Known(_times((0, 1), rows.most_rows))
    size = windows.column("count", TRUE, over)
    if isinstance(node, exp.PercentRank):
        before = op("subtract", windows.column("rank", TRUE, over), 1)
        return op("coalesce", op("divide", before, op("subtract", size, 1)), 0.0), Known((0, 1))
    if isinstance(node, exp.CumeDist):
        reached = windows.column("count", TRUE, replace(over, end=0, peers=True))
        return op("divide", reached, size), Known((0, 1))
    if isinstance(node, exp.Ntile) and (
        tiles := whole_number(parts(node, "this").get("this", node))
    ):
        return _tile(op("subtract", windows.number(over), 1), size, tiles), Known((0, tiles))
    raise InvalidInputError(
        "This function cannot go over one person's rows.\nUse an aggregate, ROW_NUMBER, RANK, "
        "DENSE_RANK, NTILE(4), PERCENT_RANK, CUME_DIST, LAG, LEAD, FIRST_VALUE, LAST_VALUE or "
        "NTH_VALUE."
    )


def _tile(before: Expr, size: Expr, tiles: int) -> Expr:
    """The rows that are left over go to the first tiles, one each."""
    small, larger = op("floor_divide", size, tiles), op("modulo", size, tiles)
    early = op("floor_divide", before, op("add", small, 1))
    late = op("floor_divide", op("subtract", before, larger), small)
    return op("add", op("case", op("lt", early, larger), early, late), 1)


def _value(
    node: exp.Expression, skips_nulls: bool, of: _Framed, rows: Relation
) -> tuple[Expr, Known]:
    args, windows = parts(node, "this offset default"), of.windows
    x, ending = rows.value(args["this"]).expr, "_present" * skips_nulls
    known, steps = described(x, rows), whole_number(args["offset"]) if "offset" in args else 1
    if isinstance(node, exp.FirstValue | exp.LastValue):
        end = "first" if isinstance(node, exp.FirstValue) else "last"
        return of.pick(end + ending, x, of.over), known
    is_nth = isinstance(node, exp.NthValue)
    if (
        steps is None
        or (skips_nulls and (steps != 1 or is_nth))
        or (is_nth and of.over.start is not None)
    ):
        raise InvalidInputError(
            f"This form of {node.key.upper()} is not supported.\nGive it a whole number of rows. "
            "IGNORE NULLS goes with one row, and NTH_VALUE with a frame from the first."
        )
    if is_nth:
        is_it = op("eq", windows.number(of.over), steps)
        return of.pick("last_present", only_if(is_it, x), of.over), known.or_null()
    at = -steps if isinstance(node, exp.Lag) else steps
    over = Over(of.over.by, of.over.order, at, at)
    if skips_nulls:
        over = replace(over, start=None) if at < 0 else replace(over, end=None)
    found: Expr = windows.column(("last" if at < 0 else "first") + ending, x, over)
    default = rows.value(args["default"]).expr if "default" in args else None
    if default is None or (isinstance(default, Literal) and default.value is None):
        return found, known.or_null()
    is_there = is_present(found if skips_nulls else windows.column("first", TRUE, over))
    return op("case", is_there, found, default), known.either(described(default, rows))
