"""Every test here is seeded, so a statistical test that passes once always passes."""

import numpy as np
import pytest
from scipy import stats

from reticent.core.noise import bernoulli
from reticent.core.noise import integers as geometric
from reticent.core.noise.entropy import seeded


@pytest.fixture(autouse=True)
def _seed():
    with seeded(1):
        yield


@pytest.fixture
def fits():
    """A chi-squared test, at level 1e-4, of indices 0, 1, ... against weights for them."""

    def check(indices, weights):
        observed = np.bincount(np.asarray(indices, dtype=np.int64), minlength=len(weights))
        expected = np.asarray(weights, dtype=float) * len(indices) / np.sum(weights)
        rare = expected < 10
        if rare.any():
            observed = np.append(observed[~rare], observed[rare].sum())
            expected = np.append(expected[~rare], expected[rare].sum())
        statistic = ((observed - expected) ** 2 / np.maximum(expected, 1)).sum()
        return stats.chi2.sf(statistic, len(expected) - 1) > 1e-4

    return check


@pytest.fixture
def slow_paths(monkeypatch):
    """Leave every coin, and every geometric step, to be settled in big integers."""
    monkeypatch.setattr(bernoulli, "_MARGIN", 2.0)
    monkeypatch.setattr(geometric, "_steps_by_prefix", lambda: np.full(2**16, geometric._UNSETTLED))
    bracket = geometric._bracket

    def loose_bracket(first, last):
        least, most = bracket(first, last)
        return np.maximum(least - 2, 0), most + 1

    monkeypatch.setattr(geometric, "_bracket", loose_bracket)
