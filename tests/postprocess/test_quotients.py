"""The intervals and forecasts of weighted statistics, ratios and correlations. All are seeded."""

import math

import numpy as np
import polars as pl
import pytest
from support import context, spendthrift

import reticent as dp
from reticent.core.meter import Draw, Family
from reticent.postprocess import tails

GROUPS = 1000
KEYS = {"g": range(GROUPS)}
# A true coverage of 95% falls below this about once in a thousand seeds.
LEAST = 0.95 - 3.1 * math.sqrt(0.95 * 0.05 / GROUPS)

X, Y, W = pl.col.x, pl.col.y, pl.col.w
WEIGHTS = {"weights": "w", "weight_bounds": (0, 3)}
CASES = {
    "len": (dp.len(**WEIGHTS), W.sum()),
    "sum": (Y.dp.sum((-3, 9), **WEIGHTS), (Y * W).sum()),
    "mean": (Y.dp.mean((-3, 9), **WEIGHTS), (Y * W).sum() / W.sum()),
    "rate": (
        dp.ratio(X > 0.6, X > 0.01, **WEIGHTS),
        W.filter(X > 0.6).sum() / W.filter(X > 0.01).sum(),
    ),
    "ratio": (dp.ratio("x", "w", ((0, 1), (0, 3))), X.sum() / W.sum()),
    "signed": (dp.ratio("y", "w", ((-3, 9), (0, 3))), Y.sum() / W.sum()),
    "corr": (dp.corr("x", "y", ((0, 1), (-3, 9))), pl.corr("x", "y")),
    "independent": (dp.corr("x", "w", ((0, 1), (0, 3))), pl.corr("x", "w")),
}
SETTINGS = [
    pytest.param(loss, size, id=f"{loss}-{size}", marks=[pytest.mark.slow] * (size != 100))
    for loss in ({"epsilon": 1}, {"rho": 0.5})
    for size in (10, 100, 2000)
]


def survey(size):
    random = np.random.default_rng(size)
    x = random.beta(0.7, 1.2, size * GROUPS)
    y = np.clip(8 - 9 * x + random.normal(size=len(x)), -3, 9)
    w = random.uniform(0.1, 3, len(x))
    return pl.DataFrame({"g": np.repeat(range(GROUPS), size), "x": x, "y": y, "w": w})


def assert_covers(release, rows, name, is_large):
    truth = rows.group_by("g").agg(v=CASES[name][1]).sort("g")["v"].to_numpy()
    value, low, high = release.intervals().select("v", "v_low", "v_high").to_numpy().T
    assert ((low <= value) & (value <= high) & np.isfinite(value)).all(), name
    assert ((low <= truth) & (truth <= high)).mean() > LEAST, name
    if is_large:
        assert np.median(high - low) / 2 < 1.25 * np.quantile(abs(value - truth), 0.95), name


@pytest.mark.parametrize(("loss", "size"), SETTINGS)
def test_intervals_cover_and_are_not_much_wider_than_that_needs(loss, size):
    rows = survey(size)
    groups = spendthrift(rows, **loss).group_by("g")
    with dp.testing.seeded(0):
        for name, (statistic, _) in CASES.items():
            release = groups.agg(v=statistic).with_keys(KEYS).release()
            assert_covers(release, rows, name, size == 2000)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "size"), SETTINGS)
def test_intervals_cover_in_tables_that_agree(loss, size):
    rows, names = survey(size), [name for name in CASES if name not in ("corr", "independent")]
    opened = context(rows, loss=dp.loss_of(**loss))
    tables = {n: opened.query().group_by("g").agg(v=CASES[n][0]).with_keys(KEYS) for n in names}
    with dp.testing.seeded(0):
        for name, release in opened.batch(tables, **loss, consistent=True).release().items():
            assert_covers(release, rows, name, size == 2000)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "size"), SETTINGS)
def test_intervals_cover_where_people_are_clipped(loss, size):
    """Each person has two rows and is halved, which leaves every quotient as it was."""
    rows = survey(size).with_columns(id=pl.int_range(pl.len()))
    people = spendthrift(pl.concat([rows] * 2), dp.unit_of(identifier="id"), **loss)
    groups = people.clip_per_person(1 if "epsilon" in loss else 2).group_by("g")
    with dp.testing.seeded(0):
        for name in "mean", "rate", "signed":
            release = groups.agg(v=CASES[name][0]).with_keys(KEYS).release()
            assert_covers(release, rows, name, size == 2000)


@pytest.mark.slow
@pytest.mark.parametrize(("loss", "size"), SETTINGS)
@pytest.mark.parametrize("ranks", [[0.5], [i / 10 for i in range(1, 10)]], ids=len)
def test_a_weighted_quantile_is_within_its_error_in_weight(loss, size, ranks):
    rows = survey(size).with_columns(X.round(2))
    wanted = {str(rank): X.dp.quantile(rank, bounds=(0, 1), **WEIGHTS) for rank in ranks}
    query = spendthrift(rows, **loss).group_by("g").agg(**wanted).with_keys(KEYS)
    with dp.testing.seeded(0):
        joined = rows.join(query.release().intervals(), on="g").group_by("g")
    for rank in ranks:
        below, through = (
            W.filter(x).sum() for x in (pl.col(str(rank)) > X, pl.col(str(rank)) >= X)
        )
        distance = pl.max_horizontal(below - rank * W.sum(), rank * W.sum() - through)
        within = joined.agg(v=distance <= pl.col(f"{rank}_rank_error").first())
        assert within["v"].mean() > LEAST


@pytest.mark.parametrize(
    ("loss", "deviation"), [({"epsilon": 2}, 3 * math.sqrt(2) / 2), ({"rho": 2}, 3 / 2)], ids=str
)
@pytest.mark.parametrize(
    ("name", "total", "norm"),
    [("mean", "count", 3 * math.sqrt(2)), ("ratio", "top", math.sqrt(2)), ("corr", "xy", 2)],
)
def test_the_noise_has_the_scale_that_three_rows_need(loss, deviation, name, total, norm):
    """Each corner has that deviation in rows, and a total is `norm` times as noisy."""
    rows = spendthrift(survey(1).clear(), dp.unit_of(contributions=3), **loss)
    query = rows.group_by("g").agg(v=CASES[name][0]).with_keys({"g": range(4000)})
    with dp.testing.seeded(0):
        noise = getattr(query.release()._shown.answer.estimates["v"], total).values
    fits = [abs(noise.std() / (deviation * norm * wrong) - 1) < 0.06 for wrong in (0.8, 1, 1.2)]
    assert fits == [False, True, False]


@pytest.mark.parametrize("alpha", [0.3, 0.05, 0.001])
def test_the_radius_of_nine_laplace_draws_holds_and_is_not_loose(alpha):
    draws = np.random.default_rng(0).laplace(size=(9, 100_000))
    radius = tails.radius_per_norm(Draw(Family.LAPLACE, 1e9), 9, alpha) / 1e9
    misses = [(abs(draws[:n].sum(0)) > radius * math.sqrt(n)).mean() for n in (1, 2, 4, 9)]
    assert 0.7 * alpha < max(misses) < alpha + 4 * math.sqrt(alpha / draws.shape[1])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mean", "rate", "ratio", "independent", "same"])
def test_an_accuracy_is_reached_and_not_by_far(name):
    """The columns are spread evenly, as a correlation's forecast assumes."""
    rows = survey(1000).with_columns(x=pl.int_range(pl.len()) % 1000 / 1000)
    same = dp.corr("x", 1 - X, ((0, 1), (0, 1))), pl.lit(-1)
    statistic, truth = CASES.get(name, same)
    size = 1000 if name in ("independent", "same") else 1500
    aimed = context(rows, loss=dp.loss_of(epsilon=100)).query(accuracy=0.03, group_size=size)
    with dp.testing.seeded(0):
        found = aimed.group_by("g").agg(v=statistic).with_keys(KEYS).release().collect()["v"]
    errors = abs(found - rows.group_by("g").agg(v=truth).sort("g")["v"])
    assert 0.015 < errors.quantile(0.95) < 0.032
