"""Fitting a graphical model to noisy marginals: with the mbi package, or as a quick sketch."""

import warnings
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from reticent.core.contingency import Clique
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats
from reticent.models.network import Network, model_cells, network_of
from reticent.models.survey import Survey, Target

_SWEEPS, _STEPS, _FIRST_STEP = 5, 50, 8.0
_MOST_RUNS, _MOST_WORK = 40, 2**21
"""A model gets fewer runs of `_STEPS` where its cells times the runs would pass this work."""


def require_mbi() -> None:
    if find_spec("mbi") is None:
        raise InvalidInputError(
            'A synthetic table needs the "synth" extra.\n'
            'In a clone of Reticent, run: pip install ".[synth]"'
        )


def fit(survey: Survey) -> Network:
    """The model whose marginals are nearest the noisy ones, by weighted squares.

    It stops early on purpose. Small cells move last, and would move to fit their noise.
    """
    require_mbi()
    import jax

    sizes, targets, total, order = survey.sizes, survey.targets, survey.total, survey.order
    cliques, start = tuple(sorted(targets)), sketch(survey, _SWEEPS).potentials
    heaviest = max(target.precision.max() for target in targets.values())
    data = [(targets[c].counts / max(total, 1), targets[c].precision / heaviest) for c in cliques]
    # Precision is raised for this thread alone, so the user's own JAX code is left as it was.
    with jax.enable_x64(True):
        descend, logs = _compiled(sizes, cliques, order), [start[c] for c in cliques]
        for _ in range(min(1 + _MOST_WORK // model_cells(sizes, cliques, order), _MOST_RUNS)):
            logs = descend(logs, data)
    return network_of(sizes, dict(zip(cliques, map(np.asarray, logs), strict=True)), order)


@lru_cache(maxsize=8)
def _compiled(sizes: tuple[int, ...], cliques: tuple[Clique, ...], order: tuple[int, ...]) -> Any:
    """One run of mirror descent as one program. Left alone, mbi compiles hundreds of small ones."""
    import jax

    with warnings.catch_warnings(action="ignore"):
        import mbi

    domain = mbi.Domain(tuple(range(len(sizes))), sizes)
    tree, _ = mbi.junction_tree.make_junction_tree(domain, cliques, list(order))
    oracle = partial(mbi.marginal_oracles.message_passing_hugin, jtree=tree)

    def descend(logs: Sequence[Any], data: Any) -> list[Any]:
        factors = {c: mbi.Factor(domain.project(c), x) for c, x in zip(cliques, logs, strict=True)}
        model = mbi.estimation.MirrorDescent(marginal_oracle=oracle).estimate(
            domain,
            mbi.MarginalLossFn(cliques, _squares, data, lipschitz=2 / _FIRST_STEP),
            known_total=1.0,
            iters=_STEPS,
            warm_start=mbi.CliqueVector(domain, cliques, factors),
        )
        return [model.potentials[clique].values for clique in cliques]

    return jax.jit(descend)


def _squares(marginals: Any, data: Sequence[tuple[Any, Any]]) -> Any:
    pairs = zip(marginals.cliques, data, strict=True)
    return sum((weight * (marginals[c].values - x) ** 2).sum() for c, (x, weight) in pairs) / 2


# A quick, rough model, which steers the choice of marginals and starts the real fit.
# JAX takes seconds to compile each new set of marginals, so mbi cannot run after every choice.

_DOUBT = 0.5
"""The inverse of the variance that a cell's interaction, a logarithm, has before it is measured."""
_NEWTON_STEPS = 3


def sketch(survey: Survey, sweeps: int, start: Network | None = None) -> Network:
    """Scale the model towards each target in turn, single columns last."""
    targets = survey.targets
    cliques = sorted(targets, key=len, reverse=True)
    potentials = {clique: _at_first(targets[clique], survey.total) for clique in cliques}
    potentials |= start.potentials if start else {}
    model = network_of(survey.sizes, potentials, survey.order)
    for clique in cliques * sweeps:
        step = _step(targets[clique], model.marginal(clique) * survey.total, potentials[clique])
        potentials = {**potentials, clique: potentials[clique] + step}
        model = network_of(survey.sizes, potentials, survey.order)
    return model


def _at_first(target: Target, total: float) -> Floats:
    """The columns are independent. A null that was not counted holds the rest of the rows."""
    if target.counts.ndim > 1:
        return np.zeros(target.counts.shape)
    counts = np.where(target.precision > 0, target.counts, total - target.counts.sum())
    logs: Floats = np.log(np.maximum(counts, 0) + 0.1 / np.sqrt(target.precision.max()))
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
