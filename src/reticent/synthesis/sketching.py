"""A quick, rough model, which steers the choice of marginals and starts the real fit.

JAX takes seconds to compile each new set of marginals, so mbi cannot run after every choice.
"""

import numpy as np

from reticent.base.exact import Floats
from reticent.synthesis.network import Network, network_of
from reticent.synthesis.survey import Survey, Target

_DOUBT = 0.5
"""The inverse of the variance that a cell's interaction, a logarithm, has before it is measured."""
_NEWTON_STEPS = 3


def sketch(survey: Survey, sweeps: int, start: Network | None = None) -> Network:
    """Scale the model towards each target in turn, single columns last."""
    targets = survey.targets
    cliques = sorted(targets, key=len, reverse=True)
    potentials = {clique: _at_first(targets[clique]) for clique in cliques}
    potentials |= start.potentials if start else {}
    model = network_of(survey.sizes, potentials, survey.order)
    for clique in cliques * sweeps:
        step = _step(targets[clique], model.marginal(clique) * survey.total, potentials[clique])
        potentials = {**potentials, clique: potentials[clique] + step}
        model = network_of(survey.sizes, potentials, survey.order)
    return model


def _at_first(target: Target) -> Floats:
    """The columns are independent."""
    if target.counts.ndim > 1:
        return np.zeros(target.counts.shape)
    logs: Floats = np.log(np.maximum(target.counts, 0) + 0.1 / np.sqrt(target.precision.max()))
    return logs


def _step(target: Target, counts: Floats, logs: Floats) -> Floats:
    """How to scale each cell, as a logarithm. One that the noise drowns keeps no interaction."""
    std = 1 / np.sqrt(np.maximum(target.precision, 1e-200))
    if counts.ndim == 1:
        return np.asarray(np.log((np.maximum(target.counts, 0) + std) / (counts + std)))
    seen = np.maximum(np.maximum(counts, target.counts - 2 * std), std / 1000)
    pull = _DOUBT * std**2 / seen
    step = np.zeros(counts.shape)
    for _ in range(_NEWTON_STEPS):
        scaled = counts * np.exp(step)
        ahead = (target.counts - scaled - pull * (logs + step)) / (scaled + pull)
        step += np.minimum(ahead, np.log1p(np.abs(ahead)))
    return step
