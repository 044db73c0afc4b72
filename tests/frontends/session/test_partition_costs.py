"""What `partition_and_create` costs, and what one person can truly lose by it."""

import math
from dataclasses import replace
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np
import polars as pl
import pytest

import reticent as dp
from reticent import (
    AddMaxRows,
    AddMaxRowsInMaxGroups,
    AddRowsWithID,
    ApproxDPBudget,
    KeySet,
    MaxRowsPerID,
    PureDPBudget,
    QueryBuilder,
    RhoZCDPBudget,
    Session,
)
from reticent.core.errors import InvalidInputError
from reticent.core.jobs import PartitionJob, TableJob, calibrated
from reticent.core.meter import Family
from reticent.core.plan.expressions import Column, Literal
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Field, PerPerson
from reticent.core.plan.types import INT
from reticent.core.release import release
from reticent.frontends.session.budgets import to_loss
from reticent.postprocess.answers import ESTIMATOR

SCHEMA = ["id", "g", "h", "x"]
OTHERS = [(i, "ab"[i % 2], "uv"[i // 2 % 2], float(i)) for i in range(8)]
TABLE = pl.DataFrame(OTHERS, SCHEMA, orient="row")
BY_G, BY_H = {"a": "a", "b": "b"}, {"u": "u", "v": "v"}
PURE, RHO, APPROX = PureDPBudget(1), RhoZCDPBudget(0.5), ApproxDPBudget(1, 1e-6)
BUDGETS = [PURE, RHO, APPROX, dp.loss_of(rho=0.5, delta=1e-6)]
UNIQUE = dp.TruncationStrategy.DropNonUnique()
TWO = AddMaxRows(2)


def t():
    return QueryBuilder("t")


def doubled(rows):
    return rows.flat_map(lambda _: [{}, {}], {}, augment=True, max_rows=2)


def tagged(rows, tags=2):
    made = [{"tag": i} for i in range(tags)]
    return rows.flat_map(lambda _: made, {"tag": "INTEGER"}, True, True, tags)


def with_person(*rows):
    return pl.DataFrame([*OTHERS, *((99, *row) for row in rows)], SCHEMA, orient="row")


def times(budget, factor):
    loss = to_loss(budget)
    return replace(loss, amount=loss.amount * factor, delta=loss.delta * factor)


def split(table, budget, change=TWO, view=None, column="g", splits=BY_G):
    """The partitions, and what they cost in multiples of their budget."""
    session = Session.from_dataframe(times(budget, 8), "t", table, change)
    session.create_view(view or t(), "v")
    parts = session.partition_and_create("v", budget, column, splits)
    left = session.remaining_privacy_budget
    paid = 8 - left.amount / to_loss(budget).amount
    assert left == times(budget, 8 - paid)
    return parts, paid


@pytest.mark.parametrize("budget", BUDGETS, ids=str)
@pytest.mark.parametrize(
    ("change", "view", "paid"),
    [
        (TWO, t(), 1),
        (AddMaxRows(50), t().filter("x > 1"), 1),
        (dp.AddOneRow(), doubled(t()), 1),
        (TWO, t().join_public({"h": ["u", "u"]}), 1),
        (TWO, t().join_private(t().select(["x"]), UNIQUE, UNIQUE), 1),
        (TWO, tagged(t(), 1), 1),
        (TWO, tagged(t()), 2),
        (AddMaxRowsInMaxGroups("g", 1, 3), t(), 1),
        (AddMaxRowsInMaxGroups("g", 2, 3), t(), 2),
        (AddMaxRowsInMaxGroups("h", 1, 3), t(), 2),
        (AddRowsWithID("id"), t().enforce(MaxRowsPerID(2)), 2),
    ],
)
def test_the_cost_of_partitions(budget, change, view, paid):
    parts, found = split(TABLE, budget, change, view)
    assert found == paid
    assert [part.remaining_privacy_budget for part in parts.values()] == [budget, budget]


def test_each_partition_still_has_noise_for_every_row():
    parts, _ = split(TABLE, PURE)
    assert parts["a"].summarize(QueryBuilder("a").count(), PURE)["scale"].item() == 2


KEYS = KeySet.from_dict({"h": ["u", "v"]})
QUERIES = [
    lambda rows: rows.count(),
    lambda rows: rows.groupby(KEYS).sum("x", 0, 8),
    lambda rows: rows.groupby(KEYS.filter("h = 'u'")).count(mechanism="laplace"),
    lambda rows: tagged(rows).groupby(KeySet.from_dict({"tag": [0]})).count(),
    lambda rows: tagged(rows).groupby(KeySet.from_dict({"tag": [0, 1]})).count(),
    lambda rows: rows.variance("x", 0, 8),
    lambda rows: rows.median("x", 0, 8),
    lambda rows: rows.get_bounds("x"),
    lambda rows: rows.count_distinct(["x"]),
    lambda rows: rows.join_private(rows.clone().select(["x"]), UNIQUE, UNIQUE).count(),
]
ROWS = [("a", "u", 8.0), ("b", "u", 8.0), ("a", "v", 0.0)]
NEIGHBOURS = [(TABLE, with_person(*rows)) for rows in combinations_with_replacement(ROWS, 2)]


def take_turns(parts, budget, first):
    """Each analyst picks a query, and its budget, from the last answer that any of them saw."""
    answers, choice = [], first
    left = dict.fromkeys(parts, Fraction(1))
    for is_last in (False, True):
        for name, part in parts.items():
            share = left[name] if is_last else Fraction(1 + choice % 3, 4)
            left[name] -= share
            query = QUERIES[choice % len(QUERIES)](QueryBuilder(name))
            answers.append(part.evaluate(query, times(budget, share)).rows())
            choice = int(abs(answers[-1][-1][-1] or 0) * 7) + len(answers)
    return answers


def flat(table, budget, first):
    parts, paid = split(table, budget)
    return paid, take_turns(parts, budget, first)


def nested(table, budget, first):
    """A view is split, and one of its partitions is split again through a view of its own."""
    parts, paid = split(table, budget, view=doubled(t()))
    parts["a"].create_view(doubled(QueryBuilder("a")), "w", cache=True)
    inner = parts["a"].partition_and_create("w", budget, "h", BY_H)
    return paid, take_turns({"b": parts["b"], **inner}, budget, first)


@pytest.mark.parametrize("budget", [PURE, RHO, APPROX], ids=str)
@pytest.mark.parametrize("program", [flat, nested])
@pytest.mark.parametrize(
    "pairs",
    [NEIGHBOURS[1:2], pytest.param(NEIGHBOURS, marks=pytest.mark.slow)],
    ids=["one row in each", "every spread"],
)
def test_adaptive_analysts_together_lose_one_budget(program, budget, pairs):
    assert program(TABLE, budget, 0)[0] == 1
    for seed, pair in enumerate(pairs):
        report = dp.replay(
            lambda table, first=seed: program(table, budget, first),
            pair,
            to_loss(budget),
            seed=seed,
        )
        assert report.passed, report
        assert report.loss > 0


def loss_from(ask, person, budget=PURE, **how):
    """The true loss to a person when each partition spends everything on one query."""

    def program(table):
        parts, _ = split(table, budget, **how)
        return [
            x.evaluate(ask(QueryBuilder(name), name), budget).rows() for name, x in parts.items()
        ]

    return dp.replay(program, (TABLE, with_person(*person)), times(budget, 8), seed=0).loss


@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize(("budget", "most"), [(PURE, 1 / 2), (RHO, 1 / 8)], ids=str)
def test_half_of_the_rows_lose_half_of_an_epsilon_and_a_quarter_of_a_rho(query, budget, most):
    assert 0 < loss_from(lambda rows, _: query(rows), ROWS[:1], budget) <= most * (1 + 1e-9)


def test_one_budget_is_reached():
    assert loss_from(lambda rows, _: rows.count(), ROWS[:2]) == pytest.approx(1)
    assert loss_from(lambda rows, _: rows.count(), ROWS[::2], RHO) == pytest.approx(0.5)


def test_where_two_budgets_are_charged_two_can_be_lost():
    def people(rows, _):
        return rows.count_distinct("id")

    def own_group(rows, name):
        return rows.groupby(KeySet.from_dict({"g": [name]})).count()

    def own_tag(rows, name):
        return rows.groupby(KeySet.from_dict({"tag": ["ab".index(name)]})).count()

    limited, tags = t().enforce(MaxRowsPerID(2)), {"column": "tag", "splits": {"a": 0, "b": 1}}
    losses = [
        loss_from(people, ROWS[:2], change=AddRowsWithID("id"), view=limited),
        loss_from(own_group, ROWS[:2] * 3, change=AddMaxRowsInMaxGroups("g", 2, 3)),
        loss_from(own_tag, ROWS[:1], change=dp.AddOneRow(), view=tagged(t()), **tags),
    ]
    assert losses == pytest.approx([2, 2, 2])


def test_an_epsilon_and_delta_buy_only_laplace_noise_in_partitions_paid_for_as_one():
    def noise_of(session, name):
        query = tagged(QueryBuilder(name), 99).groupby(KeySet.from_dict({"tag": range(99)})).count()
        shown = session.summarize(query, APPROX)["distribution"].item()
        plan = query._plan(session._tables)
        spends = calibrated(session._curator, plan, to_loss(APPROX), ESTIMATOR).price.spends
        assert (spends.measure == "rho") == ("Gaussian" in shown)
        return shown

    assert "Gaussian" in noise_of(split(TABLE, APPROX, dp.AddOneRow())[0]["a"], "a")
    part = split(TABLE, APPROX)[0]["a"]
    assert "Laplace" in noise_of(part, "a")
    assert "Laplace" in noise_of(part.partition_and_create("a", APPROX, "h", {"u": "u"})["u"], "u")


def chance_of_passing(noise, threshold, size):
    scale = noise.draw.scale
    reach = noise.limit or math.ceil(40 * scale)
    z = np.arange(-reach, reach + 1)
    mass = np.exp(-((z / scale) ** 2) / 2 if noise.family is Family.GAUSSIAN else -abs(z) / scale)
    return mass[z + size > threshold].sum() / mass.sum()


@pytest.mark.parametrize("measure", ["epsilon", "rho"])
@pytest.mark.parametrize("amount", [0.001, 0.3, 5])
@pytest.mark.parametrize("key", ["column", "constant"])
def test_a_share_of_the_rows_shows_a_key_with_that_share_of_delta(measure, amount, key):
    """A constant key is known to make one group, which must not lower the threshold."""
    budget = dp.loss_of(**{measure: amount}, delta=1e-4)
    part = split(TABLE, budget, AddMaxRows(4))[0]["a"]
    query = QueryBuilder("a").groupby("h").count()._plan(part._tables)
    if key == "constant":
        length = Statistic("n", Stat.LEN), ()
        query = part._tables.private["a"].aggregate([("k", Literal(1, INT))], [length])
    selection, share = calibrated(part._curator, query, budget, ESTIMATOR).selection
    for rows in range(1, 5):
        assert 0 < chance_of_passing(*selection.calibrate(share), rows) <= 1e-4 * rows / 4


def test_partitions_paid_for_as_one_refuse_groups_of_several_people():
    """One row in each partition would make a group appear in each, whatever the declared rows."""
    part = split(TABLE, PURE, AddMaxRows(4))[0]["a"]
    rows = part._tables.private["a"]
    pooled = rows.then(PerPerson(rows.table, (Field("id", Column("id"), INT),), (), pooled=True))
    query = pooled.aggregate([], [(Statistic("n", Stat.LEN), ())])
    with pytest.raises(dp.ReticentError, match="paid for as one"):
        calibrated(part._curator, query, to_loss(PURE), ESTIMATOR)


def test_a_durable_ledger_records_one_budget(tmp_path):
    def opened():
        place = {"ledger": tmp_path / "ledger.db", "dataset": "d"}
        return Session.from_dataframe(PURE * 3, "t", TABLE, TWO, **place)

    for left in (2, 1):
        opened().partition_and_create("t", PURE, "g", BY_G)
        assert opened().remaining_privacy_budget == PURE * left


def test_the_core_refuses_what_the_proof_of_one_budget_does_not_cover():
    budget, loss = dp.PureDPBudget(1), dp.loss_of(epsilon=1)
    session = dp.Session.from_dataframe(budget, "t", pl.DataFrame({"g": ["a"]}), dp.AddMaxRows(2))
    part = session.partition_and_create("t", budget, "g", {"a": "a", "b": "b"})["a"]
    rows, length = part._tables.private["a"], [(Statistic("n", Stat.LEN), ())]
    pooled = rows.then(PerPerson(rows.table, (Field("k", Literal(1, INT), INT),), (), True))
    for job in (
        TableJob(pooled.aggregate([], length), loss, "", ESTIMATOR),
        PartitionJob(pooled.table, "k", (Literal(1, INT),), loss, ""),
    ):
        with pytest.raises(InvalidInputError, match="no ordinary aggregate"):
            release(part._curator, [job])
    plain = TableJob(rows.aggregate([], length), loss, "", ESTIMATOR)
    with pytest.raises(InvalidInputError, match="only single queries"):
        release(part._curator, [plain], together=loss)
    assert part.remaining_privacy_budget == budget
