"""Arithmetic on DOUBLEs. Both engines overflow to infinity, and put NaN above every number."""

import math
from collections.abc import Callable
from functools import reduce

from reticent.engines.sql.expressions.site import Rule, Site
from reticent.engines.sql.trees import (
    Sql,
    add,
    all_of,
    any_of,
    case,
    cast,
    divide,
    eq,
    fn,
    ge,
    gt,
    lt,
    multiply,
    ne,
    number,
    subtract,
)

# Small integers become DOUBLEs where they meet one.
_ZERO, _ONE, _TWO = number(0), number(1), number(2)


def is_nan(site: Site, x: Sql) -> Sql:
    """Null for null, unlike Spark's ISNAN."""
    return eq(x, site.dialect.real(math.nan))


def floor(site: Site, x: Sql) -> Sql:
    if not site.on_spark:
        return fn("FLOOR", x)
    # Spark's FLOOR gives a BIGINT.
    return site.let(x, lambda x: subtract(fn("RINT", x), cast(gt(fn("RINT", x), x), "DOUBLE")))


def _is_finite(site: Site, x: Sql) -> Sql:
    return lt(fn("ABS", x), site.dialect.real(math.inf))


def _ceil(site: Site) -> Sql:
    return subtract(_ZERO, floor(site, subtract(_ZERO, site.x)))


def _divide(site: Site) -> Sql:
    x, y = site.args
    return divide(x, y if site.constant(1) else case((ne(y, _ZERO), y)))


def _modulo(site: Site) -> Sql:
    x, y = site.args
    return subtract(x, multiply(y, floor(site, _divide(site))))


def _power(site: Site) -> Sql:
    (x, y), exponent = site.args, site.constant(1)
    if exponent == 0.5:
        return fn("SQRT", case((ge(x, _ZERO), x)))
    if exponent in range(1, 10):
        return reduce(multiply, [x] * int(exponent))
    is_real = any_of(ge(x, _ZERO), eq(y, floor(site, y)))
    base = case((all_of(is_real, any_of(ne(x, _ZERO), ge(y, _ZERO))), x))
    if not site.on_spark:
        return fn("POW", base, y)
    # Java makes these NaN.
    infinite = eq(fn("ABS", y), site.dialect.real(math.inf))
    is_one = any_of(all_of(eq(fn("ABS", x), _ONE), infinite), all_of(eq(x, _ONE), is_nan(site, y)))
    return case((is_one, site.dialect.real(1.0)), otherwise=fn("POW", base, y))


def _sign(site: Site) -> Sql:
    return case((is_nan(site, site.x), site.x), otherwise=cast(fn("SIGN", site.x), "DOUBLE"))


def _nearest(site: Site, x: Sql, half_even: bool) -> Sql:
    """The nearest whole float. Spark's RINT breaks ties to even, and DuckDB's ROUND away from 0."""
    nearest = fn("RINT" if site.on_spark else "ROUND", x)
    if half_even == site.on_spark:
        return nearest
    half = site.dialect.real(0.5)
    if half_even:
        other = multiply(fn("ROUND", multiply(x, half)), _TWO)
    else:
        other = add(x, multiply(fn("SIGN", x), half))
    return case((eq(fn("ABS", subtract(x, nearest)), half), other), otherwise=nearest)


def _round(site: Site) -> Sql:
    """Scale, round and scale back, as Polars does. Where that overflows, x stays."""
    decimals, half_even = site.options
    if decimals == 0:
        return _nearest(site, site.x, half_even)
    scale = site.dialect.real(_power_of_ten(decimals))
    scaled = multiply(site.x, scale)
    rounded = divide(_nearest(site, scaled, half_even), scale)
    return case((_is_finite(site, scaled), rounded), otherwise=site.x)


def _power_of_ten(exponent: int) -> float:
    """By squaring, which is how Polars gets it, and past 1e22 is not always the nearest float."""
    power, square = 1.0, 10.0
    for bit in range(exponent.bit_length()):
        power, square = power * square if exponent >> bit & 1 else power, square * square
    return power


def _ln(x: Sql) -> Sql:
    return fn("LN", case((gt(x, _ZERO), x)))


def _log(site: Site) -> Sql:
    return divide(_ln(site.x), site.dialect.real(math.log(*site.options)))


def _log1p(site: Site) -> Sql:
    """DuckDB has no such function, so the logarithm is corrected for the rounding of 1 + x."""
    x = site.x
    if site.on_spark:
        return fn("LOG1P", x)
    total = add(x, _ONE)
    correction = divide(x, case((ne(total, _ONE), subtract(total, _ONE))))
    stays = any_of(eq(total, _ONE), eq(x, site.dialect.real(math.inf)))
    return case((stays, x), otherwise=multiply(_ln(total), correction))


def _plain(apply: Callable[[Sql, Sql], Sql]) -> Rule:
    return lambda site: apply(*site.args)


RULES: dict[str, Rule] = {
    "add": _plain(add),
    "subtract": _plain(subtract),
    "multiply": _plain(multiply),
    "divide": _divide,
    "floor_divide": lambda site: floor(site, _divide(site)),
    "modulo": _modulo,
    "power": _power,
    "abs": lambda site: fn("ABS", site.x),
    "sign": _sign,
    "floor": lambda site: floor(site, site.x),
    "ceil": _ceil,
    "round": _round,
    "exp": lambda site: fn("EXP", site.x),
    "log": _log,
    "log1p": _log1p,
    "is_nan": lambda site: is_nan(site, site.x),
    "is_finite": lambda site: _is_finite(site, site.x),
}
