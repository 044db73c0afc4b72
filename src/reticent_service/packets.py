"""MySQL's packets: how parameters, columns, rows and errors are written in them."""

import io
import json
import math
import struct
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from reticent_service.refusals import Refusal
from reticent_service.schema import mistake, quoted
from reticent_service.service import MOST_BYTES

_LONGEST_PACKET = 2**24 - 1
UTF8, _BINARY = 45, 63

_DECIMALS, _NULL, _DATE, _TIME, _DATETIMES = (0, 246), 6, 10, 11, (7, 12)
_NUMBERS = {1: "b", 2: "h", 3: "i", 4: "f", 5: "d", 8: "q", 9: "i", 13: "h"}
_COLUMNS = {
    # A type's code, its greatest width and its decimals.
    "bool": (1, 1, 0),
    "int": (8, 20, 0),
    "float": (5, 22, 31),
    "null": (_NULL, 0, 0),
    "date": (_DATE, 10, 0),
    "datetime": (12, 26, 6),
    "time": (_TIME, 17, 6),
    "duration": (_TIME, 17, 6),
}
_TEXT = 253, 2**16 - 4, 0
_CODES = {400: 1064, 401: 1045, 402: 1226, 403: 1142, 413: 1153, 429: 1226}
_STATES = {1040: "08004", 1045: "28000", 1146: "42S02", 1153: "08S01", 1105: "HY000"}


class Packet(io.BytesIO):
    def take(self, size: int) -> bytes:
        if size > MOST_BYTES or len(data := self.read(size)) < size:
            raise malformed()
        return data

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def ended(self) -> str:
        """Text up to a zero byte."""
        text = self.getvalue()[self.tell() :].partition(b"\0")[0]
        self.read(len(text) + 1)
        return decoded(text)

    def sized(self) -> bytes:
        first = self.number(1)
        return self.take(first if first < 252 else self.number({252: 2, 253: 3}.get(first, 8)))


def decoded(data: bytes | bytearray) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise mistake("This text is not UTF-8.\nSet the client's charset to utf8mb4.") from None


def literal_of(packet: Packet, kind: int, is_unsigned: bool) -> str:
    """A bound value, as SQL."""
    if kind == _NULL:
        return "NULL"
    if form := _NUMBERS.get(kind):
        form = "<" + (form.upper() if is_unsigned and form not in "fd" else form)
        return _numeral(*struct.unpack(form, packet.take(struct.calcsize(form))))
    data = packet.sized()
    if kind in _DECIMALS:
        return _numeral(float(data) if b"." in data else int(data))
    if kind == _TIME:
        sign, days, hours, *rest = struct.unpack("<BIBBBI", data.ljust(12, b"\0"))
        return "TIME '{}{:02}:{:02}:{:02}.{:06}'".format("-" * sign, 24 * days + hours, *rest)
    if kind == _DATE or kind in _DATETIMES:
        parts = struct.unpack("<HBBBBBI", data.ljust(11, b"\0"))
        text = "{:04}-{:02}-{:02} {:02}:{:02}:{:02}.{:06}".format(*parts)
        return f"DATE '{text[:10]}'" if kind == _DATE else f"TIMESTAMP '{text}'"
    return quoted(decoded(data))


def _numeral(value: float) -> str:
    if not math.isfinite(value):
        return f"CAST('{value}' AS DOUBLE)"
    return f"({value})" if value < 0 else str(value)


def column_packet(name: str, kind: str) -> bytes:
    code, width, decimals = _COLUMNS.get(kind, _TEXT)
    names = b"".join(_sized(each.encode()) for each in ("def", "", "", "", name, name))
    charset = _BINARY if kind in _COLUMNS else UTF8
    return names + struct.pack("<BHIB2xB2x", 12, charset, width, code, decimals)


def text_row(kinds: list[str], row: tuple[Any, ...]) -> bytes:
    cells = zip(kinds, row, strict=True)
    return b"".join(b"\xfb" if x is None else _sized(_text(kind, x).encode()) for kind, x in cells)


def _text(kind: str, value: Any) -> str:
    """NaN and Infinity are spelt as C, Java, JavaScript and Python all read them."""
    match kind:
        case "bool":
            return str(int(value))
        case "float" if not math.isfinite(value):
            return json.dumps(value)
        case "datetime":
            return str(value.replace(tzinfo=None))
        case "duration":
            sign, days, hours, *rest = _clock(value)
            return "{}{:02}:{:02}:{:02}.{:06}".format("-" * sign, 24 * days + hours, *rest)
        case "list":
            return json.dumps(value, default=str)
    return str(value)


def binary_row(kinds: list[str], row: tuple[Any, ...]) -> bytes:
    nulls = sum(4 << at for at, value in enumerate(row) if value is None)
    cells = (_binary(kind, x) for kind, x in zip(kinds, row, strict=True) if x is not None)
    return b"\0" + nulls.to_bytes((len(row) + 9) // 8, "little") + b"".join(cells)


def _binary(kind: str, value: Any) -> bytes:
    match kind:
        case "bool" | "int" | "float":
            return struct.pack("<" + _NUMBERS[_COLUMNS[kind][0]], value)
        case "date":
            return _sized(struct.pack("<HBB", value.year, value.month, value.day))
        case "datetime":
            return _sized(struct.pack("<HBBBBBI", *value.timetuple()[:6], value.microsecond))
        case "time":
            return _binary("duration", datetime.combine(datetime.min, value) - datetime.min)
        case "duration":
            return _sized(struct.pack("<BIBBBI", *_clock(value)))
    return _sized(_text(kind, value).encode())


def _clock(span: timedelta) -> tuple[int, ...]:
    """Its sign, days, hours, minutes, seconds and microseconds."""
    size = abs(span)
    minutes, seconds = divmod(size.seconds, 60)
    return span.days < 0, size.days, *divmod(minutes, 60), seconds, size.microseconds


def length_of(size: int) -> bytes:
    if size < 251:
        return bytes([size])
    mark, width = (252, 2) if size < 2**16 else (253, 3) if size < 2**24 else (254, 8)
    return bytes([mark]) + size.to_bytes(width, "little")


def _sized(data: bytes) -> bytes:
    return length_of(len(data)) + data


def framed(packets: list[bytes], first: int) -> bytes:
    def pieces() -> Iterator[bytes]:
        for each in packets:
            for at in range(0, len(each) + 1, _LONGEST_PACKET):
                yield each[at : at + _LONGEST_PACKET]

    numbered = enumerate(pieces(), first)
    return b"".join(struct.pack("<I", len(x) | (at % 256) << 24) + x for at, x in numbered)


def error_packet(refusal: Refusal) -> bytes:
    code = refusal.details.get("code") or _CODES.get(refusal.status, 1105)
    state = _STATES.get(code, "42000")
    return struct.pack("<BH", 0xFF, code) + f"#{state}{refusal.words}".encode(errors="replace")


def malformed() -> Refusal:
    return mistake("This is not MySQL's protocol.\nUse a client for MySQL 5.7 or later.", 1835)
