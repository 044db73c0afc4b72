"""Making nested totals agree. This is post-processing, by generalised least squares.

Levels run from the grand total, at depth 0, to the leaves. `parents[d]` gives each node of
depth d + 1 its position at depth d.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.meter import Draw, Family
from reticent.postprocess import tails
from reticent.postprocess.estimates import Prediction, TotalEstimate, Values, as_integers

Parents: TypeAlias = Sequence[NDArray[np.int64]]

_MOST_SEARCHED_LEVELS = 5


@dataclass(frozen=True)
class RolledEstimate:
    """Totals that add up exactly, around least-squares `centres` with errors of known spread."""

    aggregate: str
    family: Family
    adjusted: Values
    centres: Floats
    scales: Floats
    """The scale of one draw with each centre's variance."""
    signed: bool

    def __post_init__(self) -> None:
        object.__setattr__(self, "family", Family(self.family))

    def values(self) -> Values:
        return self.adjusted

    def margins(self, alpha: float) -> dict[str, Values]:
        radius = self.scales * self._radius(alpha)
        low = np.minimum(self.centres - radius, self.adjusted)
        high = np.maximum(self.centres + radius, self.adjusted)
        low = low if self.signed else np.maximum(low, 0)
        if self.adjusted.dtype.kind == "f":
            return {"low": low, "high": high}
        return {"low": as_integers(np.floor(low)), "high": as_integers(np.ceil(high))}

    def predict(self, alpha: float) -> Prediction:
        scale = float(self.scales.max(initial=0))
        return Prediction(self.aggregate, self.family, scale, scale * self._radius(alpha))

    def _radius(self, alpha: float) -> float:
        return Draw(self.family, 1).deviation * tails.radius_per_deviation(self.family, alpha)


def level_weights(parents: Parents, gaussian: bool) -> tuple[int, ...]:
    """Shares of the budget by depth that give the least variance, averaged over the levels.

    In a small tree that is all for the leaves, which are then simply added up.
    """
    sizes = [1, *map(len, parents)]

    def variance(weights: tuple[int, ...]) -> float:
        own = [(sum(weights) / w) ** (1 if gaussian else 2) if w else math.inf for w in weights]
        _, variances = fit([np.zeros(size) for size in sizes], own, parents)
        return float(np.mean([level.mean() for level in variances]))

    searched = (0, 1, 2, 3) if len(parents) < _MOST_SEARCHED_LEVELS else (0,)
    return min(((*upper, 3) for upper in product(searched, repeat=len(parents))), key=variance)


def fit(
    measured: Sequence[Floats], variances: Sequence[float], parents: Parents
) -> tuple[list[Floats], list[Floats]]:
    """The best linear estimates and their variances. A level not measured has infinite variance.

    Going up, each node blends its own value with the sum of its children's. Going down, each
    child takes its share of what its parent has learnt from the rest of the tree.
    """
    values, spreads = [measured[-1]], [np.full(len(measured[-1]), variances[-1])]
    below: list[tuple[Floats, Floats]] = []
    for depth in reversed(range(len(parents))):
        size = len(measured[depth])
        total, spread = (
            np.bincount(parents[depth], x[0], size).astype(np.float64) for x in (values, spreads)
        )
        gain = spread / (spread + variances[depth])
        below.insert(0, (total, spread))
        values.insert(0, total + gain * (measured[depth] - total))
        spreads.insert(0, spread * (1 - gain))
    for depth, (parent, (total, spread)) in enumerate(zip(parents, below, strict=True)):
        share = spreads[depth + 1] / np.maximum(spread[parent], 1e-300)
        values[depth + 1] = values[depth + 1] + share * (values[depth] - total)[parent]
        spreads[depth + 1] = spreads[depth + 1] * (1 - share) + share**2 * spreads[depth][parent]
    return values, spreads


def roll_up(
    levels: Sequence[TotalEstimate | None], parents: Parents, order: NDArray[np.int64]
) -> RolledEstimate:
    """One statistic at every depth, in the given order of all nodes."""
    leaves = levels[-1]
    assert leaves is not None
    sizes = [1, *map(len, parents)]
    measured = [
        np.zeros(n) if e is None else e.total.values for e, n in zip(levels, sizes, strict=True)
    ]
    variances = [
        math.inf if e is None else (e.draw.scale * float(np.linalg.norm(e.total.weights))) ** 2
        for e in levels
    ]
    centres, spreads = fit(measured, variances, parents)

    # Multiples of a power of two add up exactly as floats too.
    finest = math.sqrt(variances[-1]) / 1024 or 2.0**-20
    unit = 1.0 if leaves.whole else 2.0 ** math.floor(math.log2(finest))
    counts = [np.rint((centres[0] if leaves.signed else np.maximum(centres[0], 0)) / unit)]
    for parent, children in zip(parents, centres[1:], strict=True):
        families = np.split(children / unit, np.flatnonzero(np.diff(parent)) + 1)
        counts.append(
            np.concatenate(
                [
                    _share_out(total, family, leaves.signed)
                    for total, family in zip(counts[-1], families, strict=True)
                ]
            )
        )
    adjusted = np.concatenate(counts)[order] * unit
    return RolledEstimate(
        leaves.aggregate,
        leaves.draw.family,
        as_integers(adjusted) if leaves.whole else adjusted,
        np.concatenate(centres)[order],
        np.sqrt(np.concatenate(spreads))[order],
        leaves.signed,
    )


def _share_out(total: float, values: Floats, signed: bool) -> Floats:
    """The whole numbers nearest the values that add up to the total, none below 0 unless signed."""
    shifts = (np.cumsum(np.sort(values)[::-1]) - total) / np.arange(1, len(values) + 1)
    near = values - shifts[-1] if signed else np.maximum(values - shifts.max(), 0)
    whole: Floats = np.floor(near)
    whole[np.argsort(whole - near, kind="stable")[: round(total - whole.sum())]] += 1
    return whole
