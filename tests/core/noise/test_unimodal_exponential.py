import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

from reticent.core.noise import unimodal_exponential as sampler
from reticent.core.noise.entropy import seeded
from reticent.core.noise.unimodal_exponential import unimodal_exponential


@dataclass
class Steps:
    """Equal rows, in which `sizes[i]` tickets have the penalty `heights[i]`."""

    heights: np.ndarray
    sizes: np.ndarray
    rows: int
    ceiling: int = 10**6

    @property
    def edges(self):
        return np.cumsum([7, *self.sizes])

    @property
    def span(self):
        return np.tile(self.edges[[0, -1]], (self.rows, 1))

    def below(self, limits):
        ends = np.array([np.flatnonzero(self.heights < x)[[0, -1]] + [0, 1] for x in limits])
        return tuple(np.tile(self.edges[end], (self.rows, 1)) for end in ends.T)

    def step(self, tickets):
        return np.searchsorted(self.edges, tickets, side="right") - 1

    def penalties(self, rows, tickets):
        return self.heights[self.step(tickets)]


def misfit(steps, drawn, scale):
    """Pearson's statistic. With at most 7 steps, the true law passes 60 with chance under 1e-10."""
    weights = steps.sizes * np.exp(-steps.heights / scale)
    expected = len(drawn) * weights / weights.sum()
    seen = np.bincount(steps.step(drawn), minlength=len(expected))
    return ((seen - expected) ** 2 / expected).sum()


SHAPES = {
    "near": ([9, 4, 0, 1, 5, 6, 14], [5, 3, 1, 2, 1, 7, 40]),
    "far and wide": ([170, 60, 0, 7, 111], [2**59, 3_000_000, 1, 5, 10**12]),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_tickets_follow_their_weights(shape):
    steps = Steps(*map(np.array, SHAPES[shape]), rows=10_000)
    with seeded(1):
        drawn = unimodal_exponential(steps, Fraction(4))
    assert misfit(steps, drawn, 4) < 60 < min(misfit(steps, drawn, s) for s in (3.2, 4.8))


@pytest.mark.parametrize("ceiling", [0, 7, 14])
def test_the_law_does_not_rest_on_the_ceiling(ceiling):
    steps = Steps(*map(np.array, SHAPES["near"]), rows=10_000, ceiling=ceiling)
    with seeded(3):
        drawn = unimodal_exponential(steps, Fraction(4))
    assert misfit(steps, drawn, 4) < 60 < min(misfit(steps, drawn, s) for s in (3.2, 4.8))


def test_tickets_with_one_penalty_are_equally_likely():
    steps = Steps(np.array([0, 6]), np.array([1, 6]), rows=10_000)
    with seeded(2):
        seen = np.bincount(unimodal_exponential(steps, Fraction(4)) - 7)
    weights = np.array([1] + [math.exp(-1.5)] * 6)
    assert seen == pytest.approx(10_000 * weights / weights.sum(), rel=0.12)


def test_big_integers_settle_a_coin_as_floats_do(monkeypatch):
    penalties, doublings = np.arange(2000) % 200 + 3, (np.arange(2000) % 200) // 3
    with seeded(3):
        quick = sampler._coins(penalties, Fraction(4), doublings)
    monkeypatch.setattr(sampler, "_MARGIN", 2.0)
    with seeded(3):
        assert (sampler._coins(penalties, Fraction(4), doublings) == quick).all()
    assert 50 < quick.sum() < 1000
