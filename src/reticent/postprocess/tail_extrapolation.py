"""How a histogram over powers of two may go on where noise hides it. This is post-processing."""

import math

import numpy as np

from reticent.core.exact import Floats
from reticent.core.meter import Draw, Family

_OCTAVES = 13
# In bits: how far a count falls in one octave, and how much further in each next one.
# A Pareto tail has no bend, and a lognormal one has a constant bend.
_SLOPES, _BENDS = np.geomspace(0.7, 20, 12), (0, 0.1, 0.3, 1)
# Data often has a cap. This is the prior chance that a tail ends after so many octaves.
_ENDS = {**dict.fromkeys((0, 1, 2, 3, 4, 6), 0.05), _OCTAVES: 0.7}
# No data follows a shape exactly: a count may be off by about this part of itself.
_MISFIT = 0.15
_DEGREES_OF_FREEDOM = 6
_LEAST_WEIGHT, _LEAST_COUNT = 0.003, 0.3


def extrapolations(counts: Floats, last: int, draw: Draw) -> tuple[Floats, Floats]:
    """Rows of likely counts for the bins after `last`, and a posterior weight for each row."""
    slope, bend, end = (x.reshape(-1, 1) for x in np.meshgrid(_SLOPES, _BENDS, list(_ENDS)))
    step, start = np.arange(-1, _OCTAVES + 1), max(counts[last], 1)
    expected = start * np.exp2(-slope * step - bend * step * (step - 1) / 2) * (step <= end)
    seen = np.pad(counts, (1, _OCTAVES))[last : last + len(step)]

    # A count strays by its own noise, by sampling, by misfit, and by the noise in the start.
    noise = draw.scale * (math.sqrt(2) if draw.family is Family.LAPLACE else 1)
    relative = math.hypot(_MISFIT, noise / max(start, noise))
    variance = max(noise**2, 0.1) + expected + (relative * expected) ** 2
    # Student's law, so that one odd bin does not decide.
    surprise = np.log1p((seen - expected) ** 2 / variance / _DEGREES_OF_FREEDOM)
    fits = -((_DEGREES_OF_FREEDOM + 1) * surprise + np.log(variance)) / 2
    # The bin before tells of the slope only if the counts were already falling there.
    fit = fits[:, 0 if seen[0] >= 1.3 * seen[1] else 1 :].sum(axis=1)

    weights = np.exp(fit - fit.max()) * [_ENDS[octaves] for octaves in end.ravel().tolist()]
    likely = weights > _LEAST_WEIGHT * weights.max()
    tails = expected[likely, 2:]
    return np.where(tails < _LEAST_COUNT, 0, tails), weights[likely]
