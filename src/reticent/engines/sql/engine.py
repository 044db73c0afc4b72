"""Aggregates on Spark and DuckDB. Only totals by key leave the engine."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from reticent.core.engine import Cells, Draw, Read
from reticent.core.errors import DataError, InvalidInputError, ReticentError
from reticent.core.exact import Ints
from reticent.core.plan.expressions import Column, too_complex
from reticent.core.plan.tables import Aggregate, DeclaredKeys, Field, Product, Public, Table
from reticent.core.plan.types import INT, Schema, to_polars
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
    Rows,
    RowTotal,
    Total,
)
from reticent.engines.lowering import IsSeeded, Pins
from reticent.engines.polars.keys import as_key, consecutive
from reticent.engines.polars.public import count_rows
from reticent.engines.polars.public import keys as public_keys
from reticent.engines.polars.running import join, run
from reticent.engines.polars.totals import to_ints
from reticent.engines.sql import totals
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.clipping import PersonCells, person_cells
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.frames import Frame, as_value, converted, edges_below, from_held, uploaded
from reticent.engines.sql.relations import Relation, fresh, kept, of_native
from reticent.engines.sql.tables import Lowering, Tables
from reticent.engines.sql.trees import (
    Sql,
    add,
    between,
    case,
    cast,
    column,
    eq,
    is_null,
    multiply,
    negated,
    same,
)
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
    _counted: list[PersonCells] = field(default_factory=list, init=False)
    """Those whose norms have been counted, until they are clipped."""

    def within(self, keys: pl.DataFrame) -> "SqlReading":
        return replace(self, listed=_sent(keys, self.by, self.lowering.tables.backend))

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
        if clips := [need for need in needs if isinstance(need, Clipped) and not need.coordinate]:
            integers |= self._clipped(clips, keys)
        histograms = self._count_bins([n for n in needs if isinstance(n, Histogram)], keys)
        exact = Exact(
            keys.height if self.by else 1,
            integers,
            histograms | self._count_norms([n for n in needs if isinstance(n, Norms)]),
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

    def _cells_of_people(self, needs: Sequence[Clipped | Norms]) -> PersonCells:
        frame = replace(self.frame, rows=self.listed_rows).keyed([self.person])
        vectors = (need.vector for need in needs)
        return person_cells(frame.clustered(self.person), self.person, self._by, vectors)

    def _clipped(self, clips: Sequence[Clipped], keys: pl.DataFrame) -> dict[Total, Ints]:
        groups = keys.height if self.listed else None if self.by else 1

        def add_up(cells: PersonCells) -> dict[Total, Ints]:
            rows, cut = cells.clipped(clips, groups)
            sums: dict[Total, list[Sql]] = {
                need: totals.summed(x, need.limit.bit_length(), cells.dialect)
                for need, x in cut.items()
            }
            return self._by_key(rows, sums, keys)[1]

        try:
            for cells in self._counted:
                if all(clip.vector in cells.places for clip in clips):
                    # Held cells are lost with an executor, and the rows are then read again.
                    with suppress(*[DataError] * cells.is_held):
                        return add_up(cells)
        finally:
            self._let_go()
        return add_up(self._cells_of_people(clips))

    def _let_go(self) -> None:
        while self._counted:
            if (cells := self._counted.pop()).is_held:
                self.lowering.tables.backend.let_go(cells.rows)

    def _count_norms(self, needs: Sequence[Norms]) -> dict[Histogram | Norms, BinCounts]:
        if not needs:
            return {}
        self._let_go()
        cells, backend = self._cells_of_people(needs), self.lowering.tables.backend
        if backend.spills:
            cells = replace(cells, rows=backend.keep(cells.rows), is_held=True)
        rows = _stacked(*cells.norm_bins(needs), [], cells.dialect)
        found = backend.fetch(rows.group(rows.columns, {fresh(): totals.ROWS}))
        counts = _unstacked(found.select(pl.repeat(0, pl.len()), pl.all()), needs)
        self._counted.append(replace(cells, seen={need: counts[need] for need in needs}))
        return counts

    def _count_bins(
        self, needs: Sequence[Histogram], keys: pl.DataFrame
    ) -> dict[Histogram | Norms, BinCounts]:
        """Those with the same weights share a reading."""
        dialect = self.frame.dialect
        counts: dict[Histogram | Norms, BinCounts] = {}
        for weights in dict.fromkeys(need.weights for need in needs):
            some = [need for need in needs if need.weights == weights]
            values = {fresh(): cast(self._input(need, need.input), "DOUBLE") for need in some}
            bins = [_bin(name, need, dialect) for name, need in zip(values, some, strict=True)]
            size: Sql = totals.ROWS
            others, count = self._by, fresh()
            if weights:
                others = [*others, weight := self.frame.names[f"v{weights.input}"]]
                size = totals.total(totals.term(weights, column(weight), dialect), dialect)
            rows = _stacked(self.frame.rows.extend(values), bins, others, dialect)
            place = rows.columns[-1]
            found = self._fetch(rows.group([*self._by, place], {count: size}))
            found = found.filter(pl.col(count) > 0)
            if self.by:
                numbered = keys.lazy().with_row_index("group")
                found = run(join(found.lazy(), numbered, list(self.by), "inner").sort("group"))
            else:
                found = found.with_columns(group=pl.lit(0))
            counts |= _unstacked(found.select("group", place, count), some)
        return counts


# Several histograms from one reading. Of n, bin b of the i-th is numbered b·n + i.


def _bin(value: str, need: Histogram, dialect: Dialect) -> Sql:
    """Null for a missing value."""
    if not isinstance(need.bins, Grid):
        return edges_below(value, need.bins, dialect, or_equal=True)
    x = column(value)
    return case((negated(is_null(x)), totals.snapped(x, need.bins, dialect)))


def _stacked(
    rows: Relation, bins: Sequence[Sql], others: Sequence[str], dialect: Dialect
) -> Relation:
    """A row for each of a row's bins, with the other columns and then the bin's number."""
    place, number = fresh(), bins[0]
    if len(bins) > 1:
        size = dialect.integer(len(bins))
        numbers = {fresh(): add(multiply(x, size), dialect.integer(i)) for i, x in enumerate(bins)}
        rows, number = rows.extend(numbers), dialect.unnested([*map(column, numbers)])
    return rows.select({**kept(others), place: number})


def _unstacked(
    found: pl.DataFrame, needs: Sequence[Histogram | Norms]
) -> dict[Histogram | Norms, BinCounts]:
    """From the columns group, number and count. Missing values have no number."""
    group, number, count = map(to_ints, found.drop_nulls())
    bins, which = np.divmod(number, len(needs))
    return {
        need: BinCounts(group[which == i], bins[which == i], count[which == i])
        for i, need in enumerate(needs)
    }


# The keys that a query publishes, on the driver and in the engine.


@dataclass(frozen=True, repr=False)
class Listed:
    keys: pl.DataFrame
    """Distinct and sorted, in the columns k0, k1, ..."""
    held: Frame | range
    """The same keys in the engine, or else the integers that they are."""

    def admit(self, frame: Frame, rows: Relation) -> Relation:
        """Those of `rows` with one of the keys. It has the frame's key columns."""
        if isinstance(self.held, range):
            ends = map(frame.dialect.integer, (self.held[0], self.held[-1]))
            return rows.filter(between(frame.key("k0"), *ends))
        tests = [
            (same if self.keys[name].has_nulls() else eq)(frame.key(name), self.held.key(name))
            for name in self.held.names
        ]
        return rows.join(self.held.rows, tests).filter(None, rows.columns)


def _sent(keys: pl.DataFrame, types: Schema, backend: Backend, dry: bool = False) -> Listed:
    """Integers that rise by 1 need no table and no join."""
    span = consecutive(keys) if [*types.values()] == [INT] else None
    return Listed(keys, span or uploaded(keys.clear() if dry else keys, types, backend))


def _listed_keys(lowering: Lowering, table: Table, key_types: Schema) -> Listed:
    """A large set is built in the engine from its factors, and never sent to it whole."""
    backend = lowering.tables.backend
    types = {f"k{i}": dtype for i, dtype in enumerate(key_types.values())}
    declared = _is_declared(table)
    if not declared and count_rows(table) <= _MOST_SENT:
        nothing = pl.DataFrame(schema={n: to_polars(t) for n, t in types.items()})
        if lowering.dry and [*types.values()] != [INT]:
            return _sent(nothing, types, backend)
        return _sent(public_keys(table, key_types), types, backend, lowering.dry)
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
