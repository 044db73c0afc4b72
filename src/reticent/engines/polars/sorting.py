"""One sort that brings each block of rows together, such as those of one person."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.plan.types import FLOAT
from reticent.engines.polars.keys import as_key, place_among
from reticent.engines.polars.running import join, keep_freed_memory, run

Indices: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]
Mask: TypeAlias = NDArray[np.bool_]

ROWS_AT_ONCE = 2**16
"""Arrays this long stay in the processor's cache, and their memory is used again."""
_SAMPLE = 2**14

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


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
    codes: Words
    """The inner code of each cell."""

    @property
    def sizes(self) -> Indices:
        """The number of rows in each cell."""
        return lengths(self.cells, len(self.rows))

    def only(self, kept: Mask) -> "Piece":
        """Without the other cells, and without any block that this empties."""
        sizes, counts = self.sizes, np.add.reduceat(kept, self.blocks, dtype=np.int64)
        rows, sizes = self.rows.compress(kept.repeat(sizes)), sizes.compress(kept)
        blocks = (counts.cumsum() - counts)[counts > 0]
        return Piece(rows, sizes.cumsum() - sizes, blocks, self.codes.compress(kept))


_NONE = np.zeros(0, np.int64)
NO_ROWS = Piece(_NONE, _NONE, _NONE, np.zeros(0, np.uint64))


def lengths(starts: Indices, end: int) -> Indices:
    """Of the runs that start at these places."""
    found = np.empty(len(starts), np.int64)
    np.subtract(starts[1:], starts[:-1], out=found[:-1])
    found[-1:] = end - starts[-1:]
    return found


def encode(column: pl.Series, descending: bool = False, nulls_last: bool = True) -> Code:
    if not descending and (offsets := _offsets(column)):
        return offsets
    labels, distinct = _labelled(column.to_physical())
    order = distinct.arg_sort(descending=descending, nulls_last=nulls_last).to_numpy()
    ranks = np.empty(len(order), np.uint32)
    ranks[order] = np.arange(len(order))
    return Code(ranks.take(labels), _bits(1, len(order)))


def label(column: pl.Series) -> Code:
    """A code that need not be in the values' order, which saves sorting them."""
    if offsets := _offsets(column):
        return offsets
    labels, distinct = _labelled(column.to_physical())
    return Code(labels, _bits(1, len(distinct)))


def _offsets(column: pl.Series) -> Code | None:
    column = column if column.dtype.is_integer() else column.to_physical()
    span = _span(column) if column.dtype.is_integer() and not column.has_nulls() else None
    if span is None or span[1] - span[0] >= 2**32:
        return None
    if len(column) <= ROWS_AT_ONCE:
        return Code((column.to_numpy().astype(np.int64) - span[0]).astype(np.uint32), _bits(*span))
    offsets = (pl.first().cast(pl.Int64) - span[0]).cast(pl.UInt32, wrap_numerical=True)
    return Code(run(column.to_frame().lazy().select(offsets)).to_series().to_numpy(), _bits(*span))


def _labelled(column: pl.Series) -> tuple[NDArray[np.uint32], pl.Series]:
    """The place of each value among the distinct ones, and those.

    A quick way labels nearly every row. Those that it misses go through a hash table.
    """
    if column.dtype.is_float():
        column = column.to_frame().select(as_key(pl.first(), FLOAT)).to_series()
    first = column.head(_SAMPLE).unique().sort().alias("value")
    if len(first) > _SAMPLE // 4:
        labels, distinct, missed = _by_hashes(column)
    elif (place := place_among(first.to_frame())) is not None:
        rows = column.to_frame("value").lazy().select(place.cast(pl.UInt32))
        labels, distinct = run(rows).to_series().to_numpy(writable=True), first
        missed = np.flatnonzero(labels == len(first))
    else:
        return _looked_up(column.to_frame("value").lazy())
    if len(missed):
        their_labels, theirs = _looked_up(column.gather(missed).to_frame("value").lazy())
        labels[missed] = their_labels + len(distinct)
        distinct = pl.concat([distinct, theirs])
    return labels, distinct


def _by_hashes(column: pl.Series) -> tuple[NDArray[np.uint32], pl.Series, Indices]:
    """Labels from sorted hashes, a value for each, and the rows that differ from their label's."""
    size, hashes = len(column), column.to_frame().lazy().select(pl.first().hash())
    spare = _bits(1, size)
    # Packing pushes out the highest bits of each hash.
    keys = _pack([Code(run(hashes).to_series().to_numpy(), 64 - spare)], spare)
    keys.sort()
    labels = np.empty(size, np.uint32)
    spans = _spans(keys, spare, ROWS_AT_ONCE)
    starts = in_threads(lambda span: _starts(keys[span] >> np.uint64(spare)), spans)
    before = np.cumsum([0, *map(len, starts)]).tolist()

    def mark(i: int) -> Indices:
        places = (keys[spans[i]] & _ones(spare)).view(np.int64)
        own = np.arange(before[i], before[i + 1], dtype=np.uint32)
        labels[places] = own.repeat(lengths(starts[i], len(places)))
        return places.take(starts[i])

    distinct = column.gather(np.concatenate(in_threads(mark, range(len(spans))))).rechunk()
    if distinct.dtype == pl.String:
        distinct += ""  # A copy, in which the text lies close together.

    def differing(start: int) -> Indices:
        own, stop = column.slice(start, ROWS_AT_ONCE), start + ROWS_AT_ONCE
        return start + np.flatnonzero(own.ne_missing(distinct.gather(labels[start:stop])))

    return labels, distinct, np.concatenate(in_threads(differing, range(0, size, ROWS_AT_ONCE)))


def _looked_up(rows: pl.LazyFrame) -> tuple[NDArray[np.uint32], pl.Series]:
    distinct = run(rows.unique().sort("value"))
    numbered = distinct.lazy().with_row_index("place")
    found = run(join(rows, numbered, ["value"], "left", in_order=True).select("place"))
    return found.to_series().to_numpy().astype(np.uint32, copy=False), distinct.to_series()


def in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """As many at once as Polars may use, since NumPy lets go of the interpreter."""
    keep_freed_memory()
    if min(len(items), pl.thread_pool_size()) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(pl.thread_pool_size()) as threads:
        return list(threads.map(work, items))


def each_piece(
    outer: Sequence[Code],
    inner: Sequence[Code],
    work: Callable[[Piece], _Result],
    length: int = 0,
    in_turn: bool = False,
) -> list[_Result]:
    """Sort stably into blocks of equal outer codes, and work on at least `length` rows at once."""
    size, length = len(outer[0].values), max(length, ROWS_AT_ONCE)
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

    def on(span: slice) -> _Result:
        rows = (keys[span] & _ones(spare)).view(np.int64) if order is None else order[span]
        part = keys[span] >> np.uint64(spare)
        codes = part.take(cells := _starts(part))
        blocks = _starts(codes >> np.uint64(_width(inner))) if inner else np.arange(len(cells))
        return work(Piece(rows, cells, blocks, codes & _ones(_width(inner))))

    spans = _spans(keys, _width(inner) + spare, length)
    return list(map(on, spans)) if in_turn else in_threads(on, spans)


def _spans(keys: Words, low_bits: int, length: int) -> list[slice]:
    """Stretches of at least `length` sorted keys. Keys that differ only in low bits share one."""
    ends = [0]
    while ends[-1] < len(keys):
        last = keys[min(ends[-1] + length, len(keys)) - 1] | _ones(low_bits)
        ends.append(int(np.searchsorted(keys, last, side="right")))
    return [slice(*pair) for pair in pairwise(ends)]


def _pack(codes: Sequence[Code], spare: int = 0) -> Words:
    """The codes side by side, and then each row's position if there are `spare` bits for it."""
    packed = np.empty(len(codes[0].values), dtype=np.uint64)

    def fill(start: int) -> None:
        stop = min(start + ROWS_AT_ONCE, len(packed))
        part = packed[start:stop]
        part[:] = codes[0].values[start:stop]
        for code in codes[1:]:
            part <<= np.uint64(code.bits)
            part |= code.values[start:stop]
        if spare:
            part <<= np.uint64(spare)
            part |= np.arange(start, stop, dtype=np.uint64)

    in_threads(fill, range(0, len(packed), ROWS_AT_ONCE))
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
