"""Choosing bounds privately, from a noisy histogram of sizes over powers of two.

The histogram is an ordinary noisy count, and all the rest is post-processing. It looks for
the cut-off with the least expected error: a higher one clips less, and needs more noise.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from reticent.accounting.loss import PrivacyLoss
from reticent.base.exact import Floats
from reticent.base.unit import Reach
from reticent.mechanisms.additive import noise_for
from reticent.mechanisms.tails import Draw

# The chance that noise alone makes some empty bin look full. It is tiny, since a rare huge
# cut-off would ruin the average error.
_FALSE_ALARM = 1e-9
# Above the bins that are surely full, each is taken to hold at most this part of the last.
_DECAY = 0.4
_FRACTIONS = 2 ** (np.arange(-3, 1) / 4)


@dataclass(frozen=True)
class Octaves:
    """Bin i > 0 holds the sizes above edges[i - 1], up to twice that. Bin 0 holds the least."""

    lowest: int
    highest: int

    @property
    def edges(self) -> Floats:
        return np.exp2(np.arange(self.lowest, self.highest, dtype=np.float64))


WHOLE = Octaves(-1, 63)
REAL = Octaves(-31, 93)


def noisy_histogram(
    counts: NDArray[np.int64], reach: Reach, share: PrivacyLoss
) -> tuple[Floats, Draw]:
    """A row is in one bin, so adding it moves one count by 1, and replacing it moves two."""
    one, two = Fraction(1), Fraction(2)
    noise = noise_for(reach.l1(one, two), reach.l2_squared(one, two), share)
    return noise.add_to(counts.ravel()).astype(np.float64).reshape(counts.shape), noise.draw


def cutoff(counts: Floats, draw: Draw, octaves: Octaves, error: float) -> tuple[Floats, Floats]:
    """For each row of noisy counts: the best cut-off, and how many sizes are surely there.

    `error` is the noise that a cut-off of 1 would add, over all groups together.
    """
    tops = 2 * octaves.edges
    counts = counts[:, 1:]
    sure = counts > draw.radius([1], _FALSE_ALARM / len(tops))
    # With no bin surely full, take the fullest four in a row, against a public prior that
    # favours sizes near 1. It falls faster than the squared error of a huge choice rises.
    runs = np.cumsum(counts, axis=1)
    runs[:, 4:] -= runs[:, :-4].copy()
    guess = np.argmax(runs - 1.5 * draw.scale * np.abs(np.log2(tops)), axis=1)
    anchor = np.where(sure.any(axis=1), len(tops) - 1 - np.argmax(sure[:, ::-1], axis=1), guess)
    believed = np.where(np.arange(len(tops)) <= anchor[:, None], np.maximum(counts, 0), 0)
    tail = np.zeros(len(counts))
    for i in range(int(anchor.min(initial=len(tops))), len(tops)):
        seen = np.maximum(counts[:, i] - draw.scale / 2, 0)
        tail = np.where(i <= anchor, believed[:, i], np.minimum(seen, _DECAY * tail))
        believed[:, i] = tail

    # Spread each bin over four sizes, and add up what each cut-off would clip from them.
    sizes = np.outer(tops, _FRACTIONS).ravel()
    mass = np.repeat(believed, len(_FRACTIONS), axis=1) / len(_FRACTIONS)
    above = np.cumsum(mass[:, :0:-1], axis=1)
    clipped = np.cumsum(above * np.diff(sizes)[::-1], axis=1)[:, ::-1]
    errors = np.hypot(np.pad(clipped, ((0, 0), (0, 1))), error * sizes)
    best = np.maximum(np.argmin(errors, axis=1), len(_FRACTIONS) * _bulk(believed, anchor))
    return sizes[best], np.where(sure, counts, 0).sum(axis=1)


def _bulk(believed: Floats, anchor: NDArray[np.int64]) -> NDArray[np.int64]:
    """The fullest bin. Below it, a cut-off would answer with little but the cut-off itself."""
    return np.where(believed.any(axis=1), np.argmax(believed, axis=1), anchor)
