"""Each person's totals in each group, their norms, and those totals scaled down to a norm.

One sort brings each person's rows together, and serves every statistic and every stage. The
arithmetic is exact, and rounds to floats just where the other engines' does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.engine import Draw
from reticent.core.exact import Floats, Ints, combine
from reticent.core.totals import (
    CELL_BITS,
    ROUND_UP,
    BinCounts,
    Clipped,
    Combination,
    Distinct,
    Norms,
    PersonVector,
    ValueSum,
)
from reticent.engines.polars.keys import numbered
from reticent.engines.polars.running import join, run
from reticent.engines.polars.sorting import Code, Piece, each_piece, in_threads, label, lengths
from reticent.engines.polars.summaries import Words, float_sums, sums, whole_sums
from reticent.engines.polars.tallies import Terms, inputs_of

_HALF_CELL = 24
_MOST_IN_WORDS = 2**12
"""The squares of this many cells add up within two floats, and their sizes within 59 bits."""


@dataclass(frozen=True, repr=False)
class People:
    """Rows in pieces of whole people, whose cells' codes are places among the keys."""

    rows: pl.DataFrame
    person: str
    keys: pl.DataFrame
    pieces: Sequence[Piece]
    _vectors: dict[PersonVector, list[Floats]] = field(default_factory=dict)
    """For each piece, a row for each of its cells."""

    @staticmethod
    def of(
        rows: pl.LazyFrame, person: str, by: Sequence[str], keys: pl.DataFrame | None
    ) -> "People":
        rows = rows.select(pl.col("^[kv][0-9]+$"))
        if keys is None:
            rows = run(rows).lazy()
            keys = run(rows.select(by).unique().sort(by, nulls_last=True)) if by else pl.DataFrame()
        rows, group = numbered(rows, keys)
        rows = rows.with_columns(group=group.cast(pl.UInt32, wrap_numerical=True)).drop(by)
        held = run(rows.filter(pl.col("group") < keys.height) if by else rows)
        inner = [Code(held["group"].to_numpy(), keys.height.bit_length())] if by else []
        return People(held, person, keys, each_piece([label(held[person])], inner, _narrow))

    def within(self, keys: pl.DataFrame) -> "People":
        """Only the rows of these keys."""
        if keys.equals(self.keys):
            return self
        theirs = keys.lazy().with_row_index("place")
        found = run(join(self.keys.lazy(), theirs, keys.columns, "left", in_order=True))
        places = found["place"].cast(pl.Int64).fill_null(-1).to_numpy()

        def part(piece: Piece) -> Piece:
            codes = places.take(piece.codes)
            kept = codes >= 0
            moved = replace(piece, codes=codes)
            return _narrow(moved if kept.all() else moved.only(kept))

        return People(self.rows, self.person, keys, in_threads(part, self.pieces))

    def one_row_each(self, draw: Draw) -> pl.DataFrame:
        """Drawn uniformly from each person's rows, with its keys."""
        rows: list[NDArray[Any]] = [np.zeros(0, np.uint32)]
        places = [*rows]
        for piece in self.pieces:
            starts = piece.cells.take(piece.blocks).astype(np.int64)
            drawn = starts + draw(lengths(starts, len(piece.rows)))
            rows.append(piece.rows.take(drawn))
            places.append(piece.codes.take(piece.cells.searchsorted(drawn, side="right") - 1))
        # Rows are quicker to gather in the order that they lie in.
        order = (chosen := np.concatenate(rows)).argsort()
        keys = (key.gather(np.concatenate(places)[order]) for key in self.keys)
        return self.rows.drop("group")[chosen[order]].with_columns(keys)

    def norms(self, need: Norms) -> BinCounts:
        edges = np.array(need.edges)

        def count(part: tuple[Piece, Floats]) -> Words:
            piece, cells = part
            sizes = cells * cells if need.vector.euclidean else np.abs(cells)
            norms = float_sums(sizes.ravel(), piece.blocks.astype(np.int64) * cells.shape[1])
            found = edges.searchsorted(np.sqrt(norms) if need.vector.euclidean else norms)
            return np.bincount(found, minlength=len(edges) + 1)

        counts = sum(in_threads(count, self._parts(need.vector)), np.zeros(len(edges) + 1, int))
        filled = np.flatnonzero(counts)
        return BinCounts(np.zeros_like(filled), filled, counts[filled])

    def clipped(self, clip: Clipped) -> list[Ints]:
        """For each coordinate, the sum over people in each group."""
        width, adding = len(clip.vector.coordinates), Lock()
        totals = np.zeros((width, 2, self.keys.height if self.keys.width else 1), np.int64)

        def add(part: tuple[Piece, Floats]) -> None:
            piece, cells = part
            starts, groups = piece.blocks.astype(np.int64) * width, piece.codes.astype(np.int64)
            found = _cut(_rounded((cells * clip.scale).ravel(), starts), starts, clip)
            limbs = found & (2**_HALF_CELL - 1), found >> _HALF_CELL
            with adding:
                for i, j in np.ndindex(width, 2):
                    np.add.at(totals[i, j], groups, limbs[j][i::width])

        in_threads(add, self._parts(clip.vector))
        return [combine([1, 2**_HALF_CELL], list(limbs)) for limbs in totals]

    def _parts(self, vector: PersonVector) -> list[tuple[Piece, Floats]]:
        if vector not in self._vectors:
            inputs = self._inputs(vector)

            def total(piece: Piece) -> Floats:
                rows, starts = piece.rows.astype(np.int64), piece.cells.astype(np.int64)
                terms = Terms({i: values.take(rows) for i, values in inputs.items()})
                found = np.empty((len(starts), len(vector.coordinates)))
                for i, each in enumerate(vector.coordinates):
                    totals = _total(each, terms, starts, len(rows))
                    np.multiply(totals, vector.unit, out=found[:, i])
                return found

            self._vectors[vector] = in_threads(total, self.pieces)
        return list(zip(self.pieces, self._vectors[vector], strict=True))

    def _inputs(self, vector: PersonVector) -> dict[int, NDArray[Any]]:
        """A distinct count reads whether a row is the first of its cell to have its value."""
        wanted: dict[int, pl.Expr] = {}
        match vector.coordinates:
            case (((1, Distinct(place)),),):
                if (name := f"v{place}") != self.person:
                    is_first = pl.struct(self.person, "group", name).is_first_distinct()
                    wanted[place] = is_first & pl.col(name).is_not_null()
            case coordinates:
                parts = ([(1, x)] if isinstance(x, ValueSum) else x for x in coordinates)
                wanted = inputs_of(total for each in parts for _, total in each)
        found = run(self.rows.lazy().select(x.alias(str(i)) for i, x in wanted.items()))
        return {i: column.to_numpy() for i, column in zip(wanted, found, strict=True)}


def _narrow(piece: Piece) -> Piece:
    """In half the memory."""
    arrays: list[Any] = [piece.rows, piece.cells, piece.blocks, piece.codes]
    return Piece(*(each.astype(np.uint32) for each in arrays))


def _total(
    coordinate: Combination | ValueSum, terms: Terms, starts: Words, size: int
) -> Floats | float:
    match coordinate:
        case ValueSum(place, bounds):
            values = terms.inputs[place].clip(*bounds) if bounds else terms.inputs[place]
            present = terms.present(place)
            return float_sums(values if present is None else np.where(present, values, 0), starts)
        case ((1, Distinct(place)),):
            is_first = terms.inputs.get(place)
            return 1.0 if is_first is None else whole_sums(is_first.astype(np.int64), starts)
    # One row's terms add up to less than 2^62 in size.
    own = sum(terms.of(total) * weight for weight, total in coordinate)
    if isinstance(own, int):
        sizes: Floats = lengths(starts, size).astype(float)
        return sizes * own
    return whole_sums(own, starts)


def _rounded(cells: Floats, starts: Words) -> Words:
    """Halve a person until their largest cell fits. They stay far above the limit."""
    if max(cells.max(initial=0), -cells.min(initial=0)) >= 2.0**CELL_BITS:
        _, bits = np.frexp(np.maximum.reduceat(np.abs(cells), starts))
        factors = np.ldexp(1.0, np.minimum(CELL_BITS - bits, 0))
        cells = cells * factors.repeat(lengths(starts, len(cells)))
    return np.rint(cells).astype(np.int64)


def _cut(cells: Words, starts: Words, clip: Clipped) -> Words:
    """Where a norm is above the limit, each cell times limit/norm, rounded toward 0.

    The quotient in floats is off by at most 1. The remainder that shows it is below twice the
    norm, so it is exact even though its two products wrap.
    """
    sizes, counts, limit = np.abs(cells), lengths(starts, len(cells)), clip.limit
    is_long = counts > _MOST_IN_WORDS
    norms = (
        _euclidean_norms(sizes, starts, is_long) if clip.vector.euclidean else sums(sizes, starts)
    )
    is_over = ~is_long & (norms > limit)
    over = np.flatnonzero(is_over.repeat(counts))
    each, own = norms[is_over].repeat(counts[is_over]), sizes.take(over)
    found = (own * (limit / each)).astype(np.int64)
    remainders = own * limit - found * each
    found += remainders >= each
    found -= remainders < 0
    cells[over] = found * np.sign(cells.take(over))
    for start, count in zip(starts[is_long], counts[is_long], strict=True):
        own = sizes[span := slice(start, start + count)].astype(object)
        squares = clip.vector.euclidean and math.ceil(math.sqrt((own * own).sum()) * ROUND_UP)
        cells[span] = own * limit // max(squares or own.sum(), limit) * np.sign(cells[span])
    return cells


def _euclidean_norms(sizes: Words, starts: Words, is_long: NDArray[np.bool_]) -> Words:
    """L2 norms, rounded up. Each sum of squares is held as high·2^48 + low, and rounded once."""
    mask = 2**_HALF_CELL - 1
    upper, lower = sizes >> _HALF_CELL, sizes & mask
    high, middle, low = (sums(x, starts) for x in (upper * upper, upper * lower, lower * lower))
    middle = 2 * middle + (low >> _HALF_CELL)
    high, low = high + (middle >> _HALF_CELL), (middle & mask) << _HALF_CELL | low & mask
    squares = (high >> 5) * 2.0**53 + ((high & 31) << 48 | low)
    return np.ceil(np.sqrt(np.where(is_long, 0, squares)) * ROUND_UP).astype(np.int64)
