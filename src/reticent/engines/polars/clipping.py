"""Each person's totals in each group, their norms, and those totals scaled down to a norm.

One sort brings each person's rows together, and serves every statistic and every stage. The
arithmetic is exact, and rounds to floats just where the other engines' does.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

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
    Rows,
    ValueSum,
)
from reticent.engines.polars.running import join, run
from reticent.engines.polars.totals import FRACTION, LARGEST_TERM, numbered, term_of
from reticent.engines.polars.truncation import Code, Piece, each_piece, in_threads, label

Words: TypeAlias = NDArray[np.int64]

_LIMB, _HALF_CELL = 31, 24
_MOST_IN_WORDS = 2**12
"""The squares of this many cells add up within two floats, and their sizes within 59 bits."""


@dataclass(frozen=True, repr=False)
class _Part:
    """Some whole people. Each vector has a row for each of their cells."""

    rows: NDArray[np.uint32]
    cells: NDArray[np.uint32]
    people: Words
    groups: NDArray[np.uint32]
    vectors: dict[PersonVector, Floats] = field(default_factory=dict)


class People:
    """Later stages may count fewer of its `keys`, but no others."""

    def __init__(
        self, rows: pl.LazyFrame, person: str, by: Sequence[str], keys: pl.DataFrame | None
    ) -> None:
        rows = rows.select(pl.col("^[kv][0-9]+$"))
        if keys is None:
            rows = run(rows).lazy()
            keys = run(rows.select(by).unique().sort(by, nulls_last=True)) if by else pl.DataFrame()
        rows, group = numbered(rows, keys)
        rows = rows.with_columns(group=group.cast(pl.UInt32)).drop(by)
        self.keys, self._person = keys, person
        self._rows = run(rows.filter(pl.col("group").is_not_null()))
        groups = self._rows["group"].to_numpy()

        def part(piece: Piece) -> _Part:
            rows, cells = piece.rows.astype(np.uint32), piece.cells.astype(np.uint32)
            return _Part(rows, cells, piece.blocks, groups.take(piece.rows.take(piece.cells)))

        inner = [Code(groups, keys.height.bit_length())] if by else []
        self._parts = each_piece([label(self._rows[person])], inner, part)
        self._known: set[PersonVector] = set()

    def norms(self, need: Norms, keys: pl.DataFrame) -> BinCounts:
        places, edges = self._places(need.vector, keys), np.array(need.edges)

        def count(part: _Part) -> Words:
            cells, people, _ = _within(part, need.vector, places)
            sizes = cells * cells if need.vector.euclidean else np.abs(cells)
            norms = _float_sums(sizes.ravel(), people * cells.shape[1])
            found = edges.searchsorted(np.sqrt(norms) if need.vector.euclidean else norms)
            return np.bincount(found, minlength=len(edges) + 1)

        counts = sum(in_threads(count, self._parts), np.zeros(len(edges) + 1, np.int64))
        filled = np.flatnonzero(counts)
        return BinCounts(np.zeros_like(filled), filled, counts[filled])

    def clipped(self, clip: Clipped, keys: pl.DataFrame) -> list[Ints]:
        """For each coordinate, the sum over people in each group."""
        places, width = self._places(clip.vector, keys), len(clip.vector.coordinates)
        sums, adding = np.zeros((width, 2, keys.height if keys.width else 1), np.int64), Lock()

        def add(part: _Part) -> None:
            cells, people, groups = _within(part, clip.vector, places)
            found = _cut(
                _rounded((cells * clip.scale).ravel(), people * width), people * width, clip
            )
            limbs = found & (2**_HALF_CELL - 1), found >> _HALF_CELL
            with adding:
                for i, j in np.ndindex(width, 2):
                    np.add.at(sums[i, j], groups, limbs[j][i::width])

        in_threads(add, self._parts)
        return [combine([1, 2**_HALF_CELL], list(limbs)) for limbs in sums]

    def _places(self, vector: PersonVector, keys: pl.DataFrame) -> Words | None:
        """Total the vector, and give the place in `keys` of each of its own, or -1."""
        if vector not in self._known:
            terms = [self._terms(coordinate) for coordinate in vector.coordinates]

            def total(part: _Part) -> None:
                found = part.vectors[vector] = np.empty((len(part.cells), len(terms)))
                for i, each in enumerate(terms):
                    np.multiply(_totals(each, part), vector.unit, out=found[:, i])

            in_threads(total, self._parts)
            self._known.add(vector)
        if keys.equals(self.keys):
            return None
        theirs = keys.lazy().with_row_index("place")
        found = run(join(self.keys.lazy(), theirs, keys.columns, "left", in_order=True))
        return found["place"].cast(pl.Int64).fill_null(-1).to_numpy()

    def _terms(self, coordinate: Combination | ValueSum) -> Floats | Words | int | None:
        """What each row adds, or what every row does. With None, each cell is 1."""
        match coordinate:
            case ValueSum(place, bounds):
                values = pl.col(f"v{place}").cast(pl.Float64)
                term = values.clip(*bounds) if bounds else values
            case ((weight, Rows()),):
                return weight
            case ((1, Distinct(place)),):
                if (name := f"v{place}") == self._person:
                    return None
                is_first = pl.struct(self._person, "group", name).is_first_distinct()
                term = (is_first & pl.col(name).is_not_null()).cast(pl.Int64)
            case _:
                # One row's terms add up to less than 2^62 in size.
                term = pl.sum_horizontal(term_of(total) * weight for weight, total in coordinate)
        found = self._rows.lazy().with_columns(term=term.fill_null(0)).select("term")
        return run(found).to_series().to_numpy()


def _totals(terms: Floats | Words | int | None, part: _Part) -> Floats | float:
    if terms is None:
        return 1.0
    starts = part.cells.astype(np.int64)
    if isinstance(terms, int):
        return np.diff(starts, append=len(part.rows)) * float(terms)
    own = terms.take(part.rows)
    return _float_sums(own, starts) if own.dtype.kind == "f" else _whole_sums(own, starts)  # type: ignore[arg-type]


def _within(part: _Part, vector: PersonVector, places: Words | None) -> tuple[Floats, Words, Words]:
    """The cells that have a place, where each person's start, and their places."""
    cells = part.vectors[vector]
    if places is None:
        return cells, part.people, part.groups.astype(np.int64)
    groups = places.take(part.groups)
    sizes = _sums(kept := groups >= 0, part.people)
    return cells[kept], (sizes.cumsum() - sizes)[sizes > 0], groups[kept]


def _sums(terms: Words | NDArray[np.bool_], starts: Words) -> Words:
    """Of each run. A running total may wrap, and its differences are exact all the same."""
    running = np.zeros(len(terms) + 1, np.int64)
    np.cumsum(terms, out=running[1:])
    return np.diff(running.take(starts), append=running[-1]) if len(starts) else running[:0]


def _limb_sums(terms: Words, starts: Words) -> tuple[Floats, Floats]:
    """Two floats whose sum is exactly that of each run, as long as that is below 2^84."""
    mask = 2**_LIMB - 1
    high, low = _sums(terms >> _LIMB, starts), _sums(terms & mask, starts)
    return (high + (low >> _LIMB)) * 2.0**_LIMB, (low & mask).astype(float)


def _whole_sums(terms: Words, starts: Words) -> Floats:
    """Small terms need only one limb. Both ways round once, so other runs make no difference."""
    if max(int(terms.max(initial=0)), -int(terms.min(initial=0))) * len(terms) < 2**63:
        return _sums(terms, starts).astype(float)
    return np.add(*_limb_sums(terms, starts))


def _float_sums(values: Floats, starts: Words) -> Floats:
    """As `totals.limbs` defines them: whole parts and fractions are each summed exactly."""
    top = None
    if max(values.max(initial=0), -values.min(initial=0)) >= FRACTION:
        values = values.clip(-LARGEST_TERM, LARGEST_TERM)
        with np.errstate(under="ignore"):  # Whatever the user has set, a tiny value is no error.
            top = np.trunc(values / FRACTION)
        values = values - top * FRACTION
    wholes = values.astype(np.int64)
    fractions = ((values - wholes) * FRACTION).astype(np.int64)
    if top is None:
        found = _whole_sums(wholes, starts)
    else:
        upper = _sums(top.astype(np.int64), starts) * FRACTION
        middle, lower = _limb_sums(wholes, starts)
        # The second term holds exactly what the first sum lost, so the whole rounds only once.
        found = (first := upper + middle) + ((upper - first) + middle + lower)
    return found + np.add(*_limb_sums(fractions, starts)) / FRACTION if fractions.any() else found


def _rounded(cells: Floats, starts: Words) -> Words:
    """Halve a person until their largest cell fits. They stay far above the limit."""
    if max(cells.max(initial=0), -cells.min(initial=0)) >= 2.0**CELL_BITS:
        _, bits = np.frexp(np.maximum.reduceat(np.abs(cells), starts))
        factors = np.ldexp(1.0, np.minimum(CELL_BITS - bits, 0))
        cells = cells * factors.repeat(np.diff(starts, append=len(cells)))
    return np.rint(cells).astype(np.int64)


def _cut(cells: Words, starts: Words, clip: Clipped) -> Words:
    """Each cell times limit/norm, rounded toward 0.

    The quotient in floats is off by at most 1. The remainder that shows it is below twice the
    norm, so it is exact even though its two products wrap.
    """
    if not len(cells):
        return cells
    sizes, counts, limit = np.abs(cells), np.diff(starts, append=len(cells)), clip.limit
    is_long = counts > _MOST_IN_WORDS
    norms = _lengths(sizes, starts, is_long) if clip.vector.euclidean else _sums(sizes, starts)
    norms = np.where(is_long, limit, np.maximum(norms, limit))
    each = norms.repeat(counts)
    found = (sizes * (limit / each)).astype(np.int64)
    remainders = sizes * limit - found * each
    found += remainders >= each
    found -= remainders < 0
    for start, count in zip(starts[is_long], counts[is_long], strict=True):
        own = sizes[start : start + count].astype(object)
        squares = clip.vector.euclidean and math.ceil(math.sqrt((own * own).sum()) * ROUND_UP)
        found[start : start + count] = own * limit // max(squares or own.sum(), limit)
    return found * np.sign(cells)


def _lengths(sizes: Words, starts: Words, is_long: NDArray[np.bool_]) -> Words:
    """L2 norms, rounded up. Each sum of squares is held as high·2^48 + low, and rounded once."""
    mask = 2**_HALF_CELL - 1
    upper, lower = sizes >> _HALF_CELL, sizes & mask
    high, middle, low = (_sums(x, starts) for x in (upper * upper, upper * lower, lower * lower))
    middle = 2 * middle + (low >> _HALF_CELL)
    high, low = high + (middle >> _HALF_CELL), (middle & mask) << _HALF_CELL | low & mask
    squares = (high >> 5) * 2.0**53 + ((high & 31) << 48 | low)
    return np.ceil(np.sqrt(np.where(is_long, 0, squares)) * ROUND_UP).astype(np.int64)
