import itertools
import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from support import spendthrift

import reticent as dp
from reticent.core.mechanisms.partition_selection import KeySelection
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import Rows
from reticent.engines.polars.engine import PolarsReading

REACHES = [
    ContributionBounds(1, 1, 1),
    ContributionBounds(2, 1, 2),
    ContributionBounds(3, 3, 3),
    ContributionBounds(3, 2, 2),
]


def outputs(size, noise, threshold, span):
    """The exact law of one key: first the chance of being withheld, then each noisy size."""
    z = np.arange(-span, span + 1)
    if noise.limit is None:
        mass = np.exp(-(z**2) / (2 * float(noise.parameter)))
    else:
        mass = np.exp(-abs(z) / float(noise.parameter)) * (abs(z) <= noise.limit)
    law = np.zeros(3 * span)
    np.add.at(law, np.where((size + z > threshold) & (size > 0), size + z, 0), mass / mass.sum())
    return law


def spreads(contribution):
    sizes = itertools.product(range(contribution.per_group + 1), repeat=contribution.groups)
    return [added for added in sizes if 0 < sum(added) <= contribution.rows]


@pytest.mark.parametrize("contribution", REACHES, ids=str)
def test_truncated_noise_spends_its_delta_and_no_more(contribution):
    epsilon, delta = 2, 1e-2
    noise, threshold = KeySelection((), Rows(), contribution).calibrate(dp.loss_of(epsilon, delta))

    def spent(limit):
        shorter = type(noise)(noise.family, noise.parameter, limit=limit)
        worst = 0
        for added, others in itertools.product(spreads(contribution), (0, 1, 2 * limit)):
            laws = [np.ones(1), np.ones(1)]
            for extra in added:
                for side, size in enumerate((others, others + extra)):
                    laws[side] = np.outer(laws[side], outputs(size, shorter, limit, limit + 2))
            for p, q in (laws, laws[::-1]):
                worst = max(worst, np.maximum(p - math.exp(epsilon) * q, 0).sum())
        return worst

    assert spent(threshold) <= delta < spent(threshold - 1)


@pytest.mark.parametrize("contribution", REACHES, ids=str)
@pytest.mark.parametrize("rho", [0.01, 0.5, 30])
def test_a_gaussian_threshold_keeps_one_persons_keys_within_delta(contribution, rho):
    delta = 1e-6
    noise, threshold = KeySelection((), Rows(), contribution).calibrate(
        dp.loss_of(rho=rho, delta=delta)
    )

    def shown(threshold):
        return max(
            1 - math.prod(outputs(size, noise, threshold, 400)[0] for size in added)
            for added in spreads(contribution)
        )

    assert shown(threshold) <= delta < shown(threshold - 3)


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 0.5}], ids=str)
def test_keys_of_one_person_appear_no_more_often_than_delta(loss):
    people, delta = 200_000, Fraction(1, 50)
    query = spendthrift({"key": range(people)}, **loss, delta=delta).group_by("key").agg(dp.len())
    threshold = query.summarize()["threshold"].item()
    with dp.testing.seeded(3):
        released = query.release().collect()
    # A threshold one lower would show at least 2.7 times as many, and pass delta.
    assert delta / 5 < released.height / people <= delta
    assert released["len"].min() == threshold + 1


def test_groups_near_the_threshold_are_marked():
    data = pl.DataFrame({"key": ["large"] * 500 + ["near"] * 17})
    query = spendthrift(data, epsilon=1, delta=1e-6).group_by("key").agg(dp.len())
    with dp.testing.seeded(0):
        marked = query.release().intervals().select("key", "biased_upward")
    assert marked.rows() == [("large", False), ("near", True)]


@pytest.mark.parametrize("keys", [[0.5, float("nan"), None], ["b", "", None]])
def test_totals_that_were_taken_with_the_keys_go_to_the_right_groups(keys, monkeypatch):
    rare = [-1.0, 0.7] if isinstance(keys[0], float) else ["a", "c"]
    sizes = dict(zip([*keys, *rare], [100, 200, 300, 1, 1], strict=True))
    rows = pl.DataFrame({"k": [key for key, size in sizes.items() for _ in range(size)], "x": 2})
    reads, passes = [], PolarsReading.passes
    monkeypatch.setattr(PolarsReading, "passes", lambda *x: reads.append(x) or passes(*x))
    loss = dp.loss_of(epsilon=1e4, delta=1e-9)
    query = dp.Context.compositor(rows, dp.unit_of(contributions=1), loss).query(loss)
    found = query.group_by("k").agg(pl.col.x.dp.sum((0, 2))).release().collect()
    expected = rows.group_by("k").sum().filter(pl.col.x > 2).sort("k", nulls_last=True)
    assert found.equals(expected)
    assert len(reads) == 1
