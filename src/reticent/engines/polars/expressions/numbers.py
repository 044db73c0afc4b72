"""Constants, arithmetic, comparisons and choices among values.

Arithmetic never wraps, and rounds alike whichever kernel Polars picks.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

import polars as pl

from reticent.core.plan.expressions import RANGES, Literal, Value
from reticent.core.plan.types import INT, DataType, Kind, to_polars, to_series
from reticent.engines.lowering import CallSite, balanced

Site: TypeAlias = CallSite[pl.Expr]
Rule: TypeAlias = Callable[[Site], pl.Expr]

_LEAST = RANGES[Kind.INT][0]

# For these, Polars leaves its general routine when the exponent has one row.
_SPECIAL_EXPONENTS = (0.5, *map(float, range(1, 10)))


def literal(value: Value, dtype: DataType) -> pl.Expr:
    """A constant of exactly the Polars type of `dtype`."""
    if value is not None and to_polars(dtype).is_temporal():
        return pl.lit(value, pl.Int64).cast(to_polars(dtype))
    return pl.lit(value, to_polars(dtype))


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


def _compare(apply: Callable[[pl.Expr, pl.Expr], pl.Expr]) -> Rule:
    def rule(site: Site) -> pl.Expr:
        x, y = site.args
        if site.subject.kind is Kind.ENUM:
            return apply(x.to_physical(), y.to_physical())
        return apply(x, y)

    return rule


def _case(site: Site) -> pl.Expr:
    *pairs, chosen = site.args
    for condition, value in zip(pairs[-2::-2], pairs[::-2], strict=True):
        chosen = pl.when(condition).then(value).otherwise(chosen)
    return chosen


def _extreme(apply: Callable[[Sequence[pl.Expr]], pl.Expr]) -> Rule:
    def rule(site: Site) -> pl.Expr:
        if site.result.kind is not Kind.FLOAT:
            return apply(site.args)
        # Whether NaN wins differs between Polars' versions.
        numbers = [pl.when(arg.is_not_nan()).then(arg) for arg in site.args]
        return pl.coalesce(apply(numbers), *site.args)

    return rule


def _clip(site: Site) -> pl.Expr:
    x, low, high = site.args
    if all(isinstance(bound, Literal) for bound in site.call.args[1:]):
        given = [
            None if (value := site.constant(index)) is None or value != value else site.args[index]
            for index in (1, 2)
        ]
        return x if all(bound is None for bound in given) else x.clip(*given)
    below, above = x < low, x > high
    if site.result.kind is Kind.FLOAT:
        below, above = below & low.is_not_nan(), above & x.is_not_nan()
    return pl.when(below).then(low).when(above).then(high).otherwise(x)


def _is_in(site: Site) -> pl.Expr:
    return site.x.is_in(pl.lit(to_series(*site.options)).implode())


def _mapping(site: Site) -> pl.Expr:
    keys, key_type, values, value_type = site.options
    old, new = to_series(keys, key_type), to_series(values, value_type)
    x, default = site.x, site.args[-1]
    if site.call.op == "replace" or isinstance(site.call.args[-1], Literal):
        return x.replace_strict(old, new, default=default, return_dtype=new.dtype)
    # Polars raises if x is a scalar and the default has more than one row.
    found = x.replace_strict(old, new, default=literal(None, value_type), return_dtype=new.dtype)
    return pl.when(x.is_in(pl.lit(old).implode(), nulls_equal=True)).then(found).otherwise(default)


def _bin(site: Site) -> pl.Expr:
    breaks, dtype, right_closed, labels = site.options
    x, is_above = site.x, operator.gt if right_closed else operator.ge
    passed = [is_above(x, literal(edge, dtype)).cast(pl.UInt32) for edge in breaks]
    index = balanced(operator.add, passed or [pl.lit(0, pl.UInt32)])
    index = pl.when(x.is_not_nan() if dtype.kind is Kind.FLOAT else x.is_not_null()).then(index)
    if labels is None:
        return index.cast(to_polars(INT))
    old = pl.Series(range(len(labels)), dtype=pl.UInt32)
    new = to_series(labels, site.result)
    return index.replace_strict(
        old, new, default=literal(None, site.result), return_dtype=new.dtype
    )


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
    "eq": _compare(operator.eq),
    "ne": _compare(operator.ne),
    "lt": _compare(operator.lt),
    "le": _compare(operator.le),
    "gt": _compare(operator.gt),
    "ge": _compare(operator.ge),
    "eq_missing": _compare(pl.Expr.eq_missing),
    "is_null": lambda site: site.x.is_null(),
    "is_in": _is_in,
    "not": lambda site: ~site.x,
    "and": lambda site: balanced(operator.and_, site.args),
    "or": lambda site: balanced(operator.or_, site.args),
    "case": _case,
    "coalesce": lambda site: pl.coalesce(site.args),
    "least": _extreme(pl.min_horizontal),
    "greatest": _extreme(pl.max_horizontal),
    "clip": _clip,
    "bin": _bin,
    "lookup": _mapping,
    "replace": _mapping,
    "list_contains": lambda site: site.x.list.contains(site.args[1], nulls_equal=True),
    "list_get": lambda site: site.x.list.get(*site.options, null_on_oob=True),
    "list_length": lambda site: site.x.list.len().cast(pl.Int64),
}
