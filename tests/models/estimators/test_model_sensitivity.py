"""Each claimed bound, on neighbours with extreme rows."""

import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from support import funded

import reticent as dp
from reticent.auditing.catalogue.cases import examine
from reticent.auditing.catalogue.models import estimator_cases
from reticent.auditing.tape import Tape, recording
from reticent.core.meter import Meter
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.framework.fitting import row_sums
from reticent.framework.fitting.row_sums import ONE, RowBudget, row_by_row, sum_of_products
from reticent.framework.fitting.solvers import logistic, noisy_gram, residuals, scatter

LOSSES = pytest.mark.parametrize("loss", [dp.loss_of(1), dp.loss_of(rho=0.5)], ids=str)
ADDED, REPLACED = ContributionBounds(1, 1, 1), ContributionBounds(1, 1, 1, Change.REPLACE_IN_GROUP)
CASES = estimator_cases()


def budget(loss, contribution):
    """Its meter is ample, since a test runs many fits with it."""
    return RowBudget(loss, contribution, funded(replace(loss, amount=Fraction(10**6))))


def norm(vector, loss):
    """In Python's integers, and squared under rho."""
    return sum(abs(int(x)) ** (2 if loss.rho else 1) for x in np.ravel(vector))


def tapes(run, first, second):
    """Each use of noise on both inputs, with the second given the first's noisy outputs."""
    played = [Tape()]
    played.append(Tape(played[0]))
    for tape, data in zip(played, (first, second), strict=True):
        with dp.testing.seeded(0), recording(tape):
            run(data)
    return list(zip(*(tape.uses for tape in played), strict=True))


def used(pair, loss):
    """The true distance, as a part of the declared one."""
    a, b = pair
    assert a.source == b.source
    return norm(a.values.astype(object) - b.values, loss) / a.source.distance


@LOSSES
def test_no_shrunk_row_is_longer_than_one(loss):
    rng, meter = np.random.default_rng(0), budget(loss, ADDED)
    rows = (rng.uniform(-1, 1, (500, 4)) * 2.0 ** rng.integers(0, 29, (500, 1))).astype(np.int64)
    rows = np.vstack([rows, [[2**30, 1, 0, 0], [-(2**30), 0, 0, 0], [3, 4, 0, 0], [0, 0, 0, 0]]])
    for radius in (0, 5, ONE, 2**30):
        longest = max(norm(row, loss) for row in meter.shrink(rows, radius))
        assert 0.999 < longest / norm([ONE], loss) <= 1


@LOSSES
@pytest.mark.parametrize("contribution", [ADDED, REPLACED], ids=["added", "replaced"])
def test_a_gram_matrix_moves_as_far_as_declared_and_no_further(loss, contribution):
    meter = budget(loss, contribution)
    ways = [way for way in itertools.product([-1, 0, 1], repeat=3) if way >= (0, 0, 0)]
    rows = meter.shrink(np.array(ways) * 2**28, 1)
    others = rows if contribution is REPLACED else rows[:1]
    moves = [
        used(pair, loss)
        for a, b in itertools.product(rows, others)
        for pair in tapes(lambda row: noisy_gram(row[None], meter), a, b)
    ]
    assert 0.999 < max(moves) <= 1


@pytest.mark.parametrize("scores", [1, 3, 7])
def test_residuals_are_within_their_norms(scores):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, scores)) * 10.0 ** rng.integers(-3, 30, (400, 1))
    errors = residuals(values, rng.integers(0, max(scores, 2), 400))
    sides = min(scores, 2)
    assert 0.999 < np.abs(errors).sum(axis=1).max() / (sides * ONE) <= 1
    assert 0.999 < (errors**2).sum(axis=1).max() / (sides * ONE**2) <= 1


@LOSSES
@pytest.mark.parametrize("classes", [None, 2, 3])
@pytest.mark.parametrize(
    "people", [REPLACED, ContributionBounds(3, 3, 1)], ids=["replaced", "three added"]
)
def test_every_sum_of_a_fit_is_within_its_distance_and_the_budget_adds_up(loss, classes, people):
    rng, meter = np.random.default_rng(1), budget(loss, people)
    others = np.column_stack([rng.uniform(-1, -0.5, (300, 3)), np.zeros(300)])

    def run(rows):
        if classes is None:
            return scatter(rows[:, :3], meter)
        return logistic(rows[:, :3], rows[:, 3].astype(int), classes, meter)

    # At the front, so that every other row changes its place.
    before = np.vstack([[-1, 1, 1, 0], others]) if people is REPLACED else others
    for row in ([1, 1, 1, 1], [1, -1, 1, 1], [-1, -1, -1, 0]):
        pairs = tapes(run, before, np.vstack([[row] * people.rows, others]))
        assert 0 < max(used(pair, loss) for pair in pairs) <= 1
        noises = [use.source for use, _ in pairs]
        spent = sum(x.distance / x.parameter for x in noises) / (2 if loss.rho else 1)
        assert 0.999999 < spent / loss.amount <= 1


def test_a_product_is_the_same_for_a_row_wherever_it_is():
    rng = np.random.default_rng(0)
    rows, matrix = rng.normal(size=(67, 33)), rng.normal(size=(33, 3))
    together = row_by_row(rows, matrix)
    assert np.array_equal(together, np.vstack([row_by_row(row[None], matrix) for row in rows]))
    assert together == pytest.approx(rows @ matrix)


def test_sums_do_not_wrap():
    rows = np.broadcast_to(np.int64(-ONE), (2**25 + 1, 1))
    assert sum_of_products(rows, rows).tolist() == [[2**63 + 2**38]]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_audit_cases_pass_their_replay(case):
    assert dp.replay(case.mechanism, case.neighbours[:1], case.claim, seed=0).passed


@pytest.mark.parametrize(
    "case", [case for case in CASES if "added" in case.name], ids=lambda case: case.name
)
def test_a_scale_that_is_a_fifth_too_small_is_caught(case, monkeypatch):
    def thinner(*arguments, right=row_sums.noise_for):
        noise = right(*arguments)
        power = 2 if arguments[2].rho else 1
        return replace(noise, parameter=noise.parameter * Fraction(4, 5) ** power)

    monkeypatch.setattr(row_sums, "noise_for", thinner)
    with pytest.raises(dp.ReticentError, match="cannot pay"):
        case.mechanism(case.neighbours[0].first)
    monkeypatch.setattr(Meter, "debit", lambda *_: None)
    found = dp.replay(case.mechanism, case.neighbours[:1], case.claim, seed=0)
    assert "hides these inputs only to" in found.findings[0]


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_audit_cases_pass(case):
    assert examine(case, seed=0).as_expected
