"""Batches, reuse, previews, the stored form and the core's checks all take the new steps."""

from dataclasses import replace

import polars as pl
import pytest
from frontends.within.people import PERSON, visits
from support import context

import reticent as dp
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import from_json, to_json
from reticent.core.plan.types import FLOAT
from reticent.core.validation import validate
from reticent.postprocess.wording import in_words

VISITS = visits()
KEYS = {"g": ["a", "b"]}
X = pl.col.x


def queries(opened, **budget):
    rows, limited = opened.query(**budget), opened.query(**budget).truncate_per_group(9)
    tables = {
        "first": rows.sort("t").unique("id", keep="first"),
        "later": limited.filter(X.shift().over("id", order_by="t") > 0),
        "items": limited.explode("tags", limit=3),
        "as of": rows.join_asof(rows.select("id", "t", "x"), on="t", by="id").truncate_per_group(9),
    }
    found = {name: each.group_by("g").len().with_keys(KEYS) for name, each in tables.items()}
    found["long"] = limited.unpivot(["x", "n"]).group_by("variable").agg(pl.col.value.dp.count())
    found["sql"] = opened.sql(
        "SELECT g, COUNT(*) FROM (SELECT DISTINCT ON (id) g FROM data ORDER BY t) "
        "GROUP BY g USING KEYS ['a', 'b']",
        **budget,
    )
    return found


def exact():
    opened = context(VISITS, PERSON, dp.testing.unlimited())
    return {name: query.release().collect() for name, query in queries(opened).items()}


def assert_near(found, expected):
    assert found.shape == expected.shape
    assert (found[:, -1] - expected[:, -1]).abs().max() < 0.6


@pytest.mark.slow
@pytest.mark.parametrize("reuse", [False, True])
def test_a_batch_and_reuse_give_the_same_tables(reuse):
    opened = context(VISITS, PERSON, dp.loss_of(rho=10**9), reuse=reuse)
    released, expected = opened.batch(queries(opened), rho=10**7).release(), exact()
    for name, query in queries(opened, rho=10**7).items():
        assert_near(released[name].collect(), expected[name])
        assert_near(query.release().collect(), expected[name])


@pytest.mark.slow
def test_each_has_a_preview():
    for query in queries(context(VISITS, PERSON), epsilon=1).values():
        assert str(query.preview(VISITS.clone().head(30), repeats=2))


def test_each_is_stored_read_back_and_put_in_words():
    for query in queries(context(VISITS, PERSON), epsilon=1).values():
        text = to_json(query._aggregate, rows=True)
        assert to_json(from_json(text), rows=True) == text
        assert "public table" not in in_words(query._aggregate)


def test_the_core_refuses_steps_that_no_front_end_builds():
    rows = context(VISITS, PERSON).query()
    window = rows.with_columns(X.cum_max().over("id", order_by="t"))._frame.table.table
    (made,), items = window.columns, rows.explode("tags", limit=1)._frame.table.table

    def changed(**fields):
        return replace(window, columns=(replace(made, **fields),))

    for step, words in [
        (replace(window, by=(made.input,)), "mix the rows"),
        (changed(name="id"), "more than one column"),
        (changed(function="count", dtype=FLOAT), "wrong type"),
        (changed(function="median"), "no window function"),
        (changed(start=1), "backwards"),
        (changed(start=-(10**9)), "too long"),
        (changed(start=-1, peers=True), "ties"),
        (plan.Repeat(window, "id", ("a",)), "more than one column"),
        (plan.Repeat(window, "copy", ("a", "a")), "labels"),
        (plan.Repeat(window, "copy", ()), "labels"),
        (replace(items, limit=0), "below 1"),
        (replace(items, items=replace(items.items, name="id")), "more than one column"),
        (replace(items, items=replace(made.input, name="new")), "Only a list"),
    ]:
        with pytest.raises(dp.ReticentError, match=words):
            validate(step, rows._curator.catalog)
