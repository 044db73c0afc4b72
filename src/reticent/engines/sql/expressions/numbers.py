"""Arithmetic, comparisons, and choosing among values, which may be many thousands of constants.

Arithmetic on BIGINTs gives null where it would overflow or divide by zero. On DOUBLEs it relies
on the engine to overflow to infinity, and to put NaN above every number.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from reticent.core.plan.expressions import RANGES, Literal, Value
from reticent.core.plan.types import DataType, Kind
from reticent.engines.lowering import balanced
from reticent.engines.sql.expressions import Rule, Site
from reticent.engines.sql.trees import (
    FALSE,
    TRUE,
    Sql,
    add,
    all_of,
    any_of,
    between,
    bit_and,
    case,
    cast,
    divide,
    eq,
    fn,
    ge,
    gt,
    is_in,
    is_null,
    le,
    lt,
    multiply,
    ne,
    negated,
    number,
    remainder,
    same,
    subtract,
)

_LEAST = RANGES[Kind.INT][0]
_LARGEST_ROOT = 3_037_000_499
# Small integers become DOUBLEs where they meet one.
_ZERO, _ONE = number(0), number(1)
RING = {"add": add, "subtract": subtract, "multiply": multiply}


def within(site: Site, x: Sql, low: int, high: int) -> Sql:
    """x from low to high, and null elsewhere."""
    return case((between(x, site.dialect.integer(low), site.dialect.integer(high)), x))


def floor_quotient(site: Site, x: Sql, divisor: int) -> Sql:
    """x over a positive constant, rounded down."""
    y = site.dialect.integer(divisor)
    return subtract(site.dialect.quotient(x, y), cast(lt(remainder(x, y), _ZERO), "BIGINT"))


def floor_remainder(site: Site, x: Sql, divisor: int) -> Sql:
    """What `floor_quotient` leaves, which is never negative."""
    y = site.dialect.integer(divisor)
    rest = remainder(x, y)
    return add(rest, case((lt(rest, _ZERO), y), otherwise=_ZERO))


def _checked(site: Site, op: str, x: Sql, y: Sql) -> Sql:
    """The mask changes no bit, but stops rewrites that would move or lose an overflow.

    Spark regroups chains of sums, and DuckDB 1.4 drops a TRY_CAST that is compared.
    """
    return bit_and(site.dialect.checked(op, x, y), site.dialect.integer(-1))


def ring(site: Site) -> Sql:
    if site.subject.kind is Kind.FLOAT:
        return RING[site.call.op](*site.args)
    return _checked(site, site.call.op, *site.args)


def _rounds_up(site: Site, rest: Sql) -> Sql:
    """Whether cutting towards 0 raised the quotient that left this remainder."""
    y = site.args[1]
    return case((lt(y, _ZERO), gt(rest, _ZERO)), otherwise=lt(rest, _ZERO))


def _floor_divide(site: Site) -> Sql:
    (x, y), k = site.args, site.constant(1)
    if site.subject.kind is Kind.FLOAT:
        return site.dialect.floor(_divide(site))
    if k is not None and k > 0:
        return floor_quotient(site, x, k)
    fits = any_of(ne(x, site.dialect.integer(_LEAST)), ne(y, number(-1)))
    divisor = case((all_of(ne(y, _ZERO), fits), y))
    excess = cast(_rounds_up(site, remainder(x, divisor)), "BIGINT")
    return subtract(site.dialect.quotient(x, divisor), excess)


def _modulo(site: Site) -> Sql:
    (x, y), k = site.args, site.constant(1)
    if site.subject.kind is Kind.FLOAT:
        return subtract(x, multiply(y, _floor_divide(site)))
    if k is not None and k > 0:
        return floor_remainder(site, x, k)
    rest = remainder(x, case((eq(y, number(-1)), _ONE), (ne(y, _ZERO), y)))
    return add(rest, case((_rounds_up(site, rest), y), otherwise=_ZERO))


def _integer_power(site: Site) -> Sql:
    """Square |x| ** (y // 2), and multiply by x if y is odd.

    That root is below 2^32 unless the result overflows, so rounding a float finds it exactly.
    """
    (x, y), dialect = site.args, site.dialect
    if site.constant(1) == 2:
        return _checked(site, "multiply", x, x)
    half = cast(dialect.shifted(case((ge(y, _ZERO), y)), 1), "DOUBLE")
    estimate = add(fn("POW", fn("ABS", cast(x, "DOUBLE")), half), dialect.real(0.5))
    odd_factor = case((eq(bit_and(y, _ONE), _ONE), x), otherwise=dialect.integer(1))

    def from_root(estimate: Sql) -> Sql:
        root = dialect.whole(case((le(estimate, dialect.real(_LARGEST_ROOT + 0.75)), estimate)))
        return _checked(site, "multiply", multiply(root, root), odd_factor)

    return site.let(estimate, from_root)


def power(site: Site, general: Callable[[Sql, Sql], Sql] = lambda x, y: fn("POW", x, y)) -> Sql:
    """`general` raises a float to any power. Its base is null where no real result exists."""
    if site.subject.kind is not Kind.FLOAT:
        return _integer_power(site)
    (x, y), exponent = site.args, site.constant(1)
    if exponent == 0.5:
        return fn("SQRT", case((ge(x, _ZERO), x)))
    if exponent in range(1, 10):
        return reduce(multiply, [x] * int(exponent))
    is_real = any_of(ge(x, _ZERO), eq(y, site.dialect.floor(y)))
    return general(case((all_of(is_real, any_of(ne(x, _ZERO), ge(y, _ZERO))), x)), y)


def is_nan(site: Site, x: Sql) -> Sql:
    """Null for null, unlike Spark's ISNAN."""
    return eq(x, site.dialect.real(math.nan))


def _is_finite(site: Site, x: Sql) -> Sql:
    return lt(fn("ABS", x), site.dialect.real(math.inf))


def _divide(site: Site) -> Sql:
    x, y = site.args
    return divide(x, y if site.constant(1) else case((ne(y, _ZERO), y)))


def _abs(site: Site) -> Sql:
    if site.subject.kind is Kind.FLOAT:
        return fn("ABS", site.x)
    return fn("ABS", case((ne(site.x, site.dialect.integer(_LEAST)), site.x)))


def _sign(site: Site) -> Sql:
    if site.subject.kind is not Kind.FLOAT:
        return cast(fn("SIGN", site.x), "BIGINT")
    return case((is_nan(site, site.x), site.x), otherwise=cast(fn("SIGN", site.x), "DOUBLE"))


def rounded(site: Site, native: str, other: Callable[[Sql, Sql], Sql], *, to_even: bool) -> Sql:
    """Scale, round and scale back, as Polars does. Where that overflows, x stays.

    The `native` function breaks ties `to_even` or else away from 0. `other(x, 0.5)` breaks a tie
    the other way.
    """
    (decimals, half_even), half = site.options, site.dialect.real(0.5)

    def nearest(x: Sql) -> Sql:
        found = fn(native, x)
        if half_even == to_even:
            return found
        return case((eq(fn("ABS", subtract(x, found)), half), other(x, half)), otherwise=found)

    if decimals == 0:
        return nearest(site.x)
    scale = site.dialect.real(_power_of_ten(decimals))
    scaled = multiply(site.x, scale)
    return case((_is_finite(site, scaled), divide(nearest(scaled), scale)), otherwise=site.x)


def _power_of_ten(exponent: int) -> float:
    """By squaring, which is how Polars gets it, and past 1e22 is not always the nearest float."""
    power, square = 1.0, 10.0
    for bit in range(exponent.bit_length()):
        power, square = power * square if exponent >> bit & 1 else power, square * square
    return power


def ln(x: Sql) -> Sql:
    return fn("LN", case((gt(x, _ZERO), x)))


# Comparing and choosing.

_MOST_BRANCHES = 16
"""More keys than this are searched for in lists."""

_LIST_LENGTH = 128


def _comparable(site: Site) -> list[Sql]:
    return [site.dialect.comparable(arg, site.subject) for arg in site.args]


def _compare(apply: Callable[[Sql, Sql], Sql]) -> Rule:
    return lambda site: apply(*_comparable(site))


def _case(site: Site) -> Sql:
    *pairs, default = site.args
    return case(*zip(pairs[::2], pairs[1::2], strict=True), otherwise=default)


def _extreme(site: Site) -> Sql:
    if len(site.args) == 1:
        return site.x
    if site.call.op == "greatest" and site.result.kind is Kind.FLOAT:
        # NaN is above every number, so only LEAST passes it over.
        return subtract(_ZERO, fn("LEAST", *(subtract(_ZERO, arg) for arg in site.args)))
    return fn(site.call.op.upper(), *_comparable(site))


def _clip(site: Site) -> Sql:
    x, low, high = site.args
    below, above = lt(x, low), gt(x, high)
    if site.result.kind is Kind.FLOAT:
        above = all_of(above, negated(is_nan(site, x)))
        if not isinstance(site.call.args[1], Literal) or site.constant(1) != site.constant(1):
            below = all_of(below, negated(is_nan(site, low)))
    return case((below, low), (above, high), otherwise=x)


def _length(site: Site, items: Sql) -> Sql:
    return cast(fn(site.dialect.functions.list_length, items), "BIGINT")


def _list_get(site: Site) -> Sql:
    (index,) = site.options
    if index >= 0:
        return site.dialect.item_at(site.x, number(index))
    from_end = subtract(_length(site, site.x), number(-index))
    return site.dialect.item_at(site.x, fn("GREATEST", from_end, number(-1)))


def _list_contains(site: Site) -> Sql:
    (items, x), dialect, dtype = site.args, site.dialect, site.subject.item
    assert dtype is not None
    wanted = dialect.comparable(x, dtype)
    if site.constant(1) is not None and dtype.kind is not Kind.FLOAT:
        position = fn("ARRAY_POSITION", items, wanted)
        return case((negated(is_null(items)), gt(fn("COALESCE", position, _ZERO), _ZERO)))
    matches = dialect.filtered(items, lambda item: same(dialect.comparable(item, dtype), wanted))
    return gt(_length(site, matches), _ZERO)


def constants(site: Site, values: Sequence[Value], dtype: DataType) -> Sql:
    """A list of one or more constants."""
    return site.dialect.array([site.dialect.literal(value, dtype) for value in values])


def looked_up(site: Site, pairs: Sequence[tuple[Value, Value]], default: Sql | None = None) -> Sql:
    """The value whose key is the first argument, else the default. Null may be a key."""
    dialect, x = site.dialect, _key(site)
    if not pairs:
        return dialect.literal(None, site.result) if default is None else default
    if len(pairs) <= _MOST_BRANCHES:
        tests = [is_null(site.x) if k is None else eq(x, _constant(site, k)) for k, _ in pairs]
        values = [dialect.literal(value, site.result) for _, value in pairs]
        return case(*zip(tests, values, strict=True), otherwise=default)
    # A search gives null for a key that it lacks, so nulls on either side are dealt with apart.
    erased = [key for key, value in pairs if key is not None and value is None]
    if erased and default is not None:
        default = case((negated(same(_among(site, erased), TRUE)), default))
    plain = [pair for pair in pairs if None not in pair]
    found = _searched(site, plain) if plain else dialect.literal(None, site.result)
    found = found if default is None else fn("COALESCE", found, default)
    for_null = [(is_null(site.x), dialect.literal(v, site.result)) for k, v in pairs if k is None]
    return case(*for_null, otherwise=found) if for_null else found


def _key(site: Site) -> Sql:
    """The first argument, in a form that equals a key even where the engine compares hashes."""
    if site.subject.kind is Kind.FLOAT:
        return add(site.x, site.dialect.real(0.0))
    return site.dialect.comparable(site.x, site.subject)


def _constant(site: Site, key: Value) -> Sql:
    return site.dialect.literal(_unsigned(key), site.subject)


def _unsigned(key: Value) -> Value:
    return key + 0.0 if isinstance(key, float) else key


def _among(site: Site, keys: Sequence[Value]) -> Sql:
    if not keys:
        return case((negated(is_null(site.x)), FALSE))
    return is_in(_key(site), [_constant(site, key) for key in keys])


def _searched(site: Site, pairs: Sequence[tuple[Any, Value]]) -> Sql:
    """Bisect to a short list, then scan it: neither engine hashes a constant list or map."""
    levels = {level: index for index, level in enumerate(site.subject.levels or ())}

    def rank(pair: tuple[Any, Value]) -> tuple[bool, Any]:
        key = pair[0]
        return key != key, levels[key] if site.subject.kind is Kind.ENUM else key

    ordered, x = sorted(pairs, key=rank), _key(site)
    runs = [ordered[start : start + _LIST_LENGTH] for start in range(0, len(pairs), _LIST_LENGTH)]

    def scan(run: Sequence[tuple[Value, Value]]) -> Sql:
        keys = constants(site, [_unsigned(key) for key, _ in run], site.subject)
        position = fn("ARRAY_POSITION", keys, x)
        values = constants(site, [value for _, value in run], site.result)
        return site.dialect.item_at(values, subtract(position, _ONE))

    edges = [_constant(site, run[0][0]) for run in runs[1:]]
    return _bisected(x, lt, edges, [scan(run) for run in runs])


def _bisected(
    x: Sql, is_before: Callable[[Sql, Sql], Sql], edges: Sequence[Sql], values: Sequence[Sql]
) -> Sql:
    """The value at the first edge that x is before, or the last value."""
    if not edges:
        return values[0]
    half = len(edges) // 2
    before = _bisected(x, is_before, edges[:half], values[: half + 1])
    after = _bisected(x, is_before, edges[half + 1 :], values[half + 1 :])
    return case((is_before(x, edges[half]), before), otherwise=after)


def _mapping(site: Site) -> Sql:
    keys, _, values, _ = site.options
    return looked_up(site, list(zip(keys, values, strict=True)), site.args[-1])


def binned(site: Site) -> Sql:
    """Labels are the levels of the result, so a label is held as its bin's index."""
    (breaks, dtype, right_closed, _), dialect = site.options, site.dialect
    edges = [dialect.literal(edge, dtype) for edge in breaks]
    indexes = [dialect.integer(index) for index in range(len(breaks) + 1)]
    is_float = dtype.kind is Kind.FLOAT
    is_present = le(site.x, dialect.real(math.inf)) if is_float else negated(is_null(site.x))
    return case((is_present, _bisected(site.x, le if right_closed else lt, edges, indexes)))


RULES: dict[str, Rule] = {
    **dict.fromkeys(RING, ring),
    "divide": _divide,
    "floor_divide": _floor_divide,
    "modulo": _modulo,
    "power": power,
    "abs": _abs,
    "sign": _sign,
    "within": lambda site: within(site, site.x, *site.options),
    "floor": lambda site: site.dialect.floor(site.x),
    "ceil": lambda site: subtract(_ZERO, site.dialect.floor(subtract(_ZERO, site.x))),
    "exp": lambda site: fn("EXP", site.x),
    "log": lambda site: divide(ln(site.x), site.dialect.real(math.log(*site.options))),
    "is_nan": lambda site: is_nan(site, site.x),
    "is_finite": lambda site: _is_finite(site, site.x),
    "eq": _compare(eq),
    "ne": _compare(ne),
    "lt": _compare(lt),
    "le": _compare(le),
    "gt": _compare(gt),
    "ge": _compare(ge),
    "eq_missing": _compare(same),
    "is_null": lambda site: is_null(site.x),
    "not": lambda site: negated(site.x),
    "and": lambda site: balanced(all_of, site.args),
    "or": lambda site: balanced(any_of, site.args),
    "case": _case,
    "coalesce": lambda site: fn("COALESCE", *site.args),
    "least": _extreme,
    "greatest": _extreme,
    "clip": _clip,
    "list_get": _list_get,
    "list_contains": _list_contains,
    "list_length": lambda site: _length(site, site.x),
    "is_in": lambda site: _among(site, site.options[0]),
    "lookup": _mapping,
    "replace": _mapping,
    "bin": binned,
}
