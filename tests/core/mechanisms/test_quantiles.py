import math

import numpy as np
import polars as pl
import pytest
from support import noiseless, rows, spendthrift

import reticent as dp
from reticent.auditing.catalogue.queries import quantile_cases
from reticent.auditing.replay import replay
from reticent.core.mechanisms import quantiles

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
    # The median is 1 rank inside two values at 0 and 1 from the other candidate. The scale is 1.
    released = repeated(np.zeros(2), 40_000, [X.dp.median([0, 1])], **loss)
    # A scale that is 20% wrong would move this by more than 28%.
    assert released["x"].mean() == pytest.approx(chance, rel=0.06)


@pytest.mark.parametrize("rank", [0, 0.1, 0.5, 0.77, 1])
def test_without_noise_a_quantile_is_the_nearest_value(rank):
    values = pl.Series("x", [18, 25, 25, 40, 41, 67, 93])
    ours = noiseless(values.to_frame()).select(X.dp.quantile(rank, bounds=(0, 100)))
    assert rows(ours) == [(values.quantile(rank, "nearest"),)]


LOSSES = pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 0.1}], ids=str)


def deciles(**where):
    return [X.dp.quantile(i / 10, **where).alias(f"d{i}") for i in range(1, 10)]


def decile_errors(values, loss, **where):
    released = repeated(values, 200, deciles(**where), **loss)
    found = released.select(pl.col(r"^d\d$")).to_numpy()
    assert (np.diff(found) >= 0).all()
    return np.abs(found - np.quantile(values, np.arange(1, 10) / 10)), released


@pytest.mark.parametrize(("loss", "ratio"), [({"epsilon": 1}, 0.5), ({"rho": 0.1}, 0.8)], ids=str)
def test_splitting_beats_finding_each_decile_alone(loss, ratio, monkeypatch):
    errors, released = decile_errors(np.arange(1000), loss, bounds=(0, 999))
    assert (errors <= released.select(pl.col("^.*_rank_error$")).to_numpy()).all()
    monkeypatch.setattr(quantiles, "_WORTH_SPLITTING", 1e-9)
    assert errors.mean() < ratio * decile_errors(np.arange(1000), loss, bounds=(0, 999))[0].mean()


@LOSSES
@pytest.mark.parametrize("where", [{"bounds": (0, 80)}, {"candidates": range(81)}], ids=str)
def test_a_tie_that_holds_several_deciles_is_divided_among_them(loss, where):
    hours = np.repeat([0.0, 20.0, 35.0, 39.0, 60.0], [250, 1000, 2500, 1000, 250])
    assert decile_errors(hours, loss, **where)[0].max() == 0


@pytest.mark.parametrize(
    ("ranks", "unit", "split"),
    [
        ([0.5], {"contributions": 1}, False),
        ([0.25, 0.5, 0.75], {"contributions": 1}, True),
        ([0.49, 0.5, 0.51], {"contributions": 1}, False),
        ([0.3, 0.7], {"changes": 1}, False),
        ([i / 10 for i in range(11)], {"changes": 1}, True),
    ],
)
def test_rows_are_split_only_where_that_is_predicted_to_help(ranks, unit, split):
    statistics = [X.dp.quantile(q, bounds=(0, 9)).alias(str(q)) for q in ranks]
    query = spendthrift({"x": [1]}, dp.unit_of(**unit), epsilon=1).select(statistics)
    assert {"recursive" in name for name in query.summarize()["distribution"]} == {split}


@pytest.mark.parametrize("case", quantile_cases(), ids=lambda case: case.name)
def test_neighbours_lose_a_good_part_of_the_claim_and_no_more(case):
    replayed = replay(case.mechanism, case.neighbours, seed=0)
    assert replayed.passed
    assert replayed.loss > replayed.claim.amount / 5


def test_a_replay_catches_cuts_whose_scale_is_a_fifth_too_small(monkeypatch):
    scale = quantiles.Quantiles.split_scale
    monkeypatch.setattr(quantiles.Quantiles, "split_scale", lambda *given: scale(*given) * 4 / 5)
    case = quantile_cases()[1]
    assert not replay(case.mechanism, case.neighbours, seed=0).passed


@pytest.mark.parametrize(("groups", "median"), [(1, 12345.0), (100, 12400.0), (5000, 12500.0)])
def test_the_grid_is_finer_with_fewer_groups(groups, median):
    query = noiseless({"g": [0], "x": [12345.4]}).group_by("g").agg(X.dp.median(bounds=(0, 1e6)))
    assert rows(query.with_keys({"g": range(groups)}))[0] == (0, median)


def test_a_tie_at_a_round_number_outweighs_the_empty_candidates_beside_it():
    query = spendthrift({"x": [30.0] * 40 + [35.0] * 20 + [40.0] * 40}, epsilon=1)
    with dp.testing.seeded(0):
        found = [rows(query.select(X.dp.median(bounds=(0, 100)))) for _ in range(20)]
    assert found == [[(35.0,)]] * 20


@pytest.mark.parametrize("epsilon", [1e-20, 1e9])
@pytest.mark.parametrize("bounds", [(-1e100, 1e100), (0, 1e-100), (1e15, 1e15 + 1), (-7, -3)])
@pytest.mark.parametrize("values", [[], [-math.inf, 0.0, None, math.inf]], ids=len)
def test_extremes_give_ordered_answers_within_the_bounds(values, bounds, epsilon):
    query = spendthrift({"x": pl.Series(values, dtype=pl.Float64)}, epsilon=epsilon)
    ranks = [0, 0.123456789012, 0.25, 0.5, 0.75, 0.9, 1]
    (found,) = rows(query.select([X.dp.quantile(q, bounds=bounds).alias(str(q)) for q in ranks]))
    assert sorted([*bounds, *found]) == [bounds[0], *found, bounds[1]]
