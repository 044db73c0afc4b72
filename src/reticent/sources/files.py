"""Opening local files as private tables."""

import glob
import os
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from reticent.base.errors import DataError, InvalidInputError
from reticent.sources.csv_file import read_csv
from reticent.sources.failures import check_dictionaries, reading
from reticent.sources.formats import is_parquet
from reticent.sources.source import Source


def scan(path: str | os.PathLike[str], *, schema: Mapping[str, object] | None = None) -> Source:
    """Open a local CSV file (plain or gzipped), or a Parquet file, folder or glob.

    `schema` maps some or all column names to a Polars type, a Python type, or one of "int",
    "float", "string", "bool", "date" and "datetime". A cell that does not fit its column's
    type is null.

    The other types of a CSV file are inferred from all its rows. That is the curator's act,
    outside the privacy guarantee, as are the errors raised here; declare every type to keep
    the schema independent of the rows.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InvalidInputError(
            "dp.scan needs the path of a file or a folder.\n"
            "A frame needs no scan: pass it as data= directly."
        )
    with reading(path, "Check that it is a complete CSV or Parquet file that you may read."):
        files = _find_files(os.fspath(path))
        if len(files) == 1 and not _claims_parquet(files[0]):
            return Source(read_csv(files[0], schema).lazy())
        return Source(_scan_parquet(files, _fixed_depth(path)), schema, files)


def _find_files(path: str) -> list[Path]:
    """The files that a path means, fixed now and made absolute."""
    place = Path(path).expanduser().absolute()
    if place.is_file():
        return [place]
    if place.is_dir():
        if files := _parquet_files_in(place):
            return files
        raise DataError(f"The folder {place} holds no Parquet file.\nGive the path of a file.")
    if "://" in path:
        raise InvalidInputError(f"dp.scan reads local files only, not {path}.\nDownload it first.")
    matches = [
        Path(match).absolute() for match in glob.glob(os.path.expanduser(path), recursive=True)
    ]
    if files := sorted(match for match in matches if match.is_file() and match.name != "_SUCCESS"):
        return files
    raise DataError(f"There is no file at {place}.\nCheck the path and the working folder.")


def _fixed_depth(path: str | os.PathLike[str]) -> int:
    """How many leading parts of the absolute path are spelled out, not matched or walked."""
    place = Path(path).expanduser().absolute()
    return len(next(fixed for fixed in (place, *place.parents) if fixed.exists()).parts)


def _parquet_files_in(folder: Path) -> list[Path]:
    """Writers keep their markers and unfinished files under names that start with _ or a dot."""
    return sorted(
        file
        for file in folder.rglob("*")
        if not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)
        and file.is_file()
        and _claims_parquet(file)
    )


def _claims_parquet(file: Path) -> bool:
    return file.suffix.lower() in (".parquet", ".pq") or is_parquet(file)


def _scan_parquet(files: list[Path], fixed_depth: int) -> pl.LazyFrame:
    """Check every file's footer now, since a query may be the first to reach a later file."""
    schemas = []
    for file in files:
        if not _claims_parquet(file):
            raise DataError(
                f"Several files match, and {file} is not Parquet.\n"
                "Narrow the pattern to Parquet files, or to one CSV file."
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
    layouts = {_partition_names(file.parts[fixed_depth:-1]) for file in files}
    if len(layouts) > 1:
        raise DataError(
            "The Parquet files are not all partitioned by the same name=value folders.\n"
            "Move the stray files, or leave them out with a glob."
        )
    partitions = layouts.pop()
    table = pl.scan_parquet(files, glob=False, hive_partitioning=bool(partitions))
    # Polars also makes columns of the folders above the one that was asked for.
    return table.drop(set(table.collect_schema()) - {*schemas[0], *partitions})


def _partition_names(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(folder.partition("=")[0] for folder in folders if "=" in folder)
