"""The steps of a query that act on its rows, in the style of a Polars lazy frame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import polars as pl

from reticent.core.curator import Curator
from reticent.core.errors import Explaining, InvalidInputError
from reticent.core.exact import listed, positive_int
from reticent.core.plan.expressions import Call, Column
from reticent.core.plan.statistics import Clip
from reticent.core.plan.tables import JoinKind
from reticent.core.plan.types import Schema
from reticent.frontends import reshaping
from reticent.frontends.context.arguments import SortBy, flatten, to_columns, to_keep, to_names
from reticent.frontends.context.formulas import PrivateExpr
from reticent.frontends.context.statistics import length
from reticent.frontends.context.time_windows import is_within, one_of, time_windows
from reticent.frontends.frame import Frame, Named, public_table
from reticent.frontends.per_person import can_pool, per_person, with_windows
from reticent.frontends.polars_adapter import translate
from reticent.frontends.steps import join
from reticent.frontends.windows import TRUE, is_present, only_if, op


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
        """Keep the rows for which every predicate is true.

        A predicate is a Polars expression. A keyword, as in `ward="A"`, tests for equality.
        """
        tests = [*flatten(predicates, {}), *(pl.col(k) == v for k, v in equal_to.items())]
        frame, conditions = self._computed(tests)
        for _, predicate in conditions:
            frame = frame.filter(predicate)
        return self._on(reshaping.only(frame, list(self._rows.schema)))

    def select(self, *exprs: Any, **named: Any) -> Self:
        """Ask for statistics of the whole table, or else choose and compute columns.

        Given statistics such as `dp.len()`, it returns a query that can be released. Given column
        names or ordinary expressions, it keeps only those columns. A keyword names its result.
        """
        items = flatten(exprs, named)
        if any(isinstance(item, PrivateExpr) for item in items):
            return self._with_statistics([], items)
        frame, columns = self._computed(items)
        return self._on(frame.select(columns))

    def with_columns(self, *exprs: Any, **named: Any) -> Self:
        """Add or overwrite columns, from Polars expressions. A keyword names its result."""
        frame, columns = self._computed(flatten(exprs, named))
        frame.fields(columns)
        old = {name: Column(name) for name in self._rows.schema}
        return self._on(frame.select({**old, **dict(columns)}.items()))

    def rename(self, mapping: Mapping[str, str] | Callable[[str], str]) -> Self:
        """Rename columns. `mapping` is a dict or a function, from an old name to the new one."""
        if callable(mapping):
            mapping = {name: mapping(name) for name in self._rows.schema}
        if not isinstance(mapping, Mapping):
            raise InvalidInputError('rename takes a dict, such as {"old": "new"}.')
        return self._on(self._rows.rename(mapping))

    def drop(self, *columns: Any) -> Self:
        """Remove the `columns`, which are given by name or by a selector."""
        return self._on(self._rows.drop(to_names(flatten(columns, {}), self._rows.schema)))

    def drop_nulls(self, subset: Any = None) -> Self:
        """Remove the rows that have a null in any column, or in any of the columns `subset`."""
        schema = self._rows.schema
        readable = [name for name, dtype in schema.items() if dtype.kind != "other"]
        names = readable if subset is None else to_names(flatten([subset], {}), schema)
        return self._on(self._rows.drop_rows([Call("is_null", (Column(n),)) for n in names]))

    def remove(self, *predicates: Any, **equal_to: Any) -> Self:
        """Remove the rows for which every predicate is true. It takes what `filter` does."""
        tests = [*flatten(predicates, {}), *(pl.col(k) == v for k, v in equal_to.items())]
        frame, conditions = self._computed(tests)
        dropped = [op("eq_missing", op("and", *(x for _, x in conditions)), TRUE)] if tests else []
        return self._on(reshaping.only(frame.drop_rows(dropped), list(self._rows.schema)))

    def sort(
        self,
        by: Any,
        *more_by: Any,
        descending: bool | Sequence[bool] = False,
        nulls_last: bool | Sequence[bool] = False,
        maintain_order: bool = False,
        multithreaded: bool = True,
    ) -> Self:
        """Put each person's rows in order, for later steps such as `shift` or `unique`.

        `by` and `more_by` are columns or expressions. `descending` and `nulls_last` are one flag
        for all of those, or one for each. With `maintain_order`, rows that tie keep their order.
        `multithreaded` changes nothing.
        """
        frame, columns = self._computed(flatten([by, *more_by], {}))
        flags = [listed(x) or [x] * len(columns) for x in (descending, nulls_last)]
        if not columns or any([*map(type, each)] != [bool] * len(columns) for each in flags):
            raise InvalidInputError(
                "sort needs columns, and one flag for all or for each.\n"
                'Write it like .sort("a", "b", descending=[True, False]).'
            )
        order = [(x, a, b) for (_, x), a, b in zip(columns, *flags, strict=True)]
        frame = reshaping.sort(frame, order, maintain_order)
        return self._on(reshaping.only(frame, list(self._rows.schema)))

    def unique(
        self, subset: Any = None, *, keep: str = "any", maintain_order: bool = False
    ) -> Self:
        """Keep one of each person's rows that are equal in the columns `subset`.

        `subset` is by default every column, and must include the identifier. `keep` is "any",
        "first", "last", or "none" to drop every row that has an equal. `maintain_order` changes
        nothing.
        """
        one_of("keep", keep, ("any", "first", "last", "none"))
        frame = self._rows
        person = frame.require_identifier("unique")
        readable = [name for name, dtype in frame.schema.items() if dtype.kind != "other"]
        items = readable if subset is None else flatten([subset], {})
        by = [expr for _, expr in to_columns(items, frame.schema)]
        if not reshaping.has_identifier(frame, by):
            raise InvalidInputError(
                "unique would compare the rows of several people.\n"
                f'Add "{person}" to its subset, or count the values with .dp.n_unique().'
            )
        return self._on(reshaping.first_rows(frame, by, keep))

    def unpivot(
        self,
        on: Any = None,
        *,
        index: Any = None,
        variable_name: str | None = None,
        value_name: str | None = None,
    ) -> Self:
        """Turn the columns `on` into rows. One person then has that many times the rows.

        Each new row has the columns `index`, the old column's name in `variable_name`, and its
        value in `value_name`. The identifier is kept, even if `index` leaves it out.
        """
        frame = self._rows
        kept = [] if index is None else to_names(flatten([index], {}), frame.schema)
        if frame.identifier and not set(kept) & set(frame.facts.identifiers):
            kept.append(frame.identifier)
        others = [name for name in frame.schema if name not in kept]
        columns = to_names(others if on is None else flatten([on], {}), frame.schema)
        names = str(variable_name or "variable"), str(value_name or "value")
        return self._on(reshaping.unpivot(frame, [(n, Column(n)) for n in columns], kept, names))

    def explode(
        self,
        columns: Any,
        *,
        limit: int | None = None,
        empty_as_null: bool = False,
        keep_nulls: bool = True,
    ) -> Self:
        """Make a row of each of the first `limit` items of the one list column `columns`.

        With an identifier you may leave out the limit, and limit each person's rows afterwards.
        With `empty_as_null`, an empty list gives a row with null. With `keep_nulls`, so does a
        missing list.
        """
        frame = self._rows
        names = frame.existing(to_names(flatten([columns], {}), frame.schema))
        if len(names) != 1:
            raise InvalidInputError("explode takes one column.\nCall it once for each.")
        items, new = Column(names[0]), "#" * (1 + max(map(len, frame.schema)))
        if bool(empty_as_null) != bool(keep_nulls) and frame.schema[items.name].item:
            is_full = op("coalesce", op("gt", op("list_length", items), 0), op("is_null", items))
            frame = frame.filter(is_full if keep_nulls else is_present(items))
        rows = reshaping.explode(frame, new, items, limit, bool(empty_as_null or keep_nulls))
        return self._on(rows.select((n, Column(new if n in names else n)) for n in frame.schema))

    def truncate_per_group(self, k: int, by: Any = None, keep: str | SortBy = "sample") -> Self:
        """Keep at most `k` rows of each person, in each group of `by` or else in all.

        `keep` says which: a random "sample", the "first", the "last", or those that come first in a
        `dp.polars.SortBy`. The table needs an identifier.
        """
        columns = [] if by is None else to_columns(flatten([by], {}), self._rows.schema)
        return self._on(reshaping.truncate_rows(self._rows, k, columns, to_keep(keep, self._rows)))

    def truncate_num_groups(self, k: int, by: Any, keep: str = "sample") -> Self:
        """Keep each person's rows in at most `k` groups of the columns or expressions `by`.

        `keep` says which groups: a random "sample", the "first" or the "last". The table needs an
        identifier.
        """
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
        """Join a public frame, or another query of this context, whose budget is not used.

        `on` names the columns to match, or `left_on` and `right_on` name those of each side. `how`
        is "inner", "left", "semi" or "anti". A column of `other` whose name is taken gets the
        `suffix`. With `nulls_equal`, null matches null.

        Two private tables must be joined on their identifier, or else be given a `truncation` for
        each side, which is `dp.DropExcess(k)` or `dp.DropNonUnique()`.
        """
        right = self._joined(other)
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

    def join_asof(
        self,
        other: object,
        *,
        on: str | None = None,
        left_on: str | None = None,
        right_on: str | None = None,
        by: Any = None,
        strategy: str = "backward",
        suffix: str = "_right",
        tolerance: Any = None,
        allow_exact_matches: bool = True,
        check_sortedness: bool = True,
    ) -> Self:
        """Add the columns of the same person's nearest row in the query `other`.

        `on` names the column of times, or `left_on` and `right_on` name that of each side. `by`
        names the columns that must match, and must include the identifier. `strategy` is "backward"
        for the latest earlier row, or "forward" for the next one. A row does not match if it is
        more than `tolerance` away, nor at the same time unless `allow_exact_matches`. A column
        whose name is taken gets the `suffix`. Neither side needs to be sorted, so
        `check_sortedness` changes nothing.
        """
        one_of("strategy", strategy, ("backward", "forward"))
        left, right = self._rows, self._joined(other)
        keys = [] if by is None else to_names(flatten([by], {}), left.schema)
        ours, theirs = (on if name is None else name for name in (left_on, right_on))
        if not (isinstance(ours, str) and isinstance(theirs, str) and isinstance(suffix, str)):
            raise InvalidInputError(
                "join_asof needs the name of a column of times, and text as its suffix.\n"
                'Write it like .join_asof(other, on="day", by="id").'
            )
        left.existing([ours])
        right.existing([theirs, *keys])
        if not set(keys) & set(left.facts.identifiers) & set(right.facts.identifiers):
            raise InvalidInputError(
                "join_asof would match the rows of different people.\n"
                "Join two queries that have an identifier, and name it in by=."
            )
        shown = [name for name in right.schema if name not in keys and not name == ours == theirs]
        added = [(name + suffix * (name in left.schema), Column(name)) for name in shown]
        time = "#" * (1 + max(map(len, [*left.schema, *dict(added)])))
        shared = [(ours, Column(theirs)), *((name, Column(name)) for name in keys)]
        left.fields((name, Column(ours)) for name in [*left.schema, *dict(added)])
        right = right.select([*shared, *added])
        frame = reshaping.join_asof(
            left, right, ours, keys, strategy == "backward", bool(allow_exact_matches), time
        )
        matched = is_present(Column(ours))
        if tolerance is not None:
            matched = is_within(frame, Column(ours), Column(time), tolerance)
        found = [(name, only_if(matched, Column(name))) for name, _ in added]
        return self._on(frame.with_columns(found).drop([time]))

    def group_by(self, *by: Any, maintain_order: bool = False, **named: Any) -> "GroupBy[Self]":
        """Group the rows by columns or expressions. Follow it with `agg`.

        A keyword names its key. A release is always sorted by its keys, so `maintain_order` changes
        nothing.
        """
        frame, keys = self._computed(flatten(by, named))
        frame.fields(keys)
        return GroupBy(self._on(frame), keys, self._rows.schema)

    def group_by_dynamic(
        self,
        index_column: Any,
        *,
        every: Any,
        period: Any = None,
        offset: Any = None,
        include_boundaries: bool = False,
        closed: str = "left",
        label: str = "left",
        group_by: Any = None,
        start_by: str = "window",
    ) -> "GroupBy[Self]":
        """Group the rows by windows of time in `index_column`. Follow it with `agg`.

        A window starts `every` so often, shifted by `offset`, and lasts for `period`. Where windows
        overlap, a row counts in each that holds it. `group_by` names further keys. `closed`,
        `label`, `include_boundaries` and `start_by` are as in Polars.
        """
        one_of("label", label, ("left", "right"))
        schema = self._rows.schema
        keys = [] if group_by is None else to_columns(flatten([group_by], {}), schema)
        if len(index := to_columns([index_column], schema)) != 1:
            raise InvalidInputError("group_by_dynamic takes one column of times.\nName it.")
        frame, low, high = time_windows(
            self._rows, index[0][1], every, period, offset, closed, start_by
        )
        keys += [("_lower_boundary", low), ("_upper_boundary", high)] * bool(include_boundaries)
        keys.append((index[0][0], low if label == "left" else high))
        frame.fields(keys)
        return GroupBy(self._on(frame), keys, schema)

    def _computed(self, items: Sequence[Any]) -> tuple[Frame, list[Named]]:
        """Values for each row, and the rows with a column for each window that those read."""
        frame, columns = self._rows, []
        for item in items:
            if isinstance(item, pl.Expr):
                columns += translate(item, frame.schema, windows=frame.identifier is not None)
            else:
                columns += to_columns([item], frame.schema)
        return with_windows(frame, columns)

    def _joined(self, other: object) -> Frame:
        if not isinstance(other, RowSteps):
            return public_table(other)
        if other._curator is not self._curator or other._clip:
            raise InvalidInputError(
                "Only a query of the same context, with no clip_per_person, can be joined.\n"
                "Open both tables in one context, as a dict, and clip after the join."
            )
        return other._rows


Q = TypeVar("Q", bound=RowSteps)


@dataclass(frozen=True, eq=False, repr=False)
class GroupBy(Explaining, Generic[Q]):
    """The rows of a query in groups. Call `agg` to say what to compute of each."""

    _query: Q
    _by: list[Named]
    _schema: Schema
    """Without the columns that only the keys read."""

    _OTHERWISE: ClassVar = "Name what to compute, as in .agg(pl.col.x.dp.mean((0, 100)))."

    def agg(self, *statistics: Any, **named: Any) -> Q:
        """Ask for private statistics of each group, such as `dp.len()`. A keyword names one.

        Given ordinary Polars aggregates instead, it makes one private row of each group, of which
        you then take statistics. That needs the least noise where the keys include the identifier.
        """
        items = flatten(statistics, named)
        if not any(isinstance(item, PrivateExpr) for item in items):
            columns, pooled = (
                to_columns(items, self._schema, aggregates=True),
                not self._is_by_person,
            )
            if not pooled or can_pool(columns):
                return self._query._on(per_person(self._query._rows, self._by, columns, pooled))
        return self._query._with_statistics(self._by, items)

    def len(self, name: str | None = None) -> Q:
        """Count each group's rows, in a column called `name` or "len".

        The count is a private statistic or, where the keys include the identifier, an exact column
        of one row for each group.
        """
        return self.agg((pl.len() if self._is_by_person else length()).alias(name or "len"))

    def head(self, n: int = 5) -> Q:
        """Keep the first `n` rows of each group. The keys must include the identifier."""
        return self._keeping("first", n)

    def tail(self, n: int = 5) -> Q:
        """Keep the last `n` rows of each group. The keys must include the identifier."""
        return self._keeping("last", n)

    def first(self) -> Q:
        """Keep the first row of each group. The keys must include the identifier."""
        return self._keeping("first", 1)

    def last(self) -> Q:
        """Keep the last row of each group. The keys must include the identifier."""
        return self._keeping("last", 1)

    @property
    def _is_by_person(self) -> bool:
        return reshaping.has_identifier(self._query._rows, [expr for _, expr in self._by])

    def _keeping(self, end: str, most: int) -> Q:
        if not self._is_by_person:
            raise InvalidInputError(
                f"The {end} rows of a group depend on other people's.\n"
                "Add the identifier to group_by, or take statistics with .agg(...)."
            )
        by = [expr for _, expr in self._by]
        frame = reshaping.first_rows(self._query._rows, by, end, positive_int(most, "n"))
        others = [(name, Column(name)) for name in self._schema if name not in dict(self._by)]
        return self._query._on(frame.select([*self._by, *others]))
