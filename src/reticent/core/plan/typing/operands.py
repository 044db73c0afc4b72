"""Typed operands, their constants, and the casts by which several of them meet in one type."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import TypeAlias, TypeVar

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import DAY, RANGES, Call, Column, Expr, Literal, Option, Value
from reticent.core.plan.types import DATE, DATETIME, FLOAT, INT, NULL, STRING, TIME, DataType, Kind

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
    if found.kind is Kind.OTHER:
        fix = "Use another column, or declare a time of day as pl.Time in schema= or domain=."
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


_CASTS: dict[Kind, tuple[Kind, ...]] = {
    Kind.BOOL: (Kind.INT, Kind.FLOAT, Kind.STRING),
    Kind.INT: (Kind.BOOL, Kind.FLOAT, Kind.STRING, *(kind for kind in RANGES if kind != Kind.INT)),
    Kind.FLOAT: (Kind.BOOL, Kind.INT, Kind.STRING),
    Kind.STRING: (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.ENUM),
    Kind.ENUM: (Kind.STRING, Kind.ENUM),
    Kind.DATE: (Kind.INT, Kind.STRING, Kind.DATETIME),
    Kind.DATETIME: (Kind.INT, Kind.STRING, Kind.DATE, Kind.DATETIME),
    Kind.DURATION: (Kind.INT,),
    Kind.TIME: (Kind.INT,),
}

# Lists convert only where no item can fail.
_ITEM_CASTS = {(Kind.INT, Kind.FLOAT), (Kind.ENUM, Kind.STRING)}

UTC_DATETIME = DataType(Kind.DATETIME, zone="UTC")


def common_type(a: DataType, b: DataType) -> DataType | None:
    """The type that holds the values of both, or None if they cannot meet."""
    if a == b or b.kind is Kind.NULL:
        return a
    if a.kind is Kind.NULL:
        return b
    kinds = {a.kind, b.kind}
    if kinds <= {Kind.BOOL, Kind.INT, Kind.FLOAT}:
        return FLOAT if Kind.FLOAT in kinds else INT
    if a.is_text and b.is_text:
        return STRING
    if kinds == {Kind.DATE, Kind.DATETIME}:
        return DataType(Kind.DATETIME, zone=a.zone or b.zone)
    return UTC_DATETIME if a.zone and b.zone else None


def convert(x: Typed, target: DataType) -> Typed:
    """Cast `x`, unless it has that type already. An integer keeps its levels."""
    if x.dtype == target or x.kind is target.kind is Kind.INT:
        return x
    if isinstance(x.expr, Literal) and (folded := _fold(x.expr, target)) is not None:
        return Typed(folded, target)
    if x.kind is Kind.STRING and target == DATE:
        return convert(call("parse_datetime", [x], DATETIME, "%Y-%m-%d"), DATE)
    if x.kind is Kind.DATETIME and target == TIME:
        since_midnight = _by_constant("modulo", convert(x, INT), DAY)
        return convert(_by_constant("multiply", since_midnight, 1_000), TIME)
    if x.kind is Kind.TIME and target == STRING:
        window = (checked_literal(n, INT) for n in (len("1970-01-01 "), len("00:00:00")))
        return call("slice", [convert(on_first_day(x), STRING), *window], STRING)
    items = (x.dtype.item.kind, target.item.kind) if x.dtype.item and target.item else None
    if x.kind is Kind.NULL or target.kind in _CASTS.get(x.kind, ()) or items in _ITEM_CASTS:
        return call("cast", [x], target, target)
    raise InvalidInputError(f"Cannot cast {x} to {target}.\n{_cast_fix(x.kind, target.kind)}")


def _by_constant(op: str, x: Typed, constant: int) -> Typed:
    return call(op, [x, checked_literal(constant, INT)], INT)


def on_first_day(x: Typed) -> Typed:
    """A time of day as a datetime on 1 January 1970, so that engines need no rules for it."""
    return convert(_by_constant("floor_divide", convert(x, INT), 1_000), DATETIME)


def _cast_fix(source: Kind, target: Kind) -> str:
    if source is Kind.STRING and target is Kind.TIME:
        return "Parse it with .str.to_time(format)."
    if source is Kind.STRING and target is Kind.DATETIME:
        return "Parse it with .str.to_datetime(format)."
    if Kind.ENUM in (source, target):
        return "Go through text with .cast(pl.String), or map values with .replace_strict(...)."
    if source in _CASTS:
        return f"It can be cast to {', '.join(_CASTS[source])}."
    return "Use another column."


def _fold(x: Literal, target: DataType) -> Literal | None:
    """Convert a constant now, so that engines see a plain constant. None leaves it to them."""
    value, kinds = x.value, (x.dtype.kind, target.kind)
    if value is None:
        return Literal(None, target)
    if isinstance(value, str):
        if target.is_text:
            is_value = target.kind is Kind.STRING or value in (target.levels or ())
            return Literal(value if is_value else None, target)
        return None
    if kinds[0] in (Kind.BOOL, Kind.INT) and target.is_numeric:
        return Literal(float(value) if target == FLOAT else int(value), target)
    if kinds in (
        (Kind.DATETIME, Kind.DATETIME),
        (Kind.DATETIME, Kind.INT),
        (Kind.DURATION, Kind.INT),
    ):
        return Literal(value, target)
    if kinds == (Kind.DATE, Kind.DATETIME):
        return Literal(value * DAY, target)
    return Literal(value // DAY, target) if kinds == (Kind.DATETIME, Kind.DATE) else None


def convert_values(values: Sequence[Value], source: DataType, target: DataType) -> list[Value]:
    """Convert constants to a type in which they meet an operand."""
    return [convert(Typed(Literal(value, source), source), target).constant for value in values]


def unify(op: str, args: Sequence[Typed]) -> tuple[list[Typed], DataType]:
    """Cast operands to one type. Constant text joins an enum's levels, or is read as a time."""
    texts = [arg.constant for arg in args if arg.kind is Kind.STRING and arg.constant is not None]
    others = [arg for arg in args if arg.kind is not Kind.STRING or arg.constant is None]
    dtype = _meet(op, others)
    if dtype.kind is Kind.ENUM:
        dtype = with_levels(dtype, texts)
    else:
        if dtype.kind in (Kind.DATE, Kind.DATETIME):
            args = [_as_time(arg, dtype) for arg in args]
        elif dtype == TIME:
            args = [read_time(x.constant) if isinstance(x.constant, str) else x for x in args]
        dtype = _meet(op, args)
    if dtype.kind is Kind.INT and any(arg.dtype != dtype for arg in args):
        dtype = INT  # A cast null has no levels, and resolving again must give the same type.
    return [convert(arg, dtype) for arg in args], dtype


def with_levels(enum: DataType, texts: Sequence[Value]) -> DataType:
    """An enum that has these texts too, after its own levels."""
    levels = dict.fromkeys(str(each) for each in (*(enum.levels or ()), *texts) if each is not None)
    return DataType(Kind.ENUM, levels=tuple(levels))


def _meet(op: str, args: Sequence[Typed]) -> DataType:
    dtype = NULL
    for arg in args:
        if arg.kind is Kind.OTHER:
            raise wrong_type(op, "a type that expressions can read", arg)
        met = common_type(dtype, arg.dtype)
        if met is None:
            first = next(each for each in args if each.kind is not Kind.NULL)
            raise mismatch(op, first, arg)
        dtype = met
    return dtype


def mismatch(op: str, x: Typed, y: Typed) -> InvalidInputError:
    """The error for two operands that cannot meet."""
    if x.kind is y.kind is Kind.DATETIME:
        fix = "Give both a time zone, or neither, with .dt.replace_time_zone(...)."
    else:
        fix = "Convert one of them with .cast(...)."
    return InvalidInputError(f'"{op}" cannot combine {x} with {y}.\n{fix}')


def _as_time(x: Typed, like: DataType) -> Typed:
    if not isinstance(x.constant, str):
        return x
    try:
        moment = datetime.fromisoformat(x.constant)
    except ValueError:
        raise InvalidInputError(
            f'{x.constant!r} is not a date.\nWrite it like "2024-01-31", or pass a datetime.date.'
        ) from None
    epoch = datetime(1970, 1, 1, tzinfo=UTC if moment.tzinfo else None)
    count = (moment - epoch) // timedelta(microseconds=1)
    if like == DATE and not moment.tzinfo and count % DAY == 0:
        return checked_literal(count // DAY, DATE)
    return checked_literal(count, UTC_DATETIME if moment.tzinfo else DATETIME)


def read_time(text: str) -> Typed:
    """The time of day that a text spells."""
    try:
        clock = time.fromisoformat(f"0{text}" if text[1:2] == ":" else text)
    except ValueError:
        clock = None
    if clock is None or clock.tzinfo:
        raise InvalidInputError(
            f"{text[:60]!r} is not a time of day.\nWrite it like '09:30' or '17:00:00'."
        )
    seconds = (clock.hour * 60 + clock.minute) * 60 + clock.second
    return checked_literal((seconds * 1_000_000 + clock.microsecond) * 1_000, TIME)


def expect(op: str, x: Typed, target: DataType, needed: str, *also: Kind) -> Typed:
    """Convert an operand that is null, of the target's kind, or of one of the kinds `also`."""
    if x.kind not in (Kind.NULL, target.kind, *also):
        raise wrong_type(op, needed, x)
    return convert(x, target)


def as_text(op: str, x: Typed) -> Typed:
    return expect(op, x, STRING, "text", Kind.ENUM)


def as_integer(op: str, x: Typed) -> Typed:
    return expect(op, x, INT, "an integer")
