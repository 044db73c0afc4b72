"""Random plans on hostile values: every engine gives Polars' integers, and keeps its bounds."""

import os
import random

import numpy as np
import polars as pl
import pytest
from core.stability import people_plans, row_plans
from support import integers_before_noise, spendthrift, worst_stretch

import reticent as dp

# Set this to try that many times as many plans.
MORE = int(os.environ.get("RETICENT_MORE_PLANS", "1"))


def plans_for(engine, on_spark, on_duckdb):
    return MORE * (on_spark if engine.is_spark else on_duckdb)


def integers(query):
    found = integers_before_noise(query, with_samples=False)
    return [[(key, row.tolist()) for key, row in by_key.items()] for _, by_key, _ in found]


def people_queries(tables, rng, identifiers, slack):
    """One random query, on each of the tables. It is None where the plan is refused."""
    measure, seed = rng.choice(["epsilon", "rho"]), rng.random()
    unit = dp.unit_of(contributions=identifiers, identifier="id")
    loss = dp.loss_of(**{measure: 1}, delta=1e-6)
    opened = (dp.Context.compositor(data(), unit, loss) for data in tables)
    try:
        first = people_plans.random_query(next(opened), measure, seed, slack)
    except dp.ReticentError:
        return None
    return [first, *(people_plans.random_query(each, measure, seed, slack) for each in opened)]


def test_row_level_plans_give_the_same_integers(engine, request):
    rng = random.Random(request.node.name)
    for _ in range(plans_for(engine, 8, 20)):
        unit, margins = rng.choice(list(row_plans.UNITS.values()))
        build, loss = row_plans.random_query(rng), {rng.choice(["epsilon", "rho"]): 1}
        rows = pl.DataFrame(row_plans.some_rows(rng, rng.choice([0, 40, 40])), row_plans.SCHEMA)
        ours, theirs = (
            integers(build(spendthrift(data, unit, margins=margins, delta=1e-6, **loss)))
            for data in (rows, engine.load(rows))
        )
        assert theirs == ours


@pytest.mark.slow
def test_plans_over_people_give_the_same_integers_where_no_sample_is_drawn(engine, request):
    rng, done = random.Random(request.node.name), 0
    while done < plans_for(engine, 5, 20):
        rows = people_plans.neighbours(rng, 2)[1]
        tables = [lambda rows=rows: rows, lambda rows=rows: engine.load(rows)]
        if queries := people_queries(tables, rng, 2, slack=5000):
            assert integers(queries[1]) == integers(queries[0])
            done += 1


@pytest.fixture
def paired_salts(monkeypatch):
    """A sample is a function of the salt and a block's rows, so one salt pairs two neighbours."""
    monkeypatch.setattr("reticent.engines.opening.uniform_below_each", lambda n: np.full_like(n, 7))


@pytest.mark.usefixtures("paired_salts")
@pytest.mark.slow
def test_no_integer_moves_further_than_claimed_where_truncation_binds(usual_engine):
    rng, stretches = random.Random(1), []
    while len(stretches) < plans_for(usual_engine, 6, 16):
        identifiers = rng.choice([1, 2])
        pair = people_plans.neighbours(rng, identifiers)
        tables = [lambda rows=rows: usual_engine.load(rows) for rows in pair]
        if queries := people_queries(tables, rng, identifiers, slack=1):
            stretches.append(worst_stretch(*queries))
    # Some pair reaches its bound, so a claim that was any lower would fail.
    assert max(stretches) == 1
