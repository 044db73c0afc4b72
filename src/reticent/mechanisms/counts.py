"""Counts that are measured alone."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from reticent.accounting.loss import PrivacyLoss
from reticent.base.exact import Ints
from reticent.base.statistics import Statistic
from reticent.base.totals import Combination, Exact, RowTotal
from reticent.base.unit import Reach
from reticent.mechanisms.additive import NO_NOISE, noise_for
from reticent.mechanisms.estimates import Estimate, Noisy, TotalEstimate
from reticent.mechanisms.tails import Draw

_ONE = Fraction(1)


@dataclass(frozen=True)
class Count:
    """A count of rows or of distinct values: adding, removing or changing a row moves it by 1.

    With no `reach` it is declared public, and goes out as it is.
    """

    statistics: tuple[Statistic, ...]
    total: RowTotal
    reach: Reach | None

    @property
    def weight(self) -> int:
        return int(self.reach is not None)

    @property
    def needs(self) -> tuple[RowTotal, ...]:
        return (self.total,)

    @property
    def coordinates(self) -> tuple[Combination, ...]:
        return (((1, self.total),),)

    def integers(self, exact: Exact) -> list[Ints]:
        return [exact.totals[self.total]]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        if self.reach is None:
            return Fraction(0), Fraction(0)
        return self.reach.l1(_ONE, _ONE), self.reach.l2_squared(_ONE, _ONE)

    def release(self, exact: Exact, share: PrivacyLoss) -> dict[str, Estimate]:
        noise = noise_for(*self.sensitivity(), share) if self.weight else NO_NOISE
        noisy = noise.add_to(exact.totals[self.total])
        return self.estimates([Noisy(noisy.astype(np.float64), np.ones(1))], noise.draw)

    def estimates(self, measured: list[Noisy], draw: Draw) -> dict[str, Estimate]:
        return {
            s.name: TotalEstimate(s.kind, draw, measured[0], whole=True, signed=s.signed)
            for s in self.statistics
        }
