"""Arithmetic and mathematical functions."""

import math
from functools import partial

from reticent.core.plan.expressions import RANGES
from reticent.core.plan.types import INT, Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter.conversions import (
    MOMENTS,
    apply,
    as_number,
    cast,
    constant,
    negative,
)
from reticent.frontends.sql_adapter.site import Rule, Site
from reticent.frontends.sql_adapter.times import combine_times, is_interval, shift

_LEAST = RANGES[Kind.INT][0]


def _number(site: Site, name: str = "this") -> Typed:
    return as_number(site.arg(name))


def pair(site: Site) -> tuple[Typed, Typed]:
    return _number(site), _number(site, "expression")


def _sum(op: str, site: Site) -> Typed:
    left, right = site.raw("this"), site.raw("expression")
    if is_interval(right):
        return shift(site.arg(), right, 1 if op == "add" else -1)
    if is_interval(left) and op == "add":
        return shift(site.arg("expression"), left, 1)
    x, y = site.arg(), site.arg("expression")
    if x.kind in MOMENTS or y.kind in MOMENTS:
        return combine_times(op, x, y, site.conventions)
    return apply(op, as_number(x), as_number(y))


def _negate(site: Site) -> Typed:
    # The least integer is the one whose digits alone do not fit.
    if site.raw("this").is_number and site.raw("this").name == str(-_LEAST):
        return constant(_LEAST)
    return negative(_number(site))


def _remainder(x: Typed, y: Typed) -> Typed:
    """Our modulo takes the sign of the divisor, so give the divisor the sign of x."""
    same_sign = apply("eq", apply("lt", x, 0), apply("lt", y, 0))
    if y.constant == _LEAST or (y.constant is None and y.kind is Kind.INT):
        # The least integer has no opposite, and leaves whole any x of the other sign.
        is_whole = apply("and", apply("eq", y, _LEAST), apply("ge", x, 0))
        divisor = apply("case", same_sign, y, apply("multiply", y, -1))
        return apply("case", is_whole, x, apply("modulo", x, divisor))
    return apply("modulo", x, apply("case", same_sign, y, negative(y)))


def _positive_remainder(site: Site) -> Typed:
    x, y = pair(site)
    return apply("case", apply("gt", y, 0), apply("modulo", x, y), _remainder(x, y))


def quotient(x: Typed, y: Typed) -> Typed:
    if Kind.FLOAT in (x.kind, y.kind):
        return cast(apply("divide", x, y), INT)
    return apply("floor_divide", apply("subtract", x, _remainder(x, y)), y)


def _power(x: Typed, y: Typed | float) -> Typed:
    return apply("power", apply("multiply", x, 1.0) if x.kind is not Kind.FLOAT else x, y)


def _round(site: Site) -> Typed:
    x = _number(site)
    decimals = site.integer("decimals", "number of decimals") if "decimals" in site.args else 0
    if not -18 <= decimals <= 300:
        raise site.refusal(f"cannot keep {decimals} decimals", "Keep -18 to 300.")
    if decimals >= 0:
        return apply("round", x, options=(decimals, False))
    step = 10**-decimals
    if x.kind is Kind.FLOAT:
        return apply("multiply", apply("round", apply("divide", x, step), options=(0, False)), step)
    rest = _remainder(x, constant(step))
    away = apply("multiply", apply("sign", x), step)
    carry = apply("case", apply("ge", apply("abs", rest), step // 2), away, 0)
    return apply("add", apply("subtract", x, rest), carry)


def _to_whole(op: str, site: Site) -> Typed:
    whole = apply(op, _number(site))
    return cast(whole, INT) if site.conventions.floor_gives_integer else whole


def _log(site: Site) -> Typed:
    if "expression" not in site.args:
        return apply("log", _number(site), options=(10,))
    return apply("log", _number(site, "expression"), options=(site.number("this", "base"),))


def _is_nan(site: Site) -> Typed:
    return apply("coalesce", apply("is_nan", _number(site)), site.conventions.isnan_of_null)


def _unary(op: str) -> Rule:
    return Rule("this", lambda site: apply(op, _number(site)))


# "safe" asks for null on division by zero, which is the only choice here.
RULES: dict[str, Rule] = {
    "Add": Rule("this expression", partial(_sum, "add")),
    "Sub": Rule("this expression", partial(_sum, "subtract")),
    "Mul": Rule("this expression", lambda site: apply("multiply", *pair(site))),
    "Div": Rule("this expression safe", lambda site: apply("divide", *pair(site))),
    "IntDiv": Rule("this expression", lambda site: quotient(*pair(site))),
    "Mod": Rule("this expression safe", lambda site: _remainder(*pair(site))),
    "pmod": Rule("this expression", _positive_remainder),
    "Neg": Rule("this", _negate),
    "Pow": Rule("this expression", lambda site: _power(*pair(site))),
    "Sqrt": Rule("this", lambda site: _power(_number(site), 0.5)),
    "Abs": _unary("abs"),
    "Sign": _unary("sign"),
    "Exp": _unary("exp"),
    "log1p": _unary("log1p"),
    "Ln": Rule("this", lambda site: apply("log", _number(site), options=(math.e,))),
    "Log": Rule("this expression", _log),
    "Round": Rule("this decimals", _round),
    "Floor": Rule("this", partial(_to_whole, "floor")),
    "Ceil": Rule("this", partial(_to_whole, "ceil")),
    "IsNan": Rule("this", _is_nan),
}
