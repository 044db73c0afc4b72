"""Resolved expressions as Polars expressions, about as large as their trees.

Polars may evaluate both branches of a condition on every row, and some kernels also run on
the bytes under a null. So a rule makes its input safe first, and masks the result after.
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from reticent.core.plan.expressions import Call, Column, Expr, Literal, columns_of
from reticent.engines.polars.expressions import numbers, text
from reticent.engines.polars.expressions.numbers import Rule, Site, literal

RULES: dict[str, Rule] = numbers.RULES | text.RULES

_MOST_REPEATED = 24
"""Repeating this many calls is cheaper than binding them to a name."""


class _Lowered(NamedTuple):
    expr: pl.Expr
    calls: int


def lower(expr: Expr, names: Mapping[str, str]) -> pl.Expr:
    """Lower a resolved tree. `names` maps the plan's column names to those of the frame.

    The result has one value for each row, even if it reads no column.
    """
    lowered = _lower(expr, names).expr
    if columns_of(expr):
        return lowered
    if not names:
        return pl.repeat(lowered, pl.len())
    # Any column gives the length, and unlike pl.len() it does not hold up a stream.
    anchor = pl.col(next(iter(names.values())))
    return pl.struct(value=lowered, anchor=anchor.is_null()).struct.field("value")


def _lower(expr: Expr, names: Mapping[str, str]) -> _Lowered:
    if isinstance(expr, Column):
        return _Lowered(pl.col(names[expr.name]), 0)
    if isinstance(expr, Literal):
        return _Lowered(literal(expr.value, expr.dtype), 0)
    args = [_lower(arg, names) for arg in expr.args]
    calls = 1 + sum(arg.calls for arg in args)
    repeated = _repeated_calls(expr, args) if calls > 1 else 0
    if repeated > _MOST_REPEATED:
        return _Lowered(_with_bound_arguments(expr, args), calls)
    return _Lowered(RULES[expr.op](Site(expr, [arg.expr for arg in args])), calls + repeated)


def _repeated_calls(call: Call, args: list[_Lowered]) -> int:
    """Count the extra work of a rule that mentions an argument twice, by trying it on names."""
    trial = RULES[call.op](Site(call, [pl.col(str(index)) for index in range(len(args))]))
    mentions = Counter(trial.meta.root_names())
    return sum((count - 1) * args[int(name)].calls for name, count in mentions.items())


def _with_bound_arguments(call: Call, args: list[_Lowered]) -> pl.Expr:
    """Evaluate each argument once, however often the rule mentions it.

    Nested rules would otherwise grow exponentially. A list of one struct serves as the
    binding, because older Polars expands pl.field(...) back into a copy of its input.
    """
    fields = {
        str(index): arg.expr
        for index, arg in enumerate(args)
        if not isinstance(call.args[index], Literal)
    }
    bound = [
        pl.element().struct.field(str(index)) if str(index) in fields else arg.expr
        for index, arg in enumerate(args)
    ]
    row = pl.concat_list(pl.struct(field.alias(name) for name, field in fields.items()))
    return row.list.eval(RULES[call.op](Site(call, bound))).list.first()
