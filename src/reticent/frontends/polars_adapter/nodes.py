"""Walk a Polars tree: expand its selectors, name its outputs and translate its nodes."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import polars as pl

from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.plan.expressions import MAX_DEPTH, Call, Column, Expr, Literal, too_complex
from reticent.core.plan.types import BOOL, Kind, Schema
from reticent.frontends.per_person import AGGREGATE, OVER
from reticent.frontends.polars_adapter.functions import FUNCTIONS, Function, Invocation, call
from reticent.frontends.polars_adapter.namespaces import (
    BUSINESS_FUNCTIONS,
    STRING_FUNCTIONS,
    TEMPORAL_FUNCTIONS,
)
from reticent.frontends.polars_adapter.tree import (
    Node,
    cast_to,
    fields,
    items,
    read_literal,
    read_tree,
    read_type,
    refusal,
    unknown_form,
    unsupported,
    variant,
)
from reticent.frontends.polars_adapter.within import read_over, read_within

Named: TypeAlias = tuple[str, Expr]

_Walk: TypeAlias = Callable[[Node], list[Named]]

_BINARY = {
    "Plus": "add",
    "Minus": "subtract",
    "Multiply": "multiply",
    "TrueDivide": "divide",
    "FloorDivide": "floor_divide",
    "Modulus": "modulo",
    "Eq": "eq",
    "NotEq": "ne",
    "Lt": "lt",
    "LtEq": "le",
    "Gt": "gt",
    "GtEq": "ge",
    "EqValidity": "eq_missing",
    "And": "and",
    "Or": "or",
}

# The allow-list of functions.
_FUNCTIONS = {
    **FUNCTIONS,
    **{f"StringExpr.{tag}": function for tag, function in STRING_FUNCTIONS.items()},
    **{f"TemporalExpr.{tag}": function for tag, function in TEMPORAL_FUNCTIONS.items()},
    **{f"Business.{tag}": function for tag, function in BUSINESS_FUNCTIONS.items()},
}
_NAMESPACES = {key.partition(".")[0] for key in _FUNCTIONS if "." in key}

_TYPE_FAMILIES = {
    "Numeric": (Kind.INT, Kind.FLOAT),
    "Integer": (Kind.INT,),
    "Float": (Kind.FLOAT,),
    "Temporal": (Kind.DATE, Kind.DATETIME, Kind.DURATION, Kind.TIME),
    "Enum": (Kind.ENUM,),
}

# A schema no longer tells narrower types from these.
_EXACT_TYPES: tuple[str, ...] = ("Int64", "Float64", "String", "Boolean", "Enum")
_EXACT_TYPES += ("Date", "Datetime", "Duration", "Time")


def translate(
    expr: pl.Expr | str, schema: Schema, aggregates: bool = False, windows: bool = False
) -> list[Named]:
    """Give each output of an expression, with the name that Polars would give it.

    Text is a column's name, never a pattern. The trees are not yet type-checked.
    With `aggregates` they may hold ordinary aggregates, for a step on one person's rows. With
    either that or `windows` they may hold windows. `frontends/per_person.py` makes steps of both.
    """
    if isinstance(expr, str):
        return [(expr, Column(expr))]
    if not isinstance(expr, pl.Expr):
        raise InvalidInputError(
            f"Expected a Polars expression or a column name, not {type(expr).__name__}.\n"
            "Use pl.col(name) for a column and pl.lit(value) for a constant."
        )
    return translate_node(read_tree(expr), schema, aggregates, windows=windows)


def translate_node(
    node: Node, schema: Schema, aggregates: bool = False, depth: int = 0, windows: bool = False
) -> list[Named]:
    if depth > MAX_DEPTH:
        raise too_complex()

    def walk(child: Node) -> list[Named]:
        return translate_node(child, schema, aggregates, depth + 1, windows)

    tag, body = variant(node)
    if aggregates and (found := read_within(tag, body)):
        rows = _aligned([walk(operand) for operand in found[0]])
        return [(row[0][0], found[1](*(tree for _, tree in row))) for row in rows]
    match tag:
        case "Over" if aggregates or windows:
            inner, *keys, flags = read_over(body)
            by, order = ([tree for each in nodes for _, tree in walk(each)] for nodes in keys)
            return [
                (name, Call(OVER, (tree, *by, *order), (len(by), *flags)))
                for name, tree in translate_node(inner, schema, True, depth + 1)
            ]
        case "Len" if aggregates:
            return [("len", Call(AGGREGATE, (Literal(True, BOOL),), ("len",)))]
        case "Column" if isinstance(body, str):
            return [(body, Column(body))]
        case "Selector":
            return [(name, Column(name)) for name in _select(body, schema)]
        case "Literal":
            return [("literal", read_literal(body))]
        case "Alias":
            inner, name = items("alias", body, 2)
            return [(name, tree) for _, tree in walk(inner)]
        case "KeepName":
            return [(_root_name(tree), tree) for _, tree in walk(body)]
        case "RenameAlias":
            how, inner = fields(".name", body, "function", "expr")
            return [(_renamed(name, how), tree) for name, tree in walk(inner)]
        case "Cast":
            inner, target, mode = fields("cast", body, "expr", "dtype", "options")
            if mode not in ("Strict", "NonStrict"):
                raise unsupported("cast(wrap_numerical=True)", "Leave it out to get null.")
            return [(name, cast_to(tree, target)) for name, tree in walk(inner)]
        case "BinaryExpr":
            return _binary(body, walk)
        case "Ternary":
            return _ternary(body, walk)
        case "Function":
            return _function(body, walk, schema)
    raise refusal(tag, body)


def _aligned(operands: Sequence[list[Named]]) -> list[list[Named]]:
    """Pair up the outputs of several operands. A single output goes with each of the others."""
    counts = {len(outputs) for outputs in operands} - {1}
    if len(counts) > 1:
        raise InvalidInputError(
            "The parts of this expression select different numbers of columns.\n"
            "Write one expression for each output."
        )
    return [
        [outputs[index if len(outputs) > 1 else 0] for outputs in operands]
        for index in range(counts.pop() if counts else 1)
    ]


def _binary(body: Node, walk: _Walk) -> list[Named]:
    left, op, right = fields("an operator", body, "left", "op", "right")
    if op not in (*_BINARY, "NotEqValidity", "Xor"):
        raise refusal(*variant(op))
    later = [right]
    # A long run of & or | becomes one call, so that it is not deep.
    while op in ("And", "Or") and variant(left)[0] == "BinaryExpr":
        inner = fields("an operator", variant(left)[1], "left", "op", "right")
        if inner[1] != op:
            break
        left = inner[0]
        later.append(inner[2])
    rows = _aligned([walk(operand) for operand in (left, *reversed(later))])
    return [(row[0][0], _apply(op, [tree for _, tree in row])) for row in rows]


def _apply(op: str, args: list[Expr]) -> Expr:
    if op == "NotEqValidity":
        return call("not", call("eq_missing", *args))
    if op == "Xor":
        # Negating both sides refuses integers, on which Polars works bit by bit.
        return call("ne", *(call("not", arg) for arg in args))
    return call(_BINARY[op], *args)


def _ternary(body: Node, walk: _Walk) -> list[Named]:
    parts, tag = [], "Ternary"
    while tag == "Ternary":
        condition, value, rest = fields("when/then", body, "predicate", "truthy", "falsy")
        parts += [condition, value]
        tag, body = variant(rest)
    rows = _aligned([walk(part) for part in (*parts, rest)])
    return [(row[1][0], call("case", *(tree for _, tree in row))) for row in rows]


def _function(body: Node, walk: _Walk, schema: Schema) -> list[Named]:
    inputs, description = fields("a function", body, "input", "function")
    function, options = _find_function(description)
    trees = [node for index, node in enumerate(inputs) if index not in function.lists]
    lists = [node for index, node in enumerate(inputs) if index in function.lists]
    operands = [walk(node) for node in trees]
    if function.arity is None:
        rows = [[named for outputs in operands for named in outputs]]
        if not rows[0]:
            raise InvalidInputError(f"{function.name} was given no columns.\nName at least one.")
    else:
        items(function.name, inputs, len(inputs) if len(inputs) in function.arity else -1)
        rows = _aligned(operands)
    results = []
    for row in rows:
        use = Invocation(function.name, [tree for _, tree in row], lists, options, schema)
        results.append((row[0][0], function.build(use)))
    return results


def _find_function(description: Node) -> tuple[Function, Node]:
    """Look a function up, and return it with its options."""
    tag, body = variant(description)
    key, options = tag, body
    if tag in _NAMESPACES:
        inner, options = variant(body)
        key = f"{tag}.{inner}"
    if key not in _FUNCTIONS:
        raise refusal(tag, body)
    function = _FUNCTIONS[key]
    if options is not None and not function.has_options:
        raise unknown_form(function.name)
    return function, options


def _root_name(tree: Expr) -> str:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, Column):
            return node.name
        if isinstance(node, Call) and node.op == "case":
            pending += reversed([*node.args[1::2], node.args[-1], *node.args[:-1:2]])
        elif isinstance(node, Call):
            pending += reversed(node.args)
    raise InvalidInputError(".name.keep() needs a column.\nName the result with .alias(...).")


def _renamed(name: str, how: Node) -> str:
    match variant(how):
        case "Prefix", str(prefix):
            return prefix + name
        case "Suffix", str(suffix):
            return name + suffix
        case "ToLowercase", None:
            return name.lower()
        case "ToUppercase", None:
            return name.upper()
    raise unsupported("That way of renaming", "Use .alias, .name.prefix or .name.suffix.")


def _select(selector: Node, schema: Schema) -> list[str]:
    """The names that a selector picks, in Polars' order."""
    tag, body = variant(selector)
    if tag in ("Wildcard", "Empty"):
        return list(schema) if tag == "Wildcard" else []
    if tag == "ByName":
        names, strict = fields("pl.col", body, "names", "strict")
        if strict and (missing := [name for name in names if name not in schema]):
            raise unknown_column(missing[0], schema)
        return [name for name in dict.fromkeys(names) if name in schema]
    if tag == "ByIndex":
        return _by_index(schema, *fields("pl.nth", body, "indices", "strict"))
    if tag == "Matches":
        return _matching(schema, body)
    if tag == "ByDType":
        return _by_type(schema, *variant(body))
    if tag not in ("Union", "Difference", "Intersect", "ExclusiveOr"):
        raise unsupported(f"The selector {tag}", "Name the columns.")
    left, right = (_select(side, schema) for side in items("a selector", body, 2))
    if tag in ("Difference", "Intersect"):
        return [name for name in left if (name in right) == (tag == "Intersect")]
    picked = {*left, *right} if tag == "Union" else {*left} ^ {*right}
    return [name for name in schema if name in picked]


def _by_index(schema: Schema, indices: list[int], strict: bool) -> list[str]:
    names = list(schema)
    valid = [index for index in indices if -len(names) <= index < len(names)]
    if strict and valid != indices:
        raise InvalidInputError(f"The table has {len(names)} columns, too few for {indices}.")
    return [names[index] for index in valid]


def _matching(schema: Schema, pattern: str) -> list[str]:
    names = pl.Series(list(schema), dtype=pl.String)
    try:
        return names.filter(names.str.contains(pattern)).to_list()
    except pl.exceptions.PolarsError:
        raise InvalidInputError(
            f"{pattern!r} is not a usable regular expression.\nCorrect it, or name the columns."
        ) from None


def _by_type(schema: Schema, family: str, types: Node) -> list[str]:
    if family in _TYPE_FAMILIES:
        return [name for name, dtype in schema.items() if dtype.kind in _TYPE_FAMILIES[family]]
    if family != "AnyOf" or any(variant(each)[0] not in _EXACT_TYPES for each in types):
        raise unsupported(
            "Selecting columns by that type",
            "Name the columns, or use cs.numeric(), cs.integer(), cs.float() or cs.string().",
        )
    wanted = [read_type(each) for each in types]
    kinds = {dtype.kind for dtype in wanted} - {Kind.ENUM, Kind.DATETIME}
    return [name for name, dtype in schema.items() if dtype.kind in kinds or dtype in wanted]
