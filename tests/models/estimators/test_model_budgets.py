"""Who pays for a fit, and what it promises."""

import copy
import pickle
import subprocess
import sys
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV, cross_val_score

import reticent as dp
from reticent.auditing.tape import Tape, recording
from reticent.framework import fitting
from reticent.sklearn.linear_model import LinearRegression

X = np.random.default_rng(0).uniform(size=(60, 3))
Y = X.mean(axis=1)
TABLE = pl.DataFrame({"id": range(60), "secret": [123456.789] * 60})
ONE_ROW = dp.unit_of(contributions=1)


def opened(unit=ONE_ROW, loss=None, data=TABLE, **more):
    return dp.Context.compositor(data, unit, loss or dp.loss_of(1), **more)


def model(**given):
    return LinearRegression(x_bounds=(0, 1), y_bounds=(0, 1), **given)


def noises(estimator, rows=X):
    with recording(tape := Tape()):
        estimator.fit(rows, Y)
    return [use.source for use in tape.uses]


def test_a_fit_states_its_cost_and_its_guarantee():
    fitted = model(epsilon=0.5).fit(X, Y)
    assert (fitted.cost_, fitted.is_private_) == (dp.loss_of(0.5), True)
    assert fitted.guarantee_ == (
        "Differentially private at epsilon=0.5. One person is 1 row, added or removed."
    )
    assert "up to 2 rows, replaced" in model(rho=1, n_changes=2).fit(X, Y).guarantee_
    with dp.testing.seeded(0):
        seeded = model(epsilon=1).fit(X, Y)
    for marked in seeded, model(context=opened(loss=dp.testing.unlimited())).fit(X, Y):
        assert not marked.is_private_
        assert marked.guarantee_.startswith("NOT PRIVATE")


def test_a_delta_is_spent_only_where_it_buys_less_noise():
    narrow, wide = model(epsilon=1, delta=1e-6), model(epsilon=1, delta=1e-6)
    assert {x.family.name for x in noises(narrow, X[:, :1])} == {"LAPLACE"}
    assert {x.family.name for x in noises(wide)} == {"GAUSSIAN"}
    assert (narrow.cost_, wide.cost_) == (dp.loss_of(1), dp.loss_of(1, 1e-6))
    assert model(rho=1, delta=1e-6).fit(X, Y).cost_ == dp.loss_of(rho=1)


SIZED = dp.vector_domain(dp.atom_domain(T=int), size=2)


@pytest.mark.parametrize(
    ("unit", "more", "times"),
    [
        (dp.unit_of(contributions=3), {}, 3),
        (dp.unit_of(changes=3), {}, 6),
        (dp.unit_of(contributions=3), {"margins": [dp.polars.Margin(invariant="lengths")]}, 6),
        (dp.unit_of(contributions=[dp.polars.Bound(per_group=5)]), {}, 5),
        (dp.unit_of(contributions=3), {"data": [1, 2]}, 3),
        (dp.unit_of(changes=3), {"data": [1, 2]}, 6),
        (dp.unit_of(contributions=3), {"data": [1, 2], "domain": SIZED}, 6),
    ],
)
def test_the_noise_follows_the_unit_of_the_context(unit, more, times):
    estimator = model(epsilon=1, context=opened(unit, **more))
    expected = [noise.distance * times for noise in noises(model(epsilon=1))]
    assert [noise.distance for noise in noises(estimator)] == expected
    assert ("replaced" in estimator.guarantee_) == (times == 6)


@pytest.mark.parametrize(
    ("context", "given", "words"),
    [
        ({"unit": dp.unit_of(identifier="id")}, {"epsilon": 1}, "any number of rows"),
        ({"data": {"a": TABLE, "b": TABLE}}, {"epsilon": 1}, "several tables"),
        ({"unit": dp.unit_of(l1=1), "data": [1.0]}, {"epsilon": 1}, "protects a distance"),
        ({}, {}, "estimator has no budget"),
        ({}, {"epsilon": 0}, "above 0"),
        ({}, {"rho": 0.1}, "cannot pay"),
        ({}, {"epsilon": 2}, "only epsilon=1 is left"),
        ({}, {"epsilon": 1, "n_changes": 1}, "already says"),
        ({"split_evenly_over": 2}, {"epsilon": 0.5}, "already split"),
    ],
)
def test_a_refusal_costs_nothing(context, given, words):
    context = opened(**context)
    with pytest.raises(dp.ReticentError, match=words):
        model(context=context, **given).fit(X, Y)
    assert context.current_privacy_loss().epsilon == 0


def test_the_charge_comes_before_the_rows_are_read(monkeypatch):
    context, seen = opened(), []

    def read(*arguments, right=fitting.read_table):
        seen.append(context.current_privacy_loss())
        return right(*arguments)

    monkeypatch.setattr(fitting, "read_table", read)
    model(epsilon=0.25, context=context).fit(X, Y)
    assert seen == [dp.loss_of(0.25)]


def test_a_split_budget_gives_its_shares_in_turn():
    estimator = model(context=opened(split_by_weights=[1, 3]))
    assert [estimator.fit(X, Y).cost_.epsilon for _ in range(2)] == [0.25, 0.75]
    with pytest.raises(dp.BudgetExceededError):
        estimator.fit(X, Y)


@pytest.mark.parametrize("twin", [clone, copy.copy, copy.deepcopy])
def test_a_copy_shares_the_budget(twin):
    context = opened()
    first = model(epsilon=0.5, context=context).fit(X, Y)
    assert twin(first).fit(X, Y).context is context
    assert context.remaining_privacy_loss().epsilon == 0


def test_every_fit_of_a_search_is_charged():
    context = opened()
    GridSearchCV(model(epsilon=0.1, context=context), {"y_bounds": [(0, 1), (0, 2)]}, cv=3).fit(
        X, Y
    )
    assert context.current_privacy_loss().epsilon == Fraction(7, 10)


def test_an_overspend_in_cross_validation_is_seen():
    estimator = model(epsilon=0.4, context=opened())
    with pytest.warns(FitFailedWarning, match="only epsilon=0.2 is left"):
        assert np.isnan(cross_val_score(estimator, X, Y, cv=3)).tolist() == [False, False, True]
    with pytest.raises(ValueError, match="BudgetExceededError"):
        cross_val_score(estimator, X, Y, cv=3)
    with pytest.raises(dp.BudgetExceededError):
        cross_val_score(estimator, X, Y, cv=3, error_score="raise")


def test_a_pickle_holds_no_data_and_cannot_fit_without_paying():
    context = opened()
    fitted = model(epsilon=0.5, context=context).fit(X, Y)
    stored = pickle.dumps(fitted)
    assert len(stored) < X.nbytes
    assert b"secret" not in stored
    loaded = pickle.loads(stored)
    assert np.array_equal(loaded.predict(X), fitted.predict(X))
    assert fitted.context is context
    for each in loaded, clone(loaded), pickle.loads(pickle.dumps(loaded)):
        with pytest.raises(dp.LedgerError, match="n_jobs"):
            each.fit(X, Y)
    loaded.set_params(context=context).fit(X, Y)
    assert context.remaining_privacy_loss().epsilon == 0


def test_a_durable_ledger_charges_each_fit_and_remembers(tmp_path):
    def reopened():
        return model(epsilon=0.5, context=opened(ledger=tmp_path / "ledger.db", dataset="people"))

    with dp.testing.seeded(0), pytest.raises(dp.LedgerError, match="Seeded"):
        reopened().fit(X, Y)
    first, second = (reopened().fit(X, Y) for _ in range(2))
    assert not np.array_equal(first.coef_, second.coef_)
    assert "linear regression on 3 features" in str(second.context.ledger.history().rows())
    with pytest.raises(dp.BudgetExceededError):
        reopened().fit(X, Y)


def test_scikit_learn_is_needed_only_for_the_estimators():
    program = """
import sys
import reticent as dp
from reticent.auditing.catalogue.models import estimator_cases
case = estimator_cases()[0]
case.mechanism(case.neighbours[0].first)
assert "sklearn" not in sys.modules
sys.modules["sklearn"] = None
dp.sklearn.linear_model
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stderr.rstrip().endswith('pip install ".[sklearn]"')


def test_a_pipeline_cache_never_serves_a_fit_in_place_of_a_charge(tmp_path):
    from sklearn.pipeline import make_pipeline

    for rows in (1, 1, 50):
        context = dp.Context.compositor([0], dp.unit_of(contributions=rows), dp.loss_of(1))
        step = dp.sklearn.decomposition.PCA(x_bounds=(0, 1), epsilon=1, context=context)
        make_pipeline(step, "passthrough", memory=str(tmp_path)).fit(np.eye(2))
        assert context.current_privacy_loss() == dp.loss_of(1)
