"""Fitting a graphical model with the mbi package. It is given noisy values alone."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from reticent.base.errors import InvalidInputError
from reticent.synthesis.network import Network, network_of
from reticent.synthesis.sketching import sketch
from reticent.synthesis.survey import Targets

_SWEEPS, _STEPS = 10, 500


def require_mbi() -> None:
    if find_spec("mbi") is None:
        raise InvalidInputError(
            'A synthetic table needs the "synth" extra.\n'
            'In a clone of Reticent, run: pip install ".[synth]"'
        )


def fit(sizes: Sequence[int], targets: Targets, total: float) -> Network:
    """The model of `total` rows whose marginals are nearest the targets, by weighted squares."""
    require_mbi()
    import jax

    start, total = sketch(sizes, targets, total, _SWEEPS).potentials, max(total, 1)

    # Precision is raised for this thread alone, so the user's own JAX code is left as it was.
    with jax.enable_x64(True):
        with warnings.catch_warnings(action="ignore"):
            import mbi

        domain = mbi.Domain(tuple(range(len(sizes))), tuple(sizes))
        cliques = sorted(targets)
        data = [(targets[c].counts / total, targets[c].precision) for c in cliques]
        heaviest = max(precision.max() for _, precision in data)
        loss = mbi.MarginalLossFn(cliques, _squares, [(x, p / heaviest) for x, p in data])
        factors = {c: mbi.Factor(domain.project(c), jax.numpy.asarray(start[c])) for c in cliques}
        model = mbi.estimation.MirrorDescent().estimate(
            domain, loss, 1.0, iters=_STEPS, warm_start=mbi.CliqueVector(domain, cliques, factors)
        )
        return network_of(sizes, {c: np.asarray(model.potentials[c].values) for c in cliques})


def _squares(marginals: Any, data: Sequence[tuple[Any, Any]]) -> Any:
    pairs = zip(marginals.cliques, data, strict=True)
    return sum((weight * (marginals[c].values - x) ** 2).sum() for c, (x, weight) in pairs) / 2
