"""Choosing which keys to publish when they are not known beforehand."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from reticent.accounting.loss import PrivacyLoss
from reticent.accounting.rigorous import Ball, ball, upper
from reticent.base.statistics import Statistic
from reticent.base.totals import Exact, RowTotal
from reticent.base.unit import Reach
from reticent.mechanisms.additive import Noise, noise_for
from reticent.mechanisms.counts import Count
from reticent.mechanisms.estimates import Estimate, Noisy, TotalEstimate
from reticent.mechanisms.tails import Family

_ONE = Fraction(1)


@dataclass(frozen=True)
class Sizes:
    """The noisy sizes of the published groups, and the threshold that they passed.

    Of keys chosen in rounds, they are weights, and the draw and threshold are the last round's.
    """

    estimate: TotalEstimate
    threshold: int

    def biased_upward(self, alpha: float) -> NDArray[np.bool_]:
        """Whether a group could be small enough that it needed luck to be published."""
        radius = self.estimate.predict(alpha).accuracy
        return self.estimate.total.values <= self.threshold + 2 * radius


@dataclass(frozen=True)
class KeySelection:
    """Publishes a key when its noisy size is strictly above a threshold.

    The noisy sizes also answer `statistics`, which ask for the same total, for free.
    """

    statistics: tuple[Statistic, ...]
    total: RowTotal
    reach: Reach
    sampled: bool = False
    """Whether it reads one row of each person, since nothing else limits their groups."""

    weight = 1

    def calibrate(self, share: PrivacyLoss) -> tuple[Noise, int]:
        noise = noise_for(self.reach.l1(_ONE, _ONE), self.reach.l2_squared(_ONE, _ONE), share)
        if noise.family is Family.NONE:
            return noise, 0
        if noise.family is Family.GAUSSIAN:
            return noise, gaussian_threshold(noise.parameter, self.reach.of_sizes(), share.delta)
        limit = laplace_limit(noise.parameter, self.reach.of_sizes(), share.delta)
        return replace(noise, limit=limit), limit

    def release(
        self, exact: Exact, share: PrivacyLoss
    ) -> tuple[NDArray[np.bool_], Sizes, dict[str, Estimate]]:
        noise, threshold = self.calibrate(share)
        sizes = exact.totals[self.total]
        noisy = noise.add_to(sizes)
        kept = np.asarray((noisy > threshold) & (sizes > 0), dtype=np.bool_)
        shown = Noisy(noisy[kept].astype(np.float64), np.ones(1))
        estimates = Count(self.statistics, self.total, self.reach).estimates([shown], noise.draw)
        published = TotalEstimate("keys", noise.draw, shown, whole=True, signed=True)
        return kept, Sizes(published, threshold), estimates


def laplace_limit(scale: Fraction, reach: Reach, delta: Fraction) -> int:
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
    full, rest = divmod(reach.rows, reach.per_group)
    edge = full * ball(reach.per_group / scale).expm1() + ball(rest / scale).expm1()
    step = ball(1 / scale).expm1()
    # exp(K·e) >= (edge/delta + 2)/(exp(e) + 1), written so that a small e loses no digits.
    limit = ((edge / ball(delta) - step) / (step + 2)).log1p() * ball(scale)
    return max(math.ceil(upper(limit)), reach.per_group)


def gaussian_threshold(variance: Fraction, reach: Reach, delta: Fraction) -> int:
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
        small, large = passes(1, threshold), passes(reach.per_group, threshold)
        allowed = ball(delta)
        return bool(
            reach.groups * large <= allowed
            or (reach.rows * small <= allowed and reach.rows * large <= allowed * reach.per_group)
        )

    return _least(
        enough, reach.per_group + math.ceil(upper(ball(variance).sqrt()) - Fraction(1, 2))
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
