"""Column types as a session's user sees them, and their null, NaN and infinite values."""

import datetime
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import listed
from reticent.core.plan import types
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.types import FLOAT, INT, DataType, Kind, Schema
from reticent.frontends.frame import Frame
from reticent.frontends.session.arguments import read_constant, read_mapping


class ColumnType(Enum):
    """The type of a column in a session's table.

    A map can make `INTEGER`, `DECIMAL` (a float), `VARCHAR` (text), `DATE`, `TIMESTAMP` and
    `BOOLEAN`. A table may also hold `INTERVAL`, `ARRAY` and `OTHER`. A member's value is the Python
    type of the column's cells.
    """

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
    """A column's type, and the special values that it may hold.

    Reticent allows every special value of a type. A session therefore reports the flags as true
    wherever they apply, and a map ignores them.

    Args:
        column_type: The `ColumnType` of the column.
        allow_null: Whether the column may hold null.
        allow_nan: Whether the column may hold NaN.
        allow_inf: Whether the column may hold an infinity.
    """

    column_type: ColumnType
    allow_null: bool = False
    allow_nan: bool = False
    allow_inf: bool = False


class AnalyticsDefault:
    """The value of each column type that replaces a missing or infinite one by default.

    `QueryBuilder.replace_null_and_nan` and `QueryBuilder.replace_infinity` use these when they are
    given no replacements. `INTEGER`, `DECIMAL` and `INTERVAL` are zero, `VARCHAR` is empty text,
    `BOOLEAN` is false, and `DATE` and `TIMESTAMP` are the start of 1970.
    """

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


def replace_missing(frame: Frame, given: Mapping[str, object], spared: Collection[str]) -> Frame:
    """With nothing given, every column that is not spared gets the default of its type."""
    values = given or {
        name: getattr(AnalyticsDefault, kind)
        for name, dtype in frame.schema.items()
        if name not in spared and hasattr(AnalyticsDefault, kind := column_type(dtype).name)
    }
    columns = []
    for name in _replaceable(frame, values):
        dtype = frame.schema[name]
        new = _replacement(name, dtype, values[name])
        columns.append((name, Call("case", (_is_missing(name, dtype), new, Column(name)))))
    return frame.with_columns(columns)


def replace_infinite(frame: Frame, given: Mapping[str, object], spared: Collection[str]) -> Frame:
    """With nothing given, both infinities become 0 in every float column that is not spared."""
    pairs = given or dict.fromkeys(_floats(frame, (), spared), (AnalyticsDefault.DECIMAL,) * 2)
    columns = []
    for name in _floats(frame, _replaceable(frame, pairs), spared):
        pair = listed(pairs[name])
        if len(pair) != 2:
            raise InvalidInputError(
                f'The infinities of "{name}" need two replacements.\n'
                "Pass one for each sign, such as (-100, 100)."
            )
        low, high = (_replacement(name, FLOAT, value) for value in pair)
        cases = (_equals(name, -math.inf), low, _equals(name, math.inf), high, Column(name))
        columns.append((name, Call("case", cases)))
    return frame.with_columns(columns)


def drop_missing(frame: Frame, columns: Sequence[str], spared: Collection[str]) -> Frame:
    readable = (name for name, dtype in frame.schema.items() if dtype.kind is not Kind.OTHER)
    names = frame.existing(columns) or [name for name in readable if name not in spared]
    return frame.drop_rows([_is_missing(name, frame.schema[name]) for name in names])


def drop_infinite(frame: Frame, columns: Sequence[str], spared: Collection[str]) -> Frame:
    names = _floats(frame, columns, spared)
    return frame.drop_rows([_equals(name, x) for name in names for x in (-math.inf, math.inf)])


def _equals(name: str, value: float) -> Expr:
    return Call("eq_missing", (Column(name), Literal(value, FLOAT)))


def _is_missing(name: str, dtype: DataType) -> Expr:
    null = Call("is_null", (Column(name),))
    return Call("or", (null, Call("is_nan", (Column(name),)))) if dtype == FLOAT else null


def _floats(frame: Frame, columns: Sequence[str], spared: Collection[str]) -> list[str]:
    """The columns named, which must hold floats, or else all that do."""
    for name in frame.existing(columns):
        if frame.schema[name] != FLOAT:
            raise InvalidInputError(
                f'"{name}" is of type {column_type(frame.schema[name])}, so it is never infinite.\n'
                "List only DECIMAL columns."
            )
    floats = (name for name, dtype in frame.schema.items() if dtype == FLOAT)
    return list(columns) or [name for name in floats if name not in spared]


def _replaceable(frame: Frame, columns: Collection[str]) -> list[str]:
    if frame.identifier in columns:
        raise InvalidInputError(
            f'"{frame.identifier}" is the ID column, so its values cannot be replaced.\n'
            "Leave it out. Rows with a null ID are always dropped."
        )
    return frame.existing(columns)


def _replacement(name: str, dtype: DataType, value: object) -> Expr:
    """A constant that leaves the column's type as it is."""
    new = read_constant(value, name)
    if column_type(new.dtype) is not column_type(dtype) and (new.dtype, dtype) != (INT, FLOAT):
        raise InvalidInputError(
            f'{value!r} cannot replace values of "{name}".\n'
            f"Pass a value of the column's type, {column_type(dtype)}."
        )
    return Literal(new.value, dtype) if dtype.kind is Kind.DATETIME else new
