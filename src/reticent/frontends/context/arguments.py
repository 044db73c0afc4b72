"""Reading the arguments of a step on rows, as Polars does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.exact import listed
from reticent.core.plan.expressions import Column
from reticent.core.plan.tables import Keep, Order
from reticent.core.plan.types import Schema
from reticent.frontends.context.formulas import PrivateExpr
from reticent.frontends.frame import Frame, Named
from reticent.frontends.polars_adapter import translate


@dataclass(frozen=True, eq=False)
class SortBy:
    """An order in which to keep a person's rows, for `truncate_per_group(k, keep=...)`.

    `by` is a column, an expression or a list of them. `descending` and `nulls_last` are one flag
    for all of those, or one for each. The rows that come first are kept, and ties are settled at
    random.
    """

    by: Any
    descending: bool | Sequence[bool] = False
    nulls_last: bool | Sequence[bool] = False


def to_keep(keep: object, frame: Frame | None) -> Keep:
    """Read which rows to keep or, with no frame to sort, which groups."""
    if isinstance(keep, SortBy) and frame is not None:
        columns = to_columns(flatten([keep.by], {}), frame.schema)
        fields = frame.fields((str(i), expr) for i, (_, expr) in enumerate(columns))
        flags = [listed(x) or [x] * len(fields) for x in (keep.descending, keep.nulls_last)]
        if not fields or any(len(each) != len(fields) for each in flags):
            raise InvalidInputError("SortBy needs columns, and one flag for all or for each.")
        return tuple(Order(f, bool(a), bool(b)) for f, a, b in zip(fields, *flags, strict=True))
    for word in ("sample", "first", "last"):
        if isinstance(keep, str) and keep == word:
            return word
    also = "" if frame is None else ", or dp.polars.SortBy(...)"
    raise InvalidInputError(f'keep must be "sample", "first" or "last"{also}, not {keep!r}.')


def flatten(positional: Iterable[Any], named: Mapping[str, Any]) -> list[Any]:
    """Unpack lists and generators, and turn each keyword into an alias."""
    items = []
    for item in positional:
        nested = isinstance(item, Iterable) and not isinstance(item, str | bytes | pl.Series)
        items += list(item) if nested else [item]
    for name, item in named.items():
        expr = pl.col(item) if isinstance(item, str) else item
        items.append((expr if hasattr(expr, "alias") else constant(expr)).alias(name))
    return items


def to_columns(items: Iterable[Any], schema: Schema, aggregates: bool = False) -> list[Named]:
    columns = []
    for item in items:
        if isinstance(item, PrivateExpr):
            raise InvalidInputError(
                f"{item} is a statistic, where a value for each row is needed.\n"
                "Put statistics in a select(...) of their own, or in group_by(...).agg(...)."
            )
        expr = item if isinstance(item, str | pl.Expr) else constant(item)
        columns += translate(expr, schema, aggregates)
    return columns


def to_names(items: Iterable[Any], schema: Schema) -> list[str]:
    columns = to_columns(items, schema)
    if any(expr != Column(name) for name, expr in columns):
        raise InvalidInputError("Only columns can be listed here.\nPass their names.")
    return [name for name, _ in columns]


def constant(value: object) -> pl.Expr:
    try:
        return pl.lit(value)
    except (TypeError, ValueError, OverflowError):
        raise InvalidInputError(
            f"A value of type {type(value).__name__} is not an expression.\n"
            "Pass a column name, or a Polars expression such as pl.col.age > 17."
        ) from None
