"""Typed operands, and the checks on them and on constants that every typing rule shares."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import polars as pl

from reticent.base.errors import InvalidInputError
from reticent.base.types import NULL, DataType, Kind
from reticent.plan.expressions import RANGES, Call, Column, Expr, Literal, Option, Value

_T = TypeVar("_T")


@dataclass(frozen=True)
class Typed:
    """A resolved expression and its type."""

    expr: Expr
    dtype: DataType

    @property
    def kind(self) -> Kind:
        return self.dtype.kind

    @property
    def constant(self) -> Value:
        """The value of a literal, and None for anything else."""
        return self.expr.value if isinstance(self.expr, Literal) else None

    def __str__(self) -> str:
        if isinstance(self.expr, Column):
            return f'column "{self.expr.name}" ({self.dtype})'
        if isinstance(self.constant, str) or (self.constant is not None and self.dtype.is_numeric):
            return f"the constant {self.constant!r} ({self.dtype})"
        return f"a value of type {self.dtype}"


Rule: TypeAlias = Callable[..., Typed]
"""Takes an operator's name, its resolved arguments, and then each of its own options."""


def call(op: str, args: Sequence[Typed], result: DataType, *options: Option) -> Typed:
    """Build a resolved call."""
    exprs = tuple(arg.expr for arg in args)
    return Typed(Call(op, exprs, (*options, args[0].dtype, result)), result)


def wrong_type(op: str, needed: str, found: Typed, fix: str = "") -> InvalidInputError:
    """The error for an argument that an operator cannot take."""
    fix = fix or "Convert it first with .cast(...), or use another column."
    return InvalidInputError(f'"{op}" needs {needed}, not {found}.\n{fix}')


def option(op: str, name: str, value: Option, expected: type[_T]) -> _T:
    """Read an option that must have exactly one Python type."""
    if type(value) is not expected:
        raise InvalidInputError(
            f'The {name} of "{op}" must be a constant {expected.__name__}, not {value!r}.'
        )
    if isinstance(value, str):
        _check_unicode(value)
    return value


def _check_unicode(text: str) -> None:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidInputError(f"{text!r} is not valid Unicode.\nCheck its encoding.") from None


def bounded_option(op: str, name: str, value: Option, low: int, high: int) -> int:
    """Read an integer option that must lie in a range."""
    number = option(op, name, value, int)
    if not low <= number <= high:
        raise InvalidInputError(f'The {name} of "{op}" must be {low} to {high}, not {number}.')
    return number


def checked_type(dtype: DataType) -> DataType:
    """Check a type that a query names. Only an enum keeps levels, since a cast enforces them."""
    if dtype.kind is Kind.ENUM:
        levels = dtype.levels or ()
        if len(set(levels)) < len(levels) or not all(isinstance(each, str) for each in levels):
            raise InvalidInputError(f"Labels must be distinct texts, not {list(levels)}.")
        return DataType(Kind.ENUM, levels=levels)
    if dtype.kind is Kind.DATETIME and dtype.zone is not None:
        _check_zone(dtype.zone)
        return DataType(Kind.DATETIME, zone=dtype.zone)
    if dtype.kind is Kind.LIST:
        return DataType(Kind.LIST, item=checked_type(dtype.item or NULL))
    return DataType(dtype.kind)


def _check_zone(zone: str) -> None:
    try:
        known = pl.Series([0], dtype=pl.Datetime("us", "UTC")).dt.convert_time_zone(zone).dtype
    except pl.exceptions.PolarsError:
        known = None
    # Polars lets "*" through, as the pattern for any zone.
    if not isinstance(known, pl.Datetime) or known.time_zone != zone or zone == "*":
        raise InvalidInputError(
            f'There is no time zone "{zone}".\nUse a name such as "UTC" or "Europe/Paris".'
        )


def checked_literal(value: Option, dtype: DataType) -> Typed:
    """Check that a constant is a value of its type."""
    dtype = checked_type(dtype)
    return Typed(Literal(_checked_value(value, dtype), dtype), dtype)


def checked_values(op: str, values: Option, dtype: Option) -> tuple[tuple[Value, ...], DataType]:
    """Check a list of constants that share one type."""
    checked = checked_type(option(op, "type", dtype, DataType))
    listed = option(op, "values", values, tuple)
    return tuple(_checked_value(value, checked) for value in listed), checked


def _checked_value(value: Option, dtype: DataType) -> Value:
    kind = dtype.kind
    if value is None:
        return None
    if kind in RANGES and type(value) is int:
        if RANGES[kind][0] <= value <= RANGES[kind][1]:
            return value
        raise InvalidInputError(
            f"The constant {value} is out of range for {dtype}.\n"
            "Keep integers within 64 bits, and dates within the years 1 to 9999."
        )
    if kind is Kind.FLOAT and isinstance(value, int | float):
        return float(value)
    if kind is Kind.BOOL and isinstance(value, bool):
        return value
    if isinstance(value, str) and (kind is Kind.STRING or value in (dtype.levels or ())):
        _check_unicode(value)
        return value
    raise InvalidInputError(f"The constant {value!r} is not a value of type {dtype}.")
