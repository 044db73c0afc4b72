"""Steps on the rows of a private table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import positive_int
from reticent.core.plan.expressions import Column
from reticent.core.plan.types import to_polars
from reticent.frontends import steps
from reticent.frontends.frame import Frame
from reticent.frontends.session.aggregations import (
    Aggregations,
    GroupbyCountQuery,
    GroupedQueryBuilder,
    Query,
)
from reticent.frontends.session.arguments import (
    expect,
    read_condition,
    read_mapping,
    read_name,
    read_names,
    read_source_id,
)
from reticent.frontends.session.binning import BinningSpec, with_bins
from reticent.frontends.session.columnless import mapped, read_public
from reticent.frontends.session.columns import (
    ColumnDescriptor,
    ColumnType,
    drop_infinite,
    drop_missing,
    read_column_types,
    replace_infinite,
    replace_missing,
)
from reticent.frontends.session.keyset import KeySet
from reticent.frontends.session.tables import Constraint, Rows, Step, Tables, unit_columns

Row: TypeAlias = dict[str, Any]
NewColumns: TypeAlias = Mapping[str, ColumnType | ColumnDescriptor | str]
Names: TypeAlias = Sequence[str] | str
Truncation: TypeAlias = steps.DropExcess | steps.DropNonUnique


class QueryBuilder(Aggregations):
    """A query in the making: steps on a private table, which a statistic such as `count` ends.

    Each step changes the builder and returns it, and `clone` starts a branch. Column names and
    types are checked when a session is given the query.

    Args:
        source_id: The name of one of the session's private tables or views.
    """

    def __init__(self, source_id: str) -> None:
        super().__init__(Rows(read_source_id(source_id)), ())

    def clone(self) -> "QueryBuilder":
        """Return a builder with the same steps, to which later steps are added separately."""
        twin = QueryBuilder(self._rows.source_id)
        twin._rows = self._rows
        return twin

    def filter(self, condition: str | pl.Expr) -> Self:
        """Keep the rows that meet a condition.

        Args:
            condition: SQL such as `"age < 18"`, or a Polars expression. It may read only its own
                row.

        Returns:
            This builder, with the step added.
        """
        return self._then(lambda frame, _: frame.filter(read_condition(condition, frame.schema)))

    def select(self, columns: Names) -> Self:
        """Keep some columns and drop the others.

        Args:
            columns: The names of the columns to keep. There must be at least one.

        Returns:
            This builder, with the step added.
        """
        fields = [(name, Column(name)) for name in read_names(columns)]
        if not fields:
            raise InvalidInputError("select was given no column.\nList those to keep.")
        return self._then(lambda frame, _: frame.select(fields))

    def rename(self, column_mapper: Mapping[str, str]) -> Self:
        """Rename columns.

        Args:
            column_mapper: The new name for each old one, such as `{"old": "new"}`.

        Returns:
            This builder, with the step added.
        """
        names = read_mapping(column_mapper, "column_mapper", '{"old": "new"}')
        return self._then(lambda frame, _: frame.rename(names))

    def map(
        self, f: Callable[[Row], Row], new_column_types: NewColumns, augment: bool = False
    ) -> Self:
        """Turn each row into a new row with a Python function.

        The function is trusted to depend on its argument alone. If it raises an exception on a row,
        the new columns of that row are null, because an error would reveal the row.

        Args:
            f: A function from a row, which is a dict, to a dict of the new columns.
            new_column_types: The type of each column that `f` makes, as a `ColumnType`, its name or
                a `ColumnDescriptor`. It may be empty.
            augment: Whether to keep the old columns beside the new ones.

        Returns:
            This builder, with the step added.
        """
        columns, step = (
            read_column_types(new_column_types),
            partial(steps.map_rows, augment=augment),
        )
        return self._then(lambda frame, _: mapped(frame, step, f, columns))

    def flat_map(
        self,
        f: Callable[[Row], list[Row]],
        new_column_types: NewColumns,
        augment: bool = False,
        grouping: bool = False,
        max_rows: int | None = None,
    ) -> Self:
        """Turn each row into any number of rows, up to a limit, with a Python function.

        The function is trusted to depend on its argument alone. A row on which it raises an
        exception gives no rows.

        Args:
            f: A function from a row, which is a dict, to a list of dicts of the new columns.
            new_column_types: The type of each column that `f` makes, as a `ColumnType`, its name or
                a `ColumnDescriptor`. It may be empty.
            augment: Whether to keep the old columns beside the new ones.
            grouping: Whether to drop repeats from each list. This lowers the noise of a query that
                groups by the new column.
            max_rows: The most rows to keep of each list. The noise grows with it. Only a table with
                identifiers may omit it.

        Returns:
            This builder, with the step added.
        """
        columns = read_column_types(new_column_types)
        most = None if max_rows is None else positive_int(max_rows, "max_rows")
        if grouping and not columns:
            raise InvalidInputError(
                "grouping=True needs a new column to group by.\n"
                "Name one in new_column_types, or leave grouping out."
            )
        step = partial(steps.flat_map, augment=augment, max_rows=most, grouping=grouping)
        return self._then(lambda frame, _: mapped(frame, step, f, columns))

    def flat_map_by_id(
        self, f: Callable[[list[Row]], list[Row]], new_column_types: NewColumns
    ) -> Self:
        """Turn all the rows of each identifier into new rows with a Python function.

        The result has the ID column and the new columns. Earlier limits on an identifier's rows no
        longer hold, so enforce them after this step.

        Args:
            f: A function from the list of one identifier's rows to a list of dicts of the new
                columns.
            new_column_types: The type of each column that `f` makes, as a `ColumnType`, its name or
                a `ColumnDescriptor`. It may be empty.

        Returns:
            This builder, with the step added.
        """
        columns = read_column_types(new_column_types)
        return self._then(lambda frame, _: mapped(frame, steps.flat_map_by_id, f, columns))

    def bin_column(self, column: str, spec: BinningSpec, name: str | None = None) -> Self:
        """Add a column that names the bin of each value.

        Args:
            column: The column whose values are binned.
            spec: The bins, such as `BinningSpec([0, 18, 65])`.
            name: The name of the new column. The default is like `x_binned`.

        Returns:
            This builder, with the step added.
        """
        expect(spec, BinningSpec, "spec", "a BinningSpec, such as BinningSpec([0, 18, 65])")
        source, target = read_name(column), _binned(column, name)
        return self._then(lambda frame, _: with_bins(frame, source, spec, target))

    def replace_null_and_nan(self, replace_with: Mapping[str, Any] | None = None) -> Self:
        """Replace null and NaN by constants.

        Args:
            replace_with: The replacement for each column, such as `{"age": 0}`. By default every
                column but the ID and grouping columns gets the `AnalyticsDefault` of its type.

        Returns:
            This builder, with the step added.
        """
        given = {} if replace_with is None else replace_with
        values = read_mapping(given, "replace_with", '{"age": 0}')
        return self._clean(replace_missing, values)

    def replace_infinity(
        self, replace_with: Mapping[str, tuple[float, float]] | None = None
    ) -> Self:
        """Replace negative and positive infinity by constants.

        Args:
            replace_with: The two replacements for each column, such as `{"ratio": (-100, 100)}`. By
                default both become 0 in every column of floats but the ID and grouping columns.

        Returns:
            This builder, with the step added.
        """
        given = {} if replace_with is None else replace_with
        pairs = read_mapping(given, "replace_with", '{"ratio": (-100, 100)}')
        return self._clean(replace_infinite, pairs)

    def drop_null_and_nan(self, columns: Names | None = None) -> Self:
        """Drop the rows that hold a null or NaN.

        Args:
            columns: The columns to look in. The default is all but the ID and grouping columns.

        Returns:
            This builder, with the step added.
        """
        return self._clean(drop_missing, read_names(columns))

    def drop_infinity(self, columns: Names | None = None) -> Self:
        """Drop the rows that hold an infinity.

        Args:
            columns: The columns to look in. The default is every column of floats but the ID and
                grouping columns.

        Returns:
            This builder, with the step added.
        """
        return self._clean(drop_infinite, read_names(columns))

    def join_public(
        self,
        public_table: object,
        join_columns: Names | None = None,
        how: Literal["inner", "left"] = "inner",
    ) -> Self:
        """Join a public table.

        Null matches null. Shared columns that are not joined on end in `_left` and `_right`.

        Args:
            public_table: A frame, or the name of one of the session's public tables.
            join_columns: The columns to join on. The default is all that the tables share.
            how: `"inner"` drops a private row that has no match, and `"left"` keeps it.

        Returns:
            This builder, with the step added.
        """
        if how not in ("inner", "left"):
            raise InvalidInputError(f'A join cannot be {how!r}.\nPass how="inner" or how="left".')
        find, names = _public(public_table), _read_join_columns(join_columns)

        def step(left: Frame, tables: Tables) -> Frame:
            right = find(tables)
            return steps.join(left, right, _pairs(left, right, names), how, nulls_equal=True)

        return self._then(step)

    def join_private(
        self,
        right_operand: "QueryBuilder | str",
        truncation_strategy_left: Truncation | None = None,
        truncation_strategy_right: Truncation | None = None,
        join_columns: Names | None = None,
    ) -> Self:
        """Join a private table, keeping the rows that have a match.

        A join on the ID column of one ID space needs no truncation. Any other join needs a strategy
        for each side, and its result has no identifier.

        Args:
            right_operand: The name of a private table, or a builder.
            truncation_strategy_left: How to limit this table's rows with one key, such as
                `TruncationStrategy.DropExcess(1)`.
            truncation_strategy_right: The same, for the other table.
            join_columns: The columns to join on. The default is all that the tables share.

        Returns:
            This builder, with the step added.
        """
        other = QueryBuilder(right_operand) if isinstance(right_operand, str) else right_operand
        rows = expect(other, QueryBuilder, "right_operand", "a table's name or a builder")._rows
        names = _read_join_columns(join_columns)
        truncation = truncation_strategy_left, truncation_strategy_right
        if not all(isinstance(each, Truncation | None) for each in truncation):
            raise InvalidInputError(
                "That is not a truncation strategy.\n"
                "Pass TruncationStrategy.DropExcess(k) or TruncationStrategy.DropNonUnique()."
            )

        def step(left: Frame, tables: Tables) -> Frame:
            right = rows.build(tables)
            on = _pairs(left, right, names)
            return steps.join(left, right, on, "inner", nulls_equal=True, truncation=truncation)

        return self._then(step)

    def enforce(self, constraint: Constraint) -> Self:
        """Limit what each identifier contributes, by dropping its excess rows at random.

        Args:
            constraint: A `MaxRowsPerID`, `MaxGroupsPerID` or `MaxRowsPerGroupPerID`.

        Returns:
            This builder, with the step added.
        """
        if not isinstance(constraint, Constraint):
            raise InvalidInputError(
                f"A value of type {type(constraint).__name__} cannot be enforced.\n"
                "Pass a constraint such as MaxRowsPerID(5)."
            )
        return self._then(lambda frame, _: constraint._enforce(frame))

    def groupby(self, by: KeySet | Names) -> GroupedQueryBuilder:
        """Group the rows, so that the statistic that follows is computed for each group.

        Args:
            by: A `KeySet` of public keys, or the names of columns. The keys of named columns are
                chosen privately, which needs a delta, unless they are booleans, enums or bins named
                by text.

        Returns:
            A `GroupedQueryBuilder`. This builder is unchanged.
        """
        if not isinstance(by, KeySet | str | list | tuple):
            raise InvalidInputError(
                f"groupby cannot take a value of type {type(by).__name__}.\n"
                "Pass a KeySet, such as KeySet.from_dict(...), or a list of column names."
            )
        return GroupedQueryBuilder(self._rows, by if isinstance(by, KeySet) else read_names(by))

    def histogram(
        self, column: str, bin_edges: BinningSpec | Iterable[Any], name: str | None = None
    ) -> GroupbyCountQuery:
        """Count the rows in each bin of a column.

        Args:
            column: The column whose values are binned.
            bin_edges: A `BinningSpec`, or the edges of the bins in ascending order.
            name: The name of the column of bins. The default is like `x_binned`.

        Returns:
            A query whose answer has the bins and their `count`.
        """
        spec = bin_edges if isinstance(bin_edges, BinningSpec) else BinningSpec(bin_edges)
        name = _binned(column, name)
        bins = pl.Series(spec.bins(), dtype=to_polars(spec._name_type))
        binned = self.clone().bin_column(column, spec, name)
        return binned.groupby(KeySet.from_dict({name: bins})).count()

    def get_groups(self, columns: Names | None = None) -> Query:
        """Find, privately, the keys that enough people share.

        The query needs a budget with a delta, and leaves out rare keys.

        Args:
            columns: The columns that make up a key. The default is all but the ID column.

        Returns:
            A query to pass to `Session.evaluate`.
        """
        return Query(self._rows, read_names(columns))

    def __repr__(self) -> str:
        return f"QueryBuilder({self._rows.source_id!r}, steps={len(self._rows.steps)})"

    def _then(self, step: Step) -> Self:
        self._rows = self._rows.then(step)
        return self

    def _clean(self, change: Callable[[Frame, Any, list[str]], Frame], given: object) -> Self:
        return self._then(lambda frame, _: change(frame, given, unit_columns(frame)))


def _binned(column: str, name: str | None) -> str:
    return f"{column}_binned" if name is None else read_name(name)


def _public(table: object) -> Callable[[Tables], Frame]:
    if isinstance(table, str):
        return lambda tables: tables.find_public(table)
    frame = read_public(table)
    return lambda _: frame


def _read_join_columns(join_columns: object) -> tuple[str, ...]:
    names = read_names(join_columns)
    if not names and join_columns is not None:
        raise InvalidInputError(
            "join_columns is empty.\nList a column, or leave it out to join on all that are shared."
        )
    return names


def _pairs(left: Frame, right: Frame, names: Sequence[str]) -> list[tuple[str, str]]:
    shared = names or [name for name in left.schema if name in right.schema]
    if not (left.schema and right.schema):
        raise InvalidInputError(
            "A table with no columns cannot be joined.\nGive both tables a column to join on."
        )
    if not shared:
        raise InvalidInputError(
            f"The tables share no column: one has {quoted(left.schema)}, and the other "
            f"{quoted(right.schema)}.\nUse .rename(...) to give the keys the same name."
        )
    return [(name, name) for name in shared]
