"""An answer as the bytes that a ledger keeps.

It holds noisy values and how they were drawn, so intervals need no mechanism to be rebuilt.
"""

import dataclasses
from typing import Any

import msgpack
import numpy as np
import polars as pl

from reticent.core.errors import LedgerError
from reticent.core.mechanisms.partition_selection import Sizes
from reticent.core.plan.types import DataType, Kind, from_polars, to_polars
from reticent.core.stages import Answer
from reticent.postprocess import estimates
from reticent.postprocess.tails import Draw, Family

FORMAT_VERSION = 1

# These tags and the fields of their classes are the stored format.
_CLASSES: dict[str, type] = {
    "answer": Answer,
    "sizes": Sizes,
    "noisy": estimates.Noisy,
    "total": estimates.TotalEstimate,
    "mean": estimates.MeanEstimate,
    "variance": estimates.VarianceEstimate,
    "quantile": estimates.QuantileEstimate,
    "bound": estimates.BoundEstimate,
}
_TAGS = {kind: tag for tag, kind in _CLASSES.items()}


def to_bytes(answer: Answer | list[Answer]) -> bytes:
    """Queries that were calibrated together are stored as one list."""
    packed: bytes = msgpack.packb([FORMAT_VERSION, _encode(answer)])
    return packed


def from_bytes(stored: bytes) -> Answer | list[Answer]:
    answer: Answer | list[Answer] = _decode(_body(msgpack.unpackb(stored, use_list=False)))
    return answer


def value_to_bytes(value: Any) -> bytes:
    """What is not plain data is kept, for the history, as its repr."""

    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else repr(item)

    body = [isinstance(value, np.ndarray), value]
    packed: bytes = msgpack.packb([FORMAT_VERSION, body], default=plain)
    return packed


def value_from_bytes(stored: bytes) -> Any:
    is_array, value = _body(msgpack.unpackb(stored, strict_map_key=False))
    return np.array(value) if is_array else value


def holds_value(stored: bytes) -> bool:
    """Whether it came from `value_to_bytes`. An answer starts with a tag instead."""
    return isinstance(_body(msgpack.unpackb(stored, strict_map_key=False))[0], bool)


def _body(unpacked: Any) -> Any:
    version, body = unpacked
    if version > FORMAT_VERSION:
        raise LedgerError("This answer was stored by a newer Reticent.\nUpgrade to read it.")
    return body


def _encode(value: Any) -> Any:
    """Whatever is not a plain constant becomes a tag and its contents."""
    if isinstance(value, Draw):
        return "draw", (value.family.value, value.scale)
    if type(value) in _TAGS:
        fields = dataclasses.fields(value)
        return _TAGS[type(value)], {f.name: _encode(getattr(value, f.name)) for f in fields}
    if isinstance(value, np.ndarray):
        dtype = "<f8" if value.dtype.kind == "f" else "<i8"
        return "array", (dtype, value.astype(dtype).tobytes())
    if isinstance(value, pl.DataFrame):
        return "keys", [_encode_column(column) for column in value]
    if isinstance(value, list):
        return "list", [_encode(item) for item in value]
    if isinstance(value, dict):
        return "names", [(name, _encode(item)) for name, item in value.items()]
    return ("pair", value) if isinstance(value, tuple) else value


def _decode(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    match value:
        case "draw", (family, scale):
            return Draw(Family(family), scale)
        case "array", (dtype, data):
            return np.frombuffer(data, dtype=dtype)
        case "keys", columns:
            return pl.DataFrame({name: _decode_column(*rest) for name, *rest in columns})
        case "names", items:
            return {name: _decode(item) for name, item in items}
        case "list", items:
            return [_decode(item) for item in items]
        case "pair", pair:
            return pair
    tag, fields = value
    return _CLASSES[tag](**{name: _decode(item) for name, item in fields.items()})


def _encode_column(column: pl.Series) -> tuple[Any, ...]:
    dtype = from_polars(column.dtype)
    values = column if dtype.is_text else column.alias("key").to_physical()
    return column.name, dtype.kind.value, dtype.levels, dtype.zone, values.to_list()


def _decode_column(kind: str, levels: Any, zone: str | None, values: Any) -> pl.Series:
    dtype = to_polars(DataType(Kind(kind), levels, zone))
    if dtype.is_temporal():
        return pl.Series(values, dtype=pl.Int64).cast(dtype)
    return pl.Series(values, dtype=dtype)
