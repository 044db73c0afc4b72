"""Choosing bounds from a noisy histogram of sizes over powers of two.

Bin i > 0 holds the sizes above edges[i - 1], up to twice that, and bin 0 the least. This looks
for the cut-off with the least expected error: a higher one clips less, and needs more noise.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.meter import Draw, Family
from reticent.postprocess import tails
from reticent.postprocess.tail_extrapolation import extrapolations

# The chance that noise alone makes some empty bin look full. It is tiny, since a rare huge
# cut-off would ruin the average error.
_FALSE_ALARM = 1e-9
# Above the bins that are surely full, each is taken to hold at most this part of the last.
_DECAY = 0.4
# Each bin is spread over four sizes.
_FRACTIONS = 2 ** (np.arange(-3, 1) / 4)


def bounds(noisy: Floats, draw: Draw, edges: Floats, error: float) -> tuple[Floats, Floats]:
    """For each row of counts on both sides of 0. A side with no sure value gets 0."""
    low, below = cutoff(noisy[:, len(edges) :: -1], draw, edges, error)
    high, above = cutoff(noisy[:, len(edges) :], draw, edges, error)
    return 0 - np.where(below > 0, low, 0), np.where((above > 0) | (below == 0), high, 0)


def cutoff(counts: Floats, draw: Draw, edges: Floats, error: float) -> tuple[Floats, Floats]:
    """For each row of noisy counts: the best cut-off, and how many sizes are surely there.

    `error` is the noise that a cut-off of 1 would add, over all groups together.
    """
    tops = 2 * edges
    counts = counts[:, 1:]
    sure, anchor = _anchors(counts, draw, tops)
    believed = np.where(np.arange(len(tops)) <= anchor[:, None], np.maximum(counts, 0), 0)
    tail = np.zeros(len(counts))
    for i in range(int(anchor.min(initial=len(tops))), len(tops)):
        seen = np.maximum(counts[:, i] - draw.scale / 2, 0)
        tail = np.where(i <= anchor, believed[:, i], np.minimum(seen, _DECAY * tail))
        believed[:, i] = tail

    sizes = np.outer(tops, _FRACTIONS).ravel()
    mass = np.repeat(believed, len(_FRACTIONS), axis=1) / len(_FRACTIONS)
    errors = _errors(mass, sizes, error)
    best = np.maximum(np.argmin(errors, axis=1), len(_FRACTIONS) * _bulk(believed, anchor))
    return sizes[best], np.where(sure, counts, 0).sum(axis=1)


def norm_cutoff(counts: Floats, draw: Draw, edges: Floats, error: float) -> float:
    """The best cut-off for one row of noisy counts of people.

    With few groups it lies among the largest few people, whom the noise hides. So the bins
    that show are continued by many possible tails, and the cut-off is the one whose error is
    on average the least multiple of each tail's best. An average of the errors themselves
    would heed only the heaviest tail.
    """
    if draw.family is Family.NONE:
        return float(cutoff(counts[None], draw, edges, error)[0][0])
    tops, counts = 2 * edges, counts[1:]
    last = _last_visible(counts, draw, tops)
    shapes, weights = extrapolations(counts, last, draw)
    shown = np.maximum(counts[: last + 1], 0)
    first = int(_bulk(shown[None], np.array([last]))[0])
    believed = np.hstack([np.tile(shown[first:], (len(shapes), 1)), shapes])[:, : len(tops) - first]
    sizes = np.outer(tops[first:][: believed.shape[1]], _FRACTIONS).ravel()
    errors = _errors(_sloping(believed), sizes, error)
    return float(sizes[np.argmin(weights @ (errors / errors.min(axis=1, keepdims=True)))])


def _anchors(
    counts: Floats, draw: Draw, tops: Floats
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Which bins are surely full, and the highest of them in each row."""
    sure = counts > tails.radius(draw, [1], _FALSE_ALARM / len(tops))
    # With no bin surely full, take the fullest four in a row, against a public prior that
    # favours sizes near 1. It falls faster than the squared error of a huge choice rises.
    runs = np.cumsum(counts, axis=1)
    runs[:, 4:] -= runs[:, :-4].copy()
    guess = np.argmax(runs - 1.5 * draw.scale * np.abs(np.log2(tops)), axis=1)
    highest = len(tops) - 1 - np.argmax(sure[:, ::-1], axis=1)
    return sure, np.where(sure.any(axis=1), highest, guess)


def _last_visible(counts: Floats, draw: Draw, tops: Floats) -> int:
    """Climb from the anchor to each higher bin that noise is unlikely to have filled."""
    sure, anchor = _anchors(counts[None], draw, tops)
    last = int(anchor[0])
    if not sure.any():
        first = max(last - 3, 0)
        last = first + int(np.argmax(counts[first : last + 1]))
    while True:
        higher = zip(counts[last + 1 :], _hurdles(draw), strict=False)
        leaps = [leap for leap, (count, hurdle) in enumerate(higher, start=1) if count > hurdle]
        if not leaps:
            return last
        last += leaps[-1]


@lru_cache
def _hurdles(draw: Draw) -> tuple[float, ...]:
    """For each octave further up, a mistake has 4 times the squared error and 1/8 the chance."""
    return tuple(tails.radius(draw, [1], 0.01 / 8**octave) for octave in range(12))


def _sloping(counts: Floats) -> Floats:
    """Spread each bin so that it goes on falling as it fell from the bin before."""
    before = np.pad(counts[:, :-1], ((0, 0), (1, 0)))
    fall = np.divide(counts, before, out=np.ones_like(counts), where=(before > counts))
    parts = fall[:, :, None] ** (np.arange(len(_FRACTIONS)) / len(_FRACTIONS))
    mass: Floats = parts * (counts / parts.sum(axis=2))[:, :, None]
    return mass.reshape(len(counts), -1)


def _errors(mass: Floats, sizes: Floats, error: float) -> Floats:
    """With each size as the cut-off: what is clipped from those above it, and the noise."""
    above = np.cumsum(mass[:, :0:-1], axis=1)
    clipped = np.cumsum(above * np.diff(sizes)[::-1], axis=1)[:, ::-1]
    return np.hypot(np.pad(clipped, ((0, 0), (0, 1))), error * sizes)


def _bulk(believed: Floats, anchor: NDArray[np.int64]) -> NDArray[np.int64]:
    """The fullest bin. Below it, a cut-off would answer with little but the cut-off itself."""
    return np.where(believed.any(axis=1), np.argmax(believed, axis=1), anchor)
