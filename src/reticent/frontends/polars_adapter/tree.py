"""Reading the serialised form of a Polars expression, and saying why one is refused."""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgpack
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Call, Expr, Literal, Option, Value, too_complex

Node: TypeAlias = Any
"""Decoded MessagePack. A Rust enum is its tag, or a dict from its tag to its contents."""


def read_tree(expr: pl.Expr) -> Node:
    """Decode an expression. The JSON form would turn NaN and infinite constants into null."""
    try:
        packed = expr.meta.serialize(format="binary")
    except pl.exceptions.PolarsError:
        raise python_function() from None
    try:
        return msgpack.unpackb(packed, strict_map_key=False)
    except msgpack.StackError:
        raise too_complex() from None
    except ValueError:
        raise unknown_form("an expression") from None


def variant(node: Node) -> tuple[str, Node]:
    """Split a Rust enum into its tag and its contents."""
    if isinstance(node, str):
        return node, None
    if isinstance(node, dict) and len(node) == 1:
        ((tag, body),) = node.items()
        return str(tag), body
    raise unknown_form("an expression")


def fields(what: str, body: Node, *names: str) -> list[Node]:
    """The fields of a Rust struct, which must be exactly those named."""
    if not isinstance(body, dict) or set(body) != set(names):
        raise unknown_form(what)
    return [body[name] for name in names]


def items(what: str, body: Node, count: int) -> list[Node]:
    """The items of a Rust tuple, which must be exactly that many."""
    if not isinstance(body, list) or len(body) != count:
        raise unknown_form(what)
    return body


def unknown_form(what: str) -> InvalidInputError:
    return InvalidInputError(
        f"Polars {pl.__version__} describes {what} in a way that Reticent does not know.\n"
        "Leave out its optional arguments, upgrade Reticent, or use an older Polars."
    )


def python_function() -> InvalidInputError:
    return InvalidInputError(
        "A Python function or object (map_elements, map_batches, name.map) cannot be checked "
        "for privacy.\nWrite it with Polars expressions, such as pl.when(...).then(...)."
    )


@dataclass(frozen=True)
class Invocation:
    """One use of a Polars function."""

    name: str
    args: list[Expr]
    lists: list[Node]
    """The inputs that list constants, not yet read."""
    options: Node

    def fields(self, *names: str) -> list[Node]:
        """The options, which must be exactly those named."""
        return fields(self.name, self.options, *names)

    def constant(self, index: int, what: str) -> Value:
        """The value of an argument that may not vary by row."""
        arg = self.args[index]
        if not isinstance(arg, Literal):
            raise InvalidInputError(
                f"The {what} of {self.name} must be a constant.\nPass a plain Python value."
            )
        return arg.value


@dataclass(frozen=True)
class Function:
    name: str
    """As the user writes it."""
    build: Callable[[Invocation], Expr]
    arity: Container[int] | None = (1,)
    """How many inputs it may have. None takes any number, and spreads selectors over them."""
    has_options: bool = False
    lists: Container[int] = ()
    """The positions of inputs that list constants."""
    output: str = ""
    """The output's name, where it is not that of the first input."""


def call(op: str, *args: Expr) -> Call:
    return Call(op, args)


def direct(name: str, op: str, *options: Option, arity: int | None = 1) -> Function:
    """A function that has no options of its own and is one of our operators."""
    counts = None if arity is None else (arity,)
    return Function(name, lambda use: Call(op, tuple(use.args), options), counts)


def pick(use: Invocation, choices: dict[str, Option], chosen: Node) -> Option:
    """Translate an option that has a fixed set of values."""
    if not isinstance(chosen, str) or chosen not in choices:
        raise unknown_form(use.name)
    return choices[chosen]


_NAMESPACES = {
    "StringExpr": "str.",
    "TemporalExpr": "dt.",
    "ListExpr": "list.",
    "ArrayExpr": "arr.",
    "StructExpr": "struct.",
    "BinaryExpr": "bin.",
    "Categorical": "cat.",
    "Agg": "",
    "Boolean": "",
    "Pow": "",
    "Trigonometry": "",
    "Range": "",
}

_SPELLINGS = {
    "q_cut": "qcut",
    "window": "over",
    "rolling_expr": "rolling_*",
    "random": "sample or shuffle",
    "slice": "slice, head or tail",
    "as_struct": "struct",
    "dt.to_string": "dt.strftime",
}

_PRIVATE_AGGREGATES = {
    "sum": ".dp.sum(bounds)",
    "mean": ".dp.mean(bounds)",
    "len": "dp.len()",
    "count": ".dp.count(), or dp.len() for rows",
    "null_count": ".dp.null_count()",
    "n_unique": ".dp.n_unique()",
    "median": ".dp.median(...)",
    "quantile": ".dp.quantile(...)",
    "min": ".dp.quantile(...) with a low quantile",
    "max": ".dp.quantile(...) with a high quantile",
    "std": ".dp.std(bounds)",
    "var": ".dp.var(bounds)",
}

_READS_OTHER_ROWS = re.compile(
    r"cum_|rolling|ewm_|arg_|sort|top_k|interpolate|is_(first|last)_distinct|sample|slice,"
    r"|(over|shift.*|rank|diff|pct_change|reverse|unique.*|is_unique|is_duplicated|first|last|any"
    r"|all|mode|filter|gather.*|explode|implode|drop_n.*|value_counts|product|rle.*|hist)$"
)


def refusal(tag: str, body: Node) -> InvalidInputError:
    """The error for a node or a function that is not on the allow-list."""
    if tag.startswith("Anonymous"):
        return python_function()
    prefix = _NAMESPACES.get(tag, "")
    if tag in _NAMESPACES:
        tag, _ = variant(body)
    name = prefix + re.sub(r"(?<=[A-Za-z])(?=[A-Z])", "_", tag).lower()
    name = _SPELLINGS.get(name, name)
    if name in _PRIVATE_AGGREGATES:
        written = "pl.len()" if name == "len" else f".{name}()"
        return InvalidInputError(
            f"{written} would be an exact statistic of private rows.\n"
            f"Use {_PRIVATE_AGGREGATES[name]}, as the last step of .select(...) or .agg(...)."
        )
    if name == "qcut":
        return bins_from_data(name)
    if _READS_OTHER_ROWS.match(name):
        return reads_other_rows(name)
    return unsupported(name)


def reads_other_rows(name: str, fix: str = "") -> InvalidInputError:
    fix = fix or "Use an expression that reads only its own row, or a .dp aggregate."
    return InvalidInputError(f"{name} makes one row's value depend on other rows.\n{fix}")


def bins_from_data(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"{name} takes its breaks from private rows.\n"
        "List the breaks yourself, as in .cut([18, 65]) or .bin_intervals([18, 65], labels=False)."
    )


def unsupported(name: str, fix: str = "") -> InvalidInputError:
    fix = fix or "Build it from the expressions that docs/expressions.md lists."
    return InvalidInputError(f"{name} is not supported in a private query.\n{fix}")
