"""The possible answers to a quantile, and their distances in ranks."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats, Ints
from reticent.core.plan.statistics import Bounds
from reticent.core.totals import BinCounts, Grid

_FEW = 2500
# An engine slows down as it counts into more cells, and sooner when it has keys to match too.
_MOST_UNGROUPED, _MOST_IN_ALL_GROUPS = 2**20, 500_000

_LEAST_WEIGHT = 64
_BY_SIZE = 1.0
"""The weight that is spread evenly over orders of magnitude, over that spread evenly."""
_SMALL = 0.01
"""Sizes below this part of the range count as one order of magnitude."""
_BY_ROUNDNESS, _BY_WHOLENESS = 0.01, 1.0
"""What the multiples of each power of ten, and of 1, gain. More would cost data without ties."""


@dataclass(frozen=True)
class Prior:
    """Candidate i holds the tickets from `before[i]` up to `before[i + 1]`: under 2^33 in all."""

    before: NDArray[np.int64]
    odds: int
    """No candidate holds fewer than one in this many."""


@dataclass(frozen=True)
class Listed:
    """The candidates that a user gave."""

    listed: tuple[float, ...]

    plain = True

    def __len__(self) -> int:
        return len(self.listed)

    @property
    def bins(self) -> tuple[float, ...]:
        return tuple((a + b) / 2 for a, b in pairwise(self.listed))

    @property
    def prior(self) -> Prior:
        return _even(len(self))

    def values(self, chosen: NDArray[np.int64]) -> Floats:
        return np.array(self.listed)[chosen]


@dataclass(frozen=True)
class RoundNumbers:
    """The multiples of `step`, from `first` times it to `last` times it."""

    bounds: Bounds
    step: Fraction
    first: int
    last: int
    plain: bool
    """Whether they are few and hold every possible value, so that none need be favoured."""

    def __len__(self) -> int:
        return self.last - self.first + 1

    @property
    def bins(self) -> Grid:
        return Grid(float(1 / self.step), self.first, self.last - self.first)

    @property
    def prior(self) -> Prior:
        return _even(len(self)) if self.plain else _favouring(self.step, self.first, self.last)

    def values(self, chosen: NDArray[np.int64]) -> Floats:
        distinct, places = np.unique(chosen.ravel(), return_inverse=True)
        top, bottom = self.step.as_integer_ratio()
        values = np.array([(self.first + i) * top / bottom for i in distinct.tolist()])
        return values.clip(*self.bounds)[places].reshape(chosen.shape)


Candidates: TypeAlias = Listed | RoundNumbers


def round_numbers(bounds: Bounds, whole: bool, groups: int | None) -> RoundNumbers:
    """Candidates across the bounds, at the finest step of 1, 2 or 5 times a power of ten."""
    most = _FEW if not groups else max(_FEW, _MOST_IN_ALL_GROUPS // groups)
    low, high = map(Fraction, bounds)
    finest = max(
        (high - low) / (_MOST_UNGROUPED if groups == 1 else most),
        Fraction(whole),
        Fraction(math.ulp(max(-low, high))),
    )
    decade = Fraction(10) ** math.floor(math.log10(finest))
    step = next(decade * digit for digit in (1, 2, 5, 10, 20) if decade * digit >= finest)
    plain = whole and high - low <= _FEW
    return RoundNumbers(bounds, step, round(low / step), round(high / step), plain)


def _even(size: int) -> Prior:
    return Prior(np.arange(size + 1), size)


@lru_cache(maxsize=4)
def _favouring(step: Fraction, first: int, last: int) -> Prior:
    """Favour small numbers, since bounds are often far too wide, and round ones, where ties are.

    Without the second, the many empty candidates beside a tie would outweigh it.
    """
    size = last - first + 1
    by_size = 1 / (np.abs(np.arange(first, last + 1)) + _SMALL * size)
    weights = (_LEAST_WEIGHT * (1 + _BY_SIZE * size / by_size.sum() * by_size)).astype(np.int64)
    smooth = np.concatenate([[0], weights.cumsum()])
    stride = int(Fraction(10) ** (math.floor(math.log10(step * Fraction(3, 2))) + 1) / step)
    while stride < size:
        multiples = np.arange(-first % stride, size, stride)
        nearest = (multiples + np.array([[0], [stride]]) - stride // 2).clip(0, size)
        gain = _BY_WHOLENESS if stride * step == 1 else _BY_ROUNDNESS
        weights[multiples] += (gain * np.diff(smooth[nearest], axis=0)[0]).astype(np.int64)
        stride *= 10
    before = np.concatenate([[0], weights.cumsum()])
    return Prior(before, -(-int(before[-1]) // int(weights.min())))


# Distances in ranks, read off a sparse histogram.
# Each bin is cut into `SLICES` slices, and each of its rows lies evenly across them. So a tie can
# be divided at any point, and how one row is divided depends on no other. A place counts slices
# from the start of a group's first bin, and a mass counts slices of rows.

Places: TypeAlias = NDArray[np.int64]

SLICES = 2**26


class Line:
    """The rows of groups start..stop in order, one group after another."""

    def __init__(self, counts: BinCounts, start: int, stop: int, bins: int) -> None:
        part = slice(*np.searchsorted(counts.group, [start, stop]))
        cells = (counts.group[part] - start) * bins + counts.bin[part]
        order = np.argsort(cells)
        self.groups, self.bins = stop - start, bins
        # A last cell, beyond every place, gives each search something to find.
        self._cells = np.append(cells[order], self.groups * bins + 1)
        self._counts = np.append(counts.count[part][order], 1)
        self.total = int(self._counts.sum()) * SLICES
        self._counts = _wide_enough(self._counts, self.total)
        self._before = (self._counts.cumsum() - self._counts) * SLICES

    def mass_before(self, groups: Places, places: Places) -> Ints:
        cells = groups * self.bins + places // SLICES
        at = np.searchsorted(self._cells, cells)
        within = np.where(self._cells[at] == cells, places % SLICES, 0)
        mass: Ints = self._before[at] + self._counts[at] * within
        return mass

    def place_of(self, groups: Places, mass: Ints) -> Places:
        """The slice that holds the next unit after this much mass, if the group has one."""
        mass = mass.astype(self._before.dtype)
        at = np.searchsorted(self._before, mass, side="right") - 1
        within = ((mass - self._before[at]) // self._counts[at]).astype(np.int64)
        places: Places = (self._cells[at] - groups * self.bins) * SLICES + within
        return places

    def filled(self, group: int) -> Places:
        """The bins of a group that hold rows."""
        bins: Places = self._cells[:-1][self._cells[:-1] // self.bins == group] % self.bins
        return bins


@dataclass(frozen=True)
class Search:
    """In each group, the search for a quantile of the rows between two cuts.

    A choice is `width` slices: one to make a cut, or else a bin. Its distance is the larger of
    (mass before it - target) and (target - mass through it), times the rank's denominator. Where
    there is no cut, ranks start from the middle of the outermost row, as in `signed_distances`.

    Adding a mass m between the cuts moves the target by rank·m and the other term by 0 to m, so
    no distance moves by more than max(rank, 1 - rank)·m. Mass outside the cuts moves none.
    A penalty is a distance less the least, so a target beyond the rows may be brought back to them.
    """

    line: Line
    prior: Prior
    rank: Fraction
    width: int
    low: Places | None = None
    high: Places | None = None

    @property
    def unit(self) -> int:
        """The penalty of one row."""
        return SLICES * self.rank.denominator

    @property
    def span(self) -> Places:
        first, last = self._choices
        return np.hstack([self._ticket(first), self._ticket(last + 1)])

    @property
    def ceiling(self) -> int:
        start, stop = self._mass.astype(self._target.dtype).T * self.rank.denominator
        target = self._target[:, 0]
        return int((np.maximum(stop - target, target - start) + self._depth).max())

    def below(self, limits: list[int]) -> tuple[Places, Places]:
        capped = [min(limit, 2 * self.line.total * self.rank.denominator) for limit in limits]
        # Only one choice can have a negative distance, and no other is then nearer than its depth.
        reach = np.maximum(np.array(capped, dtype=self._target.dtype) - self._depth[:, None], 1)
        first, last = self._within(reach)
        return self._ticket(first), self._ticket(last + 1)

    def penalties(self, rows: Places, tickets: Places) -> Ints:
        penalties: Ints = self._distances(rows, self.place(tickets)) + self._depth[rows]
        return penalties

    def place(self, tickets: Places) -> Places:
        """Where the choice that holds each ticket begins."""
        before, each = self.prior.before, SLICES // self.width
        bins = np.searchsorted(before, tickets // each, side="right") - 1
        within = (tickets - before[bins] * each) // (before[bins + 1] - before[bins])
        places: Places = bins * SLICES + within * self.width
        return places

    def best(self) -> Places:
        """The middle of the choices with no penalty."""
        first, last = self._within(1)
        return (first + last)[:, 0] // 2 * self.width

    def corners(self, row: int) -> Places:
        """Tickets for choices between which the penalty is linear, for an audit to compare."""
        each = SLICES // self.width
        filled = self.line.filled(row) * each
        ends = [end[row] for end in (*self._choices, *self._within(1))]
        near = np.concatenate([filled, filled + each, *ends])[:, None] + [-1, 0, 1]
        return self._ticket(near.ravel().clip(ends[0], ends[1]))

    def _distances(self, rows: Places, places: Places) -> Ints:
        cuts, target = self._cuts[rows], self._target[rows, 0]
        ends = (places[:, None] + [0, self.width]).clip(cuts[:, :1], cuts[:, 1:])
        mass = self.line.mass_before(rows[:, None], ends)
        before, through = mass.astype(target.dtype).T * self.rank.denominator
        distances: Ints = np.maximum(before - target, target - through)
        return distances

    def _within(self, reach: Ints | int) -> tuple[Places, Places]:
        """The first and last choices whose distances are under each positive reach."""
        parts, target = self.rank.denominator, self._target
        start, stop = self._mass[:, :1], self._mass[:, 1:]

        def choice(mass: Ints, otherwise: Places) -> Places:
            inside = (start <= mass) & (mass < stop)
            places = self.line.place_of(self._groups, np.where(inside, mass, start))
            return np.where(inside, places // self.width, otherwise)

        first, last = self._choices
        return choice((target - reach) // parts, first), choice((target + reach - 1) // parts, last)

    def _ticket(self, choices: Places) -> Places:
        before, each = self.prior.before, SLICES // self.width
        bins, within = np.divmod(choices, each)
        weights = before.take(bins + 1, mode="clip") - before[bins]
        tickets: Places = before[bins] * each + weights * within
        return tickets

    @cached_property
    def _depth(self) -> Ints:
        return -self._distances(self._groups[:, 0], self.best())

    @cached_property
    def _groups(self) -> Places:
        return np.arange(self.line.groups)[:, None]

    @cached_property
    def _cuts(self) -> Places:
        cuts = np.empty((self.line.groups, 2), dtype=np.int64)
        cuts[:, 0] = 0 if self.low is None else self.low
        cuts[:, 1] = self.line.bins * SLICES if self.high is None else self.high
        return cuts

    @cached_property
    def _choices(self) -> tuple[Places, Places]:
        ends = np.minimum(self._cuts, self.line.bins * SLICES - 1) // self.width
        return ends[:, :1], ends[:, 1:]

    @cached_property
    def _mass(self) -> Ints:
        return self.line.mass_before(self._groups, self._cuts)

    @cached_property
    def _target(self) -> Ints:
        top, parts = self.rank.as_integer_ratio()
        mass = _wide_enough(self._mass, self.line.total * parts)
        start, stop = mass[:, :1], mass[:, 1:]
        inset = ((parts - top) * (self.low is None) - top * (self.high is None)) * (SLICES // 2)
        target = start * (parts - top) + stop * top + inset
        clipped: Ints = np.minimum(np.maximum(target, start * parts), stop * parts)
        return clipped


def _wide_enough(values: Ints, largest: int) -> Ints:
    """Python's integers, unless four times the largest value to come fits 64 bits."""
    return values if largest < 2**61 else values.astype(object)
