"""The keys of a query on Polars, and the place of each row among them."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl

from reticent.core.plan.types import DataType, Kind, Schema, to_polars
from reticent.engines.polars.running import join

_MOST_CODES = 2**22
_MOST_TEXTS = 2**17
"""For more keys than this, making an enum of them costs more than a join."""


def as_key(values: pl.Expr, dtype: DataType) -> pl.Expr:
    """Give equal floats equal bits, so that a key never shows which row came first."""
    if dtype.kind is not Kind.FLOAT:
        return values
    return pl.when(values == 0).then(0.0).when(values.is_nan()).then(math.nan).otherwise(values)


def as_keys(columns: Sequence[pl.Expr], types: Schema) -> list[pl.Expr]:
    """The columns k0, k1, ..., in the types that they are published in."""
    return [
        as_key(column.cast(to_polars(dtype)), dtype).alias(f"k{i}")
        for i, (column, dtype) in enumerate(zip(columns, types.values(), strict=True))
    ]


def consecutive(keys: pl.DataFrame) -> range | None:
    """The keys as a range, if they are one column of integers that rise by 1."""
    if keys.dtypes != [pl.Int64] or keys.is_empty() or keys.to_series().has_nulls():
        return None
    values = keys.to_series().to_numpy()
    found = range(int(values[0]), int(values[-1]) + 1)
    # The first test rules out a difference that has wrapped.
    return (
        found if found.stop - found.start == len(values) and (np.diff(values) == 1).all() else None
    )


def numbered(rows: pl.LazyFrame, keys: pl.DataFrame) -> tuple[pl.LazyFrame, pl.Expr]:
    """The rows and their places, as in `place_among`. A row that has no key may be left out."""
    if (place := place_among(keys)) is not None:
        return rows, place
    rows = join(rows, keys.lazy().with_row_index("group"), keys.columns, "inner")
    return rows, pl.col("group")


def rough_place(keys: pl.DataFrame) -> pl.Expr | None:
    """As `place_among`, but a row that has no key may get any integer that is no key's place."""
    if span := consecutive(keys):
        key = pl.col(keys.columns[0])
        return (key - span[0] if span[0] else key).fill_null(-1)
    return place_among(keys)


def place_among(keys: pl.DataFrame) -> pl.Expr | None:
    """The place of a row among distinct keys, or one past the last. None where a join is needed.

    Each column gives a small code, and the codes together are looked up in an array.
    """
    if not keys.width:
        return pl.lit(0, pl.Int64)
    cell, size = None, 1
    for found in map(_code, keys):
        if found is None or (size := size * (found[1] + 1)) > _MOST_CODES:
            return None
        cell = found[0] if cell is None else cell.cast(pl.Int64) * (found[1] + 1) + found[0]
    assert cell is not None
    if size == keys.height + 1 and keys.to_series().is_sorted(nulls_last=True):
        return cell
    places = np.full(size, keys.height, np.uint32)
    places[keys.select(cell).to_series().to_numpy()] = np.arange(keys.height)
    return pl.lit(pl.Series(places)).gather(cell)


def _code(listed: pl.Series) -> tuple[pl.Expr, int] | None:
    """A code that rises with the listed values, and the highest, which no listed value has."""
    key, values = pl.col(listed.name), listed.drop_nulls() if listed.has_nulls() else listed
    if values.is_empty():
        return None
    if listed.dtype == pl.String and len(values) <= _MOST_TEXTS:
        levels = values.unique().sort()
        size = len(levels)
        code = key.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.UInt32).fill_null(size)
    elif listed.dtype in (pl.Int64, pl.Boolean, pl.Date):
        numbers = values.to_numpy().astype(np.int64)
        if (size := int(numbers.max()) - (low := int(numbers.min())) + 1) > _MOST_CODES:
            return None
        code = _offset(listed.name, low, size)
    else:
        return None
    if listed.has_nulls():
        return code + ((code == size) & key.is_not_null()), size + 1
    return code, size


@lru_cache(maxsize=64)
def _offset(name: str, low: int, size: int) -> pl.Expr:
    """Modulo 2^64, the offset of a key is below the size only if the key is within the span."""
    key = pl.col(name).cast(pl.Int64)
    offset = (key - low if low else key).reinterpret(signed=False)
    return offset.clip(upper_bound=size).reinterpret(signed=True).fill_null(size)
