"""The peers' limits and budget splits, searched for on the true data, in their favour."""

import numpy as np
from tasks import EPSILON

LIMITS = np.unique(np.geomspace(1, 200, 40).round().astype(int))
CAPS = (1, 2, 4, 8, 16, 32)
"""The numbers of keys a person that are tried."""


def row_limits(table):
    """The best number of random rows to keep of each person, and the best cap on a value.

    A limit on groups times one on rows in each never keeps more rows for the same noise.
    """
    rows = np.bincount(table["person"])[table["person"]]
    return _least_error(table["group"], table["value"], lambda limit: np.minimum(1, limit / rows))


def cell_limits(table, first=False):
    """The best number of groups, random or `first`, and the best cap on a person's sum in one."""
    (person, group), cell = np.unique(
        [table["person"], table["group"]], axis=1, return_inverse=True
    )
    place = np.arange(len(person)) - np.searchsorted(person, person)
    groups = np.bincount(person)[person]
    return _least_error(
        group,
        np.bincount(cell.ravel(), table["value"]),
        lambda limit: 1.0 * (place < limit) if first else np.minimum(1, limit / groups),
    )


def _least_error(group, values, chance_kept):
    truth = np.bincount(group, values)

    def expected(limit, cap):
        chance, capped = chance_kept(limit), np.minimum(values, cap)
        bias = np.bincount(group, chance * capped) - truth
        sampling = np.bincount(group, chance * (1 - chance) * capped**2)
        return np.mean(bias**2 + sampling) + 2 * (limit * cap / EPSILON) ** 2

    caps = np.geomspace(np.median(values), values.max(), 40).round()
    grid = ((int(limit), float(cap)) for limit in LIMITS for cap in caps)
    return min(grid, key=lambda pair: expected(*pair))


def vector_norm(vectors):
    """The best bound on the sum of each person's vector."""
    norms = vectors.sum(axis=1)

    def expected(bound):
        bias = (1 - bound / norms).clip(min=0) @ vectors
        return np.mean(bias**2) + 2 * (bound / EPSILON) ** 2

    return float(min(np.geomspace(np.median(norms), norms.max(), 100).round(), key=expected))


def count_share(column):
    """The count's best part of the budget, for a mean made from a centred sum."""
    shares = np.arange(1, 20) / 20
    offset = (column.clamped.mean() - column.middle) / column.width
    return float(shares[np.argmin((0.5 / (1 - shares)) ** 2 + (offset / shares) ** 2)])


def most_keys(kept, settings, repeats=10):
    """The setting that keeps most keys in a trial, and fresh repeats of it."""
    best = max(settings, key=lambda setting: kept(*setting))
    return best, [kept(*best) for _ in range(repeats)]


def largest_rho(delta):
    """The most zCDP that implies the budget, by Canonne, Kamath and Steinke's conversion."""
    order = np.linspace(1.01, 200, 20_000)
    slack = (np.log(1 / delta) - np.log(order)) / (order - 1) + np.log1p(-1 / order)
    return float(np.max((EPSILON - slack) / order))
