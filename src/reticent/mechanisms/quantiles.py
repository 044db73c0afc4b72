"""Quantiles, chosen among public candidates by their distance in ranks."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from reticent.accounting.loss import PrivacyLoss
from reticent.base.exact import Floats, sqrt_up
from reticent.base.statistics import Bounds, Statistic
from reticent.base.totals import Exact, Grid, Histogram
from reticent.base.unit import Reach
from reticent.mechanisms.estimates import Estimate, QuantileEstimate, as_integers
from reticent.noise.selection import exponential_mechanism, permute_and_flip

_MOST_CANDIDATES = 2500
_CELLS_AT_ONCE = 2**21


@dataclass(frozen=True)
class Quantiles:
    """Quantiles of one column over the same candidates, which never cross."""

    statistics: tuple[Statistic, ...]
    reach: Reach
    input: int
    bounds: Bounds | None
    whole: bool
    """Whether the values, and the bounds or candidates, are integers."""

    @property
    def weight(self) -> int:
        return len(self._ranks)

    @property
    def needs(self) -> tuple[Histogram, ...]:
        return (Histogram(self.input, self._candidates[1]),)

    def scale(self, rank: Fraction, share: PrivacyLoss) -> Fraction:
        """The scale, in ranks, at which one of the quantiles spends its part of `share`.

        A row moves each distance by at most max(rank, 1 - rank), or by 1 if it is replaced.
        Where distances move by d, either selection is 2d/scale-DP, and groups add up. The
        exponential mechanism has bounded range, so it is also (2d/scale)²/8-zCDP (Cesar and
        Rogers 2021). That does not hold for permute-and-flip.
        """
        if share.unlimited:
            return Fraction(0)
        step, amount = max(rank, 1 - rank), share.amount / self.weight
        if share.measure == "rho":
            return sqrt_up(self.reach.l2_squared(step**2, Fraction(1)) / (2 * amount))
        return 2 * self.reach.l1(step, Fraction(1)) / amount

    def release(self, exact: Exact, share: PrivacyLoss) -> dict[str, Estimate]:
        candidates = self._candidates[0]
        scales = [self.scale(rank, share) for rank in self._ranks]
        chosen = np.zeros((len(self._ranks), exact.groups), dtype=np.int64)
        block = max(1, _CELLS_AT_ONCE // len(candidates))
        for start in range(0, exact.groups, block):
            stop = min(start + block, exact.groups)
            counts = exact.histograms[self.needs[0]].dense(start, stop, len(candidates))
            for row, (rank, scale) in enumerate(zip(self._ranks, scales, strict=True)):
                penalties = rank_distances(counts, rank)
                chosen[row, start:stop] = _select(penalties, scale * 2 * rank.denominator, share)
        # Sorting never raises the largest error in ranks, so they share the widest bound.
        values = candidates[np.sort(chosen, axis=0)]
        method = "exponential mechanism" if share.measure == "rho" else "permute-and-flip"
        return {
            s.name: QuantileEstimate(
                "none" if share.unlimited else method,
                float(max(scales)),
                len(candidates) * self.weight,
                as_integers(row) if self.whole else row,
            )
            for rank, row in zip(self._ranks, values, strict=True)
            for s in self.statistics
            if s.rank == rank
        }

    @cached_property
    def _ranks(self) -> list[Fraction]:
        return sorted({s.rank for s in self.statistics if s.rank is not None})

    @cached_property
    def _candidates(self) -> tuple[Floats, Grid | tuple[float, ...]]:
        """The possible answers, and bins that take each value to the nearest of them."""
        if self.bounds is not None:
            return _round_numbers(self.bounds, self.whole)
        listed = self.statistics[0].candidates or ()
        return np.array(listed), tuple((a + b) / 2 for a, b in pairwise(listed))


def rank_distances(counts: NDArray[np.int64], rank: Fraction) -> NDArray[np.int64]:
    """How many rows each candidate is from the quantile, times twice the rank's denominator.

    With the n values laid out from 0 to n, the quantile is at rank·(n - 1) + 1/2, so the
    least and the greatest are the middles of the end ones. A candidate covers all the values
    in its bin, so one that many people share has distance 0 if the quantile is among them.
    """
    unit = 2 * rank.denominator
    through = np.cumsum(counts, axis=1)
    target = (through[:, -1:] - 1) * 2 * rank.numerator + rank.denominator
    distances: NDArray[np.int64] = np.maximum(
        (through - counts) * unit - target, target - through * unit
    )
    return distances.clip(min=0)


def _select(penalties: NDArray[np.int64], scale: Fraction, share: PrivacyLoss) -> NDArray[np.int64]:
    if share.unlimited:
        best = penalties == penalties.min(axis=1, keepdims=True)
        middle: NDArray[np.int64] = best.argmax(axis=1) + (best.sum(axis=1) - 1) // 2
        return middle
    select = exponential_mechanism if share.measure == "rho" else permute_and_flip
    return select(penalties, scale)


def _round_numbers(bounds: Bounds, whole: bool) -> tuple[Floats, Grid]:
    """Candidates across the bounds, at the finest step of 1, 2 or 5 times a power of ten."""
    low, high = map(Fraction, bounds)
    finest = max(
        (high - low) / _MOST_CANDIDATES, Fraction(whole), Fraction(math.ulp(max(-low, high)))
    )
    decade = Fraction(10) ** math.floor(math.log10(finest))
    step = next(decade * digit for digit in (1, 2, 5, 10, 20) if decade * digit >= finest)
    first, last = round(low / step), round(high / step)
    candidates = np.array([float(i * step) for i in range(first, last + 1)])
    return candidates.clip(*bounds), Grid(float(1 / step), first, last - first)
