"""Noisy output as the bytes that a ledger keeps."""

import dataclasses
from typing import Any

import msgpack
import numpy as np
import polars as pl

from reticent.core.errors import LedgerError
from reticent.core.mechanisms.measurement import Measurement, NoisyTable
from reticent.core.meter import Draw, Family
from reticent.core.plan.codec import Tags, from_json, to_json
from reticent.core.plan.statistics import Statistic
from reticent.core.plan.types import DataType, Kind, from_polars, to_constants, to_series
from reticent.core.totals import Grid

FORMAT_VERSION = 1

# These tags and names are the stored format, as those of a plan are.
TAGS: Tags = {
    NoisyTable: "table keys names measurements sizes chosen",
    Measurement: "measurement mechanism statistics draw vectors terms",
    Grid: "grid scale origin steps",
}
# Python's text may hold half of a surrogate pair.
_TEXT = {"unicode_errors": "surrogatepass"}


def pack(output: object, tags: Tags = TAGS) -> bytes:
    """Whatever is not a plain constant becomes a tag and its contents."""

    def write(value: Any) -> Any:
        if type(value) in tags:
            tag, *names = tags[type(value)].split()
            items = (getattr(value, field.name) for field in dataclasses.fields(value))
            return tag, dict(zip(names, map(write, items), strict=True))
        match value:
            case Draw(family, scale):
                return "draw", (family.value, scale)
            case Statistic():
                return "statistic", to_json(value)
            case np.ndarray():
                dtype = "<f8" if value.dtype.kind == "f" else "<i8"
                return "array", (dtype, value.astype(dtype).tobytes())
            case pl.DataFrame():
                typed = zip(value, map(from_polars, value.dtypes), strict=True)
                return "keys", [
                    (x.name, t.kind, t.levels, t.zone, to_constants(x)) for x, t in typed
                ]
            case dict():
                return "names", [(name, write(item)) for name, item in value.items()]
            case list() | tuple():
                return "list" if isinstance(value, list) else "pair", list(map(write, value))
            case int() if abs(value) >= 2**63:
                return "integer", hex(value)
        return value

    return bytes(msgpack.packb([FORMAT_VERSION, write(output)], **_TEXT))


def unpack(stored: bytes, tags: Tags = TAGS) -> Any:
    classes = {words.split()[0]: (kind, words.split()[1:]) for kind, words in tags.items()}

    def read(value: Any) -> Any:
        match value:
            case "draw", (family, scale):
                return Draw(Family(family), scale)
            case "statistic", text:
                return from_json(text, outline=True)
            case "array", (dtype, data):
                return np.frombuffer(data, dtype=dtype)
            case "keys", columns:
                return pl.DataFrame(
                    {
                        name: to_series(values, DataType(Kind(kind), levels, zone))
                        for name, kind, levels, zone, values in columns
                    }
                )
            case "names", items:
                return {name: read(item) for name, item in items}
            case "list" | "pair" as tag, items:
                return (list if tag == "list" else tuple)(map(read, items))
            case "integer", digits:
                return int(digits, 16)
            case tag, dict(fields):
                kind, names = classes[tag]
                return kind(*(read(fields[name]) for name in names if name in fields))
        return value

    return read(_body(msgpack.unpackb(stored, use_list=False, **_TEXT)))


def value_to_bytes(value: Any) -> bytes:
    """What is not plain data is kept, for the history, as its repr."""

    def plain(item: Any) -> Any:
        return item.tolist() if isinstance(item, np.ndarray | np.generic) else repr(item)

    body = [isinstance(value, np.ndarray), value]
    packed: bytes = msgpack.packb([FORMAT_VERSION, body], default=plain, **_TEXT)
    return packed


def value_from_bytes(stored: bytes) -> Any:
    is_array, value = _body(msgpack.unpackb(stored, strict_map_key=False, **_TEXT))
    return np.array(value) if is_array else value


def holds_value(stored: bytes) -> bool:
    """Whether it came from `value_to_bytes`. An answer starts with a tag instead."""
    return isinstance(_body(msgpack.unpackb(stored, strict_map_key=False, **_TEXT))[0], bool)


def _body(unpacked: Any) -> Any:
    version, body = unpacked
    if version > FORMAT_VERSION:
        raise LedgerError("This answer was stored by a newer Reticent.\nUpgrade to read it.")
    return body
