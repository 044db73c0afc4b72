"""Intervals over many groups with the same rows, each of which gets its own noise.

The runs are seeded. Coverage may fall short of 95% by three standard errors of the simulation;
`test_radii_are_exact` checks the bounds themselves, with no simulation.
"""

import math

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats
from support import spendthrift

import reticent as dp
from reticent.core.meter import Draw, Family
from reticent.postprocess import tails

GROUPS = 4000
SLACK = 3 * math.sqrt(0.05 * 0.95 / GROUPS)
X, BOUNDS = pl.col.x, (10, 90)
STATISTICS = {
    "len": dp.len(),
    "count": X.dp.count(),
    "null_count": X.dp.null_count(),
    "sum": X.dp.sum(BOUNDS),
    "mean": X.dp.mean(BOUNDS),
    "var": X.dp.var(BOUNDS),
    "std": X.dp.std(BOUNDS),
}
TOGETHER = [
    ["len"],
    ["sum"],
    ["mean"],
    ["var"],
    ["len", "count"],
    ["len", "sum"],
    ["len", "sum", "mean"],
    list(STATISTICS),
]
SAMPLES = {
    "tiny": [20.0, 200.0, None],
    "edge": [10.0] * 12 + [11.0],
    "large": [*np.random.default_rng(0).normal(40, 20, 60), None, math.nan],
}


def simulate(names, values, margins=None, **loss):
    column = pl.Series(values, dtype=pl.Float64)
    data = pl.DataFrame({"g": np.arange(GROUPS).repeat(len(values))}).with_columns(
        x=column.gather(np.tile(np.arange(len(values)), GROUPS))
    )
    query = spendthrift(data, margins=margins, **loss).group_by("g")
    query = query.agg(STATISTICS[name].alias(name) for name in names)
    with dp.testing.seeded(7):
        released = query.with_keys({"g": range(GROUPS)}).release().intervals(0.05)
    x = column.fill_nan(None).clip(*BOUNDS)
    return released, {name: getattr(x, name)() for name in names}


@pytest.mark.parametrize("names", TOGETHER, ids="+".join)
@pytest.mark.parametrize("sample", SAMPLES)
@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 2}], ids=str)
def test_intervals_cover(names, sample, loss):
    released, truth = simulate(names, SAMPLES[sample], **loss)
    for name in names:
        covered = (released[f"{name}_low"] <= truth[name]) & (
            truth[name] <= released[f"{name}_high"]
        )
        assert covered.mean() >= 0.95 - SLACK, name
        assert released[name].is_between(released[f"{name}_low"], released[f"{name}_high"]).all()


@pytest.mark.parametrize("names", TOGETHER[1:], ids="+".join)
@pytest.mark.parametrize("lengths", [False, True])
@pytest.mark.parametrize("loss", [{"epsilon": 4}, {"rho": 8}], ids=str)
def test_intervals_are_no_wider_than_needed(names, lengths, loss):
    margins = [dp.polars.Margin(by=["g"], invariant="lengths")] if lengths else None
    released, truth = simulate(names, SAMPLES["large"], margins, **loss)
    for name in set(names) - {"len", "count", "null_count"}:
        low, high = released[f"{name}_low"], released[f"{name}_high"]
        assert ((low <= truth[name]) & (truth[name] <= high)).mean() >= 0.95 - SLACK, name
        needed = (released[name] - truth[name]).abs().quantile(0.95)
        allowed = 1.25 if name in ("var", "std") else 1.1
        assert (high - low).median() / 2 <= allowed * needed, name


@pytest.mark.parametrize("loss", [{"epsilon": 0.5}, {"rho": 0.1}], ids=str)
@pytest.mark.parametrize("name", ["len", "sum"])
def test_noise_has_the_scale_that_the_budget_calls_for(name, loss):
    released, truth = simulate([name], [50.0] * 40, **loss)
    sensitivity = 1 if name == "len" else 90
    if "epsilon" in loss:
        expected = math.sqrt(2) * sensitivity / loss["epsilon"]
    else:
        expected = sensitivity / math.sqrt(2 * loss["rho"])
    # Far tighter than the 20% by which a wrong scale would show.
    assert (released[name] - truth[name]).std() == pytest.approx(expected, rel=0.06)


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-4])
def test_radii_are_exact(alpha):
    for scale in (0.3, 1, 7.5, 180):
        radius = tails.radius(Draw(Family.LAPLACE, scale), [1], alpha)
        law = stats.dlaplace(1 / scale)
        assert 2 * law.sf(radius) <= alpha < 2 * law.sf(radius - 1)

        z = np.arange(-3000, 3001)
        mass = np.exp(-((z / scale) ** 2) / 2)
        radius = tails.radius(Draw(Family.GAUSSIAN, scale), [1], alpha)
        assert mass[abs(z) > radius].sum() <= alpha * mass.sum() < mass[abs(z) >= radius].sum()

    for second in (1, 0.4):
        radius = tails.radius(Draw(Family.LAPLACE, 1e9), [1, second], alpha) / 1e9

        def miss(x, radius=radius, second=second):
            return 2 * stats.laplace.pdf(x) * stats.laplace.sf(radius - second * x)

        missed, _ = integrate.quad(miss, -50, 50, points=[0, radius / second])
        assert 0.99 * alpha < missed <= alpha
