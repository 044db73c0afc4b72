"""Operators printed as calls of Spark's functions of the same meaning.

At a bracket, a CASE or a CAST, Spark's parser reads ahead to the end to learn what it has met,
and keeps what it learnt for good. Nested SQL then takes seconds to parse and can fill the
driver's memory. A call is known by its first two tokens.
"""

from typing import Any

from sqlglot import exp

from reticent.engines.sql.trees import Sql, fn

_OPERATORS: dict[type[Sql], str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.Mod: "%",
    exp.BitwiseAnd: "&",
    exp.EQ: "=",
    exp.NullSafeEQ: "<=>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.And: "and",
    exp.Or: "or",
}

_CASTS = ("BIGINT", "BOOLEAN", "DOUBLE", "INT", "STRING")


def as_calls(tree: Sql) -> Sql:
    """A copy of a tree that means the same, and that Spark parses quickly."""
    if (call := _call(tree)) is not None:
        return fn(call[0], *map(as_calls, call[1]))
    return type(tree)(**{name: _part(value) for name, value in tree.args.items()})


def _part(value: Any) -> Any:
    if isinstance(value, list):
        return [_part(each) for each in value]
    return as_calls(value) if isinstance(value, exp.Expr) else value


def _call(node: Sql) -> tuple[str, list[Sql]] | None:
    """The function and the arguments that stand for a node, if there are any."""
    if isinstance(node, exp.Paren):
        return _call(node.this)
    if type(node) in _OPERATORS:
        return f"`{_OPERATORS[type(node)]}`", [node.this, node.expression]
    if isinstance(node, exp.NEQ):
        return "`!`", [exp.EQ(this=node.this, expression=node.expression)]
    if isinstance(node, exp.Not):
        return "`!`", [node.this]
    if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
        return "ISNULL", [node.this]
    if isinstance(node, exp.In) and node.expressions:
        return "`in`", [node.this, *node.expressions]
    if isinstance(node, exp.Case) and node.this is None:
        parts = [part for each in node.args["ifs"] for part in (each.this, each.args["true"])]
        default = node.args.get("default")
        return "`when`", parts if default is None else [*parts, default]
    if isinstance(node, exp.Anonymous) and node.name == "CAST":
        (operand,) = node.expressions
        type_name = operand.args["alias"].name
        return (type_name, [operand.this]) if type_name in _CASTS else None
    return None
