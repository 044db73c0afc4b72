"""Named ranges of values."""

import datetime
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import listed
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.types import FLOAT, INT, NULL, STRING, DataType, Kind
from reticent.frontends.frame import Frame
from reticent.frontends.session.arguments import read_constants
from reticent.frontends.session.columns import (
    ColumnDescriptor,
    ColumnType,
    column_type,
    descriptors,
)


@dataclass(frozen=True, init=False)
class BinningSpec:
    """Named ranges of values, for `QueryBuilder.bin_column` and `QueryBuilder.histogram`.

    A value outside every range gets null. Call a spec on one value, as in `spec(7)`, to see its
    bin.

    Args:
        bin_edges: At least two numbers, texts, dates or times, in ascending order.
        names: A name for each bin. The default names are like `(0, 5]`.
        right: Whether a bin holds its right edge. If not, it holds its left edge.
        include_both_endpoints: Whether the outermost edge that no bin holds joins the bin beside
            it.
        nan_bin: The name to give to NaN, in place of null.
    """

    bin_edges: tuple[Any, ...]
    names: tuple[Any, ...]
    right: bool
    include_both_endpoints: bool
    nan_bin: Any

    def __init__(
        self,
        bin_edges: Iterable[Any],
        names: Iterable[Any] | None = None,
        right: bool = True,
        include_both_endpoints: bool = True,
        nan_bin: Any = None,
    ) -> None:
        edges = _read_edges(bin_edges)
        labels = _ranges(edges, right, include_both_endpoints) if names is None else _items(names)
        if len(labels) != len(edges) - 1:
            raise InvalidInputError(
                f"{len(edges)} edges make {len(edges) - 1} bins.\nGive one name for each bin."
            )
        vars(self).update(
            bin_edges=edges,
            names=labels,
            right=bool(right),
            include_both_endpoints=bool(include_both_endpoints),
            nan_bin=nan_bin,
        )
        if self._name_type == NULL:
            raise InvalidInputError("Every bin is named None.\nName at least one.")

    @property
    def input_type(self) -> ColumnType:
        """The `ColumnType` of the edges."""
        return column_type(read_constants(self.bin_edges, "bin_edges")[1])

    @property
    def column_descriptor(self) -> ColumnDescriptor:
        """The `ColumnDescriptor` of the column of names that binning makes."""
        return descriptors({"bin": self._name_type})["bin"]

    def bins(self, include_null: bool = False) -> list[Any]:
        """List the distinct names of the bins in order, for use as the keys of a `KeySet`.

        Args:
            include_null: Whether to add None, the bin of null and of values outside the edges.
        """
        extra = [self.nan_bin] * (self.nan_bin is not None) + [None] * include_null
        return list(dict.fromkeys([*self.names, *extra]))

    def __call__(self, val: Any) -> Any:
        """Return the name of the bin that holds `val`, or None if no bin does."""
        if val is None or val != val:
            return None if val is None else self.nan_bin
        edge, beside = self._spare_edge
        if self.include_both_endpoints and val == self.bin_edges[edge]:
            return self.names[beside - 1]
        position = (bisect_left if self.right else bisect_right)(self.bin_edges, val)
        return (None, *self.names, None)[position]

    @property
    def _spare_edge(self) -> tuple[int, int]:
        """The index of the edge that no bin holds, and the bin beside it, counted from 1."""
        return (0, 1) if self.right else (-1, len(self.names))

    @property
    def _name_type(self) -> DataType:
        """Text names are an enum, so that they sort as their bins do and are public keys."""
        dtype = read_constants([*self.names, self.nan_bin], "names")[1]
        levels = tuple(name for name in self.bins() if name is not None)
        return DataType(Kind.ENUM, levels=levels) if dtype == STRING else dtype


def with_bins(frame: Frame, column: str, spec: BinningSpec, name: str) -> Frame:
    """Add the column that names each value's bin."""
    frame.existing([column])
    if name in frame.schema:
        raise InvalidInputError(f'There is already a column "{name}".\nPass another name=.')
    names, dtype = read_constants([spec.nan_bin, *spec.names], "names")
    positions = (-1, *range(1, len(names)))
    position = _position(column, frame.schema[column], spec)
    named = Call("lookup", (position, Literal(None, NULL)), (positions, INT, names, dtype))
    return frame.with_columns([(name, Call("cast", (named,), (spec._name_type,)))])


def _position(column: str, dtype: DataType, spec: BinningSpec) -> Expr:
    """A value's bin, counted from 1. NaN is at -1, and values outside are beyond either end."""
    edges, edge_type = read_constants(spec.bin_edges, "bin_edges")
    numbers = dtype.is_numeric and edge_type.is_numeric
    if not numbers and column_type(dtype) is not spec.input_type:
        raise InvalidInputError(
            f'"{column}" is of type {column_type(dtype)}, but the edges are of type '
            f"{spec.input_type}.\nGive edges of the column's type."
        )
    x: Expr = Call("cast", (Column(column),), (STRING,)) if dtype.is_text else Column(column)
    cases: list[Expr] = [Call("is_nan", (x,)), Literal(-1, INT)] if dtype == FLOAT else []
    if spec.include_both_endpoints:
        spare, beside = spec._spare_edge
        cases += [Call("eq", (x, Literal(edges[spare], edge_type))), Literal(beside, INT)]
    if dtype.is_text:
        for index, edge in enumerate(edges):
            below = Call("le" if spec.right else "lt", (x, Literal(edge, STRING)))
            cases += [below, Literal(index, INT)]
        return Call("case", (*cases, Literal(None, INT)))
    binned = Call("bin", (x,), (edges, edge_type, spec.right, None))
    return Call("case", (*cases, binned)) if cases else binned


def _items(values: object) -> tuple[Any, ...]:
    return tuple(x.item() if isinstance(x, np.generic) else x for x in listed(values))


def _read_edges(given: object) -> tuple[Any, ...]:
    edges = _items(given)
    values, dtype = read_constants(edges, "bin_edges")
    if dtype == FLOAT and None not in values:
        edges = values
    if len(edges) < 2 or None in values or not all(a < b for a, b in pairwise(edges)):
        raise InvalidInputError(
            f"{given!r} cannot be the edges of bins.\n"
            "List at least two values in ascending order, with none repeated or missing."
        )
    return edges


def _ranges(edges: Sequence[Any], right: bool, both: bool) -> tuple[str, ...]:
    """Name each bin as an interval, such as (0, 5]."""
    last = len(edges) - 2
    return tuple(
        ("[" if not right or (both and index == 0) else "(")
        + f"{low}, {high}"
        + ("]" if right or (both and index == last) else ")")
        for index, (low, high) in enumerate(pairwise(_spelled(edges)))
    )


def _spelled(edges: Sequence[Any]) -> list[str]:
    """Write floats with the decimals that tell them apart, and times as finely as they need."""
    if isinstance(edges[0], float):
        rounded = ([f"{edge:.{places}f}" for edge in edges] for places in range(2, 17))
        distinct = (texts for texts in rounded if len(set(texts)) == len(edges))
        return next(distinct, [repr(edge) for edge in edges])
    if isinstance(edges[0], datetime.datetime):
        units = {"minutes": 60 * 10**6, "seconds": 10**6, "milliseconds": 1000, "microseconds": 1}
        within = [edge.second * 10**6 + edge.microsecond for edge in edges]
        unit = next(unit for unit, size in units.items() if not any(x % size for x in within))
        return [edge.isoformat(" ", unit) for edge in edges]
    return [repr(edge) if isinstance(edge, str) else str(edge) for edge in edges]
