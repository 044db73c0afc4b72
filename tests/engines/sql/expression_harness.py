"""Evaluate many expressions in one query on Spark or DuckDB, and compare them with Polars."""

import math

import polars as pl
import pyarrow as pa
import pytest
from engine_support import duckdb_connection, spark_session
from engines.polars.expressions.harness import NAMES, SCHEMA, collect, resolved

from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.types import Kind
from reticent.core.plan.typing import resolve
from reticent.engines.polars import expressions as reference
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.expressions import lower

ENGINES = [
    "duckdb-usual",
    pytest.param("duckdb-odd", marks=pytest.mark.thorough),
    pytest.param("spark-usual", marks=pytest.mark.spark),
    pytest.param("spark-odd", marks=pytest.mark.spark),
]

INEXACT = {"exp", "log", "log1p", "power"}
_BATCH = 25
"""Spark gives up generating one method for many more expressions than this."""


def dialect_of(engine):
    return SPARK if engine.startswith("spark") else DUCKDB


def physical_type(dtype):
    """The Polars type of the column in which the SQL engines hold `dtype`."""
    if dtype.item is not None:
        return pl.List(physical_type(dtype.item))
    plain = {Kind.BOOL: pl.Boolean, Kind.NULL: pl.Boolean, Kind.FLOAT: pl.Float64}
    return (plain | {Kind.STRING: pl.String}).get(dtype.kind, pl.Int64)


def physical(column, dtype):
    return column.to_physical().cast(physical_type(dtype))


def typed(expr):
    """The resolved tree and type of a source, a Polars expression or a tree."""
    return resolve(expr, SCHEMA) if isinstance(expr, Call | Column | Literal) else resolved(expr)


def select(engine, rows, selected):
    """One column for each piece of SQL, over a frame from `expressions.harness.frame`."""
    table = pl.DataFrame([physical(column, SCHEMA[column.name]) for column in rows])
    table = table.with_columns(place=pl.int_range(pl.len())).to_arrow(
        compat_level=pl.CompatLevel.oldest()
    )
    name, settings = engine.split("-")
    if name == "spark":
        session = spark_session(settings)
        return _in_batches(_spark_runner(session, table), selected)
    with duckdb_connection(settings) as connection:
        connection.from_arrow(table).create("given")
        return _in_batches(lambda query: pa.table(connection.sql(query)), selected)


def _spark_runner(session, table):
    # The optimiser would interpret a query on local rows, and never generate code for it.
    given = session.createDataFrame(table).coalesce(1).localCheckpoint()
    given.createOrReplaceTempView("given")
    return lambda query: session.sql(query).toArrow()


def _in_batches(run, selected):
    columns = []
    for start in range(0, len(selected), _BATCH):
        items = [f"{sql} AS r{index}" for index, sql in enumerate(selected[start:][:_BATCH])]
        result = pl.from_arrow(run(f"SELECT place, {', '.join(items)} FROM given"))
        columns += result.sort("place").drop("place").get_columns()
    return columns


def evaluate(engine, exprs, rows):
    """One column for each expression, which must come in the type that holds its result."""
    dialect, pairs = dialect_of(engine), [typed(expr) for expr in exprs]
    columns = select(engine, rows, [dialect.render(lower(t, NAMES, dialect)) for t, _ in pairs])
    for expr, (_, dtype), column in zip(exprs, pairs, columns, strict=True):
        assert (column.dtype, len(column)) == (physical_type(dtype), len(rows)), expr
    return columns


def differences(engine, exprs, rows):
    """For each expression on which the engine and Polars differ, a few (row, got, wanted)."""
    pairs = [typed(expr) for expr in exprs]
    expected = collect(rows, [reference.lower(tree, NAMES) for tree, _ in pairs])
    results = evaluate(engine, [tree for tree, _ in pairs], rows)
    found = {}
    for expr, (tree, dtype), got, wanted in zip(exprs, pairs, results, expected, strict=True):
        inexact = dtype.kind is Kind.FLOAT and operators_of(tree) & INEXACT
        values = zip(got.to_list(), physical(wanted, dtype).to_list(), strict=True)
        wrong = [(row, a, b) for row, (a, b) in enumerate(values) if not _agree(a, b, inexact)]
        if wrong:
            found[str(expr)] = wrong[:3]
    return found


def operators_of(tree):
    if not isinstance(tree, Call):
        return set()
    return {tree.op}.union(*map(operators_of, tree.args))


def _agree(a, b, inexact):
    if isinstance(a, float) and isinstance(b, float):
        close = inexact and math.isclose(a, b, rel_tol=1e-14, abs_tol=1e-322)
        return a == b or (a != a and b != b) or close
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(_agree, a, b, [inexact] * len(a)))
    return a == b
