"""Starting Spark and DuckDB for the tests."""

import os
import shutil
import sys
import tempfile
from importlib.util import find_spec

import polars as pl
import pytest

LOOPBACK = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": "2",
}

SPARK_SETTINGS = {
    "usual": {
        "spark.sql.ansi.enabled": "true",
        "spark.sql.caseSensitive": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.parser.escapedStringLiterals": "false",
    },
    "odd": {
        "spark.sql.ansi.enabled": "false",
        "spark.sql.caseSensitive": "true",
        "spark.sql.session.timeZone": "Australia/Lord_Howe",
        "spark.sql.parser.escapedStringLiterals": "true",
    },
}

DUCKDB_SETTINGS = {
    "usual": {},
    "odd": {
        "default_collation": "nocase",
        "default_null_order": "nulls_first",
        "default_order": "desc",
        "ieee_floating_point_ops": "false",
        "integer_division": "true",
        "preserve_insertion_order": "false",
        "TimeZone": "Australia/Lord_Howe",
    },
}


def require_spark():
    """Skip where Spark cannot run, which in CI is a failure."""
    if not (find_spec("pyspark") and shutil.which("java")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Spark needs Java and its extra.")


def spark_session(settings="usual", master="local[2]"):
    """The one Spark of this process, on loopback, with these settings."""
    require_spark()
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    # Short queries finish before the optimising compiler could pay for itself.
    quick = {"spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    quick["spark.sql.warehouse.dir"] = tempfile.gettempdir()
    options = LOOPBACK | quick | SPARK_SETTINGS[settings]
    return SparkSession.builder.master(master).config(map=options).getOrCreate()


def duckdb_connection(settings="usual"):
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": "false"})
    for name, value in DUCKDB_SETTINGS[settings].items():
        connection.execute(f"SET {name} = '{value}'")
    return connection


ENGINES = [
    pytest.param(("duckdb", "usual"), id="duckdb"),
    pytest.param(("duckdb", "odd"), id="duckdb-odd", marks=pytest.mark.thorough),
    pytest.param(("spark", "usual"), id="spark", marks=pytest.mark.spark),
    pytest.param(("spark", "odd"), id="spark-odd", marks=pytest.mark.spark),
]


class Engine:
    """Spark or DuckDB under one set of settings."""

    def __init__(self, name, settings):
        self.name, self.is_spark = name, name == "spark"
        self.handle = (spark_session if self.is_spark else duckdb_connection)(settings)
        self._at_first = self._tables()

    def load(self, rows):
        """A Polars frame, or a dict of them, as the engine's own."""
        if isinstance(rows, dict):
            return {name: self.load(frame) for name, frame in rows.items()}
        table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
        if not self.is_spark:
            return self.handle.from_arrow(table)
        from pyspark.sql.pandas.types import from_arrow_schema

        types = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
        return self.handle.createDataFrame(table, types)

    def temporary_tables(self):
        """Those that have appeared since the test began."""
        return sorted(self._tables() - self._at_first)

    def _tables(self):
        if self.is_spark:
            return {table.name for table in self.handle.catalog.listTables()}
        return {name for _, _, name, *_ in self.handle.sql("SHOW ALL TABLES").fetchall()}
