"""One version of a Delta table, as a lazy table over the files that its log lists."""

import os
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.io.source import reading

_KNOWN_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck", "typeWidening"}


def is_delta(path: str) -> bool:
    return os.path.isdir(Path(path).expanduser() / "_delta_log")


def scan_delta(path: str, version: int | None) -> tuple[pl.LazyFrame, list[Path], int]:
    """Its rows, its files, and the version, which is by default the newest.

    Partition values come from the log, and never from the names of folders.
    """
    folder = Path(path).expanduser().resolve()
    table = _open(folder, version)
    schema = pl.Schema(table.schema())
    by = table.metadata().partition_columns
    actions = pl.DataFrame(table.get_add_actions(flatten=True)) if table.file_uris() else None
    wanted = ["path", *(f"partition.{name}" for name in by)]
    alike: dict[Any, list[Path]] = defaultdict(list)
    for name, *values in [] if actions is None else actions[wanted].sort("path").rows():
        file = folder / unquote(name)
        with reading(file, "Choose a version whose files have not been vacuumed."):
            stored = pl.scan_parquet(file, glob=False, hive_partitioning=False).collect_schema()
        alike[tuple(values), tuple(stored.items())].append(file)
    parts = [
        _part(files, dict(stored), dict(zip(by, values, strict=True)), schema)
        for (values, stored), files in alike.items()
    ]
    rows = pl.concat(parts) if parts else pl.LazyFrame(schema=schema)
    return rows, [file for files in alike.values() for file in files], table.version()


def _open(folder: Path, version: int | None) -> Any:
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InvalidInputError(
            f'{folder} is a Delta Lake table, which needs the "delta" extra.\n'
            'In a clone of Reticent, run: pip install ".[delta]"'
        ) from None
    try:
        table = DeltaTable(str(folder))
    except (DeltaError, OSError) as error:
        cause = str(error).partition("\n")[0]
        raise InvalidInputError(
            f"{folder} is a Delta Lake table whose log cannot be read: {cause}\n"
            "Copy the folder again, with all of _delta_log."
        ) from error
    if version is not None and version != table.version():
        with reading(f"Version {version} of {folder}", f"Its newest is {table.version()}."):
            table = DeltaTable(str(folder), version=version)
    features = set(table.protocol().reader_features or ()) - _KNOWN_FEATURES - {"columnMapping"}
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    if features:
        raise InvalidInputError(
            f"The Delta Lake table {folder} uses {quoted(sorted(features))}, so its files do not "
            "hold just its rows.\nOpen it with Spark and pass the frame, or save it as Parquet."
        )
    return table


def _part(
    files: list[Path], stored: dict[str, Any], values: dict[str, Any], schema: pl.Schema
) -> pl.LazyFrame:
    """A column that was added after these files were written is null in them."""
    slots = {name: f"column {position}" for position, name in enumerate(schema)}
    places = {name: position for position, name in enumerate(stored)}
    cells = {
        name: pl.nth(places[name])
        if name in places and name not in values
        else pl.lit(values.get(name))
        for name in schema
    }
    rows = pl.scan_parquet(files, glob=False, hive_partitioning=False)
    typed = {slots[name]: cell.cast(schema[name], strict=False) for name, cell in cells.items()}
    return rows.with_columns(**typed).select(pl.col(x).alias(name) for name, x in slots.items())
