"""Asking by share or by accuracy, and a total that is kept in rho."""

import pytest
from dp_accounting.pld import privacy_loss_distribution as pld
from frontends.reuse.exploring import BY_REGION, SURVEY, TOTAL, margin, opened

import reticent as dp

TOTALS = TOTAL, dp.loss_of(1), dp.loss_of(1, 1e-6), dp.loss_of(rho=0.02)


def test_100_adaptive_counts_have_little_noise_and_an_accountant_agrees():
    context, cut, scales = opened(reuse=False), 50, []
    for _ in range(100):
        query = context.sql(f"SELECT COUNT(*) AS n FROM data WHERE pay < {cut}", share=0.01)
        scales.append(query.summarize()["scale"].item())
        cut += 1 if query.release().collect().item() < 2000 else -1
    assert max(scales) <= 47
    assert context.remaining_privacy_loss().share == 0
    with pytest.raises(dp.BudgetExceededError, match=r"needs 0\.001% of epsilon=1, delta=1e-06"):
        context.sql(BY_REGION, share=1e-5).release()
    whole = pld.from_discrete_gaussian_mechanism(min(scales)).self_compose(100)
    # The fifth of delta that was set aside for keys is left out.
    assert 0.85 < whole.get_epsilon_for_delta(0.8e-6) <= 1


def test_a_gaussian_total_speaks_in_the_curators_terms():
    context = opened(reuse=False)
    release = context.sql(BY_REGION, share=0.25).release()
    assert "epsilon=1, delta=1e-06" in release.guarantee
    assert "25%" in release.guarantee
    assert context.ledger.history()["cost"][-1] == "25% of epsilon=1, delta=1e-06"
    row = context.ledger.budget().row(0, named=True)
    assert (row["share_spent"], row["share_left"]) == (0.25, 0.75)
    assert 0.45 < row["epsilon_spent"] < 0.5
    assert row["epsilon_spent"] + row["epsilon_left"] == pytest.approx(1)
    assert row["delta_spent"] + row["delta_left"] == pytest.approx(1e-6)
    context.sql(BY_REGION, context.remaining_privacy_loss()).release()
    assert context.current_privacy_loss().epsilon == 1


def test_thresholds_spend_only_the_delta_that_is_set_aside():
    context, text = opened(reuse=False), "SELECT town, COUNT(*) FROM data GROUP BY town"
    assert float(context.sql(text, share=0.5).release().cost.delta) == pytest.approx(1e-7)
    with pytest.raises(dp.BudgetExceededError):
        context.sql(text, share=0.1, delta=1.5e-7).release()
    assert context.sql(text, accuracy=40).release().collect().height == 5


def test_a_gaussian_total_lasts_and_grows_only_as_itself(tmp_path):
    place = {"ledger": tmp_path / "ledger.db", "reuse": False}
    opened(**place).sql(BY_REGION, share=1).release()
    with pytest.raises(dp.LedgerError, match="One composition holds"):
        opened(dp.loss_of(1, 1e-6), **place)
    ledger, larger = opened(**place).ledger, dp.loss_of(2, 1e-6, composition="gaussian")
    with pytest.raises(ValueError, match='composition="gaussian"'):
        ledger.raise_total(dp.loss_of(2, 1e-6), "more")
    ledger.raise_total(larger, "more")
    assert 0.7 < opened(larger, **place).remaining_privacy_loss().share < 0.75
    assert ledger.history()["cost"].drop_nulls().item() == "100% of epsilon=1, delta=1e-06"
    ledger.verify()


@pytest.mark.parametrize("reuse", [False, True])
@pytest.mark.parametrize("total", TOTALS, ids=str)
def test_an_accuracy_is_met_at_the_price_that_was_named(total, reuse):
    context = opened(total, reuse=reuse)
    query = context.sql(BY_REGION, accuracy=30)
    price = query.cost()
    assert context.current_privacy_loss().amount == 0
    release = query.release()
    assert release.cost == price == context.current_privacy_loss()
    assert 29 <= margin(release) <= 31


@pytest.mark.parametrize("total", TOTALS, ids=str)
def test_shares_fill_any_total_exactly(total):
    context = opened(total, reuse=False)
    for _ in range(3):
        context.query(share=1 / 3).group_by("sex").agg(dp.len()).release()
    assert context.remaining_privacy_loss().amount == 0


@pytest.mark.parametrize("reuse", [False, True])
def test_an_accuracy_is_of_every_statistic_or_of_one(reuse):
    context = opened(dp.loss_of(rho=100), reuse=reuse)
    text = "SELECT sex, COUNT(*) AS n, SUM(pay, 0, 100) AS s FROM data GROUP BY sex"
    assert context.sql(text, accuracy=500).summarize(0.05)["accuracy"].max() <= 500
    n, s = context.sql(text, accuracy=20, column="n").summarize(0.05)["accuracy"]
    assert n <= 20 < 500 < s
    mean = "SELECT AVG(pay, 0, 100) AS n FROM data"
    with pytest.raises(ValueError, match="group_size"):
        context.sql(mean, accuracy=1).release()
    assert margin(context.sql(mean, accuracy=1, group_size=3500).release()) <= 1


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: opened().query(share=0), "above 0 and at most 1"),
        (lambda: opened().query(share=20), "pass 0.01"),
        (lambda: opened().query(accuracy=-1), "above 0"),
        (lambda: opened().query(accuracy=5, share=0.1), "one budget"),
        (lambda: opened().query(epsilon=1, column="n"), "what an accuracy is of"),
        (lambda: opened().query(accuracy=5, group_size=10**400), "too large"),
        (lambda: opened().sql(BY_REGION, epsilon=0).release(), "No statistic can be released"),
        (lambda: opened().query(TOTAL), "for a dataset's total"),
        (lambda: opened().sql(BY_REGION, accuracy=5).rollup(), "takes no accuracy"),
        (lambda: opened().query(accuracy=5).contingency_table(), "takes no accuracy"),
        (lambda: opened().sql(BY_REGION, accuracy=5, column="m").release(), 'no column "m"'),
        (lambda: opened().sql(BY_REGION).release(fresh=True, spend=False), "paid for"),
        (lambda: opened(split_evenly_over=2), "not split in advance"),
        (lambda: opened(reuse=False, split_evenly_over=2).query(share=0.1), "already split"),
        (lambda: opened(keys={"sx": [1]}), 'Did you mean "sex"'),
        (lambda: opened(keys={"sex": ["1"]}), 'keys of "sex"'),
        (lambda: opened(keys={"region": "ns"}), "must be a list"),
        (lambda: opened(data=SURVEY["pay"].to_list()), "for tables"),
        (lambda: dp.loss_of(1, composition="gaussian"), "a delta above 0"),
        (lambda: dp.loss_of(1, 1e-6, composition="advanced"), '"basic" or "gaussian"'),
    ],
)
def test_bad_input_names_its_cause(attempt, words):
    with pytest.raises(ValueError, match=words):
        attempt()
