"""A relation whose columns have a plan's names and types, and how SQL holds those types."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl
from sqlglot import exp

from reticent.core.plan.expressions import RANGES, Call, Column, Expr, Literal
from reticent.core.plan.tables import Field, JoinKind
from reticent.core.plan.types import FLOAT, INT, STRING, DataType, Kind, Schema, to_polars
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import Site, lower
from reticent.engines.sql.expressions.numbers import binned
from reticent.engines.sql.relations import Relation, fresh, kept
from reticent.engines.sql.trees import NULL, Sql, add, between, case, cast, column, fn, word
from reticent.io.engine_tables import EngineTable, Stored

_AS_THEY_ARE = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING)


def to_held(values: pl.Expr, dtype: DataType) -> pl.Expr:
    if dtype.item is not None:
        if dtype.item.kind in _AS_THEY_ARE:
            return values
        return values.list.eval(to_held(pl.element(), dtype.item))
    if dtype.kind in (Kind.NULL, Kind.OTHER):
        return values.cast(pl.Boolean)
    return values if dtype.kind in _AS_THEY_ARE else values.to_physical().cast(pl.Int64)


def from_held(values: pl.Expr, dtype: DataType) -> pl.Expr:
    target = to_polars(dtype)
    if dtype.item is not None:
        if dtype.item.kind in _AS_THEY_ARE:
            return values
        return values.list.eval(from_held(pl.element(), dtype.item))
    if dtype.kind in (Kind.NULL, Kind.OTHER):
        return pl.repeat(None, values.len(), dtype=target)
    if dtype.kind is Kind.ENUM:
        return pl.lit(pl.Series(dtype.levels or (), dtype=target)).gather(values)
    return values.cast(target)


def cleaned(x: Sql, stored: Stored, backend: Backend) -> Sql:
    """A stored value in the type that holds it. What does not fit becomes null."""
    dialect, kind = backend.dialect, stored.dtype.kind
    if stored.item is not None:
        item = fresh("item")
        rule = cleaned(exp.to_identifier(item), stored.item, backend)
        return dialect.over_items(dialect.functions.transform, x, item, rule)
    if kind in (Kind.NULL, Kind.OTHER):
        return dialect.literal(None, stored.dtype)
    value = backend.read(x, stored)
    if stored.form == "digits":
        # Equal numbers give equal text whatever their scale.
        whole = fn("REGEXP_REPLACE", value, word("[.]0*$"), word(""))
        trimmed = fn("REGEXP_REPLACE", whole, word("0+$"), word(""))
        return case((fn("CONTAINS", whole, word(".")), trimmed), otherwise=whole)
    if kind is Kind.FLOAT:
        return dialect.shielded(value)
    if kind in (Kind.DATE, Kind.DATETIME):
        return case((between(value, *map(dialect.integer, RANGES[kind])), value))
    return value


def as_declared(table: EngineTable, name: str) -> Expr:
    """From a cleaned column to its declared type, with its codes replaced."""
    dtype = table.schema[name]
    value = converted(Column(name), table.stored[name].dtype, dtype)
    if not (codes := table.recoded.get(name)):
        return value
    spelling = value
    if dtype == STRING:
        stripped = Call("strip", (value,), (None, True, True, STRING, STRING))
        spelling = Call("lowercase", (stripped,), (STRING, STRING))
    options = tuple(codes), dtype, tuple(codes.values()), dtype, dtype, dtype
    return Call("lookup", (spelling, value), options)


def converted(value: Expr, found: DataType, wanted: DataType) -> Expr:
    if found.kind is Kind.NULL:
        return Literal(None, wanted)
    if found == wanted or found.kind is wanted.kind is Kind.INT:
        return value
    return Call("cast", (value,), (wanted, found, wanted))


def as_key(x: Sql, dtype: DataType, dialect: Dialect) -> Sql:
    """Give values that share a group the same bits, and so the same hash."""
    if dtype.kind is Kind.FLOAT:
        nan = dialect.real(math.nan)
        return case((fn("ISNAN", x), nan), otherwise=add(x, dialect.real(0.0)))
    if dtype.item is not None:
        return dialect.comparable(cast(fn("TO_JSON", x), dialect.text_type), STRING)
    return dialect.comparable(x, dtype)


def as_value(x: Sql, dtype: DataType, dialect: Dialect) -> Sql:
    """Make NaN missing."""
    if dtype.kind is Kind.FLOAT:
        return case((fn("ISNAN", x), NULL), otherwise=x)
    return dialect.comparable(x, dtype)


def edges_below(name: str, edges: tuple[float, ...], dialect: Dialect, or_equal: bool) -> Sql:
    """How many of the ascending edges are below a float column, or equal to it if so asked.

    This runs after the charge, so it does not go through the dialect's table, which may refuse.
    """
    options = edges, FLOAT, not or_equal, None, FLOAT, INT
    return binned(Site(Call("bin", (Column(name),), options), [column(name)], dialect))


def stored_column(table: EngineTable, name: str, backend: Backend) -> Sql:
    return cleaned(column(table.slots[name]), table.stored[name], backend)


# An optimiser writes a column's formula out wherever a later step mentions it. Over many steps
# that grows exponentially, so a formula that would pass this many nodes is hidden from it.
_MOST_NODES = 2000


@dataclass(frozen=True, repr=False)
class Frame:
    rows: Relation
    names: Mapping[str, str]
    types: Schema
    dialect: Dialect
    sizes: Mapping[str, int] = field(default_factory=dict)
    """How large each computed column of the relation would be, written out in full."""
    together: str | None = None
    """A column of the relation whose equal values are known to be on one machine."""

    def column(self, name: str) -> Sql:
        return column(self.names[name])

    def key(self, name: str) -> Sql:
        return as_key(self.column(name), self.types[name], self.dialect)

    def filter(self, predicate: Expr) -> "Frame":
        return replace(self, rows=self.rows.filter(lower(predicate, self.names, self.dialect)))

    def compute(self, fields: Sequence[Field]) -> "Frame":
        names = {f.name: fresh() for f in fields}
        trees = {names[f.name]: lower(f.expr, self.names, self.dialect) for f in fields}
        rows, sizes = self.rows.select(trees), {n: self._size(x) for n, x in trees.items()}
        for name in [name for name, size in sizes.items() if size > _MOST_NODES]:
            rows, sizes[name] = rows.extend({name: self.dialect.opaque(column(name))}), 1
        copies = (n for n, x in trees.items() if self.together and x == column(self.together))
        types = {f.name: f.dtype for f in fields}
        return Frame(rows, names, types, self.dialect, sizes, next(copies, None))

    def clustered(self, name: str) -> "Frame":
        """Bring each person's rows together once, for all the steps that follow."""
        if (held := self.names[name]) == self.together:
            return self
        return replace(self, rows=self.rows.hinted(self.dialect.clustering(held)), together=held)

    def with_keys(
        self, names: Sequence[str], keys: Sequence[Field], taken: Sequence[str] = ()
    ) -> tuple["Frame", list[str]]:
        """Some columns and some computed keys, and the name that each key is under."""
        found: dict[Expr, Field] = {Column(n): Field(n, Column(n), self.types[n]) for n in names}
        prefix = "#" * (1 + max(map(len, [*names, *taken]), default=0))
        for key in keys:
            found.setdefault(key.expr, replace(key, name=f"{prefix}{len(found)}"))
        return self.compute(list(found.values())), [found[key.expr].name for key in keys]

    def only(self, names: Iterable[str]) -> "Frame":
        chosen = {name: self.names[name] for name in names}
        return replace(self, rows=self.rows.select(kept(chosen.values())), names=chosen)

    def renamed(self) -> "Frame":
        """The same rows under new names, so that they can be joined with themselves."""
        return self.compute([Field(n, Column(n), self.types[n]) for n in self.names])

    def keyed(self, names: Iterable[str]) -> "Frame":
        """With these columns ready to be grouped by."""
        return replace(self, rows=self.rows.extend({self.names[n]: self.key(n) for n in names}))

    def distinct(self) -> "Frame":
        return replace(self, rows=self.keyed(self.names).rows.group([*self.names.values()], {}))

    def join(
        self, other: "Frame", tests: Sequence[Sql], how: JoinKind, dropped: Collection[str]
    ) -> "Frame":
        """With the other's columns that are not `dropped`, unless it only tests for a match."""
        added = [] if how in ("semi", "anti") else [n for n in other.names if n not in dropped]
        names = {**self.names, **{name: other.names[name] for name in added}}
        types = {**self.types, **{name: other.types[name] for name in added}}
        rows = self.rows.join(other.rows, tests, how).select(kept(names.values()))
        return Frame(rows, names, types, self.dialect, {**self.sizes, **other.sizes})

    def _size(self, tree: Sql) -> int:
        return sum(
            self.sizes.get(node.name, 1) if isinstance(node, exp.Column) else 1
            for node in tree.walk()
        )


def uploaded(rows: pl.DataFrame, types: Schema, backend: Backend) -> Frame:
    """A Polars frame in the engine. Its columns follow `types` by position."""
    names, dialect = {name: fresh() for name in types}, backend.dialect
    held = [to_held(pl.nth(i), t).alias(names[n]) for i, (n, t) in enumerate(types.items())]
    relation = backend.upload(rows.select(held or pl.repeat(True, rows.height).alias(fresh())))
    floats = [names[name] for name, dtype in types.items() if dtype.kind is Kind.FLOAT]
    guarded = relation.extend({name: dialect.shielded(column(name)) for name in floats})
    return Frame(guarded, names, types, dialect)
