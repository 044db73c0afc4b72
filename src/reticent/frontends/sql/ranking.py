"""Windows over released rows: shares, running totals, ranks and moving averages."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Expr
from reticent.core.plan.types import BOOL, FLOAT, INT, DataType, Kind, Schema
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql.evaluating import Summary, evaluated
from reticent.frontends.sql.parsing import aggregate_name, parts, whole_number
from reticent.frontends.sql_adapter.conversions import apply
from reticent.frontends.sql_adapter.site import match_name
from reticent.postprocess.forms import Rows, Spans
from reticent.postprocess.results import Ordering, Results, SortKey, Values

Step: TypeAlias = Callable[[Results], Values]
_Places: TypeAlias = Callable[[Results, Ordering], Rows]


@dataclass(frozen=True)
class Sorting:
    value: Expr
    descending: bool
    nulls_last: bool

    @staticmethod
    def of(node: exp.Expression, value: Typed) -> "Sorting":
        if not value.dtype.is_scalar or value.kind is Kind.NULL:
            raise InvalidInputError(f"Cannot sort by {value}.\nUse a number, text or time.")
        args = parts(node, "this desc nulls_first")
        return Sorting(value.expr, "desc" in args, "nulls_first" not in args)


def ordering_of(
    rows: Results, schema: Schema, by: Sequence[Expr], order: Sequence[Sorting]
) -> Ordering:
    found = [x.shown for x in evaluated([*by, *(each.value for each in order)], rows, schema)]
    pairs = zip(found[len(by) :], order, strict=True)
    keys = [SortKey(values, each.descending, each.nulls_last) for values, each in pairs]
    return Ordering(rows.height, found[: len(by)], keys)


def _size(rows: Ordering) -> Rows:
    return rows.partition.stop - rows.partition.start


def _dense_rank(rows: Ordering) -> Rows:
    starts = np.unique(rows.peers.start)
    own, first = (np.searchsorted(starts, each.start) for each in (rows.peers, rows.partition))
    return np.asarray(own - first + 1)


def _tile(rows: Ordering, tiles: int) -> Rows:
    """The first tiles take one row more."""
    (size, larger), place = np.divmod(_size(rows), tiles), rows.place - rows.partition.start
    in_larger = place < larger * (size + 1)
    return np.asarray(np.where(in_larger, place // (size + 1), (place - larger) // size) + 1)


_RANKS: dict[type, tuple[DataType, Callable[[Ordering], np.ndarray]]] = {
    exp.RowNumber: (INT, lambda x: x.place - x.partition.start + 1),
    exp.Rank: (INT, lambda x: x.peers.start - x.partition.start + 1),
    exp.DenseRank: (INT, _dense_rank),
    exp.PercentRank: (
        FLOAT,
        lambda x: (x.peers.start - x.partition.start) / (_size(x) - 1).clip(1),
    ),
    exp.CumeDist: (FLOAT, lambda x: (x.peers.stop - x.partition.start) / _size(x)),
}


class Window:
    """`value` translates an expression of a released row, and `add` gives a step a column."""

    def __init__(
        self,
        node: exp.Window,
        named: Sequence[exp.Expression],
        value: Callable[[exp.Expression], Typed],
        schema: Schema,
        add: Callable[[DataType, Step], Typed],
    ) -> None:
        self._value, self._schema, self._add = value, schema, add
        args = parts(node, "this alias over partition_by order spec")
        if "alias" in args:
            known = {each.name: each for each in named}
            if (name := match_name(node.alias, known)) is None:
                raise InvalidInputError(f'There is no window "{node.alias}".\nDefine it in WINDOW.')
            args = parts(known[name], "this partition_by order spec") | args
        self._call, self._spec = args["this"], args.get("spec")
        self._keys = args["order"].expressions if "order" in args else []
        self._by = [value(each).expr for each in args.get("partition_by", ())]
        self._order = [Sorting.of(each, value(each.this)) for each in self._keys]

    def value(self) -> Typed:
        call, schema = self._call, self._schema
        if aggregate_name(call):
            summary, frame = Summary.read(call, self._value), self._frame()
            return self._column(summary.dtype, lambda r, o: summary.over(r, schema, frame(r, o)))
        if type(call) in _RANKS:
            parts(call, "")
            return self._ranking(*_RANKS[type(call)])
        if isinstance(call, exp.Ntile):
            tiles = max(_count(parts(call, "this").get("this")), 1)
            return self._ranking(INT, lambda ordering: _tile(ordering, tiles))
        if isinstance(call, exp.Lag | exp.Lead):
            args = parts(call, "this offset default")
            step = _count(args["offset"]) if "offset" in args else 1
            step = -step if isinstance(call, exp.Lag) else step
            moved = self._moved(args["this"], lambda _, o: o.at(o.place + step))
            if "default" not in args:
                return moved
            exists = self._ranking(BOOL, lambda o: o.at(o.place + step) >= 0)
            return apply("case", exists, moved, self._value(args["default"]))
        if isinstance(call, exp.FirstValue | exp.LastValue | exp.NthValue):
            args, frame = parts(call, "this offset"), self._frame()
            skipped = _count(args["offset"]) - 1 if "offset" in args else 0

            def picked(rows: Results, ordering: Ordering) -> Rows:
                span, is_last = frame(rows, ordering), isinstance(call, exp.LastValue)
                return ordering.at(span.stop - 1 if is_last else span.start + skipped, span)

            return self._moved(args["this"], picked)
        raise InvalidInputError(
            "This function has no window over released values.\n"
            "Use an aggregate, ROW_NUMBER, RANK, NTILE, LAG, LEAD or FIRST_VALUE."
        )

    def _column(self, dtype: DataType, step: Callable[[Results, Ordering], Values]) -> Typed:
        return self._add(
            dtype, lambda rows: step(rows, ordering_of(rows, self._schema, self._by, self._order))
        )

    def _ranking(self, dtype: DataType, rank: Callable[[Ordering], np.ndarray]) -> Typed:
        def step(rows: Results, ordering: Ordering) -> Values:
            keys = evaluated([each.value for each in self._order], rows, self._schema)
            return Values(pl.Series(rank(ordering)), any(each.is_noisy for each in keys))

        return self._column(dtype, step)

    def _moved(self, node: exp.Expression, origin: _Places) -> Typed:
        value = self._value(node)

        def step(rows: Results, ordering: Ordering) -> Values:
            (found,) = evaluated([value.expr], rows, self._schema)
            return replace(found.take(origin(rows, ordering)), source=None)

        return self._column(value.dtype, step)

    def _frame(self) -> Callable[[Results, Ordering], Spans]:
        args = parts(self._spec, "kind start start_side end end_side") if self._spec else {}
        kind = str(args.get("kind", "RANGE")).upper()
        start = self._edge(kind, args.get("start", "UNBOUNDED"), args.get("start_side", ""), False)
        stop = self._edge(kind, args.get("end", "CURRENT ROW"), args.get("end_side", ""), True)
        return lambda rows, ordering: ordering.between(start(rows, ordering), stop(rows, ordering))

    def _edge(self, kind: str, distance: exp.Expression | str, side: str, is_end: bool) -> _Places:
        follows = side.upper() == "FOLLOWING"
        if isinstance(distance, str):
            if distance.upper() == "UNBOUNDED":
                return lambda _, o: o.partition.stop if follows else o.partition.start
            if kind == "ROWS":
                return lambda _, o: o.place + is_end
            return lambda _, o: o.peers.stop if is_end else o.peers.start
        if kind == "ROWS":
            step = _count(distance) * (1 if follows else -1) + is_end
            return lambda _, o: o.place + step
        if kind != "RANGE" or len(self._order) != 1:
            raise InvalidInputError(
                "This frame needs ROWS, or RANGE with one key in ORDER BY.\n"
                "Write it like ROWS BETWEEN 6 PRECEDING AND CURRENT ROW."
            )
        (order,), node = self._order, self._keys[0].this
        # An aggregate is known by its node, so the key is not copied.
        moved = (exp.Add if follows != order.descending else exp.Sub)(expression=distance.copy())
        moved.args["this"] = node
        reached = self._value(moved)
        exprs = [*self._by, apply("cast", self._value(node), options=(reached.dtype,)).expr]

        def edge(rows: Results, ordering: Ordering) -> Rows:
            """Each row's limit is sorted in among the rows, before its equals or after them."""
            found = evaluated([*exprs, reached.expr], rows, self._schema)
            *by, own, limits = (each.shown.alias("") for each in found)
            both = pl.concat([own, limits] if is_end else [limits, own], how="vertical")
            key = SortKey(both, order.descending, order.nulls_last)
            merged = Ordering(2 * rows.height, [pl.concat([x, x]) for x in by], [key])
            before: Rows = np.cumsum((merged.order < rows.height) == is_end)[merged.place]
            return before[rows.height :] if is_end else before[: rows.height]

        return edge


def _count(node: exp.Expression | None) -> int:
    count = None if node is None else whole_number(node)
    if count is None:
        raise InvalidInputError("A window counts rows by a whole number.\nWrite one, such as 6.")
    return count
