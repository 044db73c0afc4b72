"""Build typed expressions. SQL's conversions depend on types, so each step is typed at once."""

import re

from reticent.analysis.expression_operands import Typed, checked_literal
from reticent.analysis.expression_types import RULES
from reticent.base.errors import InvalidInputError
from reticent.base.types import BOOL, FLOAT, INT, NULL, STRING, DataType
from reticent.plan.expressions import Option, Value

_TYPES = {type(None): NULL, bool: BOOL, int: INT, float: FLOAT, str: STRING}
_POLARS_ADVICE = re.compile(r"\bpl\.|\.[a-z_]+\(|literal=|datetime\.date")


def constant(value: Value) -> Typed:
    return checked_literal(value, _TYPES[type(value)])


def apply(op: str, *args: Typed | Value, options: tuple[Option, ...] = ()) -> Typed:
    """Apply an operator. A refusal keeps its cause, but not advice that is meant for Polars."""
    operands = [arg if isinstance(arg, Typed) else constant(arg) for arg in args]
    try:
        return RULES[op](op, operands, *options)
    except InvalidInputError as error:
        cause, _, fix = str(error).rpartition("\n")
        if not cause or not _POLARS_ADVICE.search(fix):
            raise
        if "literal=" in fix:
            fix = "Correct it. Look-around and back-references are not supported."
        elif "needs a condition" in cause:
            fix = "Compare it with something, as in age > 17."
        else:
            fix = "Convert it with CAST(... AS ...), or use another column."
        raise InvalidInputError(f"{cause}\n{fix}") from None


def cast(x: Typed, target: DataType) -> Typed:
    """Our own cast, without SQL's rules for text and times."""
    return apply("cast", x, options=(target,))


def null_if(condition: Typed, x: Typed) -> Typed:
    return apply("case", condition, None, x)


def negative(x: Typed) -> Typed:
    """-x, still a constant if x is one."""
    value = x.constant
    if x.dtype.is_numeric and isinstance(value, int | float):
        return constant(-value)
    return apply("multiply", x, -1)
