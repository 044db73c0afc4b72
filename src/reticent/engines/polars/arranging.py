"""Bringing each block of rows together, with one sort of packed integers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.engines.polars.joining import join
from reticent.engines.polars.running import run

Indices: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]

ROWS_AT_ONCE = 2**16
"""Arrays this long stay in the processor's cache, and their memory is used again."""


@dataclass(frozen=True)
class Code:
    """Integers below 2^bits that are equal where rows' values are, and in the same order."""

    values: NDArray[np.uint32] | Words
    bits: int

    def dense(self) -> "Code":
        distinct, ranks = np.unique(self.values, return_inverse=True)
        return Code(ranks.astype(np.uint64), (len(distinct) - 1).bit_length())


@dataclass(frozen=True)
class Piece:
    """Some whole blocks. A cell is a block's rows that share their inner codes."""

    rows: Indices
    """In order of block, then of cell, then of position."""
    cells: Indices
    """The place in `rows` at which each cell starts."""
    blocks: Indices
    """The cell at which each block starts."""


def encode(column: pl.Series, descending: bool = False, nulls_last: bool = True) -> Code:
    column = column.to_physical()
    span = _span(column) if column.dtype.is_integer() and not column.has_nulls() else None
    if span is not None and span[1] - span[0] < 2**32 and not descending:
        offsets = (pl.first().cast(pl.Int64) - span[0]).cast(pl.UInt32, wrap_numerical=True)
        return Code(
            run(column.to_frame().lazy().select(offsets)).to_series().to_numpy(), _bits(*span)
        )
    rows = column.to_frame("value")
    ranks = rows.unique().sort("value", descending=descending, nulls_last=nulls_last)
    ranks = ranks.with_row_index("rank")
    found = run(join(rows.lazy(), ranks.lazy(), ["value"], "left", in_order=True))
    return Code(found["rank"].to_numpy(), _bits(1, ranks.height))


def arrange(outer: Sequence[Code], inner: Sequence[Code], length: int) -> Iterator[Piece]:
    """Sort stably into blocks of equal outer codes, and give them about `length` rows at a time."""
    size = len(outer[0].values)
    spare = _bits(1, size)
    if _width([*outer, *inner]) > 64:
        outer, inner = [_merge(outer)], [_merge(inner)] if inner else []
    if _width([*outer, *inner]) > 64:
        outer, inner = [outer[0].dense()], [inner[0].dense()]
    if _width([*outer, *inner]) + spare <= 64:
        keys, order = _pack([*outer, *inner], spare), None
        keys.sort()
    else:
        keys, spare = _pack([*outer, *inner]), 0
        order = np.argsort(keys, kind="stable")
        keys = keys[order]

    start = 0
    while start < size:
        last = keys[min(start + length, size) - 1] | _ones(_width(inner) + spare)
        stop = int(np.searchsorted(keys, last, side="right"))
        part = keys[start:stop]
        rows = (part & _ones(spare)).view(np.int64) if order is None else order[start:stop]
        part = part >> np.uint64(spare)
        cells = _starts(part)
        blocks = (
            _starts(part[cells] >> np.uint64(_width(inner))) if inner else np.arange(len(cells))
        )
        yield Piece(rows, cells, blocks)
        start = stop


def _pack(codes: Sequence[Code], spare: int = 0) -> Words:
    """The codes side by side, and then each row's position if there are `spare` bits for it."""
    packed = np.empty(len(codes[0].values), dtype=np.uint64)
    for start in range(0, len(packed), ROWS_AT_ONCE):
        stop = min(start + ROWS_AT_ONCE, len(packed))
        part = packed[start:stop]
        part[:] = codes[0].values[start:stop]
        for code in codes[1:]:
            part <<= np.uint64(code.bits)
            part |= code.values[start:stop]
        if spare:
            part <<= np.uint64(spare)
            part |= np.arange(start, stop, dtype=np.uint64)
    return packed


def _merge(codes: Sequence[Code]) -> Code:
    merged = codes[0]
    for code in codes[1:]:
        pair = [merged, code] if merged.bits + code.bits <= 64 else [merged.dense(), code.dense()]
        merged = Code(_pack(pair), _width(pair))
    return merged


def _starts(keys: Words) -> Indices:
    new = np.ones(len(keys), dtype=np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=new[1:])
    return np.flatnonzero(new)


def _span(column: pl.Series) -> tuple[int, int] | None:
    low, high = column.min(), column.max()
    return (low, high) if isinstance(low, int) and isinstance(high, int) else None


def _width(codes: Sequence[Code]) -> int:
    return sum(code.bits for code in codes)


def _ones(bits: int) -> np.uint64:
    return np.uint64(2**bits - 1)


def _bits(low: int, high: int) -> int:
    return max(1, (high - low).bit_length())
