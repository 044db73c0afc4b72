"""Arithmetic. On BIGINTs it gives null where it would overflow or divide by zero.

On DOUBLEs it relies on the engine to overflow to infinity, and to put NaN above every number.
"""

import math
from collections.abc import Callable
from functools import reduce

from reticent.core.plan.expressions import RANGES
from reticent.core.plan.types import Kind
from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import (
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
    le,
    lt,
    multiply,
    ne,
    number,
    remainder,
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
}
