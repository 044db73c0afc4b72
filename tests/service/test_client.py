"""dp.connect gives what a local context gives."""

from fractions import Fraction

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from service.serving import admit, declare, serving

import reticent as dp

pytestmark = pytest.mark.thorough

REGIONS = {"region": ["north", "south"]}


def by_region(context, *statistics, **budget):
    return context.query(**budget).group_by("region").agg(*statistics).with_keys(REGIONS)


def public(context, name):
    return context.public_tables[name] if hasattr(context, "public_tables") else COASTS


COASTS = pl.DataFrame({**REGIONS, "coast": ["cold", "warm"]})
MEAN = pl.col.age.dp.mean((0, 100))
COUNTS = "SELECT region, age > 40 AS old, COUNT(*) AS n FROM staff GROUP BY "
QUICK = {
    "a plan, with later steps": lambda c: (
        by_region(c, dp.len(), MEAN, epsilon=Fraction(1, 3))
        .with_columns(twice=2 * pl.col.len)
        .sort("len")
    ),
    "SQL, with a public table": lambda c: c.sql(
        "SELECT coast, AVG(pay) AS pay, SUM(age) / COUNT(*) AS age FROM staff "
        "JOIN regions USING (region) GROUP BY coast USING KEYS ['cold', 'warm'] ORDER BY pay",
        share=0.001,
    ),
}
OTHERS = {
    "chosen keys": lambda c: c.query(epsilon=2, delta=1e-6).group_by("note").agg(dp.len()),
    "a public table joined": lambda c: (
        c.query(epsilon=1).join(public(c, "regions"), "region").select(pl.col.coast.dp.n_unique())
    ),
    "a quantile and chosen bounds": lambda c: c.query(epsilon=2).select(
        pl.col.age.dp.median(range(100)), pl.col.pay.dp.mean("auto")
    ),
    "groups of several people": lambda c: (
        c.query(epsilon=1)
        .group_by("day")
        .agg(pl.col.age.median(), pl.col.note.max())
        .select(MEAN, pl.col.note.dp.n_unique())
    ),
    "an accuracy": lambda c: c.query(accuracy=7).filter(pl.col.age > 30).select(dp.len()),
    "a roll-up": lambda c: by_region(c, dp.len(), epsilon=1.5).rollup(),
    "a roll-up of a quotient": lambda c: c.sql(
        "SELECT region, SUM(age) / COUNT(*) AS mean FROM staff GROUP BY region", epsilon=3
    ).rollup(),
    "grouping sets": lambda c: c.sql(COUNTS + "CUBE (region, old)", epsilon=1),
    "a union": lambda c: c.sql(
        "SELECT COUNT(*) AS n FROM staff WHERE id < 9 UNION ALL SELECT COUNT(day) FROM staff",
        epsilon=1,
    ),
    "two queries joined": lambda c: by_region(c, dp.len(), epsilon=0.7).join(
        by_region(c, MEAN), on="region"
    ),
    "SQL with keys added": lambda c: c.sql(
        "SELECT note, COUNT(*) AS n FROM staff GROUP BY note", epsilon=1
    ).with_keys({"note": ["secret-1", "none"]}),
    "a distribution function": lambda c: c.query(epsilon=1).select(pl.col.age.dp.cdf([30, 50])),
    "dates as keys": lambda c: c.sql(
        "SELECT day, CORR(age, pay) FROM staff GROUP BY day USING KEYS [DATE '2024-01-02']",
        epsilon=1,
    ),
}


def assert_same(remote, local):
    assert_frame_equal(remote.intervals(0.1), local.intervals(0.1))
    facts = ((x.entry, x.cost, x.notes, x.guarantee, x.chosen) for x in (remote, local))
    assert next(facts) == next(facts)
    assert remote._repr_html_() == local._repr_html_()


@pytest.mark.parametrize(
    "build",
    [
        *(pytest.param(x, id=name) for name, x in QUICK.items()),
        *(pytest.param(x, id=name, marks=pytest.mark.thorough) for name, x in OTHERS.items()),
    ],
)
def test_the_curator_finds_the_same_release_stored(server, token, declaration, build):
    context, local = server.connect(token), dp.Context.from_file(declaration)
    query = build(context)
    assert_frame_equal(query.summarize(0.05), build(local).summarize(0.05))
    assert_frame_equal(query.summarize(), build(local).summarize())
    cost, release = query.cost(), query.release()
    assert cost == release.cost == context.current_privacy_loss()
    assert not build(local).cost().amount
    assert_same(release, build(local).release())


def test_a_batch_agrees_and_allows_for_sampling(server, token, declaration):
    def batch(context):
        total = context.query().filter(pl.col.id >= 0).select(dp.len())
        queries = {"by": context.sql(COUNTS + "ALL"), "total": total}
        return context.batch(queries, epsilon=4, weights={"by": 3})

    context = server.connect(token)
    assert batch(context).cost() == dp.loss_of(epsilon=4)
    assert set(batch(context).summarize(0.05)["query"]) == {"by", "total"}
    releases, stored = batch(context).release(), batch(dp.Context.from_file(declaration)).release()
    for name, release in releases.items():
        assert_same(release, stored[name])
    groups = "n", ("north", True), ("south", True)
    assert_frame_equal(*(x["by"].compare(*groups, sampling=True) for x in (releases, stored)))
    assert context.remaining_privacy_loss().epsilon == 196
    assert context.history()["cost"].to_list() == ["epsilon=4"]


def test_what_is_the_curator_s_is_refused(server, token):
    context = server.connect(token)
    count = context.query(epsilon=1).filter(pl.col.id > 3).select(dp.len())
    own = pl.DataFrame({"id": [7, 7], "x": [1000, 2000]})
    series = context.query(epsilon=1).group_by("id").agg(dp.len()).with_keys({"id": [1, 2]})
    for attempt, cause in [
        (lambda: count.release(fresh=True), "cannot replace"),
        (lambda: context.ledger, "the curator's"),
        (lambda: context.sql("SELECT 1", tables={"t": own}), "curator's public tables"),
        (context.query(epsilon=1).join(own, "id").select(dp.len()).release, "curator's public"),
        (series.running_total(by="id", horizon=2).release, "queries and batches alone"),
        (lambda: dp.connect(server.url, token="wrong"), "token"),
        (lambda: dp.connect(server.url, token=token, dataset="other"), '"staff"'),
        (lambda: dp.connect("file:///etc", token=token), "address"),
    ]:
        with pytest.raises(dp.ReticentError, match=cause):
            attempt()
    with pytest.raises(dp.BudgetExceededError) as refused:
        context.query(epsilon=201).select(dp.len()).release()
    assert (refused.value.needed.epsilon, refused.value.remaining.epsilon) == (201, 200)
    assert context.history().is_empty()
    assert token not in repr([context, vars(context), count])


def test_made_up_rows_follow_the_declaration_and_are_free(server, token):
    context = server.connect(token)
    rows = context.made_up_rows(500)
    assert rows.schema == context.query().collect_schema()
    assert set(rows["region"]) == {"north", "south"}
    assert 0 <= rows["pay"].min() < 10 < 190 < rows["pay"].max() <= 200
    assert not rows["note"].str.contains("secret").any()
    release = QUICK["SQL, with a public table"](context.practice()).release()
    assert "made up" in release.guarantee
    assert context.current_privacy_loss().epsilon == 0


@pytest.mark.slow
def test_reuse_a_gaussian_total_and_periods_are_served(tmp_path):
    gaussian = 'epsilon = 5.0, delta = 1e-5, composition = "gaussian"'
    path = declare(tmp_path, budget=gaussian, reuse=True)
    daily = declare(tmp_path, "daily", unit='identifier = "id", per = "day"', count=900)
    with daily.open("a") as file:
        file.write('[partitions]\ncolumn = "day"\nevery = "day"\n')
    tokens = admit(path, "ann"), admit(path, "bob"), admit(daily, "ann")
    with serving(tmp_path, path, daily) as server:
        ann, bob, days = map(server.connect, tokens)
        first = ann.sql(COUNTS + "ALL", share=0.1).release()
        assert first.cost.share == Fraction(1, 10) == ann.remaining_privacy_loss().share
        total = bob.sql("SELECT COUNT(*) AS n FROM staff WHERE region = 'north'", accuracy=500)
        ann.sql("SELECT region, COUNT(*) AS n FROM staff GROUP BY ALL", share=0.05).release()
        assert total.release().collect()["n"].item() == pytest.approx(750, abs=100)
        assert total.release(spend=False).cost.share == 0 == bob.current_privacy_loss().share

        by_day = "SELECT day, COUNT(DISTINCT id) AS n FROM daily GROUP BY day"
        release = days.sql(by_day, epsilon=150).release()
        assert release.cumulative("n", by="day").collect()["cumulative"].to_list() == [
            300,
            600,
            900,
        ]
        assert_same(release, dp.Context.from_file(daily).sql(by_day, epsilon=150).release())
        assert days.remaining_privacy_loss().epsilon == 50
