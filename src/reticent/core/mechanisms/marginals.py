"""Choosing and measuring marginals: the counts of rows in each cell of a few columns.

This is the only holder of their exact counts. Whatever calls it sees noisy counts and private
choices alone, so it may decide each step from the earlier ones. Each step debits the meter, and
sums of epsilon and of rho hold under such adaptive choices.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Ints, sqrt_up
from reticent.core.meter import noise_for
from reticent.core.noise.selection import exponential_mechanism, permute_and_flip
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.stages import Stages

Clique: TypeAlias = tuple[int, ...]
"""The positions of some columns, in rising order."""
Counter: TypeAlias = Callable[[Sequence[Clique]], Sequence[Ints]]
"""Reads the rows once, and gives the exact table of each clique."""

_STEPS = 16
"""An expected count is rounded to this fraction of a row."""
_WEIGHTS = 1024
_LARGEST = 2.0**50


@dataclass(frozen=True)
class Measured:
    """A noisy table with an axis for each column. A cell that was not measured is NaN."""

    columns: Clique
    values: Floats
    std: float


@dataclass(frozen=True)
class Candidate:
    """A marginal that could be measured. All of it is public or already noisy."""

    columns: Clique
    expected: Floats
    handicap: float = 0.0
    """How far from `expected` it must be, in L1, to be worth measuring."""
    weight: float = 1.0


class Marginals:
    def __init__(
        self, count: Counter, contribution: ContributionBounds, budget: PrivacyLoss, stages: Stages
    ) -> None:
        self._count, self._contribution, self._budget = count, contribution, budget
        self._stages = stages
        self._exact: dict[Clique, Ints] = {}

    def read(self, cliques: Sequence[Clique]) -> None:
        """Count those that are not at hand in one pass, and forget all others."""
        known = self._exact
        wanted = [clique for clique in dict.fromkeys(cliques) if clique not in known]
        known |= dict(zip(wanted, self._count(wanted) if wanted else [], strict=True))
        self._exact = {clique: known[clique] for clique in cliques}

    def release(self, columns: Clique, part: Fraction) -> Measured:
        """A row is in one cell or in none, so the table moves as a grouped count does."""
        share, exact = self._share(part), self._exact[columns]
        noise = noise_for(*self._contribution.of_counts(), share)

        def draw() -> Floats:
            return self._stages.meter.pay(noise).add_to(exact.ravel()).astype(np.float64)

        noisy = self._stages.keep(f"marginal {columns} of {exact.shape}", share, draw, reads=False)
        return Measured(columns, noisy.reshape(exact.shape), noise.draw.deviation)

    def choose(self, candidates: Sequence[Candidate], part: Fraction) -> int:
        """The position of one that is far from what was expected of it.

        A score is weight·(|counts - expected|₁ - handicap), in integers. The counts move by at
        most d in L1, so by the triangle inequality each score moves by at most D = d times the
        largest weight. At scale t, permute-and-flip is 2D/t-private. The exponential mechanism
        has its log-ratios in a range of 2D/t, so is (2D/t)²/8-zCDP (Cesar and Rogers 2021).
        """
        share, offered = self._share(part), [each.columns for each in candidates]
        return self._stages.keep(
            f"one of {offered}", share, lambda: self._best(candidates, share), reads=False
        )

    def _best(self, candidates: Sequence[Candidate], share: PrivacyLoss) -> int:
        self._stages.meter.pay_to_select(share)
        if not all(0 < each.weight < math.inf for each in candidates):
            raise InvalidInputError("A marginal's weight must be above 0.")
        heaviest = max(each.weight for each in candidates)
        scores = [
            math.ceil(each.weight / heaviest * _WEIGHTS) * self._distance(each)
            for each in candidates
        ]
        if share.unlimited:
            return scores.index(max(scores))
        penalties = -np.array([scores], dtype=object)
        moved = _WEIGHTS * _STEPS * self._contribution.of_counts()[0]
        if share.measure == "rho":
            return int(exponential_mechanism(penalties, sqrt_up(moved**2 / share.amount / 2))[0])
        return int(permute_and_flip(penalties, 2 * moved / share.amount)[0])

    def _distance(self, candidate: Candidate) -> int:
        """Expected counts are scaled to add up to at most 2^50, so 64 bits hold the sum."""
        expected = np.clip(np.nan_to_num(candidate.expected), 0, _LARGEST)
        expected = expected * (_STEPS * _LARGEST / max(expected.sum(), _LARGEST))
        gaps = self._exact[candidate.columns] * _STEPS - np.rint(expected).astype(np.int64)
        return int(np.abs(gaps).sum()) - round(candidate.handicap * _STEPS)

    def _share(self, part: Fraction) -> PrivacyLoss:
        return replace(self._budget, amount=self._budget.amount * part, delta=Fraction(0))


def noise_level(contribution: ContributionBounds, share: PrivacyLoss) -> float:
    """The standard deviation in each cell of a marginal that is measured with this share."""
    return noise_for(*contribution.of_counts(), share).draw.deviation
