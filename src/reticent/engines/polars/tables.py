"""Table operations as lazy Polars frames.

Polars reads some names as patterns, so users' names never reach it: a frame's columns are
c0, c1, ... and `names` says which is which.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from reticent.engines.polars.expressions import lower
from reticent.plan.expressions import columns_of
from reticent.plan.tables import (
    DeclaredKeys,
    Field,
    Filter,
    Product,
    Project,
    Public,
    Scan,
    Table,
)
from reticent.sources.source import Source


@dataclass(frozen=True)
class Frame:
    lazy: pl.LazyFrame
    names: Mapping[str, str]

    def column(self, name: str) -> pl.Expr:
        return pl.col(self.names[name])


class Lowering:
    """Lowers the tables of one query."""

    def __init__(self, sources: Mapping[str, Source]) -> None:
        self._sources = sources
        self._used = 0

    def fresh(self) -> str:
        self._used += 1
        return f"c{self._used}"

    def table(self, table: Table, wanted: Collection[str]) -> Frame:
        """A frame with every one of the `wanted` columns that the table has."""
        match table:
            case Scan(source):
                schema = self._sources[source].schema
                names = {name: self.fresh() for name in schema if name in wanted}
                return Frame(self._sources[source].frame(names), names)
            case Public(columns, rows):
                names = {name: self.fresh() for name, _ in columns}
                renamed = rows.clone()
                renamed.columns = list(names.values())
                return Frame(renamed.lazy(), names)
            case DeclaredKeys(source, fields):
                frame = self.compute(Scan(source), fields)
                return Frame(frame.lazy.select(frame.names.values()).unique(), frame.names)
            case Filter(inner, predicate):
                frame = self.table(inner, {*wanted, *columns_of(predicate)})
                return Frame(frame.lazy.filter(lower(predicate, frame.names)), frame.names)
            case Project(inner, fields):
                return self.compute(inner, [field for field in fields if field.name in wanted])
            case Product(left, right):
                first, second = self.table(left, wanted), self.table(right, wanted)
                both = first.lazy.join(second.lazy, how="cross")
                return Frame(both, {**first.names, **second.names})

    def compute(self, table: Table, fields: Sequence[Field]) -> Frame:
        frame = self.table(table, read_by(fields))
        names = {field.name: self.fresh() for field in fields}
        computed = (lower(field.expr, frame.names).alias(names[field.name]) for field in fields)
        # Adding columns keeps the number of rows, where selecting constants would not.
        return Frame(frame.lazy.with_columns(computed), names)


def read_by(fields: Iterable[Field]) -> set[str]:
    return {name for field in fields for name in columns_of(field.expr)}
