"""Taking PyArrow columns into Polars."""

from typing import Any

import polars as pl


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
