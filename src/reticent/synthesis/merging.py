"""Merging categories that are too small to measure against another column.

It reads noisy counts alone. A merged category keeps its own count, and shares its group's
relationships.
"""

import heapq

import numpy as np
from numpy.typing import NDArray

from reticent.base.exact import Floats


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
