"""Typing rules for arithmetic, on numbers and on times."""

import math

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import RANGES, Option
from reticent.core.plan.types import BOOL, DATETIME, DURATION, FLOAT, INT, STRING, Kind
from reticent.core.plan.typing.operands import (
    Rule,
    Typed,
    as_integer,
    bounded_option,
    call,
    convert,
    expect,
    mismatch,
    option,
    unify,
)

_MOMENTS = (Kind.DATE, Kind.DATETIME)
_TIMES = (*_MOMENTS, Kind.DURATION)


def _as_float(op: str, x: Typed) -> Typed:
    return expect(op, x, FLOAT, "a number", Kind.BOOL, Kind.INT)


def _as_number(op: str, x: Typed) -> Typed:
    return x if x.kind is Kind.FLOAT else expect(op, x, INT, "a number", Kind.BOOL)


def _on_numbers(op: str, args: list[Typed]) -> Typed:
    if op == "divide" or any(arg.kind is Kind.FLOAT for arg in args):
        return call(op, [_as_float(op, arg) for arg in args], FLOAT)
    return call(op, [_as_number(op, arg) for arg in args], INT)


def _arithmetic(op: str, args: list[Typed]) -> Typed:
    x, y = args
    if op == "add" and (x.dtype.is_text or y.dtype.is_text):
        if not all(arg.dtype.is_text or arg.kind is Kind.NULL for arg in args):
            raise mismatch(op, x, y)
        return call("concat", [convert(arg, STRING) for arg in args], STRING, "", False)
    if op in ("add", "multiply") and y.kind in _TIMES and x.kind not in _MOMENTS:
        x, y = y, x
    if x.kind in _TIMES:
        return _on_times(op, x, y)
    return _on_numbers(op, args)


def _on_times(op: str, x: Typed, y: Typed) -> Typed:
    """Arithmetic on times is arithmetic on their microseconds."""
    if op in ("add", "subtract") and y.kind in (Kind.DURATION, Kind.NULL):
        fine = DATETIME if x.kind is Kind.DATE else x.dtype
        return convert(convert(_on_microseconds(op, x, y), fine), x.dtype)
    if op == "subtract" and x.kind in _MOMENTS and y.kind in _MOMENTS:
        return convert(_on_microseconds(op, *unify(op, [x, y])[0]), DURATION)
    if op == "divide" and x.kind is y.kind is Kind.DURATION:
        return _on_microseconds(op, x, y)
    if op in ("multiply", "divide") and x.kind is Kind.DURATION and y.dtype.is_numeric:
        exact = "floor_divide" if op == "divide" and y.kind is Kind.INT else op
        return convert(convert(_on_microseconds(exact, x, y), INT), DURATION)
    if op in ("add", "subtract") and y.dtype.is_numeric:
        raise InvalidInputError(
            f'"{op}" cannot combine {x} with {y}.\n'
            "Give the number a unit, as in pl.duration(days=...) or timedelta(days=...)."
        )
    raise mismatch(op, x, y)


def _on_microseconds(op: str, *args: Typed) -> Typed:
    fine = [convert(arg, DATETIME) if arg.kind is Kind.DATE else arg for arg in args]
    return _on_numbers(op, [arg if arg.dtype.is_numeric else convert(arg, INT) for arg in fine])


def _abs(op: str, args: list[Typed]) -> Typed:
    if args[0].kind is Kind.DURATION:
        return convert(_on_microseconds(op, *args), DURATION)
    return _on_numbers(op, args)


def _to_whole(op: str, args: list[Typed], *options: Option) -> Typed:
    x = _as_number(op, args[0])
    return x if x.kind is Kind.INT else call(op, [x], FLOAT, *options)


def _round(op: str, args: list[Typed], decimals: Option, half_even: Option) -> Typed:
    decimals = bounded_option(op, "decimals", decimals, 0, 300)
    return _to_whole(op, args, decimals, option(op, "mode", half_even, bool))


def _on_float(op: str, args: list[Typed]) -> Typed:
    return call(op, [_as_float(op, args[0])], BOOL if op.startswith("is_") else FLOAT)


def _log(op: str, args: list[Typed], base: Option) -> Typed:
    if not isinstance(base, int | float) or not 0 < base < math.inf or base == 1:
        raise InvalidInputError(
            f"The base of a logarithm must be a positive constant other than 1, not {base!r}."
        )
    return call(op, [_as_float(op, args[0])], FLOAT, float(base))


def _within(op: str, args: list[Typed], low: Option, high: Option) -> Typed:
    least, most = RANGES[Kind.INT]
    low = bounded_option(op, "lower bound", low, least, most)
    high = bounded_option(op, "upper bound", high, low, most)
    return call(op, [as_integer(op, args[0])], INT, low, high)


RULES: dict[str, Rule] = {
    **dict.fromkeys(("add", "subtract", "multiply", "divide"), _arithmetic),
    **dict.fromkeys(("floor_divide", "modulo", "power", "sign"), _on_numbers),
    **dict.fromkeys(("exp", "log1p", "is_nan", "is_finite"), _on_float),
    **dict.fromkeys(("floor", "ceil"), _to_whole),
    "abs": _abs,
    "round": _round,
    "log": _log,
    "within": _within,
}
