"""Counts of rows, and what is made of counts: quantiles and trees.

A tree is a vector of counts from which any range is the sum of a few nodes: the root, then each
layer in turn. It is complete, but for the leaves past the last count, which are 0 and are left out.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import pairwise
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed, magnitude, positive_int, sqrt_up
from reticent.core.mechanisms.quantiles import signed_distances
from reticent.core.plan.statistics import read_rank
from reticent.framework.core import Transformation, misfit
from reticent.framework.distances import ABSOLUTE, L01INF, L1, L2, Metric, linf_distance
from reticent.framework.domains import (
    INT_RANGE,
    AtomDomain,
    Domain,
    MapDomain,
    VectorDomain,
    like,
    read_type,
)
from reticent.framework.transformations.cleaning import bin_finder, category_finder, read_increasing
from reticent.framework.transformations.rows import KEYS, NUMBERS, Array, read_rows

_INTEGERS = VectorDomain(AtomDomain(int))
_WIDEST = 1024


def make_count(input_domain: Domain, input_metric: Metric, TO: object = int) -> Transformation:
    """A transformation from rows to their number, as the type `TO`.

    A row added or removed moves it by 1, and a row replaced not at all.
    """
    rows, count = read_rows("count", input_domain, input_metric), _read_count(TO)
    return rows.step(lambda values: count.T(len(values)), rows.bound(1, 0), count, ABSOLUTE)


def make_count_distinct(
    input_domain: Domain, input_metric: Metric, TO: object = int
) -> Transformation:
    """A transformation from rows to the number of different values, as the type `TO`.

    All NaNs are one value, and so are 0.0 and -0.0.

    A removal takes away at most one value and an addition brings at most one, so a row
    replaced moves the number by at most 1 too.
    """
    rows, count = read_rows("count_distinct", input_domain, input_metric), _read_count(TO)
    rows.atom(optional=True)

    def distinct(values: Array) -> Any:
        if values.dtype != object:
            return count.T(len(np.unique(values)))
        # Only NaN differs from itself, and a set finds one object by its identity.
        return count.T(len({value if value == value else np.nan for value in values}))

    return rows.step(distinct, rows.bound(1, 1), count, ABSOLUTE)


def make_count_by(input_domain: Domain, input_metric: Metric, TV: object = int) -> Transformation:
    """A transformation from rows to a dict of how many have each value, sorted by key.

    The counts are of the type `TV`. The keys are private, so follow it with a threshold such as
    `then_laplace_threshold`.

    A row added or removed moves one count by 1, and a row replaced moves two.
    """
    rows, count = read_rows("count_by", input_domain, input_metric), _read_count(TV)
    domain = MapDomain(rows.atom(*KEYS), count)
    total, largest = rows.bound(1, 2), rows.bound(1, 1)

    def counts(values: Array) -> dict[Any, Any]:
        if values.dtype == object:
            return {key: count.T(size) for key, size in sorted(Counter(values).items())}
        keys, sizes = np.unique(values, return_counts=True)
        return dict(zip(keys.tolist(), map(count.T, sizes), strict=True))

    return rows.step(counts, lambda d: (total(d), total(d), largest(d)), domain, L01INF)


def make_count_by_categories(
    input_domain: Domain,
    input_metric: Metric,
    categories: Iterable[Any],
    null_category: bool = True,
    MO: object = L1,
    TOA: object = int,
) -> Transformation:
    """A transformation from rows to a vector of how many are in each of `categories`.

    With `null_category`, a last count has the rows that are in none. `MO` is the output metric,
    `l1_distance()` or `l2_distance()`, and `TOA` is the type of the counts.

    A row added or removed moves one count by 1. A row replaced moves two, by 2 in L1 and
    by √2 in L2. The triangle inequality adds up the rows.
    """
    rows = read_rows("count_by_categories", input_domain, input_metric)
    locate, known = category_finder(rows, categories)
    metric, length = _read_norm(MO), known + bool(null_category)

    def counts(values: Array) -> Array:
        return np.bincount(locate(values), minlength=length)[:length]

    bound = rows.bound(1, Fraction(2) if metric == L1 else sqrt_up(2))
    return rows.step(counts, bound, VectorDomain(_read_count(TOA), length), metric)


def _read_count(T: object) -> AtomDomain:
    if read_type(T) not in NUMBERS:
        raise InvalidInputError(f"A count is an int or a float, not a {T!r}.")
    return AtomDomain(read_type(T))


def _read_norm(given: object) -> Metric:
    for metric, spelling in ((L1, "L1Distance"), (L2, "L2Distance")):
        if given == metric or (isinstance(given, str) and given.startswith(spelling)):
            return metric
    raise InvalidInputError(f"MO must be dp.l1_distance() or dp.l2_distance(), not {given!r}.")


def make_quantile_score_candidates(
    input_domain: Domain, input_metric: Metric, candidates: Iterable[Number], alpha: Number
) -> Transformation:
    """A transformation that scores how far each of `candidates` is from the `alpha` quantile.

    Lower is better, so follow it with `then_noisy_max(..., negate=True)`.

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
        return np.ravel(signed_distances(counts[None, :], rank)).clip(min=0)

    unit = 2 * rank.denominator
    bound = rows.sized_bound(unit * max(rank, 1 - rank), unit)
    return rows.step(scores, bound, VectorDomain(AtomDomain(int), len(points)), linf_distance())


def make_cdf(TA: object = float) -> Callable[[Any], Any]:
    """A function from noisy counts of bins to the share that is in or below each bin.

    Put it after a measurement with `>>`. `TA` is not used.
    """
    return lambda counts: like(counts, _cumulative_shares(counts))


def make_quantiles_from_counts(
    bin_edges: Iterable[Number],
    alphas: Iterable[Number],
    interpolation: str = "linear",
    TA: object = None,
    F: object = float,
) -> Callable[[Any], Any]:
    """A function from noisy counts of bins to the quantiles `alphas`.

    Put it after a measurement with `>>`. `bin_edges` are the edges that the counts were made with.
    Within a bin, `interpolation` is "linear", or "nearest" for one of its edges. The quantiles are
    of the edges' type, or of `TA`. `F` is not used.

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


def make_b_ary_tree(
    input_domain: Domain, input_metric: Metric, leaf_count: int, branching_factor: int
) -> Transformation:
    """A transformation from counts to a tree of their sums, for ranges with less noise.

    The leaves are the first `leaf_count` counts, padded with 0 if there are fewer. Each node is the
    sum of `branching_factor` children.

    Each layer holds each count once, so it moves by at most the L1 distance. A node over k
    counts moves by at most √k times their L2 distance, by Cauchy-Schwarz. Saturating a node
    at 64 bits never moves two apart.
    """
    if not _INTEGERS._holds(input_domain) or input_metric not in (L1, L2):
        needs = f"a vector of integers under {L1} or {L2}"
        fix = "Put dp.t.then_count_by_categories before it."
        raise misfit("b_ary_tree", input_domain, input_metric, needs, fix)
    leaves, branching = positive_int(leaf_count, "leaf_count"), _read_branching(branching_factor)
    widths = _widths(leaves, branching)
    size = sum(widths[:-1]) + leaves

    def tree(given: Any) -> Any:
        counts = np.asarray(given[:leaves], dtype=np.int64)
        small = magnitude(counts) * leaves <= INT_RANGE[1]
        layers = [np.zeros(widths[-1], dtype=np.int64 if small else object)]
        layers[0][: len(counts)] = counts
        for _ in widths[1:]:
            layers.append(layers[-1].reshape(-1, branching).sum(axis=1))
        return like(given, np.concatenate(layers[::-1])[:size].clip(*INT_RANGE).astype(np.int64))

    spans = [min(width, leaves) for width in widths]
    growth = len(widths) if input_metric == L1 else sqrt_up(sum(spans))
    nodes = VectorDomain(AtomDomain(int), size)
    return Transformation(
        input_domain, input_metric, tree, lambda d: d * growth, nodes, input_metric
    )


def make_consistent_b_ary_tree(
    branching_factor: int, TIA: object = int, TOA: object = float
) -> Callable[[Any], Any]:
    """A function from a noisy tree to the leaves that fit it best, by least squares.

    Put it after a measurement with `>>`. `branching_factor` is that of the tree, and `TOA` is the
    type of the leaves. `TIA` is not used.

    Going up, each node is averaged with the sum of its children, by inverse variance. Going
    down, children share what they lack of their parent in proportion to their variance.
    """
    branching, whole = _read_branching(branching_factor), read_type(TOA) is int

    def children(layer: Array) -> Array:
        return np.asarray(layer.reshape(-1, branching).sum(axis=1))

    def consistent(tree: Any) -> Any:
        layers: list[Array] = []
        rest = np.asarray(tree, dtype=np.float64)
        while len(rest) > (width := branching ** len(layers)):
            layers.append(rest[:width])
            rest = rest[width:]
        padding = (0, width - len(rest))
        estimates, variances = [np.pad(rest, padding)], [np.pad(np.ones(len(rest)), padding)]
        for own in reversed(layers):
            spread = children(variances[-1])
            estimates.append((own * spread + children(estimates[-1])) / (spread + 1))
            variances.append(spread / (spread + 1))
        fitted = estimates[-1]
        for estimate, variance in zip(estimates[-2::-1], variances[-2::-1], strict=True):
            spread = children(variance)
            lack = (fitted - children(estimate)) / np.where(spread > 0, spread, 1)
            fitted = estimate + variance * lack.repeat(branching)
        leaves = fitted[: len(rest)]
        return like(tree, [round(leaf) for leaf in leaves] if whole else leaves)

    return consistent


def choose_branching_factor(size_guess: int) -> int:
    """The branching factor with the least noise in a range of about `size_guess` leaves.

    With h layers below the root, a range takes about (b - 1)·h nodes, less about 2(b + 1)/3
    at the top. Each has a variance in proportion to h².
    """
    leaves = max(2, positive_int(size_guess, "size_guess"))

    def variance(branching: int) -> int:
        height = len(_widths(leaves, branching)) - 1
        return (3 * (branching - 1) * height - 2 * (branching + 1)) * height**2

    return min(range(2, min(leaves, _WIDEST) + 1), key=variance)


def _widths(leaves: int, branching: int) -> list[int]:
    widths = [1]
    while widths[-1] < leaves:
        widths.append(widths[-1] * branching)
    return widths


def _read_branching(given: object) -> int:
    branching = positive_int(given, "branching_factor")
    if branching == 1:
        raise InvalidInputError(
            "branching_factor must be at least 2.\nPick one with dp.t.choose_branching_factor."
        )
    return branching
