"""The possible answers to a quantile, and how likely each is before any row is read."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.base.exact import Floats
from reticent.base.statistics import Bounds
from reticent.base.totals import Grid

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
