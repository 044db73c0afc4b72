"""Roll-ups, rates and comparisons: free work on noisy values."""

import datetime

import numpy as np
import polars as pl
import pytest
from support import context, noiseless, spendthrift

import reticent as dp
from reticent.core.errors import InvalidInputError
from reticent.postprocess.rollups import fit, level_weights
from reticent.publishing.bundles import to_csv

X = pl.col.x
STAFF = pl.DataFrame({"d": list("aaabbz"), "t": [1, 1, 2, 1, 1, 1], "x": [0.5, 1, 2, 4, 8, 16]})
TEAMS = pl.DataFrame({"d": ["b", "a", "a", "b"], "t": [1, 2, 1, 2]})


def by_team(query, keys=TEAMS):
    return query.group_by("d", "t").agg(dp.len(), X.dp.sum((0, 16))).with_keys(keys)


def test_a_rollup_lists_each_total_before_its_parts():
    release = by_team(noiseless(STAFF)).rollup().release()
    assert release.collect().rows() == [
        (None, None, 0, 5, 15.5),
        ("a", None, 1, 3, 3.5),
        ("a", 1, 2, 2, 1.5),
        ("a", 2, 2, 1, 2),
        ("b", None, 1, 2, 12),
        ("b", 1, 2, 2, 12),
        ("b", 2, 2, 0, 0),
    ]
    rated = release.rate("len", TEAMS.with_columns(size=pl.Series([4, 1, 5, 0])))
    assert rated.collect()["rate"].to_list() == [0.5, 0.5, 0.4, 1, 0.5, 0.5, None]
    assert rated.compare("len", "a", ["b", 1]).row(0)[:3] == ("a", "b, 1", 1)


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 0.2}], ids=str)
@pytest.mark.parametrize("teams", [3, 300])
def test_a_noisy_rollup_adds_up_exactly_and_its_intervals_cover(loss, teams):
    keys = pl.DataFrame({"d": np.arange(900) // teams, "t": np.arange(900) % teams})
    data = pl.concat([keys.filter(pl.col.t % 3 > 0)] * 9).with_columns(x=0.3)
    # Rows outside the keys count at no level.
    data = pl.concat([data, data.with_columns(pl.col.t + 1000)])
    truth = by_team(noiseless(data), keys).rollup().release().collect()
    opened = context(data, loss=dp.loss_of(**loss))
    with dp.testing.seeded(0):
        release = by_team(opened.query(**loss), keys).rollup().release()
    assert release.cost == opened.current_privacy_loss() == dp.loss_of(**loss)
    assert len(release._entries) > 1
    found = release.intervals()
    for name in ("len", "x"):
        total, parts, leaves = (found.filter(depth=depth) for depth in range(3))
        assert parts[name].sum() == total[name].item()
        assert leaves.group_by("d").agg(pl.col(name).sum()).sort("d")[name].equals(parts[name])
        assert truth[name].is_between(found[f"{name}_low"], found[f"{name}_high"]).mean() > 0.93
    assert found["len"].min() == 0


def test_the_fit_is_least_squares():
    parents = [np.array([0, 0]), np.array([0, 0, 0, 1, 1])]
    design = np.vstack([np.ones(5), [1, 1, 1, 0, 0], [0, 0, 0, 1, 1], np.eye(5)])
    measured, variances = np.random.default_rng(0).normal(size=8), np.repeat([4, 2, 1], [1, 2, 5])
    covariance = design @ np.linalg.inv(design.T / variances @ design) @ design.T
    values, spreads = fit(np.split(measured, [1, 3]), [4, 2, 1], parents)
    assert np.concatenate(values) == pytest.approx(covariance @ (measured / variances))
    assert np.concatenate(spreads) == pytest.approx(np.diag(covariance))
    assert level_weights(parents, gaussian=False) == (0, 0, 3)


def test_rates_stay_within_bounds():
    query = spendthrift({"g": [0] * 5}, epsilon=0.05).group_by("g").agg(dp.len(signed=True))
    found = query.with_keys({"g": range(200)}).release().rate("len", 5).intervals()
    rates = found.select("rate_low", "rate", "rate_high").to_numpy()
    assert (rates.min(), rates.max()) == (0, 1)
    assert (np.diff(rates) >= 0).all()


@pytest.mark.parametrize("size", [2, 200])
@pytest.mark.parametrize("column", ["len", "x"])
@pytest.mark.thorough
def test_a_difference_is_covered(size, column):
    data = pl.DataFrame({"g": np.arange(600).repeat(size)}).with_columns(x=1.5 + pl.col.g % 2 * 3)
    query = spendthrift(data, epsilon=1).group_by("g").agg(dp.len(), X.dp.mean((1, 5)))
    with dp.testing.seeded(1):
        release = query.with_keys({"g": range(600)}).release()
    found = pl.concat(release.compare(column, g + 1, {"g": g}) for g in range(0, 600, 2))
    truth = 3 if column == "x" else 0
    assert ((found["difference_low"] <= truth) & (truth <= found["difference_high"])).mean() > 0.92
    assert (found["distinguishable"].mean() > 0.9) == (column == "x" and size == 200)


@pytest.mark.parametrize(
    ("act", "words"),
    [
        (lambda q: q.group_by("d").agg(dp.len()).rollup(), "listed keys"),
        (lambda q: q.group_by(X > 1).agg(X.dp.mean((0, 1))).rollup(), "counts and sums"),
        (lambda q: by_team(q).release().compare("len", "a", "b"), "does not name one group"),
        (lambda q: by_team(q).release().compare("len", ["q", 1], ["a", 1]), "No released group"),
        (lambda q: by_team(q).release().compare("nope", "a", "b"), 'no column "nope"'),
        (lambda q: by_team(q).release().rate("len", TEAMS), "one column of numbers"),
        (lambda q: by_team(q).release().compare("len", ["a", 1, 0], ["b", 1]), "one group"),
        (lambda q: by_team(q).release().rate("len", 1), "surely above"),
        (lambda q: by_team(q).release().rate("len", 0), "above 0"),
        (lambda q: by_team(q).release().rate("d", 5), "not a count"),
    ],
)
def test_refusals(act, words):
    with pytest.raises(dp.ReticentError, match=words):
        act(noiseless(STAFF))


def test_a_release_draws_itself():
    release = by_team(noiseless(STAFF.with_columns(pl.col.d.replace("a", "<b>")))).release()
    assert len(release.plot().axes) >= 2
    assert "NOT PRIVATE" in release._repr_html_()


@pytest.mark.parametrize(("key", "count"), [("^a$", "*"), ("*", "^n$"), ("", "n_low")])
def test_any_name_can_be_shown(key, count, tmp_path):
    data, keys = pl.DataFrame({key: ["a", "b"] * 500}), pl.DataFrame({key: ["a", "b"]})
    query = context(data, ledger=tmp_path / "l.db", dataset="d").query(epsilon=1).group_by(key)
    query = query.agg(dp.len().alias(count), dp.len().alias("n")).with_keys(keys)
    release = query.rollup().release().rate(count, {key: ["a", "b"], "size": [500, 1000]})
    assert release.compare("rate", "a", "b")["difference"].item() == pytest.approx(0.5, abs=0.1)
    assert release.compare(count, "a", "b")["difference"].item() == pytest.approx(0, abs=50)
    assert to_csv(release.intervals()).count("\n") == 4
    assert "<table" in release._repr_html_()
    days = context({key: [datetime.date(2024, 1, 1)] * 500}, ledger=tmp_path / "l.db", dataset="e")
    counts = days.query(epsilon=1, delta=1e-6).group_by(key).agg(dp.len().alias(count)).release()
    assert "2024-01-01" in counts._repr_html_()


@pytest.mark.parametrize(
    "ask",
    [
        lambda q: q.count(name="\ud800"),
        lambda q: q.rename({"x": "\ud800"}).groupby(["\ud800"]).count(),
    ],
    ids=["statistic", "key"],
)
def test_a_name_that_no_frame_can_hold_is_refused_before_the_charge(ask):
    total = dp.ApproxDPBudget(1, 1e-6)
    session = dp.Session.from_dataframe(total, "p", pl.DataFrame({"x": [1, 2]}))
    with pytest.raises(InvalidInputError, match="not valid Unicode"):
        session.evaluate(ask(dp.QueryBuilder("p")), total)
    assert session.remaining_privacy_budget == total
