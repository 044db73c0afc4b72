"""The canonical JSON form of a plan: equal text means the same question."""

import dataclasses
import json
from enum import Enum
from fractions import Fraction
from hashlib import sha256

import polars as pl

from reticent.plan.tables import Aggregate

FORMAT_VERSION = 1


class _HoldsCode(Exception):
    pass


def to_json(query: Aggregate) -> str | None:
    """None for a plan that holds a Python function, since no text says what that does."""
    try:
        document = {"version": FORMAT_VERSION, "plan": _encode(query)}
    except _HoldsCode:
        return None
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _encode(value: object) -> object:
    """Tag each node with its class, and leave out fields at their default.

    So a field that is added later, with a default, changes the form of no existing plan.
    """
    if value is None or type(value) in (str, int, bool):
        return value
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: _encode(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.default is dataclasses.MISSING or getattr(value, field.name) != field.default
        }
        return {type(value).__name__: fields}
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return {"float": value.hex()}
    if isinstance(value, Fraction):
        return {"fraction": str(value)}
    if isinstance(value, pl.DataFrame):
        return {"rows": value.height, "sha256": _digest(value)}
    if callable(value):
        raise _HoldsCode
    return value


def _digest(rows: pl.DataFrame) -> str:
    """Of a public table's rows, in any order."""
    columns = [column.to_physical() for column in rows if column.dtype != pl.Null]
    table = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
    if any(column.dtype.is_nested() for column in columns) or not columns:
        text = json.dumps(sorted(map(json.dumps, table.iter_rows())))
    else:
        text = json.dumps([column.to_list() for column in table.sort(table.columns)])
    return sha256(text.encode()).hexdigest()
