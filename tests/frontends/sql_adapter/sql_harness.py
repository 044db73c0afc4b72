"""Run SQL expressions on a small table, through our engine and through DuckDB."""

from datetime import UTC, date, datetime
from functools import cache

import duckdb
import polars as pl

from reticent.core.plan.types import from_polars
from reticent.core.plan.typing import resolve
from reticent.engines.polars.expressions import lower
from reticent.frontends.sql_adapter import translate_sql

TABLE = pl.DataFrame(
    {
        "i": [7, -7, 0, 25, -15, None],
        "j": [3, 3, -2, None, -4, 1],
        "x": [2.5, -2.5, 0.125, None, 1250.0, -0.75],
        "p": [True, True, False, None, None, False],
        "q": [True, None, None, None, False, False],
        "s": ["blue", " Red ", "a_b%c", "", "é\nz", None],
        "n": ["7", " 12 ", "x", "-3", None, "2"],
        "e": pl.Series(
            ["low", "high", "mid", None, "low", "mid"], dtype=pl.Enum(["low", "mid", "high"])
        ),
        "d": [
            date(2024, 1, 31),
            date(2023, 12, 31),
            date(2020, 2, 29),
            None,
            date(1969, 7, 20),
            date(2024, 3, 10),
        ],
        "t": [
            datetime(2024, 1, 31, 9, 30),
            datetime(2023, 12, 31, 23, 59, 59, 120000),
            None,
            datetime(2020, 2, 29),
            datetime(1969, 7, 20, 20, 17, 40),
            datetime(2024, 3, 10, 2, 30),
        ],
    }
)


def evaluate(expr, table=TABLE):
    names = {name: name for name in table.columns}
    resolved, _ = resolve(expr, schema_of(table))
    return table.select(lower(resolved, names)).to_series().to_list()


def schema_of(table):
    return {name: from_polars(dtype) for name, dtype in table.schema.items()}


def run(text, table=TABLE):
    return evaluate(translate_sql(text, schema_of(table)), table)


def run_on(text, values):
    """Run an expression of the one column `v`."""
    return run(text, pl.DataFrame({"v": values}))


def new_york(*fields):
    """A one-row column, from a moment in UTC."""
    return pl.Series([datetime(*fields, tzinfo=UTC)]).dt.convert_time_zone("America/New_York")


@cache
def _database():
    database = duckdb.connect(config={"threads": 1})
    database.execute(
        "CREATE TABLE rows (i BIGINT, j BIGINT, x DOUBLE, p BOOLEAN, q BOOLEAN, s TEXT, n TEXT,"
        " e TEXT, d DATE, t TIMESTAMP)"
    )
    database.executemany(f"INSERT INTO rows VALUES ({', '.join('?' * TABLE.width)})", TABLE.rows())
    return database


def oracle(text):
    return [row[0] for row in _database().execute(f"SELECT {text} FROM rows").fetchall()]
