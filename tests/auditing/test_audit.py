import math
import warnings

import numpy as np
import polars as pl
import pytest
from support import context, noiseless, spendthrift

import reticent as dp
from reticent.core.mechanisms import moments
from reticent.core.mechanisms import partition_selection as keys

ONE = dp.loss_of(epsilon=1)
X = pl.col.x
SCHEMA = {"id": int, "g": str, "x": float}
ROW, PERSON = dp.unit_of(contributions=1), dp.unit_of(identifier="id")
INTS = dp.vector_domain(dp.atom_domain(T=int))


def pairs(unit=ROW):
    return dp.testing.neighbours(SCHEMA, unit, bounds={"x": (0, 10)})


def start(unit=ROW, **loss):
    return spendthrift(pairs(unit)[0].first, unit, **(loss or {"epsilon": 1}))


@pytest.mark.parametrize(
    ("mechanism", "neighbours"),
    [
        (lambda: start().select(dp.len()), lambda: pairs()[0]),
        (lambda: dp.m.make_randomized_response_bool(0.7310585786300048), lambda: (False, True)),
    ],
    ids=["count", "randomized response"],
)
def test_the_bound_is_close_to_the_true_epsilon(mechanism, neighbours):
    result = dp.audit(mechanism(), neighbours(), ONE, runs=20_000, confidence=0.99, seed=0)
    assert 0.9 <= result.epsilon <= 1
    assert (result.passed, result.verdict) == (True, "no violation found")
    assert "evidence, not proof" in repr(result)


@pytest.mark.parametrize("measure", ["epsilon", "rho"])
def test_a_scale_that_is_a_fifth_too_small_is_caught(measure):
    true = {"epsilon": 1.25, "rho": 0.5 * 1.25**2}[measure]
    query, claim = start(**{measure: true}).select(dp.len()), {"epsilon": 1, "rho": 0.5}[measure]
    options = {"runs": 400_000, "confidence": 1 - 1e-9, "seed": 0}
    assert dp.audit(query, pairs()[0], **options).passed
    assert (
        dp.audit(query, pairs()[0], dp.loss_of(**{measure: claim}), **options).verdict
        == "violation"
    )


def test_a_vector_is_tested_as_a_whole():
    laplace = dp.m.make_laplace(INTS, dp.l1_distance(), 2)
    result = dp.audit(laplace, ([0] * 6, [1] * 6), ONE, runs=4000, seed=0)
    assert not result.passed
    assert "together" in result.witness.event


def test_low_bits_keys_errors_and_warnings_are_events():
    rng = np.random.default_rng(0)

    def warns(x):
        if x:
            warnings.warn("odd row", stacklevel=1)

    for mechanism, event in [
        (lambda x: x + rng.laplace(), "lowest set bit"),
        (lambda x: {"a", "b"} if x and rng.random() < 0.1 else {"a"}, "output"),
        (lambda x: 0 / x, ""),
        (warns, "odd row"),
    ]:
        result = dp.audit(mechanism, (0.0, 1.0), ONE, runs=2000)
        assert result.epsilon > 2
        assert event in result.witness.event


def test_delta_excuses_a_rare_event_and_no_more():
    rng = np.random.default_rng(0)

    def leaks(x):
        return x and rng.random() < 0.05

    verdicts = [
        dp.audit(leaks, (False, True), dp.loss_of(0.1, d), runs=4000).passed for d in (0.06, 0.01)
    ]
    assert verdicts == [True, False]


def test_an_audit_charges_nothing_and_never_reaches_a_ledger(tmp_path):
    data = pairs()[0].first
    opened = context(data)
    assert dp.audit(opened.query(epsilon=1).select(dp.len()), pairs(), runs=200, seed=0).passed
    assert opened.current_privacy_loss() == dp.loss_of(0)

    durable = context(data, ledger=tmp_path / "l.db", dataset="d")
    query = durable.query(epsilon=0.1).select(dp.len())
    for mechanism in (query, lambda _: query, lambda _: query.release()):
        for check in (dp.audit, dp.replay):
            with pytest.raises(dp.ReticentError, match="ledger"):
                check(mechanism, pairs()[0], ONE)
    for budget in (durable, opened):
        with pytest.raises(dp.ReticentError, match="durable ledger"):
            dp.testing.assert_budget_enforced(budget, query.release)
    assert durable.current_privacy_loss() == dp.loss_of(0)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((abs, (0, 1)), "finite claim"),
        ((abs, [0, 1], ONE), "tuple of two inputs"),
        ((5, (0, 1), ONE), "cannot be audited"),
        ((lambda x: x.nope, (0, 1), ONE), "only ever raises AttributeError"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(dp.ReticentError, match=words):
        dp.audit(*arguments, runs=10)


def keyed(unit=PERSON, **loss):
    limited = start(unit, **loss, delta=1e-6).truncate_num_groups(2, "g").truncate_per_group(3, "g")
    return limited.group_by("g").agg(X.dp.mean((0, 10)), X.dp.median(bounds=(0, 10)))


@pytest.mark.parametrize("loss", [{"epsilon": 1}, {"rho": 1}], ids=str)
def test_a_sound_query_replays(loss):
    result = dp.replay(keyed(**loss), pairs(PERSON))
    assert result.passed
    assert 0.3 < result.loss <= 1


def test_replay_catches_an_understated_distance(monkeypatch):
    true = moments.sensitivity
    monkeypatch.setattr(moments, "sensitivity", lambda *a: [x * 99 / 100 for x in true(*a)])
    result = dp.replay(start().select(X.dp.sum((0, 10))), pairs())
    assert "was declared" in result.findings[0]
    assert result.loss == pytest.approx(100 / 99)


def test_replay_catches_a_threshold_that_is_too_low(monkeypatch):
    limit = keys.laplace_limit
    monkeypatch.setattr(keys, "laplace_limit", lambda *arguments: limit(*arguments) - 1)
    query = start(epsilon=1, delta=1e-9).group_by("g").agg(dp.len())
    assert "published with chance" in repr(dp.replay(query, pairs()))


@pytest.mark.parametrize(
    ("mechanism", "words"),
    [
        (lambda rows, noise: noise(len(rows), 1) + 0 * math.log(len(rows) - 1), "errors differ"),
        (lambda rows, noise: noise(len(rows), len(rows)), "parameters differ"),
        (lambda rows, noise: (noise(len(rows), 1), max(rows)), "outputs differ"),
        (lambda rows, noise: noise(sum(rows), 1), "only to epsilon=7"),
    ],
)
def test_replay_of_a_function(mechanism, words):
    def noise(value, scale):
        return dp.m.make_laplace(dp.atom_domain(T=float), dp.absolute_distance(), scale)(value)

    assert words in repr(dp.replay(lambda rows: mechanism(rows, noise), ([1], [1, 7]), ONE))


@pytest.mark.parametrize("unit", [dp.unit_of(contributions=3), dp.unit_of(changes=3), PERSON])
def test_generated_pairs_differ_by_one_person(unit):
    made = pairs(unit)
    assert any(pair.second["x"].is_nan().any() for pair in made)
    for first, second, _ in made:
        assert first.head(12).equals(second.head(first.height and 12))
        own = second.tail(-12) if first.height else second
        assert own["id"].n_unique() == 1 if unit is PERSON else own.height == 3
        assert (first.height == second.height) == unit.replaced


def test_assertions():
    dp.testing.assert_private(start().select(X.dp.sum((0, 10))), pairs(), runs=2000)
    with pytest.raises(AssertionError, match="Violation"):
        dp.testing.assert_private(start(epsilon=2).select(dp.len()), pairs(), ONE)

    data = pl.DataFrame({"g": ["a"] * 1000, "x": 0.1})
    release = noiseless(data).group_by("g").agg(dp.len(), X.dp.mean((0, 1))).release()
    dp.testing.assert_close(release, pl.DataFrame({"g": "a", "len": 1000, "x": 0.1}))
    for wrong in ({"len": 1001}, {"g": "b"}):
        with pytest.raises(AssertionError, match="not what was expected"):
            dp.testing.assert_close(release, pl.DataFrame(wrong))


def test_checking_that_a_budget_is_enforced():
    def count(opened):
        return opened.query(epsilon=0.3).select(dp.len()).release()

    shared = context({"x": [1]})
    with pytest.raises(AssertionError, match="without a proper charge"):
        dp.testing.assert_budget_enforced(shared, lambda: count(context({"x": [1]})))
    dp.testing.assert_budget_enforced(shared, lambda: count(shared))
    endless = context({"x": [1]}, loss=dp.testing.unlimited())
    with pytest.raises(AssertionError, match="unlimited"):
        dp.testing.assert_budget_enforced(endless, lambda: count(endless))


def test_explanations():
    def words(text):
        return " ".join(text.split())

    plain = words(ONE.explain())
    assert "2.72 times as likely" in plain
    assert "at most 73.1% sure, and at least 26.9%" in plain
    assert "not promised" in plain
    assert "Warning" not in plain + dp.loss_of(1, 1e-9).explain(population=10**6)
    assert "at most 2.7% sure" in words(ONE.explain(prior=0.01))
    assert "is large" in words(dp.loss_of(800).explain())
    assert "exposing 0.1 of them" in words(dp.loss_of(1, 1e-6).explain(population=100_000))
    assert "implies epsilon=6.47" in words(dp.loss_of(rho=0.5).explain())
    assert words(start().select(dp.len()).release().explain()) == f"{ROW} {plain}"


def test_replay_refuses_a_mechanism_that_only_raises():
    with pytest.raises(dp.ReticentError, match="only ever raises AttributeError"):
        dp.replay(lambda x: x.nope, (0, 1), ONE)


def test_replay_converts_each_laplace_draw_to_rho_before_adding():
    laplace = dp.m.make_laplace(INTS, dp.l1_distance(), 1)
    result = dp.replay(laplace, [([0, 0], [0, 1]), ([0, 0], [1, 1])], dp.loss_of(rho=1))
    assert (result.passed, result.loss, result.worst.name) == (True, 1, "pair 2")
