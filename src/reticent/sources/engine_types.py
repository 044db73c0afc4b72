"""The types that columns of Spark and DuckDB are read as."""

from dataclasses import dataclass
from typing import Any

from reticent.base.types import (
    BOOL,
    DATE,
    DATETIME,
    DURATION,
    FLOAT,
    INT,
    NULL,
    OTHER,
    STRING,
    DataType,
    Kind,
)


@dataclass(frozen=True)
class Stored:
    dtype: DataType
    form: str = ""
    """How it is held, where that changes how it is read."""
    item: "Stored | None" = None


# An instant has no zone of its own, and the session's must not matter.
_INSTANT = Stored(DataType(Kind.DATETIME, zone="UTC"))

_SPARK = {
    **dict.fromkeys(("byte", "short", "integer", "long"), Stored(INT)),
    **dict.fromkeys(("float", "double"), Stored(FLOAT)),
    **dict.fromkeys(("string", "char", "varchar"), Stored(STRING)),
    "boolean": Stored(BOOL),
    "decimal": Stored(FLOAT, "decimal"),
    "date": Stored(DATE),
    "timestamp": _INSTANT,
    "timestamp_ntz": Stored(DATETIME),
    "daytimeinterval": Stored(DURATION),
    "void": Stored(NULL),
}

_DUCKDB = {
    **dict.fromkeys(("tinyint", "smallint", "integer", "bigint"), Stored(INT)),
    **dict.fromkeys(("utinyint", "usmallint", "uinteger"), Stored(INT)),
    **dict.fromkeys(("ubigint", "hugeint", "uhugeint"), Stored(INT, "wide")),
    **dict.fromkeys(("float", "double"), Stored(FLOAT)),
    **dict.fromkeys(("varchar", "enum", "uuid"), Stored(STRING)),
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms"), Stored(DATETIME)),
    "boolean": Stored(BOOL),
    "decimal": Stored(FLOAT, "decimal"),
    "date": Stored(DATE),
    "timestamp_ns": Stored(DATETIME, "nanoseconds"),
    "timestamp with time zone": _INSTANT,
    "interval": Stored(DURATION),
    "null": Stored(NULL),
}


def from_spark(native: Any) -> Stored:
    name = native.typeName()
    if name == "array":
        return _list_of(from_spark(native.elementType))
    return _SPARK.get(name, Stored(OTHER))


def from_duckdb(native: Any) -> Stored:
    """An enum is text: its levels may have come from the rows, as from a pandas Categorical."""
    if native.id in ("list", "array"):
        return _list_of(from_duckdb(dict(native.children)["child"]))
    return _DUCKDB.get(native.id, Stored(OTHER))


def _list_of(item: Stored) -> Stored:
    if not item.dtype.is_scalar:
        return Stored(OTHER)
    return Stored(DataType(Kind.LIST, item=item.dtype), item=item)
