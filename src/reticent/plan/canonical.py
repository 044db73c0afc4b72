"""The canonical JSON form of a plan: equal text means the same question."""

import dataclasses
import json
from enum import Enum
from fractions import Fraction

import polars as pl

from reticent.plan.tables import Aggregate

FORMAT_VERSION = 1


def to_json(query: Aggregate) -> str:
    document = {"version": FORMAT_VERSION, "plan": _encode(query)}
    return json.dumps(document, sort_keys=True, separators=(",", ":"), allow_nan=False)


def _encode(value: object) -> object:
    """Tag each node with its class, and leave out fields at their default.

    So a field that is added later, with a default, changes the form of no existing plan.
    """
    if dataclasses.is_dataclass(value):
        fields = {
            field.name: _encode(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.default is dataclasses.MISSING or getattr(value, field.name) != field.default
        }
        return {type(value).__name__: fields}
    if isinstance(value, pl.DataFrame):
        return [_encode(column.to_physical().to_list()) for column in value.iter_columns()]
    if isinstance(value, tuple | list):
        return [_encode(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, float):
        return {"float": value.hex()}
    if isinstance(value, Fraction):
        return {"fraction": str(value)}
    return value
