"""Copying PyArrow and pandas frames into Polars."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from math import isnan
from numbers import Integral, Real
from typing import Any

import numpy as np
import polars as pl

from reticent.core.plan.types import BOOL, DATE, DATETIME, FLOAT, INT, STRING, DataType, Kind
from reticent.io.conversion import parse


def from_arrow_column(column: Any) -> pl.Series:
    """Take an array or a chunked array, with any dictionary decoded."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):
        # Polars has no 256-bit decimal. Going through text rounds correctly.
        return pl.Series(column.cast(pa.string())).cast(pl.Float64, strict=False)
    try:
        return pl.Series(column)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return unsupported_column(len(column))


def unsupported_column(length: int) -> pl.Series:
    """A stand-in for a column that no query can read."""
    return pl.repeat(None, length, dtype=pl.Binary, eager=True)


_OBJECT_TYPES: list[tuple[Any, DataType]] = [
    (bool | np.bool_, BOOL),
    (Integral, INT),
    (Real | Decimal, FLOAT),
    (datetime, DATETIME),
    (date, DATE),
]


def from_pandas_column(column: Any, declared: bool) -> pl.Series:
    """Copy a pandas Series. What pandas counts as missing becomes null.

    Where a type that can be parsed is `declared`, Python objects are left as text.
    """
    dtype = column.dtype
    if dtype.name == "category":
        values = from_pandas_column(dtype.categories.to_series(), declared)
        codes = pl.Series(column.cat.codes.to_numpy()).cast(pl.UInt32, strict=False)
        return values.gather(codes)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", None) == "pyarrow":
        shared = from_arrow_column(column.array.__arrow_array__())
        return shared.gather(np.arange(len(shared)))  # it may be a view of a NumPy array
    missing = column.isna().to_numpy()
    if dtype.kind in "mM":
        copied = _from_times(column)
    elif dtype.kind in "biuf":
        plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
        wide = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}[plain.kind]
        copied = pl.Series(np.array(column.to_numpy(dtype=wide, na_value=wide(0))))
    else:
        return _from_objects(np.where(missing, None, column.to_numpy(dtype=object)), declared)
    return copied.scatter(np.flatnonzero(missing), None) if missing.any() else copied


def _from_times(column: Any) -> pl.Series:
    zone = getattr(column.dtype, "tz", None)
    values = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
    ticks = values.astype(np.int64)
    unit: Any = np.datetime_data(values.dtype)[0]
    if unit == "s":
        # Polars has no seconds. A value that is clipped here is too large to survive cleaning.
        most = (2**63 - 1) // 1000
        ticks, unit = ticks.clip(-most, most) * 1000, "ms"
    if values.dtype.kind == "m":
        return pl.Series(ticks).cast(pl.Duration(unit))
    # A fixed offset has no name, so it is shown in UTC.
    name = None if zone is None else getattr(zone, "key", None) or getattr(zone, "zone", None)
    return pl.Series(ticks).cast(pl.Datetime(unit, name or (None if zone is None else "UTC")))


def _from_objects(values: Any, declared: bool) -> pl.Series:
    """Python objects take the type that they all share, and otherwise become text."""
    classes = set(map(type, values)) - {type(None)}

    def all_are(kinds: Any) -> bool:
        return bool(classes) and all(issubclass(found, kinds) for found in classes)

    text = pl.Series([_text(value) for value in values], dtype=pl.String)
    if declared:
        return text
    if all_are(list | tuple | np.ndarray):
        return _from_lists(values)
    if all_are(timedelta):
        tick = timedelta(microseconds=1)
        ticks = [None if value is None else value // tick for value in values]
        return pl.Series(ticks, dtype=pl.Int64, strict=False).cast(pl.Duration("us"))
    if all_are(dict | bytes):
        return unsupported_column(len(values))
    dtype = next((dtype for kinds, dtype in _OBJECT_TYPES if all_are(kinds)), STRING)
    if dtype.is_numeric and bool in classes:
        return text
    if dtype == DATETIME and any(value is not None and value.tzinfo for value in values):
        dtype = DataType(Kind.DATETIME, zone="UTC")
    return text.to_frame("text").select(parse(pl.col("text"), dtype)).to_series()


def _from_lists(values: Any) -> pl.Series:
    lengths = [0 if value is None else len(value) for value in values]
    items = (item for value in values if value is not None for item in value)
    present = (None if isinstance(item, float) and isnan(item) else item for item in items)
    flat = _from_objects(np.fromiter(present, dtype=object), declared=False)
    starts = np.cumsum([0, *lengths])[:-1]
    rows = [
        None if value is None else flat.slice(start, length)
        for value, start, length in zip(values, starts, lengths, strict=True)
    ]
    return pl.Series(rows, dtype=pl.List(flat.dtype))


def _text(value: object) -> str | None:
    """A lone surrogate is legal in Python's text, but not in UTF-8."""
    return None if value is None else str(value).encode(errors="replace").decode()
