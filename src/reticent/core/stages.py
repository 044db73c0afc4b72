"""Noisy output as the bytes that a ledger keeps, and the finished stages of a release."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, cast

import msgpack
import numpy as np
import polars as pl

from reticent.core.accounting.gaussian import ExactShare
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import LedgerError
from reticent.core.ledger.state import checksum, loss_to_json, to_text
from reticent.core.mechanisms.measurement import Measurement, NoisyTable
from reticent.core.meter import Draw, Family, Meter
from reticent.core.plan.codec import Tags, from_json, to_json
from reticent.core.plan.statistics import Statistic
from reticent.core.plan.types import DataType, Kind, from_polars, to_constants, to_series
from reticent.core.totals import Grid

FORMAT_VERSION = 1

# These tags and names are the stored format, as those of a plan are.
TAGS: Tags = {
    NoisyTable: "table keys names measurements sizes chosen held",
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


_Output = TypeVar("_Output")


@dataclass
class Stages:
    """Runs one job's stages on its meter. With a `curator`, each is stored under a charge."""

    meter: Meter
    curator: Curator | None = None
    entry: int = 0
    trail: str = ""
    """A digest of every earlier stage and its output, on which the next one may depend."""

    def keep(
        self, name: str, share: PrivacyLoss, draw: Callable[[], _Output], reads: bool = True
    ) -> _Output:
        """The first output stored for this stage, which is drawn now if there is none.

        It is reused only after the same outputs and at the same share, and is debited again. So a
        resumed release is one run of its stages, whichever process drew each.
        """
        if self.curator is None:
            return draw()
        account = self.curator.account
        key = checksum(
            self.trail, name, to_text([isinstance(share, ExactShare), loss_to_json(share)])
        )
        if (stored := account.stage(self.entry, key)) is not None:
            self.meter.debit(share)
        else:
            drawn = pack(draw())
            if reads:
                self.curator.require_unchanged()
            stored = account.store_stage(self.entry, key, drawn)
        self.trail = checksum(key, stored)
        return cast(_Output, unpack(stored))
