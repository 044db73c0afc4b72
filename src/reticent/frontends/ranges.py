"""The bounds of a computed value, from its columns' declared bounds and its constants.

They are only a default for clamping. The core clamps whatever it is given, so a mistake here
costs accuracy and never privacy. They rest on public facts alone.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import partial
from typing import Any, TypeAlias

from reticent.core.plan.expressions import DAY, TIME_UNITS, Call, Column, Expr, Literal
from reticent.core.plan.statistics import Bounds
from reticent.core.plan.tables import Filter, Table
from reticent.core.plan.types import DataType, Kind

_LARGEST = 1e100
"""No statistic takes a bound beyond this."""


@dataclass(frozen=True)
class _Span:
    """The values other than null that an expression can take. Either end may be infinite."""

    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    def cut(self, low: float = -math.inf, high: float = math.inf) -> "_Span":
        return _Span(max(self.low, low), min(self.high, high), self.is_whole)


_ANY = _Span()
_ONLY_NULL = _Span(math.inf, -math.inf, True)
_Columns: TypeAlias = Callable[[str], _Span]


def range_of(
    expr: Expr, known: Callable[[str], Bounds | None], rows: Table | None = None
) -> Bounds | None:
    """The least and greatest value of a resolved expression, or None if either is unbounded.

    `known` gives a column's bounds, and must give (0, 1) for a Boolean column that stands alone.
    The two ends are equal where only one value is possible, as for CASE WHEN x THEN 1 END.
    The filters that end `rows` narrow the columns, so a range of dates bounds their differences.
    """
    limits: dict[str, _Span] = {}
    while isinstance(rows, Filter):
        limits, rows = _narrowed(limits, rows.predicate, True), rows.table
    span = _span(expr, _limited(lambda name: _Span(*(known(name) or _ends(_ANY))), limits))
    if not -_LARGEST <= span.low <= span.high <= _LARGEST:
        return None
    ends = span.low, span.high
    low, high = (int(end) if span.is_whole and end % 1 == 0 else end + 0.0 for end in ends)
    return low, high


def _span(expr: Expr, columns: _Columns) -> _Span:
    if isinstance(expr, Column):
        return columns(expr.name)
    if isinstance(expr, Literal):
        return _of_values([expr.value])
    result = _types(expr)[1]
    if result.kind is Kind.BOOL:
        return _Span(0, 1, True)
    if result.kind is Kind.INT and expr.op == "bin":
        return _of_values(result.levels or ())
    if expr.op == "case":
        span = _case(expr.args, columns)
    elif expr.op in _CHOICES:
        span = _CHOICES[expr.op](expr, *(_span(arg, columns) for arg in expr.args))
    elif expr.op in _FUNCTIONS:
        args = [_span(arg, columns) for arg in expr.args]
        is_null = any(arg.is_empty for arg in args)
        span = _ONLY_NULL if is_null else _FUNCTIONS[expr.op](expr, *args)
    else:
        span = _ANY
    return replace(span, is_whole=True) if result.kind is Kind.INT else span


def _types(call: Call) -> tuple[DataType, DataType]:
    """The types of a resolved call's first argument and of its result."""
    source, result = call.options[-2:]
    assert isinstance(source, DataType)
    assert isinstance(result, DataType)
    return source, result


def _option(call: Call, index: int) -> Any:
    return call.options[index]


def _hull(spans: Iterable[_Span]) -> _Span:
    each = [_ONLY_NULL, *(span for span in spans if not span.is_empty)]
    lows, highs = [span.low for span in each], [span.high for span in each]
    return _Span(min(lows), max(highs), all(span.is_whole for span in each))


def _of_values(values: Iterable[object]) -> _Span:
    """Null and NaN are missing, so neither widens a span."""
    return _hull(
        _Span(value, value, value % 1 == 0) if isinstance(value, int | float) else _ANY
        for value in values
        if value is not None and value == value
    )


def _case(args: Sequence[Expr], columns: _Columns) -> _Span:
    """Each branch sees the columns as narrowed by the conditions that lead to it."""
    spans = []
    failed: dict[str, _Span] = {}
    for condition, value in zip(args[:-1:2], args[1::2], strict=True):
        spans.append(_span(value, _limited(columns, _narrowed(failed, condition, True))))
        failed = _narrowed(failed, condition, False)
    return _hull([*spans, _span(args[-1], _limited(columns, failed))])


def _limited(columns: _Columns, limits: dict[str, _Span]) -> _Columns:
    return lambda name: columns(name).cut(*_ends(limits.get(name, _ANY)))


def _ends(span: _Span) -> tuple[float, float]:
    return span.low, span.high


def _narrowed(limits: dict[str, _Span], condition: Expr, holds: bool) -> dict[str, _Span]:
    """The limits on columns, once a condition that compares them with constants holds or not."""
    if not isinstance(condition, Call):
        return limits
    if condition.op == ("and" if holds else "or"):
        for part in condition.args:
            limits = _narrowed(limits, part, holds)
    elif condition.op in ("lt", "le", "gt", "ge"):
        is_below = (condition.op in ("lt", "le")) == holds
        x, y = condition.args
        if isinstance(x, Literal):
            x, y, is_below = y, x, not is_below
        if isinstance(x, Call) and x.op == "cast" and _types(x)[1].kind is Kind.FLOAT:
            x = x.args[0]
        edge = y.value if isinstance(y, Literal) else None
        if isinstance(x, Column) and isinstance(edge, int | float) and edge == edge:
            if isinstance(edge, int) and (condition.op in ("lt", "gt")) == holds:
                edge += -1 if is_below else 1
            before = limits.get(x.name, _ANY)
            return {**limits, x.name: before.cut(high=edge) if is_below else before.cut(low=edge)}
    return limits


def _raised(x: _Span, floor: _Span) -> _Span:
    """The greater of two values that are both present."""
    return _Span(max(x.low, floor.low), max(x.high, floor.high), x.is_whole and floor.is_whole)


def _negated(x: _Span) -> _Span:
    return _Span(-x.high, -x.low, x.is_whole)


def _greatest(call: Call, *args: _Span) -> _Span:
    """Nulls are skipped, so only a constant is sure to raise the lower end."""
    pairs = zip(call.args, args, strict=True)
    floors = [span.low for arg, span in pairs if isinstance(arg, Literal) and not span.is_empty]
    return _hull(args).cut(low=max(floors, default=-math.inf))


def _clip(call: Call, x: _Span, low: _Span, high: _Span) -> _Span:
    def above(x: _Span, floor: _Span, written: Expr) -> _Span:
        if x.is_empty or floor.is_empty:
            return x
        return _raised(x, floor) if isinstance(written, Literal) else _hull([x, _raised(x, floor)])

    return _negated(above(_negated(above(x, low, call.args[1])), _negated(high), call.args[2]))


def _mapped(call: Call, *args: _Span) -> _Span:
    return _hull([_of_values(_option(call, 2)), args[-1]])


def _add(call: Call, x: _Span, y: _Span) -> _Span:
    low, high = x.low + y.low, x.high + y.high
    return _Span(low, high, x.is_whole and y.is_whole) if low <= high else _ANY


def _multiply(call: Call, x: _Span, y: _Span) -> _Span:
    if call.args[0] == call.args[1]:
        x = y = _abs(call, x)
    corners = [float(a) * b if a and b else 0 for a in _ends(x) for b in _ends(y)]
    return _Span(min(corners), max(corners), x.is_whole and y.is_whole)


def _positive(x: _Span) -> _Span:
    """The part above 0, where a whole number is at least 1."""
    return x.cut(low=int(x.is_whole)) if x.high > 0 else _ONLY_NULL


def _divide(call: Call, x: _Span, y: _Span) -> _Span:
    def by_positive(x: _Span, y: _Span) -> _Span:
        if y.is_empty:
            return y
        corners = [a / b if b else a and a * math.inf for a in _ends(x) for b in _ends(y)]
        return replace(_of_values(corners), is_whole=False)

    return _hull([by_positive(x, _positive(y)), by_positive(_negated(x), _positive(_negated(y)))])


def _modulo(call: Call, x: _Span, y: _Span) -> _Span:
    step = int(_types(call)[1].kind is Kind.INT)
    span = _Span(min(0, y.low + step), max(0, y.high - step))
    return span.cut(high=x.high) if min(x.low, y.low) >= 0 else span


def _abs(call: Call, x: _Span) -> _Span:
    return _hull([x.cut(low=0), _negated(x).cut(low=0)])


def _through(function: Callable[[float], float], x: _Span) -> _Span:
    """The image of a span under a function that only rises or only falls."""
    try:
        return x if x.is_empty else replace(_of_values(map(function, _ends(x))), is_whole=False)
    except (OverflowError, ValueError, ZeroDivisionError):
        return _ANY


def _whole(function: Callable[[float], float], x: _Span) -> _Span:
    span = _through(lambda end: function(end) if math.isfinite(end) else end, x)
    return replace(span, is_whole=True)


def _power(call: Call, x: _Span, y: _Span) -> _Span:
    if y.low != y.high:
        if x.low <= 0:
            return _ANY
        return _hull(_through(partial(math.pow, base), y) for base in _ends(x))
    exponent = y.low

    def of(part: _Span) -> _Span:
        return _through(lambda end: float(end) ** exponent, part)

    sides = [_positive(side) if exponent < 0 else side.cut(low=0) for side in (x, _negated(x))]
    above, below = map(of, sides)
    if exponent % 1:
        return above
    return _hull([above, _negated(below) if exponent % 2 else below])


def _log(x: _Span, base: float) -> _Span:
    return _through(
        lambda end: (math.log(end) if end else -math.inf) / math.log(base), _positive(x)
    )


def _round(call: Call, x: _Span) -> _Span:
    """Outwards, so that it holds however ties are broken."""
    scale = 10.0 ** _option(call, 0)
    low = _whole(lambda end: math.ceil(end * scale - 0.5) / scale, x).low
    high = _whole(lambda end: math.floor(end * scale + 0.5) / scale, x).high
    return _Span(low, high, x.is_whole or scale == 1)


def _cast(call: Call, x: _Span) -> _Span:
    source, target = (dtype.kind for dtype in _types(call))
    if source is Kind.BOOL:
        return _Span(0, 1, True)
    if Kind.STRING in (source, target):
        return _ANY
    if (source, target) == (Kind.DATE, Kind.DATETIME):
        return _whole(lambda days: days * DAY, x)
    if (source, target) == (Kind.DATETIME, Kind.DATE):
        return _whole(lambda count: count // DAY, x)
    return _whole(math.trunc, x)


def _within(call: Call, x: _Span) -> _Span:
    """The range of a narrow integer type says nothing useful of an unbounded value."""
    return x.cut(_option(call, 0), _option(call, 1)) if math.isfinite(x.high - x.low) else x


def _date_part(call: Call, x: _Span) -> _Span:
    if _option(call, 0) != "year":
        return _Span(*_PARTS.get(_option(call, 0), _ends(_ANY)))
    per_day = 1 if _types(call)[0].kind is Kind.DATE else DAY
    return _through(lambda end: (date(1970, 1, 1) + timedelta(end / per_day)).year, x)


def _add_calendar(call: Call, x: _Span) -> _Span:
    """A month has 28 to 31 days."""
    moves = [(_option(call, 0) * days + _option(call, 1)) * DAY for days in (28, 31)]
    return _Span(x.low + min(moves), x.high + max(moves))


def _truncate(call: Call, x: _Span) -> _Span:
    return _Span(x.low - _option(call, 0) * (TIME_UNITS[_option(call, 1)] or 31 * DAY), x.high)


_PARTS = {
    "quarter": (1, 4),
    "month": (1, 12),
    "week": (1, 53),
    "day": (1, 31),
    "weekday": (1, 7),
    "ordinal_day": (1, 366),
    "hour": (0, 23),
    "minute": (0, 59),
    "second": (0, 59),
    "millisecond": (0, 999),
    "microsecond": (0, 999_999),
}

# These may give a value though an argument is null.
_CHOICES: dict[str, Callable[..., _Span]] = {
    "coalesce": lambda call, *args: _hull(args),
    "greatest": _greatest,
    "least": lambda call, *args: _negated(_greatest(call, *map(_negated, args))),
    "clip": _clip,
    "lookup": _mapped,
    "replace": _mapped,
}

_FUNCTIONS: dict[str, Callable[..., _Span]] = {
    "add": _add,
    "subtract": lambda call, x, y: _add(call, x, _negated(y)),
    "multiply": _multiply,
    "divide": _divide,
    "floor_divide": lambda call, x, y: _whole(math.floor, _divide(call, x, y)),
    "modulo": _modulo,
    "power": _power,
    "abs": _abs,
    "sign": lambda call, x: _through(lambda end: (end > 0) - (end < 0), x),
    "floor": lambda call, x: _whole(math.floor, x),
    "ceil": lambda call, x: _whole(math.ceil, x),
    "round": _round,
    "exp": lambda call, x: _through(math.exp, x),
    "log": lambda call, x: _log(x, _option(call, 0)),
    "log1p": lambda call, x: _log(_Span(x.low + 1, x.high + 1, x.is_whole), math.e),
    "cast": _cast,
    "within": _within,
    "date_part": _date_part,
    "add_calendar": _add_calendar,
    "truncate": _truncate,
    **dict.fromkeys(("to_local", "from_local"), lambda call, x: _Span(x.low - DAY, x.high + DAY)),
    "whole_units": lambda call, x: _whole(lambda end: math.trunc(end / _option(call, 0)), x),
    **dict.fromkeys(("length", "list_length"), lambda call, x: _Span(low=0)),
}
