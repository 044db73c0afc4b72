"""Statistics that a careful user builds from a peer's noisy totals.

`noisy(total, sensitivity, epsilon, repeats)` is that peer's own Laplace mechanism.
"""

import numpy as np
from tasks import EPSILON

TIGHT, LOOSE = 100_000, 20_000
"""Repeats where a ratio must be known to 1%, and elsewhere."""


def plain_count(noisy, column):
    return noisy(len(column.values), 1, EPSILON, TIGHT)


def plain_sum(noisy, column):
    return noisy(column.clamped.sum().item(), column.bounds[1], EPSILON, TIGHT)


def centred(noisy, column, count_share=0.5):
    """Count, sum and mean, from a count and a sum of distances from the middle of the bounds."""
    count = noisy(len(column.values), 1, EPSILON * count_share, LOOSE)
    distance = (column.clamped - column.middle).sum().item()
    distance = noisy(distance, column.width // 2, EPSILON * (1 - count_share), LOOSE)
    total = distance + count * column.middle
    return np.column_stack([count, total, total / count])
