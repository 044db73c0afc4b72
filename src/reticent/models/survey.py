"""The noisy marginals of a release, the counts that they estimate, and merging small categories."""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reticent.core.contingency import Clique, Measured
from reticent.core.exact import Floats
from reticent.models.network import eliminate, model_cells

LEFT_OUT = -1
"""The group of a null category that the noise alone could explain. No row is made in it."""

_LEAST_STD = 1e-3
"""What an exact count is weighed as."""


@dataclass(frozen=True)
class Target:
    """Noisy counts, and the inverse of the variance of each."""

    counts: Floats
    precision: Floats


@dataclass(frozen=True)
class Survey:
    """It holds nothing exact. A column's last category is null."""

    singles: tuple[Measured, ...]
    """Of one column each, with a cell for each category."""
    groups: tuple[NDArray[np.int64], ...]
    """For each column, the group of each category."""
    marginals: tuple[Measured, ...] = ()
    """With a cell for each combination of groups."""

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(int(groups.max()) + 1 for groups in self.groups)

    @cached_property
    def total(self) -> float:
        return total_of([*self.singles, *self.marginals])

    @cached_property
    def targets(self) -> dict[Clique, Target]:
        """By group. Measurements of one marginal are averaged."""
        found: dict[Clique, list[Target]] = {}
        for single in self.singles:
            groups = self.groups[single.columns[0]]
            kept = groups != LEFT_OUT
            sums = np.bincount(groups[kept], single.values[kept]).astype(np.float64)
            variance = np.bincount(groups[kept]).astype(np.float64) * _variance(single)
            found.setdefault(single.columns, []).append(_target(sums, variance))
        for each in self.marginals:
            found.setdefault(each.columns, []).append(_target(each.values, _variance(each)))
        pooled = {clique: _pooled(targets) for clique, targets in found.items()}
        return {clique: target for clique, target in pooled.items() if target.precision.any()}

    @cached_property
    def order(self) -> tuple[int, ...]:
        """In which to sum the columns out.

        A size limit was checked on the groups or, before measuring, on the categories. The order
        for one can be poor for the other, so this is the better of the two.
        """
        guides = self.sizes, [len(groups) for groups in self.groups]
        orders = (tuple(column for column, _ in eliminate(each, self.targets)) for each in guides)
        return min(orders, key=lambda order: model_cells(self.sizes, self.targets, order))

    def is_chosen(self, column: int) -> bool:
        """Whether its keys were found by a count, which leaves out null."""
        return any(m.columns == (column,) and np.isnan(m.values[-1]) for m in self.singles)

    def shares(self, column: int, counts: Floats) -> Floats:
        """Each category's part of its group, where the groups hold `counts` rows."""
        groups = self.groups[column]
        shares = np.where(groups == LEFT_OUT, 0.0, 1.0)
        merged = np.flatnonzero(np.bincount(groups[groups != LEFT_OUT]) > 1)
        noisy = one_way(self.singles, column).counts if merged.size else shares
        for group in merged:
            members = np.flatnonzero(groups == group)
            kept = non_negative(noisy[members] - noisy[members].max(), max(counts[group], 1))
            shares[members] = kept / kept.sum()
        return shares


def one_way(measured: Iterable[Measured], column: int) -> Target:
    """A column's counts, from all the tables that hold it. They must share its cells."""
    found = []
    for each in (each for each in measured if column in each.columns):
        others = tuple(i for i, other in enumerate(each.columns) if other != column)
        summed = math.prod(each.values.shape[i] for i in others)
        found.append(_target(each.values.sum(others), summed * _variance(each)))
    return _pooled(found)


def total_of(measured: Iterable[Measured]) -> float:
    """The number of rows. A table with more cells has more noise in its sum, so weighs less."""
    sums = [_target(np.array(m.values.sum()), m.values.size * _variance(m)) for m in measured]
    return max(float(_pooled(sums).counts), 0.0)


def _variance(measured: Measured) -> float:
    return max(measured.std, _LEAST_STD) ** 2


def _target(counts: Floats, variance: Floats | float) -> Target:
    return Target(np.nan_to_num(counts), np.where(np.isnan(counts), 0, 1 / variance))


def _pooled(targets: Sequence[Target]) -> Target:
    precision = np.sum([each.precision for each in targets], axis=0)
    weighted = np.sum([each.counts * each.precision for each in targets], axis=0)
    return Target(weighted / np.where(precision > 0, precision, 1), precision)


# Merging categories that are too small to measure against another column.
# It reads noisy counts alone. A merged category keeps its own count, and shares its group's
# relationships.


def non_negative(noisy: Floats, total: float) -> Floats:
    """The nearest counts that add up to `total`: all are lowered alike, and stop at 0."""
    falling = np.sort(noisy)[::-1]
    levels = (falling.cumsum() - total) / np.arange(1, len(noisy) + 1)
    lowered: Floats = np.maximum(noisy - levels.max(), 0)
    return lowered


def merge(counts: Floats, ordered: bool, least: float, most_groups: int) -> NDArray[np.int64]:
    """Each category's group. Neighbours merge: in value if `ordered`, and otherwise in size.

    Merging groups of a and b rows can misplace about a·b/(a + b) of them, and saves a row of
    noisy cells in each marginal. So the cheapest pair merges until none is within `least`.
    """
    order = np.arange(len(counts)) if ordered else np.argsort(counts, kind="stable")
    sizes: list[float] = counts[order].tolist()
    end, left = len(sizes), len(sizes)
    before, after = list(range(-1, end)), list(range(1, end + 1))
    starts = np.ones(end, dtype=np.bool_)

    def pair(first: int) -> tuple[float, int, int]:
        a, b = sizes[first], sizes[after[first]]
        # An empty category still tells near from far: it joins the smaller of its neighbours.
        return (a + 1e-9) * (b + 1e-9) / (a + b + 1), first, after[first]

    waiting = sorted(map(pair, range(end - 1)))
    while waiting:
        cost, first, second = entry = heapq.heappop(waiting)
        if not starts[first] or after[first] != second or entry != pair(first):
            continue
        if cost > least and left <= most_groups:
            break
        sizes[first] += sizes[second]
        starts[second], after[first], left = False, after[second], left - 1
        before[after[first]] = first
        for changed in (before[first], first):
            if changed >= 0 and after[changed] < end:
                heapq.heappush(waiting, pair(changed))
    groups = np.empty(end, dtype=np.int64)
    groups[order] = starts.cumsum() - 1
    return groups
