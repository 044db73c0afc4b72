"""Tables with no negative cell, beside a general solver's."""

import numpy as np
import pytest
from scipy.optimize import minimize

from reticent.core.mechanisms.residuals import centred
from reticent.postprocess.joint.reconciling import closure, tables_of, without_negatives

SIZES, ASKED = (3, 4, 2), [(0, 1), (1, 2), (2,)]


def noisy_residuals(seed, total):
    random, residuals = np.random.default_rng(seed), {(): np.array(float(total))}
    for axes in closure(ASKED)[1:]:
        draws = random.integers(-20, 20, [SIZES[i] for i in axes])
        residuals[axes] = centred(draws) / draws.size
    return residuals


@pytest.mark.parametrize("seed", range(4))
def test_they_are_the_nearest_that_agree(seed):
    residuals = noisy_residuals(seed, 60)
    noisy = tables_of(residuals)
    found = without_negatives(residuals, dict.fromkeys(residuals, 100.0), ASKED, SIZES)

    def tables(x):
        return {
            (0, 1): x[:12].reshape(3, 4),
            (1, 2): x[12:].reshape(4, 2),
            (2,): x[12:].reshape(4, 2).sum(0),
        }

    def error(of):
        return sum(((of[axes] - noisy[axes]) ** 2).mean() for axes in ASKED)

    def gaps(x):
        return [*(tables(x)[0, 1].sum(0) - tables(x)[1, 2].sum(1)), x[:12].sum() - 60]

    constraints = {"type": "eq", "fun": gaps}
    best = minimize(
        lambda x: error(tables(x)), np.ones(20), bounds=[(0, None)] * 20, constraints=constraints
    )
    assert min(table.min() for table in noisy.values()) < 0 <= min(x.min() for x in found.values())
    assert (found[0, 1].sum(0) == found[1, 2].sum(1)).all()
    assert found[()] == 60
    assert error(found) == pytest.approx(best.fun, rel=0.05)


def test_a_total_below_zero_gives_empty_tables():
    residuals = noisy_residuals(0, -3)
    found = without_negatives(residuals, dict.fromkeys(residuals, 1.0), ASKED, SIZES)
    assert not any(table.any() for table in found.values())
