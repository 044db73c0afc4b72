"""A query in the making: a chain of named steps over tables that the engine holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from sqlglot import exp

from reticent.core.plan.tables import JoinKind
from reticent.engines.sql.trees import TRUE, Sql, all_of, column

_serial: Iterator[int] = count()


def fresh(prefix: str = "c") -> str:
    """A name that nothing else in a query has, so that no column needs its table's name."""
    return f"{prefix}{next(_serial)}"


@dataclass(frozen=True, repr=False)
class Relation:
    name: str
    columns: tuple[str, ...]
    steps: Mapping[str, Sql] = field(default_factory=dict)
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """The engine's own tables that the steps read, by name."""

    def select(
        self, columns: Mapping[str, Sql], *, where: Sql | None = None, by: Sequence[Sql] = ()
    ) -> "Relation":
        """With no columns there is a filler, which keeps the number of rows."""
        columns = columns or {fresh(): TRUE}
        query = exp.Select(
            expressions=[_named(x, name) for name, x in columns.items()],
            from_=exp.From(this=exp.table_(self.name)),
            where=None if where is None else exp.Where(this=where),
            group=exp.Group(expressions=list(by)) if by else None,
        )
        return self._then(query, columns)

    def extend(self, columns: Mapping[str, Sql]) -> "Relation":
        return self.select({**kept(self.columns), **columns}) if columns else self

    def hinted(self, hint: exp.Hint | None) -> "Relation":
        if hint is None:
            return self
        query = self._whole()
        query.set("hint", hint)
        return self._then(query, self.columns)

    def once(self) -> "Relation":
        """The same rows, computed once however often they are read, if a dialect `materializes`."""
        return self._then(exp.CTE(this=self._whole(), materialized=True), self.columns)

    def filter(self, test: Sql | None, keep: Iterable[str] | None = None) -> "Relation":
        return self.select(kept(self.columns if keep is None else keep), where=test)

    def group(self, by: Sequence[str], totals: Mapping[str, Sql]) -> "Relation":
        return self.select({**kept(by), **totals}, by=[column(name) for name in by])

    def join(
        self,
        other: "Relation",
        tests: Sequence[Sql],
        how: JoinKind = "inner",
        hint: exp.Hint | None = None,
    ) -> "Relation":
        columns = self.columns + (() if how in ("semi", "anti") else other.columns)
        join = exp.Join(
            this=exp.table_(other.name),
            on=all_of(*tests),
            side=None if how == "inner" else "LEFT",
            kind=None if how == "left" else how.upper(),
        )
        query = exp.Select(
            expressions=list(kept(columns).values()),
            from_=exp.From(this=exp.table_(self.name)),
            joins=[join],
            hint=hint,
        )
        return self._with(other)._then(query, columns)

    def union(self, other: "Relation") -> "Relation":
        """The rows of both, whose columns match by position."""
        both = exp.Union(this=self._whole(), expression=other._whole(), distinct=False)
        return self._with(other)._then(both, self.columns)

    def statement(self) -> Sql:
        query = self._whole()
        steps = [
            exp.CTE(
                **(step.args if isinstance(step, exp.CTE) else {"this": step}),
                alias=exp.TableAlias(this=exp.to_identifier(name)),
            )
            for name, step in self.steps.items()
        ]
        if steps:
            query.set("with_", exp.With(expressions=steps))
        return query

    def _whole(self) -> exp.Select:
        columns = list(kept(self.columns).values())
        return exp.Select(expressions=columns, from_=exp.From(this=exp.table_(self.name)))

    def _with(self, other: "Relation") -> "Relation":
        steps, inputs = {**self.steps, **other.steps}, {**self.inputs, **other.inputs}
        return replace(self, steps=steps, inputs=inputs)

    def _then(self, query: Sql, columns: Iterable[str]) -> "Relation":
        name = fresh("reticent_step_")
        return Relation(name, tuple(columns), {**self.steps, name: query}, self.inputs)


def _named(x: Sql, name: str) -> Sql:
    """Under a needless alias, Spark carries a window's keys twice through its sort."""
    if isinstance(x, exp.Column) and x.name == name:
        return x
    return exp.Alias(this=x, alias=exp.to_identifier(name))


def of_native(native: Any, columns: Iterable[str]) -> Relation:
    """A table that the engine holds, which has these columns."""
    name = fresh("reticent_table_")
    return Relation(name, tuple(columns), inputs={name: native})


def kept(names: Iterable[str]) -> dict[str, Sql]:
    return {name: column(name) for name in names}
