"""Exact intervals for the chance of an event (Clopper and Pearson)."""

import math

import numpy as np


def share_interval(hits: int, trials: int, alpha: float) -> tuple[float, float]:
    """Misses with chance at most `alpha`, half on each side."""
    return least_share(hits, trials, alpha / 2), 1 - least_share(trials - hits, trials, alpha / 2)


def least_share(hits: int, trials: int, alpha: float) -> float:
    """The least chance at which `hits` or more would be seen with probability above `alpha`."""
    if not hits:
        return 0.0
    # Below hits/trials the terms fall from the first, and past this many they are negligible.
    counts = np.arange(hits, min(trials, hits + 50 + 10 * math.isqrt(hits)) + 1)
    first = math.lgamma(trials + 1) - math.lgamma(hits + 1) - math.lgamma(trials - hits + 1)
    steps = np.log(trials - counts[:-1]) - np.log(counts[1:])
    ways = first + np.concatenate([[0], np.cumsum(steps)])
    low, high = 0.0, hits / trials
    for _ in range(45):
        middle = (low + high) / 2
        tail = np.exp(ways + counts * math.log(middle) + (trials - counts) * math.log1p(-middle))
        low, high = (low, middle) if tail.sum() > alpha else (middle, high)
    return low
