"""A distribution function from noisy counts in bins. Neither it nor its band ever falls."""

import numpy as np
import polars as pl

from reticent.core.exact import Floats
from reticent.postprocess.derived import Derived, Ends, Mixing, applied
from reticent.postprocess.results import Ordering, Results, SortKey, Values, floats


def distribution(rows: Results, bins: str, counts: str, edges: pl.Series) -> Results:
    """Each group has a bin for each edge, named by its number, and one more above the last.

    The band holds at all of a group's edges at once, since they share alpha equally.
    """
    rows, size = rows.take(np.flatnonzero(rows.frame[bins].is_not_null())), len(edges)
    by = [each.shown for name, each in rows.columns.items() if name not in (bins, counts)]
    places = rows.frame[bins].cast(pl.String).cast(pl.Int64)
    rows = rows.take(Ordering(rows.height, by, [SortKey(places)]).order)
    below = np.flatnonzero(np.arange(rows.height) % (size + 1) < size)
    groups, noisy = (
        Ordering(rows.height, [pl.Series(np.arange(rows.height) // (size + 1))]),
        rows.columns[counts],
    )
    spans = groups.between(groups.partition.start, groups.place + 1), groups.partition
    running, totals = (each.sums(floats(noisy.signed))[below] for each in spans)
    shares = (running / np.maximum(totals, 1e-100)).reshape(-1, size)
    fitted = _rising(shares).clip(0, 1)
    quotient = applied("divide", *(noisy.noise and noisy.noise.sums(each) for each in spans))

    def band(alpha: float) -> Ends:
        low, high = quotient.take(below).ends(alpha / size) if quotient else (-np.inf, np.inf)
        low = np.maximum.accumulate(np.minimum(low, fitted).reshape(-1, size), axis=1)
        high = np.minimum.accumulate(np.maximum(high, fitted).reshape(-1, size)[:, ::-1], axis=1)
        return low.ravel().clip(0, 1), high[:, ::-1].ravel().clip(0, 1)

    rows = rows.take(below)
    return rows.having(
        {
            **rows.columns,
            bins: Values(edges.gather(np.arange(rows.height) % size), source=bins),
            counts: Values(pl.Series(fitted), True, Derived(band, None, Mixing.ROWS)),
        }
    )


def _rising(rows: Floats) -> Floats:
    """For each row in turn, the nearest that never falls, by pooling adjacent violators."""
    totals, counts = rows.ravel(), np.ones(rows.size, np.int64)
    is_first = np.arange(rows.size) % rows.shape[1] == 0
    while True:
        means = totals / counts
        starts = np.flatnonzero(is_first | ~(np.roll(means, 1) > means))
        if len(starts) == len(means):
            return np.repeat(means, counts)
        totals, counts = np.add.reduceat(totals, starts), np.add.reduceat(counts, starts)
        is_first = is_first[starts]
