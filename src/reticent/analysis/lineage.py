"""Where a column's values come from.

Bounds on a person are stated about lineages and never about names. So renaming a column
keeps its bounds, and overwriting one gives a new lineage of which nothing is known.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import count
from typing import TypeAlias

from reticent.base.types import DataType, Kind
from reticent.plan.expressions import Call, Column, Expr, columns_of


@dataclass(frozen=True)
class Lineage:
    """Columns with equal lineages hold equal values in every row."""

    token: tuple[str, ...]
    dtype: DataType = field(compare=False)
    parents: frozenset["Lineage"] | None = field(default=None, compare=False, repr=False)
    """Columns that fix this one: rows that share their group share its value."""


Grouping: TypeAlias = frozenset[Lineage]

_serials = count()


def derive(expr: Expr, dtype: DataType, columns: Mapping[str, Lineage]) -> Lineage:
    if isinstance(expr, Column):
        return columns[expr.name]
    parents = frozenset(columns[name] for name in columns_of(expr))
    # 0.0 and -0.0 share a group. No operator should tell them apart, but no bound rests on that.
    fixed = all((parent.dtype.item or parent.dtype).kind is not Kind.FLOAT for parent in parents)
    digest = sha256(repr(_spell(expr, columns)).encode()).hexdigest()
    return Lineage(("derived", digest), dtype, parents if fixed else None)


def fresh(dtype: DataType, parents: Grouping | None = None) -> Lineage:
    """A column that is not known to equal any other."""
    return Lineage(("fresh", str(next(_serials))), dtype, parents)


def determines(known: Grouping, wanted: Iterable[Lineage]) -> bool:
    """Whether rows in one group of `known` are always in one group of `wanted`."""
    seen = set(known)
    pending = list(wanted)
    while pending:
        column = pending.pop()
        if column not in seen:
            if column.parents is None:
                return False
            seen.add(column)
            pending += column.parents
    return True


def _spell(expr: Expr, columns: Mapping[str, Lineage]) -> object:
    if isinstance(expr, Call):
        return expr.op, expr.options, [_spell(arg, columns) for arg in expr.args]
    return columns[expr.name].token if isinstance(expr, Column) else expr
