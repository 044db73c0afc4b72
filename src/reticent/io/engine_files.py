"""Starting the engine that a declaration names, and having it read the Parquet files."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import STRING, DataType
from reticent.io.conversion import accent_forms, replacements
from reticent.io.engine_tables import EngineName, EngineTable, Host, engine_table
from reticent.io.parquet import text_folders
from reticent.io.passwords import has_password, masked
from reticent.io.paths import check_remote, find_files, fixed_depth
from reticent.io.schema import ColumnSpec, match_columns
from reticent.io.source import reading

_LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
# With any of these, the cluster is chosen outside the declaration.
_CLUSTER_VARIABLES = ("PYSPARK_GATEWAY_PORT", "SPARK_CONF_DIR", "SPARK_HOME", "SPARK_REMOTE")


def start(engine: EngineName, settings: Mapping[str, Any]) -> Host:
    if find_spec("pyspark" if engine == "spark" else engine) is None:
        raise InvalidInputError(
            f"The engine {engine} is not installed.\n"
            f"In a clone of Reticent, run: pip install '.[{engine}]'"
        )
    try:
        return Host(engine, _spark(settings) if engine == "spark" else _duckdb(settings))
    except Exception as error:
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        for key, value in settings.items():
            if value and has_password(f"{key}={value}"):
                cause = cause.replace(str(value), "***")
        java = ", and that Java 17 or later is installed" if engine == "spark" else ""
        raise InvalidInputError(
            f"The engine {engine} did not start: {masked(cause)}\nCheck its settings{java}."
        ) from None


def _duckdb(settings: Mapping[str, Any]) -> Any:
    import duckdb

    return duckdb.connect(config=dict(settings))


def _spark(settings: Mapping[str, Any]) -> Any:
    """The running session, or a new one. One on this machine alone listens on loopback."""
    from pyspark.sql import SparkSession

    defaults: dict[str, str] = {}
    if "spark.remote" not in settings and not SparkSession.getActiveSession():
        elsewhere = any(name in os.environ for name in _CLUSTER_VARIABLES)
        if str(settings.get("spark.master", "" if elsewhere else "local")).startswith("local"):
            defaults = {**_LOOPBACK, "spark.ui.enabled": "false", "spark.log.level": "ERROR"}
    return SparkSession.builder.config(map={**defaults, **settings}).getOrCreate()


def read_local_parquet(host: Host, path: str, specs: Mapping[str, ColumnSpec]) -> EngineTable:
    """The files that `dp.scan` would read, with the same name=value folders as columns."""
    files = find_files(path)
    root = Path(*files[0].parts[: fixed_depth(path)])
    if odd := next((x for x in files if {*"*?[]{}\\"} & {*x.as_posix()}), None):
        raise InvalidInputError(f"An engine would take {odd} for a pattern.\nRename it.")
    texts = text_folders(files, fixed_depth(path), specs)
    places = [file.as_posix() for file in files]
    return read_parquet(host, places, specs, None if root.is_file() else root, texts)


def check_url(host: Host, url: str) -> None:
    """Refuse a table format's folder, as `find_files` does for a path."""
    listed = partial(_listed, host)
    files = listed(url) or listed(f"{url.rstrip('/')}/**")
    if len(files) != 1 or files[0].rpartition("/")[2] != url.rpartition("/")[2]:
        check_remote(files, listed)


def _listed(host: Host, pattern: str) -> list[str]:
    """The files that match, as far as the engine may list them. None of them is opened."""
    try:
        if host.engine == "duckdb":
            return [file for (file,) in host.handle.execute("FROM glob(?)", [pattern]).fetchall()]
        files = host.handle.read.load(pattern, "binaryFile", recursiveFileLookup=True).inputFiles()
    except Exception:
        # Spark raises where nothing matches, and a store may forbid listing the folders above.
        return []
    return [unquote(file) for file in files]


def read_parquet(
    host: Host,
    places: Sequence[str],
    specs: Mapping[str, ColumnSpec],
    root: Path | None = None,
    texts: Collection[str] = (),
) -> EngineTable:
    """The declared columns, under their declared names and types. `texts` are folders of text."""
    with reading("The source", "Check that it is Parquet, and that the engine can reach it."):
        if host.engine == "duckdb":
            below = Path(places[0]).relative_to(root).parent if root else ""
            folders = "://" in places[0] or "=" in str(below)
            native = host.handle.read_parquet(list(places), hive_partitioning=folders)
            if folders and texts:
                listed = ", ".join(map(_literal, places))
                typed = ", ".join(f"{_literal(name)}: 'VARCHAR'" for name in texts)
                native = host.handle.sql(f"FROM read_parquet([{listed}], hive_types = {{{typed}}})")
        else:
            options = {} if root is None else {"basePath": str(root)}
            native = host.handle.read.options(**options).parquet(*places)
            if texts:
                from pyspark.sql.types import StringType, StructField, StructType

                fields = [
                    StructField(x.name, StringType()) if x.name in texts else x
                    for x in native.schema
                ]
                native = (
                    host.handle.read.options(**options).schema(StructType(fields)).parquet(*places)
                )
    table = engine_table(native)
    table = table.narrowed(match_columns(specs, list(table.stored)))
    types = {n: s.type for n, s in specs.items() if s.type and s.type != table.schema[n].kind}
    table = table.declared(types)
    recoded = {name: _codes(table.schema[name], spec) for name, spec in specs.items()}
    return replace(table, recoded={name: codes for name, codes in recoded.items() if codes})


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _codes(dtype: DataType, spec: ColumnSpec) -> dict[Any, Any]:
    codes = replacements(dtype, spec)
    if dtype != STRING:
        return codes
    return {form: new for old, new in codes.items() for form in accent_forms(old)}
