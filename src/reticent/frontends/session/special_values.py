"""Replacing and dropping null, NaN and infinity."""

import math
from collections.abc import Collection, Mapping, Sequence

from reticent.base.errors import InvalidInputError
from reticent.base.exact import listed
from reticent.base.types import FLOAT, INT, DataType, Kind
from reticent.frontends.frame import Frame
from reticent.frontends.session.arguments import read_constant
from reticent.frontends.session.columns import AnalyticsDefault, column_type
from reticent.plan.expressions import Call, Column, Expr, Literal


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
