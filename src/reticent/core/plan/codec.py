"""The canonical JSON form of a plan: equal text means the same question."""

import dataclasses
import json
from enum import Enum
from fractions import Fraction
from hashlib import sha256
from typing import Any

import polars as pl

from reticent.core.plan.expressions import Call
from reticent.core.plan.tables import DeclaredKeys, Pinned, Project, Public, Scan

FORMAT_VERSION = 1


class _HoldsCode(Exception):
    pass


def to_json(query: object, lone_table: bool = False) -> str | None:
    """None for a plan that holds a Python function, since no text says what that does.

    Where a budget has a `lone_table`, what the program calls it is left out.
    """
    try:
        document = {"version": FORMAT_VERSION, "plan": _encode(query, lone_table, [])}
    except _HoldsCode:
        return None
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _encode(value: object, lone_table: bool, pins: list[Pinned]) -> object:
    """Tag each node with its class, and leave out fields at their default.

    So a field that is added later, with a default, changes the form of no existing plan.
    """
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Pinned):
        # One table pinned twice holds two samples, so say which is which.
        pins += [value] * (value not in pins)
        return {"Pinned": [pins.index(value), _encode(value.table, lone_table, pins)]}
    if dataclasses.is_dataclass(value):
        node = _normal(value, lone_table)
        fields = {
            field.name: _encode(getattr(node, field.name), lone_table, pins)
            for field in dataclasses.fields(node)
            if field.default is dataclasses.MISSING or getattr(node, field.name) != field.default
        }
        return {type(node).__name__: fields}
    if isinstance(value, tuple | list):
        return [_encode(item, lone_table, pins) for item in value]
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


def _normal(node: Any, lone_table: bool) -> Any:
    """Remove differences that cannot change an answer."""
    match node:
        case Scan() | DeclaredKeys() if lone_table:
            return dataclasses.replace(node, source="")
        case Public(columns, rows):
            return Public(columns, rows)
        case Project(table, fields):
            return Project(table, tuple(sorted(fields, key=lambda field: field.name)))
        case Call("is_in", args, (tuple(values), *options)):
            return Call("is_in", args, (tuple(sorted(set(values), key=repr)), *options))
    return node


def _digest(rows: pl.DataFrame) -> str:
    """Of a public table's rows, in any order."""
    columns = [column.alias("c").to_physical() for column in rows if column.dtype != pl.Null]
    table = pl.DataFrame({str(i): column for i, column in enumerate(columns)})
    if any(column.dtype.is_nested() for column in columns) or not columns:
        text = json.dumps(sorted(map(json.dumps, table.iter_rows())))
    else:
        text = json.dumps([column.to_list() for column in table.sort(table.columns)])
    return sha256(text.encode()).hexdigest()
