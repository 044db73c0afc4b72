"""Which types convert to which, and the type in which several operands meet."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from reticent.analysis.expression_operands import Typed, call, checked_literal, wrong_type
from reticent.base.errors import InvalidInputError
from reticent.base.types import DATE, DATETIME, FLOAT, INT, NULL, STRING, DataType, Kind
from reticent.plan.expressions import DAY, Literal, Value

_CASTS: dict[Kind, tuple[Kind, ...]] = {
    Kind.BOOL: (Kind.INT, Kind.FLOAT, Kind.STRING),
    Kind.INT: (Kind.BOOL, Kind.FLOAT, Kind.STRING, Kind.DATE, Kind.DATETIME, Kind.DURATION),
    Kind.FLOAT: (Kind.BOOL, Kind.INT, Kind.STRING),
    Kind.STRING: (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.ENUM),
    Kind.ENUM: (Kind.STRING, Kind.ENUM),
    Kind.DATE: (Kind.INT, Kind.STRING, Kind.DATETIME),
    Kind.DATETIME: (Kind.INT, Kind.STRING, Kind.DATE, Kind.DATETIME),
    Kind.DURATION: (Kind.INT,),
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
    items = (x.dtype.item.kind, target.item.kind) if x.dtype.item and target.item else None
    if x.kind is Kind.NULL or target.kind in _CASTS.get(x.kind, ()) or items in _ITEM_CASTS:
        return call("cast", [x], target, target)
    raise InvalidInputError(f"Cannot cast {x} to {target}.\n{_cast_fix(x.kind, target.kind)}")


def _cast_fix(source: Kind, target: Kind) -> str:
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
            raise wrong_type(op, "a type that expressions can read", arg, "Use another column.")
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


def expect(op: str, x: Typed, target: DataType, needed: str, *also: Kind) -> Typed:
    """Convert an operand that is null, of the target's kind, or of one of the kinds `also`."""
    if x.kind not in (Kind.NULL, target.kind, *also):
        raise wrong_type(op, needed, x)
    return convert(x, target)


def as_text(op: str, x: Typed) -> Typed:
    return expect(op, x, STRING, "text", Kind.ENUM)


def as_integer(op: str, x: Typed) -> Typed:
    return expect(op, x, INT, "an integer")
