"""The steps of a query that act on its rows, in the style of a Polars lazy frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar

import polars as pl

from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.exact import listed
from reticent.core.plan.expressions import Call, Column
from reticent.core.plan.statistics import Clip
from reticent.core.plan.tables import JoinKind
from reticent.core.stability.rules import Facts
from reticent.frontends.context.arguments import (
    PrivateExpr,
    SortBy,
    flatten,
    to_columns,
    to_keep,
    to_names,
)
from reticent.frontends.frame import Frame, Named, public_table
from reticent.frontends.steps import join, per_person


class RowSteps(ABC):
    _curator: Curator
    _clip: Clip | None

    @property
    @abstractmethod
    def _rows(self) -> Frame: ...

    @abstractmethod
    def _on(self, frame: Frame) -> Self: ...

    @abstractmethod
    def _with_statistics(self, by: list[Named], items: list[Any]) -> Self: ...

    def filter(self, *predicates: Any, **equal_to: Any) -> Self:
        """Keep the rows for which every predicate is true."""
        tests = [*flatten(predicates, {}), *(pl.col(k) == v for k, v in equal_to.items())]
        frame = self._rows
        for _, predicate in to_columns(tests, frame.schema):
            frame = frame.filter(predicate)
        return self._on(frame)

    def select(self, *exprs: Any, **named: Any) -> Self:
        """Compute statistics of the whole table, or else choose and compute columns."""
        items = flatten(exprs, named)
        if any(isinstance(item, PrivateExpr) for item in items):
            return self._with_statistics([], items)
        return self._on(self._rows.select(to_columns(items, self._rows.schema)))

    def with_columns(self, *exprs: Any, **named: Any) -> Self:
        """Add or overwrite columns."""
        columns = to_columns(flatten(exprs, named), self._rows.schema)
        return self._on(self._rows.with_columns(columns))

    def rename(self, mapping: Mapping[str, str] | Callable[[str], str]) -> Self:
        """Rename columns, from old name to new."""
        if callable(mapping):
            mapping = {name: mapping(name) for name in self._rows.schema}
        if not isinstance(mapping, Mapping):
            raise InvalidInputError('rename takes a dict, such as {"old": "new"}.')
        return self._on(self._rows.rename(mapping))

    def drop(self, *columns: Any) -> Self:
        """Remove columns."""
        return self._on(self._rows.drop(to_names(flatten(columns, {}), self._rows.schema)))

    def drop_nulls(self, subset: Any = None) -> Self:
        """Remove the rows with a null in any of the columns, or in any of `subset`."""
        schema = self._rows.schema
        readable = [name for name, dtype in schema.items() if dtype.kind != "other"]
        names = readable if subset is None else to_names(flatten([subset], {}), schema)
        return self._on(self._rows.drop_rows([Call("is_null", (Column(n),)) for n in names]))

    def truncate_per_group(self, k: int, by: Any = None, keep: str | SortBy = "sample") -> Self:
        """Keep at most `k` rows of each person in each group of `by`, or in all."""
        columns = [] if by is None else to_columns(flatten([by], {}), self._rows.schema)
        return self._on(self._rows.truncate_rows(k, columns, to_keep(keep, self._rows)))

    def truncate_num_groups(self, k: int, by: Any, keep: str = "sample") -> Self:
        """Keep each person's rows in at most `k` groups of `by`."""
        columns = to_columns(flatten([by], {}), self._rows.schema)
        return self._on(self._rows.truncate_groups(k, columns, to_keep(keep, None)))

    def join(
        self,
        other: object,
        on: Any = None,
        how: JoinKind = "inner",
        *,
        left_on: Any = None,
        right_on: Any = None,
        suffix: str = "_right",
        nulls_equal: bool = False,
        truncation: tuple[object, object] = (None, None),
    ) -> Self:
        """Join a public frame, or another query of this context, whose budget is not used."""
        if isinstance(other, RowSteps):
            if other._curator is not self._curator or other._clip:
                raise InvalidInputError(
                    "Only a query of the same context, with no clip_per_person, can be joined.\n"
                    "Open both tables in one context, as a dict, and clip after the join."
                )
            right = other._rows
        else:
            right = public_table(other)
        ours, theirs = (
            [] if names is None else to_names(flatten([names], {}), frame.schema)
            for frame, side in ((self._rows, left_on), (right, right_on))
            for names in [on if side is None else side]
        )
        if len(ours) != len(theirs) or len(listed(truncation)) != 2:
            raise InvalidInputError(
                "A join needs as many columns on each side, and a truncation for each or none.\n"
                "Pass on=, or both left_on= and right_on=; and truncation=(left, right)."
            )
        pairs = list(zip(ours, theirs, strict=True))
        return self._on(
            join(
                self._rows,
                right,
                pairs,
                how,
                nulls_equal=nulls_equal,
                suffixes=("", suffix),
                truncation=(truncation[0], truncation[1]),
            )
        )

    def group_by(self, *by: Any, **named: Any) -> "GroupBy[Self]":
        """Group by columns or expressions. Follow it with `agg`."""
        keys = to_columns(flatten(by, named), self._rows.schema)
        self._rows.fields(keys)
        return GroupBy(self, keys)


Q = TypeVar("Q", bound=RowSteps)


@dataclass(frozen=True, eq=False, repr=False)
class GroupBy(Generic[Q]):
    _query: Q
    _by: list[Named]

    def agg(self, *statistics: Any, **named: Any) -> Q:
        """Compute statistics of each group or, by the identifier, ordinary aggregates."""
        items, frame = flatten(statistics, named), self._query._rows
        keys = Facts(frame.facts.derive(frame.fields(self._by)), frame.facts.stability)
        if not keys.identifiers or any(isinstance(item, PrivateExpr) for item in items):
            return self._query._with_statistics(self._by, items)
        columns = to_columns(items, frame.schema, aggregates=True)
        return self._query._on(per_person(frame, self._by, columns))
