"""Scores for choosing a quantile, and quantiles read off released counts."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed
from reticent.core.mechanisms.quantiles import rank_distances
from reticent.core.plan.statistics import read_rank
from reticent.framework.core import Transformation
from reticent.framework.distances import Metric, linf_distance
from reticent.framework.domains import AtomDomain, Domain, VectorDomain, like, read_type
from reticent.framework.transformations.lookups import bin_finder, read_increasing
from reticent.framework.transformations.rows import Array, read_rows


def make_quantile_score_candidates(
    input_domain: Domain, input_metric: Metric, candidates: Iterable[Number], alpha: Number
) -> Transformation:
    """How far each candidate is from the `alpha` quantile. Lower is better.

    A value counts towards its nearest candidate, and NaN towards none. With alpha = p/q, a
    score is in units of 1/(2q) ranks. A row added moves the quantile's rank by alpha and a
    candidate's by 0 or 1, so their gap by at most max(alpha, 1 - alpha). A row replaced moves
    the candidate's rank alone, by at most 1, or is such an addition if the other is NaN.
    """
    rows = read_rows("quantile_score_candidates", input_domain, input_metric)
    points, rank = read_increasing(candidates, "candidates"), read_rank(alpha)
    nearest = bin_finder(rows, [(low + high) / 2 for low, high in pairwise(map(Fraction, points))])

    def scores(values: Array) -> Array:
        counts = np.bincount(nearest(values[~np.isnan(values)]), minlength=len(points))
        return np.ravel(rank_distances(counts[None, :], rank))

    unit = 2 * rank.denominator
    bound = rows.sized_bound(unit * max(rank, 1 - rank), unit)
    return rows.step(scores, bound, VectorDomain(AtomDomain(int), len(points)), linf_distance())


def make_cdf(TA: object = float) -> Callable[[Any], Any]:
    """Post-processing: from noisy counts to the share that is in or below each bin."""
    return lambda counts: like(counts, _cumulative_shares(counts))


def make_quantiles_from_counts(
    bin_edges: Iterable[Number],
    alphas: Iterable[Number],
    interpolation: str = "linear",
    TA: object = None,
    F: object = float,
) -> Callable[[Any], Any]:
    """Post-processing: from noisy counts of bins to quantiles, of the edges' type or of `TA`.

    Counts below the first edge and above the last, as `find_bin` gives them, are left out.
    """
    points = read_increasing(bin_edges, "bin_edges", least=2)
    ranks = np.array([float(read_rank(alpha)) for alpha in listed(alphas)])
    if not len(ranks):
        raise InvalidInputError("alphas must be a list of quantiles, such as [0.25, 0.5, 0.75].")
    if interpolation not in ("linear", "nearest"):
        raise InvalidInputError(f'interpolation is "linear" or "nearest", not {interpolation!r}.')
    whole = all(isinstance(p, int) for p in points) if TA is None else read_type(TA) is int
    edges = np.array(points, dtype=np.float64)

    def quantiles(counts: Any) -> Any:
        if abs(len(counts) - len(edges)) != 1:
            raise InvalidInputError(
                f"{len(edges)} edges need {len(edges) - 1} counts, or {len(edges) + 1} with the "
                f"two outer bins, not {len(counts)}.\nCount the bins that the edges make."
            )
        inner = counts[1:-1] if len(counts) > len(edges) else counts
        shares = np.append(0.0, _cumulative_shares(inner))
        # The first bin that holds something and reaches the rank.
        upper = np.maximum(np.searchsorted(shares, ranks), np.searchsorted(shares, 0, "right"))
        part = (ranks - shares[upper - 1]) / (shares[upper] - shares[upper - 1])
        part = part if interpolation == "linear" else np.rint(part)
        found = edges[upper - 1] * (1 - part) + edges[upper] * part
        return like(counts, [round(value) for value in found] if whole else found)

    return quantiles


def _cumulative_shares(counts: Any) -> Array:
    """Negative counts are taken as 0, and bins are taken as equal if nothing else is left."""
    sizes = np.nan_to_num(np.asarray(counts, dtype=np.float64)).clip(min=0)
    through = np.cumsum(sizes / sizes.max() if sizes.any() else np.ones(len(sizes)))
    shares: Array = through / through[-1:]
    return shares
