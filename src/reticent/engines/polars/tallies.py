"""Totals, histograms and marginals that are added up in arrays, as the rows stream past.

One pass serves them all. A batch is small enough to stay in the processor's cache, where NumPy
snaps and adds its values several times as quickly as a hash aggregation would.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from threading import Lock
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.exact import Floats, Ints, combine
from reticent.core.totals import (
    BinCounts,
    Exact,
    Grid,
    GridProduct,
    GridSquares,
    GridSum,
    Histogram,
    Marginal,
    Present,
    Rows,
    RowTotal,
    ValueSum,
)
from reticent.engines.polars.running import Passes, each_batch
from reticent.engines.polars.totals import largest_term

Words: TypeAlias = NDArray[np.int64]
Tallied: TypeAlias = RowTotal | Histogram | Marginal

MOST_CELLS = 2**24
"""A histogram with more cells is counted by sorting, since few of them hold rows."""
_LIMB = 32
_ROWS_A_CARRY = 2**30
"""This many terms of a limb's size, and a batch more, add up within 63 bits."""
_ROWS_A_SORT = 2**24
_BUCKETS, _MOST_IN_A_BUCKET, _IN_CACHE = 2**15, 8, 2**16


def inputs_of(needs: Iterable[Tallied | ValueSum]) -> dict[int, pl.Expr]:
    """Each input that they read, as `Terms` takes it: a float, or else whether it is present."""
    read = [each for need in needs for each in _reads(need)]
    found = {i: pl.col(f"v{i}").is_not_null() for i, _ in read}
    return found | {i: pl.col(f"v{i}").cast(pl.Float64) for i, is_number in read if is_number}


def _reads(need: Tallied | ValueSum) -> Iterator[tuple[int, bool]]:
    match need:
        case GridProduct(factors):
            yield from ((i, grid is not None) for i, grid in factors)
        case Marginal(inputs, _, total):
            yield from (*((i, True) for i in inputs), *_reads(total))
        case Histogram(i, _, weights):
            yield from ((i, True), *_reads(weights or Rows()))
        case Rows():
            pass
        case _:
            yield need.input, not isinstance(need, Present)


class Terms:
    """What each of some rows adds to a total, where NaN is missing. Each is worked out once."""

    def __init__(self, inputs: Mapping[int, NDArray[Any]]) -> None:
        self.inputs = inputs
        self._known: dict[RowTotal, Words | int] = {Rows(): 1}
        self._present: dict[int, NDArray[np.bool_] | None] = {}

    def present(self, place: int) -> NDArray[np.bool_] | None:
        """Which rows have the input, or None if all do."""
        if place not in self._present:
            values = self.inputs[place]
            found = values if values.dtype == np.bool_ else values == values
            self._present[place] = None if found.all() else found
        return self._present[place]

    def filled(self, place: int) -> Floats:
        """The input, with 0 where it is missing."""
        present = self.present(place)
        return self.inputs[place] if present is None else np.where(present, self.inputs[place], 0)

    def of(self, total: RowTotal) -> Words | int:
        """A single number is what every row adds."""
        if total not in self._known:
            self._known[total] = self._work_out(total)
        return self._known[total]

    def _work_out(self, total: RowTotal) -> Words | int:
        match total:
            case Present(place):
                return 1 if (present := self.present(place)) is None else present.astype(np.int64)
            case GridSum(place, grid):
                with np.errstate(all="ignore"):  # Whatever the user has set, no value is an error.
                    position = self.inputs[place] * grid.scale
                    if grid.origin:
                        position -= float(grid.origin)
                    if self.present(place) is not None:
                        np.fmax(position, 0.0, out=position)  # This takes NaN to 0.
                    # No value is then negative, so the cast rounds down.
                    position.clip(0.0, float(grid.steps), out=position)
                    position += 0.5
                snapped: Words = position.astype(np.int64)
                return snapped
            case GridSquares(place, grid):
                t = self.of(GridSum(place, grid))
                return (t * t + grid.steps // 2) // grid.steps
        assert isinstance(total, GridProduct), "a distinct count is no sum over rows"
        parts = (self.of(GridSum(i, grid) if grid else Present(i)) for i, grid in total.factors)
        arrays = [each for each in parts if not isinstance(each, int)]
        return reduce(np.multiply, arrays) if arrays else 1


def tally(
    rows: pl.LazyFrame, place: pl.Expr | None, groups: int, needs: Sequence[Tallied]
) -> Passes[Exact]:
    """A row whose `place` is no group's is left out. With none, as for marginals, all are one."""
    inputs = inputs_of(needs)
    tallies = {need: (_tally_for(need, groups), Lock()) for need in needs}
    wanted = {f"input {i}": x for i, x in inputs.items()}
    if place is not None or not wanted:
        wanted["place"] = pl.lit(0, pl.Int64) if place is None else place

    def add(batch: pl.DataFrame) -> None:
        columns = [column.to_numpy() for column in batch]
        for start in range(0, batch.height, _IN_CACHE):
            own = [column[start : start + _IN_CACHE] for column in columns]
            terms = Terms(dict(zip(inputs, own, strict=False)))
            cells = _Cells(None if place is None else _among(own[-1], groups), groups, terms)
            for need, (each, adding) in tallies.items():
                found = cells.of(need), terms.of(_total(need))
                with adding:
                    each.add(*found, len(own[0]))

    # Adding columns keeps the number of rows, where selecting constants would not.
    yield from each_batch(rows.with_columns(**wanted).select(*wanted), add)
    done = {need: each for need, (each, _) in tallies.items()}
    return Exact(
        groups,
        {need: x.dense() for need, x in done.items() if isinstance(need, RowTotal)},
        {need: x.binned(_bins(need)) for need, x in done.items() if isinstance(need, Histogram)},
        {n: x.dense().reshape(n.shape) for n, x in done.items() if isinstance(n, Marginal)},
    )


def _among(places: NDArray[Any], groups: int) -> Words:
    """Any place outside the groups, negative ones too, becomes one past the last."""
    unsigned = places.astype(np.int64, copy=False).view(np.uint64)
    return np.minimum(unsigned, np.uint64(groups)).view(np.int64)


def _total(need: Tallied) -> RowTotal:
    if isinstance(need, Histogram):
        return need.weights or Rows()
    return need.total if isinstance(need, Marginal) else need


def _bins(need: Histogram) -> int:
    return 1 + (need.bins.steps if isinstance(need.bins, Grid) else len(need.bins))


def _size(need: Tallied, groups: int) -> int:
    if isinstance(need, Histogram):
        return _bins(need) * (1 if need.pooled else groups)
    return math.prod(need.shape) if isinstance(need, Marginal) else groups


def _tally_for(need: Tallied, groups: int) -> Any:
    size, largest = _size(need, groups), largest_term(_total(need))
    return (_Sorted if isinstance(need, Histogram) and size > MOST_CELLS else _Sums)(size, largest)


class _Cells:
    """The cell of each row of a batch, or None if all are in the first.

    One past the last cell takes the rows that are left out.
    """

    def __init__(self, places: Words | None, groups: int, terms: Terms) -> None:
        self._places, self._groups, self._terms = places, groups, terms
        self._marginals: dict[tuple[int, ...], Words | None] = {}
        self._codes: dict[int, Words] = {}

    def of(self, need: Tallied) -> Words | None:
        if isinstance(need, Marginal):
            if (table := (*need.inputs, *need.shape)) not in self._marginals:
                self._marginals[table] = self._of_marginal(need) if need.inputs else None
            return self._marginals[table]
        return self._of_histogram(need) if isinstance(need, Histogram) else self._places

    def _of_histogram(self, need: Histogram) -> Words:
        if isinstance(need.bins, Grid):
            cells = np.asarray(self._terms.of(GridSum(need.input, need.bins)))
        else:
            cells = edges_at_most(need.bins)(self._terms.filled(need.input))
        size = _size(need, self._groups)
        if self._places is not None:
            cells = cells if need.pooled else self._places * _bins(need) + cells
            if self._places.max() >= self._groups:
                cells = np.where(self._places < self._groups, cells, size)
        return self._if_present(cells, [need.input], size)

    def _of_marginal(self, need: Marginal) -> Words:
        for i in {*need.inputs} - {*self._codes}:
            self._codes[i] = self._terms.filled(i).astype(np.int64)
        cells = self._codes[need.inputs[0]]
        for i, length in zip(need.inputs[1:], need.shape[1:], strict=True):
            cells = cells * length + self._codes[i]
        return self._if_present(cells, need.inputs, math.prod(need.shape))

    def _if_present(self, cells: Words, inputs: Sequence[int], size: int) -> Words:
        for present in map(self._terms.present, inputs):
            cells = cells if present is None else np.where(present, cells, size)
        return cells


class _Sums:
    """Exact sums by cell. Terms above 2^32 are split in two, and no limb ever fills its word."""

    def __init__(self, size: int, largest: int) -> None:
        self._limbs = np.zeros((1 if largest <= 2**_LIMB else 2, size + 1), np.int64)
        self._carried: list[Ints] = []
        self._rows = 0

    def add(self, cells: Words | None, terms: Words | int, rows: int) -> None:
        limbs = [terms] if len(self._limbs) == 1 else [terms & (2**_LIMB - 1), terms >> _LIMB]
        for sums, limb in zip(self._limbs, limbs, strict=True):
            if cells is None:
                sums[0] += limb * rows if isinstance(limb, int) else limb.sum()
            else:
                np.add.at(sums, cells, limb)
        self._rows += rows
        if self._rows >= _ROWS_A_CARRY:
            self._carried, self._limbs, self._rows = [self.dense()], np.zeros_like(self._limbs), 0

    def dense(self) -> Ints:
        weights = [1] * len(self._carried) + [1, 2**_LIMB][: len(self._limbs)]
        parts = [*self._carried, *self._limbs[:, :-1]]
        return parts[0] if len(parts) == 1 else combine(weights, parts)

    def binned(self, bins: int) -> BinCounts:
        cells = np.flatnonzero(table := self.dense())
        return BinCounts(*np.divmod(cells, bins), table[cells])


class _Sorted:
    """The same for the cells that hold rows. A row's term lies in the low bits of its key."""

    def __init__(self, size: int, largest: int) -> None:
        self._size, self._bits = size, largest.bit_length()
        assert size < 2 ** (63 - self._bits), "a weight has few steps"
        self._waiting: list[Words] = []
        self._rows = 0
        self._cells = self._counts = np.zeros(0, np.int64)

    def add(self, cells: Words, terms: Words | int, rows: int) -> None:
        self._waiting.append(cells << self._bits | terms)
        self._rows += rows
        if self._rows >= _ROWS_A_SORT:
            self._merge()

    def binned(self, bins: int) -> BinCounts:
        self._merge()
        filled = (self._counts > 0) & (self._cells < self._size)
        return BinCounts(*np.divmod(self._cells[filled], bins), self._counts[filled])

    def _merge(self) -> None:
        keys = np.concatenate([self._cells[:0], *self._waiting])
        self._waiting, self._rows = [], 0
        keys.sort()
        cells, counts = keys >> self._bits, keys & (2**self._bits - 1)
        if len(self._cells):
            order = (cells := np.append(self._cells, cells)).argsort(kind="stable")
            cells, counts = cells[order], np.append(self._counts, counts)[order]
        ends = np.flatnonzero(np.append(cells[1:] != cells[:-1], len(cells) > 0))
        self._cells, self._counts = cells.take(ends), np.diff(counts.cumsum().take(ends), prepend=0)


@lru_cache(maxsize=8)
def edges_at_most(listed: tuple[float, ...]) -> Callable[[Floats], Words]:
    """A search whose branches do not depend on the values, and so is several times as quick.

    Buckets never fall as values rise, so an edge in an earlier bucket than a value's is below it,
    and one in a later bucket above. Only those in its own are compared with it.
    """
    if not listed:
        return lambda x: np.zeros(len(x), np.int64)
    edges, low, high = np.array(listed, np.float64), listed[0], listed[-1]
    scale = _BUCKETS / max(high - low, 1e-300)

    def evenly(x: Floats) -> Words:
        with np.errstate(under="ignore"):
            return np.asarray((x.clip(low, high) - low) * scale, np.int64)

    def by_size(x: Floats) -> Words:
        return x.view(np.int64) >> 49

    # Negative floats count from the table's end, and downwards. -0.0 shares a bucket with 0.0.
    half = np.arange(_BUCKETS // 2)
    ways = (evenly, np.arange(_BUCKETS + 1)), (by_size, np.append(half, -half) + _BUCKETS // 2)
    tallies = [np.bincount(order[way(edges)], minlength=_BUCKETS + 1) for way, order in ways]
    (bucket, order), sizes = min(zip(ways, tallies, strict=True), key=lambda each: each[1].max())
    if (most := sizes.max()) > _MOST_IN_A_BUCKET:
        return lambda x: edges.searchsorted(x, side="right")
    before, ended = (sizes.cumsum() - sizes)[order], np.append(edges, np.nan)

    def search(values: Floats) -> Words:
        found: Words = before.take(bucket(values))
        for _ in range(most):
            found += ended.take(found) <= values
        return found

    return search
