"""Column types, under the names that a session's user sees."""

import datetime
from dataclasses import dataclass
from enum import Enum

from reticent.base import types
from reticent.base.errors import InvalidInputError, quoted
from reticent.base.types import DataType, Kind, Schema
from reticent.frontends.session.arguments import read_mapping


class ColumnType(Enum):
    """The type of a column. Its value is the Python type of the column's cells."""

    INTEGER = int
    DECIMAL = float
    VARCHAR = str
    DATE = datetime.date
    TIMESTAMP = datetime.datetime
    BOOLEAN = bool
    INTERVAL = datetime.timedelta
    ARRAY = list
    OTHER = object

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"ColumnType.{self.name}"


@dataclass(frozen=True)
class ColumnDescriptor:
    """A column's type, and which special values it may hold."""

    column_type: ColumnType
    allow_null: bool = False
    allow_nan: bool = False
    allow_inf: bool = False


class AnalyticsDefault:
    """What replaces a missing or infinite value when no replacement is given."""

    INTEGER = 0
    DECIMAL = 0.0
    VARCHAR = ""
    DATE = datetime.date(1970, 1, 1)
    TIMESTAMP = datetime.datetime(1970, 1, 1)
    BOOLEAN = False
    INTERVAL = datetime.timedelta(0)


_SCALARS = {
    ColumnType.INTEGER: types.INT,
    ColumnType.DECIMAL: types.FLOAT,
    ColumnType.VARCHAR: types.STRING,
    ColumnType.DATE: types.DATE,
    ColumnType.TIMESTAMP: types.DATETIME,
    ColumnType.BOOLEAN: types.BOOL,
}

_BY_KIND = {dtype.kind: named for named, dtype in _SCALARS.items()} | {
    Kind.ENUM: ColumnType.VARCHAR,
    Kind.DURATION: ColumnType.INTERVAL,
    Kind.LIST: ColumnType.ARRAY,
}


def column_type(dtype: DataType) -> ColumnType:
    return _BY_KIND.get(dtype.kind, ColumnType.OTHER)


def descriptors(schema: Schema) -> dict[str, ColumnDescriptor]:
    """Each column allows every special value of its type: which ones occur is private."""
    return {
        name: ColumnDescriptor(column_type(dtype), True, floats, floats)
        for name, dtype in schema.items()
        for floats in [dtype.kind is Kind.FLOAT]
    }


def read_column_types(declared: object) -> Schema:
    """The columns that a user's function returns."""
    given = read_mapping(declared, "new_column_types", '{"total": ColumnType.INTEGER}')
    return {name: _read_type(name, kind) for name, kind in given.items()}


def _read_type(name: str, given: object) -> DataType:
    kind = given.column_type if isinstance(given, ColumnDescriptor) else given
    for named, dtype in _SCALARS.items():
        if kind is named or (isinstance(kind, str) and kind == named.name):
            return dtype
    raise InvalidInputError(
        f'The new column "{name}" cannot be of type {given!r}.\n'
        f"Use a ColumnType or its name: {quoted(map(str, _SCALARS))}."
    )
