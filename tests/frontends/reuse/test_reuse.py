"""Paying only for what is new."""

import numpy as np
import polars as pl
import pytest
from frontends.reuse.exploring import AMPLE, BY_BOTH, BY_REGION, KEYS, SURVEY, margin, opened, path

import reticent as dp
from reticent.auditing.catalogue.cases import examine
from reticent.auditing.catalogue.queries import sequence_case
from reticent.frontends.context import question
from reticent.testing import seeded

pytestmark = pytest.mark.thorough

VARIANCE = "SELECT sex, VAR_SAMP(pay, 0, 100) AS n FROM data GROUP BY sex"
BY_TOWN = "SELECT town, COUNT(*) AS n FROM data GROUP BY town"


@pytest.mark.parametrize("total", [dp.loss_of(rho=1), dp.loss_of(5)], ids=str)
def test_margins_and_slices_of_a_sharp_table_are_free(total):
    context = opened(total)
    first, spent = context.sql(BY_BOTH, accuracy=4).release(), context.current_privacy_loss()
    for query in (
        context.sql(BY_REGION, accuracy=20),
        context.sql(
            "SELECT COUNT(*) AS n FROM data WHERE sex = 1 AND region IN ('n', 's')", accuracy=20
        ),
        context.query(accuracy=20).filter(region="s").group_by("sex").agg(dp.len().alias("n")),
    ):
        assert (query.cost().amount, path(query)) == (0, "stored residuals, for free")
        release = query.release()
        assert margin(release) <= 20
        assert "draws on earlier ones" in release.guarantee
    assert context.current_privacy_loss() == spent
    assert context.ledger.history()["rests_on"].to_list()[-4:] == [[], *[[first.entry]] * 3]


@pytest.mark.parametrize("text", [BY_BOTH, VARIANCE])
def test_a_sharper_answer_pays_the_difference(text):
    context, alone = opened(), opened(reuse=False).sql(text, share=0.4)
    context.sql(text, share=0.1).release()
    sharper = context.sql(text, share=0.4)
    assert sharper.cost().share == pytest.approx(0.3, rel=0.02)
    assert sharper.summarize(0.05)["accuracy"][0] <= alone.summarize(0.05)["accuracy"][0]
    assert sharper.release().cost == context.ledger.answer(4).cost
    assert context.sql(text, share=0.2).cost().share == 0
    assert context.sql(text, share=0.2).release(fresh=True).cost.share == pytest.approx(0.2)


def test_answers_are_of_the_question_that_was_asked():
    """With next to no noise, each equals that of a context which reuses nothing."""
    data = SURVEY.with_columns(
        pl.when(pl.col.town > 0).then(pl.col("sex", "pay")), region=pl.col.region.replace("w", "?")
    )
    reusing, plain = opened(AMPLE, data), opened(AMPLE, data, reuse=False)
    for text in (
        BY_BOTH,
        "SELECT sex, COUNT(*) FROM data WHERE region IN ('n', 'e') GROUP BY sex",
        "SELECT sex, COUNT(*) FROM data WHERE region <> 'n' GROUP BY sex",
        "SELECT region, COUNT(pay) FROM data WHERE sex IS NULL GROUP BY region",
        "SELECT region, SUM(pay, 0, 100), AVG(pay, 0, 50) FROM data WHERE wave > 1 GROUP BY 1",
        "SELECT region, SUM(pay, 0, 50) FROM data WHERE pay > 20 GROUP BY 1 USING KEYS ['?', 'n']",
        "SELECT sex, COUNT(*) FROM (SELECT 3 - sex AS sex FROM data) GROUP BY 1 USING KEYS [1]",
        "SELECT COUNT(*) FILTER (WHERE wave = 2), COUNT(*) AS every FROM data",
    ):
        ours, theirs = (x.sql(text, rho=1e7).release().collect() for x in (reusing, plain))
        assert ours.schema == theirs.schema
        for row, expected in zip(ours.rows(), theirs.rows(), strict=True):
            assert row == pytest.approx(expected, abs=0.5), text


def stream(random, length):
    for _ in range(length):
        by, *others = random.permutation(list(KEYS)).tolist()
        yield by, {x: random.choice(KEYS[x]).item() for x in others[: random.integers(3)]}


@pytest.mark.slow
def test_a_stream_meets_its_accuracy_and_covers_and_its_cost_stops_growing():
    covered = []
    for seed in range(8):
        context, asked = opened(dp.loss_of(rho=10)), list(stream(np.random.default_rng(seed), 60))
        with seeded(seed):
            for by, equal in asked:
                rows = context.query(accuracy=30).filter(**equal)
                table = rows.group_by(by).agg(dp.len()).release().intervals()
                truth = SURVEY.filter(True, **equal).group_by(by).len().sort(by)["len"]
                assert (table["len_high"] - table["len_low"]).max() <= 2 * 30 + 1
                covered += truth.is_between(table["len_low"], table["len_high"]).to_list()
        each = opened(dp.loss_of(rho=10), reuse=False).sql(BY_REGION, accuracy=30).cost().rho
        # There are 8 residuals, and no query needs more of one than it would pay alone.
        assert context.current_privacy_loss().rho / each < 8 < len(set(map(str, asked))) / 2
    assert 0.93 < np.mean(covered) < 0.975


@pytest.mark.thorough
def test_prices_and_refusals_are_the_same_on_neighbours():
    def explore(data, seed):
        context, said = opened(data=data), []
        with seeded(seed):
            for position, (by, equal) in enumerate(stream(np.random.default_rng(0), 6)):
                query = context.query(accuracy=60 / (1 + 2 * position)).filter(**equal)
                query = query.group_by(by).agg(dp.len())
                said += [query.cost(), query.summarize(0.05).rows()]
                try:
                    said.append(query.release().cost)
                except dp.BudgetExceededError as refusal:
                    said.append(str(refusal))
        return said

    said = explore(SURVEY, 0)
    assert said == explore(SURVEY[1:], 1) == explore(SURVEY.clear(), 2)
    assert any("With spend=False" in str(each) for each in said)


@pytest.mark.slow
def test_the_replay_of_a_sequence_catches_a_residual_that_is_drawn_twice(monkeypatch):
    case = sequence_case(dp.loss_of(rho=0.5))
    assert examine(case, seed=0).as_expected
    account = type(opened()._curator.account)
    values_of, calls = account.values_of, []

    def forgetting(self, wanted):
        calls.append(wanted)
        found = values_of(self, wanted)
        return dict.fromkeys(found) if len(calls) % 2 and all(x.rho for x in found) else found

    monkeypatch.setattr(account, "values_of", forgetting)
    assert "hides these inputs only to" in examine(case, seed=0).witnesses[0]


def test_keys_are_remembered_until_far_more_could_be_found():
    context = opened(dp.loss_of(rho=1, delta=1e-6))
    first = context.sql(BY_TOWN, rho=0.001, delta=1e-7).release()
    sums = context.sql("SELECT town, SUM(pay, 0, 100) FROM data GROUP BY town", rho=0.001)
    assert path(sums).endswith("with remembered keys")
    release = sums.release()
    assert release.cost == dp.loss_of(rho=0.001)
    assert release.collect()["town"].equals(first.collect()["town"])
    assert context.sql(BY_TOWN, rho=0.1, delta=1e-7).cost().delta > 0


@pytest.mark.parametrize("total", [dp.loss_of(rho=10), dp.loss_of(10)], ids=str)
def test_bounds_and_norms_are_remembered(total):
    context = opened(total, unit=dp.unit_of(identifier="person"))

    def summed(name):
        rows = context.query(share=0.1).clip_per_person().group_by("sex")
        return rows.agg(pl.col.pay.dp.sum((0, 100)).alias(name))

    first = summed("n").release()
    assert path(summed("m")).endswith("with remembered norms")
    second = summed("m").release()
    assert second.chosen["m"] == first.chosen["n"]
    assert margin(second, "m") < 0.96 * margin(first)

    context = opened(total)
    first = context.sql("SELECT SUM(pay, 'auto') AS n FROM data", share=0.1).release()
    mean = context.sql("SELECT sex, AVG(pay, 'auto') AS n FROM data GROUP BY 1", share=0.1)
    assert path(mean).endswith("with remembered bounds")
    assert mean.release().chosen == first.chosen


def test_what_is_stored_answers_when_the_budget_is_gone():
    context = opened()
    with pytest.raises(dp.BudgetExceededError, match="cannot answer"):
        context.sql(BY_REGION, share=0.1).release(spend=False)
    context.sql(VARIANCE, share=0.1).release()
    context.sql(BY_BOTH, share=0.9).release()
    free = context.sql(BY_REGION).release(spend=False)
    assert context.sql(VARIANCE).release(spend=False).cost.share == free.cost.share == 0
    within = round(margin(free))
    with pytest.raises(
        dp.BudgetExceededError, match=f'spend=False.* "n" within 1[{within % 10 - 1}-{within % 10}]'
    ):
        context.sql(BY_REGION, accuracy=2).release()
    with pytest.raises(dp.BudgetExceededError) as refusal:
        context.sql("SELECT wave, COUNT(*) FROM data GROUP BY 1", share=0.1).release()
    assert "spend=False" not in str(refusal.value)


def test_without_reuse_only_a_repeat_is_to_be_had_for_nothing(tmp_path):
    context = opened(reuse=False, ledger=tmp_path / "ledger.db")
    query = context.sql(BY_BOTH, accuracy=20)
    first = query.release()
    assert (query.cost().share, query.release(spend=False).entry) == (0, first.entry)
    assert "path" not in query.summarize().columns
    assert "rests_on" not in context.ledger.history().columns
    with pytest.raises(dp.BudgetExceededError, match="cannot answer"):
        context.sql(BY_REGION, accuracy=200).release(spend=False)
    again = opened(ledger=tmp_path / "ledger.db").sql(BY_BOTH, accuracy=20)
    assert (path(again), again.release().entry) == ("its stored answer, for free", first.entry)


def test_a_retracted_entry_and_an_older_snapshot_are_out_of_use(tmp_path):
    place = {"ledger": tmp_path / "ledger.db"}
    context = opened(**place)
    first = context.sql(BY_BOTH, share=0.2).release()
    query = context.sql(BY_REGION, share=0.01)
    free = query.release()
    context.ledger.register_snapshot(SURVEY[1:])
    assert opened(data=SURVEY[1:], **place).sql(BY_REGION, share=0.01).cost().share > 0.0099
    context.ledger.retract(first.entry, "miscoded")
    status = dict(context.ledger.history().select("entry", "status").rows())
    assert status[free.entry] == "rests on a retracted entry"
    assert "RETRACTED: miscoded" in context.ledger.answer(free.entry).guarantee
    with pytest.raises(dp.BudgetExceededError, match="cannot answer"):
        query.release(spend=False)
    assert query.release().cost.share > 0.0099
    context.ledger.verify()


@pytest.mark.parametrize(
    ("first", "text", "rho"),
    [
        (VARIANCE, VARIANCE, 0.5),
        (VARIANCE, VARIANCE, 2),
        ("SELECT SUM(pay, 'auto') FROM data", "SELECT AVG(pay, 'auto') FROM data", 1),
    ],
)
def test_a_retraction_between_the_price_and_the_charge_is_seen(monkeypatch, first, text, rho):
    context, release = opened(dp.loss_of(rho=10)), question.release
    entry = context.sql(first, rho=1).release().entry

    def late(*arguments):
        context.ledger.retract(entry, "miscoded")
        return release(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(question, "release", late)
        with pytest.raises(dp.LedgerError, match="just been retracted"):
            context.sql(text, rho=rho).release()
    assert context.current_privacy_loss().rho == 1
    assert context.sql(text, rho=rho).release().cost.rho == rho


def test_partitions_pay_for_their_own_residuals():
    context = opened(partitions=dp.Partitions("wave", [1, 2, 3], 1))
    text = "SELECT region{}, COUNT(*) AS n FROM data WHERE wave = {} GROUP BY ALL"
    for wave in 1, 2, 3:
        context.sql(text.format(", sex", wave), share=0.9).release()
        assert context.sql(text.format("", wave), share=0.1).release().cost.share == 0
    assert context.current_privacy_loss().share == pytest.approx(0.9)


def test_a_batch_stores_its_residuals_and_draws_on_others():
    context = opened()
    tables = {"both": context.sql(BY_BOTH), "region": context.sql(BY_REGION)}
    batch = context.batch(tables, share=0.5)
    first = batch.release()["region"]
    assert batch.cost().share == 0
    assert batch.release()["region"].entry == first.entry
    free = context.sql(BY_REGION, share=0.1).release()
    assert free.cost.share == 0
    assert free.collect()["n"].to_list() == first.collect()["n"].round()[:4].to_list()
    assert context.batch(tables, share=0.75).cost().share == pytest.approx(0.25, rel=0.02)


def test_a_query_that_cannot_reuse_says_why():
    context = opened()
    median = context.sql("SELECT MEDIAN(pay, 0, 100) FROM data", share=0.1)
    assert path(median) == "ordinary: a quantile is not a count, a sum or a mean"
    assert median.release().cost.share == pytest.approx(0.1)
    people = opened(unit=dp.unit_of(identifier="person")).query(share=0.1)
    limited = people.truncate_num_groups(4, "region").truncate_per_group(1, "region")
    assert path(limited.group_by("region").agg(dp.len())).startswith("ordinary: by itself")


def test_two_tables_that_share_one_charge_keep_their_own_answers():
    context = opened(dp.loss_of(10, 1e-5), {"a": SURVEY, "b": SURVEY.head(500)})
    counts = {name: context.sql(BY_REGION.replace("data", name)) for name in "ab"}
    others = {f"v{n}": context.sql(f"SELECT VAR_SAMP(pay, 0, {n}) FROM a") for n in range(1, 26)}
    paid = context.batch(counts | others, epsilon=1, delta=1e-6).release()
    assert paid["a"].entry == paid["b"].entry
    for name, query in counts.items():
        expected = paid[name].collect()["n"].round().clip(0)[:4]
        assert query.release(spend=False).collect()["n"].to_list() == expected.to_list()


def test_a_sharper_answer_from_before_reuse_is_the_best_that_is_stored(tmp_path):
    place = {"ledger": tmp_path / "ledger.db"}
    sharp = opened(reuse=False, **place).sql(BY_REGION, share=0.5).release()
    context = opened(**place)
    context.sql(BY_REGION, share=0.001).release()
    assert context.sql(BY_REGION, share=0.5).release(spend=False).entry == sharp.entry
