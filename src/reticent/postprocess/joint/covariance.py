"""A published cell as a weighted sum of a workload's cells, and the covariance of two such sums.

The noise in different residuals is independent, and is the same in every direction within one.
Along an axis of n categories, weights f and g have f·g - Σf·Σg/n in common where the residual has
that axis, and Σf·Σg/n² where it is spread over it. A covariance adds up the products of these
over the axes, each times its residual's variance.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress, product

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.mechanisms.residuals import Axes


def subsets(axes: Axes) -> list[Axes]:
    """In the order of an array with a place for each axis, out and then in."""
    return [tuple(compress(axes, chosen)) for chosen in product((0, 1), repeat=len(axes))]


@dataclass(frozen=True, eq=False)
class Margin:
    """Which of `count` groups each category of an axis goes to, or -1 for none."""

    axis: int
    groups: NDArray[np.int64]
    count: int


@dataclass(frozen=True, eq=False)
class Table:
    """A cell for each combination of the margins' groups. Other axes are summed over."""

    margins: tuple[Margin, ...]
    scored: int | None = None
    """The axis whose categories count with `scores`, and not with 1."""
    scores: Floats | None = None

    @property
    def axes(self) -> Axes:
        return tuple(margin.axis for margin in self.margins)

    def weights(self, margin: Margin) -> Floats:
        scores = self.scores if margin.axis == self.scored else None
        return np.where(margin.groups < 0, 0.0, 1.0 if scores is None else scores)

    def of(self, fine: Floats) -> Floats:
        """Its cells in a row, from the table of all categories of its axes."""
        for margin in self.margins:
            sums = np.zeros((margin.count, *fine.shape[1:]))
            np.add.at(sums, margin.groups.clip(0), (fine.T * self.weights(margin)).T)
            fine = np.moveaxis(sums, 0, -1)
        return fine.ravel()

    def overlaps(self, other: "Table") -> list[Floats]:
        """By axis, the two terms for each group. The `other` differs only in its scores."""
        found = []
        for margin in self.margins:
            f, g, n = self.weights(margin), other.weights(margin), len(margin.groups)
            ours, theirs, both = (
                np.bincount(margin.groups.clip(0), x, margin.count) for x in (f, g, f * g)
            )
            found.append(np.stack([ours * theirs / n**2, both - ours * theirs / n]))
        return found

    def covariances(self, other: "Table", variances: Floats) -> Floats:
        """Of each cell with the same cell of the `other`. `variances` follow `subsets`."""
        found = variances
        for terms in self.overlaps(other):
            found = found.reshape(2, -1).T @ terms
        return found.ravel()

    def cell(self, place: int) -> dict[int, Floats]:
        """One cell's weights, by axis."""
        groups = np.unravel_index(place, [margin.count for margin in self.margins] or [1])
        pairs = zip(self.margins, groups, strict=False)
        return {m.axis: self.weights(m) * (m.groups == group) for m, group in pairs}


def covariance(
    first: Mapping[int, Floats], second: Mapping[int, Floats], variances: Floats
) -> float:
    """Of two cells of any tables. `variances` are of the subsets of the first one's axes."""
    found = variances * np.prod([g.mean() for axis, g in second.items() if axis not in first])
    for axis, f in first.items():
        g = second.get(axis, np.ones(len(f)))
        spread = f.mean() * g.mean()
        found = np.array([spread, f @ g - spread * len(f)]) @ found.reshape(2, -1)
    return float(found[0])
