"""Choosing which rows to keep. One sort of packed integers brings each block together.

Samples are exactly uniform, from the `Draw` that the engine was given, so they depend
neither on the order of the rows nor on other blocks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.engines.engine import Draw
from reticent.engines.polars.joining import join
from reticent.engines.polars.running import run

Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Code:
    """Integers below 2^bits that are equal where rows' values are, and in the same order."""

    values: NDArray[np.uint64]
    bits: int

    def dense(self) -> "Code":
        distinct, ranks = np.unique(self.values, return_inverse=True)
        return Code(ranks.astype(np.uint64), (len(distinct) - 1).bit_length())


def encode(column: pl.Series, descending: bool = False, nulls_last: bool = True) -> Code:
    column = column.to_physical()
    span = _span(column) if column.dtype.is_integer() and not column.has_nulls() else None
    if span is not None and span[1] - span[0] < 2**32 and not descending:
        return Code((column.cast(pl.Int64) - span[0]).to_numpy().view(np.uint64), _bits(*span))
    rows = column.to_frame("value")
    ranks = rows.unique().sort("value", descending=descending, nulls_last=nulls_last)
    ranks = ranks.with_row_index("rank")
    found = run(join(rows.lazy(), ranks.lazy(), ["value"], "left", in_order=True))
    return Code(found["rank"].to_numpy().astype(np.uint64), _bits(1, ranks.height))


def keep_rows(
    block: Sequence[Code], order: Sequence[Code], limit: int, how: str, draw: Draw
) -> Mask:
    """Keep `limit` rows of each block: its first, its last, a sample, or all if that is all.

    With an `order`, a sample is of the rows that tie for the last place.
    """
    rows, blocks, ties = _arrange(block, order)
    sizes = np.diff(ties, append=len(rows))
    if how == "whole":
        kept = np.repeat(sizes <= limit, sizes)
    elif how == "sample" and order:
        ahead = ties - np.repeat(ties[blocks], np.diff(blocks, append=len(ties)))
        kept = _choose(ties, sizes, np.maximum(limit - ahead, 0), how, draw)
    else:
        kept = _choose(ties, sizes, np.full(len(ties), limit), how, draw)
    return _unsort(rows, kept)


def keep_groups(
    block: Sequence[Code], group: Sequence[Code], limit: int, how: str, draw: Draw
) -> Mask:
    """Keep the rows of `limit` groups of each block."""
    rows, blocks, cells = _arrange(block, group)
    counts = np.diff(blocks, append=len(cells))
    kept = _choose(blocks, counts, np.full(len(blocks), limit), how, draw)
    return _unsort(rows, np.repeat(kept, np.diff(cells, append=len(rows))))


def _arrange(outer: Sequence[Code], inner: Sequence[Code]) -> tuple[Indices, Indices, Indices]:
    """Sort stably into cells of equal codes.

    Gives the rows in order, the cell at which each outer code starts, and the place at
    which each cell does.
    """
    first = _pack(outer)
    second = _pack(inner) if inner else None
    if second is not None and first.bits + second.bits > 64:
        first, second = first.dense(), second.dense()
    code = first if second is None else _pack([first, second])
    size = len(code.values)
    spare = np.uint64(_bits(1, size))
    if code.bits + spare <= 64:
        keys = code.values << spare
        keys |= np.arange(size, dtype=np.uint64)
        keys.sort()
        rows = (keys & ((np.uint64(1) << spare) - np.uint64(1))).view(np.int64)
        keys >>= spare
    else:
        rows = np.argsort(code.values, kind="stable")
        keys = code.values[rows]
    cells = _starts(keys)
    if second is None:
        return rows, np.arange(len(cells)), cells
    return rows, _starts(keys[cells] >> np.uint64(second.bits)), cells


def _choose(starts: Indices, sizes: Indices, quotas: Indices, how: str, draw: Draw) -> Mask:
    """Of each run of places, mark as many as its quota."""
    whole = sizes <= quotas
    kept = np.repeat(whole, sizes)
    part = np.flatnonzero(~whole & (quotas > 0))
    starts, sizes, left = starts[part], sizes[part], quotas[part]
    while len(left):
        if how == "sample":
            # Floyd's method: draw among the first size - left + 1 places, and take the last
            # of those if the draw is taken. Every subset is then equally likely.
            last = sizes - left
            drawn = starts + draw(last + 1)
            kept[np.where(kept[drawn], starts + last, drawn)] = True
        else:
            kept[starts + (left - 1 if how == "first" else sizes - left)] = True
        left = left - 1
        if not left.all():
            starts, sizes, left = starts[left > 0], sizes[left > 0], left[left > 0]
    return kept


def _pack(codes: Sequence[Code]) -> Code:
    packed = codes[0]
    for code in codes[1:]:
        if packed.bits + code.bits > 64:
            packed, code = packed.dense(), code.dense()
        values = packed.values << np.uint64(code.bits)
        values |= code.values
        packed = Code(values, packed.bits + code.bits)
    return packed


def _starts(keys: NDArray[np.uint64]) -> Indices:
    new = np.ones(len(keys), dtype=np.bool_)
    np.not_equal(keys[1:], keys[:-1], out=new[1:])
    return np.flatnonzero(new)


def _unsort(rows: Indices, kept: Mask) -> Mask:
    mask = np.ones(len(rows), dtype=np.bool_)
    mask[rows[~kept]] = False
    return mask


def _span(column: pl.Series) -> tuple[int, int] | None:
    low, high = column.min(), column.max()
    return (low, high) if isinstance(low, int) and isinstance(high, int) else None


def _bits(low: int, high: int) -> int:
    return max(1, (high - low).bit_length())
