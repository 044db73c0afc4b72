"""Fitting a graphical model with the mbi package. It is given noisy values alone."""

import warnings
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from reticent.base.errors import InvalidInputError
from reticent.mechanisms.marginals import Clique
from reticent.synthesis.network import Network, network_of
from reticent.synthesis.sketching import sketch
from reticent.synthesis.structure import model_cells
from reticent.synthesis.survey import Survey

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
