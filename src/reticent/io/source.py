"""A private table, read by its declared types."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path

import polars as pl

from reticent.core.errors import DataError, ReticentError
from reticent.core.plan.expressions import Value
from reticent.core.plan.types import (
    OTHER,
    STRING,
    TIME,
    DataType,
    Kind,
    Schema,
    from_polars,
    to_series,
)
from reticent.io.conversion import check_conversion, clean, convert
from reticent.io.passwords import has_password, masked
from reticent.io.schema import read_declaration


class Source:
    """A private table, ready to be given to a context. Only its `schema` is public."""

    def __init__(
        self,
        rows: pl.LazyFrame,
        schema: object = None,
        files: Sequence[Path] | None = (),
        readers: Mapping[str, Callable[[pl.Expr], pl.Expr]] | None = None,
        check: Callable[[], None] | None = None,
    ) -> None:
        """Wrap rows that are known to read without error; `schema` overrides their types.

        `files` are those that each query reads anew, or None where they are not known.
        `readers` take some columns to their types, row by row, in place of the usual conversion.
        `check` raises whatever reading the files could, where that needs no parsing.
        """
        self._files, self._check = files, check
        self.origin: Path | Callable[[], object] | None = None
        """The file that it was read from, or a weak reference to the frame that it was made of."""
        self.recipe: str | None = None
        self.marks: tuple[str, ...] = ()
        stored = rows.collect_schema()
        if not stored:
            raise DataError("The table has no columns.\nPass a table with at least one.")
        found = {name: from_polars(dtype) for name, dtype in stored.items()}
        declared = read_declaration(schema, found)
        for name, dtype in declared.items():
            check_conversion(name, found[name], dtype)
        self._schema = Columns({name: as_inferred(t) for name, t in found.items()} | declared)
        self._stored = stored
        self._converted = {name for name, dtype in declared.items() if dtype != found[name]}
        self._readers = dict(readers or {})
        self._converted |= self._readers.keys()
        # Polars takes some names for patterns, so columns go by their positions.
        self._slots = {name: f"column {position}" for position, name in enumerate(stored)}
        self._rows = rows.select(
            pl.nth(position).alias(slot) for position, slot in enumerate(self._slots.values())
        )

    @property
    def schema(self) -> Schema:
        """The name and type of each column."""
        return self._schema

    @property
    def is_scanned(self) -> bool:
        """Whether it is text that each query parses anew."""
        return self._check is not None

    def frame(self, names: Mapping[str, str]) -> pl.LazyFrame:
        """For engines: the cleaned columns that `names` lists, each under its new name.

        With no names there is one filler column, which keeps the number of rows.
        """
        if not names:
            return self._rows.select(pl.first().is_null().alias("filler"))
        unread = any(self._schema[name].kind in (Kind.NULL, Kind.OTHER) for name in names)
        if not unread and self._converted.isdisjoint(names):
            return self._rows.select(self._read(name).alias(new) for name, new in names.items())
        # `with_columns` stretches a constant to the table's length; `select` would not.
        cleaned = self._rows.with_columns(
            self._read(name).alias(self._slots[name]) for name in names
        )
        return cleaned.select(pl.col(self._slots[name]).alias(new) for name, new in names.items())

    def held(self) -> "Source":
        """For snapshots: the same table, kept in memory if its files cannot be watched."""
        if self._files is not None:
            return self
        kept = copy(self)
        with reading("The LazyFrame", "Open its file with dp.scan(path)."):
            kept._rows, kept._files = self._rows.collect(engine="streaming").lazy(), ()
        return kept

    def loaded(self) -> "Source":
        """For the service: the same table, parsed once and kept in memory."""
        kept = copy(self)
        with reading("The table", "Check that its file is whole."):
            rows = self.frame(self._slots).collect(engine="streaming")
        kept._rows, kept._stored = (
            rows.lazy(),
            pl.Schema(zip(self._slots, rows.dtypes, strict=True)),
        )
        kept._readers, kept._check = {}, None
        return kept

    def check_text(self) -> None:
        """For contexts: decode a file's text now, since one bad cell would make a query fail."""
        if self._check:
            with reading("The table's file", "Check that it is whole."):
                self._check()
            return
        types = ((name, from_polars(dtype)) for name, dtype in self._stored.items())
        slots = [self._slots[name] for name, dtype in types if (dtype.item or dtype).is_text]
        if slots and self._files != ():
            with reading("The table's text", "Write the file again, with all its text in UTF-8."):
                self._rows.select(pl.col(slots).hash().max()).collect(engine="streaming")

    def described(self, recipe: str, marks: tuple[str, ...]) -> "Source":
        """For snapshots: the same table, knowing how its file was read and that file's digest."""
        known = copy(self)
        known.recipe, known.marks = recipe, marks
        return known

    def keeping(self, keys: Mapping[str, Sequence[Value]], recipe: str) -> "Source":
        """For declarations: only the rows with one of these values in each of these columns."""
        tests = (
            self._read(name).is_in(to_series(values, self._schema[name]).implode())
            for name, values in keys.items()
        )
        kept = self._passing(pl.all_horizontal(tests))
        kept.recipe = recipe
        return kept

    def where(self, name: str, test: Callable[[pl.Expr], pl.Expr]) -> "Source":
        """For periods: only the rows whose value in one column passes."""
        return self._passing(test(self._read(name)))

    def distinct(self, name: str, key: Callable[[pl.Expr], pl.Expr]) -> list[str]:
        """For periods: the texts that `key` makes of one column."""
        self.check_text()
        with reading("The table", "Check that its file is whole."):
            keys = self.frame({name: "values"}).unique().select(key(pl.first())).unique()
            return sorted(keys.collect(engine="streaming").to_series())

    def _passing(self, test: pl.Expr) -> "Source":
        kept = copy(self)
        # A filter on a computed column cannot be moved into the scan.
        kept._rows = self._rows.with_columns(passes=test).filter("passes").drop("passes")
        return kept

    def stamp(self) -> list[tuple[int, ...] | None]:
        """For snapshots: what changes when a file is rewritten. No row is read."""
        found = (file.stat() if file.exists() else None for file in self._files or ())
        # A copy may keep the size and the time of writing, but not the time of the last change.
        return [x and (x.st_size, x.st_mtime_ns, x.st_ctime_ns, x.st_ino) for x in found]

    def merges(self, name: str) -> bool:
        """For declarations: whether ordinary values that differ may be read as equal."""
        stored = self._stored[name]
        too_wide = stored in (pl.UInt64, pl.Int128, pl.UInt128) or stored.is_decimal()
        too_fine = getattr(stored, "time_unit", None) == "ns"
        return too_wide or too_fine or name in self._converted

    def identified_by(self, name: str) -> "Source":
        """For declarations: the same table, with wide numbers in a column read as their digits.

        Equal numbers give equal text whatever their type, and different ones never do.
        """
        stored = self._stored[name]
        if not (self.merges(name) and stored.is_numeric()) or name in self._converted:
            return self
        digits = pl.col(self._slots[name]).cast(pl.String)
        if getattr(stored, "scale", 0):
            digits = digits.str.strip_chars_end("0").str.strip_chars_end(".")
        exact = copy(self)
        exact._rows = self._rows.with_columns(digits)
        exact._stored = pl.Schema({**self._stored, name: pl.String()})
        exact._schema = Columns({**self._schema, name: STRING})
        return exact

    def with_times(self) -> "Source":
        """For public keys: the same table, with its times of day read."""
        timed = copy(self)
        times = {name: TIME for name, dtype in self._stored.items() if dtype == pl.Time}
        timed._schema = Columns({**self._schema, **times})
        return timed

    def _read(self, name: str) -> pl.Expr:
        stored, wanted = self._stored[name], self._schema[name]
        if wanted.kind in (Kind.NULL, Kind.OTHER):
            return pl.lit(None)
        cleaned = clean(pl.col(self._slots[name]), stored)
        if name in self._readers:
            return self._readers[name](cleaned)
        return convert(cleaned, from_polars(stored), wanted)

    def __repr__(self) -> str:
        return f"Source({self._schema!r})"


def as_inferred(dtype: DataType) -> DataType:
    """A stored time of day is read only if declared, since ledgers pin it as an unread column."""
    return OTHER if (dtype.item or dtype).kind is Kind.TIME else dtype


class Columns(Mapping[str, DataType]):
    """A schema that cannot be changed and that prints briefly."""

    def __init__(self, types: dict[str, DataType]) -> None:
        self._types = types

    def __getitem__(self, name: str) -> DataType:
        return self._types[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def __len__(self) -> int:
        return len(self._types)

    def __repr__(self) -> str:
        return repr({name: str(dtype) for name, dtype in self._types.items()})


@contextmanager
def reading(what: object, fix: str) -> Iterator[None]:
    """Raise `DataError` for whatever fails inside, a user's own function included."""
    try:
        yield
    except ReticentError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        failure = DataError(f"{masked(str(what))} could not be read: {masked(cause)}\n{fix}")
        raise failure from (None if has_password(error) else error)


def check_dictionaries(scanned: pl.LazyFrame) -> None:
    """Some versions of Polars open an ordered Parquet dictionary, then fail on its rows."""
    if pl.Categorical in scanned.collect_schema().dtypes():
        with reading("A categorical column", "Upgrade Polars, or store the column as text."):
            scanned.select(pl.col(pl.Categorical)).head(1).collect()
