"""Arithmetic and mathematical functions."""

import math
from functools import partial, reduce

from reticent.core.plan.expressions import RANGES
from reticent.core.plan.types import INT, Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.composed import numbers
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
        return shift(site, site.arg(), right, 1 if op == "add" else -1)
    if is_interval(left) and op == "add":
        return shift(site, site.arg("expression"), left, 1)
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


def _decimals(site: Site, least: int) -> int:
    decimals = site.integer("decimals", "number of decimals") if "decimals" in site.args else 0
    if not least <= decimals <= 18:
        raise site.refusal(f"cannot keep {decimals} decimals", f"Keep {least} to 18.")
    return decimals


def _round_even(site: Site) -> Typed:
    return apply("round", _number(site), options=(_decimals(site, 0), True))


def cut_off(site: Site) -> Typed:
    x, decimals = _number(site), _decimals(site, -18)
    if x.kind is not Kind.INT:
        return site.typed(numbers.cut_off(x.expr, decimals))
    return x if decimals >= 0 else apply("subtract", x, _remainder(x, constant(10**-decimals)))


def _width_bucket(site: Site) -> Typed:
    low, high = site.number("low", "lower bound"), site.number("high", "upper bound")
    count = site.integer("count", "number of buckets")
    if count < 1 or low == high or not math.isfinite(high - low):
        raise site.refusal(
            "needs two different bounds, and at least one bucket",
            "Write it like WIDTH_BUCKET(age, 0, 100, 10).",
        )
    return site.typed(numbers.bucket(_number(site).expr, low, high, count))


def _masked(site: Site) -> Typed:
    """The sum of the mask's bits that are set in an integer."""
    x, mask = site.arg(), site.integer("expression", "mask")
    if x.kind is not Kind.INT or mask <= 0:
        raise site.refusal("needs an integer and a positive mask", "Write it like flags & 4.")
    bits = [1 << place for place in range(mask.bit_length()) if mask >> place & 1]
    kept = (apply("multiply", apply("modulo", apply("floor_divide", x, b), 2), b) for b in bits)
    return reduce(partial(apply, "add"), kept)


def _is_infinite(site: Site) -> Typed:
    return apply("eq", apply("abs", _number(site)), math.inf)


def _scaled(factor: float) -> Rule:
    return Rule("this", lambda site: apply("multiply", _number(site), factor))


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
    "BitwiseAnd": Rule("this expression", _masked),
    "isfinite": _unary("is_finite"),
    "isinf": Rule("this", _is_infinite),
    **dict.fromkeys(("round_even", "roundbankers", "bround"), Rule("this decimals", _round_even)),
    **dict.fromkeys(
        ("safe_divide", "try_divide"),
        Rule("this expression", lambda site: apply("divide", *pair(site))),
    ),
    "width_bucket": Rule("this low high count", _width_bucket),
    "cbrt": Rule("this", lambda site: site.typed(numbers.cube_root(_number(site).expr))),
    "pi": Rule("", lambda site: constant(math.pi)),
    "radians": _scaled(math.pi / 180),
    "degrees": _scaled(180 / math.pi),
}
