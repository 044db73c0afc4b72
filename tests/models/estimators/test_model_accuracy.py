"""The estimators against scikit-learn's own: equal with no noise, and near with some."""

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, linear_model
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import reticent as dp
from reticent.framework.fitting.solvers import Scatter
from reticent.sklearn.decomposition import PCA
from reticent.sklearn.linear_model import LinearRegression, LogisticRegression

RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(4000, 3)) @ [[1, 0.5, 0], [0, 1, 0.3], [0, 0, 1]]
X = PLAIN * [10, 3, 1] + [50, -20, 0]
BOUNDS = [(0, 120), (-40, 0), (-6, 6)]
Y = PLAIN @ [2, -1, 0.5] + 7 + RNG.normal(size=4000)
LIKELIEST = (PLAIN + RNG.gumbel(size=(4000, 3))).argmax(axis=1)
NAMES = np.array(["red", "blue", "green"])


@pytest.fixture
def exact():
    return dp.Context.compositor([0], dp.unit_of(contributions=1), dp.testing.unlimited())


def test_linear_regression_with_no_noise_is_least_squares(exact):
    ours = LinearRegression(x_bounds=BOUNDS, y_bounds=(-10, 30), context=exact).fit(X, Y)
    theirs = linear_model.LinearRegression().fit(X, Y)
    assert ours.coef_ == pytest.approx(theirs.coef_, rel=1e-3)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), abs=2e-3)


@pytest.mark.parametrize("labels", [LIKELIEST == 0, NAMES[LIKELIEST]], ids=["two", "three"])
def test_logistic_regression_with_no_noise_is_the_likeliest_model(exact, labels):
    classes = np.unique(labels)[::-1]
    ours = LogisticRegression(x_bounds=BOUNDS, classes=classes, context=exact).fit(X, labels)
    theirs = linear_model.LogisticRegression(C=1e9, solver="newton-cg", tol=1e-8).fit(X, labels)
    assert np.array_equal(ours.classes_, theirs.classes_)
    assert ours.coef_ == pytest.approx(theirs.coef_, abs=1e-3)
    assert ours.predict_proba(X) == pytest.approx(theirs.predict_proba(X), abs=1e-3)
    assert ours.decision_function(X) == pytest.approx(theirs.decision_function(X), abs=1e-2)
    assert (ours.predict(X) == theirs.predict(X)).mean() > 0.999


@pytest.mark.parametrize(("wanted", "whiten"), [(None, False), (2, True), (0.95, False)])
def test_pca_with_no_noise_is_that_of_scikit_learn(exact, wanted, whiten):
    ours = PCA(wanted, x_bounds=BOUNDS, whiten=whiten, context=exact).fit(X)
    theirs = decomposition.PCA(wanted, whiten=whiten).fit(X)
    shared = [name for name in vars(theirs) if name[0] != "_" and name[-1] == "_"]
    for name in set(shared) - {"n_samples_"}:
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-3, abs=1e-3)
    projected = theirs.transform(X[:50])
    assert ours.transform(X[:50]) == pytest.approx(projected, abs=1e-2)
    assert ours.inverse_transform(projected) == pytest.approx(
        theirs.inverse_transform(projected), abs=1e-2
    )
    assert ours.score(X) == pytest.approx(decomposition.PCA(wanted).fit(X).score(X), abs=1e-3)


@pytest.mark.parametrize("budget", [{"epsilon": 1}, {"rho": 0.05}, {"epsilon": 1, "delta": 1e-6}])
def test_with_noise_each_is_near_the_best_fit(budget):
    with dp.testing.seeded(0):
        linear = LinearRegression(x_bounds=BOUNDS, y_bounds=(-10, 30), **budget).fit(X, Y)
        logistic = LogisticRegression(x_bounds=BOUNDS, classes=range(3), **budget).fit(X, LIKELIEST)
        pca = PCA(1, x_bounds=BOUNDS, **budget).fit(X)
    assert linear.score(X, Y) > linear_model.LinearRegression().fit(X, Y).score(X, Y) - 0.02
    best = linear_model.LogisticRegression().fit(PLAIN, LIKELIEST).predict_proba(PLAIN)
    assert log_loss(LIKELIEST, logistic.predict_proba(X)) < log_loss(LIKELIEST, best) + 0.03
    assert pca.components_[0] @ decomposition.PCA(1).fit(X).components_[0] > 0.999


@pytest.mark.parametrize(("noise", "least", "most"), [(1e-5, 0.099, 0.101), (0.1, 0, 0.07)])
def test_a_slope_is_damped_where_noise_hides_the_target_but_not_the_features(noise, least, most):
    matrix = np.diag([1, 1, 1, 1, 0.01])
    matrix[0, -1] = matrix[-1, 0] = 0.1
    slope = Scatter(1000, np.zeros(5), matrix, np.ones(5), noise).least_squares()[1]
    assert least < slope < most


def test_a_pipeline_of_private_steps_is_cross_validated_on_frames():
    context = dp.Context.compositor([0], dp.unit_of(contributions=1), dp.loss_of(4))
    paid, frame = {"epsilon": 1, "context": context}, pd.DataFrame(X, columns=["a", "b", "c"])
    steps = make_pipeline(
        PCA(2, x_bounds=BOUNDS, whiten=True, **paid),
        LogisticRegression(x_bounds=(-4, 4), classes=[False, True], **paid),
    ).set_output(transform="pandas")
    with dp.testing.seeded(0):
        assert min(cross_val_score(steps, frame, Y > 7, cv=2, scoring="roc_auc")) > 0.85
    assert context.remaining_privacy_loss().epsilon == 0


def test_columns_are_checked_against_those_of_the_fit():
    model = LinearRegression(x_bounds=BOUNDS, y_bounds=(-10, 30), epsilon=1)
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    with pytest.raises(NotFittedError):
        model.predict(X)
    with pytest.raises(ValueError, match="same order"):
        model.fit(frame, Y).predict(frame[["c", "b", "a"]])
    assert not hasattr(model.fit(X, Y), "feature_names_in_")


def test_pca_takes_the_arguments_of_opendp():
    with dp.testing.seeded(0):
        pca = PCA(epsilon=1.0, row_norm=6.0, n_samples=4000, n_features=3).fit(PLAIN)
    assert pca.components_[0] @ decomposition.PCA(1).fit(PLAIN).components_[0] > 0.95
    assert "1 row, replaced" in pca.fit(PLAIN).guarantee_
