"""The exponential mechanism over far more choices than could be listed.

The choices are numbered tickets whose penalties fall to 0 and then rise, so those below any
penalty are consecutive. The work depends on neither their number nor the scale.
"""

import math
from fractions import Fraction
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Ints
from reticent.core.noise.bernoulli import Bools, LazyUniform, estimate_exp, estimate_ratio
from reticent.core.noise.entropy import random_unsigned, uniform_below_each

_RINGS = 30
_ABOVE_LOG_4 = Fraction(13863, 10000)
_TRIES = 2
_MARGIN = 2.0**-20


class UnimodalChoices(Protocol):
    """Rows of tickets, numbered below 2^60. Each row has a ticket whose penalty is 0."""

    @property
    def span(self) -> NDArray[np.int64]:
        """For each row, its first ticket and the one after its last."""

    @property
    def ceiling(self) -> int:
        """No penalty is above it. This only saves work: the law is the same whatever it says."""

    def below(self, limits: list[int]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """By row and positive limit, where the tickets with a smaller penalty start and stop."""

    def penalties(self, rows: NDArray[np.int64], tickets: NDArray[np.int64]) -> Ints:
        """The penalty of each ticket in its row."""


def unimodal_exponential(choices: UnimodalChoices, scale: Fraction) -> NDArray[np.int64]:
    """For each row, a ticket drawn with probability proportional to exp(-penalty / scale).

    Ring j is a run of tickets on either side of the floor whose weights are at most 4^-j. A run
    of m tickets is padded with blanks to k·4^j places, and is picked in proportion to k. Then one
    of its places is picked, so each ticket is proposed in proportion to 4^-j. It is kept with
    4^j times its weight, and the first to be kept has the stated law.
    """
    top, bottom = (scale * _ABOVE_LOG_4).as_integer_ratio()
    rings = min(_RINGS, max(choices.ceiling, 0) * bottom // top + 1)
    starts, stops = choices.below([-(-j * top // bottom) for j in range(1, rings + 1)])
    # From the far left, through the middle, to the far right: how often a run's bound is halved.
    halvings = 2 * np.abs(np.arange(-rings, rings + 1))
    span = choices.span
    edges = np.hstack([span[:, :1], starts[:, ::-1], stops, span[:, 1:]])
    lots = -(-np.diff(edges) >> halvings)
    through = lots.cumsum(axis=1)
    chosen = np.full(len(span), -1, dtype=np.int64)
    while (waiting := np.flatnonzero(chosen < 0)).size:
        rows = waiting.repeat(_TRIES)
        runs = (through[rows] <= uniform_below_each(through[rows, -1])[:, None]).sum(axis=1)
        tickets = edges[rows, runs] + uniform_below_each(lots[rows, runs] << halvings[runs])
        real = tickets < edges[rows, runs + 1]
        rows, runs, tickets = rows[real], runs[real], tickets[real]
        kept = _coins(choices.penalties(rows, tickets), scale, halvings[runs])
        settled, first = np.unique(rows[kept], return_index=True)
        chosen[settled] = tickets[kept][first]
    return chosen


def _coins(penalties: Ints, scale: Fraction, doublings: NDArray[np.int64]) -> Bools:
    """Coins that are true with probability p = 2^doublings · exp(-penalty / scale), at most 1.

    Unless p is below exp(-31), both terms of its logarithm are under 73, so floats have their
    difference to within 2^-40, and `estimate_exp` has p to within 2^-22. A uniform U that is not
    clear of that by `_MARGIN` is finished in big integers, as U / 2^doublings < exp(-x).
    """
    exponents = estimate_ratio(penalties, scale) - doublings * math.log(2)
    prefixes = random_unsigned(32, len(penalties))
    lead = estimate_exp(np.maximum(exponents, 0)) - prefixes / 2.0**32
    heads = lead > 0
    for at in np.flatnonzero(np.abs(lead) <= _MARGIN).tolist():
        shrunk = LazyUniform(int(prefixes[at]), 32 + int(doublings[at]))
        heads[at] = shrunk.is_below_exp(int(penalties[at]) / scale)
    return heads
