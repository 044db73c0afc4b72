"""Choices that a measurement leaves to an earlier stage of the same release.

A choice and the measurement that follows split one share, so their costs add up to it
whatever is chosen.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

from reticent.accounting.loss import PrivacyLoss
from reticent.base.statistics import Bounds, Statistic
from reticent.base.totals import Exact, Need, Norms
from reticent.base.unit import Reach
from reticent.mechanisms.additive import noise_for
from reticent.mechanisms.clipping import PersonClip, Sum
from reticent.mechanisms.cutoffs import REAL, WHOLE, Octaves, noisy_histogram, norm_cutoff
from reticent.mechanisms.measurement import Measurement
from reticent.mechanisms.moments import Moments
from reticent.mechanisms.quantiles import Quantiles
from reticent.mechanisms.ranges import Ranges
from reticent.mechanisms.tails import Family

OPEN_BOUNDS: Bounds = (0.0, 1.0)
OPEN_NORM = 1.0
"""What stands in until a choice is made, so that a forecast is for each unit of the bound."""


@dataclass(frozen=True)
class BoundsChoice:
    """One pair of clamping bounds for all groups."""

    input: int
    whole: bool
    reach: Reach
    fraction: Fraction
    sampled: bool
    """Whether it reads one row of each person, since nothing else limits them."""

    label = "bounds"

    def concerns(self, statistic: Statistic) -> bool:
        return statistic.auto_bounds

    def needs(self, measurement: Measurement) -> Need:
        return self._ranges.needs[0]

    def settle(
        self, measurement: Measurement, exact: Exact, share: PrivacyLoss, rest: PrivacyLoss
    ) -> tuple[Measurement, Bounds]:
        counts = exact.histograms[self._ranges.needs[0]].pooled(self._ranges.bins)
        low, high, _ = self._ranges.choose(counts, share, _error(self.reach, rest, exact.groups))
        bounds = float(low[0]), float(high[0])
        return _with_bounds(measurement, bounds), bounds

    @property
    def _ranges(self) -> Ranges:
        # Pooled, all of a person's rows may share a bin.
        pooled = replace(self.reach, per_group=self.reach.rows)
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

    def needs(self, measurement: Measurement) -> Norms:
        clip = _as_clip(measurement)
        return Norms(clip.vector, tuple(_octaves(clip).edges.tolist()))

    def settle(
        self, measurement: Measurement, exact: Exact, share: PrivacyLoss, rest: PrivacyLoss
    ) -> tuple[Measurement, float]:
        clip, reach = _as_clip(measurement), Reach(self.people, self.people, self.people)
        octaves = _octaves(clip)
        counts = exact.histograms[self.needs(clip)].pooled(len(octaves.edges) + 1)
        noisy, draw = noisy_histogram(counts, reach, share)
        # A cut in an L1 norm is spread over all g groups. One in an L2 norm weighs between
        # 1/g and 1/sqrt(g) on each, as people are in few groups or many: take the middle.
        groups = exact.groups**0.75 if clip.gaussian else exact.groups
        norm = norm_cutoff(noisy[0], draw, octaves, _error(reach, rest, groups))
        return replace(clip, norm=norm), norm


Choice: TypeAlias = BoundsChoice | NormChoice


def _error(reach: Reach, share: PrivacyLoss, groups: float) -> float:
    """The standard deviation of the noise for a bound of 1, added up over the groups."""
    one = Fraction(1)
    draw = noise_for(reach.l1(one, one), reach.l2_squared(one, one), share).draw
    return draw.scale * (math.sqrt(2) if draw.family is Family.LAPLACE else 1) * max(groups, 1)


def _octaves(clip: PersonClip) -> Octaves:
    return REAL if isinstance(clip.inner, Sum) and not clip.inner.whole else WHOLE


def _as_clip(measurement: Measurement) -> PersonClip:
    assert isinstance(measurement, PersonClip)
    return measurement


def _with_bounds(measurement: Measurement, bounds: Bounds) -> Measurement:
    if isinstance(measurement, Moments | Quantiles):
        return replace(measurement, bounds=bounds)
    clip = _as_clip(measurement)
    assert isinstance(clip.inner, Moments)
    return replace(clip, inner=replace(clip.inner, bounds=bounds))
