"""Neighbours against the claimed distances of tables and residuals, and what the core refuses."""

from dataclasses import replace
from fractions import Fraction
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from support import context, funded

import reticent as dp
from reticent.core.mechanisms.residuals import Movement, TableMechanism, Tabulation, centred, cover
from reticent.core.plan.expressions import Column
from reticent.core.plan.tables import Dimension, Scan, Workload
from reticent.core.release import release
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.workload import Strategy, WorkloadJob
from reticent.postprocess.answers import Estimator

RHO = dp.loss_of(rho=1)


def movement(change, rows=1):
    bounds = ContributionBounds(rows, rows, rows, change)
    return Movement(bounds, bounds)


@pytest.mark.parametrize("shape", [(2,), (5,), (2, 2), (3, 4), (4, 2, 3)])
@pytest.mark.parametrize("residual", [True, False])
@pytest.mark.parametrize("change", [Change.ADD_OR_REMOVE, Change.REPLACE])
def test_the_squared_distance_is_the_largest_between_neighbours(shape, residual, change):
    rows = [row.reshape(shape) for row in np.eye(np.prod(shape), dtype=np.int64)]
    rows = [centred(row) if residual else row for row in rows]
    gaps = rows + [a - b for a, b in combinations(rows, 2)] * (change is Change.REPLACE)
    l1, squared = movement(change, rows=3).distances(shape, Tabulation((), residual))
    assert max(((3 * gap) ** 2).sum() for gap in gaps) == squared
    assert max(abs(3 * gap).sum() for gap in gaps) <= l1


def test_a_residual_of_huge_counts_is_exact():
    table = np.array([[2**62, 0], [1, 2**62]])
    assert centred(table).tolist() == [[2**63 - 1, 1 - 2**63], [1 - 2**63, 2**63 - 1]]


def test_the_noise_has_the_scale_that_it_states():
    """A scale that is 20% wrong is 28 standard errors away."""
    mechanism = TableMechanism(
        Tabulation((0, 1), True), (100, 100), 1, movement(Change.ADD_OR_REMOVE)
    )
    with dp.testing.seeded(1):
        found = mechanism.measure(np.zeros((100, 100), np.int64), RHO, funded(RHO))
    assert found.draw.scale * found.terms["step"] == pytest.approx((0.99**2 / 2) ** 0.5)
    assert found.vectors[0].std() == pytest.approx(found.draw.scale, rel=0.03)


def test_a_few_wide_tables_hold_all_the_pairs():
    pairs, sizes = list(combinations(range(9), 2)), [8] * 9
    wide = cover(pairs, sizes, 8**5)
    assert all(set(pair) <= set(wide[pair]) and len(wide[pair]) <= 5 for pair in pairs)
    assert len(set(wide.values())) <= 6


@pytest.mark.parametrize(
    ("unit", "margins", "limit"),
    [
        ({"contributions": 2}, None, None),
        ({"changes": 2}, None, None),
        ({"contributions": 1}, [dp.polars.Margin(invariant="lengths")], None),
        ({"identifier": "id"}, None, 3),
    ],
)
@pytest.mark.parametrize("loss", [RHO, dp.loss_of(epsilon=1), dp.loss_of(epsilon=1, delta=1e-6)])
@pytest.mark.thorough
def test_no_neighbour_loses_more_than_a_batch_costs(unit, margins, limit, loss):
    unit, schema = dp.unit_of(**unit), {"id": int, "g": str, "x": float, "n": int}
    pairs = dp.testing.neighbours(
        schema, unit, {"x": (0, 9), "n": (0, 2)}, {"g": ["a", "b"]}, margins
    )
    opened = context(pairs[0].first, unit, loss, margins=margins)
    rows = opened.query().truncate_per_group(limit) if limit else opened.query()
    keys = dp.KeySet.from_dict({"g": ["a", "b"], "n": [0, 1, 2]})
    batch = opened.batch(
        {
            "both": rows.group_by("g", "n").agg(dp.len()).with_keys(keys),
            "mean": rows.group_by("g").agg(pl.col.x.dp.mean((0, 9))).with_keys({"g": ["a", "b"]}),
            "sum": rows.filter(pl.col.n > 0).select(pl.col.x.dp.sum((-3, 9))),
        },
        loss,
    )
    found = dp.replay(batch, pairs, seed=0)
    assert found.passed, found
    assert found.loss > 0.3


class _Raw(Estimator):
    def answer(self, table):
        return table


def job(dimensions, tabulations, spends=RHO):
    question = Workload(Scan("data"), tuple(dimensions), "")
    return WorkloadJob(question, RHO, "", _Raw(), lambda _: Strategy(spends, tuple(tabulations)))


CODE, NUMBER = Dimension(Column("n"), 2), Dimension(Column("n"), 3, (0.0, 1.0))


@pytest.mark.parametrize(
    "asked",
    [
        job([CODE], [Tabulation((0,), True)], dp.loss_of(rho=2)),
        job([CODE], [Tabulation((0, 0), True)]),
        job([CODE], [Tabulation((1,), True)]),
        job([CODE], [Tabulation((-1,), False)]),
        job([CODE], [Tabulation((0,), True, 2), Tabulation((), False, -1)]),
        job([CODE], [Tabulation((0,), True, Fraction(1, 2))]),
        job([NUMBER], [Tabulation((0,), False, signed=True)]),
        job([replace(CODE, size=1)], [Tabulation((0,), True)]),
        job([replace(NUMBER, size=4)], [Tabulation((0,), True)]),
        job([NUMBER, NUMBER], [Tabulation((0, 1), True)]),
        job([replace(CODE, size=10**4)] * 2, [Tabulation((0, 1), False)]),
        job([Dimension(Column("other"), 2)], [Tabulation((0,), True)]),
    ],
)
def test_a_planner_is_not_taken_at_its_word(asked):
    opened = context({"n": [0, 1]}, loss=dp.loss_of(rho=5))
    with pytest.raises(dp.ReticentError):
        release(opened._curator, [asked])
    assert opened.current_privacy_loss().rho == 0


def test_a_code_out_of_range_counts_as_the_first_so_that_every_row_is_in_one_cell():
    opened = context({"n": [0, 1, 1, 7, -1, None]}, loss=dp.testing.unlimited())
    asked = job([CODE], [Tabulation((0,), False)], dp.testing.unlimited())
    (paid,) = release(opened._curator, [replace(asked, budget=dp.testing.unlimited())])
    assert paid.answer.measurements[0].vectors[0].tolist() == [4, 2]
