"""Partition selection: which keys to publish, when they are not known beforehand."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist
from typing import TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss, split
from reticent.core.engine import Reading
from reticent.core.exact import Ball, as_floats, ball, upper
from reticent.core.mechanisms.measurement import Measurement
from reticent.core.meter import Family, Meter, Noise, noise_for
from reticent.core.plan.statistics import Statistic
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import Clipped, Distinct, PersonVector, RowTotal

Selected: TypeAlias = tuple[pl.DataFrame, Measurement]
"""The published keys, and their noisy sizes with the threshold that they passed."""


@dataclass(frozen=True)
class KeySelection:
    """Publishes a key when its noisy size is strictly above a threshold.

    The noisy sizes also answer `statistics`, which ask for the same total, for free.
    """

    statistics: tuple[Statistic, ...]
    total: RowTotal
    contribution: ContributionBounds
    sampled: bool = False
    """Whether it reads one row of each person, since nothing else limits their groups."""

    weight = 1

    def calibrate(self, share: PrivacyLoss) -> tuple[Noise, int]:
        noise = noise_for(*self.contribution.of_counts(), share)
        if noise.family is Family.NONE:
            return noise, 0
        if noise.family is Family.GAUSSIAN:
            return noise, gaussian_threshold(
                noise.parameter, self.contribution.of_sizes(), share.delta
            )
        limit = laplace_limit(noise.parameter, self.contribution.of_sizes(), share.delta)
        return replace(noise, limit=limit), limit

    def select(self, reading: Reading, share: PrivacyLoss, meter: Meter) -> Selected:
        found = (reading.one_row_each() if self.sampled else reading).cells([self.total])
        noise, threshold = self.calibrate(share)
        sizes = found.exact.totals[self.total]
        noisy = meter.pay(noise, share.delta).add_to(sizes)
        kept = np.asarray((noisy > threshold) & (sizes > 0), dtype=np.bool_)
        terms = {"threshold": threshold}
        measured = Measurement(
            "count", self.statistics, noise.draw, as_floats([noisy[kept]]), terms
        )
        return _copy_rows(found.keys, kept), measured


def laplace_limit(scale: Fraction, contribution: ContributionBounds, delta: Fraction) -> int:
    """The least K at which Laplace noise cut to ±K, with threshold K, spends at most delta.

    After Desfontaines, Voss, Gipson and Mandayam (2022). An absent key could never pass K,
    so the release is a function of noisy sizes for all possible keys. Let e = 1/scale.
    Shifting a size by c changes probabilities by a factor of at most exp(c·e), except at
    the c outermost points, of mass at most d·(exp(c·e) - 1)/(exp(e) - 1), where d is the
    mass at K. That is convex in c, so the sum over groups is largest when they are filled
    in turn. Solving d = (exp(e) - 1)/(exp(K·e)·(exp(e) + 1) - 2) for K gives the result.
    """
    # That mass is a tail, which grows with the scale. A tiny one would overflow `exp`.
    scale = max(scale, Fraction(1, 10**6))
    full, rest = divmod(contribution.rows, contribution.per_group)
    edge = full * ball(contribution.per_group / scale).expm1() + ball(rest / scale).expm1()
    step = ball(1 / scale).expm1()
    # exp(K·e) >= (edge/delta + 2)/(exp(e) + 1), written so that a small e loses no digits.
    limit = ((edge / ball(delta) - step) / (step + 2)).log1p() * ball(scale)
    return max(math.ceil(upper(limit)), contribution.per_group)


def gaussian_threshold(
    variance: Fraction, contribution: ContributionBounds, delta: Fraction
) -> int:
    """The least threshold that any key of one person alone passes with chance at most delta.

    Outside that event the release is Gaussian noise on the keys that both tables share,
    which makes it delta-approximate zCDP. For m - 1/2 >= sigma the density is convex, so
    its sum from m is at most its integral from m - 1/2, and the discrete normaliser is at
    least the continuous one. That bounds the chance f(c) that a key of size c passes.
    It is convex in c, so f(c)/c is at most its value at 1 or at the largest c.
    """
    root = (2 * ball(variance)).sqrt()

    def passes(size: int, threshold: int) -> Ball:
        return (ball(threshold - size + Fraction(1, 2)) / root).erfc() / 2

    def enough(threshold: int) -> bool:
        small, large = passes(1, threshold), passes(contribution.per_group, threshold)
        allowed = ball(delta)
        return bool(
            contribution.groups * large <= allowed
            or (
                contribution.rows * small <= allowed
                and contribution.rows * large <= allowed * contribution.per_group
            )
        )

    return _least(
        enough, contribution.per_group + math.ceil(upper(ball(variance).sqrt()) - Fraction(1, 2))
    )


def _least(enough: Callable[[int], bool], start: int) -> int:
    """The least integer from `start` that is enough."""
    low, high = start - 1, start
    while not enough(high):
        low, high = high, 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


WHOLE = 2**20
"""The weight of a person with one key."""
LEAST_GROUPS = 3
"""With fewer keys a person, one round of plain counts has the lower threshold."""


@dataclass(frozen=True)
class WeightedSelection:
    """Two rounds of weighted votes (DP-SIPS; Swanberg, Desfontaines and Haney 2023).

    A person with n keys gives each at most 1/sqrt(n), so their votes have L2 norm at most 1
    however many there are. A cheap first round publishes the common keys, and the second shares
    each person's weight among their other keys. Outside the event that a key of one neighbour
    alone passes, a round is Gaussian noise on the keys that both have. Which keys a round
    weighs depends only on the output of the one before, so their costs add up.
    """

    person: int
    groups: int
    """The most keys of one identifier."""
    identifiers: int = 1
    """The most identifiers of one person, whose weights may all fall on the same keys."""

    statistics: tuple[Statistic, ...] = ()
    sampled = False
    weight = 1

    @property
    def total(self) -> Clipped:
        """Each person's 1 in each group is made huge, so that clipping always scales it down."""
        vector = PersonVector((((1, Distinct(self.person)),),), 1.0, euclidean=True)
        return Clipped(vector, 2.0**40, WHOLE, 0)

    def rounds(self, share: PrivacyLoss) -> list[PrivacyLoss]:
        return [share] if share.unlimited else split(share, [1, 9])

    def calibrate(self, share: PrivacyLoss) -> tuple[Noise, int]:
        most = self.identifiers * WHOLE
        noise = noise_for(Fraction(most), Fraction(most**2), share)
        if noise.family is Family.NONE:
            return noise, -1
        return noise, weighted_threshold(
            noise.parameter, most, self.groups, share.delta / self.identifiers
        )

    def select(self, reading: Reading, share: PrivacyLoss, meter: Meter) -> Selected:
        """Each round weighs the keys that are not yet published. Sizes are as the last one's."""
        first = cells = reading.cells([self.total])
        kept, shown = np.zeros(first.exact.groups, np.bool_), np.zeros(first.exact.groups)
        for turn, spend in enumerate(self.rounds(share)):
            waiting = np.flatnonzero(~kept)
            if turn:
                cells = reading.within(first.keys.filter(pl.Series(~kept))).cells([self.total])
            noise, threshold = self.calibrate(spend)
            weights = cells.exact.totals[self.total]
            noisy = meter.pay(noise, spend.delta).add_to(weights)
            passed = np.asarray((noisy > threshold) & (weights > 0), dtype=np.bool_)
            kept[waiting[passed]], shown[waiting[passed]] = True, noisy[passed]
        terms = {"threshold": -(-max(threshold, 0) // WHOLE), "step": 1 / WHOLE}
        return _copy_rows(first.keys, kept), Measurement(
            "count", (), noise.draw, [shown[kept]], terms
        )


@lru_cache
def weighted_threshold(variance: Fraction, whole: int, groups: int, delta: Fraction) -> int:
    """A threshold that any new key of one identifier passes with chance at most delta.

    Count a key of one person alone towards the identifier that gives it most. If that has n keys,
    the key weighs at most w = whole/sqrt(n), so the chance is at most n·P(Z > T - w).
    It is checked for runs of n, with the weight of the first and the number of the last. The
    tail of Z is bounded by the continuous one from half a step lower, as in `keys`.
    """
    runs, first = [], 1
    while first <= groups:
        last = min(groups, first + first // 32)
        runs.append((math.isqrt(whole**2 // first) + 1, last))
        first = last + 1
    sigma, root = math.sqrt(variance), (2 * ball(variance)).sqrt()
    tail = NormalDist().inv_cdf
    guess = max(w + sigma * max(1, -tail(max(float(delta / n), 1e-300))) for w, n in runs)
    threshold = math.ceil(guess * (1 + 1e-9)) + 1

    def enough(weight: int, keys: int) -> bool:
        margin = ball(threshold - weight + Fraction(1, 2))
        return bool(keys * (margin / root).erfc() / 2 <= ball(delta))

    while not all(enough(*run) for run in runs):
        threshold += threshold // 256
    return threshold


def _copy_rows(keys: pl.DataFrame, kept: NDArray[np.bool_]) -> pl.DataFrame:
    """Filter into new memory: a filtered frame shares buffers that hold the withheld keys."""
    return pl.DataFrame(
        [
            pl.Series(column.name, column.to_list(), pl.String)
            if column.dtype == pl.String
            else column.gather(np.arange(len(column)))
            for column in keys.filter(pl.Series(kept)).iter_columns()
        ]
    )
