"""Type-check an expression, and spell out everything that an engine would have to infer."""

from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.plan import expressions
from reticent.core.plan.types import DataType, Schema
from reticent.core.plan.typing import choices, functions
from reticent.core.plan.typing.operands import Rule, Typed, checked_literal, common_type

__all__ = ["RULES", "common_type", "resolve"]

RULES: dict[str, Rule] = {**functions.RULES, **choices.RULES}

_MAX_NODES = 20_000
_MAX_BRANCHES = 256


def resolve(expr: expressions.Expr, schema: Schema) -> tuple[expressions.Expr, DataType]:
    """Return the tree that engines run, and its type. Resolving it again changes nothing."""
    _check_size(expr)
    resolved = _resolve(expr, schema)
    _check_size(resolved.expr)
    return resolved.expr, resolved.dtype


def _check_size(expr: expressions.Expr) -> None:
    """Count a shared subtree each time it is used, as every later pass will."""
    level, nodes = [expr], 1
    for _ in range(expressions.MAX_DEPTH):
        calls = [node for node in level if isinstance(node, expressions.Call)]
        if not calls:
            return
        nodes += sum(len(call.args) for call in calls)
        branches = max(len(call.args) // 2 if call.op == "case" else 0 for call in calls)
        if nodes > _MAX_NODES or branches > _MAX_BRANCHES:
            break
        level = [arg for call in calls for arg in call.args]
    raise expressions.too_complex()


def _resolve(expr: expressions.Expr, schema: Schema) -> Typed:
    if isinstance(expr, expressions.Column):
        if expr.name not in schema:
            raise unknown_column(expr.name, schema)
        return Typed(expr, schema[expr.name])
    if isinstance(expr, expressions.Literal):
        return checked_literal(expr.value, expr.dtype)
    own_options = _check_shape(expr)
    args = [_resolve(arg, schema) for arg in expr.args]
    return RULES[expr.op](expr.op, args, *expr.options[:own_options])


def _check_shape(call: expressions.Call) -> int:
    """Check the counts of arguments and options, and return how many options the operator has."""
    if call.op not in expressions.OPERATORS:
        raise InvalidInputError(f'There is no operator "{call.op}".')
    operator = expressions.OPERATORS[call.op]
    args, options = len(operator.args.split()), len(operator.options.split())
    args_fit = len(call.args) >= args if "*" in operator.args else len(call.args) == args
    if not args_fit or len(call.options) not in (options, options + 2):
        raise InvalidInputError(
            f'"{call.op}" takes the arguments ({operator.args}) '
            f"and the options ({operator.options})."
        )
    return options
