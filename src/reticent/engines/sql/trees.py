"""Building sqlglot trees that print as they are written.

Every operator is bracketed, and functions go by the engine's own name for them, so sqlglot
rewrites nothing. A tree may be used in several places: it is never changed once built.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeAlias

from sqlglot import exp

Sql: TypeAlias = exp.Expr

NULL, TRUE, FALSE = exp.Null(), exp.true(), exp.false()


def column(name: str, table: str | None = None) -> Sql:
    """A column that the lowering named. Users' names never reach a tree."""
    return exp.column(name, table)


def number(value: int) -> Sql:
    """A small integer, of whatever type the engine gives it."""
    return exp.Literal.number(value) if value >= 0 else exp.Paren(this=exp.Literal.number(value))


def word(text: str) -> Sql:
    """A text constant from this library's own code. Users' text goes through `Dialect.text`."""
    return exp.Literal.string(text)


def fn(name: str, *args: Sql) -> Sql:
    return exp.Anonymous(this=name, expressions=list(args))


def cast(x: Sql, type_name: str, *, safe: bool = False) -> Sql:
    """A cast to a type as the engine spells it. A `safe` one gives null where it fails."""
    return fn("TRY_CAST" if safe else "CAST", exp.Alias(this=x, alias=exp.Var(this=type_name)))


def _binary(kind: type[exp.Binary]) -> Callable[[Sql, Sql], Sql]:
    return lambda x, y: exp.Paren(this=kind(this=x, expression=y))


add, subtract, multiply = _binary(exp.Add), _binary(exp.Sub), _binary(exp.Mul)
remainder, bit_and, joined = _binary(exp.Mod), _binary(exp.BitwiseAnd), _binary(exp.DPipe)
eq, ne, same = _binary(exp.EQ), _binary(exp.NEQ), _binary(exp.NullSafeEQ)
lt, le, gt, ge = _binary(exp.LT), _binary(exp.LTE), _binary(exp.GT), _binary(exp.GTE)


def divide(x: Sql, y: Sql) -> Sql:
    """The quotient of two floats. The divisor must not be 0."""
    return exp.Paren(this=exp.Div(this=x, expression=y))


def all_of(*tests: Sql) -> Sql:
    return reduce(_binary(exp.And), tests) if tests else TRUE


def any_of(*tests: Sql) -> Sql:
    return reduce(_binary(exp.Or), tests) if tests else FALSE


def negated(test: Sql) -> Sql:
    return exp.Paren(this=exp.Not(this=test))


def is_null(x: Sql) -> Sql:
    return exp.Paren(this=exp.Is(this=x, expression=NULL))


def is_in(x: Sql, values: Sequence[Sql]) -> Sql:
    return exp.Paren(this=exp.In(this=x, expressions=list(values)))


def between(x: Sql, low: Sql, high: Sql) -> Sql:
    return all_of(ge(x, low), le(x, high))


def case(*branches: tuple[Sql, Sql], otherwise: Sql | None = None) -> Sql:
    """The value after the first true test."""
    ifs = [exp.If(this=test, true=value) for test, value in branches]
    return exp.Case(ifs=ifs, default=otherwise)


def window(
    function: Sql, block: Sequence[Sql], order: Sequence[Sql] = (), until: str | None = None
) -> Sql:
    """A function over a row's block. With `until`, it reads from the block's start to there."""
    frame = exp.WindowSpec(kind="ROWS", start="UNBOUNDED", start_side="PRECEDING", end=until)
    return exp.Window(
        this=function,
        partition_by=list(block),
        order=exp.Order(expressions=list(order)) if order else None,
        spec=frame if until else None,
    )
