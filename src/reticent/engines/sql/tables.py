"""Table operations, truncation among them, as steps of one SQL query."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from sqlglot import exp

from reticent.core.engine import Draw
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Call, Column, columns_of
from reticent.core.plan.types import BOOL, DataType, Schema, to_polars
from reticent.engines.lowering import Pins, Wanted, also, read_by, tie_breakers
from reticent.engines.polars.python_rows import apply
from reticent.engines.polars.running import run
from reticent.engines.sql.backend import Backend, Batches
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.frames import (
    Frame,
    as_declared,
    as_value,
    from_held,
    stored_column,
    to_held,
    uploaded,
)
from reticent.engines.sql.relations import Relation, fresh, kept, of_native
from reticent.engines.sql.totals import ROWS, reduced, summarize
from reticent.engines.sql.trees import (
    Sql,
    add,
    case,
    column,
    eq,
    fn,
    is_null,
    le,
    lt,
    multiply,
    number,
    remainder,
    same,
    window,
)
from reticent.engines.sql.windows import with_windows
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
                usable = origin and origin not in self.tables.sources.values()
                if self.in_place and usable and self.tables.backend.shares(origin.host):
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
                return replace(first, rows=both, together=None)
            case plan.TruncateRows() | plan.TruncateGroups():
                return self._truncate(table, wanted)
            case plan.Join():
                return self._join(table, wanted)
            case plan.PerPerson():
                return self._per_person(table, wanted)
            case plan.Window():
                return self._window(table, wanted)
            case plan.Repeat(inner, name, labels):
                frame = self.table(inner, wanted)
                places = frame.dialect.array([*map(frame.dialect.integer, range(len(labels)))])
                return _unnested(frame, places, name, table.dtype)
            case plan.Explode():
                return self._explode(table, wanted)
            case plan.Apply():
                return _applied(table, self.table(table.table, None), self.tables.backend, self.dry)
            case plan.Pinned():
                return self._pin(table)

    def compute(self, table: plan.Table, fields: Sequence[plan.Field]) -> Frame:
        return self.table(table, read_by(fields)).compute(fields)

    def chooser(self, frame: Frame, block: Iterable[str], limit: int) -> "Chooser":
        salt = int(self.tables.draw(np.array([2**62]))[0])
        return Chooser(frame.dialect, salt, [frame.key(name) for name in block], limit)

    def _scan(self, source: Private, wanted: Wanted) -> Frame:
        backend = self.tables.backend
        wanted = also(wanted, source.required) if isinstance(source, EngineTable) else wanted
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
        frame = stored.compute([plan.Field(n, as_declared(source, n), t) for n, t in types.items()])
        for name, keys in source.required.items():
            test = Call("is_in", (Column(name),), (tuple(keys), types[name], types[name], BOOL))
            frame = frame.filter(test)
        return frame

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
            for key in _ordered(frame.key(name), each.descending, each.nulls_last)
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

    def _window(self, step: plan.Window, wanted: Wanted) -> Frame:
        columns = [each for each in step.columns if wanted is None or each.name in wanted]
        if not columns:
            return self.table(step.table, wanted)
        if step.order == "rows":
            raise self.tables.backend.dialect.refusal(
                "A step that needs the rows in order",
                "Its tables have no order. Call .sort(...) before the step, or give .over(...) "
                "an order_by=.",
            )
        fields = [*step.by, *(each.field for each in step.orders), *(c.input for c in columns)]
        breaks_ties = any(each.needs_places for each in columns)
        inner = self.table(step.table, None if breaks_ties else also(wanted, read_by(fields)))
        made = [each.name for each in columns]
        frame, keys = inner.with_keys(list(inner.names), fields, made)
        by, rest = keys[: len(step.by)], keys[len(step.by) :]
        order = [
            key
            for name, each in zip(rest, step.orders, strict=False)
            for key in _ordered(frame.key(name), each.descending, each.nulls_last)
        ]
        last = tie_breakers({name: inner.types[name] for name in inner.names})
        ties = [key for name in last for key in _ordered(frame.key(name), False, True)]
        inputs = list(zip(columns, rest[len(step.orders) :], strict=True))
        frame = with_windows(frame, [frame.key(name) for name in by], order, ties, inputs)
        return frame.only([*inner.names, *made])

    def _explode(self, step: plan.Explode, wanted: Wanted) -> Frame:
        inner = self.table(step.table, also(wanted, read_by([step.items])))
        frame, (name,) = inner.with_keys(list(inner.names), [step.items], [step.items.name])
        dialect, items = frame.dialect, frame.column(name)
        if step.limit is not None:
            most = number(min(step.limit, _MOST_KEPT))
            items = exp.ArraySlice(this=items, start=number(1), end=most)
        if step.or_null:
            has_any = lt(number(0), fn(dialect.functions.list_length, frame.column(name)))
            nothing = dialect.array([dialect.literal(None, step.dtype)])
            items = case((has_any, items), otherwise=nothing)
        frame = _unnested(frame, items, step.items.name, step.dtype)
        return frame.only([*inner.names, step.items.name])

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


def _unnested(frame: Frame, items: Sql, name: str, dtype: DataType) -> Frame:
    """A row for each item."""
    item = fresh()
    unnest = fn(frame.dialect.functions.unnest, items)
    rows = frame.rows.select({**kept(frame.names.values()), item: unnest})
    names, types = {**frame.names, name: item}, {**frame.types, name: dtype}
    return replace(frame, rows=rows, names=names, types=types)


# Truncation: choosing which rows to keep, by a hash of their own values and a fresh salt.
# For each salt, what a block keeps is a function of that block's rows. It does not depend on
# their order or on partitions, so a task that runs twice keeps the same rows both times.

# Keeping fewer rows is always safe, and this keeps a position times the limit from wrapping.
_MOST_KEPT = 2**30


@dataclass(frozen=True)
class Chooser:
    """`block` and `values` are keys: together they tell apart any two rows that differ."""

    dialect: Dialect
    salt: int
    block: Sequence[Sql]
    limit: int

    def spaced_rows(self, rows: Relation, values: Sequence[Sql]) -> Relation:
        """Keep evenly spaced rows of each block, in order of value, from a random start.

        Of positions 1..c, (position·limit + start) mod c is below the limit each time that
        the sum passes a multiple of c, which is `limit` times, or always if c <= limit. Each
        row has the same chance. One row more can change them all, so a block must be one
        person's.
        """
        position, size = fresh(), fresh()
        order = values or self.block
        counted = rows.extend(
            {
                position: self.dialect.position(self.block, order),
                # Sharing the order lets one pass compute both.
                size: window(ROWS, self.block, order, until="UNBOUNDED FOLLOWING"),
            }
        )
        start = remainder(self._hash(), column(size))
        place = remainder(add(multiply(column(position), self._limit), start), column(size))
        return counted.filter(lt(place, self._limit), rows.columns)

    def best_rows(self, rows: Relation, values: Sequence[Sql], order: Sequence[Sql]) -> Relation:
        """Keep the first rows of each block in `order`, and then by a priority of their own.

        Copies of a row are numbered, so each has its own priority. One row more takes a new
        number and leaves all others as they were, so it displaces at most one.
        """
        copy, rank = fresh(), fresh()
        same = [*self.block, *values]
        numbered = rows.extend({copy: self.dialect.position(same, same[:1])})
        ties = [self._hash(*values, column(copy)), *values, column(copy)]
        place = self.dialect.position(self.block, [*order, *ties])
        return numbered.extend({rank: place}).filter(le(column(rank), self._limit), rows.columns)

    def small_blocks(self, rows: Relation) -> Relation:
        """Keep the blocks that are within the limit."""
        size = fresh()
        counted = rows.extend({size: window(ROWS, self.block)})
        return counted.filter(le(column(size), self._limit), rows.columns)

    def groups(self, rows: Relation, by: Sequence[Sql], how: str) -> Relation:
        """Keep the rows of some groups of each block: its first, its last or a sample."""
        order = [self._hash(*by), *by]
        if how != "sample":
            order = [part for key in by for part in _ordered(key, how == "last", how != "last")]
        rank = fresh()
        ranked = rows.extend({rank: window(fn("DENSE_RANK"), self.block, order)})
        return ranked.filter(le(column(rank), self._limit), rows.columns)

    @property
    def _limit(self) -> Sql:
        return self.dialect.integer(min(self.limit, _MOST_KEPT))

    def _hash(self, *values: Sql) -> Sql:
        # Spark writes a number into its compiled code, and would compile it anew for each salt.
        return self.dialect.hash(self.dialect.text(f"{self.salt:x}"), *self.block, *values)


def _ordered(key: Sql, descending: bool, nulls_last: bool) -> list[Sql]:
    """Sort keys that no setting can turn around, nor move the nulls of."""
    return [
        exp.Ordered(this=is_null(key), desc=not nulls_last),
        exp.Ordered(this=key, desc=descending),
    ]


# Running a user's Python function where the rows are.


@dataclass(frozen=True)
class _Mapper:
    """All that an executor needs. Batches come and go in the types that SQL holds."""

    step: plan.Apply
    names: Mapping[str, str]
    types: Schema
    made: Schema
    """The result's columns, by the engine's names for them."""

    def __call__(self, batches: Batches) -> Batches:
        if self.step.identifier is None:
            yield from map(self._map, batches)
            return
        # A person's rows are next to each other, but may run on into the next batch.
        person = pl.col(self.names[self.step.identifier])
        open_ended: list[pl.DataFrame] = []
        for batch in (batch for batch in batches if batch.height):
            rows = pl.concat([*open_ended, batch])
            is_last = person.eq_missing(person.last())
            yield self._map(rows.filter(~is_last))
            open_ended = [rows.filter(is_last)]
        yield from map(self._map, open_ended)

    def _map(self, held: pl.DataFrame) -> pl.DataFrame:
        rows = held.with_columns(
            from_held(pl.col(column), self.types[name]).alias(column)
            for name, column in self.names.items()
        )
        return self.held(apply(self.step, rows, self.names))

    def held(self, columns: list[pl.Series]) -> pl.DataFrame:
        rows = pl.DataFrame(dict(zip(self.made, columns, strict=True)))
        return rows.select(to_held(pl.col(n), dtype).alias(n) for n, dtype in self.made.items())


def _applied(step: plan.Apply, frame: Frame, backend: Backend, dry: bool) -> Frame:
    """The result is held, so a function that is not repeatable is still run only once."""
    types = {name: frame.types[name] for name in step.kept} | dict(step.columns)
    names = {name: fresh() for name in types}
    made = {names[name]: dtype for name, dtype in types.items()}
    mapper = _Mapper(replace(step, table=plan.Scan("")), frame.names, dict(frame.types), made)
    empty = [pl.Series(name, dtype=to_polars(dtype)) for name, dtype in made.items()]
    if dry:
        backend.check_python(mapper)
        backend.bind(frame.rows)
        return uploaded(pl.DataFrame(empty), types, backend)
    together = None
    if step.identifier is not None:
        frame, together = frame.keyed([step.identifier]), frame.names[step.identifier]
    rows = backend.run_python(frame.rows, together, mapper, mapper.held(empty))
    return Frame(rows, names, types, frame.dialect)
