"""Windows in a subquery, each over one person's rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Expr, Literal, Option
from reticent.frontends.per_person import AGGREGATE, Span, over_span
from reticent.frontends.sql.parsing import aggregate_name, parts, whole_number
from reticent.frontends.sql.relations import Known, Relation
from reticent.frontends.sql.within import (
    described,
    exact_aggregate,
    in_order,
    known_of_call,
    read_order,
    read_ordered,
    times_limit,
)
from reticent.frontends.sql_adapter.site import match_name, pointing_at
from reticent.frontends.windows import TRUE, Over, Sorted, Windows, is_present, only_if, op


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
            found.append(_window(node.this, _framed(node, named, rows, windows), rows))
            windows.type_of(found[-1][0])
    names = [f"{windows.unused()} {i}" for i in range(len(found))]
    while windows.frame.schema.keys() & names:
        names = [f"~{name}" for name in names]
    frame = windows.frame.with_columns(zip(names, (values for values, _ in found), strict=True))
    known = {name: each for name, (_, each) in zip(names, found, strict=True)}
    return replace(rows, frame=frame, known={**rows.known, **known}), names


class _Framed:
    """Aggregates over one window."""

    def __init__(self, windows: Windows, over: Over, span: Span | None = None) -> None:
        self.windows, self.over, self.span = windows, over, span

    def __call__(
        self, function: str, values: Expr, *options: Option, order: Sequence[Sorted] = ()
    ) -> Expr:
        over = self.over
        if self.span:
            values = in_order(values, order or (() if isinstance(over.order, str) else over.order))
            marked = Call(AGGREGATE, (values,), (function, *options))
            return over_span(self.windows, over.by, self.span, marked)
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


def _framed(
    node: exp.Expression, named: Mapping[str, exp.Expression], rows: Relation, windows: Windows
) -> _Framed:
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
        return _Framed(windows, Over(by, order, None, 0, peers=True) if order else Over(by))
    spec = parts(said["spec"], "kind start start_side end end_side")
    edges = [
        (spec.get(at, "CURRENT ROW"), str(spec.get(f"{at}_side")).upper() == "PRECEDING")
        for at in ("start", "end")
    ]
    kind, is_counted = spec["kind"].upper(), not all(isinstance(x, str) for x, _ in edges)
    if kind == "RANGE" and is_counted and len(order) == 1:
        return _Framed(windows, Over(by, order), _span(said["order"].expressions[0], edges, rows))
    if is_counted and (
        kind != "ROWS" or any(_rows(*x) is None for x in edges if not isinstance(x[0], str))
    ):
        raise InvalidInputError(
            "This frame is not supported.\nWrite it like ROWS BETWEEN 6 PRECEDING AND CURRENT ROW, "
            "or like ORDER BY day RANGE BETWEEN INTERVAL 6 DAY PRECEDING AND CURRENT ROW."
        )
    start, end = (_rows(*edge) for edge in edges)
    is_open_backwards = (start is None and not edges[0][1]) or (end is None and edges[1][1])
    if is_open_backwards or (start is not None and end is not None and start > end):
        raise InvalidInputError("This frame ends before it starts.\nSwap its two ends.")
    return _Framed(windows, Over(by, order, start, end, peers=kind != "ROWS"))


def _rows(edge: exp.Expression | str, is_before: bool) -> int | None:
    if isinstance(edge, str):
        return None if edge.upper() == "UNBOUNDED" else 0
    count = whole_number(edge)
    return count and (-count if is_before else count)


def _span(key: exp.Expression, edges: Sequence[tuple[Any, bool]], rows: Relation) -> Span:
    descends, tests = bool(key.args.get("desc")), []
    for (edge, is_before), test in zip(
        edges, ("le", "ge") if descends else ("ge", "le"), strict=True
    ):
        if not isinstance(edge, str):
            moved = exp.Sub if is_before != descends else exp.Add
            tests.append(
                (test, rows.value(moved(this=key.this.copy(), expression=edge.copy())).expr)
            )
        elif edge.upper() != "UNBOUNDED":
            tests.append((test, rows.value(key.this).expr))
    is_open = [isinstance(edge, str) and edge.upper() == "UNBOUNDED" for edge, _ in edges]
    nulls_beyond = is_open[0] == bool(key.args.get("nulls_first")) if any(is_open) else None
    return Span(rows.value(key.this).expr, tuple(tests), nulls_beyond)


def _window(node: exp.Expression, of: _Framed, rows: Relation) -> tuple[Expr, Known]:
    if aggregate_name(node):
        call, order = read_ordered(node, rows)
        return exact_aggregate(call, order, of), known_of_call(call, rows)
    call_node = node.this if isinstance(node, exp.IgnoreNulls | exp.RespectNulls) else node
    if isinstance(node, exp.Filter):
        raise InvalidInputError("FILTER goes only with an aggregate.\nUse CASE in its place.")
    if isinstance(call_node, exp.Lag | exp.Lead | exp.FirstValue | exp.LastValue | exp.NthValue):
        return _value(call_node, isinstance(node, exp.IgnoreNulls), of, rows)
    windows, over = of.windows, Over(of.over.by, of.over.order)
    if isinstance(node, exp.RowNumber | exp.Rank | exp.DenseRank):
        parts(node, "")
        function = node.sql_name().lower()
        return windows.column(function, TRUE, over), Known(times_limit((0, 1), rows.most_rows))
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
        return of(end + ending, x), known
    is_nth = isinstance(node, exp.NthValue)
    if (
        steps is None
        or (skips_nulls and (steps != 1 or is_nth))
        or (is_nth and (of.span or of.over.start is not None))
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
