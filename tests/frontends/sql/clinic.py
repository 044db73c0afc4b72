"""A small clinic's tables, in a context and in DuckDB."""

import random
import re
from datetime import date, timedelta
from functools import cache

import duckdb
import polars as pl

import reticent as dp
from reticent.frontends.frame import Hints

_random = random.Random(7)


def _draw(values, count=240):
    return _random.choices(list(values), k=count)


VISITS = pl.DataFrame(
    {
        "id": _draw(range(40)),
        "ward": _draw("ABC"),
        "floor": _draw([1, 2]),
        "minutes": _draw([*range(0, 100, 5), None, None]),
        "cost": _draw([0.25, 1.5, 7.75, 20.0, None]),
        "urgent": _draw([True, False, None]),
        "code": _draw(["ab-1", "AB-2", " cd-1", "ef", None]),
        "day": _draw(date(2023, 11, 1) + timedelta(days) for days in range(120)),
    }
)
PEOPLE = pl.DataFrame(
    {"id": range(5, 45), "age": _draw(range(18, 90), 40), "town": _draw("xy", 40)}
)
WARDS = pl.DataFrame({"ward": ["A", "B"], "wing": ["east", "west"], "beds": [10, 25]})


def context(by_person=False, loss=None, **hints):
    opened = dp.Context.compositor(
        data={"visits": VISITS, "people": PEOPLE} if by_person else {"visits": VISITS},
        privacy_unit=dp.unit_of(contributions=1, identifier="id" if by_person else None),
        privacy_loss=loss or dp.testing.unlimited(),
    )
    opened._hints = Hints(**hints)
    return opened


def answer(text, by_person=False, **hints):
    return context(by_person, **hints).sql(text, tables={"wards": WARDS}).release().collect()


@cache
def _database():
    database = duckdb.connect(config={"threads": 1})
    tables = {"visits": VISITS, "data": VISITS, "people": PEOPLE, "wards": WARDS}
    types = {pl.Int64: "BIGINT", pl.Float64: "DOUBLE", pl.Boolean: "BOOLEAN", pl.Date: "DATE"}
    for name, table in tables.items():
        columns = ", ".join(f"{c} {types.get(type(t), 'TEXT')}" for c, t in table.schema.items())
        rows = ", ".join(f"({', '.join(map(_literal, row))})" for row in table.rows())
        database.execute(f"CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES {rows}")
    return database


def _literal(value):
    return "NULL" if value is None else f"'{value}'"


def oracle(text):
    """DuckDB's rows, for the query without its keys and its bounds, which are -100 and 500."""
    plain = re.sub(r", -100, 500|USING KEYS (\[.*?\]|\w+)", "", text)
    return _database().execute(plain).fetchall()
