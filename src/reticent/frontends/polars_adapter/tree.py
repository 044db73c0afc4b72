"""Read the serialised form of a Polars expression, failing closed."""

from typing import Any, TypeAlias

import msgpack
import polars as pl

from reticent.base.errors import InvalidInputError
from reticent.plan.expressions import too_complex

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
