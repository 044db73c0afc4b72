"""A plan in one line, for people who read a ledger's history."""

from collections.abc import Iterable

from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import OPERATORS, Call, Column, Expr
from reticent.core.plan.statistics import Statistic

_LONGEST = 2000
_SIGNS = {"eq": "=", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "and": "and"}
_SIGNS |= {"or": "or", "add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def in_words(query: plan.Aggregate) -> str:
    words = ", ".join(_statistic(s, query.inputs) for s in query.statistics) or "keys"
    words += f" by {_fields(query.by)}" * bool(query.by) + " clipped per person" * bool(query.clip)
    return table_in_words(words, query.table)


def table_in_words(what: str, table: plan.Table) -> str:
    return f"{what} from {_table(table)}"[:_LONGEST]


def expression_in_words(expr: Expr) -> str:
    return _expr(expr)[:_LONGEST]


def _statistic(statistic: Statistic, inputs: tuple[plan.Field, ...]) -> str:
    parts = [_expr(inputs[i].expr) for i in statistic.inputs]
    numbers = [
        *filter(None, [statistic.rank]),
        *sum(statistic.other_bounds, statistic.bounds or ()),
    ]
    return f"{statistic.kind}({', '.join([*parts, *(f'{float(x):g}' for x in numbers)])})"


def _table(table: plan.Table) -> str:
    match table:
        case plan.Scan(source):
            return source
        case plan.Filter(inner, predicate):
            return f"{_table(inner)} where {_expr(predicate)}"
        case plan.Project(inner, fields):
            changed = [field for field in fields if field.expr != Column(field.name)]
            return _table(inner) + f" with {_fields(changed)}" * bool(changed)
        case plan.TruncateRows(inner, _, by, limit):
            return f"{_table(inner)}, {limit} rows a person" + f" by {_fields(by)}" * bool(by)
        case plan.TruncateGroups(inner, _, by, limit):
            return f"{_table(inner)}, {limit} groups of {_fields(by)} a person"
        case plan.Join(left, right, on, how):
            return f"{_table(left)} {how} join ({_table(right)}) on {', '.join(a for a, _ in on)}"
        case plan.PerPerson(inner, by):
            return f"{_table(inner)}, summed up by {_fields(by)}"
        case plan.Window(inner, by, _, columns):
            made = ", ".join(f"{c.function}({_expr(c.input.expr)}) as {c.name}" for c in columns)
            return f"{_table(inner)} with {made} over {', '.join(_expr(f.expr) for f in by)}"
        case plan.Repeat(inner, name, labels):
            return f"{_table(inner)}, each row {len(labels)} times as {name}"
        case plan.Explode(inner, items, limit):
            most = f", up to {limit}" * bool(limit)
            return f"{_table(inner)}, a row for each item of {_fields([items])}{most}"
        case plan.Union(left, right):
            return f"{_table(left)} union ({_table(right)})"
        case plan.Apply(inner):
            return f"{_table(inner)}, mapped in Python"
        case plan.Pinned(inner):
            return _table(inner)
    return "a public table"


def _fields(fields: Iterable[plan.Field]) -> str:
    return ", ".join(
        f.name if f.expr == Column(f.name) else f"{_expr(f.expr)} as {f.name}" for f in fields
    )


def _expr(expr: Expr) -> str:
    if not isinstance(expr, Call):
        return expr.name if isinstance(expr, Column) else repr(expr.value)
    args = [_expr(arg) for arg in expr.args]
    if expr.op in _SIGNS:
        return f"({f' {_SIGNS[expr.op]} '.join(args)})"
    options = expr.options[: len(OPERATORS[expr.op].options.split())]
    return f"{expr.op}({', '.join([*args, *map(str, options)])})"
