"""Choosing keys alone, where a person may have many of them."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from reticent.accounting.composition import split
from reticent.accounting.gaussian import allowance
from reticent.accounting.loss import PrivacyLoss
from reticent.accounting.rigorous import ball
from reticent.base.statistics import Statistic
from reticent.base.totals import Clipped, Distinct, Exact, PersonVector
from reticent.mechanisms.additive import Noise, noise_for
from reticent.mechanisms.estimates import Noisy, TotalEstimate
from reticent.mechanisms.keys import Sizes
from reticent.mechanisms.tails import Family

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
        """Under epsilon, half of delta buys the noise and half goes to the thresholds."""
        if share.unlimited:
            return [share]
        if share.measure == "epsilon":
            share = replace(allowance(share.amount, share.delta / 2, True), delta=share.delta / 2)
        return split(share, [1, 9])

    def calibrate(self, share: PrivacyLoss) -> tuple[Noise, int]:
        most = self.identifiers * WHOLE
        noise = noise_for(Fraction(most), Fraction(most**2), share)
        if noise.family is Family.NONE:
            return noise, -1
        return noise, weighted_threshold(
            noise.parameter, most, self.groups, share.delta / self.identifiers
        )

    def release(self, exact: Exact, share: PrivacyLoss) -> tuple[NDArray[np.bool_], Sizes]:
        """One round: which keys pass, and their noisy weights, in people."""
        noise, threshold = self.calibrate(share)
        weights = exact.totals[self.total]
        noisy = noise.add_to(weights)
        kept = np.asarray((noisy > threshold) & (weights > 0), dtype=np.bool_)
        shown = Noisy(noisy[kept].astype(np.float64), np.ones(1)) * (1 / WHOLE)
        published = TotalEstimate("keys", noise.draw, shown, whole=False, signed=True)
        return kept, Sizes(published, -(-max(threshold, 0) // WHOLE))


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
