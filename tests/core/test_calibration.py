"""What a delta buys: Gaussian noise where it is better, and lower thresholds."""

import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from support import context, spendthrift

import reticent as dp
from reticent.core.mechanisms.partition_selection import WHOLE, WeightedSelection
from reticent.core.stability.queries import analyse
from reticent.postprocess.answers import calibrate

PERSON, LOSS = dp.unit_of(identifier="id"), dp.loss_of(epsilon=1, delta=1e-6)
TABLE = pl.DataFrame({"id": [1], "g": [1], "x": [1.0]})
KEYS = {"g": range(1000)}


def grouped(groups):
    query = context(TABLE, PERSON).query(LOSS)
    return query.truncate_num_groups(groups, "g").truncate_per_group(1, "g").group_by("g")


def calibration(query):
    return calibrate(analyse(query._aggregate, query._curator.catalog), query._budget)


def gaussian_delta(mu, epsilon=1):
    return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)


@pytest.mark.parametrize(
    ("groups", "family", "scale", "delta"),
    [(8, "Laplace", 8, 0), (11, "Gaussian", 14.05, 1e-6), (100, "Gaussian", 42.26, 1e-6)],
)
def test_gaussian_noise_is_taken_and_paid_for_only_where_it_is_better(groups, family, scale, delta):
    query = grouped(groups).agg(dp.len()).with_keys(KEYS)
    assert query.summarize().row(0)[2:] == (family, pytest.approx(scale, rel=1e-3))
    assert query.release().cost == dp.loss_of(epsilon=1, delta=delta)


def test_the_noise_that_is_drawn_is_the_noise_that_is_stated():
    query = grouped(100).agg(dp.len(signed=True)).with_keys({"g": range(2, 20_002)})
    with dp.testing.seeded(0):
        assert query.release().collect()["len"].std() == pytest.approx(42.26, rel=0.02)


def test_a_query_with_a_quantile_takes_the_zcdp_conversion():
    query = grouped(100).agg(dp.len(), pl.col.x.dp.median([0, 1])).with_keys(KEYS)
    rho = sum(share.amount for _, share in calibration(query).parts)
    assert dp.loss_of(rho=rho).to_epsilon(1e-6).epsilon == pytest.approx(1, abs=1e-6)


def test_a_session_that_asks_for_laplace_noise_gets_it():
    budget = dp.ApproxDPBudget(1, 1e-6)
    session = dp.Session.from_dataframe(budget, "t", TABLE, dp.AddMaxRowsInMaxGroups("g", 50, 1))
    found = [
        session.summarize(dp.QueryBuilder("t").groupby(["g"]).count(mechanism=asked), budget)
        for asked in ("default", "laplace")
    ]
    assert [each["distribution"].item() for each in found] == ["Gaussian", "Laplace"]


@pytest.mark.parametrize("groups", [12, 40, 300])
@pytest.mark.parametrize("with_sum", [False, True])
def test_noise_and_threshold_share_one_delta_for_any_number_of_new_keys(groups, with_sum):
    found = calibration(grouped(groups).agg(dp.len(), *[pl.col.x.dp.sum((0, 1))] * with_sum))
    noise, threshold = found.selection[0].calibrate(found.selection[1])
    variance, others = float(noise.parameter - noise.smoothing), 0
    for _, share in found.parts:
        others += 2 * float(share.amount)
    z = np.arange(-40 * threshold, 40 * threshold)
    law = np.exp(-(z**2) / (2 * float(noise.parameter)))

    def worst(threshold):
        passes = law[z + 1 > threshold].sum() / law.sum()
        mus = [math.sqrt((groups - new) / variance + others) for new in range(groups + 1)]
        return max(new * passes + (mu and gaussian_delta(mu)) for new, mu in enumerate(mus))

    assert worst(threshold) <= 1e-6 < worst(math.floor(threshold * 0.97) - 1)


@pytest.mark.parametrize("identifiers", [1, 3])
def test_one_persons_own_keys_pass_two_rounds_with_chance_at_most_half_of_delta(identifiers):
    unit = dp.unit_of(contributions=identifiers, identifier="id")
    selection, share = calibration(context(TABLE, unit).query(LOSS).group_by("g").agg()).selection
    assert selection == WeightedSelection(0, 100, identifiers)
    rounds = [selection.calibrate(spend) for spend in selection.rounds(share)]
    keys, most = np.arange(1, 101), identifiers * WHOLE
    chance = identifiers * sum(
        (keys * norm.sf((threshold - most / np.sqrt(keys)) / noise.draw.scale)).max()
        for noise, threshold in rounds
    )
    mu = math.hypot(*(most / noise.draw.scale for noise, _ in rounds))
    assert 4.5e-7 < chance <= 5e-7
    assert 4.9e-7 < gaussian_delta(mu) <= 5e-7


@pytest.mark.parametrize("keys", [1, 2, 7, 100, 150])
def test_one_persons_weights_have_length_at_most_one(keys):
    table = pl.DataFrame({"id": 1, "g": [*range(keys)] * 2})
    query = context(table, PERSON).query(LOSS).group_by("g").agg()
    found = calibration(query)
    shape, need = found.shape, found.selection[0].total
    reading = query._curator.engine.read(shape.query, shape.keys.schema, shape.person)
    weights = reading.cells([need]).exact.totals[need].tolist()
    assert len(weights) == min(keys, 100)
    assert Fraction(999, 1000) * WHOLE**2 < sum(w * w for w in weights) <= WHOLE**2


def test_the_second_round_gives_the_weight_of_common_keys_to_rare_ones():
    """Each person has 15 common keys and one that 50 share: too few at a weight of a quarter."""
    rows = [(person, key) for person in range(1000) for key in [*range(15), 100 + person // 50]]
    table = pl.DataFrame(rows, ["id", "g"], orient="row")
    with dp.testing.seeded(0):
        found = spendthrift(table, PERSON, epsilon=1, delta=1e-6).group_by("g").agg().release()
    assert found.collect()["g"].to_list() == [*range(15), *range(100, 120)]
