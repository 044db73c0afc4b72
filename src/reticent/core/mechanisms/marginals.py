"""Choosing and measuring marginals: the counts of rows in each cell of a few columns.

This is the only holder of their exact counts. Whatever calls it sees noisy counts and private
choices alone, so it may decide each step from the earlier ones. Each step takes a part of one
budget, and the parts cannot pass the whole. Sums of epsilon and of rho hold under such
adaptive choices, so the whole is what any caller spends.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Floats, Ints, sqrt_up
from reticent.core.meter import Noise, noise_for
from reticent.core.noise.selection import exponential_mechanism, permute_and_flip
from reticent.core.stability.contributions import ContributionBounds
from reticent.postprocess.tails import Draw, Family

Clique: TypeAlias = tuple[int, ...]
"""The positions of some columns, in rising order."""
Counter: TypeAlias = Callable[[Sequence[Clique]], Sequence[Ints]]
"""Reads the rows once, and gives the exact table of each clique."""

_ONE = Fraction(1)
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
        self, count: Counter, contribution: ContributionBounds, budget: PrivacyLoss
    ) -> None:
        self._count, self._contribution, self._budget = count, contribution, budget
        self._left = _ONE
        self._exact: dict[Clique, Ints] = {}

    def read(self, cliques: Sequence[Clique]) -> None:
        """Count those that are not at hand in one pass, and forget all others."""
        known = self._exact
        wanted = [clique for clique in dict.fromkeys(cliques) if clique not in known]
        known |= dict(zip(wanted, self._count(wanted) if wanted else [], strict=True))
        self._exact = {clique: known[clique] for clique in cliques}

    def release(self, columns: Clique, part: Fraction) -> Measured:
        """A row is in one cell or in none, so the table moves as a grouped count does."""
        noise, exact = _noise(self._contribution, self._spend(part)), self._exact[columns]
        noisy = noise.add_to(exact.ravel()).astype(np.float64).reshape(exact.shape)
        return Measured(columns, noisy, std_of(noise.draw))

    def choose(self, candidates: Sequence[Candidate], part: Fraction) -> int:
        """The position of one that is far from what was expected of it.

        A score is weight·(|counts - expected|₁ - handicap), in integers. The counts move by at
        most d in L1, so by the triangle inequality each score moves by at most D = d times the
        largest weight. At scale t, permute-and-flip is 2D/t-private. The exponential mechanism
        has its log-ratios in a range of 2D/t, so is (2D/t)²/8-zCDP (Cesar and Rogers 2021).
        """
        share, heaviest = self._spend(part), max(each.weight for each in candidates)
        scores = [
            math.ceil(each.weight / heaviest * _WEIGHTS) * self._distance(each)
            for each in candidates
        ]
        if share.unlimited:
            return scores.index(max(scores))
        penalties = -np.array([scores], dtype=object)
        moved = _WEIGHTS * _STEPS * self._contribution.l1(_ONE, _ONE)
        if share.measure == "rho":
            return int(exponential_mechanism(penalties, sqrt_up(moved**2 / share.amount / 2))[0])
        return int(permute_and_flip(penalties, 2 * moved / share.amount)[0])

    def _distance(self, candidate: Candidate) -> int:
        """Expected counts are scaled to add up to at most 2^50, so 64 bits hold the sum."""
        expected = np.clip(np.nan_to_num(candidate.expected), 0, _LARGEST)
        expected = expected * (_STEPS * _LARGEST / max(expected.sum(), _LARGEST))
        gaps = self._exact[candidate.columns] * _STEPS - np.rint(expected).astype(np.int64)
        return int(np.abs(gaps).sum()) - round(candidate.handicap * _STEPS)

    def _spend(self, part: Fraction) -> PrivacyLoss:
        if not 0 < part <= self._left:
            raise AssertionError("The parts of a budget must be positive, and add up to it.")
        self._left -= part
        return replace(self._budget, amount=self._budget.amount * part)


def _noise(contribution: ContributionBounds, share: PrivacyLoss) -> Noise:
    return noise_for(contribution.l1(_ONE, _ONE), contribution.l2_squared(_ONE, _ONE), share)


def noise_level(contribution: ContributionBounds, share: PrivacyLoss) -> float:
    """The standard deviation in each cell of a marginal that is measured with this share."""
    return std_of(_noise(contribution, share).draw)


def std_of(draw: Draw) -> float:
    """Of the continuous law, which is never below that of the discrete one."""
    return draw.scale * (math.sqrt(2) if draw.family is Family.LAPLACE else 1)
