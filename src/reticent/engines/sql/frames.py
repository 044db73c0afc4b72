"""A relation whose columns have a plan's names and types."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl
from sqlglot import exp

from reticent.base.types import Kind, Schema
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import lower
from reticent.engines.sql.physical import to_held
from reticent.engines.sql.relations import Relation, fresh, kept
from reticent.engines.sql.trees import Sql, column
from reticent.engines.sql.values import as_key
from reticent.plan.expressions import Column, Expr
from reticent.plan.tables import Field, JoinKind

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
        if (held := self.names[name]) == self.together:
            return self
        return replace(self, rows=self.rows.clustered(held, self.dialect), together=held)

    def with_keys(self, names: Sequence[str], keys: Sequence[Field]) -> tuple["Frame", list[str]]:
        """Some columns and some computed keys, and the name that each key is under."""
        found: dict[Expr, Field] = {Column(n): Field(n, Column(n), self.types[n]) for n in names}
        prefix = "#" * (1 + max(map(len, names), default=0))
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
