"""Arithmetic that never wraps, and that rounds alike whichever kernel Polars picks."""

import operator
from collections.abc import Callable
from functools import reduce

import polars as pl

from reticent.core.plan.expressions import RANGES
from reticent.core.plan.types import Kind
from reticent.engines.polars.expressions.site import Rule, Site

_LEAST = RANGES[Kind.INT][0]

# For these, Polars leaves its general routine when the exponent has one row.
_SPECIAL_EXPONENTS = (0.5, *map(float, range(1, 10)))


def _ring(apply: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Rule:
    def rule(site: Site) -> pl.Expr:
        x, y = site.args
        if site.result.kind is Kind.FLOAT:
            return apply(x, y)
        if safe := site.safe_range():
            index, low, high = safe
            return pl.when(site.args[index].is_between(low, high)).then(apply(x, y))
        return apply(x.cast(pl.Int128), y.cast(pl.Int128)).cast(pl.Int64, strict=False)

    return rule


def _quotient(x: pl.Expr, y: pl.Expr) -> pl.Expr:
    """Divide floats with one rounding.

    Polars multiplies by the reciprocal of a scalar divisor, unless the batch has one row, so
    the last bit would depend on other rows. Adding a column that is 0 wherever the quotient
    is a number makes the divisor as long as the dividend.
    """
    return x / (y + x.is_nan().cast(pl.Float64))


def _unless_by_zero(site: Site, value: pl.Expr) -> pl.Expr:
    return value if site.constant(1) else pl.when(site.args[1] != 0).then(value)


def _floor_divide(site: Site) -> pl.Expr:
    x, y = site.args
    if site.result.kind is Kind.FLOAT:
        return _unless_by_zero(site, _quotient(x, y).floor())
    if site.constant(1) in (None, 0, -1):
        return pl.when((y != 0) & ((x != _LEAST) | (y != -1))).then(x // y)
    return x // y


def _modulo(site: Site) -> pl.Expr:
    x, y = site.args
    if site.result.kind is Kind.FLOAT:
        return _unless_by_zero(site, x - y * _quotient(x, y).floor())
    return _unless_by_zero(site, x % y)


def _power(site: Site) -> pl.Expr:
    x, y = site.args
    if site.result.kind is Kind.INT:
        return _integer_power(x, y)
    exponent = site.constant(1)
    if exponent in _SPECIAL_EXPONENTS:
        return _special_power(x, exponent)
    defined = ((x >= 0) | (y == y.floor())) & ((x != 0) | (y >= 0))
    value: pl.Expr = pl.when(defined).then(x.pow(y))
    for special in _SPECIAL_EXPONENTS if exponent is None else ():
        value = pl.when(y == special).then(_special_power(x, special)).otherwise(value)
    return value


def _special_power(x: pl.Expr, exponent: float) -> pl.Expr:
    if exponent == 0.5:
        return pl.when(x >= 0).then(x.sqrt())
    return reduce(operator.mul, [x] * int(exponent))


def _integer_power(x: pl.Expr, y: pl.Expr) -> pl.Expr:
    """Wrapping moves a result by a multiple of 2^64, far more than a float's rounding does.

    Past 64, an exponent overflows unless the base is -1, 0 or 1, where only its parity counts.
    """
    exponent = pl.when(y > 64).then(64 + y % 2).otherwise(y).clip(0, 65)
    wrapped = x.pow(exponent.cast(pl.UInt32, strict=False))
    estimate = x.cast(pl.Float64).pow(exponent.cast(pl.Float64))
    return pl.when((y >= 0) & ((wrapped.cast(pl.Float64) - estimate).abs() < 1e18)).then(wrapped)


def _abs(site: Site) -> pl.Expr:
    if site.result.kind is Kind.FLOAT:
        return site.x.abs()
    return pl.when(site.x != _LEAST).then(site.x.abs())


def _round(site: Site) -> pl.Expr:
    decimals, half_even = site.options
    return site.x.round(decimals, "half_to_even" if half_even else "half_away_from_zero")


RULES: dict[str, Rule] = {
    "add": _ring(operator.add),
    "subtract": _ring(operator.sub),
    "multiply": _ring(operator.mul),
    "divide": lambda site: _unless_by_zero(site, _quotient(*site.args)),
    "floor_divide": _floor_divide,
    "modulo": _modulo,
    "power": _power,
    "abs": _abs,
    "sign": lambda site: site.x.sign(),
    "floor": lambda site: site.x.floor(),
    "ceil": lambda site: site.x.ceil(),
    "round": _round,
    "exp": lambda site: site.x.exp(),
    "log": lambda site: pl.when(site.x > 0).then(site.x.log(*site.options)),
    "log1p": lambda site: pl.when(site.x > -1).then(site.x.log1p()),
    "is_nan": lambda site: site.x.is_nan(),
    "is_finite": lambda site: site.x.is_finite(),
    "within": lambda site: pl.when(site.x.is_between(*site.options)).then(site.x),
}
