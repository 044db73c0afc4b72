"""Which partitions of the data a plan can read."""

from collections.abc import Callable, Set
from functools import partial
from typing import TypeAlias

from reticent.core.plan import tables as plan
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Column, Expr, Literal, Value
from reticent.core.plan.types import Kind
from reticent.core.stability.rules import describe, source_column

Values: TypeAlias = frozenset[Value] | None
"""The values of the partition column that a row may have, or None for any."""

_MOST_IN_A_RANGE = 10_000
_MIRRORED = {"eq": "eq", "eq_missing": "eq", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}


def partitions_read(
    table: plan.Table,
    column: str,
    catalog: Catalog,
    admitted: Callable[[Expr, Set[str]], Values] | None = None,
) -> Values:
    """Rows with any other value cannot affect the table.

    Only a filter that comes straight after the source, through row-wise steps alone, shows
    that. After a join, a truncation or an aggregate, a dropped row has already had its effect.
    """
    read = partial(partitions_read, column=column, catalog=catalog, admitted=admitted)
    match table:
        case plan.Public() | plan.DeclaredKeys() | plan.Product() | plan.Unique():
            return frozenset()
        case plan.Scan():
            return None
        case plan.Join(left, right) | plan.Union(left, right):
            return _either([read(left), read(right)])
        case plan.Filter(inner, predicate) if source := row_wise_source(inner):
            if column not in catalog[source].schema:
                return None
            original = source_column(source, column, catalog)
            names = {n for n, c in describe(inner, catalog).columns.items() if c == original}
            return _both([read(inner), (admitted or _admitted)(predicate, names)])
        case _:
            return read(table.table)


def row_wise_source(table: plan.Table) -> str | None:
    while isinstance(table, plan.Filter | plan.Project):
        table = table.table
    return table.source if isinstance(table, plan.Scan) else None


def _admitted(test: Expr, names: Set[str]) -> Values:
    """The values for which a test can be true."""
    if not isinstance(test, Call):
        return None
    if test.op == "or":
        return _either([_admitted(arg, names) for arg in test.args])
    if test.op == "and":
        return _both([_range(test, names), *(_admitted(arg, names) for arg in test.args)])
    if test.op == "is_in" and is_column(test.args[0], names):
        listed = test.options[0]
        assert isinstance(listed, tuple)
        return frozenset(v for v in listed if isinstance(v, bool | int | float | str))
    match comparison(test, names):
        case "eq", constant:
            return frozenset([constant.value])
    return None


def _range(test: Call, names: Set[str]) -> Values:
    """The integers or dates between a lower and an upper limit."""
    lows, highs = [], []
    for op, constant in filter(None, (comparison(arg, names) for arg in test.args)):
        if constant.dtype.kind in (Kind.INT, Kind.DATE) and isinstance(constant.value, int):
            lows += [constant.value + (op == "gt")] * (op in ("gt", "ge"))
            highs += [constant.value - (op == "lt")] * (op in ("lt", "le"))
    if not (lows and highs) or min(highs) - max(lows) > _MOST_IN_A_RANGE:
        return None
    return frozenset(range(max(lows), min(highs) + 1))


def comparison(test: Expr, names: Set[str]) -> tuple[str, Literal] | None:
    """Read a test as the column, an operator and a constant, in that order."""
    if isinstance(test, Call) and test.op in _MIRRORED:
        left, right = test.args
        if is_column(left, names) and isinstance(right, Literal):
            return _MIRRORED[_MIRRORED[test.op]], right
        if is_column(right, names) and isinstance(left, Literal):
            return _MIRRORED[test.op], left
    return None


def is_column(expr: Expr, names: Set[str]) -> bool:
    return isinstance(expr, Column) and expr.name in names


def _either(parts: list[Values]) -> Values:
    known = [part for part in parts if part is not None]
    return frozenset().union(*known) if len(known) == len(parts) else None


def _both(parts: list[Values]) -> Values:
    known = [part for part in parts if part is not None]
    return known[0].intersection(*known) if known else None
