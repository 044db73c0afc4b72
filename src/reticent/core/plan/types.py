"""Column types: few, and the same on every engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeAlias

import polars as pl


class Kind(StrEnum):
    NULL = "null"
    BOOL = "bool"
    INT = "int"  # 64 bits, signed
    FLOAT = "float"  # 64 bits
    STRING = "string"
    ENUM = "enum"
    DATE = "date"  # years 1 to 9999
    DATETIME = "datetime"  # microseconds, years 1 to 9999
    DURATION = "duration"  # microseconds
    TIME = "time"  # of day, in nanoseconds
    LIST = "list"
    OTHER = "other"  # carried along, but no expression or key can read it


@dataclass(frozen=True)
class DataType:
    kind: Kind
    levels: tuple[str, ...] | tuple[int, ...] | None = None
    """Every value but null that the column can hold, in order, where that is public."""
    zone: str | None = None
    item: "DataType | None" = None

    def __str__(self) -> str:
        if self.item is not None:
            return f"list of {self.item}"
        return f"{self.kind} in {self.zone}" if self.zone else str(self.kind)

    @property
    def is_numeric(self) -> bool:
        return self.kind in (Kind.INT, Kind.FLOAT)

    @property
    def is_text(self) -> bool:
        return self.kind in (Kind.STRING, Kind.ENUM)

    @property
    def is_scalar(self) -> bool:
        return self.kind not in (Kind.LIST, Kind.OTHER)


NULL = DataType(Kind.NULL)
BOOL = DataType(Kind.BOOL)
INT = DataType(Kind.INT)
FLOAT = DataType(Kind.FLOAT)
STRING = DataType(Kind.STRING)
DATE = DataType(Kind.DATE)
DATETIME = DataType(Kind.DATETIME)
DURATION = DataType(Kind.DURATION)
TIME = DataType(Kind.TIME)
OTHER = DataType(Kind.OTHER)

Schema: TypeAlias = Mapping[str, DataType]

_PLAIN: dict[Kind, pl.DataType] = {
    Kind.NULL: pl.Null(),
    Kind.BOOL: pl.Boolean(),
    Kind.INT: pl.Int64(),
    Kind.FLOAT: pl.Float64(),
    Kind.STRING: pl.String(),
    Kind.DATE: pl.Date(),
    Kind.DURATION: pl.Duration("us"),
    Kind.TIME: pl.Time(),
    Kind.OTHER: pl.Null(),
}
_USUAL = {pl.Int64: INT, pl.Float64: FLOAT, pl.String: STRING, pl.Boolean: BOOL}


def to_polars(dtype: DataType) -> pl.DataType:
    """The one Polars type that holds a column of this type."""
    if dtype.kind is Kind.ENUM:
        return pl.Enum([str(level) for level in dtype.levels or ()])
    if dtype.kind is Kind.DATETIME:
        return pl.Datetime("us", dtype.zone)
    if dtype.item is not None:
        return pl.List(to_polars(dtype.item))
    return _PLAIN[dtype.kind]


def from_polars(dtype: pl.DataType) -> DataType:
    """The type that a Polars column is read as.

    An Enum was declared, so its levels are public. A Categorical's dictionary comes from
    the rows, so it is plain text.
    """
    if usual := _USUAL.get(type(dtype)):
        return usual
    if dtype.is_integer():
        return INT
    if dtype.is_float() or dtype.is_decimal():
        return FLOAT
    if isinstance(dtype, pl.Enum):
        return DataType(Kind.ENUM, levels=tuple(dtype.categories))
    if isinstance(dtype, pl.Categorical):
        return STRING
    if isinstance(dtype, pl.Datetime):
        return DataType(Kind.DATETIME, zone=dtype.time_zone)
    if isinstance(dtype, pl.Duration):
        return DURATION
    if isinstance(dtype, pl.List):
        item = from_polars(dtype.inner() if isinstance(dtype.inner, type) else dtype.inner)
        return DataType(Kind.LIST, item=item) if item.is_scalar else OTHER
    return next((DataType(kind) for kind, plain in _PLAIN.items() if plain == dtype), OTHER)


def to_series(values: Sequence[Any], dtype: DataType) -> pl.Series:
    """Constants as a column. A time is given as its integer."""
    target = to_polars(dtype)
    if to_polars(dtype.item or dtype).is_temporal():
        return pl.Series(values, dtype=pl.List(pl.Int64) if dtype.item else pl.Int64).cast(target)
    return pl.Series(values, dtype=target)


def to_constants(column: pl.Series) -> list[Any]:
    dtype = from_polars(column.dtype)
    return (column if (dtype.item or dtype).is_text else column.alias("c").to_physical()).to_list()
