"""Reuse changes what an answer costs, and never which question it answers."""

import numpy as np
import polars as pl
import pytest
from frontends.reuse.exploring import AMPLE, BY_REGION, SURVEY, TOTAL, opened, path

import reticent as dp
from reticent.testing import seeded, unlimited

PEOPLE = dp.unit_of(identifier="id")
# Each person has one row in each group, and one in a group that is not listed.
VISITS = pl.DataFrame({"id": np.repeat(np.arange(500), 5), "g": list("abcd?") * 500})
# Each person has one row in (a, x) and one in (b, y). The other cells have none.
DIAGONAL = pl.DataFrame(
    {"id": np.repeat(np.arange(5000), 2), "g": ["a", "b"] * 5000, "h": ["x", "y"] * 5000}
)
STAFF = pl.DataFrame(
    {"id": range(4000), "g": ["junior", "senior"] * 2000, "pay": [10.0, 1000.0] * 2000}
).with_columns(odd=pl.col.id % 4 < 2)


def declared(folder, rows, unit, columns, reuse=True):
    folder.mkdir(exist_ok=True)
    rows.write_parquet(folder / "data.parquet")
    (folder / "data.toml").write_text(
        f'version = 1\nname = "data"\nsource = "data.parquet"\nledger = "ledger.db"\n'
        f"reuse = {str(reuse).lower()}\n[unit]\n{unit}\n[budget]\nrho = 1000\n[columns]\n{columns}"
    )
    return dp.Context.from_file(folder / "data.toml")


def visits(folder, limits, reuse=True):
    columns = 'id = {type = "int"}\ng = {type = "string", keys = ["a", "b", "c", "d"]}'
    return declared(folder, VISITS, f'identifier = "id"\n{limits}', columns, reuse)


@pytest.mark.parametrize(
    ("limits", "text"),
    [
        ("max_rows = 1", "SELECT g, COUNT(*) AS n FROM data GROUP BY g"),
        ("max_rows = 1\nmax_groups = 4", "SELECT COUNT(*) AS n FROM data"),
        ("max_rows = 4\nmax_groups = 1", "SELECT g, COUNT(*) AS n FROM data GROUP BY g"),
        ("max_rows = 1", "SELECT COUNT(*) FILTER (WHERE g = 'a') AS n FROM data"),
        ("max_rows = 1", "SELECT g, COUNT(*) AS n FROM data GROUP BY ROLLUP (g)"),
    ],
)
def test_a_lone_query_limits_a_person_as_it_would_without_reuse(tmp_path, limits, text):
    """A ledger refuses seeded noise. Each bound is over 7 deviations of noise and sampling."""
    ours, theirs = (visits(tmp_path / str(x), limits, x) for x in (True, False))
    ours.batch(
        {"g": ours.sql("SELECT g, COUNT(*) FROM data GROUP BY ROLLUP (g)")}, rho=500
    ).release()
    expected = theirs.sql(text, rho=10).release()
    query = ours.sql(text, accuracy=3)
    for release in query.release(), query.release(spend=False), ours.sql(text, rho=10).release():
        total = release.collect()["n"].sum()
        assert total == pytest.approx(expected.collect()["n"].sum(), abs=95)


def test_a_lone_query_with_the_same_limit_draws_on_residuals(tmp_path):
    context = visits(tmp_path, "max_rows = 2")
    context.sql("SELECT COUNT(*) AS n FROM data WHERE g <> 'a'", rho=10).release()
    again = context.sql("SELECT COUNT(*) AS m FROM data WHERE g <> 'a'", rho=1)
    assert path(again) == "stored residuals, for free"


@pytest.mark.parametrize("total", [dp.loss_of(rho=100), dp.loss_of(100)], ids=str)
def test_residuals_of_different_samples_are_not_combined(total):
    context = opened(total, DIAGONAL, PEOPLE, keys={"g": ["a", "b"], "h": ["x", "y"]})

    def counts(*by, **aim):
        return context.query(**aim).truncate_per_group(1).group_by(*by).agg(dp.len(signed=True))

    with seeded(0):
        for by in "g", "h":
            counts(by, accuracy=2).release()
        first = counts("g", "h", accuracy=4).release()
        sharper = counts("g", "h", accuracy=3).release()
        for release in first, sharper, counts("g", "h").release(spend=False):
            assert release.collect()["len"][1:3].abs().max() <= 5
        assert counts("h", accuracy=30).release().cost.amount == 0
    rests_on = context.ledger.history()["rests_on"].to_list()
    assert rests_on[-6:] == [[], [], [], [], [sharper.entry], rests_on[-1]]
    assert len(rests_on[-1]) == 1


def test_rows_that_are_kept_in_order_still_pay_the_difference():
    context = opened(AMPLE, DIAGONAL, PEOPLE, keys={"g": ["a", "b"]})

    def counts(rho):
        rows = context.query(rho=rho).truncate_per_group(1, keep="first")
        return rows.group_by("g").agg(dp.len())

    counts(0.001).release()
    assert counts(0.004).cost().rho == pytest.approx(0.003, rel=0.02)


@pytest.mark.parametrize("clipped", [False, True])
@pytest.mark.parametrize("keys", ["listed", "declared", "chosen"])
def test_a_choice_from_some_rows_is_not_used_for_others(clipped, keys):
    rows = STAFF.with_columns(g=pl.when(pl.col.pay < 99).then("g").otherwise(pl.col.id.cast(str)))
    unit, listed = PEOPLE if clipped else None, {"g": ["junior"]}
    context = opened(dp.loss_of(40, 1e-6), rows, unit, keys=listed if keys == "declared" else {})

    def summed(by, **delta):
        query = context.query(epsilon=5, **delta)
        query = query.clip_per_person() if clipped else query
        total = pl.col.pay.dp.sum((0, 1000) if clipped else "auto")
        return query.group_by(by).agg(total) if by else query.select(total)

    with seeded(0):
        first = summed("g", delta=1e-7)
        first = first.with_keys(pl.DataFrame(listed)) if keys == "listed" else first
        assert first.release().collect().height == 1
        assert summed(None).release().collect().item() == pytest.approx(2_020_000, rel=0.05)


def test_a_choice_is_shared_where_the_same_rows_were_seen(tmp_path):
    columns = (
        'pay = {type = "float"}\nodd = {type = "bool"}\n'
        'g = {type = "string", keys = ["junior", "senior"], exhaustive = true}'
    )
    context = declared(tmp_path, STAFF, "contributions = 1", columns)

    def query(aggregate, rest):
        return context.sql(f"SELECT {aggregate}(pay, 'auto') FROM data {rest}", rho=1)

    query("SUM", "GROUP BY g").release()
    for rest in "", "GROUP BY odd", "GROUP BY g, odd":
        assert path(query("AVG", rest)).endswith("with remembered bounds")
    juniors = "GROUP BY g USING KEYS ['junior']"
    assert "remembered" not in path(query("SUM", juniors))
    query("SUM", juniors).release()
    assert path(query("AVG", juniors)).endswith("with remembered bounds")


@pytest.mark.parametrize("total", [dp.loss_of(10), dp.loss_of(rho=1)], ids=str)
@pytest.mark.parametrize("clipped", [False, True])
def test_a_far_larger_budget_chooses_again(total, clipped):
    context = opened(total, STAFF, PEOPLE if clipped else None, keys={})

    def summed(share):
        query = context.query(share=share)
        query = query.clip_per_person() if clipped else query
        return query.select(pl.col.pay.dp.sum((0, 1000) if clipped else "auto"))

    with seeded(0):
        summed(1e-5).release()
        assert "remembered" in path(summed(1.5e-5))
        assert "remembered" not in path(summed(0.4))
        sharp = summed(0.4).release()
        assert sharp.collect().item() == pytest.approx(2_020_000, rel=0.05)
        summed(2e-5).release(fresh=True)
        assert summed(0.5).release().chosen == sharp.chosen


@pytest.mark.parametrize("total", [dp.loss_of(1), TOTAL], ids=str)
@pytest.mark.parametrize("fresh", [False, True])
def test_a_public_length_meets_any_accuracy_for_nothing(total, fresh):
    context = opened(total, margins=[dp.polars.Margin(invariant="lengths")])
    release = context.sql("SELECT COUNT(*) FROM data", accuracy=10).release(fresh=fresh)
    assert (release.collect().item(), release.cost.amount) == (SURVEY.height, 0)
    assert "no answer stored" not in context.ledger.history()["status"].to_list()


def test_an_infinite_budget_gives_the_exact_answer():
    context = opened(unlimited())
    context.sql(BY_REGION, epsilon=0.01).release()
    exact = context.sql(BY_REGION, share=1).release().collect()
    assert exact["n"].to_list() == SURVEY.group_by("region").len().sort("region")["len"].to_list()
