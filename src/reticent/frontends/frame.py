"""Building a plan step by step. Every front end builds through this."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

from reticent.analysis.aggregates import analyse
from reticent.analysis.expression_types import resolve
from reticent.analysis.tables import Catalog, Facts, describe
from reticent.base.errors import InvalidInputError, quoted, unknown_column
from reticent.base.statistics import Stat, Statistic
from reticent.base.types import BOOL, INT, Kind, Schema
from reticent.plan.expressions import Call, Column, Expr, Literal
from reticent.plan.tables import Aggregate, Field, Filter, Project, Public, Table
from reticent.sources.frames import public_frame

Named: TypeAlias = tuple[str, Expr]

# Plans are walked recursively, here and in engines.
_MOST_STEPS = 200


@dataclass(frozen=True)
class Frame:
    """A table in the making. Each step is checked as it is added."""

    table: Table
    catalog: Catalog
    steps: int = 0

    @cached_property
    def facts(self) -> Facts:
        return describe(self.table, self.catalog)

    @cached_property
    def schema(self) -> Schema:
        return self.facts.schema

    def then(self, table: Table) -> "Frame":
        if self.steps >= _MOST_STEPS:
            raise InvalidInputError(
                f"The query has more than {_MOST_STEPS} steps.\n"
                "Compute several columns or conditions in one call."
            )
        frame = Frame(table, self.catalog, self.steps + 1)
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

    def aggregate(
        self,
        by: Iterable[Named],
        statistics: Iterable[tuple[Statistic, Expr | None]],
        keys: Table | None = None,
    ) -> Aggregate:
        """End the plan. Statistics of equal expressions share one input."""
        inputs: dict[Field, int] = {}
        placed = []
        for statistic, expr in statistics:
            if expr is not None:
                field = Field("", *resolve(expr, self.schema))
                if field.dtype.kind is Kind.BOOL and statistic.kind.needs_numbers:
                    field = Field("", *resolve(Call("cast", (expr,), (INT,)), self.schema))
                    if not (statistic.bounds or statistic.candidates):
                        statistic = replace(statistic, bounds=(0.0, 1.0))
                if statistic.kind is not Stat.LEN:
                    statistic = replace(statistic, input=inputs.setdefault(field, len(inputs)))
            placed.append(statistic)
        query = Aggregate(self.table, self.fields(by), tuple(inputs), tuple(placed), keys)
        analyse(query, self.catalog)
        return query


def public_table(data: object) -> Frame:
    rows, schema = public_frame(data)
    return Frame(Public(tuple(schema.items()), rows), {})
