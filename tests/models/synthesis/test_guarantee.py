"""Neighbours against the claim, with every noisy output held equal."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from models.synthesis.people import KEYS, chain
from support import funded, spendthrift

import reticent as dp
from reticent.auditing.catalogue.cases import examine
from reticent.auditing.catalogue.models import contingency_cases
from reticent.core import contingency as marginals
from reticent.core import meter as additive
from reticent.core.contingency import Candidate, Marginals
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.stages import Stages
from reticent.mbi import AIM, MST, Fixed
from reticent.models.choosing import share_out

CASES = {case.name: case for case in contingency_cases()}


def replayed(name):
    case = CASES[name]
    return dp.replay(case.mechanism, case.neighbours, case.claim, seed=0)


@pytest.mark.parametrize("name", CASES)
def test_the_worst_neighbours_lose_nearly_all_of_the_claim_and_no_more(name):
    found = replayed(name)
    assert found.passed, found
    assert found.loss > 0.9 * found.claim.amount


@pytest.mark.parametrize("name", ["MST; 3 added rows, rho", "AIM; replaced row, epsilon"])
def test_noise_that_is_a_fifth_too_small_is_caught(monkeypatch, name):
    def meagre(l1, l2_squared, share):
        return additive.noise_for(l1 * 4 / 5, l2_squared * 16 / 25, share)

    monkeypatch.setattr(marginals, "noise_for", meagre)
    assert not replayed(name).passed


@pytest.mark.parametrize("measure", ["epsilon", "rho"])
def test_a_choice_that_is_a_fifth_too_sharp_is_caught(monkeypatch, measure):
    monkeypatch.setattr(ContributionBounds, "l1", lambda *_: Fraction(4, 5))
    assert not replayed(f"choosing a marginal; {measure}").passed


@pytest.mark.slow
def test_sampling_catches_half_the_noise(monkeypatch):
    draw = additive.discrete_laplace
    monkeypatch.setattr(additive, "discrete_laplace", lambda scale, n: draw(scale / 2, n))
    assert not examine(CASES["measuring a marginal; epsilon"], seed=0).sampled.passed


@pytest.mark.parametrize("algorithm", [AIM(), MST(), Fixed(queries=[("a", "b"), ("b", "c")])])
def test_nothing_that_is_shown_escapes_the_noise(algorithm):
    def shown(rows):
        reports = []
        query = spendthrift(rows, rho=0.5).contingency_table(keys=KEYS, algorithm=algorithm)
        table = query.release(progress=lambda *report: reports.append(report))
        made = table.synthesize(seed=0).rows()
        return repr(table), table.measurements().rows(), table.project("a").tolist(), made, reports

    rows = chain(300)
    stranger = pl.DataFrame({"a": [9], "b": [None], "c": [0], "d": [3]}, rows.schema)
    found = dp.replay(shown, (rows, pl.concat([stranger, rows])), dp.loss_of(rho=0.5), seed=0)
    assert found.passed, found


@pytest.mark.parametrize("loss", [dp.loss_of(1), dp.loss_of(rho=0.02)], ids=str)
def test_placing_bins_and_grading_use_the_budget_and_no_more(loss):
    def shown(rows):
        query = dp.Context.compositor(rows, dp.unit_of(contributions=1), loss).query(loss)
        table = query.contingency_table(bounds={"pay": (0, 1e6)}).release()
        return table.keys["pay"].to_list(), table.quality().rows(), table.synthesize(seed=0).rows()

    pay = np.random.default_rng(0).lognormal(10, 1, 300)
    neighbours = pl.DataFrame({"pay": pay}), pl.DataFrame({"pay": [*pay, 9e5]})
    found = dp.replay(shown, neighbours, loss, seed=0)
    assert found.passed, found
    assert found.loss > 0.99 * loss.amount


def test_progress_is_the_same_for_any_rows():
    """An interrupted release is finished with new noise, so even noisy reports would leak."""

    def reports(rows):
        seen = []
        query = spendthrift(rows, rho=1, delta=1e-6).contingency_table(keys={"a": range(3)})
        table = query.release(progress=lambda *report: seen.append(report))
        return seen, len(table._survey.marginals)

    (none, no_rounds), (many, rounds) = reports(chain(0)), reports(chain())
    assert no_rounds < rounds
    assert none == many
    assert [done for _, done in many] == sorted(done for _, done in many)


def holding(counts):
    loss = dp.loss_of(rho=1)
    return Marginals(lambda _: [counts], ContributionBounds(1, 1, 1), loss, Stages(funded(loss)))


def test_the_steps_cannot_spend_more_than_the_budget():
    held = holding(np.array([1]))
    held.read([(0,)])
    held.release((0,), Fraction(2, 3))
    with pytest.raises(dp.ReticentError, match="cannot pay"):
        held.choose([Candidate((0,), np.zeros(1))], Fraction(1, 2))


@pytest.mark.parametrize("expected", [np.nan, np.inf, -5.0, 1e300, 0.03])
def test_no_expected_count_makes_a_score_move_further(expected):
    def score(rows):
        held = holding(np.full(1000, rows))
        held.read([(0,)])
        return held._distance(Candidate((0,), np.full(1000, expected)))

    assert abs(score(7) - score(8)) == 1000 * 16


@pytest.mark.parametrize(
    ("loss", "keys", "cost"),
    [
        (dp.loss_of(rho=1, delta=1e-6), KEYS, dp.loss_of(rho=1)),
        (dp.loss_of(rho=1, delta=1e-6), {}, dp.loss_of(rho=1, delta=1e-6)),
        (dp.loss_of(1, 1e-200), KEYS, dp.loss_of(1)),
        (dp.loss_of(1, 1e-3), KEYS, dp.loss_of(1, 1e-3)),
        (dp.loss_of(1, 1e-3), {}, dp.loss_of(1, 1e-3)),
        (dp.loss_of(1, 1e-200), {}, dp.loss_of(1, 1e-200)),
    ],
)
def test_the_stages_add_up_to_the_cost_and_an_unused_delta_is_not_charged(loss, keys, cost):
    context = dp.Context.compositor(chain(9), dp.unit_of(contributions=1), loss)
    query = context.query(loss).contingency_table(keys=keys)
    stages = share_out(query._plan, query._curator.catalog, loss)
    shares = [stages.singles, stages.marginals, *stages.censuses.values()]
    amount, delta = (sum(getattr(x, part) for x in shares) for part in ("amount", "delta"))
    spent = dp.PrivacyLoss(stages.singles.measure, amount, delta)
    spent = spent if spent.measure == cost.measure else spent.to_epsilon(cost.delta)
    assert 0.999 * cost.amount < spent.amount <= cost.amount
    assert spent.delta <= cost.delta
    assert query.cost == query.release().cost == context.current_privacy_loss() == cost


@pytest.mark.parametrize("on", ["id", "key"])
@pytest.mark.parametrize("loss", [dp.loss_of(1), dp.loss_of(rho=0.5)], ids=str)
def test_a_person_who_is_in_two_joined_tables(loss, on):
    """On the key, their rows knock out another person's on each side."""

    def tables(*added):
        rows = [*((i, i, i % 2) for i in range(500)), *added]
        return {name: pl.DataFrame(rows, ["id", "key", name], orient="row") for name in "ab"}

    def marginal(data):
        unit = dp.unit_of(identifier="id") if on == "id" else dp.unit_of(contributions=1)
        context = dp.Context.compositor(data, unit, loss)
        left, right = context.query(loss, table="a"), context.query(table="b").select(on, "b")
        if on == "id":
            rows = left.join(right, on=on).truncate_per_group(3)
        else:
            rows = left.join(right, on=on, truncation=(dp.DropNonUnique(),) * 2)
        keys, both = {"a": [0, 1], "b": [0, 1]}, Fixed(queries=[("a", "b")])
        table = rows.select("a", "b").contingency_table(keys=keys, algorithm=both).release()
        return [each.values.tolist() for each in table._survey.marginals]

    more = tables(*[(-1, -1, 0)] * 4)
    if on == "key":
        more = {"a": tables((-1, 0, 0))["a"], "b": tables((-1, 2, 0))["b"]}
    found = dp.replay(marginal, (tables(), more), loss, seed=0)
    assert found.passed, found
    assert found.loss > 0.99 * loss.amount
