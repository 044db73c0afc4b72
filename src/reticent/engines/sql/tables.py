"""Table operations as steps of one SQL query."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from reticent.core.engine import Draw
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import columns_of
from reticent.core.plan.types import Schema
from reticent.engines.lowering import Pins, Wanted, also, read_by
from reticent.engines.polars.running import run
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.frames import Frame, as_declared, as_value, stored_column, uploaded
from reticent.engines.sql.people import reduced, summarize
from reticent.engines.sql.python_rows import applied
from reticent.engines.sql.relations import fresh, of_native
from reticent.engines.sql.trees import column, eq, same
from reticent.engines.sql.truncation import Chooser, ordered
from reticent.io.engine_tables import EngineTable, Private


@dataclass(frozen=True)
class Tables:
    """The private tables of one budget, and those pinned from them."""

    sources: Mapping[str, Private]
    backend: Backend
    draw: Draw
    computed: frozenset[EngineTable] = frozenset()
    """Those that are more than a scan. Moving a step inside one could make it fail on a row."""
    pinned: Pins[Frame] = field(default_factory=Pins)


@dataclass(frozen=True)
class Lowering:
    """Lowers the tables of one query. Only Python code and pinning run as they are reached."""

    tables: Tables
    dry: bool = False
    """Whether to run nothing, and to put empty tables in the place of what would be held."""
    in_place: bool = False
    """Whether to read a public table from the engine that it came from."""

    def table(self, table: plan.Table, wanted: Wanted) -> Frame:
        """A frame with every one of the `wanted` columns that the table has."""
        match table:
            case plan.Scan(name):
                return self._scan(self.tables.sources[name], wanted)
            case plan.Public(columns, rows, origin):
                if self.in_place and origin and self.tables.backend.shares(origin.host):
                    return self._scan(origin, wanted)
                return self._upload(rows, dict(columns))
            case plan.DeclaredKeys(source, fields):
                return self.compute(plan.Scan(source), fields).distinct()
            case plan.Unique(inner):
                return self.table(inner, None).distinct()
            case plan.Filter(inner, predicate):
                return self.table(inner, also(wanted, columns_of(predicate))).filter(predicate)
            case plan.Project(inner, fields):
                return self.compute(
                    inner, [f for f in fields if wanted is None or f.name in wanted]
                )
            case plan.Product(left, right):
                return self.table(left, wanted).join(self.table(right, wanted), [], "inner", ())
            case plan.Union(left, right):
                first = self.table(left, None)
                names = list(first.names)
                both = first.only(names).rows.union(self.table(right, None).only(names).rows)
                return replace(first, rows=both)
            case plan.TruncateRows() | plan.TruncateGroups():
                return self._truncate(table, wanted)
            case plan.Join():
                return self._join(table, wanted)
            case plan.PerPerson():
                return self._per_person(table, wanted)
            case plan.Apply():
                return applied(table, self.table(table.table, None), self.tables.backend, self.dry)
            case plan.Pinned():
                return self._pin(table)

    def compute(self, table: plan.Table, fields: Sequence[plan.Field]) -> Frame:
        return self.table(table, read_by(fields)).compute(fields)

    def chooser(self, frame: Frame, block: Iterable[str], limit: int) -> Chooser:
        salt = int(self.tables.draw(np.array([2**62]))[0])
        return Chooser(frame.dialect, salt, [frame.key(name) for name in block], limit)

    def _scan(self, source: Private, wanted: Wanted) -> Frame:
        backend = self.tables.backend
        types = {n: t for n, t in source.schema.items() if wanted is None or n in wanted}
        if not isinstance(source, EngineTable):
            held = source.frame({name: str(i) for i, name in enumerate(types)})
            return self._upload(run(held.clear() if self.dry else held), types)
        names = {name: fresh() for name in types}
        rows = of_native(source.native, [source.slots[name] for name in types])
        for slot in rows.columns if source in self.tables.computed else ():
            rows = rows.extend({slot: backend.dialect.opaque(column(slot))})
        rows = rows.select({names[name]: stored_column(source, name, backend) for name in types})
        stored = Frame(rows, names, {n: source.stored[n].dtype for n in types}, backend.dialect)
        return stored.compute([plan.Field(n, as_declared(source, n), t) for n, t in types.items()])

    def _upload(self, rows: pl.DataFrame, types: Schema) -> Frame:
        return uploaded(rows.clear() if self.dry else rows, types, self.tables.backend)

    def _pin(self, table: plan.Pinned) -> Frame:
        if self.dry:
            return self.table(table.table, None)

        def evaluate() -> Frame:
            frame = self.table(table.table, None)
            return replace(frame, rows=self.tables.backend.keep(frame.rows))

        return self.tables.pinned.rows(table, evaluate).renamed()

    def _truncate(self, step: plan.TruncateRows | plan.TruncateGroups, wanted: Wanted) -> Frame:
        orders = step.keep if isinstance(step.keep, tuple) else ()
        fields = [*step.by, *(order.field for order in orders)]
        inner = self.table(step.table, also(wanted, {step.identifier, *read_by(fields)}))
        needed = [n for n in inner.names if wanted is None or n in wanted or n == step.identifier]
        frame, extra = inner.with_keys(needed, fields)
        frame = frame.clustered(step.identifier)
        by, sorting = extra[: len(step.by)], extra[len(step.by) :]
        if isinstance(step, plan.TruncateGroups):
            chooser = self.chooser(frame, [step.identifier], step.limit)
            rows = chooser.groups(frame.rows, [frame.key(name) for name in by], str(step.keep))
            return replace(frame, rows=rows).only(needed)
        if step.keep in ("first", "last"):
            raise frame.dialect.refusal(
                f'keep="{step.keep}", which needs the rows in order,',
                'Its tables have no order. Use keep="sample" or dp.polars.SortBy.',
            )
        block = [step.identifier, *by]
        chooser = self.chooser(frame, block, step.limit)
        values = [frame.key(name) for name in frame.names if name not in block]
        if not orders:
            return replace(frame, rows=chooser.spaced_rows(frame.rows, values)).only(needed)
        order = [
            key
            for name, each in zip(sorting, orders, strict=True)
            for key in ordered(frame.key(name), each.descending, each.nulls_last)
        ]
        return replace(frame, rows=chooser.best_rows(frame.rows, values, order)).only(needed)

    def _cap(self, frame: Frame, block: Sequence[str], cap: plan.KeyCap) -> Frame:
        chooser = self.chooser(frame, block, cap.rows)
        if not cap.sample:
            return replace(frame, rows=chooser.small_blocks(frame.rows))
        values = [frame.key(name) for name in frame.names if name not in block]
        return replace(frame, rows=chooser.best_rows(frame.rows, values, []))

    def _join(self, join: plan.Join, wanted: Wanted) -> Frame:
        ours, theirs = zip(*join.on, strict=True)
        left = self.table(join.left, also(wanted, ours))
        right = self.table(join.right, also(wanted, theirs))
        if join.caps:
            left = self._cap(left, ours, join.caps[0])
            right = self._cap(right, theirs, join.caps[1])
        equal = same if join.nulls_equal else eq
        tests = [equal(left.key(mine), right.key(other)) for mine, other in join.on]
        return left.join(right, tests, join.how, theirs)

    def _per_person(self, step: plan.PerPerson, wanted: Wanted) -> Frame:
        summaries = [s for s in step.summaries if wanted is None or s.name in wanted]
        inputs = [replace(s.input, name=s.name) for s in summaries]
        frame = self.compute(step.table, [*step.by, *inputs]).keyed([f.name for f in step.by])
        results = {
            frame.names[s.name]: summarize(
                s, as_value(frame.column(s.name), s.input.dtype, frame.dialect), frame.dialect
            )
            for s in summaries
        }
        rows = reduced(frame.rows, [frame.names[f.name] for f in step.by], results)
        types = {**frame.types, **{s.name: s.dtype for s in summaries}}
        return Frame(rows, frame.names, types, frame.dialect)
