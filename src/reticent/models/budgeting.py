"""Dividing a contingency table's budget between its stages. No private row is read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from reticent.core.accounting.composition import require_usable, split
from reticent.core.accounting.gaussian import for_gaussian_noise
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.contingency import Clique, census_of, contribution_of, noise_level
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.declaration import Catalog
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.stability.queries import analyse
from reticent.models.design import AIM, MST, Design, Fixed

_FOR_KEYS = 0.3
"""Where no column has known keys. For fewer, it falls as the square root of their number."""
_FOR_SINGLES = {AIM: 0.33, MST: 0.5}
"""Of what the keys leave."""


@dataclass(frozen=True)
class Shares:
    """Parts of one budget in epsilon or in rho, whose delta is for thresholds."""

    whole: PrivacyLoss
    contribution: ContributionBounds
    censuses: Mapping[int, PrivacyLoss]
    """For each column whose keys are to be found."""
    alone: Sequence[int]
    """The columns that are counted by themselves."""
    singles: PrivacyLoss
    marginals: PrivacyLoss

    def single_weights(self, sizes: Sequence[int]) -> dict[Clique, float]:
        """The shares of single columns that make the L1 error of all their cells least."""
        power = 2 / 3 if self.singles.measure == "rho" else 1 / 2
        return {(i,): sizes[i] ** power for i in self.alone}


def share_out(plan: Design, catalog: Catalog, budget: PrivacyLoss) -> Shares:
    require_usable(budget)
    contribution = contribution_of(plan.table, catalog)
    shapes = {
        i: analyse(census_of(plan.table, axis.field), catalog)
        for i, axis in enumerate(plan.axes)
        if axis.is_open
    }
    private = [i for i, shape in shapes.items() if shape.keys.table is None]
    if private and not budget.delta and not budget.unlimited:
        raise InvalidInputError(
            f"The categories of {quoted(plan.axes[i].name for i in private)} need either public "
            "keys or a delta.\nList their keys, give them cuts or bounds, or give a delta to "
            "choose them privately."
        )
    alone = _alone(plan)
    whole = _in_one_noise(plan, budget, contribution, len(shapes) + len(alone), bool(private))
    parts = _parts(plan, len(shapes), len(alone))
    for_keys, singles, marginals = split(replace(whole, delta=Fraction(0)), parts)
    censuses = {
        i: replace(share, delta=whole.delta / len(private or [0]))
        for i, share in zip(shapes, split(for_keys, [1] * len(shapes)), strict=True)
    }
    return Shares(whole, contribution, censuses, alone, singles, marginals)


def as_part(value: float) -> Fraction:
    return Fraction(max(round(value * 10**6), 1), 10**6)


def _alone(plan: Design) -> list[int]:
    everything = not isinstance(plan.algorithm, Fixed) or plan.algorithm.oneway == "all"
    covered = set() if everything else {i for clique in plan.workload for i in clique}
    return [i for i in range(len(plan.axes)) if i not in covered]


def _parts(plan: Design, unknown: int, alone: int) -> list[Fraction]:
    """For keys, for single columns, and for the other marginals."""
    algorithm = plan.algorithm
    if isinstance(algorithm, Fixed):
        singles = alone / (alone + len(plan.workload))
    elif len(plan.axes) == 1 or (isinstance(algorithm, AIM) and _has_no_pair(plan, algorithm)):
        singles = 1
    else:
        singles = _FOR_SINGLES[type(algorithm)]
    keys = _FOR_KEYS * math.sqrt(unknown / len(plan.axes))
    parts = [keys, (1 - keys) * singles, (1 - keys) * (1 - singles)]
    if algorithm.oneway_split and (first := parts[0] + parts[1]) and parts[2]:
        scale = algorithm.oneway_split / first
        parts = [parts[0] * scale, parts[1] * scale, 1 - algorithm.oneway_split]
    return [as_part(part) if part else Fraction(0) for part in parts]


def _has_no_pair(plan: Design, algorithm: AIM) -> bool:
    return algorithm.queries == 1 or max(map(len, plan.workload), default=2) == 1


def _in_one_noise(
    plan: Design,
    budget: PrivacyLoss,
    contribution: ContributionBounds,
    singles: int,
    thresholds: bool,
) -> PrivacyLoss:
    """An epsilon with a delta buys Gaussian noise where that is smaller.

    The exact Gaussian curve is for Fixed alone, as it covers no private choice.
    """
    plain = budget if thresholds else replace(budget, delta=Fraction(0))
    fixed = isinstance(plan.algorithm, Fixed)
    gaussian = for_gaussian_noise(budget, fixed, thresholds)
    steps = singles + (len(plan.workload) if fixed else len(plan.axes) - 1)

    def level(whole: PrivacyLoss) -> float:
        return noise_level(contribution, replace(whole, amount=whole.amount / steps))

    return gaussian if gaussian and level(gaussian) < level(plain) else plain
