"""Samples in SQL: within their bounds, fair, and a function of the rows alone."""

import numpy as np
import polars as pl
import pytest
from engines.sampling import PERSON, assert_near, counts, everyone_has
from support import noiseless, rows

import reticent as dp


def test_a_sample_does_not_depend_on_order_or_partitions(engine):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.integers(0, n, 2000) for name, n in (("id", 40), ("g", 9))})
    table = table.with_columns(x=rng.choice([0.0, -0.0, np.nan, 1.5], 2000))

    def sample(data):
        query = noiseless(data, PERSON)
        cut = query.truncate_num_groups(4, by=["g"]).truncate_per_group(2, by=["g"])
        both = cut.join(cut, "g", truncation=(dp.TruncationStrategy.DropExcess(3),) * 2)
        with dp.testing.seeded(0):
            return rows(both.group_by("g", "id").agg(pl.col.x.dp.sum((0, 2))))

    shuffled = engine.load(table.sample(fraction=1, shuffle=True, seed=1))
    assert sample(engine.load(table)) == sample(
        shuffled.repartition(3) if engine.is_spark else shuffled
    )


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("nulls_last", [False, True])
def test_sorting_puts_null_and_nan_where_polars_does(engine, descending, nulls_last):
    table = pl.DataFrame({"id": 1, "x": [None, float("nan"), -1.0, 2.0], "g": list("aBbA")})

    def kept(data, by):
        keep = dp.polars.SortBy(by, descending=descending, nulls_last=nulls_last)
        return rows(
            noiseless(data, PERSON).truncate_per_group(2, keep=keep).group_by("g").agg(dp.len())
        )

    for by in "xg":
        assert kept(engine.load(table), by) == kept(table, by)


def test_steps_that_need_an_order_are_refused_before_any_charge(usual_engine):
    context = dp.Context.compositor(
        usual_engine.load(everyone_has(1)), PERSON, dp.loss_of(epsilon=1)
    )
    query = context.query(epsilon=1)
    for step in (
        query.truncate_per_group(1, keep="first").select(dp.len()),
        query.group_by("id").agg(pl.col.g.last()).select(pl.col.g.dp.sum((0, 1))),
    ):
        with pytest.raises(dp.ReticentError, match="needs the rows in order"):
            step.release()
    assert context.remaining_privacy_loss() == dp.loss_of(epsilon=1)


def test_groups_that_differ_by_where_their_null_is_have_the_same_chance(usual_engine):
    table = everyone_has(1, None).with_columns(h=pl.when(pl.col.g.is_null()).then(1))
    query = noiseless(usual_engine.load(table), PERSON).truncate_num_groups(1, by=["g", "h"])
    assert_near(counts(query.truncate_per_group(1)), [0.5, 0.5])
