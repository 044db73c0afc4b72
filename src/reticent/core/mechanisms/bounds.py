"""Clamping bounds and clipping norms that are chosen privately.

Each comes from an ordinary noisy histogram over powers of two, which the advisor reads. A choice
and the measurement that follows split one share, so their costs add up to it whatever is chosen.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Ints
from reticent.core.mechanisms.clipping import PersonClip, Sum
from reticent.core.mechanisms.measurement import (
    Advisor,
    Definition,
    Measurement,
    Mechanism,
    Setting,
)
from reticent.core.meter import Meter, Noise, noise_for
from reticent.core.plan.statistics import AUTO_SHARE, Bounds, Stat, Statistic, read_bounds
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import Exact, Histogram, Norms

OPEN_NORM = 1.0
"""What stands in until a norm is chosen, so that a forecast is for each unit of it."""

WHOLE_EDGES, REAL_EDGES = np.exp2(np.arange(-1.0, 63)), np.exp2(np.arange(-31.0, 93))
_GROUPS_AT_ONCE = 2048


@dataclass(frozen=True)
class Ranges:
    """Bounds that hold 0 and nearly all of each group's values."""

    statistics: tuple[Statistic, ...]
    contribution: ContributionBounds
    input: int
    whole: bool
    advisor: Advisor

    weight = 1

    @property
    def needs(self) -> tuple[Histogram, ...]:
        # A value at an edge belongs to the bin nearer 0.
        signed = np.concatenate([-self._edges[::-1], np.nextafter(self._edges, np.inf)])
        return (Histogram(self.input, tuple(signed.tolist())),)

    @property
    def bins(self) -> int:
        return 2 * len(self._edges) + 1

    def choose(self, counts: Ints, noise: Noise, error: float) -> tuple[Floats, Floats]:
        """Lower and upper bounds for each row of counts."""
        noisy = noise.add_to(counts.ravel()).astype(np.float64).reshape(counts.shape)
        low, high = np.zeros(len(noisy)), np.ones(len(noisy))
        # A failure here could quote the noisy counts, and a free retry would draw them anew.
        with suppress(Exception):
            low[:], high[:] = self.advisor.bounds(noisy, noise.draw, self._edges.copy(), error)
        return (0 - np.ceil(-low), np.ceil(high)) if self.whole else (low, high)

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        noise = meter.pay(_histogram_noise(self.contribution, share))
        counts, parts = exact.histograms[self.needs[0]], []
        for start in range(0, max(exact.groups, 1), _GROUPS_AT_ONCE):
            block = counts.dense(start, min(start + _GROUPS_AT_ONCE, exact.groups), self.bins)
            parts.append(self.choose(block, noise, noise.draw.scale))
        ends = [np.concatenate(side) for side in zip(*parts, strict=True)]
        return Measurement("range", self.statistics, noise.draw, ends, {"whole": self.whole})

    @property
    def _edges(self) -> Floats:
        edges: Floats = WHOLE_EDGES if self.whole else REAL_EDGES
        return edges


def ranges(statistics: tuple[Statistic, ...], setting: Setting) -> Ranges:
    column = statistics[0].inputs[0], setting.is_whole(statistics[0])
    return Ranges(statistics, setting.contribution, *column, setting.advisor)


DEFINITIONS = dict.fromkeys((Stat.LOWER_BOUND, Stat.UPPER_BOUND), Definition(ranges, numeric=True))


@dataclass(frozen=True)
class BoundsChoice:
    """One pair of clamping bounds for all groups."""

    ranges: Ranges
    sampled: bool = False
    """Whether it reads one row of each person, since nothing else limits them."""

    label, fraction = "bounds", AUTO_SHARE

    @property
    def contribution(self) -> ContributionBounds:
        """Pooled, all of a person's rows may share a bin."""
        return replace(self.ranges.contribution, per_group=self.ranges.contribution.rows)

    def concerns(self, statistic: Statistic) -> bool:
        return statistic.auto_bounds

    def needs(self, mechanism: Mechanism) -> Histogram:
        return replace(self.ranges.needs[0], pooled=True)

    def choose(
        self,
        mechanism: Mechanism,
        exact: Exact,
        share: PrivacyLoss,
        rest: PrivacyLoss,
        meter: Meter,
    ) -> Bounds:
        counts = exact.histograms[self.needs(mechanism)].pooled(self.ranges.bins)
        noise = meter.pay(_histogram_noise(self.contribution, share))
        error = _error(self.ranges.contribution, rest, exact.groups)
        with suppress(InvalidInputError):
            return read_bounds([float(end[0]) for end in self.ranges.choose(counts, noise, error)])
        return 0.0, 1.0

    def settle(self, mechanism: Any, bounds: Any) -> Any:
        if isinstance(mechanism, PersonClip):
            return replace(mechanism, inner=self.settle(mechanism.inner, bounds))
        return replace(mechanism, bounds=bounds)


@dataclass(frozen=True)
class NormChoice:
    """The norm that people are clipped to. Each person is in one bin."""

    contribution: ContributionBounds
    fraction: Fraction
    advisor: Advisor

    label, sampled = "norm", False

    def concerns(self, statistic: Statistic) -> bool:
        return True

    def needs(self, clip: Any) -> Norms:
        real = isinstance(clip.inner, Sum) and not clip.inner.whole
        return Norms(clip.vector, tuple((REAL_EDGES if real else WHOLE_EDGES).tolist()))

    def choose(
        self, clip: Any, exact: Exact, share: PrivacyLoss, rest: PrivacyLoss, meter: Meter
    ) -> float:
        need, noise = self.needs(clip), meter.pay(_histogram_noise(self.contribution, share))
        noisy = noise.add_to(exact.histograms[need].pooled(len(need.edges) + 1)[0])
        # A cut in an L1 norm is spread over all g groups. One in an L2 norm weighs between
        # 1/g and 1/sqrt(g) on each, as people are in few groups or many: take the middle.
        error = _error(self.contribution, rest, exact.groups ** (0.75 if clip.gaussian else 1))
        with suppress(Exception):
            norm = self.advisor.norm(noisy.astype(float), noise.draw, np.array(need.edges), error)
            return min(2 * need.edges[-1], max(need.edges[0], float(norm)))
        return OPEN_NORM

    def settle(self, clip: Any, norm: Any) -> Any:
        return replace(clip, norm=norm)


Choice: TypeAlias = BoundsChoice | NormChoice


def _histogram_noise(contribution: ContributionBounds, share: PrivacyLoss) -> Noise:
    """A row is in one bin, so adding it moves one count by 1, and replacing it moves two."""
    one, two = Fraction(1), Fraction(2)
    return noise_for(contribution.l1(one, two), contribution.l2_squared(one, two), share)


def _error(contribution: ContributionBounds, share: PrivacyLoss, groups: float) -> float:
    """The standard deviation of the noise for a bound of 1, added up over the groups."""
    return noise_for(*contribution.of_counts(), share).draw.deviation * max(groups, 1)
