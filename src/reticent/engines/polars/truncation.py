"""Choosing which of each person's rows to keep.

Samples are exactly uniform, from the `Draw` that the engine was given, so they depend neither on
the order of the rows nor on other blocks.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from reticent.core.engine import Draw
from reticent.core.noise.entropy import is_seeded, uniform_below_each
from reticent.engines.polars.sorting import Code, Indices, Mask, Piece, each_piece, lengths

_Result = TypeVar("_Result")

# A piece takes a step for each place that a block keeps, so a high limit needs long pieces.
_ROWS_A_STEP = 2**12


def keep_rows(
    block: Sequence[Code], order: Sequence[Code], limit: int, how: str, draw: Draw
) -> Mask:
    """Keep `limit` rows of each block: its first, its last, a sample, or all if that is all.

    With an `order`, a sample is of the rows that tie for the last place.
    """

    def choose(piece: Piece) -> Mask:
        ties, blocks, sizes = piece.cells, piece.blocks, piece.sizes
        if how == "whole":
            return np.repeat(sizes <= limit, sizes)
        if how == "sample" and order:
            ahead = ties - np.repeat(ties[blocks], lengths(blocks, len(ties)))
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
        groups = _choose_cells(piece, limit, how, draw)
        if within is None:
            return np.repeat(groups, piece.sizes)
        return _choose(piece.cells, piece.sizes, groups * within[0], within[1], draw)

    return _keep(block, group, max(limit, within[0] if within else 0), choose, draw)


def with_kept_groups(
    block: Sequence[Code],
    group: Sequence[Code],
    limit: int,
    how: str,
    draw: Draw,
    work: Callable[[Piece], _Result],
) -> list[_Result]:
    """Work on the rows that `keep_groups` would keep, while they are still sorted."""

    def on(piece: Piece) -> _Result:
        return work(piece.only(_choose_cells(piece, limit, how, draw)))

    return each_piece(block, group, on, limit * _ROWS_A_STEP, _in_turn(draw))


def _keep(
    outer: Sequence[Code],
    inner: Sequence[Code],
    limit: int,
    choose: Callable[[Piece], Mask],
    draw: Draw,
) -> Mask:
    mask = np.zeros(len(outer[0].values), dtype=np.bool_)

    def mark(piece: Piece) -> None:
        mask[piece.rows.compress(choose(piece))] = True

    each_piece(outer, inner, mark, limit * _ROWS_A_STEP, _in_turn(draw))
    return mask


def _in_turn(draw: Draw) -> bool:
    """Only the system's entropy is the same in any thread and in any order."""
    return draw is not uniform_below_each or is_seeded()


def _choose_cells(piece: Piece, limit: int, how: str, draw: Draw) -> Mask:
    counts = lengths(piece.blocks, len(piece.cells))
    return _choose(piece.blocks, counts, np.full(len(counts), limit), how, draw)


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
