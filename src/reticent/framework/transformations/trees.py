"""Trees of counts, from which any range is the sum of a few nodes.

A tree is a vector: the root, then each layer in turn. It is complete, but for the leaves past
the last count, which are 0 and are left out.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import magnitude, positive_int, sqrt_up
from reticent.framework.core import Transformation, misfit
from reticent.framework.distances import L1, L2, Metric
from reticent.framework.domains import INT_RANGE, AtomDomain, Domain, VectorDomain, like, read_type
from reticent.framework.transformations.rows import Array

_INTEGERS = VectorDomain(AtomDomain(int))
_WIDEST = 1024


def make_b_ary_tree(
    input_domain: Domain, input_metric: Metric, leaf_count: int, branching_factor: int
) -> Transformation:
    """A tree of sums over the first `leaf_count` counts, which are padded with 0 if fewer.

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
    """Post-processing: from a noisy tree to the leaves that fit it best, by least squares.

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
