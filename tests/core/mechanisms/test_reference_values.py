"""Noise and error at fixed settings, beside what OpenDP 0.16 gives for the same query."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import context, spendthrift

import reticent as dp
from reticent.core.calibration import LaplaceBudget

DATA = {"whole": [1], "real": [1.0], "key": [1]}
PERSON = dp.unit_of(contributions=36)


def summary(query):
    return query.summarize(alpha=0.05).row(0, named=True)


def query(**options):
    return context(DATA, PERSON, **options).query(epsilon=0.2, delta=1e-7)


def test_count():
    row = summary(query().select(dp.len()))
    assert (row["scale"], row["accuracy"]) == (180, 539)


def test_integer_sum():
    row = summary(query().select(pl.col.whole.dp.sum((0, 80))))
    assert (row["scale"], row["accuracy"]) == (14400, 43139)


def test_float_sum_by_keys_needs_no_max_length():
    grouped = query().group_by("key").agg(pl.col.real.dp.sum((0, 80)))
    assert summary(grouped.with_keys({"key": range(14)}))["scale"] == pytest.approx(14400, rel=1e-4)


def test_mean_with_public_length_covers_every_replaced_row():
    public = query(margins=[dp.polars.Margin(invariant="lengths")])
    assert summary(public.select(pl.col.real.dp.mean((0, 80))))["scale"] == pytest.approx(14400)


def test_unknown_keys():
    row = summary(query().group_by("key").agg(dp.len()))
    assert (row["scale"], row["threshold"]) == (180, 2505)


def test_mean_has_a_third_of_the_error_of_sum_over_length():
    groups, size, epsilon = 4000, 50, 200
    data = pl.DataFrame({"key": np.arange(groups).repeat(size), "x": 37.6})
    means = (
        spendthrift(data, PERSON, epsilon=epsilon).group_by("key").agg(pl.col.x.dp.mean((0, 80)))
    )
    with dp.testing.seeded(1):
        ours = means.with_keys({"key": range(groups)}).release().collect()["x"] - 37.6
    # OpenDP gives half the budget to each: scales 28800 and 360 at epsilon 0.2.
    theirs = np.sqrt(2) * np.hypot(28800, 37.6 * 360) * (0.2 / epsilon) / size
    assert 0.29 < np.sqrt((ours**2).mean()) / theirs < 1 / 3


def people(**loss):
    data = {"id": [1], "key": [1], "real": [1.0]}
    return spendthrift(data, dp.unit_of(contributions=1, identifier="id"), **loss)


def count_and_sum(**loss):
    limited = people(**loss).truncate_per_group(1, by=["key"]).truncate_num_groups(10, by=["key"])
    return limited.group_by("key").agg(dp.len(), pl.col.real.dp.sum((0, 80)))


def test_mean_of_ten_rows_an_identifier():
    # One measurement at scale 4000, for OpenDP's 8000 and 100: the ratio of the test above.
    mean = people(epsilon=0.2).truncate_per_group(10).select(pl.col.real.dp.mean((0, 80)))
    scale = summary(mean)["scale"]
    assert scale == pytest.approx(4000)
    assert scale * np.hypot(37.6, 80 - 37.6) / 80 < np.hypot(8000, 37.6 * 100) / 3


def test_count_and_sum_in_ten_groups():
    query = count_and_sum(epsilon=0.2, delta=2e-9)
    laplace = replace(query, _budget=LaplaceBudget(**vars(query._budget))).summarize(0.05)
    assert laplace.select("scale", "threshold").rows() == [(100, 1704), (8000, None)]
    chosen = query.summarize(0.05)
    assert chosen["distribution"].to_list() == ["Gaussian"] * 2
    assert (chosen["accuracy"] < 0.75 * laplace["accuracy"]).all()
    assert chosen["threshold"][0] == 704


def test_count_and_sum_in_ten_groups_under_rho():
    count, total = count_and_sum(rho=0.05, delta=2.5e-9).summarize().rows(named=True)
    assert count["scale"] <= 14.142136
    assert total["scale"] <= 1131.37085
    assert count["threshold"] == 89
