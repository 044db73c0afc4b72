"""A plan with a delta is calibrated as a whole, where that gives less error."""

import json

import polars as pl
import pytest

import reticent as dp
from reticent.postprocess.notes import stored_limits
from reticent.publishing import bundles
from reticent.publishing.plans import Plan

DECLARATION = """
name = "t"
source = "t.csv"
ledger = "t.db"
unit = { contributions = 1 }
budget = { epsilon = 3, delta = 1e-5 }
columns = { x = { type = "int" }, g = { type = "string" } }
"""
LOSS = dp.loss_of(epsilon=1, delta=1e-6)


@pytest.fixture
def plan_of(tmp_path):
    pl.DataFrame({"x": range(500), "g": "a"}).write_csv(tmp_path / "t.csv")
    (tmp_path / "t.toml").write_text(DECLARATION)

    def plan(counts, each="", more=""):
        queries = (
            f'[[query]]\nname = "q{i}"\nsql = "SELECT COUNT(*) FROM t WHERE x >= {i}"\n{each}\n'
            for i in range(counts)
        )
        head = 'dataset = "t.toml"\nbudget = { epsilon = 1, delta = 1e-6 }\n'
        (tmp_path / "plan.toml").write_text(head + "".join(queries) + more)
        return Plan(tmp_path / "plan.toml", rehearsal=False)

    return plan


def scales(plan):
    return set(plan.forecast().select("distribution", pl.col.scale.round(1)).rows())


def test_a_few_counts_add_their_epsilons_and_spend_no_delta(plan_of):
    plan = plan_of(4)
    assert scales(plan) == {("Laplace", 4)}
    plan.release(fresh=False)
    assert plan.context.current_privacy_loss() == dp.loss_of(epsilon=1)


def test_many_counts_are_one_charge_with_one_stored_answer(plan_of, tmp_path):
    plan = plan_of(25)
    assert scales(plan) == {("Gaussian", 21.1)}
    assert plan.forecast()["share"][0] == "4.0% of epsilon=1, delta=1e-06"
    first = [result.release for result in plan.release(fresh=False)]
    assert {(release.entry, release.cost) for release in first} == {(first[0].entry, LOSS)}
    stored = plan.context.ledger.answer(first[0].entry)
    again = [result.release for result in bundles.publish(plan_of(25), tmp_path / "out", False)]
    values = [[release.collect().item() for release in each] for each in (first, stored, again)]
    assert values[0] == values[1] == values[2]
    assert plan.context.current_privacy_loss() == LOSS
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["guarantee"]["epsilon"] == "1"
    assert bundles.problems(tmp_path / "out", plan.context.ledger) == []


@pytest.mark.parametrize("counts", [2, 12])
def test_a_plan_knows_whether_it_is_paid_for(plan_of, counts):
    plan = plan_of(counts)
    assert (plan.whole is None, plan.is_paid()) == (counts == 2, False)
    if plan.whole is None:
        plan.queries[0].release()
        assert not plan.is_paid()
    plan.release(fresh=False)
    assert plan_of(counts).is_paid()
    assert not plan_of(counts + 1).is_paid()


def test_each_part_of_a_stored_answer_has_its_own_limits(plan_of):
    plan = plan_of(24, more='[[query]]\nname = "s"\nsql = "SELECT SUM(x, 0, 70) FROM t"')
    releases = [result.release for result in plan.release(fresh=False)]
    with plan.context._curator.account.book() as book:
        text, declaration = book.event(releases[0].entry)["plan"], book.state.declaration
    stored = [stored_limits(text, declaration, r._shown.answer, i) for i, r in enumerate(releases)]
    assert list(map(list, stored)) == [release.notes for release in releases]
    assert not stored[0]
    assert "between 0 and 70" in stored[-1][0]


def test_a_changed_plan_pays_in_full(plan_of):
    plan_of(12).release(fresh=False)
    changed = plan_of(13)
    changed.release(fresh=False)
    assert changed.context.current_privacy_loss() == dp.loss_of(epsilon=2, delta=2e-6)


def test_accuracies_that_epsilons_cannot_add_up_to_are_met_together(plan_of):
    plan = plan_of(16, "accuracy = 40")
    assert plan.forecast()["accuracy"].max() <= 40
    assert 0.7 < plan.whole.epsilon < 0.85


def test_keys_and_roll_ups_take_part(plan_of):
    keyed = '[[query]]\nname = "k"\nsql = "SELECT g, COUNT(*) AS n FROM t GROUP BY g"\n'
    rolled = keyed.replace('"k"', '"r"').replace(
        'BY g"', "BY g USING KEYS ['a', 'b']\"\nrollup = true"
    )
    plan = plan_of(14, more=keyed + rolled)
    assert sum(query._budget.delta for query in plan.queries) == LOSS.delta / 2
    *_, keys, totals = plan.release(fresh=False)
    assert keys.release.collect()["g"].to_list() == ["a"]
    assert totals.release.cost == plan.context.current_privacy_loss() == LOSS


def test_a_bundle_states_every_charge_of_a_roll_up_that_another_query_repeats(plan_of, tmp_path):
    keys = ", ".join(f"'{i}'" for i in range(200))
    sql = f'sql = "SELECT g, COUNT(*) AS n FROM t GROUP BY g USING KEYS [{keys}]"'
    both = (
        f'[[query]]\nname = "r"\n{sql}\nrollup = true\nweight = 2\n[[query]]\nname = "p"\n{sql}\n'
    )
    plan = plan_of(0, more=both)
    bundles.publish(plan, tmp_path / "out", False)
    manifest = json.loads((tmp_path / "out" / "manifest.json").read_text())
    assert manifest["guarantee"]["epsilon"] == str(plan.context.current_privacy_loss().epsilon)
    assert manifest["guarantee"]["epsilon"] == "2/3"
