"""Reading the user's `schema=` argument."""

from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, timedelta
from unicodedata import normalize

import polars as pl

from reticent.core.errors import DataError, InvalidInputError, quoted, unknown_column
from reticent.core.plan.types import (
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
        declared[str(name)] = read_type(name, given)
    return declared


def match_columns(declared: Collection[str], names: Sequence[str]) -> dict[int, str]:
    """The declared name at each position: an exact match, or else ignoring padding and case."""
    matched: dict[int, str] = {}
    for name in declared:
        places = [i for i, found in enumerate(names) if found == name] or [
            i for i, found in enumerate(names) if _folded(found) == _folded(name)
        ]
        if not places:
            raise unknown_column(name, names)
        if len(places) > 1:
            raise DataError(f'The header repeats "{name}".\nGive each column its own name.')
        if places[0] in matched:
            raise InvalidInputError(
                f'"{matched[places[0]]}" and "{name}" mean the same column.\nDeclare it once.'
            )
        matched[places[0]] = name
    return matched


def names_any(declared: Collection[str], names: Sequence[str]) -> bool:
    return not set(map(_folded, declared)).isdisjoint(map(_folded, names))


def _folded(name: str) -> str:
    return normalize("NFC", " ".join(name.split())).casefold()


def read_type(name: str, given: object) -> DataType:
    """The type that was given to one column."""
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
