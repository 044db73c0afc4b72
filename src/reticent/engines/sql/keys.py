"""The keys that a query publishes, on the driver and in the engine."""

from dataclasses import dataclass, replace

import polars as pl

from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Column
from reticent.core.plan.types import Schema, to_polars
from reticent.engines.polars import public, totals
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.frames import Frame, converted, from_held, uploaded
from reticent.engines.sql.relations import Relation
from reticent.engines.sql.tables import Lowering
from reticent.engines.sql.trees import eq, same

# Up to here it is quicker to send the keys than to have the engine build them.
_MOST_SENT = 1_000_000


@dataclass(frozen=True, repr=False)
class Listed:
    keys: pl.DataFrame
    """Distinct and sorted, in the columns k0, k1, ..."""
    held: Frame
    """The same keys in the engine."""

    def admit(self, frame: Frame, rows: Relation) -> Relation:
        """Those of `rows` with one of the keys. It has the frame's key columns."""
        tests = [
            (same if self.keys[name].has_nulls() else eq)(frame.key(name), self.held.key(name))
            for name in self.held.names
        ]
        return rows.join(self.held.rows, tests).filter(None, rows.columns)


def sent(keys: pl.DataFrame, types: Schema, backend: Backend) -> Listed:
    return Listed(keys, uploaded(keys, types, backend))


def listed_keys(lowering: Lowering, table: plan.Table, key_types: Schema) -> Listed:
    """A large set is built in the engine from its factors, and never sent to it whole."""
    backend = lowering.tables.backend
    types = {f"k{i}": dtype for i, dtype in enumerate(key_types.values())}
    declared = _is_declared(table)
    if not declared and public.count_rows(table) <= _MOST_SENT:
        nothing = pl.DataFrame(schema={n: to_polars(t) for n, t in types.items()})
        return sent(nothing if lowering.dry else public.keys(table, key_types), types, backend)
    built = replace(lowering, in_place=True).table(table, key_types)
    held = built.compute(
        [
            plan.Field(key, converted(Column(name), built.types[name], dtype), dtype)
            for key, (name, dtype) in zip(types, key_types.items(), strict=True)
        ]
    ).distinct()
    if lowering.dry:
        return Listed(pl.DataFrame(schema=dict.fromkeys(types)), held)
    if declared:
        found = as_keys(backend.fetch(held.rows), held)
        return Listed(found.sort(pl.all(), nulls_last=True), held)
    return Listed(public.keys(table, key_types), held)


def as_keys(found: pl.DataFrame, frame: Frame) -> pl.DataFrame:
    """A result with the frame's key columns in their own names and types."""
    present = {name: c for name, c in frame.names.items() if c in found.columns}
    return found.with_columns(
        totals.as_key(from_held(pl.col(c), frame.types[name]), frame.types[name]).alias(c)
        for name, c in present.items()
    ).rename({c: name for name, c in present.items()})


def _is_declared(table: plan.Table) -> bool:
    """Declared keys are only ever a factor of the whole set."""
    if isinstance(table, plan.Product):
        return _is_declared(table.left) or _is_declared(table.right)
    return isinstance(table, plan.DeclaredKeys)
