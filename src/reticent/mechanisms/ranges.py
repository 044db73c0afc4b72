"""Bounds for a column, chosen privately."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from reticent.accounting.loss import PrivacyLoss
from reticent.base.exact import Floats
from reticent.base.statistics import Stat, Statistic
from reticent.base.totals import Exact, Histogram
from reticent.base.unit import Reach
from reticent.mechanisms.cutoffs import REAL, WHOLE, Octaves, cutoff, noisy_histogram
from reticent.mechanisms.estimates import BoundEstimate, Estimate, as_integers
from reticent.mechanisms.tails import Draw

_GROUPS_AT_ONCE = 2048


@dataclass(frozen=True)
class Ranges:
    """Bounds that hold 0 and nearly all of each group's values."""

    statistics: tuple[Statistic, ...]
    reach: Reach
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
        noisy, draw = noisy_histogram(counts, self.reach, share)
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
