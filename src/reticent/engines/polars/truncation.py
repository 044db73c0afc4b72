"""Choosing which rows to keep, after one sort that brings each block of rows together."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.engine import Draw
from reticent.core.noise.entropy import is_seeded, uniform_below_each
from reticent.core.plan.types import FLOAT
from reticent.engines.polars.running import join, run
from reticent.engines.polars.totals import as_key

Indices: TypeAlias = NDArray[np.int64]
Words: TypeAlias = NDArray[np.uint64]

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

    Many values are told apart by sorting their hashes. Each row is then compared with the one
    that stands for its hash, and any that differ go through the hash table after all.
    """
    if column.dtype.is_float():
        column = column.to_frame().select(as_key(pl.first(), FLOAT)).to_series()
    rows, size = column.to_frame("value").lazy(), len(column)
    if column.head(_SAMPLE).n_unique() <= _SAMPLE // 4:
        return _looked_up(rows)
    spare = _bits(1, size)
    keys = run(rows.select(pl.first().hash())).to_series().to_numpy() >> np.uint64(spare)
    keys = _pack([Code(keys, 64 - spare)], spare)
    keys.sort()
    places = (keys & _ones(spare)).view(np.int64)
    keys >>= np.uint64(spare)
    starts, labels = _starts(keys), np.empty(size, np.uint32)
    labels[places] = np.arange(len(starts), dtype=np.uint32).repeat(np.diff(starts, append=size))
    distinct = column.gather(places[starts]).rechunk()

    def differing(start: int) -> Indices:
        own, stop = column.slice(start, ROWS_AT_ONCE), start + ROWS_AT_ONCE
        return start + np.flatnonzero(own.ne_missing(distinct.gather(labels[start:stop])))

    if len(others := np.concatenate(in_threads(differing, range(0, size, ROWS_AT_ONCE)))):
        their_labels, theirs = _looked_up(column.gather(others).to_frame("value").lazy())
        labels[others] = their_labels + len(distinct)
        distinct = pl.concat([distinct, theirs])
    return labels, distinct


def _looked_up(rows: pl.LazyFrame) -> tuple[NDArray[np.uint32], pl.Series]:
    distinct = run(rows.unique().sort("value"))
    numbered = distinct.lazy().with_row_index("place")
    found = run(join(rows, numbered, ["value"], "left", in_order=True).select("place"))
    return found.to_series().to_numpy().astype(np.uint32, copy=False), distinct.to_series()


def in_threads(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """As many at once as Polars may use, since NumPy lets go of the interpreter."""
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

    def on(span: tuple[int, int]) -> _Result:
        part = keys[slice(*span)]
        rows = (part & _ones(spare)).view(np.int64) if order is None else order[slice(*span)]
        part = part >> np.uint64(spare)
        cells = _starts(part)
        blocks = (
            _starts(part[cells] >> np.uint64(_width(inner))) if inner else np.arange(len(cells))
        )
        return work(Piece(rows, cells, blocks))

    ends = [0]
    while ends[-1] < size:
        last = keys[min(ends[-1] + length, size) - 1] | _ones(_width(inner) + spare)
        ends.append(int(np.searchsorted(keys, last, side="right")))
    return list(map(on, pairwise(ends))) if in_turn else in_threads(on, list(pairwise(ends)))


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


# Choosing which rows to keep.
# Samples are exactly uniform, from the `Draw` that the engine was given, so they depend
# neither on the order of the rows nor on other blocks.

Mask: TypeAlias = NDArray[np.bool_]

# A piece takes a step for each place that a block keeps, so a high limit needs long pieces.
_ROWS_A_STEP = 2**12


def keep_rows(
    block: Sequence[Code], order: Sequence[Code], limit: int, how: str, draw: Draw
) -> Mask:
    """Keep `limit` rows of each block: its first, its last, a sample, or all if that is all.

    With an `order`, a sample is of the rows that tie for the last place.
    """

    def choose(piece: Piece) -> Mask:
        ties, blocks = piece.cells, piece.blocks
        sizes = np.diff(ties, append=len(piece.rows))
        if how == "whole":
            return np.repeat(sizes <= limit, sizes)
        if how == "sample" and order:
            ahead = ties - np.repeat(ties[blocks], np.diff(blocks, append=len(ties)))
            return _choose(ties, sizes, np.maximum(limit - ahead, 0), how, draw)
        return _choose(ties, sizes, np.full(len(ties), limit), how, draw)

    return _keep(block, order, limit, choose, draw)


def keep_groups(
    block: Sequence[Code],
    group: Sequence[Code],
    limit: int,
    how: str,
    draw: Draw,
    within: tuple[int, str] | None = None,
) -> Mask:
    """Keep the rows of `limit` groups of each block.

    `within` is a limit on the rows of each group and how to keep them, which shares the sort.
    """

    def choose(piece: Piece) -> Mask:
        counts = np.diff(piece.blocks, append=len(piece.cells))
        sizes = np.diff(piece.cells, append=len(piece.rows))
        groups = _choose(piece.blocks, counts, np.full(len(counts), limit), how, draw)
        if within is None:
            return np.repeat(groups, sizes)
        return _choose(piece.cells, sizes, groups * within[0], within[1], draw)

    return _keep(block, group, max(limit, within[0] if within else 0), choose, draw)


def _keep(
    outer: Sequence[Code],
    inner: Sequence[Code],
    limit: int,
    choose: Callable[[Piece], Mask],
    draw: Draw,
) -> Mask:
    """Only the system's entropy is the same in any thread and in any order."""
    mask = np.zeros(len(outer[0].values), dtype=np.bool_)

    def mark(piece: Piece) -> None:
        mask[piece.rows.compress(choose(piece))] = True

    in_turn = draw is not uniform_below_each or is_seeded()
    each_piece(outer, inner, mark, limit * _ROWS_A_STEP, in_turn)
    return mask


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
