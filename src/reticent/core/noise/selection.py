"""Private selection: one column from each row of penalties, the lower the likelier.

A column's weight is exp(-gap / scale), where its gap is its penalty less the row's minimum.
"""

from collections.abc import Callable
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Ints
from reticent.core.noise.bernoulli import bernoulli_exp
from reticent.core.noise.entropy import BLOCK, positive, uniform_below, uniform_below_each


def permute_and_flip(penalties: Ints, scale: Fraction) -> NDArray[np.int64]:
    """For each row, the first column in a random order whose coin is true.

    A coin is true with its column's weight, so that of a least penalty always is. The order is
    independent of the coins, so the first true coin is uniform among the true ones. Here every
    coin is flipped and one of the true ones is picked, which needs no permutation.
    """
    return _select(_pick_among_heads, penalties, scale)


def exponential_mechanism(penalties: Ints, scale: Fraction) -> NDArray[np.int64]:
    """For each row, a column drawn with probability proportional to its weight.

    Uniform columns are proposed, with replacement, and each is kept with its weight. The first
    to be kept has the stated law. One weight is 1, so a round of as many tries as there are
    columns settles a row with probability above 1 - 1/e.
    """
    return _select(_pick_first_kept, penalties, scale)


def _select(
    pick: Callable[[Ints, Fraction], Ints], penalties: Ints, scale: Fraction
) -> NDArray[np.int64]:
    scale = positive(scale, "scale")
    if penalties.ndim != 2 or not penalties.shape[1] or penalties.dtype.kind not in "iuO":
        raise InvalidInputError("penalties must be a 2-D array of integers, with a column or more.")
    rows, columns = penalties.shape
    choices = np.empty(rows, dtype=np.int64)
    stride = max(1, BLOCK // columns)
    for start in range(0, rows, stride):
        choices[start : start + stride] = pick(_gaps(penalties[start : start + stride]), scale)
    return choices


def _gaps(penalties: Ints) -> Ints:
    least = penalties.min(axis=1, keepdims=True)
    # A gap between 64-bit integers is below 2^64, so subtraction modulo 2^64 gives it exactly.
    dtype = object if penalties.dtype == object else np.uint64
    gaps: Ints = penalties.astype(dtype) - least.astype(dtype)
    return gaps


def _pick_among_heads(gaps: Ints, scale: Fraction) -> Ints:
    heads = bernoulli_exp(gaps, scale)
    counts = heads.sum(axis=1, dtype=np.int64)
    ranks = counts.cumsum() - counts + uniform_below_each(counts)
    choices: Ints = np.flatnonzero(heads)[ranks] % gaps.shape[1]
    return choices


def _pick_first_kept(gaps: Ints, scale: Fraction) -> Ints:
    rows, columns = gaps.shape
    choices = np.empty(rows, dtype=np.int64)
    waiting = np.arange(rows)
    while waiting.size:
        proposed = uniform_below(columns, waiting.size * columns).reshape(-1, columns)
        kept = bernoulli_exp(gaps.take(proposed + columns * waiting[:, None]), scale)
        settled = kept.any(axis=1)
        choices[waiting[settled]] = proposed[settled, kept.argmax(axis=1)[settled]]
        waiting = waiting[~settled]
    return choices
