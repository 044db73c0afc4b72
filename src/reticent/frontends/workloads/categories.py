"""Dividing a column's values into atoms that no key, filter or score of a workload tells apart.

Every value is in some atom, listed or not, so a filter that is decided on one value of each
atom is decided exactly.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, count, pairwise
from typing import Any

import polars as pl

from reticent.core.exact import Floats
from reticent.core.plan.expressions import RANGES, Call, Column, Expr, Literal, Value, columns_of
from reticent.core.plan.tables import Public
from reticent.core.plan.types import FLOAT, INT, STRING, DataType, Kind, to_series
from reticent.engines.polars.public import collect
from reticent.frontends.frame import Frame

_EQUALITIES, _ORDERS = ("eq", "ne", "eq_missing"), ("lt", "le", "gt", "ge")


def substituted(expr: Expr, replacements: Mapping[Expr, Expr]) -> Expr:
    if expr in replacements or not isinstance(expr, Call):
        return replacements.get(expr, expr)
    return Call(expr.op, tuple(substituted(arg, replacements) for arg in expr.args), expr.options)


def plain(value: Value) -> Value:
    """All NaNs are one key of a dict."""
    return value if value == value else math.nan


class Variable:
    """A column or an expression. It is `closed` where all its possible values are public."""

    def __init__(self, expr: Expr, dtype: DataType, declared: Sequence[Value] | None) -> None:
        self.expr, self.dtype = expr, dtype
        levels = (False, True) if dtype.kind is Kind.BOOL else dtype.levels
        typed = [None] if dtype.kind is Kind.NULL else levels and [*levels, None]
        self.closed = declared if declared is not None else typed or None
        self.points: dict[Value, None] = {}
        """The values that are an atom each."""
        self._breaks: set[Any] = set()
        self._functions: dict[Expr, None] = {}

    def group_by(self, keys: Iterable[Value]) -> None:
        self.points |= dict.fromkeys(map(plain, keys))

    def adopt(self, function: Expr, span: range | None = None) -> bool:
        """Take on a function of this variable alone, if finitely many atoms can decide it.

        An integer that is then clamped to a `span` may stand bare.
        """
        points: list[Value] = []
        breaks: list[Value] = []
        if function == self.expr and span and not self.closed:
            points, breaks = list(span), [span[0], span[-1]]
        elif not self._scan(function, points, breaks):
            return False
        self.points |= dict.fromkeys(map(plain, chain(points, breaks)))
        self._breaks.update(breaks)
        self._functions[function] = None
        return True

    def _scan(self, expr: Expr, points: list[Value], breaks: list[Value]) -> bool:
        if expr == self.expr or not isinstance(expr, Call):
            return not columns_of(expr) or (expr == self.expr and bool(self.closed))
        widened = Call("cast", (self.expr,), (FLOAT, INT, FLOAT))
        if not self.closed and expr.op in (*_EQUALITIES, *_ORDERS):
            for ours, other in expr.args, expr.args[::-1]:
                if isinstance(other, Literal) and (value := other.value) == other.value:
                    if ours == self.expr:
                        (breaks if expr.op in _ORDERS and value is not None else points).append(
                            value
                        )
                        return True
                    if ours == widened and isinstance(value, float) and abs(value) < 2**52:
                        breaks += [math.floor(value), math.ceil(value)]
                        return True
        rest = expr.args
        if not self.closed and rest[0] == self.expr and expr.op in ("is_null", "is_in", "lookup"):
            listed: Any = () if expr.op == "is_null" else expr.options[0]
            points += listed
            rest = rest[1:]
        return all(self._scan(arg, points, breaks) for arg in rest)

    @cached_property
    def atoms(self) -> list[Value]:
        """One value of each. They are fixed from here on."""
        return [*self._listed, *self._gaps.values()]

    @cached_property
    def results(self) -> dict[Expr, Floats]:
        """Each adopted function's value on each atom, as a number. Null is NaN."""
        rows = Public((("x", self.dtype),), to_series(self.atoms, self.dtype).to_frame())
        names = {str(i): function for i, function in enumerate(self._functions)}
        own = ((name, substituted(f, {self.expr: Column("x")})) for name, f in names.items())
        found = collect(Frame(rows, {}).select([("x", Column("x")), *own]).table)
        return {
            function: found[name].cast(pl.Float64).to_numpy() for name, function in names.items()
        }

    def code(self, classes: Sequence[int | None]) -> Expr:
        """The expression that gives each row the class of its atom."""
        pairs = dict(zip(self._listed, classes, strict=False))
        gaps = list(zip(self._gaps, classes[len(pairs) :], strict=True))
        last = Literal(classes[-1], INT)
        steps = [
            part
            for (below, own), (_, above) in pairwise(gaps)
            if own != above
            for part in (Call("lt", (self.expr, Literal(below, self.dtype))), Literal(own, INT))
        ]
        if steps:
            return mapped(self.expr, self.dtype, pairs, Call("case", (*steps, last)))
        return mapped(self.expr, self.dtype, pairs, last)

    @cached_property
    def _listed(self) -> list[Value]:
        values: list[Any] = list(map(plain, self.closed or [*self.points, None]))
        return sorted(dict.fromkeys(values), key=lambda x: (x is None, x != x, x if x == x else 0))

    @cached_property
    def _gaps(self) -> dict[Value, Value]:
        """A value that is not listed, under the break that it is below, or None above them all."""
        found: dict[Value, Value] = {}
        for low, high in () if self.closed else pairwise([None, *sorted(self._breaks), None]):
            value: Any = next((x for x in self._beyond(low, high) if x not in self.points), None)
            if value is not None and (high is None or value < high):
                found[high] = value
        return found

    def _beyond(self, low: Any, high: Any) -> Iterator[Any]:
        """Values in order away from `low`, or with none from `high`."""
        step, value = (-1, high) if low is None and high is not None else (1, low or 0)
        if self.dtype.is_text:
            yield from ((low or "") + "\0" * length for length in count())
        elif self.dtype.kind is Kind.FLOAT:
            while value != step * math.inf:
                yield (value := math.nextafter(value, step * math.inf))
            yield math.nan
        else:
            yield from range(value + step, RANGES[self.dtype.kind][step > 0] + step, step)


@lru_cache(4096)
def is_slice(
    test: Expr, column: Expr, dtype: DataType, keys: tuple[Value, ...], closed: bool
) -> bool:
    """Whether a test keeps some of a column's keys, and either all its other values or none."""
    variable = Variable(column, dtype, keys if closed else None)
    variable.group_by(keys)
    listed = set(variable.points)
    if not variable.adopt(test):
        return False
    pairs = zip(variable.atoms, variable.results[test], strict=True)
    return len({result == 1 for atom, result in pairs if atom not in listed}) <= 1


def mapped(expr: Expr, dtype: DataType, pairs: Mapping[Any, int | None], default: Expr) -> Expr:
    """A lookup. Integers that map to 0, 1, 2 and so on need only a quicker subtraction."""
    if isinstance(default, Literal):
        pairs = {value: code for value, code in pairs.items() if code != default.value}
    if not pairs:
        return default
    first = next(iter(pairs))
    in_order = dtype.kind is Kind.INT and isinstance(default, Literal) and None not in pairs
    if in_order and all(
        code == value - first == i for i, (value, code) in enumerate(pairs.items())
    ):
        within = Call("within", (expr,), (first, first + len(pairs) - 1))
        offset = Call("subtract", (within, Literal(first, INT))) if first else within
        return Call("coalesce", (offset, default))
    keys = STRING if dtype.is_text else DataType(dtype.kind, zone=dtype.zone)
    return Call("lookup", (expr, default), (tuple(pairs), keys, tuple(pairs.values()), INT))
