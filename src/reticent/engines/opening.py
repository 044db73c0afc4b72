"""Opening tables under a budget, on the engine that holds them. This is the curator's act."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from typing import Any, TypeVar, cast

import polars as pl

from reticent.core import totals
from reticent.core.accounting.loss import Allocation, PrivacyLoss
from reticent.core.curator import Curator, Timeline
from reticent.core.engine import Engine
from reticent.core.errors import DataError, InvalidInputError, unknown_column
from reticent.core.ledger.account import Account, read_label
from reticent.core.ledger.appends import registered
from reticent.core.ledger.datasets import Contents, Terms, open_dataset
from reticent.core.ledger.locations import open_database
from reticent.core.noise.entropy import is_seeded, uniform_below_each
from reticent.core.plan.declaration import Declaration, Partitions, PrivacyUnit, declared_names
from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.periods import Periods
from reticent.core.plan.tables import Aggregate, Field, Scan
from reticent.core.plan.types import INT
from reticent.core.plan.typing import resolve
from reticent.core.views import within
from reticent.engines.appending import Rows, Shelf, closing
from reticent.engines.hosts import digest_of, engine_for
from reticent.engines.polars.engine import PolarsEngine
from reticent.engines.polars.public import count_rows
from reticent.engines.terms import (
    contents_of,
    contents_of_values,
    digests_by,
    over_a_lifetime,
    terms_of,
)
from reticent.framework.jobs import Values
from reticent.io.engine_tables import Host, Private
from reticent.io.source import Source, reading

_Table = TypeVar("_Table", bound=Private)

_TOO_MANY_ROWS = 2**32 - 1
"""Polars numbers rows in 32 bits, and the exact totals on it rely on that."""


@dataclass(frozen=True, repr=False)
class Tracking:
    """Where a budget is kept, and which data it is for. By default, in memory."""

    ledger: object = None
    dataset: str | None = None
    snapshot: str | None = None
    label: str | None = None
    partitions: Partitions | None = None
    user: str | None = None
    create: bool = True
    reuse: bool = False
    contents: Contents | None = None
    """Of the data, where its bytes are those of a snapshot, so that no row need be read."""
    shelf: Shelf | None = None
    """With periods, all of the table's files. The table that is opened need then be only one."""
    through: object = None
    """The last period to close, if the dataset is new."""

    def __post_init__(self) -> None:
        for name in ("dataset", "snapshot", "label", "user"):
            if getattr(self, name) is not None:
                read_label(getattr(self, name), name)
        if self.durable and self.dataset is None:
            raise InvalidInputError(
                "A ledger keeps each budget under a name.\n"
                'Name the population that this one protects, as in dataset="visits".'
            )
        if not self.durable and (self.snapshot or self.label or not self.create):
            raise InvalidInputError(
                "snapshot, label and create need a durable ledger.\nPass ledger=."
            )

    @property
    def durable(self) -> bool:
        return self.ledger is not None


def open_curator(
    tables: Mapping[str, tuple[Private, PrivacyUnit]],
    total: PrivacyLoss,
    allocation: Allocation | None = None,
    tracking: Tracking | None = None,
    host: Host | None = None,
) -> Curator:
    """Queries run where one of the tables is, or else on `host`, or else on Polars."""
    tracking = tracking or Tracking()
    if getattr(tracking.partitions, "every", None) or any(u.per for _, u in tables.values()):
        return _open_periods(tables, total, allocation, tracking, host)
    given = {name: source for name, (source, _) in tables.items()}
    for source in given.values():
        if isinstance(source, Source) and _may_be_long(source):
            _check_length(source)
    if tracking.durable and tracking.label is None:
        given = {n: s.held() if isinstance(s, Source) else s for n, s in given.items()}
    sources = {name: as_declared(given[name], unit) for name, (_, unit) in tables.items()}
    catalog = {name: Declaration(sources[name].schema, unit) for name, (_, unit) in tables.items()}
    terms = terms_of(catalog, total, tracking.partitions)
    if not tracking.durable or tracking.label is not None:  # A digest reads every cell anyway.
        for source in sources.values():
            if isinstance(source, Source):
                source.check_text()
    engine = engine_for(sources, uniform_below_each, is_seeded, host)
    watchers = [_watcher(source, tracking.label) for source in given.values() if tracking.durable]
    stamps = tuple((watch, watch()) for watch in watchers)
    contents = tracking.contents or (
        contents_of(given, tracking.label) if tracking.durable else None
    )
    curator = _open(
        terms, contents, allocation, tracking, partial(_by_partition, given, tracking.partitions)
    )
    with curator.account.book() as book:
        timeline = (
            Timeline(registered(book, curator.snapshot).versions) if book.state.partial else None
        )
    return replace(curator, catalog=catalog, engine=engine, stamps=stamps, timeline=timeline)


def _by_partition(
    tables: Mapping[str, Private], partitions: Partitions | None, contents: Contents
) -> tuple[Contents, dict[str, object]]:
    names = declared_names(partitions) if partitions else ()
    return contents, digests_by(tables, partitions.column if partitions else None, names, contents)


def _open_periods(
    tables: Mapping[str, tuple[Private, PrivacyUnit]],
    total: PrivacyLoss,
    allocation: Allocation | None,
    tracking: Tracking,
    host: Host | None,
) -> Curator:
    """A query reads only the periods that it needs, and none if its answer is stored."""
    (name, (table, unit)), *others = tables.items()
    declared = tracking.partitions
    if not isinstance(declared, Partitions) or declared.every is None:
        raise InvalidInputError(
            "per needs partitions that are periods.\nDeclare them with a date column and every, "
            'as in partitions=dp.Partitions("day", every="day").'
        )
    if unit.per not in (None, declared.every, declared.column) or (
        unit.per and declared.most_per_person
    ):
        raise InvalidInputError(
            f"The unit and the partitions disagree on what is protected.\n"
            f'Write per="{declared.every}", and no most_per_person.'
        )
    if others or unit.public_keys or allocation or tracking.label or tracking.snapshot:
        raise InvalidInputError(
            "A dataset with periods is one table, with no margin, split budget, label or "
            "snapshot.\nLeave those out."
        )
    shelf, unit = tracking.shelf or Shelf.of(table), replace(unit, per=unit.per and declared.every)
    assert isinstance(table, Source)
    periods = Periods(declared.column, declared.every, (), declared.most_per_person)
    catalog = {name: Declaration(as_declared(table, unit).schema, unit, periods)}

    def first(contents: Contents) -> tuple[Contents, dict[str, Any]]:
        _, fields, bare = closing(
            shelf, periods, None, start=declared.start, through=tracking.through
        )
        return replace(contents, bare_digests=tuple(bare)), fields

    terms = terms_of(catalog, total, declared)
    curator = _open(terms, contents_of({name: table}, None, False), allocation, tracking, first)
    with curator.account.book() as book:
        known = registered(book)

    @lru_cache(maxsize=32)
    def opened(names: tuple[str, ...]) -> tuple[Engine, Callable[[], None]]:
        rows = Rows(shelf, replace(periods, names=names), known, table)

        def engine() -> Engine:
            sources = {name: as_declared(rows.source, unit)}
            return engine_for(sources, uniform_below_each, is_seeded, host)

        return cast(Engine, _Deferred(cache(engine))), rows.check

    protects = curator.protects + over_a_lifetime(total, unit.per)
    timeline = Timeline(known.versions, opened)
    return within(
        replace(curator, catalog=catalog, protects=protects, partitions=None, timeline=timeline),
        known.versions,
    )


class _Deferred:
    """An engine whose table is not read until it is asked about private rows."""

    count_rows = staticmethod(count_rows)

    def __init__(self, engine: Callable[[], Engine]) -> None:
        self._engine = engine

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine(), name)


def _may_be_long(source: Source) -> bool:
    """Counting text means parsing it, so its size goes first: each cell takes a byte or more."""
    if source.is_scanned:
        size = sum(stamp[0] for stamp in source.stamp() if stamp)
        return size >= _TOO_MANY_ROWS * len(source.schema)
    return source._files != () or pl.get_index_type() != pl.UInt32


def _check_length(source: Source) -> None:
    """It counts a filler column: on Polars 1.36 the length of a bare scan wraps round."""
    with reading("The table", "Check that its file is whole."):
        try:
            rows = source.frame({}).select(pl.len()).collect(engine="streaming").item()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            if "maximum length" not in str(error):
                raise
            rows = _TOO_MANY_ROWS
    if rows >= _TOO_MANY_ROWS:
        raise DataError(
            f"The table is too long for Polars, which takes up to {_TOO_MANY_ROWS - 1:,} rows.\n"
            "Keep it as Parquet, and pass it as a DuckDB relation or a Spark frame. "
            'In a declaration, set engine = "duckdb" or "spark".'
        )


def _watcher(source: Private, label: str | None) -> Callable[[], object]:
    """What changes when a table does. An engine's table can only be read again, or vouched for."""
    if isinstance(source, Source):
        return source.stamp
    return partial(digest_of, source) if label is None else lambda: label


def open_values(
    values: Values, total: PrivacyLoss, allocation: Allocation | None, tracking: Tracking
) -> Curator:
    """Open a budget for plain values, which have no table and need no engine."""
    if tracking.partitions is not None:
        raise InvalidInputError("Partitions are by a column, and plain values have none.")
    if getattr(values.unit, "per", None):
        raise InvalidInputError("per needs a table with a column of dates.\nLeave it out.")
    neighbours = {"metric": values.space[1].name, "distance": str(values.distance)}
    terms = Terms({"units": {}, "partitions": None, "words": str(values.unit), **neighbours}, total)
    contents = contents_of_values(values.data, tracking.label) if tracking.durable else None
    return replace(_open(terms, contents, allocation, tracking), values=values)


def _open(
    terms: Terms,
    contents: Contents | None,
    allocation: Allocation | None,
    tracking: Tracking,
    detailed: Callable[[Contents], tuple[Contents, Mapping[str, Any]]] = lambda x: (x, {}),
) -> Curator:
    if tracking.reuse and allocation is not None:
        raise InvalidInputError(
            "With reuse a query pays only for what is new, so the budget is not split in advance.\n"
            "Leave out the split, and give each query a share= or an accuracy=."
        )
    database = open_database(tracking.ledger, tracking.create)
    account = Account(database, tracking.dataset or "data", tracking.user)
    snapshot = open_dataset(account, terms, contents, tracking.snapshot, tracking.create, detailed)
    engine, protects = engine_for({}, uniform_below_each, is_seeded), terms.declaration["words"]
    if tracking.reuse:
        with account.book() as book:
            book.require_newest("Reuse")
    reuse = tracking.reuse and not terms.total.unlimited
    return Curator(
        account, {}, engine, allocation, protects, snapshot, tracking.partitions, reuse=reuse
    )


def as_declared(source: _Table, unit: PrivacyUnit) -> _Table:
    if missing := unit.columns - source.schema.keys():
        raise unknown_column(min(missing), source.schema)
    for name in (name for limit in unit.limits if limit.rows for name in limit.by):
        if source.merges(name):
            raise InvalidInputError(
                f'Reading "{name}" as {source.schema[name]} may merge its groups, so a limit on '
                "rows in each would not hold.\nCast the column before passing the table, and "
                "declare the limit that is then true."
            )
    if unit.identifier is None:
        return source
    source = cast(_Table, source.identified_by(unit.identifier))
    dtype = source.schema[unit.identifier]
    if not dtype.is_scalar or source.merges(unit.identifier):
        raise InvalidInputError(
            f'"{unit.identifier}" cannot tell people apart when it is read as {dtype}.\n'
            "Use a column of integers or text as the identifier, in the type that it is stored in."
        )
    return source


def in_memory(curator: Curator) -> Curator:
    """It keeps the snapshot's rows, whatever then becomes of their files."""
    assert isinstance(curator.engine, PolarsEngine)
    sources = {name: each.loaded() for name, each in curator.engine.sources.items()}
    curator.require_unchanged()
    return replace(curator, engine=engine_for(sources, uniform_below_each, is_seeded), stamps=())


def sizes_of(
    curator: Curator, longest: Mapping[str, int]
) -> tuple[int, dict[str, tuple[int, bool]]]:
    """For its curator: a table's rows, and each text's characters and whether any cell has more."""
    ((name, table),) = curator.catalog.items()
    inputs: list[Field] = []
    for column, most in longest.items():
        length = Call("length", (Column(column),))
        for each in length, Call("subtract", (length, Literal(most, INT))):
            inputs.append(Field(str(len(inputs)), *resolve(each, table.schema)))
    needs = [totals.GridSum(i, totals.Grid(1, 0, 2**31)) for i in range(len(inputs))]
    reading = curator.engine.read(Aggregate(Scan(name), (), tuple(inputs), ()), {}, None)
    wanted: list[totals.Total] = [totals.Rows(), *needs]
    found = reading.cells(wanted).exact.totals
    sums = (int(found[each][0]) for each in wanted)
    return next(sums), {column: (next(sums), bool(next(sums))) for column in longest}
