"""Choosing the types of text columns from their cells: the curator's act, never a query's."""

from collections.abc import Iterable, Sequence

import polars as pl

from reticent.base.types import BOOL, DATE, DATETIME, FLOAT, INT, STRING, DataType, Kind
from reticent.sources.parsing import parse, utc_offset

_MISSING = r"(?i)^(?:|[.?-]|na|#?n/a|<na>|nan|nat|null|none|\\N)$"

_CELL = pl.col("cell")
_UTC = DataType(Kind.DATETIME, zone="UTC")
_IS_INT = _CELL.cast(pl.Int64, strict=False).is_not_null()
_IS_DATETIME = parse(_CELL, DATETIME).is_not_null()
_LEADING_ZERO = _CELL.str.contains("^[+-]?0[0-9]")
# As floats, long identifiers would be rounded into one another.
_TOO_LONG = _CELL.str.contains("^[+-]?[0-9]+$") & ~_IS_INT

_FITS = {
    INT: _IS_INT & ~_LEADING_ZERO,
    FLOAT: parse(_CELL, FLOAT).is_not_null() & ~_LEADING_ZERO & ~_TOO_LONG,
    BOOL: _CELL.str.to_lowercase().is_in(["true", "false"]),
    DATE: parse(_CELL, DATE).is_not_null() & (_CELL.str.len_bytes() == 10),
    DATETIME: _IS_DATETIME & utc_offset(_CELL).is_null(),
    _UTC: _IS_DATETIME & utc_offset(_CELL).is_not_null(),
}
_WIDER = {INT: FLOAT, DATE: DATETIME}


def infer_types(blocks: Iterable[pl.DataFrame], columns: Sequence[str]) -> dict[str, DataType]:
    """For each column, the narrowest type that fits every cell of every block."""
    found: dict[str, DataType | None] = dict.fromkeys(columns)
    for block in blocks:
        for name, so_far in found.items():
            if so_far != STRING:
                found[name] = _widen(so_far, block.get_column(name))
    return {name: dtype or STRING for name, dtype in found.items()}


def _widen(so_far: DataType | None, column: pl.Series) -> DataType | None:
    """The type that fits the earlier cells and these; None while all have been missing."""
    cells = column.to_frame("cell").select(_CELL.unique().drop_nulls().str.strip_chars())
    if so_far is None:
        candidates = list(_FITS)
    else:
        candidates = [so_far, _WIDER[so_far]] if so_far in _WIDER else [so_far]
    cells = cells.filter(~_CELL.str.contains(_MISSING))
    if cells.is_empty():
        return so_far
    for dtype in candidates:
        # A few cells rule out most types cheaply.
        if all(part.select(_FITS[dtype].all()).item() for part in (cells.head(20), cells)):
            return dtype
    return STRING
