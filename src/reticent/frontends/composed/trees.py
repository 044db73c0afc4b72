"""Building a call whose arguments may be plain constants."""

from reticent.core.plan.expressions import Call, Column, Expr, Literal, Option, Value
from reticent.core.plan.types import BOOL, FLOAT, INT, NULL, STRING, DataType

TYPES = {type(None): NULL, bool: BOOL, int: INT, float: FLOAT, str: STRING}


def op(name: str, *args: Expr | Value, options: tuple[Option, ...] = ()) -> Expr:
    trees = (x if isinstance(x, Call | Column | Literal) else _literal(x) for x in args)
    return Call(name, tuple(trees), options)


def _literal(value: Value) -> Literal:
    return Literal(value, TYPES[type(value)])


def cast(x: Expr, target: DataType) -> Expr:
    return op("cast", x, options=(target,))


def unless_null(x: Expr, value: Expr) -> Expr:
    return op("case", op("is_null", x), None, value)
