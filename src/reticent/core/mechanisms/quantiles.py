"""Quantiles, chosen among public candidates by their distance in ranks.

The middle quantile is found first and cuts the rows in two. The others are sought on their own
side of the cut, so a row pays only for the searches on its path down the tree.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import sqrt_up
from reticent.core.mechanisms.measurement import Definition, Measurement, Setting, bounds_of
from reticent.core.mechanisms.moments import grid_for
from reticent.core.mechanisms.ranks import (
    SLICES,
    Candidates,
    Line,
    Listed,
    Places,
    Search,
    round_numbers,
)
from reticent.core.meter import NO_NOISE, Meter
from reticent.core.noise.selection import exponential_mechanism, permute_and_flip
from reticent.core.noise.unimodal_exponential import unimodal_exponential
from reticent.core.plan.statistics import Bounds, Stat, Statistic
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import BinCounts, Exact, GridSum, Histogram

_SHARE_STEPS = 256


@dataclass(frozen=True)
class Split:
    """The search for `rank`, among the rows between the cuts at two other ranks or the ends."""

    rank: Fraction
    low: Fraction | None
    high: Fraction | None
    share: Fraction
    """Its part of the budget. Along any path from the root, these add up to 1."""
    cuts: bool
    """Whether later searches start from it."""

    @property
    def relative(self) -> Fraction:
        """Its rank among those rows."""
        return _relative(self.rank, self.low, self.high)

    def inherited(self, errors: dict[Fraction | None, float]) -> float:
        """How far its target is out, if the cuts on either side are out by these errors."""
        low, high = errors.get(self.low, 0), errors.get(self.high, 0)
        return float(1 - self.relative) * low + float(self.relative) * high


@dataclass(frozen=True)
class _Tree:
    rank: Fraction
    sides: tuple["_Tree | None", "_Tree | None"]
    own: float
    """The part of this subtree's budget that its root takes."""
    variance: float


@lru_cache(maxsize=64)
def plan(ranks: tuple[Fraction, ...], zcdp: bool) -> tuple[tuple[Split, ...], float]:
    """The searches for these rising ranks, parents first, and the sum of their variances.

    That is in units where a lone search that a row moves by 1 has variance 1.
    """
    tree = _grow(ranks, None, None, 1 if zcdp else 2)
    assert tree is not None
    return tuple(_walk(tree, None, None, Fraction(1))), tree.variance


def _relative(rank: Fraction, low: Fraction | None, high: Fraction | None) -> Fraction:
    start, stop = low or 0, 1 if high is None else high
    return (rank - start) / (stop - start)


def _grow(
    ranks: tuple[Fraction, ...], low: Fraction | None, high: Fraction | None, power: int
) -> _Tree | None:
    """Variances go as budget^-power, so a sum a/x^power + b/(1 - x)^power is to be least."""
    if not ranks:
        return None
    middles = {(len(ranks) - 1) // 2, len(ranks) // 2}
    at = min(sorted(middles), key=lambda i: abs(2 * _relative(ranks[i], low, high) - 1))
    rank, relative = ranks[at], _relative(ranks[at], low, high)
    sides = _grow(ranks[:at], low, rank, power), _grow(ranks[at + 1 :], rank, high, power)
    # An error in the cut reaches each rank beside it, fading towards the next cut.
    felt = 1 + sum(_relative(other, low, rank) ** 2 for other in ranks[:at])
    felt += sum((1 - _relative(other, rank, high)) ** 2 for other in ranks[at + 1 :])
    here = float(felt * max(relative, 1 - relative) ** 2) ** (1 / (power + 1))
    later = sum(side.variance for side in sides if side) ** (1 / (power + 1))
    return _Tree(rank, sides, here / (here + later), (here + later) ** (power + 1))


def _walk(
    tree: _Tree | None, low: Fraction | None, high: Fraction | None, left: Fraction
) -> Iterator[Split]:
    if tree is None:
        return
    cuts = any(tree.sides)
    steps = min(max(round(tree.own * _SHARE_STEPS), 1), _SHARE_STEPS - cuts)
    share = left * Fraction(steps, _SHARE_STEPS)
    yield Split(tree.rank, low, high, share, cuts)
    yield from _walk(tree.sides[0], low, tree.rank, left - share)
    yield from _walk(tree.sides[1], tree.rank, high, left - share)


_CELLS_AT_ONCE = 2**21
_GROUPS_AT_ONCE = 2**12
_WEIGHT_STEPS = 2**12
_WORTH_SPLITTING = 0.8
"""A cut does a little worse on ties, so splitting must leave at most this part of the variance."""


@dataclass(frozen=True)
class Quantiles:
    """Quantiles of one column over the same candidates, which never cross."""

    statistics: tuple[Statistic, ...]
    contribution: ContributionBounds
    input: int
    bounds: Bounds | None
    whole: bool
    """Whether the values, and the bounds or candidates, are integers."""
    groups: int | None = None
    """How many groups there are, if that is public."""
    weights: GridSum | None = None
    """A row of weight t, from 0 to R, is t equal rows.

    Adding or removing it adds or removes at most R rows of one group. Replacing it replaces
    min(t, t') and adds or removes the rest, at most R in all. No added row moves a distance by more
    than a replaced one can, so every bound below holds with R times the step and the diameter.
    """

    @property
    def weight(self) -> int:
        """The most searches that one row takes part in."""
        count = len(self._ranks)
        return count.bit_length() if self._splits(zcdp=False) else count

    @property
    def needs(self) -> tuple[Histogram, ...]:
        return (Histogram(self.input, self._candidates.bins, self.weights),)

    def scale(self, rank: Fraction, share: PrivacyLoss) -> Fraction:
        """The scale, in ranks, at which a quantile found alone spends its part of `share`.

        A row moves each distance by at most max(rank, 1 - rank), or by 1 if it is replaced.
        Where distances move by d, either selection is 2d/scale-DP, and groups add up. The
        exponential mechanism has bounded range, so it is also (2d/scale)²/8-zCDP (Cesar and
        Rogers 2021). That does not hold for permute-and-flip. A public prior changes neither.
        """
        if share.unlimited:
            return Fraction(0)
        return self._scale(max(rank, 1 - rank), Fraction(1), share, Fraction(1, len(self._ranks)))

    def split_scale(self, split: Split, share: PrivacyLoss) -> Fraction:
        """The scale, in ranks, of one search in the tree.

        Count a replaced row as one removed and one added. Say that M rows of a group then differ,
        and that, given the earlier cuts, a mass m of them lies in a search with a part w of the
        budget. Its distances move by at most m steps (see `Search`), so at this scale it costs
        m·w·epsilon/D, or m²·w·rho/D <= M·m·w·rho/D, where D is the most that M, or M², adds up
        to over the groups. Wherever the cuts fall, each slice of a row is in the searches of one
        path, whose parts add up to at most 1. So m·w adds up to at most M, and the costs to at
        most the share. Costs that depend on earlier outputs may be added when their sum is always
        so bounded (for rho, Feldman and Zrnic 2021). docs/concepts/proofs.md has the proof in full.
        """
        step = max(split.relative, 1 - split.relative)
        return self._scale(step, 2 * step, share, split.share)

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        """One vector of chosen candidates for each rank, lowest first."""
        meter.pay_to_select(share)
        counts = exact.histograms[self.needs[0]]
        if not share.unlimited and (splits := self._splits(share.measure == "rho")):
            chosen, terms = self._by_splitting(splits, counts, exact.groups, share)
        else:
            chosen, terms = self._one_by_one(counts, exact.groups, share)
        terms |= {"choices": self._candidates.prior.odds * len(chosen), "whole": self.whole}
        if self.weights:
            unit = self.weights.grid.scale
            terms["errors"] = [(scale / unit, slack / unit) for scale, slack in terms["errors"]]
        vectors = [self._candidates.values(row) for row in chosen]
        return Measurement("quantiles", self.statistics, NO_NOISE.draw, vectors, terms)

    def _one_by_one(
        self, counts: BinCounts, groups: int, share: PrivacyLoss
    ) -> tuple[list[Places], dict[str, Any]]:
        scales = {rank: self.scale(rank, share) for rank in self._ranks}
        chosen = np.zeros((len(scales), groups), dtype=np.int64)
        # Weighted counts could overflow the dense table's 64 bits.
        size, plain = len(self._candidates), self._candidates.plain and not self.weights
        for start, stop in _blocks(groups, _CELLS_AT_ONCE // size if plain else _GROUPS_AT_ONCE):
            if plain:
                table = counts.dense(start, stop, size)
                chosen[:, start:stop] = [
                    _select(signed_distances(table, rank), scale * 2 * rank.denominator, share)
                    for rank, scale in scales.items()
                ]
            else:
                line = Line(counts, start, stop, size)
                chosen[:, start:stop] = [
                    _find(Search(line, self._candidates.prior, rank, SLICES), scale) // SLICES
                    for rank, scale in scales.items()
                ]
        flips = plain and share.measure != "rho"
        method = "permute-and-flip" if flips else "exponential mechanism"
        # Sorting never raises the largest error in ranks, so they share the widest bound.
        errors = [(float(max(scales.values())), 0.0)] * len(scales)
        terms = {"method": "none" if share.unlimited else method, "errors": errors}
        return list(np.sort(chosen, axis=0)), terms

    def _by_splitting(
        self, splits: tuple[Split, ...], counts: BinCounts, groups: int, share: PrivacyLoss
    ) -> tuple[list[Places], dict[str, Any]]:
        """A search errs by its own distance, and by what it inherits from the cuts beside it.

        A cut has `SLICES` times as many wrong choices as a candidate. It is also at one end of
        its slice, which is a row more at most, unless more than `SLICES` rows share a bin.
        Bringing a target back between two cuts moves it by up to half a row.
        """
        scales = {split: self.split_scale(split, share) for split in splits}
        chosen = {split.rank: np.zeros(groups, dtype=np.int64) for split in splits}
        for start, stop in _blocks(groups, _GROUPS_AT_ONCE):
            line = Line(counts, start, stop, len(self._candidates))
            cuts: dict[Fraction | None, Places] = {}
            for split, scale in scales.items():
                width, ends = 1 if split.cuts else SLICES, map(cuts.get, (split.low, split.high))
                search = Search(line, self._candidates.prior, split.relative, width, *ends)
                cuts[split.rank] = _find(search, scale)
                chosen[split.rank][start:stop] = cuts[split.rank] // SLICES
        totals: dict[Fraction | None, float] = {}
        slacks: dict[Fraction | None, float] = {}
        for split, scale in scales.items():
            totals[split.rank] = split.inherited(totals) + float(scale)
            own = float(scale) * math.log(SLICES) + 1 if split.cuts else 0
            slacks[split.rank] = split.inherited(slacks) + own + 1 / 2
        errors = [(totals[rank], slacks[rank]) for rank in self._ranks]
        terms = {"method": "recursive exponential mechanism", "errors": errors}
        return [chosen[rank] for rank in self._ranks], terms

    def _scale(
        self, step: Fraction, diameter: Fraction, share: PrivacyLoss, part: Fraction
    ) -> Fraction:
        if self.weights:
            step, diameter = (self.weights.grid.steps * x for x in (step, diameter))
        if share.measure == "rho":
            return sqrt_up(
                self.contribution.l2_squared(step**2, diameter**2) / (2 * share.amount * part)
            )
        return 2 * self.contribution.l1(step, diameter) / (share.amount * part)

    def _splits(self, zcdp: bool) -> tuple[Split, ...]:
        """The tree of searches, or nothing if finding each quantile alone is about as good."""

        def variance(step: Fraction, diameter: Fraction, searches: int) -> Fraction:
            if zcdp:
                return self.contribution.l2_squared(step**2, diameter**2) * searches
            return (self.contribution.l1(step, diameter) * searches) ** 2

        one = Fraction(1)
        splits, of_tree = plan(self._ranks, zcdp)
        alone = sum(variance(max(rank, 1 - rank), one, len(splits)) for rank in self._ranks)
        gains = Fraction(of_tree / _WORTH_SPLITTING) * variance(one, 2 * one, 1) < alone
        return splits if gains else ()

    @cached_property
    def _ranks(self) -> tuple[Fraction, ...]:
        return tuple(sorted({s.rank for s in self.statistics if s.rank is not None}))

    @cached_property
    def _candidates(self) -> Candidates:
        if self.bounds is not None:
            return round_numbers(self.bounds, self.whole, self.groups)
        return Listed(self.statistics[0].candidates or ())


def signed_distances(counts: NDArray[np.int64], rank: Fraction) -> NDArray[np.int64]:
    """How many rows each candidate is from the quantile, times twice the rank's denominator.

    With the n values laid out from 0 to n, the quantile is at rank·(n - 1) + 1/2. A candidate
    covers all the values in its bin, and is negative by how deep the quantile lies inside them.
    That doubles a tie's lead for nothing. Each is the larger of two terms, which a new row
    moves by rank or by 1 - rank, and a replaced one by at most 1.
    """
    unit = 2 * rank.denominator
    through = np.cumsum(counts, axis=1)
    target = (through[:, -1:] - 1) * 2 * rank.numerator + rank.denominator
    distances: NDArray[np.int64] = np.maximum(
        (through - counts) * unit - target, target - through * unit
    )
    return distances


def _select(penalties: NDArray[np.int64], scale: Fraction, share: PrivacyLoss) -> NDArray[np.int64]:
    if share.unlimited:
        best = penalties == penalties.min(axis=1, keepdims=True)
        middle: NDArray[np.int64] = best.argmax(axis=1) + (best.sum(axis=1) - 1) // 2
        return middle
    select = exponential_mechanism if share.measure == "rho" else permute_and_flip
    return select(penalties, scale)


def _find(search: Search, scale: Fraction) -> Places:
    if not scale:
        return search.best()
    return search.place(unimodal_exponential(search, scale * search.unit))


def _blocks(groups: int, most: int) -> Iterator[tuple[int, int]]:
    size = max(1, most)
    return ((start, min(start + size, groups)) for start in range(0, groups, size))


def _quantiles(statistics: tuple[Statistic, ...], setting: Setting) -> Quantiles:
    first = statistics[0]
    column = first.inputs[0], bounds_of(first), setting.is_whole(first)
    grids = (grid_for(pair, {Stat.MEAN}, False, _WEIGHT_STEPS) for pair in first.other_bounds)
    weights = map(GridSum, first.inputs[1:], grids)
    return Quantiles(statistics, setting.contribution, *column, setting.groups, *weights)


DEFINITIONS = {
    kind: Definition(_quantiles, inputs, numeric=True, bounded=True, additive=False)
    for kind, inputs in ((Stat.QUANTILE, 1), (Stat.WEIGHTED_QUANTILE, 2))
}
