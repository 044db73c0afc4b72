import math

import numpy as np
import pytest

from reticent.core.mechanisms.bounds import REAL_EDGES
from reticent.core.meter import Draw, Family
from reticent.postprocess.cutoffs import cutoff, norm_cutoff

# A tenth of epsilon = 1 chooses, and the rest measures.
DRAW, ERROR = Draw(Family.LAPLACE, 10.0), math.sqrt(2) / 0.9


def histogram(norms):
    return np.bincount(np.searchsorted(REAL_EDGES, norms), minlength=len(REAL_EDGES) + 1)


def noisy(norms, rng, times):
    return histogram(norms) + rng.laplace(0, DRAW.scale, (times, len(REAL_EDGES) + 1)).round()


def chosen(rows):
    return np.array([norm_cutoff(row, DRAW, REAL_EDGES, ERROR) for row in rows])


def error_of(cutoffs, norms):
    clipped = np.maximum(norms - np.reshape(cutoffs, (-1, 1)), 0).sum(axis=1)
    return math.sqrt(np.mean(clipped**2 + (ERROR * cutoffs) ** 2))


@pytest.mark.parametrize(
    ("people", "most"),
    [
        (lambda rng: rng.lognormal(3, 1.5, 5000), 0.8),
        (lambda rng: 20 * (1 + rng.pareto(1.5, 5000)), 0.8),
        (lambda rng: rng.lognormal(1, 0.5, 5000) * np.repeat([1, 60], [4700, 300]), 0.5),
        (lambda rng: rng.uniform(0, 100, 5000), 1.0),
    ],
    ids=["lognormal", "Pareto", "two humps", "uniform"],
)
def test_continuing_the_tail_lowers_the_error_of_a_total(people, most):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(8):
        norms = people(rng)
        rows = noisy(norms, rng, 8)
        cautious = cutoff(rows, DRAW, REAL_EDGES, ERROR)[0]
        ratios.append(error_of(chosen(rows), norms) / error_of(cautious, norms))
    assert np.mean(ratios) < most


@pytest.mark.parametrize(("people", "most"), [(0, 1000), (3, 1000), (5000, 40)])
def test_noise_does_not_lead_to_a_huge_norm(people, most):
    assert chosen(noisy(np.full(people, 5.0), np.random.default_rng(0), 100)).max() < most


@pytest.mark.parametrize("draw", [Draw(Family.NONE, 0.0), Draw(Family.GAUSSIAN, 1e-6)])
@pytest.mark.parametrize("largest", [1e-9, 1023.0, 2.0**93])
def test_with_next_to_no_noise_nobody_is_clipped(draw, largest):
    counts = histogram([largest / 100] * 50 + [largest]).astype(float)
    assert largest <= norm_cutoff(counts, draw, REAL_EDGES, draw.scale) <= 8 * largest
