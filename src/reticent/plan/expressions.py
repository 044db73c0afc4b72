"""Row-wise expressions. Each is total, and reads nothing but its own row."""

from dataclasses import dataclass
from typing import TypeAlias

from reticent.base.types import DataType

Value: TypeAlias = bool | int | float | str | None
"""A constant. Dates are days, and datetimes and durations microseconds, since 1970 in UTC."""

Option: TypeAlias = "Value | DataType | tuple[Option, ...]"


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Literal:
    value: Value
    dtype: DataType


@dataclass(frozen=True)
class Call:
    """An operator applied to `args`. Its `options` are constants, in the operator's order."""

    op: str
    args: tuple["Expr", ...]
    options: tuple[Option, ...] = ()


Expr: TypeAlias = Column | Literal | Call


def columns_of(expr: Expr) -> frozenset[str]:
    """The names of the columns that an expression reads."""
    if isinstance(expr, Call):
        return frozenset().union(*map(columns_of, expr.args))
    return frozenset([expr.name] if isinstance(expr, Column) else [])
