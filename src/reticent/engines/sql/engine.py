"""Aggregates on Spark and DuckDB."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from reticent.core.engine import Cells, Draw, Read
from reticent.core.errors import DataError, InvalidInputError, ReticentError
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import too_complex
from reticent.core.plan.tables import Aggregate, Field, Public, Step, Table
from reticent.core.plan.types import Schema
from reticent.engines.lowering import IsSeeded, Pins
from reticent.engines.polars.public import count_rows
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.frames import as_value, converted
from reticent.engines.sql.keys import listed_keys
from reticent.engines.sql.reading import SqlReading
from reticent.engines.sql.relations import of_native
from reticent.engines.sql.tables import Lowering, Tables
from reticent.engines.trials import try_out
from reticent.io.engine_tables import EngineTable, Private
from reticent.io.source import reading


class SqlEngine:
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

    def try_out(self, plan: Step, catalog: Catalog) -> None:
        try_out(self, catalog, plan)

    def count_rows(self, public: Table) -> int:
        return count_rows(public)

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

    def read(self, query: Aggregate, key_types: Schema, person: int | None) -> SqlReading:
        return self._read(Lowering(self._tables), query, key_types, person)

    def export(self, result: pl.DataFrame) -> Any:
        return self._backend.export(result)

    def _read(
        self, lowering: Lowering, query: Aggregate, key_types: Schema, person: int | None
    ) -> SqlReading:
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
        keys = None if query.keys is None else listed_keys(lowering, query.keys, key_types)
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
