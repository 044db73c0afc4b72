"""Parquet files as a lazy table, with the declared specs applied to the types they store."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from reticent.core.errors import DataError
from reticent.core.plan.types import STRING, DataType, Kind, from_polars
from reticent.io.conversion import PARSED_KINDS, convert, is_missing, read_text, recode
from reticent.io.grid import shown
from reticent.io.paths import claims_parquet, fixed_depth
from reticent.io.schema import ColumnSpec, Layout, read_type
from reticent.io.source import Source, as_inferred, check_dictionaries, reading


def scan_parquet(files: list[Path], path: str, specs: Mapping[str, ColumnSpec]) -> pl.LazyFrame:
    """Check every file's footer now, since a query may be the first to reach a later file."""
    schemas = []
    for file in files:
        if not claims_parquet(file):
            raise DataError(
                f"Several files match, and {file} is not Parquet.\n"
                "Narrow the pattern to files of one format."
            )
        with reading(file, "Check that it is a complete Parquet file."):
            alone = pl.scan_parquet(file, glob=False, hive_partitioning=False)
            schemas.append(dict(alone.collect_schema()))
        check_dictionaries(alone)
        if schemas[-1] != schemas[0]:
            raise DataError(
                f"{file} and {files[0]} differ in their columns or types.\n"
                "Write every file with the same schema."
            )
    depth = fixed_depth(path)
    layouts = {_partition_names(file.parts[depth:-1]) for file in files}
    if len(layouts) > 1:
        raise DataError(
            "The Parquet files are not all partitioned by the same name=value folders.\n"
            "Move the stray files, or leave them out with a glob."
        )
    partitions = layouts.pop()
    table = pl.scan_parquet(files, glob=False, hive_partitioning=bool(partitions))
    if partitions and (texts := text_folders(files, depth, specs)):
        # The folders above count too, and Polars wants a type for each.
        names = _partition_names(files[0].parts[:-1])
        types = {} if texts >= set(partitions) else dict(table.collect_schema())
        typed = {
            name: pl.String() if name in texts else types.get(name, pl.String()) for name in names
        }
        table = pl.scan_parquet(files, glob=False, hive_partitioning=True, hive_schema=typed)
    # Polars also makes columns of the folders above the one that was asked for.
    return table.drop(set(table.collect_schema()) - {*schemas[0], *partitions})


def text_folders(files: Sequence[Path], depth: int, specs: Mapping[str, ColumnSpec]) -> set[str]:
    """The name=value folders that are declared as text, or whose values a type would respell."""
    values = defaultdict(set)
    for folder in {part for file in files for part in file.parts[depth:-1] if "=" in part}:
        name, _, value = folder.partition("=")
        values[name].add(unquote(value))
    declared = {
        name.strip().casefold() for name, x in specs.items() if x.type in ("string", "enum")
    }
    return {
        name
        for name, texts in values.items()
        if name.casefold() in declared or _is_respelled(texts - {"", "__HIVE_DEFAULT_PARTITION__"})
    }


def _is_respelled(texts: set[str]) -> bool:
    """Such as 01234, or 1.10 beside 1.1, or True beside true."""
    if all(text.lower() in ("true", "false") for text in texts):
        return len({text.lower() for text in texts}) < len(texts)
    try:
        numbers = {text: float(text) for text in texts}
    except ValueError:
        return False
    if all(re.fullmatch("[-+]?[0-9]+", text) for text in texts):
        return any(str(int(text)) != text or abs(int(text)) >= 2**63 for text in texts)
    return any(
        text not in (repr(x), repr(x).removesuffix(".0")) for text, x in numbers.items()
    ) or len(set(numbers.values())) < len(texts)


def _partition_names(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(folder.partition("=")[0] for folder in folders if "=" in folder)


class ParquetTable:
    def __init__(
        self,
        rows: pl.LazyFrame,
        files: Sequence[Path],
        specs: Mapping[str, ColumnSpec],
        types: Mapping[str, DataType],
        layout: Layout,
    ) -> None:
        self._rows, self._files, self._layout = rows, files, layout
        stored = rows.collect_schema()
        self._found = {name: as_inferred(from_polars(dtype)) for name, dtype in stored.items()}
        self._types = dict(self._found)
        self.specs: dict[str, ColumnSpec] = {}
        for name, spec in specs.items():
            found = self._found[name]
            if name in types:
                self._types[name] = types[name]
            elif spec.type not in (None, found.kind):
                self._types[name] = read_type(name, spec.type)
            kind = self._types[name].kind
            named = kind.value if kind in PARSED_KINDS and kind is not Kind.ENUM else None
            is_written_date = found.is_text and kind in (Kind.DATE, Kind.DATETIME)
            form = spec.format or layout.date_format if is_written_date else None
            self.specs[name] = replace(spec, type=spec.type or named, format=form)

    def source(self) -> Source:
        return self._source(self.specs)

    def unreadable(self) -> list[tuple[str, int, str]]:
        """Codes are left in place here, so that a null is a cell that did not convert."""
        stored = Source(self._rows)
        read = self._source({name: replace(s, missing=()) for name, s in self.specs.items()})
        found = []
        for name, spec in self.specs.items():
            if self._types[name] == self._found[name] or self._found[name].kind is Kind.NULL:
                continue
            cells = stored.frame({name: "cell"}).collect().to_series().cast(pl.String)
            is_code = cells.to_frame().select(is_missing(pl.first().str.strip_chars(), spec))
            lost = read.frame({name: "value"}).collect().to_series().is_null()
            odd = (lost & ~is_code.to_series()).arg_true()
            if len(odd):
                found.append((name, len(odd), f"{shown(cells[odd[0]])} in row {odd[0] + 1}"))
        return found

    def _source(self, specs: Mapping[str, ColumnSpec]) -> Source:
        readers: dict[str, Callable[[pl.Expr], pl.Expr]] = {
            name: partial(self._read, name, spec)
            for name, spec in specs.items()
            if self._is_parsed(name)
            or (spec.missing and self._types[name].kind in PARSED_KINDS)
            or (spec.keys and self._types[name] == STRING)
        }
        changed = {name: t for name, t in self._types.items() if t != self._found[name]}
        return Source(self._rows, changed, self._files, readers)

    def _is_parsed(self, name: str) -> bool:
        return self._found[name].is_text and not self._types[name].is_text

    def _read(self, name: str, spec: ColumnSpec, column: pl.Expr) -> pl.Expr:
        dtype = self._types[name]
        if self._is_parsed(name):
            return read_text(column.cast(pl.String).str.strip_chars(), dtype, spec, self._layout)
        return recode(convert(column, self._found[name], dtype), dtype, spec)
