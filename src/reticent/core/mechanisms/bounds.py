"""Clamping bounds and clipping norms that are chosen privately, in a stage of their own."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Floats
from reticent.core.mechanisms.clipping import PersonClip, Sum
from reticent.core.mechanisms.measurement import Mechanism
from reticent.core.mechanisms.moments import Moments
from reticent.core.mechanisms.quantiles import Quantiles
from reticent.core.meter import noise_for
from reticent.core.plan.statistics import Bounds, Stat, Statistic
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import Exact, Histogram, Need, Norms
from reticent.postprocess.cutoffs import REAL, WHOLE, Octaves, cutoff, noisy_histogram, norm_cutoff
from reticent.postprocess.estimates import BoundEstimate, Estimate, as_integers
from reticent.postprocess.tails import Draw, Family

_GROUPS_AT_ONCE = 2048


@dataclass(frozen=True)
class Ranges:
    """Bounds that hold 0 and nearly all of each group's values."""

    statistics: tuple[Statistic, ...]
    contribution: ContributionBounds
    input: int
    whole: bool

    weight = 1

    @property
    def needs(self) -> tuple[Histogram, ...]:
        edges = self._octaves.edges
        # A value at an edge belongs to the bin nearer 0.
        signed = np.concatenate([-edges[::-1], np.nextafter(edges, np.inf)])
        return (Histogram(self.input, tuple(signed.tolist())),)

    @property
    def bins(self) -> int:
        return 2 * len(self._octaves.edges) + 1

    def choose(
        self, counts: NDArray[np.int64], share: PrivacyLoss, error: float | None
    ) -> tuple[Floats, Floats, Draw]:
        """Lower and upper bounds for each row of counts. A side with no sure value gets 0."""
        noisy, draw = noisy_histogram(counts, self.contribution, share)
        middle, error = self.bins // 2, draw.scale if error is None else error
        low, below = cutoff(noisy[:, middle::-1], draw, self._octaves, error)
        high, above = cutoff(noisy[:, middle:], draw, self._octaves, error)
        low, high = np.where(below > 0, low, 0), np.where((above > 0) | (below == 0), high, 0)
        if self.whole:
            low, high = np.ceil(low), np.ceil(high)
        return 0 - low, high, draw

    def release(self, exact: Exact, share: PrivacyLoss) -> dict[str, Estimate]:
        counts, parts = exact.histograms[self.needs[0]], []
        for start in range(0, max(exact.groups, 1), _GROUPS_AT_ONCE):
            stop = min(start + _GROUPS_AT_ONCE, exact.groups)
            parts.append(self.choose(counts.dense(start, stop, self.bins), share, None))
        low, high = (np.concatenate([part[side] for part in parts]) for side in (0, 1))
        return {
            s.name: BoundEstimate(s.kind, parts[0][2], as_integers(ends) if self.whole else ends)
            for s in self.statistics
            for ends in [low if s.kind is Stat.LOWER_BOUND else high]
        }

    @property
    def _octaves(self) -> Octaves:
        return WHOLE if self.whole else REAL


# Choices that a measurement leaves to an earlier stage of the same release.
# A choice and the measurement that follows split one share, so their costs add up to it
# whatever is chosen.

OPEN_BOUNDS: Bounds = (0.0, 1.0)
OPEN_NORM = 1.0
"""What stands in until a choice is made, so that a forecast is for each unit of the bound."""


@dataclass(frozen=True)
class BoundsChoice:
    """One pair of clamping bounds for all groups."""

    input: int
    whole: bool
    contribution: ContributionBounds
    fraction: Fraction
    sampled: bool
    """Whether it reads one row of each person, since nothing else limits them."""

    label = "bounds"

    def concerns(self, statistic: Statistic) -> bool:
        return statistic.auto_bounds

    def needs(self, measurement: Mechanism) -> Need:
        return self._ranges.needs[0]

    def settle(
        self, measurement: Mechanism, exact: Exact, share: PrivacyLoss, rest: PrivacyLoss
    ) -> tuple[Mechanism, Bounds]:
        counts = exact.histograms[self._ranges.needs[0]].pooled(self._ranges.bins)
        low, high, _ = self._ranges.choose(
            counts, share, _error(self.contribution, rest, exact.groups)
        )
        bounds = float(low[0]), float(high[0])
        return _with_bounds(measurement, bounds), bounds

    @property
    def _ranges(self) -> Ranges:
        # Pooled, all of a person's rows may share a bin.
        pooled = replace(self.contribution, per_group=self.contribution.rows)
        return Ranges((), pooled, self.input, self.whole)


@dataclass(frozen=True)
class NormChoice:
    """The norm that people are clipped to. Each person is in one bin."""

    people: int
    fraction: Fraction

    label = "norm"
    sampled = False

    def concerns(self, statistic: Statistic) -> bool:
        return True

    def needs(self, measurement: Mechanism) -> Norms:
        clip = _as_clip(measurement)
        return Norms(clip.vector, tuple(_octaves(clip).edges.tolist()))

    def settle(
        self, measurement: Mechanism, exact: Exact, share: PrivacyLoss, rest: PrivacyLoss
    ) -> tuple[Mechanism, float]:
        clip, contribution = (
            _as_clip(measurement),
            ContributionBounds(self.people, self.people, self.people),
        )
        octaves = _octaves(clip)
        counts = exact.histograms[self.needs(clip)].pooled(len(octaves.edges) + 1)
        noisy, draw = noisy_histogram(counts, contribution, share)
        # A cut in an L1 norm is spread over all g groups. One in an L2 norm weighs between
        # 1/g and 1/sqrt(g) on each, as people are in few groups or many: take the middle.
        groups = exact.groups**0.75 if clip.gaussian else exact.groups
        norm = norm_cutoff(noisy[0], draw, octaves, _error(contribution, rest, groups))
        return replace(clip, norm=norm), norm


Choice: TypeAlias = BoundsChoice | NormChoice


def _error(contribution: ContributionBounds, share: PrivacyLoss, groups: float) -> float:
    """The standard deviation of the noise for a bound of 1, added up over the groups."""
    one = Fraction(1)
    draw = noise_for(contribution.l1(one, one), contribution.l2_squared(one, one), share).draw
    return draw.scale * (math.sqrt(2) if draw.family is Family.LAPLACE else 1) * max(groups, 1)


def _octaves(clip: PersonClip) -> Octaves:
    return REAL if isinstance(clip.inner, Sum) and not clip.inner.whole else WHOLE


def _as_clip(measurement: Mechanism) -> PersonClip:
    assert isinstance(measurement, PersonClip)
    return measurement


def _with_bounds(measurement: Mechanism, bounds: Bounds) -> Mechanism:
    if isinstance(measurement, Moments | Quantiles):
        return replace(measurement, bounds=bounds)
    clip = _as_clip(measurement)
    assert isinstance(clip.inner, Moments)
    return replace(clip, inner=replace(clip.inner, bounds=bounds))
