"""Which keys of an aggregate are public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import polars as pl

from reticent.analysis.facts import Catalog
from reticent.analysis.lineage import Lineage
from reticent.analysis.tables import public_schema, source_column
from reticent.base.errors import InvalidInputError, quoted
from reticent.base.types import STRING, DataType, Kind, Schema, to_polars
from reticent.plan.expressions import Column
from reticent.plan.tables import Aggregate, DeclaredKeys, Field, Product, Public, Table


@dataclass(frozen=True)
class Keys:
    schema: Schema
    table: Table | None
    """Every key to publish, or None where they must be chosen privately."""
    counted: bool = True
    """Whether `table` can be counted without reading a private table."""


def keys_of(query: Aggregate, by: Mapping[str, Lineage], catalog: Catalog) -> Keys:
    """Combine the listed keys with those that types and margins make public."""
    schema = {field.name: field.dtype for field in query.by}
    parts: list[Table] = []
    unlisted = list(query.by)
    if query.keys is not None:
        listed = public_schema(query.keys, catalog)
        schema |= {name: _key_type(name, dtype, schema) for name, dtype in listed.items()}
        parts.append(query.keys)
        unlisted = [field for field in unlisted if field.name not in listed]

    parts += [_levels(field) for field in unlisted if _has_levels(field.dtype)]
    unknown = [field for field in unlisted if not _has_levels(field.dtype)]
    if declared := unknown and _declared(unknown, by, catalog):
        return Keys(schema, reduce(Product, [*parts, declared]), counted=False)
    if unknown and query.keys is not None:
        raise InvalidInputError(
            f"The keys have no column for {quoted(field.name for field in unknown)}.\n"
            "List keys for every grouping column, or for none to have them chosen privately."
        )
    return Keys(schema, None if unknown or not parts else reduce(Product, parts))


def _key_type(name: str, listed: DataType, grouped: Schema) -> DataType:
    """The type of a published key: one to which no two groups convert alike."""
    if name not in grouped:
        raise InvalidInputError(
            f'The keys have a column "{name}", but the query groups by {quoted(grouped)}.\n'
            "Give the keys the names of the grouping columns, and no others."
        )
    actual = grouped[name]
    if to_polars(listed) == to_polars(actual) or listed.kind is Kind.NULL:
        return actual
    if (listed.kind, actual.kind) == (Kind.INT, Kind.FLOAT):
        return actual
    if listed.is_text and actual.is_text:
        return STRING
    raise InvalidInputError(
        f'The keys for "{name}" are of type {listed}, but that column is of type {actual}.\n'
        f"List them as {actual} values, or cast the column before grouping."
    )


def _has_levels(dtype: DataType) -> bool:
    return dtype.kind in (Kind.BOOL, Kind.NULL) or dtype.levels is not None


def _levels(field: Field) -> Public:
    levels = (False, True) if field.dtype.kind is Kind.BOOL else field.dtype.levels or ()
    rows = pl.Series([*levels, None], dtype=to_polars(field.dtype)).to_frame()
    return Public(((field.name, field.dtype),), rows)


def _declared(
    fields: Sequence[Field], by: Mapping[str, Lineage], catalog: Catalog
) -> DeclaredKeys | None:
    """The keys of unchanged columns that one margin declares public.

    They come from the table as declared: which of them pass a filter is private.
    """
    for source, declaration in catalog.items():
        for margin in declaration.unit.public_keys:
            names = {source_column(source, name, catalog): name for name in margin}
            if all(by[field.name] in names for field in fields):
                read = (replace(f, expr=Column(names[by[f.name]])) for f in fields)
                return DeclaredKeys(source, tuple(read))
    return None
