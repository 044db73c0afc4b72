import math

import numpy as np
import polars as pl
import pytest
from support import noiseless, rows, spendthrift

import reticent as dp

X = pl.col.x


def repeated(values, groups, statistics, **loss):
    data = pl.DataFrame({"g": np.arange(groups).repeat(len(values)), "x": np.tile(values, groups)})
    query = spendthrift(data, **loss).group_by("g").agg(statistics).with_keys({"g": range(groups)})
    with dp.testing.seeded(5):
        return query.release().intervals()


def test_ties_and_values_between_candidates():
    data = {"x": [35.2] * 90 + [0.0] * 5 + [500.0] * 5}
    assert rows(noiseless(data).select(X.dp.median([0, 34, 35, 36, 80]))) == [(35.0,)]
    assert rows(noiseless(data).select(X.dp.median(bounds=(0, 80)))) == [(35.2,)]
    assert rows(noiseless(data).select(X.dp.quantile(0.99, bounds=(0, 80)))) == [(80.0,)]


def test_integers_give_integers():
    result = noiseless({"x": range(101)}).select(X.dp.quantile(0.25, bounds=(0, 100)))
    assert result.release().collect().to_dict(as_series=False) == {"x": [25]}


@pytest.mark.parametrize("loss", [{"epsilon": 0.5}, {"rho": 0.03}], ids=str)
def test_quantiles_never_cross_and_stay_within_their_rank_error(loss):
    ranks = {"a": 0.45, "b": 0.5, "c": 0.55}
    statistics = [X.dp.quantile(q, bounds=(0, 999)).alias(name) for name, q in ranks.items()]
    released = repeated(np.arange(1000), 300, statistics, **loss)
    assert released["b"].is_between(released["a"], released["c"]).all()
    for name, q in ranks.items():
        assert ((released[name] - 1000 * q).abs() <= released[f"{name}_rank_error"] + 1).all()
        assert released[name].std() > 3


@pytest.mark.parametrize(
    ("loss", "chance"),
    [({"epsilon": 1}, math.exp(-2) / 2), ({"rho": 1 / 8}, 1 / (1 + math.exp(2)))],
    ids=str,
)
def test_the_wrong_candidate_wins_as_often_as_the_scale_says(loss, chance):
    # Four values at 0 put the other candidate 2 ranks from the median, and the scale is 1.
    released = repeated(np.zeros(4), 40_000, [X.dp.median([0, 1])], **loss)
    # A scale that is 20% wrong would move this by more than 28%.
    assert released["x"].mean() == pytest.approx(chance, rel=0.06)


@pytest.mark.parametrize("rank", [0, 0.1, 0.5, 0.77, 1])
def test_without_noise_a_quantile_is_the_nearest_value(rank):
    values = pl.Series("x", [18, 25, 25, 40, 41, 67, 93])
    ours = noiseless(values.to_frame()).select(X.dp.quantile(rank, bounds=(0, 100)))
    assert rows(ours) == [(values.quantile(rank, "nearest"),)]
