"""Steps and arithmetic after `agg` give what Polars gives, and a mistake costs nothing."""

import numpy as np
import polars as pl
import pytest
from polars import col
from polars.testing import assert_frame_equal

import reticent as dp

RANDOM = np.random.default_rng(5)
ROWS = pl.DataFrame(
    {
        "g": RANDOM.choice(["a", "b", "c"], 200),
        "t": RANDOM.integers(0, 5, 200),
        "x": RANDOM.integers(0, 9, 200),
        "y": pl.Series(RANDOM.integers(0, 4, 200)).replace(3, None),
    }
)
LABELS = pl.LazyFrame({"g": ["c", "a", "z"], "label": ["C", "A", "Z"], "n": [1, 2, 3]})
N, BOUNDS = col.n, (0, 8)


def context(loss=None):
    return dp.Context.compositor(ROWS, dp.unit_of(contributions=1), loss or dp.testing.unlimited())


def counted(query):
    return query.group_by("g", "t").agg(n=dp.len(), s=col.x.dp.sum(BOUNDS))


PLAIN = ROWS.lazy().group_by("g", "t").agg(n=pl.len().cast(int), s=col.x.sum()).sort("g", "t")
# Each step, and the columns that have an interval after it.
STEPS = [
    (lambda q: q.sort("n", "s", descending=True).head(4), "n s"),
    (lambda q: q.filter(N > 12, g="a").drop("s").rename({"n": "m"}), "m"),
    (lambda q: q.tail(6).reverse().slice(1, 3).unique("g", maintain_order=True), "n s"),
    (lambda q: q.select("g", share=(100 * N / N.sum().over("g")).round(1)), "share"),
    (lambda q: q.select(a=N.cum_sum(reverse=True), b=N.rolling_mean(4, center=True)), "a b"),
    (lambda q: q.select(a=N.diff().over("g"), b=N.pct_change(), c=N.shift(-2)), "a b c"),
    (lambda q: q.select(a=N.cum_sum().over("t", order_by="g", descending=True)), "a"),
    (lambda q: q.select(a=N / N.first(), b=(col.s - N * col.t).clip(0), c=-N.sqrt()), "a b c"),
    (lambda q: q.select(a=pl.when(N > 12).then(col.s), b=pl.sum_horizontal("n", "s")), "a b"),
    (lambda q: q.select(a=N.rank(), b=N.max() - N, c=N > 3, d=N.sort(), e=N * col.s), "e"),
    (lambda q: q.with_columns((col("n", "s") / 2).name.suffix("2")), "n s n2 s2"),
    (lambda q: q.select(a=N.mean(), b=col.s.sum() / N.sum(), c=N.max()), "a b"),
    (lambda q: q.group_by("t", maintain_order=True).agg(N.sum(), col.s.max()), "n"),
    (lambda q: q.group_by(col.t > 1, maintain_order=True).agg(col("n", "s").mean()), "n s"),
    (lambda q: q.group_by("t", maintain_order=True).head(1), "n s"),
    (lambda q: q.join(LABELS, on="g", how="left", maintain_order="left"), "n s"),
    (lambda q: q.join(LABELS, on="g", how="anti", maintain_order="left"), "n s"),
    (lambda q: q.join(LABELS, on="g", how="full", coalesce=True).sort("g", "t"), "n s"),
    (lambda q: q.pivot("g", on_columns=["a", "b"], index="t", values="n").sort("t"), ""),
    (lambda q: q.with_row_index(), "n s"),
    (lambda q: q.cast({"s": pl.String}).select("n", a=col.s.cast(int) + N), "n"),
    (
        lambda q: (
            q.group_by("g", "t", maintain_order=True)
            .agg(N.sum(), col.s)
            .select(a=col.s.list.sum() + N)
        ),
        "",
    ),
    (lambda q: q.select(a=N.sum().sum().over("g"), b=(N - N.mean()).sum().over("g")), "b"),
]


@pytest.mark.parametrize(("step", "ranged"), STEPS)
def test_a_step_gives_what_polars_gives(step, ranged):
    query, expected = step(counted(context().query())), step(PLAIN).collect()
    release = query.release()
    assert_frame_equal(release.collect(), expected)
    assert query.collect_schema() == expected.schema
    found = release.intervals()
    assert [name[:-4] for name in found.columns if name.endswith("_low")] == ranged.split()
    for name in ranged.split():
        # With no noise, an interval that was worked out for other rows would not be a point.
        assert ((found[f"{name}_high"] - found[f"{name}_low"]).fill_null(0) <= 0.0501).all()


def test_arithmetic_on_statistics():
    total = col.x.dp.sum(BOUNDS)
    query = context().query().group_by("g")
    query = query.agg(
        (100 * col("x", "y").dp.mean(BOUNDS)).round(1).name.suffix("%"),
        total,
        pl.lit("k").alias("kind"),
        each=total / dp.len(),
    )
    expected = ROWS.group_by("g").agg(
        (col("x", "y").mean() * 100).round(1).name.suffix("%"),
        col.x.sum(),
        kind=pl.lit("k"),
        each=col.x.mean(),
    )
    assert_frame_equal(query.release().collect(), expected.sort("g"))
    assert sorted(query.summarize()["column"]) == ["len", "x", "x_mean", "y_mean"]


def test_a_filter_within_a_statistic():
    kept = col.y.filter(col.x > 3)
    query = context().query()
    query = query.select(
        a=kept.dp.len(),
        b=kept.dp.null_count(),
        c=kept.drop_nulls().dp.len(),
        d=kept.dp.sum(BOUNDS),
        e=col.y.drop_nulls().dp.null_count(),
    )
    expected = ROWS.select(a=kept.len(), b=kept.null_count(), c=kept.count(), d=kept.sum(), e=0)
    assert query.release().collect().rows() == expected.rows()


def test_a_join_with_every_key_lists_them():
    query = context(dp.loss_of(epsilon=1)).query(epsilon=1).group_by("g").agg(dp.len())
    found = query.join(LABELS, on="g", how="right").release().intervals()
    assert found.select("g", "label").rows() == [("c", "C"), ("a", "A"), ("z", "Z")]
    assert found["len_high"].is_not_null().all()


def test_two_queries_are_joined_under_the_first_ones_budget():
    opened = context(dp.loss_of(epsilon=1))
    parts = opened.query(epsilon=1).group_by(col.x > 3).agg(dp.len())
    joined = parts.join(opened.query().select(all=dp.len()), how="cross")
    release = joined.select("x", share=col.len / col.all).release()
    assert release.intervals().columns == ["x", "share", "share_low", "share_high"]
    assert release.cost == opened.current_privacy_loss() == dp.loss_of(epsilon=1)


def test_steps_after_the_statistics_are_free(tmp_path):
    opened = dp.Context.compositor(
        ROWS, dp.unit_of(contributions=1), dp.loss_of(epsilon=1), ledger=tmp_path / "l", dataset="d"
    )
    query = opened.query(epsilon=1).group_by(col.x > 3).agg(dp.len())
    first = query.release().collect()
    assert_frame_equal(query.sort("len").head(2).release().collect(), first.sort("len").head(2))


def test_a_step_that_fails_on_the_values_loses_none():
    release = counted(context().query()).select(col.g.cast(int)).release()
    with pytest.raises(dp.ReticentError, match="holds them") as caught:
        release.collect()
    assert_frame_equal(caught.value.values, PLAIN.collect())


@pytest.mark.parametrize(
    ("mistake", "words", "base"),
    [
        (lambda q: counted(q).filter(col.x > 1), "only the grouping columns", ValueError),
        (lambda q: counted(q).select(N.dp.sum(BOUNDS)), "ordinary Polars aggregate", ValueError),
        (lambda q: counted(q).truncate_per_group(1), "before them", ValueError),
        (lambda q: counted(q).collect(), r"\.release\(\)", AttributeError),
        (lambda q: q.head(5), "after the statistics", AttributeError),
        (lambda q: q.fliter(True), "Did you mean filter", AttributeError),
        (lambda q: col.x.dp.max(), "quantile", AttributeError),
        (lambda q: dp.len().cum_sum(), "with_columns", AttributeError),
        (lambda q: q.select(col.x.dp.cdf([1, 2]), dp.len()), "stands alone", ValueError),
        (lambda q: q.select(col.x.dp.cdf([1, 2])).rollup(), "no totals", ValueError),
        (lambda q: counted(q).with_columns(N / N.sum()).rollup(), "before them", ValueError),
        (lambda q: q.group_by("g").agg(col.x.dp.cdf([1, 2])).release(), "with_keys", ValueError),
    ],
)
def test_a_mistake_is_refused_in_words(mistake, words, base):
    with pytest.raises(dp.ReticentError, match=words) as caught:
        mistake(context().query())
    assert isinstance(caught.value, base)


def test_a_distribution_function():
    query = context().query().group_by("g").agg(col.y.dp.cdf([0, 1, 5]).alias("below"))
    found = query.with_keys({"g": ["a", "b"]}).release().collect()
    rows = ROWS.filter(col.g != "c").join(pl.DataFrame({"edge": [0, 1, 5]}), how="cross")
    expected = rows.group_by("g", y="edge").agg(below=(col.y <= col.edge).mean())
    assert_frame_equal(found, expected.sort("g", "y"))


def test_a_join_does_not_round_a_key_to_another():
    halves = pl.DataFrame({"t": [0.5, 1.0], "label": ["half", "one"]})
    query = context().query().group_by("t").agg(dp.len()).join(halves, on="t", how="left")
    assert query.release().collect()["label"].to_list() == [None, "one", None, None, None]


@pytest.mark.parametrize("how", ["right", "full"])
def test_a_join_on_a_statistic_keeps_the_values_that_only_the_other_side_has(how):
    sizes = pl.DataFrame({"n": [-7, 200], "label": ["none", "all"]})
    query = context().query().select(n=dp.len()).join(sizes, on="n", how=how, coalesce=True)
    assert_frame_equal(query.release().collect().sort("n"), sizes)


def test_steps_after_a_roll_up_can_tell_its_totals_apart():
    query = context().query().group_by("g").agg(n=dp.len()).with_keys({"g": ["a", "b", "c"]})
    shares = query.rollup().filter(depth=1).with_columns(share=N / N.sum())
    found = shares.release().collect()
    assert shares.collect_schema() == found.schema
    assert found["share"].to_list() == pytest.approx((found["n"] / ROWS.height).to_list())
