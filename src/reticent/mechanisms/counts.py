"""Counts that are measured alone."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from reticent.accounting.loss import PrivacyLoss
from reticent.base.exact import Ints
from reticent.base.statistics import Statistic
from reticent.base.totals import Exact, Total
from reticent.base.unit import Reach
from reticent.mechanisms.additive import NO_NOISE, Noise, noise_for
from reticent.mechanisms.estimates import Estimate, Noisy, TotalEstimate

_ONE = Fraction(1)


@dataclass(frozen=True)
class Count:
    """A count of rows or of distinct values: adding, removing or changing a row moves it by 1.

    With no `reach` it is declared public, and goes out as it is.
    """

    statistics: tuple[Statistic, ...]
    total: Total
    reach: Reach | None

    @property
    def weight(self) -> int:
        return int(self.reach is not None)

    @property
    def needs(self) -> tuple[Total, ...]:
        return (self.total,)

    def integers(self, exact: Exact) -> list[Ints]:
        return [exact.totals[self.total]]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        if self.reach is None:
            return Fraction(0), Fraction(0)
        return self.reach.l1(_ONE, _ONE), self.reach.l2_squared(_ONE, _ONE)

    def release(self, exact: Exact, share: PrivacyLoss) -> dict[str, Estimate]:
        noise = noise_for(*self.sensitivity(), share) if self.weight else NO_NOISE
        noisy = noise.add_to(exact.totals[self.total])
        return {s.name: count_estimate(s.kind, noisy, noise, s.signed) for s in self.statistics}


def count_estimate(aggregate: str, noisy: Ints, noise: Noise, signed: bool) -> TotalEstimate:
    count = Noisy(noisy.astype(np.float64), np.ones(1))
    return TotalEstimate(aggregate, noise.draw, count, whole=True, signed=signed)
