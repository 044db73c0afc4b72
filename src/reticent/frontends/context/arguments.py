"""Reading arguments the way Polars' own frame methods do."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from reticent.base.errors import InvalidInputError
from reticent.base.types import Schema
from reticent.frontends.context.statistics import PrivateExpr
from reticent.frontends.frame import Named
from reticent.frontends.polars_adapter import translate
from reticent.plan.expressions import Column


def flatten(positional: Iterable[Any], named: Mapping[str, Any]) -> list[Any]:
    """Unpack lists and generators, and turn each keyword into an alias."""
    items = []
    for item in positional:
        nested = isinstance(item, Iterable) and not isinstance(item, str | bytes | pl.Series)
        items += list(item) if nested else [item]
    for name, item in named.items():
        expr = pl.col(item) if isinstance(item, str) else item
        items.append((expr if hasattr(expr, "alias") else _constant(expr)).alias(name))
    return items


def to_columns(items: Iterable[Any], schema: Schema) -> list[Named]:
    columns = []
    for item in items:
        if isinstance(item, PrivateExpr):
            raise InvalidInputError(
                f"{item} is a statistic, where a value for each row is needed.\n"
                "Put statistics in a select(...) of their own, or in group_by(...).agg(...)."
            )
        columns += translate(item if isinstance(item, str | pl.Expr) else _constant(item), schema)
    return columns


def to_names(items: Iterable[Any], schema: Schema) -> list[str]:
    columns = to_columns(items, schema)
    if any(expr != Column(name) for name, expr in columns):
        raise InvalidInputError("Only columns can be listed here.\nPass their names.")
    return [name for name, _ in columns]


def _constant(value: object) -> pl.Expr:
    try:
        return pl.lit(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError(
            f"A value of type {type(value).__name__} is not an expression.\n"
            "Pass a column name, or a Polars expression such as pl.col.age > 17."
        ) from None
