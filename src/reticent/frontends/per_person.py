"""Building the step that sums up each person's rows with ordinary aggregates."""

from collections.abc import Iterable

from reticent.analysis.expression_types import resolve
from reticent.base.errors import InvalidInputError
from reticent.base.types import BOOL, FLOAT, INT, DataType, Kind, Schema
from reticent.frontends.frame import Frame, Named
from reticent.plan.expressions import Call, Column, Expr, Literal, columns_of
from reticent.plan.tables import Field, PerPerson, Summary

AGGREGATE = "aggregate"
"""Marks an ordinary aggregate in a tree: Call(AGGREGATE, (values,), (function,))."""


def per_person(frame: Frame, by: Iterable[Named], columns: Iterable[Named]) -> Frame:
    """Group by the identifier and more. Each column is an expression over aggregates."""
    keys = frame.fields(by)
    summaries: dict[tuple[str, Field], Summary] = {}
    prefix = "#" * (1 + max((len(key.name) for key in keys), default=0))

    def summary(function: str, values: Expr) -> Expr:
        field = Field("", *resolve(values, frame.schema))
        made = Summary(f"{prefix}{len(summaries)}", function, field, _type(function, field.dtype))
        return Column(summaries.setdefault((function, field), made).name)

    def lift(expr: Expr) -> Expr:
        if not isinstance(expr, Call):
            return expr
        if expr.op != AGGREGATE:
            return Call(expr.op, tuple(map(lift, expr.args)), expr.options)
        function, values = str(expr.options[0]), expr.args[0]
        _refuse_nesting(values)
        rows = Literal(True, BOOL)
        match function:
            case "len":
                return summary("count", rows)
            case "null_count":
                return Call("subtract", (summary("count", rows), summary("count", values)))
            case "mean":
                return Call("divide", (summary("mean", values), summary("count", values)))
            case "any" | "all":
                _require_boolean(function, values, frame.schema)
                extreme = summary("max" if function == "any" else "min", values)
                return Call("coalesce", (extreme, Literal(function == "all", BOOL)))
        return summary(function, values)

    lifted = [(name, lift(expr)) for name, expr in columns]
    known = {*(key.name for key in keys), *(made.name for made in summaries.values())}
    for name, expr in lifted:
        if frame.existing(columns_of(expr) - known):
            raise InvalidInputError(
                f'"{name}" has a value for each row, not one for each group.\n'
                "Group by it, or aggregate it, as in .sum() or .max()."
            )
    grouped = frame.then(PerPerson(frame.table, keys, tuple(summaries.values())))
    return grouped.select([*((key.name, Column(key.name)) for key in keys), *lifted])


def _type(function: str, values: DataType) -> DataType:
    if function in ("sum", "mean", "median"):
        if values.kind not in (Kind.BOOL, Kind.INT, Kind.FLOAT):
            raise InvalidInputError(f".{function}() needs numbers, not {values}.\nCast them first.")
        return INT if function == "sum" and values.kind is not Kind.FLOAT else FLOAT
    if function != "count" and (not values.is_scalar or values.kind is Kind.NULL):
        raise InvalidInputError(f".{function}() cannot read {values}.\nUse another column.")
    return INT if function in ("count", "n_unique") else values


def _require_boolean(function: str, values: Expr, schema: Schema) -> None:
    if resolve(values, schema)[1].kind is not Kind.BOOL:
        raise InvalidInputError(
            f".{function}() needs booleans.\nCompare the values with something."
        )


def _refuse_nesting(values: Expr) -> None:
    if isinstance(values, Call):
        if values.op == AGGREGATE:
            raise InvalidInputError(
                "An aggregate cannot hold another.\nCompute the inner one in a step of its own."
            )
        for arg in values.args:
            _refuse_nesting(arg)
