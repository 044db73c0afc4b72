"""Building a plan step by step. Every front end builds through this."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import TypeAlias, TypeVar

import polars as pl

from reticent.core.errors import InvalidInputError, quoted, unknown_column
from reticent.core.exact import positive_int
from reticent.core.mechanisms.registry import REGISTRY, check_statistics
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Column, Expr, Literal, Value
from reticent.core.plan.statistics import Bounds, Clip, Statistic
from reticent.core.plan.tables import (
    Aggregate,
    Field,
    Filter,
    Keep,
    Order,
    Pinned,
    Product,
    Project,
    Public,
    Table,
    TruncateGroups,
    TruncateRows,
    people_of,
)
from reticent.core.plan.types import (
    BOOL,
    INT,
    STRING,
    DataType,
    Kind,
    Schema,
    to_constants,
    to_polars,
)
from reticent.core.plan.typing import resolve
from reticent.core.stability.contributions import Lineage
from reticent.core.stability.periods import dated_fields
from reticent.core.stability.queries import analyse
from reticent.core.stability.rules import Facts, describe, source_column
from reticent.io.engine_tables import engine_of, engine_table
from reticent.io.frames import public_frame

Named: TypeAlias = tuple[str, Expr]
Wanted: TypeAlias = tuple[Statistic, tuple[Expr, ...]]
"""A statistic, and its inputs."""
_Said = TypeVar("_Said")

# Plans are walked recursively, here and in engines.
_MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class Sorting:
    """The order that was asked for at an earlier step, in terms of that step's columns."""

    table: Table
    order: tuple[Order, ...]
    is_numbered: bool = False
    """Whether `order` is a column that numbers each person's rows."""


@dataclass(frozen=True)
class Frame:
    """A table in the making. Each step is checked as it is added."""

    table: Table
    catalog: Catalog
    steps: int = 0
    sorting: Sorting | None = None

    @cached_property
    def facts(self) -> Facts:
        return describe(self.table, self.catalog)

    @cached_property
    def schema(self) -> Schema:
        return self.facts.schema

    @property
    def identifier(self) -> str | None:
        return next(iter(self.facts.identifiers), None)

    def require_identifier(self, action: str) -> str:
        self.facts.by_person(action)
        return self.facts.identifiers[0]

    def then(self, table: Table) -> "Frame":
        if self.steps >= _MOST_STEPS:
            raise InvalidInputError(
                f"The query has more than {_MOST_STEPS} steps.\n"
                "Compute several columns or conditions in one call."
            )
        frame = Frame(table, self.catalog, self.steps + 1, self.sorting)
        _ = frame.facts
        return frame

    def fields(self, columns: Iterable[Named]) -> tuple[Field, ...]:
        fields = tuple(Field(name, *resolve(expr, self.schema)) for name, expr in columns)
        names = Counter(field.name for field in fields)
        if repeated := [name for name, times in names.items() if times > 1]:
            raise InvalidInputError(
                f"More than one column would be named {quoted(repeated)}.\nGive each its own name."
            )
        return fields

    def existing(self, names: Iterable[str]) -> list[str]:
        listed = list(names)
        for name in listed:
            if name not in self.schema:
                raise unknown_column(str(name), self.schema)
        return listed

    def filter(self, predicate: Expr) -> "Frame":
        resolved, dtype = resolve(predicate, self.schema)
        if dtype.kind not in (Kind.BOOL, Kind.NULL):
            raise InvalidInputError(
                f"A filter must be true or false for each row, but this one gives {dtype}.\n"
                "Compare it with something."
            )
        condition = resolved if dtype.kind is Kind.BOOL else Literal(False, BOOL)
        return self.then(Filter(self.table, condition))

    def select(self, columns: Iterable[Named]) -> "Frame":
        return self.then(Project(self.table, self.fields(columns)))

    def with_columns(self, columns: Iterable[Named]) -> "Frame":
        fields = {name: Field(name, Column(name), dtype) for name, dtype in self.schema.items()}
        fields |= {field.name: field for field in self.fields(columns)}
        return self.then(Project(self.table, tuple(fields.values())))

    def rename(self, names: Mapping[str, str]) -> "Frame":
        self.existing(names)
        if not all(isinstance(name, str) for name in names.values()):
            raise InvalidInputError(f"New column names must be text, not {list(names.values())}.")
        return self.select((names.get(name, name), Column(name)) for name in self.schema)

    def drop(self, names: Iterable[str]) -> "Frame":
        dropped = self.existing(names)
        return self.select((name, Column(name)) for name in self.schema if name not in dropped)

    def drop_rows(self, tests: Sequence[Expr]) -> "Frame":
        """Drop the rows that meet any of the tests, none of which is ever null."""
        return self.filter(Call("not", (Call("or", tuple(tests)),))) if tests else self

    def truncate_rows(self, limit: int, by: Iterable[Named], keep: Keep = "sample") -> "Frame":
        person, most = self.require_identifier("Truncation"), positive_int(limit, "The limit")
        return self.then(TruncateRows(self.table, person, self.fields(by), most, keep))

    def truncate_groups(self, limit: int, by: Iterable[Named], keep: Keep = "sample") -> "Frame":
        person, most = self.require_identifier("Truncation"), positive_int(limit, "The limit")
        if not (fields := self.fields(by)):
            raise InvalidInputError("Limiting a person's groups needs columns.\nName them in by=.")
        return self.then(TruncateGroups(self.table, person, fields, most, keep))

    def as_bounded_as(self, earlier: "Frame") -> "Frame":
        """For the same rows after a join that has lost their bound: a limit that drops none."""
        before, now = earlier.facts.stability, self.facts.stability
        if self.identifier and before and now and before.most_rows() < now.most_rows():
            return self.truncate_rows(int(before.most_rows()), [])
        return self

    def pinned(self) -> "Frame":
        return self.then(Pinned(self.table))

    def aggregate(
        self,
        by: Iterable[Named],
        statistics: Iterable[Wanted],
        keys: Table | None = None,
        clip: Clip | None = None,
    ) -> Aggregate:
        """End the plan. Statistics of equal expressions share one input."""
        inputs: dict[Field, int] = {}
        placed = []
        for statistic, exprs in statistics:
            kind, places = REGISTRY[statistic.kind], []
            for position, expr in enumerate(exprs):
                field = Field("", *resolve(expr, self.schema))
                if field.dtype.kind is Kind.BOOL and kind.numeric:
                    field = Field("", *resolve(Call("cast", (expr,), (INT,)), self.schema))
                    if not (position or statistic.bounds or statistic.candidates):
                        statistic = replace(statistic, bounds=(0.0, 1.0), auto_bounds=False)
                if kind.inputs:
                    places.append(inputs.setdefault(field, len(inputs)))
            placed.append(replace(statistic, inputs=tuple(places)))
        query = Aggregate(self.table, self.fields(by), tuple(inputs), tuple(placed), keys, clip)
        analyse(query, self.catalog)
        check_statistics(query)
        return query


def public_table(data: object) -> Frame:
    rows, schema = public_frame(data)
    origin = engine_table(data) if engine_of(data) else None
    same = origin is not None and dict(origin.schema) == dict(schema)
    return Frame(Public(tuple(schema.items()), rows, origin if same else None), {})


def private_table(name: str, catalog: Catalog) -> Frame:
    table = people_of(name, catalog[name])
    return Frame(table, catalog, steps=isinstance(table, Filter))


@dataclass(frozen=True)
class Hints:
    """All of it is public. Bounds and keys are by the name of a private table's own column."""

    bounds: Mapping[str, Bounds] = field(default_factory=dict)
    keys: Mapping[str, tuple[object, ...]] = field(default_factory=dict)
    public: Mapping[str, Frame] = field(default_factory=dict)
    max_rows: int | None = None
    """With an identifier: the most rows of a person to keep in each group, or in all."""
    max_groups: int | None = None
    """With an identifier: the most groups of a person to keep."""
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    scores: Mapping[str, tuple[float | None, ...]] = field(default_factory=dict)
    """These and the labels follow a column's keys."""
    exhaustive: Mapping[str, tuple[Value, ...]] = field(default_factory=dict)
    """For each column whose rows all have one of its keys, those keys as a plan's constants."""
    keys_in_python: bool = False
    """Whether queries that are not in SQL take the keys too."""


def by_lineage(said: Mapping[str, _Said], catalog: Catalog) -> dict[Lineage, _Said]:
    """What is declared of columns, for wherever a plan still holds them unchanged."""
    return {
        source_column(source, name, catalog): values
        for source in catalog
        for name, values in said.items()
        if name in catalog[source].schema
    }


def declared_keys(query: Aggregate, catalog: Catalog, hints: Hints) -> Table | None:
    """Every combination of the declared keys, if types imply those of the other columns."""
    declared, factors = by_lineage(hints.keys, catalog), []
    dated = [each.name for each in dated_fields(query.table, query.by, catalog)]
    for name, column in describe(query.table, catalog).derive(query.by).items():
        if column in declared:
            dtype = to_polars(STRING if column.dtype.is_text else column.dtype)
            values = pl.Series(declared[column], dtype=dtype, strict=False)
            factors.append(public_table(pl.DataFrame({name: values})).table)
        elif (
            column.dtype.kind is not Kind.BOOL and column.dtype.levels is None and name not in dated
        ):
            return None
    return reduce(Product, factors) if factors else None


def require_fitting(keys: Sequence[object], dtype: DataType) -> None:
    given = public_table({"keys": keys}).schema["keys"]
    if (
        given.kind not in (dtype.kind, Kind.NULL)
        and (given.kind, dtype.kind) != (Kind.INT, Kind.FLOAT)
        and not (given.is_text and dtype.is_text)
    ):
        raise InvalidInputError(
            f"These are of type {given}, but the column is {dtype}.\nWrite them as {dtype} values."
        )


def constants_of(keys: Sequence[object], dtype: DataType) -> tuple[Value, ...]:
    """Declared keys, which are known to fit their column, as a plan's constants."""
    column = pl.Series(keys, dtype=to_polars(STRING if dtype.is_text else dtype), strict=False)
    return tuple(to_constants(column))
