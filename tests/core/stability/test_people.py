"""Random plans over people with many rows: adding one moves no integer further than claimed."""

import random

import numpy as np
import pytest
from core.stability.people_plans import neighbours, random_query
from support import context, worst_stretch

import reticent as dp
from reticent.engines.polars import tables
from reticent.frontends.steps import DropExcess, DropNonUnique


@pytest.fixture(autouse=True)
def paired_draws(monkeypatch):
    """Pair the random choices of two neighbours: both take the same places among sorted rows."""
    collect = tables.Lowering.collect

    def in_order(self, frame, keys):
        return collect(self, tables.Frame(frame.lazy.sort(frame.names.values()), frame.names), keys)

    monkeypatch.setattr("reticent.engines.opening.uniform_below_each", np.zeros_like)
    monkeypatch.setattr(tables.Lowering, "collect", in_order)


@pytest.mark.parametrize("measure", ["epsilon", pytest.param("rho", marks=pytest.mark.thorough)])
@pytest.mark.parametrize("identifiers", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_no_integer_moves_further_than_claimed(measure, identifiers):
    rng = random.Random(f"{measure} {identifiers}")
    unit = dp.unit_of(contributions=identifiers, identifier="id")
    stretches = []
    while len(stretches) < 70:
        frames = neighbours(rng, identifiers)
        opened = [
            dp.Context.compositor(data, unit, dp.loss_of(**{measure: 1}, delta=1e-6))
            for data in frames
        ]
        seed = rng.random()
        try:
            first = random_query(opened[0], measure, seed)
        except dp.ReticentError:
            continue
        stretches.append(worst_stretch(first, random_query(opened[1], measure, seed)))
    # Some pair reaches its bound, so a claim that was any lower would fail.
    assert max(stretches) == 1


@pytest.mark.parametrize(
    ("left", "right", "rows"),
    [
        (DropExcess(2), DropExcess(3), 3 * 2 + 2 * 2),
        (DropExcess(2), DropNonUnique(), 1 * 2 + 2 * 1),
        (DropNonUnique(), DropNonUnique(), 2),
    ],
)
def test_a_self_join_by_key_counts_both_sides(left, right, rows):
    query = context({"h": [1]}).query(epsilon=1)
    joined = query.join(query, "h", truncation=(left, right)).select(dp.len())
    assert joined.summarize()["scale"].item() == rows
