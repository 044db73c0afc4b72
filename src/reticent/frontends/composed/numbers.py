"""Cutting off decimals, cube roots and equal-width buckets."""

from reticent.core.plan.expressions import Expr
from reticent.core.plan.types import INT
from reticent.frontends.composed.trees import cast, op


def cut_off(x: Expr, decimals: int) -> Expr:
    """Drop later digits, towards 0."""
    scale = 10.0 ** abs(decimals)
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    size = op(there, op("abs", x), scale) if decimals else op("abs", x)
    whole = op("multiply", op("sign", x), op("floor", size))
    return op(back, whole, scale) if decimals else whole


def cube_root(x: Expr) -> Expr:
    """A power of 1/3 can just miss a whole root, so that is tried first."""
    root = op("multiply", op("sign", x), op("power", op("abs", x), 1 / 3))
    whole = op("round", root, options=(0, False))
    return op("case", op("eq", op("power", whole, 3), x), whole, root)


def bucket(x: Expr, low: float, high: float, count: int) -> Expr:
    """1 to `count` from `low` up to `high`, with 0 before them and `count + 1` after."""
    place = op("divide", op("multiply", op("subtract", x, float(low)), count), high - low)
    return cast(op("add", op("clip", op("floor", place), -1, count), 1), INT)
