"""Samples in SQL: within their bounds, fair, and a function of the rows alone."""

import numpy as np
import polars as pl
import pytest
from support import noiseless, rows

import reticent as dp
from reticent.core.stability.queries import analyse
from reticent.core.totals import Rows

PERSON = dp.unit_of(contributions=1, identifier="id")
PEOPLE = 3000


def everyone_has(*values):
    """Each person has these values of g, in rows that are otherwise alike."""
    return pl.DataFrame({"id": np.repeat(range(PEOPLE), len(values)), "g": [*values] * PEOPLE})


def counts(query):
    with dp.testing.seeded(0):
        return [n for _, n in rows(query.group_by("g").agg(dp.len()))]


def assert_near(found, chances):
    """Each count is binomial. Five standard errors would catch a chance that is 20% off."""
    for count, chance in zip(found, chances, strict=True):
        assert abs(count - PEOPLE * chance) <= 5 * (PEOPLE * chance * (1 - chance)) ** 0.5


def test_every_row_has_the_same_chance_even_beside_its_copies(usual_engine):
    query = noiseless(usual_engine.load(everyone_has(1, 1, 1, 2, 3)), PERSON)
    for keep in ("sample", dp.polars.SortBy(pl.col.g * 0)):
        found = counts(query.truncate_per_group(1, keep=keep))
        assert sum(found) == PEOPLE
        assert_near(found, [0.6, 0.2, 0.2])
    assert sum(counts(query.truncate_per_group(3))) == 3 * PEOPLE


def test_every_group_has_the_same_chance(usual_engine):
    query = noiseless(usual_engine.load(everyone_has(1, 1, 1, 2, 3)), PERSON)
    found = counts(query.truncate_num_groups(2, by=["g"]).truncate_per_group(1, by=["g"]))
    assert sum(found) == 2 * PEOPLE
    assert_near(found, [2 / 3] * 3)


def test_each_release_draws_its_own_sample(usual_engine):
    query = noiseless(usual_engine.load(everyone_has(*range(20))), PERSON)
    counted = query.truncate_per_group(1).group_by("g").agg(dp.len())
    assert rows(counted) != rows(counted)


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


def test_reading_twice_keeps_the_same_rows(usual_engine):
    """As a retried task does, and a later stage of the same release."""
    query = noiseless(usual_engine.load(everyone_has(*range(20))), PERSON)
    counted = query.truncate_per_group(2).group_by("g").agg(dp.len())
    shape = analyse(counted._aggregate, counted._curator.catalog)
    reading = counted._curator.engine.read(shape.query, shape.keys.schema, shape.person)
    first, second = (reading.cells([Rows()]).exact.totals[Rows()].tolist() for _ in range(2))
    assert first == second
    assert sum(first) == 2 * PEOPLE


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
