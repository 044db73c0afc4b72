"""Reading a file as a private table, with an account of how it was read."""

import os
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import IO

import polars as pl

from reticent.core.errors import DataError, InvalidInputError, ReticentError, quoted
from reticent.core.plan.types import FLOAT, INT, DataType
from reticent.io.blocks import Blocks, JsonBlocks, settled
from reticent.io.codebooks import PROGRAMS, Codes, kind_of, read_coded
from reticent.io.conversion import check_format, convert
from reticent.io.databases import fetch, is_database, open_copy
from reticent.io.delta import is_delta, scan_delta
from reticent.io.formats import read_grid
from reticent.io.grid import Grid, Notes, header_doubt, joined, looks_like_data, with_names
from reticent.io.parquet import ParquetTable, scan_parquet
from reticent.io.paths import claims_parquet, find_files
from reticent.io.scanning import Typed, sample_of, scanned, unreadable
from reticent.io.schema import ColumnSpec, Layout, match_columns, names_any, read_declaration
from reticent.io.source import Source, reading
from reticent.io.text_table import (
    TypedColumn,
    drop_non_records,
    note_last_row,
    note_long_rows,
    resolve_column,
    resolve_marks,
)

__all__ = ["ColumnSpec", "Layout", "Reading", "read_file"]

NOT_A_DATABASE = "This goes only with a postgresql:// URL.\nLeave it out for a file."
_DETECT = Layout()
_HELD = 2**23
"""Text of up to this many bytes is parsed once, and held."""


@dataclass(frozen=True)
class Reading:
    """Passing `layout` and `columns` back to `read_file` reads the same, with no detection.

    All but `source` may quote the data, and is for the curator alone.
    """

    source: Source
    layout: Layout
    columns: dict[str, ColumnSpec]
    format: str
    notes: list[str]
    doubts: list[str]
    """The notes about what may have been misread."""
    unreadable: Callable[[], list[tuple[str, int, str]]]
    """For each column with cells that do not fit its type: how many, and the first."""
    totals: Callable[[], str] = str
    """The `footer` that would be detected, whichever was given."""
    typed: Typed | None = None
    """None where the source stores its own types."""
    codebook: dict[str, Codes] = field(default_factory=dict)


def scan(
    path: str | os.PathLike[str],
    *,
    schema: Mapping[str, object] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
    footer: str | None = None,
    row_names: bool | None = None,
    version: int | None = None,
    table: str | None = None,
) -> Source:
    """Open a file or a database table, to pass to a context as its data.

    Types and options that you do not give are worked out from the rows. That is the curator's act,
    outside the privacy guarantee, as are the errors and warnings raised here. Give them all to
    keep the reading of each row independent of the others.

    Args:
        path: A local CSV, TSV, JSON Lines, xlsx or Parquet file, or a folder or glob of them. It
            may also be an SPSS, Stata or SAS file, a Delta table's folder, or a `postgresql://`
            URL, whose table is read now and held in memory.
        schema: The types of some or all columns, by name. A type is a Polars type, a Python type,
            or one of "int", "float", "string", "bool", "date" and "datetime". A cell that does not
            fit its column's type is null.
        separator: The character between the cells of a text file.
        decimal: The decimal mark.
        thousands: The mark between groups of digits, or "" for none.
        encoding: The encoding of a text file.
        header_row: The row that holds the names of the columns, counted from 1. A file with no
            header needs 0. `schema` then names its columns in order, and any others are called
            `column_2` and so on.
        sheet: The name of a workbook's sheet, or its position counted from 1.
        date_format: How dates are written, such as "%d/%m/%Y".
        footer: The label of rows that are totals, or "" for none.
        row_names: Whether each row starts with a name that has no heading, as R writes them.
        version: The version of a Delta table.
        table: The table or view of a PostgreSQL database.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InvalidInputError(
            "dp.scan needs the path of a file or a folder.\n"
            "A frame needs no scan: pass it as data= directly."
        )
    marks = separator, decimal, thousands, encoding
    layout = Layout(*marks, header_row, sheet, date_format, footer, row_names, version)
    names = [str(name) for name in schema] if isinstance(schema, Mapping) else []
    types = read_declaration(schema, names)
    columns = {name: ColumnSpec(t.kind.value, keys=t.levels) for name, t in types.items()}
    if is_database(path):
        return read_copy(fetch(str(path), table, None), layout, columns, types).source
    if table is not None:
        raise InvalidInputError(f"table cannot be {table!r}. {NOT_A_DATABASE}")
    result = read_file(path, layout, columns, types=types)
    for doubt in result.doubts:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    result.source.origin = Path(path).expanduser().resolve()
    return result.source


def read_file(
    path: str | os.PathLike[str],
    layout: Layout = _DETECT,
    columns: Mapping[str, ColumnSpec] | None = None,
    *,
    only_declared: bool = False,
    types: Mapping[str, DataType] | None = None,
    sure_of_header: bool = False,
    may_scan: bool = False,
    among: Sequence[Path] = (),
) -> Reading:
    """Read a file, detecting from its rows whatever `layout` and `columns` leave open.

    `types` gives declared columns a type that a spec cannot name, such as an enum. Text is
    read now, in full, so that nothing in it can make a later query fail. With `may_scan`, large
    text files are left where they are, and their source's `check_text` sees to that. With
    `sure_of_header`, a detected header that looks like data is refused, and not only doubted.
    `among` names the only files of the path to read.
    """
    declared = _Declared(columns or {}, types or {}, only_declared).checked(layout)
    fix = "Check that it is a complete CSV, xlsx, Parquet or JSON Lines file that you may read."
    with reading(path, fix):
        if is_delta(os.fspath(path)):
            table, files, version = scan_delta(os.fspath(path), layout.version)
            found = _read_stored("Delta Lake", table, files, layout, declared)
            return replace(found, layout=replace(found.layout, version=version))
        files = list(among) or find_files(os.fspath(path))
        if layout.version is not None:
            raise InvalidInputError(f"{path} is not a Delta table.\nLeave out version.")
        if any(map(claims_parquet, files)):
            table = scan_parquet(files, os.fspath(path), declared.specs)
            return _read_stored("Parquet", table, files, layout, declared)
        if any(map(kind_of, files)):
            return _read_coded(files, layout, declared)
        is_large = may_scan and sum(map(_weight, files)) > _HELD
        return (
            (is_large and _scan_json_lines(files, layout, declared))
            or (is_large and _scan_text(files, layout, declared, sure_of_header))
            or _read_text(files, layout, declared, sure_of_header)
        )


def read_copy(
    copy: IO[bytes] | Path,
    layout: Layout = _DETECT,
    columns: Mapping[str, ColumnSpec] | None = None,
    types: Mapping[str, DataType] | None = None,
) -> Reading:
    """Read the rows that were fetched from a database."""
    declared = _Declared(columns or {}, types or {}, only=False).checked(layout)
    with reading("The copy of the table", "Restore it from a backup, or delete it."):
        table, numbers = open_copy(copy)
    names = table.collect_schema().names()
    floats = (name for at, name in declared.keep(names).items() if names[at] in numbers)
    specs = {n: replace(x := declared.spec(n), type=x.type or "float") for n in floats}
    declared = replace(declared, specs={**declared.specs, **specs})
    files = [copy] if isinstance(copy, Path) else []
    return _read_stored("PostgreSQL", table, files, layout, declared)


def is_coded(path: Path) -> bool:
    """Whether it is from SPSS, Stata or SAS. What cannot be opened is left for `read_file`."""
    with suppress(OSError, ReticentError):
        return kind_of(find_files(str(path))[0]) is not None
    return False


def _weight(file: Path) -> int:
    return file.stat().st_size * (8 if file.suffix.lower() == ".gz" else 1)


@dataclass(frozen=True)
class _Declared:
    specs: Mapping[str, ColumnSpec]
    types: Mapping[str, DataType]
    only: bool

    def checked(self, layout: Layout) -> "_Declared":
        for form in {layout.date_format, *(spec.format for spec in self.specs.values())}:
            if form is not None:
                check_format(form)
        return self

    def keep(self, names: Sequence[str]) -> dict[int, str]:
        """The name of each column that is kept, by its position in the file."""
        matched = match_columns(self.specs, names)
        kept = matched if self.only else dict(enumerate(names)) | matched
        if repeated := [name for name, count in Counter(kept.values()).items() if count > 1]:
            raise DataError(
                f"The header repeats {quoted(repeated)}.\n"
                "Give each column its own name, or set header_row if it is on another line."
            )
        return kept

    def spec(self, name: str) -> ColumnSpec:
        return self.specs.get(name, ColumnSpec())


def _read_coded(files: Sequence[Path], layout: Layout, declared: _Declared) -> Reading:
    if len(files) > 1 or (kind := kind_of(files[0])) is None:
        raise DataError(
            "Several files match, and some are from SPSS, Stata or SAS, whose codes may differ.\n"
            "Name one file, or append them in their own program first."
        )
    program = PROGRAMS[kind]
    with reading(files[0], f"Check that it is a whole {program} file."):
        rows, codes = read_coded(files[0], kind, declared.specs, declared.only, layout.encoding)
    unreadable = _read_stored(program, rows.lazy(), [], layout, declared).unreadable
    # No two floats give one int, so a column that is converted here can still identify people.
    whole = (
        convert(pl.nth(at), FLOAT, INT)
        for at, name in declared.keep(rows.columns).items()
        if declared.spec(name).type == "int" and rows.dtypes[at].is_float()
    )
    found = _read_stored(program, rows.with_columns(whole).lazy(), [], layout, declared)
    layout = replace(found.layout, encoding=layout.encoding)
    return replace(found, layout=layout, codebook=codes, unreadable=unreadable)


def _read_stored(
    form: str, table: pl.LazyFrame, files: list[Path], layout: Layout, declared: _Declared
) -> Reading:
    kept = declared.keep(table.collect_schema().names())
    table = table.select(pl.nth(position).alias(name) for position, name in kept.items())
    layout = Layout(
        decimal=layout.decimal or ("," if layout.thousands == "." else None),
        thousands=layout.thousands,
        date_format=layout.date_format,
    )
    specs = {name: declared.spec(name) for name in kept.values()}
    stored = ParquetTable(table, files, specs, declared.types, layout)
    return Reading(stored.source(), layout, stored.specs, form, [], [], stored.unreadable)


def _read_text(
    files: Sequence[Path], given: Layout, declared: _Declared, sure_of_header: bool
) -> Reading:
    """The first file settles the layout of the others."""
    notes = Notes()
    form, grid, layout = read_grid(files[0], given, notes)
    grids = [grid]
    for file in files[1:]:
        other, each, _ = read_grid(file, replace(layout, encoding=given.encoding), notes)
        if other != form or (form != "JSON Lines" and not _are_alike(each.names, grid.names)):
            raise _unlike(file, files[0])
        grids.append(each)
    if len(files) > 1:
        if layout.footer is None and form != "JSON Lines":
            layout = replace(layout, footer=drop_non_records(grid, {}, None, Notes())[1])
        grid = joined(grids)
        notes.add(f"Read {len(files):,} files. Lines are counted within each.")
    return _read_named(files[0], form, grid, given, layout, declared, notes, sure_of_header)


def _are_alike(names: Sequence[str], others: Sequence[str]) -> bool:
    return names == others or (sorted(names) == sorted(others) and len(set(names)) == len(names))


def _unlike(file: Path, first: Path) -> DataError:
    return DataError(
        f"{file} and {first} differ in their format or their columns.\n"
        "Give every file the same header, or leave the stray ones out with a glob."
    )


def _scan_json_lines(files: Sequence[Path], given: Layout, declared: _Declared) -> Reading | None:
    """None unless they are JSON Lines, and nothing is left to detect."""
    names, types = list(declared.specs), [spec.type for spec in declared.specs.values()]
    if not declared.only or None in (given.encoding, given.decimal, given.thousands, *types):
        return None
    if not all(JsonBlocks.fits(x, given, () if i else names) for i, x in enumerate(files)):
        return None
    layout = replace(
        given, separator=None, header_row=None, sheet=None, footer=None, row_names=None
    )
    first = JsonBlocks(files[0], layout, ()).first.names
    blocks = [JsonBlocks(file, layout, sorted(names, key=first.index)) for file in files]
    found = _read_cells("JSON Lines", blocks[0].first, layout, declared, Notes())
    assert found.typed is not None
    parts = [(each, found.typed) for each in blocks]
    return replace(found, source=scanned(parts), unreadable=partial(unreadable, parts))


def _scan_text(
    files: Sequence[Path], given: Layout, declared: _Declared, sure_of_header: bool
) -> Reading | None:
    """None unless they are CSV files with their columns in one order."""
    notes = Notes()
    layout = settled(files[0], given, notes)
    if layout is None:
        return None
    blocks = [Blocks(files[0], layout, notes)]
    for file in files[1:]:
        if (own := settled(file, replace(layout, encoding=given.encoding), notes)) is None:
            return None
        blocks.append(Blocks(file, own, notes))
        if blocks[-1].first.names != blocks[0].first.names:
            return None

    def read(grid: Grid, notes: Notes) -> Reading:
        assert layout is not None
        return _read_named(files[0], "CSV", grid, given, layout, declared, notes, sure_of_header)

    def inferred(grid: Grid) -> dict[int, TypedColumn]:
        typed = read(grid, Notes()).typed
        return (
            {at: x for at, x in typed.columns.items() if not typed.specs[at].type} if typed else {}
        )

    if len(files) > 1 and layout.footer is None:
        ending = sample_of(blocks[:1], lambda _: {})
        layout = replace(layout, footer=drop_non_records(ending, {}, None, Notes())[1])
    is_open = None in (given.decimal, given.thousands, given.footer) or not declared.only
    if is_open:
        notes.add("The file is large, so these notes count only some of the cells that they name.")
    found = read(sample_of(blocks, inferred) if is_open else blocks[0].first, notes)
    assert found.typed is not None
    parts = [(each, found.typed) for each in blocks]
    return replace(
        found,
        source=scanned(parts),
        unreadable=partial(unreadable, parts),
        totals=lambda: read(sample_of(blocks, lambda _: {}), Notes()).totals(),
    )


def _read_named(
    path: Path,
    form: str,
    grid: Grid,
    given: Layout,
    layout: Layout,
    declared: _Declared,
    notes: Notes,
    sure_of_header: bool,
) -> Reading:
    """A header is beyond doubt once its line is given, or a declared name is found in it."""
    if layout.header_row == 0:
        grid = with_names(path, grid, declared.specs, declared.only)
    elif layout.header_row and not names_any(declared.specs, grid.names):
        if declared.only and declared.specs:
            raise InvalidInputError(
                f'There is no column "{next(iter(declared.specs))}" on line {layout.header_row} of '
                f"{path}, nor any other that is declared.\nIf the file has no header, set "
                "header_row=0 under [read]. Otherwise check the names, separator and header_row."
            )
        if given.header_row is None and looks_like_data(grid):
            # Any other note or error may name a column, and so quote the row.
            cause, fix = header_doubt(layout.header_row)
            if not sure_of_header:
                with suppress(ReticentError):
                    found = _read_cells(form, grid, layout, declared, notes)
                    return replace(found, notes=[f"{cause} {fix}"], doubts=[f"{cause} {fix}"])
            raise DataError(f"{path}: {cause}\n{fix}")
    return _read_cells(form, grid, layout, declared, notes)


def _read_cells(
    form: str, grid: Grid, layout: Layout, declared: _Declared, notes: Notes
) -> Reading:
    # A first column with no name holds the labels of the rows, as pandas and R write them.
    names = [name or (f"column {i + 1}" if i else "") for i, name in enumerate(grid.names)]
    kept = {
        position: name
        for position, name in declared.keep(names).items()
        if grid.names[position] or name in declared.specs or grid.cells[:, position].count()
    }
    specs = {name: declared.spec(name) for name in kept.values()}
    infers = any(spec.type is None for spec in specs.values())
    totals = ""
    if form != "JSON Lines":
        by_position = {at: specs[name] for at, name in kept.items()}
        grid, footer, totals = drop_non_records(grid, by_position, layout.footer, notes)
        layout = replace(layout, footer=footer)
        note_long_rows(grid, notes, doubt=infers)
    texts = {name: grid.column(position, name) for position, name in kept.items()}
    layout = resolve_marks(texts, specs, layout, notes)
    typed = {
        name: resolve_column(text, specs[name], declared.types.get(name), layout, notes)
        for name, text in texts.items()
    }
    table = pl.DataFrame({name: column.values() for name, column in typed.items()})
    if infers and form != "JSON Lines":
        note_last_row(grid, table, notes)
    return Reading(
        Source(table.lazy()),
        layout,
        {name: column.spec for name, column in typed.items()},
        form,
        notes.all,
        notes.doubts,
        lambda: [found for column in typed.values() if (found := column.unreadable())],
        lambda: totals,
        Typed(
            {at: typed[name] for at, name in kept.items()},
            {at: specs[name] for at, name in kept.items()},
            len(grid.names),
            layout.footer,
        ),
    )
