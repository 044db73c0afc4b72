"""Private tables under one budget, and the queries that spend it."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, in_terms_of
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, ReticentError, quoted
from reticent.core.jobs import PartitionJob, permitted
from reticent.core.plan.expressions import Literal
from reticent.core.plan.tables import Aggregate
from reticent.core.plan.types import STRING, DataType, Kind
from reticent.core.release import release
from reticent.core.stability.queries import analyse
from reticent.engines.polars.public import evaluate
from reticent.frontends.frame import Frame
from reticent.frontends.ledger import Ledger
from reticent.frontends.session.aggregations import (
    Aggregations,
    GroupedQueryBuilder,
    Keys,
    Query,
    key_columns,
    loss_for,
)
from reticent.frontends.session.arguments import expect, read_mapping, read_name
from reticent.frontends.session.budgets import Budget, to_loss, written_like
from reticent.frontends.session.columnless import pinned, read_public
from reticent.frontends.session.columns import (
    ColumnDescriptor,
    ColumnType,
    column_type,
    descriptors,
)
from reticent.frontends.session.declaration import Declaration, ProtectedChange
from reticent.frontends.session.keyset import KeySet
from reticent.frontends.session.query_builder import QueryBuilder
from reticent.frontends.session.spark_frames import for_either
from reticent.frontends.session.tables import Tables, grouping_column, id_space, unused_name
from reticent.io.frames import public_frame
from reticent.postprocess import forecast
from reticent.postprocess.notes import limits_of
from reticent.postprocess.previews.preview import Preview
from reticent.postprocess.result import release_tables


class StoppedError(ReticentError, RuntimeError):
    """The session was stopped. Nothing was charged."""


class Session:
    """Private tables under one privacy budget, which answer queries until it is spent.

    Open one table with `Session.from_dataframe`, or several with `Session.Builder`. Only `evaluate`
    and `partition_and_create` spend anything, and a refusal costs nothing.
    """

    class Builder(Declaration):
        """A builder that gathers a budget and any number of tables, and then opens a session."""

        def build(self) -> "Session":
            """Open the session and return it. It needs a budget and at least one private table."""
            with _in_session_words():
                return Session(*self._open())

    def __init__(self, _curator: Curator, _tables: Tables, _total: Budget) -> None:
        self._curator = _curator
        self._tables = _tables
        self._total = _total
        self._children: list[Session] = []
        self._stopped = False

    @classmethod
    def from_dataframe(
        cls,
        *arguments: Any,
        privacy_budget: Budget | None = None,
        source_id: str | None = None,
        dataframe: object = None,
        protected_change: ProtectedChange | None = None,
        **tracking: Any,
    ) -> "Session":
        """Open a session on one private table.

        Args:
            *arguments: The next four arguments by position, in their order or with the frame and
                the budget swapped.
            privacy_budget: The most that all queries together may cost, such as `PureDPBudget(1)`.
            source_id: The name by which queries refer to the table. It must be a Python identifier.
            dataframe: A `dp.scan(...)`, or a Polars, pandas, Arrow, DuckDB or Spark frame.
            protected_change: What one person is in the table. The default is `AddOneRow()`.
            **tracking: `ledger`, `dataset` and the other keywords of `Session.Builder.with_ledger`.

        Returns:
            The new session.
        """
        order = ["privacy_budget", "source_id", "dataframe", "protected_change"]
        named = dict(
            zip(order, (privacy_budget, source_id, dataframe, protected_change), strict=True)
        )
        if arguments and not isinstance(arguments[0], Budget):
            order[0], order[2] = order[2], order[0]
        placed = dict(zip(order, arguments, strict=False))
        given: dict[str, Any] = named | placed
        repeated = len(arguments) > len(order) or any(named[name] is not None for name in placed)
        if repeated or any(given[name] is None for name in order[:3]):
            raise InvalidInputError(
                "from_dataframe needs one budget, one name and one table.\nCall it like "
                'Session.from_dataframe(table, source_id="loans", privacy_budget=PureDPBudget(1)).'
            )
        builder = cls.Builder().with_privacy_budget(given.pop("privacy_budget"))
        return builder.with_private_dataframe(**given).with_ledger(**tracking).build()

    @property
    def remaining_privacy_budget(self) -> Budget:
        """The budget that is left, in the same class as the session's total."""
        return written_like(self._total, self._curator.account.balance().remaining)

    @property
    def ledger(self) -> Ledger:
        """The `dp.Ledger` that holds the budget and the history of its charges."""
        return Ledger._of(self._curator.account)

    @property
    def private_sources(self) -> list[str]:
        """The names of the private tables and views."""
        return list(self._tables.private)

    @property
    def public_sources(self) -> list[str]:
        """The names of the public tables."""
        return list(self._tables.public)

    @property
    def public_source_dataframes(self) -> dict[str, pl.DataFrame]:
        """The public tables as Polars frames, by name.

        While Spark is running, the frames also take Spark's methods, such as `toPandas`.
        """
        public = self._tables.public
        return {name: for_either(evaluate(frame.table)) for name, frame in public.items()}

    def evaluate(self, query_expr: Query, privacy_budget: Budget, *, fresh: bool = False) -> Any:
        """Answer a query with noise, and charge its budget to the session.

        Args:
            query_expr: A query that ends in a statistic, such as `QueryBuilder("loans").count()`.
            privacy_budget: The budget to spend on it. More than is left raises
                `dp.BudgetExceededError`.
            fresh: Whether to pay for new noise where a durable ledger would repeat a stored answer
                for free.

        Returns:
            The answer, sorted by key. It is a Spark frame if the tables are on Spark, and otherwise
            a Polars frame.
        """
        with self._running():
            query, loss = self._prepare(query_expr, privacy_budget)
            released = release_tables(self._curator, [(query, loss)], fresh)[0]
        if not released.is_private:
            warnings.warn(released.guarantee, stacklevel=2)
        return self._curator.engine.export(query_expr._finish(released.collect()))

    def summarize(self, query: Query, budget: Budget, alpha: float | None = None) -> pl.DataFrame:
        """Show the noise that `evaluate` would add, without reading a row or spending anything.

        Args:
            query: A query that ends in a statistic.
            budget: The budget that the query would be given.
            alpha: The chance that an error is larger than the accuracy shown, such as 0.05. Without
                it, no accuracy is shown.

        Returns:
            A Polars frame with the distribution and the scale of the noise for each statistic.
        """
        with self._running():
            return forecast.summarize(self._curator, *self._prepare(query, budget), alpha)

    def preview(
        self, query: Query, budget: Budget, public_data: object, *, repeats: int | None = None
    ) -> Preview:
        """Try a query on public or synthetic rows to see its error, without spending anything.

        Args:
            query: A query that ends in a statistic.
            budget: The budget that the query would be given.
            public_data: Rows that stand in for the private ones. They get no protection.
            repeats: How many noisy answers to simulate.

        Returns:
            A `dp.Preview`, which splits the error into its parts.
        """
        with self._running():
            return Preview(self._curator, *self._prepare(query, budget), public_data, repeats)

    def describe(self, obj: QueryBuilder | GroupedQueryBuilder | Query | str | None = None) -> None:
        """Print the session's budget and tables, or the columns of one table or query.

        Args:
            obj: The name of a table, a builder or a query. For a query, the limits and clamps that
                will shape the result are printed too.
        """
        with _in_session_words():
            print("\n".join(self._description(obj)))

    def get_schema(self, source_id: str) -> dict[str, ColumnDescriptor]:
        """Return a `ColumnDescriptor` for each column of the table named `source_id`."""
        return descriptors(self._tables.find(source_id).schema)

    def get_column_types(self, source_id: str) -> dict[str, ColumnType]:
        """Return the `ColumnType` of each column of the table named `source_id`."""
        return {name: each.column_type for name, each in self.get_schema(source_id).items()}

    def get_grouping_column(self, source_id: str) -> str | None:
        """Return the grouping column of the private table named `source_id`, or None.

        That is the column in whose groups a person's rows are limited, by `AddMaxRowsInMaxGroups`
        or by a flat map with `grouping`.
        """
        return grouping_column(self._tables.find_private(source_id))

    def get_id_column(self, source_id: str) -> str | None:
        """Return the ID column of the private table named `source_id`, or None."""
        return self._tables.find_private(source_id).identifier

    def get_id_space(self, source_id: str) -> str | None:
        """Return the ID space of the private table named `source_id`, or None."""
        return id_space(self._tables.find_private(source_id))

    def add_public_dataframe(self, source_id: str, dataframe: object) -> None:
        """Add a table that everyone may know, for use in `QueryBuilder.join_public`.

        Args:
            source_id: The name by which queries refer to the table. It must be a Python identifier.
            dataframe: A frame or a dict of lists. Its rows get no protection.
        """
        with self._running():
            name = self._unused(source_id)
            self._tables.public[name] = read_public(dataframe)

    def create_view(self, query_expr: QueryBuilder, source_id: str, cache: bool = False) -> None:
        """Give a name to a builder's rows, so that queries can use them as a private table.

        Args:
            query_expr: A builder that has steps but no statistic.
            source_id: The name of the view. It must be a Python identifier.
            cache: Whether the first query keeps the rows, and any random sample of them, for later
                queries.
        """
        with self._running():
            name = self._unused(source_id)
            expect(query_expr, QueryBuilder, "A view", "a QueryBuilder with no statistic")
            frame = query_expr._rows.build(self._tables)
            self._tables.private[name] = pinned(frame) if cache else frame

    def delete_view(self, source_id: str) -> None:
        """Forget the private table or view named `source_id`.

        Views that were made from it keep working.
        """
        with self._running():
            self._tables.find_private(source_id)
            del self._tables.private[source_id]

    def partition_and_create(
        self, source_id: str, privacy_budget: Budget, column: str, splits: Mapping[str, Any]
    ) -> dict[str, "Session"]:
        """Split a table by the values of a column, and open a session on each part.

        Where a person is a number of rows, this session pays `privacy_budget` once. With an
        identifier, `AddMaxRowsInMaxGroups` or a flat map with `grouping`, it pays that for every
        partition that one person can be in.

        Args:
            source_id: The name of the private table or view to split.
            privacy_budget: The budget that each new session gets.
            column: The column to split by.
            splits: The value of the column for each new table's name, such as `{"north_loans":
                "north"}`.

        Returns:
            The new sessions, under the names in `splits`. They can be used in any order.
        """
        with self._running():
            frame, name = self._tables.find_private(source_id), read_name(column)
            values = read_mapping(splits, "splits", '{"north_loans": "north"}')
            names = [unused_name(each, self._tables.public) for each in values]
            loss = to_loss(privacy_budget)
            literals = _literals(name, frame.schema[frame.existing([name])[0]], [*values.values()])
            words = f'{len(names)} sessions of {loss}, partitioned by "{name}"'
            job = PartitionJob(frame.table, name, literals, loss, words)
            parts = release(self._curator, [job])[0].answer
        children = {}
        for name, (curator, part) in zip(names, parts, strict=True):
            tables = Tables({name: Frame(part, curator.catalog)}, dict(self._tables.public))
            children[name] = Session(curator, tables, privacy_budget)
        self._children += children.values()
        return children

    def stop(self) -> None:
        """Refuse all further queries and changes, here and in the sessions split from this one."""
        self._stopped = True
        for child in self._children:
            child.stop()

    def __repr__(self) -> str:
        return f"Session({self.remaining_privacy_budget} left for {quoted(self.private_sources)})"

    @contextmanager
    def _running(self) -> Iterator[None]:
        if self._stopped:
            raise StoppedError("This session has been stopped.\nMake every query before stop().")
        with _in_session_words():
            yield

    def _unused(self, source_id: str) -> str:
        return unused_name(source_id, self._tables.private, self._tables.public)

    def _prepare(self, query: object, budget: object) -> tuple[Aggregate, PrivacyLoss]:
        finished = expect(query, Query, "A query", "one that ends in a statistic, such as .count()")
        loss = to_loss(budget)
        in_terms_of(self._curator.account.balance().total, loss)
        query = finished._plan(self._tables)
        return query, permitted(self._curator, loss_for(finished._mechanism, loss))

    def _description(self, obj: object) -> list[str]:
        if obj is None:
            state = "is stopped, with" if self._stopped else "has"
            left = f"The session {state} {self.remaining_privacy_budget} left."
            return [left, *describe_tables(self._tables)]
        if isinstance(obj, str):
            return describe_columns(self._tables.find(obj))
        if isinstance(obj, Query):
            plan = obj._plan(self._tables)
            results = [each.name for each in plan.by] + [each.name for each in plan.statistics]
            catalog = self._curator.catalog
            return [
                f"The result has the columns {quoted(results)}.",
                *describe_keys(obj._keys),
                *limits_of(analyse(plan, catalog).query, catalog),
            ]
        builder = expect(obj, Aggregations, "What to describe", "a table's name or a query")
        frame = builder._rows.build(self._tables)
        frame.existing(key_columns(builder._keys))
        return [*describe_columns(frame), *describe_keys(builder._keys)]


@contextmanager
def _in_session_words() -> Iterator[None]:
    """Where a refusal names a fix that is a Context's method, name the session's."""
    try:
        yield
    except InvalidInputError as error:
        if error.session_fix:
            raise InvalidInputError(error.session_fix) from None
        raise


def describe_tables(tables: Tables) -> list[str]:
    return [
        line
        for kind, frames in (("Private", tables.private), ("Public", tables.public))
        for name, frame in frames.items()
        for line in (f'{kind} table "{name}":', *describe_columns(frame))
    ]


def describe_columns(frame: Frame) -> list[str]:
    roles = {
        frame.identifier: f'ID column, in the space "{id_space(frame)}"',
        grouping_column(frame): "grouping column",
    }
    width = max(map(len, frame.schema), default=0)
    return [
        f"  {name:{width}}  {column_type(dtype).name:9}  {roles.get(name, '')}".rstrip()
        for name, dtype in frame.schema.items()
    ]


def describe_keys(keys: Keys) -> list[str]:
    columns = key_columns(keys)
    size = f", with {keys.size():,} keys" if isinstance(keys, KeySet) else ""
    return [f"Grouped by {quoted(columns)}{size}."] if columns else []


def _literals(column: str, dtype: DataType, values: Sequence[object]) -> list[Literal]:
    """The values in the column's own type."""
    frame, schema = public_frame({"values": list(values)})
    given, series = schema["values"], frame.to_series()
    dtype = STRING if dtype.is_text else dtype
    if (given.kind, dtype.kind) == (Kind.INT, Kind.FLOAT):
        given, series = dtype, series.cast(pl.Float64)
    if not dtype.is_scalar or given.kind not in (dtype.kind, Kind.NULL) or given.zone != dtype.zone:
        raise InvalidInputError(
            f'The partitions are of type {given}, but "{column}" is of type {dtype}.\n'
            f"List them as {dtype} values."
        )
    return [Literal(value, dtype) for value in series.to_physical()]
