"""The intervals of shares, running totals and the like, over many groups with the same rows.

The runs are seeded. Coverage may fall short of 95% by three standard errors of the simulation.
"""

import math

import numpy as np
import polars as pl
import pytest
from polars import col
from support import spendthrift

import reticent as dp
from reticent.postprocess.forms import _covariances

GROUPS, SIZES = 400, [0, 40, 3, 0, 90]
SLACK = 3 * math.sqrt(0.05 * 0.95 / GROUPS)
ONE = pl.DataFrame({"t": np.repeat(range(5), SIZES)}).with_columns(x=pl.int_range(pl.len()) % 7)
ROWS = pl.DataFrame({"g": range(GROUPS)}).join(ONE, how="cross")
KEYS = {"g": list(range(GROUPS)), "t": list(range(5))}
LOSSES = [{"epsilon": 1}, {"rho": 0.1}]
DERIVED = {
    "running": col.n.cum_sum().over("g"),
    "moving": col.n.rolling_mean(2, min_samples=1).over("g"),
    "change": col.n.diff().over("g"),
    "share": col.n / col.n.sum().over("g"),
    "both": col.s - 3 * col.n,
    "overall": col.s.sum().over("g") / col.n.sum().over("g"),
}
TRUTH = (
    pl.DataFrame({"g": 0, "t": range(5), "n": SIZES})
    .join(ONE.group_by("t").agg(s=col.x.sum()), on="t", how="left", maintain_order="left")
    .fill_null(0)
    .with_columns(**DERIVED)
)


def tabled(query):
    query = query.group_by("g", "t").agg(n=dp.len(), s=col.x.dp.sum((0, 6)))
    return query.with_keys(dp.KeySet.from_dict(KEYS)).with_columns(**DERIVED)


def check(found):
    for name in DERIVED:
        for t, truth in enumerate(TRUTH[name]):
            rows = found.filter(t=t)
            if truth is None:
                assert rows[f"{name}_low"].is_null().all()
                continue
            low, high, errors = rows[f"{name}_low"], rows[f"{name}_high"], rows[name] - truth
            assert ((low <= truth) & (truth <= high)).mean() >= 0.95 - SLACK, (name, t)
            # Noise that a count and a sum may share is taken at its worst.
            is_tight = (high - low).median() / 2 < 3.6 * errors.std()
            assert is_tight or name in ("both", "overall"), (name, t)
            assert abs(errors.mean()) < 4 * errors.std() / GROUPS**0.5, (name, t)


@pytest.mark.parametrize("loss", LOSSES)
def test_linear_results_and_quotients_cover_and_are_unbiased(loss):
    with dp.testing.seeded(1):
        check(tabled(spendthrift(ROWS, **loss)).release().intervals())


def joint(queries, rows=ROWS, keys=KEYS):
    loss = dp.loss_of(rho=0.1)
    context = dp.Context.compositor(rows, dp.unit_of(contributions=1), loss, keys=keys)
    return context.batch({n: q(context.query()) for n, q in queries.items()}, loss).release()


@pytest.mark.slow
def test_they_cover_in_tables_that_agree():
    with dp.testing.seeded(2):
        found = joint({"fine": tabled, "coarse": lambda q: q.group_by("g").agg(dp.len())})
    check(found["fine"].intervals())


def test_a_total_of_cells_that_agree_has_the_interval_of_the_total_itself():
    queries = {
        "added": lambda q: q.group_by(col.t > 1).agg(dp.len()).select(col.len.sum()),
        "whole": lambda q: q.select(dp.len()),
        "cells": lambda q: q.group_by("t", "x").agg(dp.len()),
    }
    keys = {"t": KEYS["t"], "x": list(range(7))}
    found = joint(queries, ONE, keys)
    assert found["added"].intervals().row(0) == pytest.approx(found["whole"].intervals().row(0))
    estimates = [found[name]._shown.answer.estimates["len"] for name in ("cells", "added")]
    cells = [each.basis.cell(row) for each in estimates for row in range(3)]
    slow = [[a.covariance(b) for b in cells] for a in cells]
    assert _covariances(cells) == pytest.approx(np.array(slow))


@pytest.mark.parametrize("loss", LOSSES)
def test_sums_of_means_cover_even_where_groups_are_tiny(loss):
    query = (
        spendthrift(ROWS.filter(col.g < 200), **loss).group_by("g", "t").agg(col.x.dp.mean((0, 30)))
    )
    query = query.with_keys(dp.KeySet.from_dict({"g": list(range(200)), "t": [1, 2, 4]}))
    with dp.testing.seeded(3):
        found = query.group_by("t").agg(col.x.mean()).release().intervals()
    truth = ONE.group_by("t").agg(col.x.mean()).sort("t")["x"]
    assert ((found["x_low"] <= truth) & (truth <= found["x_high"])).all()


def test_sql_windows_use_the_signed_counts():
    text = (
        "SELECT t, COUNT(*) AS n, SUM(COUNT(*)) OVER () AS total, COUNT_SIGNED(*) AS signed "
        f"FROM data GROUP BY t USING KEYS {list(range(5, 405))}"
    )
    context = dp.Context.compositor(ONE, dp.unit_of(contributions=1), dp.loss_of(epsilon=0.1))
    with dp.testing.seeded(4):
        found = context.sql(text, epsilon=0.1).release().intervals()
    assert found["total"][0] == found["signed"].sum()
    assert found["total_low"][0] < 0 < found["total_high"][0] < found["n"].sum()


@pytest.mark.parametrize("loss", LOSSES)
def test_a_distribution_function_never_falls_and_its_band_holds_everywhere(loss):
    edges = [-1, 0, 1, 2, 3, 5, 6]
    query = spendthrift(ROWS, **loss).group_by("g").agg(col.x.dp.cdf(edges))
    with dp.testing.seeded(5):
        found = query.with_keys({"g": KEYS["g"]}).release().intervals()
    value, low, high = (
        found[f"cdf{x}"].to_numpy().reshape(GROUPS, -1) for x in ("", "_low", "_high")
    )
    truth = np.array([(ONE["x"] <= edge).mean() for edge in edges])
    assert all((np.diff(each) >= 0).all() for each in (value, low, high))
    assert ((low <= truth) & (truth <= high)).all(axis=1).mean() >= 0.95 - SLACK
    assert np.median(high - low) / 2 < 6 * (value - truth).std()
