"""How a peer answers a workload: one query at a time, each with its share of the budget.

`gaussian(sensitivity, rho)` is that peer's own mechanism for a vector of integers.
"""

from math import sqrt

import numpy as np
from workloads import RHO, SCORES, mean_scores

EVEN, BY_WEIGHT, DERIVED = "even split", "shares by root of weight", "means from histograms"


def settings(gaussian, workload):
    """A variance goes as one over its share, so the best shares go as the weights' roots."""
    equal = [1] * len(workload.weights)
    roots = [round(1000 * sqrt(weight)) for weight in workload.weights.values()]
    if workload.scored:
        histograms = _tables(gaussian, workload, equal, RHO / 2)
        means = _means(gaussian, workload, RHO / 2)
        yield EVEN, lambda: (histograms(), means())
    else:
        yield EVEN, _report(_tables(gaussian, workload, equal, RHO))
    if workload.scored or len(set(roots)) > 1:
        best = _report(_tables(gaussian, workload, roots, RHO), workload.scored)
        yield DERIVED if workload.scored else BY_WEIGHT, best


def _report(tables, scored=False):
    def report():
        noisy = tables()
        return noisy, [mean_scores(table) for table in noisy if scored]

    return report


def _tables(gaussian, workload, shares, rho):
    noises = [gaussian(1, rho * share / sum(shares)) for share in shares]
    return lambda: [
        np.reshape(noisy(table.ravel()), table.shape)
        for noisy, table in zip(noises, workload.tables, strict=True)
    ]


def _means(gaussian, workload, rho):
    """Half of a mean's share is for a count, and half for a sum of distances from the middle."""
    middle, half = int(np.median(SCORES)), rho / len(workload.tables) / 2
    distances = SCORES - middle
    count, total = gaussian(1, half), gaussian(int(distances.max()), half)
    return lambda: [
        middle + np.divide(total(table @ distances), count(table.sum(axis=1)))
        for table in workload.tables
    ]
