"""Whether an expression can be null or NaN, from the plan alone. In doubt, it can."""

from collections.abc import Iterator
from enum import Flag, auto
from functools import reduce
from itertools import count
from operator import or_

from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.tables import Filter, Project, Table
from reticent.core.plan.types import DataType, Kind

_MOST_VISITS = 100


class _Missing(Flag):
    NULL = auto()
    NAN = auto()


_NEVER, _EITHER = _Missing(0), ~_Missing(0)


def is_complete(expr: Expr, table: Table) -> bool:
    return not _missing(expr, table, count(_MOST_VISITS, -1))


def _missing(expr: Expr, table: Table, visits: Iterator[int]) -> _Missing:
    if isinstance(expr, Literal):
        return (
            _Missing.NULL
            if expr.value is None
            else _Missing.NAN
            if expr.value != expr.value
            else _NEVER
        )
    if isinstance(expr, Column):
        while isinstance(table, Filter | Project):
            if isinstance(table, Project):
                expr = next(field.expr for field in table.fields if field.name == expr.name)
            table = table.table
            if not isinstance(expr, Column):
                return _missing(expr, table, visits)
        return _EITHER
    if next(visits) <= 0:
        return _EITHER
    args = [_missing(arg, table, visits) for arg in expr.args]
    match expr:
        case Call("is_null" | "eq_missing"):
            found = _NEVER
        case Call("coalesce"):
            filled = any(_Missing.NULL not in each for each in args)
            found = reduce(or_, args) & (_Missing.NAN if filled else _EITHER)
        case Call("case", (Call("or", (Call("not", (Call("is_nan", (x,)),)), null)), kept, _)) if (
            kept == x and isinstance(null, Call) and (null.op, null.args) == ("is_null", (x,))
        ):  # This is fill_nan.
            found = (args[1] & _Missing.NULL) | args[2]
        case Call("case"):
            found = reduce(or_, [*args[1::2], args[-1]])
        case Call("clip" | "not"):
            found = args[0]
        case Call(
            "cast", _, (_, DataType(Kind.BOOL), _) | (DataType(Kind.FLOAT), DataType(Kind.INT), _)
        ):
            found = args[0] & _Missing.NULL
        case _:
            found = _EITHER
    is_float = expr.options[-1] == DataType(Kind.FLOAT)
    return found if is_float else found & _Missing.NULL
