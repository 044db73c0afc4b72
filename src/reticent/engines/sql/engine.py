"""Aggregates on Spark and DuckDB. Only totals by key leave the engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import polars as pl

from reticent.core.engine import Cells, Draw, Read
from reticent.core.errors import DataError, InvalidInputError, ReticentError
from reticent.core.exact import Ints
from reticent.core.plan.expressions import Column, too_complex
from reticent.core.plan.tables import Aggregate, DeclaredKeys, Field, Product, Public, Table
from reticent.core.plan.types import Schema, to_polars
from reticent.core.totals import (
    BinCounts,
    Clipped,
    Distinct,
    Exact,
    Grid,
    Histogram,
    Marginal,
    Need,
    Norms,
    PersonVector,
    Rows,
    RowTotal,
    Total,
)
from reticent.engines.lowering import IsSeeded, Pins
from reticent.engines.polars.public import count_rows
from reticent.engines.polars.public import keys as public_keys
from reticent.engines.polars.running import join, run
from reticent.engines.polars.totals import as_key, to_ints
from reticent.engines.sql import totals
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.frames import Frame, as_value, converted, edges_below, from_held, uploaded
from reticent.engines.sql.relations import Relation, fresh, of_native
from reticent.engines.sql.tables import Lowering, Tables
from reticent.engines.sql.trees import Sql, cast, column, eq, is_null, negated, same
from reticent.engines.trials import TriedEngine
from reticent.io.engine_tables import EngineTable, Private
from reticent.io.source import reading

# Up to here it is quicker to send the keys than to have the engine build them.
_MOST_SENT = 1_000_000


class SqlEngine(TriedEngine):
    def __init__(
        self, sources: Mapping[str, Private], backend: Backend, draw: Draw, is_seeded: IsSeeded
    ) -> None:
        self.name = backend.dialect.title
        self._backend = backend
        held = {name: table for name, table in sources.items() if isinstance(table, EngineTable)}
        computed = frozenset(table for name, table in held.items() if not self._admit(name, table))
        self._tables = Tables(sources, backend, draw, computed, Pins(is_seeded))

    def failure_of(self, rows: Public, fields: Sequence[Field]) -> str | None:
        frame = Lowering(self._tables).compute(rows, fields)
        try:
            self._backend.run_through(frame.rows)
        except Exception as error:
            return str(error) or type(error).__name__
        return None

    def cells(self, batch: Sequence[Read]) -> list[Cells]:
        return [reading.cells(needs) for reading, needs in batch]

    def check(self, query: Aggregate, key_types: Schema, person: int | None) -> None:
        try:
            dry = self._read(Lowering(self._tables, dry=True), query, key_types, person)
            self._backend.bind(dry.listed_rows)
        except ReticentError:
            raise
        except Exception as error:
            if any(sign in str(error) for sign in self._backend.dialect.too_deep):
                raise too_complex() from None
            # No row has been read, so the engine's message can be shown.
            cause = str(error).strip().partition("\n")[0][:300] or type(error).__name__
            raise DataError(
                f"{self._backend.dialect.title} did not accept the query: {cause}\n"
                "Check that its session is open and its tables exist. Nothing was charged."
            ) from None

    def read(self, query: Aggregate, key_types: Schema, person: int | None) -> "SqlReading":
        return self._read(Lowering(self._tables), query, key_types, person)

    def export(self, result: pl.DataFrame) -> Any:
        return self._backend.export(result)

    def _read(
        self, lowering: Lowering, query: Aggregate, key_types: Schema, person: int | None
    ) -> "SqlReading":
        by = [
            Field(f"k{i}", converted(each.expr, each.dtype, dtype), dtype)
            for i, (each, dtype) in enumerate(zip(query.by, key_types.values(), strict=True))
        ]
        inputs = [replace(each, name=f"v{i}") for i, each in enumerate(query.inputs)]
        frame = lowering.compute(query.table, [*by, *inputs]).keyed(f.name for f in by)
        values = {
            frame.names[f.name]: as_value(frame.column(f.name), f.dtype, frame.dialect)
            for f in inputs
        }
        frame = replace(frame, rows=frame.rows.extend(values))
        keys = None if query.keys is None else _listed_keys(lowering, query.keys, key_types)
        return SqlReading(lowering, frame, {f.name: f.dtype for f in by}, keys, f"v{person}")

    def _admit(self, name: str, table: EngineTable) -> bool:
        """Whatever could fail because of a row fails here, before any query is charged.

        Gives whether the table is plain. Then only the types that can fail to decode are read.
        """
        title = self._backend.dialect.title
        if not self._backend.shares(table.host):
            raise InvalidInputError(
                f'The table "{name}" is not in the same {title} session as the others.\n'
                "Make all the tables of one budget from one session or connection."
            )
        fix = f"Make {title} read it without error, as by writing it to Parquet first."
        with reading(f'The table "{name}"', fix):
            plain = self._backend.is_plain(table.native)
            doubtful = [
                table.slots[column]
                for column, stored in table.stored.items()
                if not plain or (stored.item or stored).dtype.kind in self._backend.fragile
            ]
            if doubtful:
                self._backend.run_through(of_native(table.native, doubtful))
        return plain


@dataclass(frozen=True, repr=False)
class SqlReading:
    lowering: Lowering
    frame: Frame
    """With keys in k0, k1, ... and inputs in v0, v1, ..."""
    by: Schema
    listed: "Listed | None"
    person: str

    def within(self, keys: pl.DataFrame) -> "SqlReading":
        held = uploaded(keys, self.by, self.lowering.tables.backend)
        return replace(self, listed=Listed(keys, held))

    def one_row_each(self) -> "SqlReading":
        frame = self.frame
        values = [frame.key(name) for name in frame.names if name != self.person]
        rows = self.lowering.chooser(frame, [self.person], 1).spaced_rows(self.listed_rows, values)
        return replace(self, frame=replace(frame, rows=rows))

    def cells(self, needs: Sequence[Need]) -> Cells:
        needs, dialect = list(dict.fromkeys(needs)), self.frame.dialect
        plain = [need for need in needs if isinstance(need, RowTotal)]
        marginals = [need for need in needs if isinstance(need, Marginal)]
        keys = self.listed.keys if self.listed else None if self.by else pl.DataFrame()
        integers: dict[Total, Ints] = {}
        if plain or keys is None:
            sums: dict[Total, list[Sql]] = {
                need: totals.limb_totals(need, partial(self._input, need), dialect)
                for need in plain or [Rows()]
            }
            keys, integers = self._by_key(self.frame.rows, sums, keys)
        for first in (need for need in needs if isinstance(need, Clipped) and not need.coordinate):
            cells, bits = self._cells_of_people(first.vector), first.limit.bit_length()
            sums = {
                replace(first, coordinate=i): totals.summed(column(place), bits, dialect)
                for i, place in enumerate(cells.places)
            }
            integers |= self._by_key(cells.clipped(first), sums, keys)[1]
        exact = Exact(
            keys.height if self.by else 1,
            integers,
            {n: self._count_bins(n, keys) for n in needs if isinstance(n, Histogram | Norms)},
            totals.count_marginals(self.frame, marginals, self.lowering.tables.backend),
        )
        return Cells(keys, exact)

    @cached_property
    def listed_rows(self) -> Relation:
        return self.listed.admit(self.frame, self.frame.rows) if self.listed else self.frame.rows

    @property
    def _by(self) -> list[str]:
        return [self.frame.names[name] for name in self.by]

    def _input(self, need: RowTotal | Histogram, position: int) -> Sql:
        name = f"v{position}"
        return self.frame.key(name) if isinstance(need, Distinct) else self.frame.column(name)

    def _fetch(self, groups: Relation) -> pl.DataFrame:
        """Groups that will not be published are dropped in the engine, where that is known."""
        if self.listed:
            groups = self.listed.admit(self.frame, groups)
        expected = self.listed.keys.height if self.listed else 0
        return _as_keys(self.lowering.tables.backend.fetch(groups, expected), self.frame)

    def _by_key(
        self, rows: Relation, sums: Mapping[Total, Sequence[Sql]], keys: pl.DataFrame | None
    ) -> tuple[pl.DataFrame, dict[Total, Ints]]:
        limbs = {need: {fresh(): part for part in parts} for need, parts in sums.items()}
        aggregates = {name: part for parts in limbs.values() for name, part in parts.items()}
        found, by = self._fetch(rows.group(self._by, aggregates)), list(self.by)
        if keys is None:
            found = found.sort(by, nulls_last=True)
        elif by:
            found = run(join(keys.lazy(), found.lazy(), by, "left", in_order=True))
        integers = {
            need: totals.joined_limbs([found[name] for name in parts])
            for need, parts in limbs.items()
        }
        return found.select(by), integers

    def _cells_of_people(self, vector: PersonVector) -> totals.PersonCells:
        frame = replace(self.frame, rows=self.listed_rows).keyed([self.person])
        return totals.person_cells(frame.clustered(self.person), self.person, self._by, vector)

    def _count_bins(self, need: Histogram | Norms, keys: pl.DataFrame) -> BinCounts:
        count, backend = fresh(), self.lowering.tables.backend
        if isinstance(need, Norms):
            people = self._cells_of_people(need.vector).norm_bins(need.edges)
            (place,) = people.columns
            found = backend.fetch(people.group([place], {count: totals.ROWS}))
        else:
            place, rows = self._binned(need)
            size: Sql = totals.ROWS
            dialect = self.frame.dialect
            if weights := need.weights:
                each = totals.term(weights, self._input(weights, weights.input), dialect)
                size = totals.total(each, dialect)
            found = self._fetch(rows.group([*self._by, place], {count: size}))
            found = found.filter(pl.col(count) > 0)
        if isinstance(need, Norms) or not self.by:
            found = found.with_columns(group=pl.lit(0))
        else:
            numbered = keys.lazy().with_row_index("group")
            found = run(join(found.lazy(), numbered, list(self.by), "inner").sort("group"))
        return BinCounts(*(to_ints(found[name]) for name in ("group", place, count)))

    def _binned(self, need: Histogram) -> tuple[str, Relation]:
        value, place, dialect = fresh(), fresh(), self.frame.dialect
        rows = self.frame.rows.extend({value: cast(self._input(need, need.input), "DOUBLE")})
        if isinstance(need.bins, Grid):
            found = totals.snapped(column(value), need.bins, dialect)
        else:
            found = edges_below(value, need.bins, dialect, or_equal=True)
        return place, rows.filter(negated(is_null(column(value)))).extend({place: found})


# The keys that a query publishes, on the driver and in the engine.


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


def _listed_keys(lowering: Lowering, table: Table, key_types: Schema) -> Listed:
    """A large set is built in the engine from its factors, and never sent to it whole."""
    backend = lowering.tables.backend
    types = {f"k{i}": dtype for i, dtype in enumerate(key_types.values())}
    declared = _is_declared(table)
    if not declared and count_rows(table) <= _MOST_SENT:
        nothing = pl.DataFrame(schema={n: to_polars(t) for n, t in types.items()})
        keys = nothing if lowering.dry else public_keys(table, key_types)
        return Listed(keys, uploaded(keys, types, backend))
    built = replace(lowering, in_place=True).table(table, key_types)
    held = built.compute(
        [
            Field(key, converted(Column(name), built.types[name], dtype), dtype)
            for key, (name, dtype) in zip(types, key_types.items(), strict=True)
        ]
    ).distinct()
    if lowering.dry:
        return Listed(pl.DataFrame(schema=dict.fromkeys(types)), held)
    if declared:
        found = _as_keys(backend.fetch(held.rows), held)
        return Listed(found.sort(pl.all(), nulls_last=True), held)
    return Listed(public_keys(table, key_types), held)


def _as_keys(found: pl.DataFrame, frame: Frame) -> pl.DataFrame:
    """A result with the frame's key columns in their own names and types."""
    present = {name: c for name, c in frame.names.items() if c in found.columns}
    return found.with_columns(
        as_key(from_held(pl.col(c), frame.types[name]), frame.types[name]).alias(c)
        for name, c in present.items()
    ).rename({c: name for name, c in present.items()})


def _is_declared(table: Table) -> bool:
    """Declared keys are only ever a factor of the whole set."""
    if isinstance(table, Product):
        return _is_declared(table.left) or _is_declared(table.right)
    return isinstance(table, DeclaredKeys)
