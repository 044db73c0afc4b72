"""Reading the user's `schema=` argument."""

from collections.abc import Collection, Mapping
from datetime import date, datetime, timedelta

import polars as pl

from reticent.base.errors import InvalidInputError, quoted, unknown_column
from reticent.base.types import (
    BOOL,
    DATE,
    DATETIME,
    DURATION,
    FLOAT,
    INT,
    OTHER,
    STRING,
    DataType,
    from_polars,
)

_NAMED = {str(dtype): dtype for dtype in (INT, FLOAT, STRING, BOOL, DATE, DATETIME)}
_PYTHON: dict[type, DataType] = {
    int: INT,
    float: FLOAT,
    str: STRING,
    bool: BOOL,
    date: DATE,
    datetime: DATETIME,
    timedelta: DURATION,
}


def read_declaration(schema: object, columns: Collection[str]) -> dict[str, DataType]:
    """The types that `schema` gives to some or all of `columns`."""
    if schema is None:
        return {}
    if not isinstance(schema, Mapping):
        raise InvalidInputError(
            f"schema must map column names to types, but it is a {type(schema).__name__}.\n"
            'Write it like schema={"age": "int"}.'
        )
    declared = {}
    for name, given in schema.items():
        if str(name) not in columns:
            raise unknown_column(str(name), columns)
        declared[str(name)] = _read_type(name, given)
    return declared


def _read_type(name: str, given: object) -> DataType:
    if isinstance(given, DataType):
        return given
    if isinstance(given, str) and given in _NAMED:
        return _NAMED[given]
    if isinstance(given, type) and given in _PYTHON:
        return _PYTHON[given]
    if isinstance(given, type) and issubclass(given, pl.DataType):
        given = None if given.is_nested() or given is pl.Enum else given()
    if isinstance(given, pl.DataType) and from_polars(given) != OTHER:
        return from_polars(given)
    raise InvalidInputError(
        f'The type that schema= gives for "{name}" is unknown, incomplete or not supported.\n'
        f"Use one of {quoted(_NAMED)}, or a Polars type such as pl.Enum([...])."
    )
