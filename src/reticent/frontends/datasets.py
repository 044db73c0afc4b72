"""Opening the dataset that a declaration describes."""

import hashlib
import json
import math
import os
import weakref
from collections.abc import Iterator, Sized
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from typing import IO, Any, TypeVar, cast

import polars as pl

from reticent.core.curator import Curator
from reticent.core.errors import DataError, InvalidInputError, MissingLedgerError, unknown_column
from reticent.core.ledger.datasets import Contents, holds_digest
from reticent.core.ledger.state import checksum
from reticent.core.plan.declaration import Partitions, PrivacyUnit
from reticent.core.plan.expressions import Value
from reticent.core.plan.statistics import read_bounds
from reticent.core.plan.types import DataType, Kind, Schema, to_polars
from reticent.engines.appending import Arrival, Shelf
from reticent.engines.opening import Tracking, as_declared, open_curator
from reticent.engines.terms import contents_of
from reticent.frontends.context.context import Context
from reticent.frontends.context.declarations import unit_of
from reticent.frontends.declared import Declaration, Key, load, mark_created
from reticent.frontends.frame import Hints, constants_of, public_table, require_fitting
from reticent.frontends.ledger import Ledger
from reticent.io.databases import fetch, is_database, keep
from reticent.io.delta import is_delta
from reticent.io.engine_files import check_url, read_local_parquet, read_parquet, start
from reticent.io.engine_tables import Host, Private
from reticent.io.passwords import without_password
from reticent.io.paths import find_files, fixed_depth
from reticent.io.reading import (
    NOT_A_DATABASE,
    ColumnSpec,
    Layout,
    Reading,
    is_coded,
    read_copy,
    read_file,
    scan,
)
from reticent.io.source import Source

_READER = "1"
"""Raise this whenever the same bytes and declaration come to give other rows."""

_Table = TypeVar("_Table", bound=Private)


class _Unreadable(DataError):
    """The private table could not be read, and the message may quote it."""


@contextmanager
def _quoting() -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise _Unreadable(str(error)) from error


def _check_beside_keys(said: Sized | bool | None, keys: list[Key] | None) -> None:
    if said is None or said is False:
        return
    if not keys or len(set(keys)) < len(keys):
        raise InvalidInputError(
            "This needs the column's keys, each once.\nList them in keys = [...]."
        )
    if said is not True and len(said) != len(keys):
        raise InvalidInputError(
            f"There are {len(said)} of these, and {len(keys)} keys.\nGive one for each, in order."
        )


class Dataset:
    """Paths in the file are relative to it. The data is read when it is first needed."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.declared = declared = load(self.path, Declaration)
        with self._naming("budget"):
            self.total = declared.budget.loss
        with self._naming("unit"):
            if declared.unit.identifier is None and (
                declared.unit.max_rows or declared.unit.max_groups
            ):
                raise InvalidInputError(
                    "max_rows and max_groups limit an identifier's rows.\n"
                    "Name one, or use contributions."
                )
            unit = unit_of(**declared.unit.model_dump(exclude={"max_rows", "max_groups"}))
            assert isinstance(unit, PrivacyUnit)
            if unknown := unit.columns - declared.columns.keys():
                raise unknown_column(min(unknown), declared.columns)
            self.unit = unit
        with self._naming("partitions"):
            self.partitions = (
                Partitions(**declared.partitions.model_dump(exclude_none=True))
                if declared.partitions
                else None
            )
        self.is_database = is_database(declared.source)
        self.has_periods = bool(self.partitions and self.partitions.every)
        for key in ("table", "copy_in"):
            if getattr(declared, key) is not None and not self.is_database:
                with self._naming(key):
                    raise InvalidInputError(NOT_A_DATABASE)
        if self.is_database and declared.label is not None:
            with self._naming("label"):
                raise InvalidInputError(
                    "A label cannot vouch for a table that goes on changing.\nRemove it."
                )

    @property
    def location(self) -> str | Path:
        ledger = self.declared.ledger
        return ledger if "://" in ledger or "@" in ledger or "=" in ledger else self._beside(ledger)

    @property
    def located(self) -> Declaration:
        """The declaration with its paths in full, so that it holds wherever it is saved."""
        declared, ledger = self.declared, self.location
        return declared.replacing(
            source=declared.source if self.is_database else str(self._beside(declared.source)),
            copy_in=self._copies and str(self._copies),
            ledger=str(ledger.resolve()) if isinstance(ledger, Path) else ledger,
            public={name: str(self._beside(at)) for name, at in declared.public.items()},
        )

    @cached_property
    def host(self) -> Host | None:
        engine, settings = self.declared.engine, self.declared.settings
        if engine != "polars":
            with self._naming("settings" if settings else "engine"):
                return start(engine, settings)
        if settings:
            with self._naming("settings"):
                raise InvalidInputError("Polars takes none.\nName an engine, or remove them.")
        return None

    @cached_property
    def source(self) -> Private:
        return self.admitted(self._all_rows)

    def admitted(self, table: _Table) -> _Table:
        """The rows that have one of the keys of every exhaustive column."""
        keys = self._exhaustive(table.schema)
        if not keys:
            return table
        recipe = json.dumps([table.recipe, keys], sort_keys=True)
        return cast(_Table, table.keeping(keys, recipe))

    def _exhaustive(self, schema: Schema) -> dict[str, tuple[Value, ...]]:
        found = {}
        for name, column in self.declared.columns.items():
            keys = self._keys(name, schema[name])
            if column.exhaustive:
                found[name] = constants_of(keys or (), schema[name])
        return found

    def _keys(self, name: str, dtype: DataType) -> tuple[object, ...] | None:
        """A column's keys, checked with what is said of them."""
        column = self.declared.columns[name]
        for title in ("labels", "scores", "exhaustive"):
            with self._naming(f"columns.{name}.{title}"):
                _check_beside_keys(getattr(column, title), column.keys)
        with self._naming(f"columns.{name}.scores"):
            if column.scores:
                scores = [x for x in column.scores if x == x] or [math.nan]
                read_bounds((min(scores), max(scores)))
        if column.keys is None:
            return None
        with self._naming(f"columns.{name}.keys"):
            require_fitting(column.keys, dtype)
        return tuple(column.keys)

    @cached_property
    def _all_rows(self) -> Private:
        """An engine reads Parquet by itself. Other files are read here, and handed to it."""
        place, specs = self.declared.source, self._specs
        if self.has_periods:
            return self._read(self._files[-1:]).source
        if self.host is not None and "://" in place and not self.is_database:
            with self._naming("source"):
                check_url(self.host, place)
            with self._naming("columns"):
                return read_parquet(self.host, [place], specs)
        source = self.reading.source
        if self.host is None or self.reading.format != "Parquet":
            return source
        with self._naming("columns"):
            table = read_local_parquet(self.host, str(self._beside(place)), specs)
        return replace(table, recipe=source.recipe, marks=source.marks)

    @property
    def _specs(self) -> dict[str, ColumnSpec]:
        return {
            name: ColumnSpec(
                c.type, c.format, tuple(c.missing), None if c.keys is None else tuple(c.keys)
            )
            for name, c in self.declared.columns.items()
        }

    @cached_property
    def reading(self) -> Reading:
        return self._read(())

    @cached_property
    def _files(self) -> tuple[Path, ...]:
        """None where the table is not a set of files that can be read one by one."""
        place = str(self._beside(self.declared.source))
        is_whole = "://" in self.declared.source or is_delta(place)
        return () if is_whole else tuple(find_files(place))

    @cached_property
    def shelf(self) -> Shelf:
        """Names are from the fixed part of the source's path, so the folder may be moved."""
        if not (self.has_periods and self._files):
            return Shelf.of(self.admitted(self.reading.source))
        root = Path(*self._files[0].parts[: fixed_depth(str(self._beside(self.declared.source)))])
        paths = {Path(os.path.relpath(each, root)).as_posix(): each for each in self._files}

        def stamps() -> dict[str, list[int]]:
            found = ((name, path.stat()) for name, path in paths.items() if path.exists())
            return {name: [x.st_size, x.st_mtime_ns, x.st_ctime_ns] for name, x in found}

        @lru_cache(maxsize=4)
        def read(names: tuple[str, ...]) -> Source:
            return self.admitted(self._read(tuple(paths[name] for name in names)).source)

        return Shelf(cache(stamps), read)

    def append(
        self, through: object = None, correction: tuple[object, str] | None = None
    ) -> Arrival:
        """A new dataset is created with its partitions."""
        if (ledger := self.ledger()) is None:
            curator = self.open_as_curator(through=through)
            return Arrival(list(curator.account.balance().partitions))
        if self.partitions and not self.has_periods:
            ledger.add_partitions(self.partitions.values)
        now = Dataset(self.path)
        if self.is_database:
            now._copy = now._fetched()
        arrival = ledger._append(now.shelf, through, correction)
        if arrival.added or correction:
            now._keep_copy(None)
        return arrival

    def _read(self, among: tuple[Path, ...]) -> Reading:
        declared, columns = self.declared, self._specs
        if "://" in declared.source and not self.is_database:
            with self._naming("source"):
                raise InvalidInputError(
                    "This reads local files only.\nFor a query, name an engine that can reach "
                    "it. To check it, declare a local copy of a part."
                )
        source = self._beside(declared.source)
        given = declared.read.model_dump(exclude_none=True) if declared.read else {}
        # Nothing is detected: one row could then decide how all the others are read.
        plain: dict[str, Any] = {
            "separator": "\t" if ".tsv" in source.name.lower() else ",",
            "decimal": "," if given.get("thousands") == "." else ".",
            "thousands": "",
            "encoding": "utf-8",
            "header_row": 1,
            "sheet": 1,
            "date_format": "iso",
        }
        if not self.is_database and is_coded(among[0] if among else source):
            del plain["encoding"]  # Such a file names its own.
        with self._naming("read"):
            layout = replace(Layout(footer="", row_names=False), **(plain | given))
        if self.is_database:
            return read_copy(self._copy, layout, columns)
        read = partial(read_file, source, only_declared=True, may_scan=True, among=among)
        reading = read(layout, columns)
        # Levels that a file carries may have been taken from its rows, so they are not keys.
        if enums := [n for n, dtype in reading.source.schema.items() if dtype.kind is Kind.ENUM]:
            columns |= {name: replace(columns[name], type="string") for name in enums}
            reading = read(layout, columns)
        if reading.typed is not None:
            for name in (name for name, column in columns.items() if column.type is None):
                with self._naming(f"columns.{name}.type"):
                    raise InvalidInputError("A column of text needs its type.\nAdd it.")
        cells = {
            name: [c.type, c.format, c.missing, c.keys if c.type == "string" else None]
            for name, c in columns.items()
        }
        # With no header, the order of the names decides which column each one is.
        order = [list(columns)] if reading.layout.header_row == 0 else []
        if reading.layout.version is not None:
            given["version"] = reading.layout.version
        recipe = json.dumps([plain | given, cells, *order], sort_keys=True, default=str)
        if self.has_periods:
            return reading
        marks = self._marks(source, reading, recipe)
        if declared.label and "footer" not in given and (totals := reading.totals()):
            # With no digest, nothing tells whether its snapshot had these rows or not.
            raise DataError(
                f"{source} seems to end in totals, and has a label.\n"
                f'Add footer = "{totals}" under [read], or footer = "" if they are records.'
            )
        may_be_older = declared.created and "footer" not in given and not declared.label
        if may_be_older and not self._snapshot_marked(marks) and (totals := reading.totals()):
            # A snapshot that was taken without its footer, before those were declared, stays so.
            without = read(replace(layout, footer=totals), columns)
            if self._is_registered(without) and not self._is_registered(reading):
                reading, marks = without, marks[:1]
        reading.source.origin = source.resolve()
        return replace(reading, source=reading.source.described(recipe, marks))

    @property
    def _copies(self) -> Path | None:
        return None if self.declared.copy_in is None else self._beside(self.declared.copy_in)

    @cached_property
    def _copy(self) -> IO[bytes] | Path:
        """The database's rows as they were at the snapshot, if they were kept, or as they are."""
        kept = self.copy_of(self.declared.snapshot)
        return kept if kept and kept.is_file() else self._fetched()

    def _fetched(self) -> IO[bytes]:
        declared = self.declared
        with self._naming("source"):
            copy = fetch(declared.source, declared.table, declared.columns, self._copies)
        weakref.finalize(self, copy.close)  # Polars keeps a handle of its own.
        return copy

    def copy_of(self, snapshot: str | None) -> Path | None:
        """Where a snapshot's rows are kept, by default the newest's. Other columns go elsewhere."""
        declared = self.declared
        if self._copies is None or (ledger := self.ledger()) is None:
            return None
        with ledger._account.book() as book:
            entries = dict(book.state.snapshots)
            entry = entries.get(snapshot) if snapshot else max(entries.values())
            # Another ledger's snapshot may have had the same number, and this folder.
            salt = entry and (book.event(entry) or {})["salt"]
        read = [salt, without_password(declared.source), declared.table]
        mark = checksum(json.dumps([*read, sorted(declared.columns)]))
        return self._copies / f"entry-{entry}-{mark[:12]}.parquet" if entry else None

    def _keep_copy(self, snapshot: str | None) -> None:
        """Only rows that the ledger has taken for this snapshot are kept under its name."""
        path = self.copy_of(snapshot)
        if path and not path.exists() and not isinstance(self._copy, Path):
            with self._naming("copy_in"):
                keep(self._copy, path)

    def _marks(self, source: Path, reading: Reading, recipe: str) -> tuple[str, ...]:
        """Digests of the file's bytes and, where it is scanned, of those and how they are read.

        By the first, declaring fewer columns of the same file does not pass for other people. By
        the second, the ledger knows the rows without parsing them.
        """
        if self.declared.label is not None or not (source.is_file() or reading.source.is_scanned):
            return ()
        digests = []
        for each in find_files(str(source)):
            with each.open("rb") as file:
                digests.append(hashlib.file_digest(file, "sha256").hexdigest())
        whole = digests[0] if len(digests) == 1 else checksum(*digests)
        if not reading.source.is_scanned:
            return (whole,)
        kept = json.dumps(self._exhaustive(reading.source.schema), sort_keys=True)
        return whole, checksum(_READER, whole, recipe, kept)

    def _snapshot_marked(self, marks: tuple[str, ...]) -> Contents | None:
        ledger = self.ledger() if len(marks) > 1 else None
        if ledger is None:
            return None
        with ledger._account.book() as book:
            for _, entry in reversed(book.state.snapshots):
                event = book.event(entry) or {}
                if marks[1] in event["bare_digests"]:
                    return Contents(
                        event["schemas"], None, event["digest"], tuple(event["bare_digests"])
                    )
        return None

    def _is_registered(self, reading: Reading) -> bool:
        """Whether the ledger holds a snapshot of these rows."""
        ledger = self.ledger()
        if ledger is None:
            return False
        rows = as_declared(self.admitted(reading.source), self.unit)
        with ledger._account.book() as book:
            return any(holds_digest(book, x) for x in contents_of({"": rows}, None).bare_digests)

    @cached_property
    def contents(self) -> Contents:
        """What a ledger tells this state of the local file by."""
        return contents_of({"": self.admitted(self.reading.source)}, self.declared.label)

    def column_types(self) -> dict[str, tuple[str, pl.DataType]]:
        """Each column's kind and its type in Polars, as a query sees them."""
        schema = as_declared(self.reading.source, self.unit).schema
        return {
            name: (str(t.kind.value), to_polars(t)) for name, t in schema.items() if t.is_scalar
        }

    @cached_property
    def hints(self) -> Hints:
        bounds, keys, public = {}, {}, {}
        for name, column in self.declared.columns.items():
            dtype = self.source.schema[name]
            if column.bounds is not None:
                with self._naming(f"columns.{name}.bounds"):
                    if not dtype.is_numeric:
                        raise InvalidInputError(
                            f"Bounds are for numbers, not {dtype}.\n"
                            "Correct the type, or remove them."
                        )
                    bounds[name] = read_bounds(column.bounds)
            if (listed := self._keys(name, dtype)) is not None:
                keys[name] = listed
        for name, source in self.declared.public.items():
            if self._beside(source).resolve() == self._beside(self.declared.source).resolve():
                with self._naming(f"public.{name}"):
                    raise InvalidInputError(
                        "This is the private file.\nName one that anyone may see."
                    )
            public[name] = public_table(scan(self._beside(source)))
        unit, columns = self.declared.unit, self.declared.columns.items()
        return Hints(
            *(bounds, keys, public, unit.max_rows, unit.max_groups),
            {name: tuple(c.labels) for name, c in columns if c.labels},
            {n: tuple(x if x == x else None for x in c.scores) for n, c in columns if c.scores},
            self._exhaustive(self.source.schema),
            keys_in_python=self.declared.reuse,
        )

    def context(self, rehearsal: bool = False) -> Context:
        return Context(self.open(rehearsal=rehearsal), _hints=self.hints)

    def register_snapshot(self, name: str | None = None) -> str:
        """Admit the file as it is now, under the same budget. A new dataset is created with it."""
        name = name or self.declared.snapshot
        if ledger := self.ledger():
            now = Dataset(self.path) if self.is_database else self
            if self.is_database:
                now._copy = now._fetched()
            name = ledger.register_snapshot(now.source, name, label=self.declared.label)
            now._keep_copy(name)
            return name
        self.declared = self.declared.replacing(snapshot=name)
        return str(self.open().snapshot)

    def open(self, user: str | None = None, rehearsal: bool = False) -> Curator:
        """A reader's or an engine's own message may quote a row, so it is not shown here."""
        with suppress(_Unreadable):
            return self.open_as_curator(user, rehearsal)
        raise self._unreadable()

    def _read_quietly(self, names: tuple[str, ...]) -> Source:
        with suppress(DataError):
            (table := self.shelf.read(names)).check_text()
            return table
        raise self._unreadable()

    def _unreadable(self) -> DataError:
        return DataError(
            f"The file of {self.path} cannot be read as it is declared.\n"
            f"To see why, its curator can run: reticent check {self.path}"
        )

    def open_as_curator(
        self, user: str | None = None, rehearsal: bool = False, through: object = None
    ) -> Curator:
        """The first opening fixes the unit and the total, so a rehearsal leaves that for later."""
        declared = self.declared
        with _quoting():
            tables = {declared.name: (self.source, self.unit)}
        _ = self.hints
        tracking = Tracking(
            dataset=declared.name, partitions=self.partitions, user=user, reuse=declared.reuse
        )
        if self.has_periods:
            with _quoting():
                shelf = Shelf(self.shelf.files, self._read_quietly)
            tracking = replace(tracking, shelf=shelf, through=through)
        if not rehearsal or self.ledger() is not None:
            tracking = replace(
                tracking,
                ledger=self.location,
                snapshot=declared.snapshot,
                label=declared.label,
                create=not declared.created,
                contents=self._snapshot_marked(self.source.marks),
            )
        with _quoting():
            curator = open_curator(tables, self.total, None, tracking, self.host)
        if not rehearsal:
            self._keep_copy(curator.snapshot)
        if not rehearsal and not declared.created:
            mark_created(self.path, declared.holds_password)
        return curator

    def ledger(self) -> Ledger | None:
        """None until the dataset has been created."""
        try:
            return Ledger(self.location, self.declared.name)
        except MissingLedgerError:
            if self.declared.created:
                raise
            return None

    def _beside(self, name: str) -> Path:
        return self.path.parent / Path(name).expanduser()

    @contextmanager
    def _naming(self, key: str) -> Iterator[None]:
        try:
            yield
        except InvalidInputError as error:
            raise InvalidInputError(f"In {self.path}, at {key}: {error}") from None
