"""No private cell steers a fit, and whatever is wrong in public is refused."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone

import reticent as dp
from reticent.sklearn.decomposition import PCA
from reticent.sklearn.linear_model import LinearRegression, LogisticRegression

BOUNDS = [(0, 1), (0, 4)]
MODELS = pytest.mark.parametrize(
    "model",
    [
        PCA(x_bounds=BOUNDS, whiten=True, epsilon=1),
        LinearRegression(x_bounds=BOUNDS, y_bounds=(0, 1), epsilon=1),
        LogisticRegression(x_bounds=BOUNDS, classes=[0, 1], epsilon=1),
    ],
    ids=lambda model: type(model).__name__,
)
X, Y = [[0.25, 1], [0.5, 3], [1.0, 0], [0.0, 2]], [0, 1, 1, 0]
UNREADABLE = [None, np.nan, "x", "", pd.NA, pd.NaT, Decimal("sNaN"), 1j, [1, 2], {}, np.ones(2)]


def fitted(model, rows, target):
    """Every fitted number, under the same noise each time."""
    with dp.testing.seeded(0):
        found = vars(clone(model).fit(rows, target))
    words = "cost_", "guarantee_", "feature_names_in_"
    return {k: np.asarray(v).tolist() for k, v in found.items() if k[-1] == "_" and k not in words}


def objects(cells):
    return np.fromiter(cells, object)


@MODELS
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_every_container_gives_the_same_model(model):
    frame = pd.DataFrame(X, columns=["a", "b"])
    polars = pl.DataFrame(X, ["a", "b"], orient="row")
    for rows, target in (
        (np.array(X, np.float32), np.array(Y, bool)),
        (np.array(X).astype(str), np.array(Y)[:, None]),
        (np.matrix(X), [[label] for label in Y]),
        (sparse.csr_matrix(X), tuple(Y)),
        (frame, pd.Series(Y, dtype="category")),
        (frame.convert_dtypes(), pd.DataFrame({"y": Y}, dtype="Int8")),
        (frame, pd.Categorical(Y)),
        (frame, pd.Index(Y)),
        (polars, pl.Series(Y)),
        (polars.cast(pl.Decimal(10, 2)), pl.DataFrame({"y": Y})),
    ):
        assert fitted(model, rows, target) == fitted(model, X, Y)


@MODELS
def test_a_row_with_an_unreadable_cell_is_left_out(model):
    expected, target = fitted(model, X, Y), [1, *Y]
    first, second = ([row[place] for row in X] for place in (0, 1))
    for cell in UNREADABLE:
        frame = pd.DataFrame({"a": objects([cell, *first]), "b": [1, *second]})
        assert fitted(model, frame, target) == expected
        assert fitted(model, [[cell, 1], *X], target) == expected
        if not isinstance(model, PCA):
            assert fitted(model, [[1, 1], *X], [cell, *Y]) == expected
            assert fitted(model, [[1, 1], *X], objects([cell, *Y])) == expected
    for rows in (
        [[1], *X],
        [None, *X],
        [[1, 2, 3], *X],
        np.ma.masked_equal([[9, 1], *X], 9),
        pl.DataFrame({"a": [None, *first], "b": [1, *second]}),
        pd.DataFrame({"a": pd.array([None, *first], "Float64"), "b": [1, *second]}),
    ):
        assert fitted(model, rows, target) == expected


@MODELS
@pytest.mark.parametrize("label", ["filled", "columns", "dtypes", "toarray", "_mask", "tolist"])
def test_the_label_of_a_pandas_row_has_no_effect(model, label):
    frame = pd.DataFrame(X, [label, "b", "c", "d"]).assign(y=Y)
    assert fitted(model, frame[[0, 1]], frame["y"]) == fitted(model, X, Y)


@MODELS
@pytest.mark.parametrize("words", [("0", "1"), ("0.0", "1.0"), ("False", "True")])
def test_a_stray_cell_that_makes_a_column_text_changes_no_other_row(model, words):
    lines = [f"{words[y]},{row[1]},{words[y]}" for row, y in zip(X, Y, strict=True)]
    clean, strayed = (
        pd.read_csv(io.StringIO("\n".join(["a,b,y", *lines, *more]))) for more in ([], ["?,1,?"])
    )
    first, second = (fitted(model, each[["a", "b"]], each["y"]) for each in (clean, strayed))
    assert first == second


@MODELS
def test_huge_values_are_clamped(model):
    expected, target = fitted(model, [[1, 0], *X], [1, *Y]), [1, *Y]
    for huge in (np.inf, 1.7e308, 10**400, Decimal("1e999")):
        assert fitted(model, [[huge, -huge], *X], target) == expected
    widest = np.finfo(np.longdouble).max
    assert fitted(model, np.array([[widest, -widest], *X], np.longdouble), target) == expected


def test_an_undeclared_label_is_left_out_and_a_null_changes_no_other():
    classes = [2**60, 2**60 + 1]
    model, labels = LogisticRegression(x_bounds=BOUNDS, classes=classes, rho=1), classes * 2
    for extra in (7, None):
        assert fitted(model, [[1, 1], *X], pl.Series([extra, *labels])) == fitted(model, X, labels)


@MODELS
@pytest.mark.parametrize("budget", [1e-30, 1, 10**30, None])
def test_degenerate_tables_get_an_ordinary_answer(model, budget):
    model = clone(model).set_params(epsilon=budget)
    if budget is None:
        unit = dp.unit_of(contributions=1)
        model.set_params(context=dp.Context.compositor([0], unit, dp.testing.unlimited()))
    shapes = {name: np.shape(value) for name, value in fitted(model, X, Y).items()}
    for rows in ([], np.empty((0, 2)), np.full((3, 2), np.nan), [[1, 4]], [[0.5, 2]] * 9):
        found = fitted(model, rows, [1] * len(rows))
        assert {name: np.shape(value) for name, value in found.items()} == shapes
        assert all(np.isfinite(value).all() for value in found.values())


def test_a_projection_passes_bad_rows_on_without_a_word():
    pca = PCA(1, x_bounds=BOUNDS, epsilon=1)
    projected = pca.fit_transform([["x", 1], [np.inf, -np.inf], *X])
    assert np.isnan(projected[0]).all()
    assert np.array_equal(projected[2:], pca.transform(np.array(X)))
    assert pca.fit_transform(np.empty((0, 2))).shape == (0, 1)


ROWS = np.array(X)
DATES = pd.DataFrame({"a": pd.date_range("2020", periods=4), "b": Y})


@pytest.mark.parametrize(
    ("kind", "given", "rows", "target", "words"),
    [
        (PCA, {"x_bounds": None}, ROWS, Y, "x_bounds must be declared"),
        (PCA, {"x_bounds": (1, 0)}, ROWS, Y, "not a pair"),
        (PCA, {"x_bounds": 3}, ROWS, Y, "not a pair"),
        (PCA, {"x_bounds": (0, 1e300)}, ROWS, Y, "not a pair"),
        (PCA, {"x_bounds": (0, np.inf)}, ROWS, Y, "finite"),
        (PCA, {"x_bounds": [(0, 1)]}, ROWS, Y, "that of columns is 2"),
        (PCA, {"x_bounds": zip([0, 0], [4, 4], strict=True)}, ROWS, Y, "x_bounds is or holds an"),
        (PCA, {"x_bounds": [(0, 4), iter([0, 4])]}, ROWS, Y, "x_bounds is or holds an"),
        (LinearRegression, {"y_bounds": iter([0, 1])}, ROWS, Y, "y_bounds is or holds an"),
        (LogisticRegression, {"classes": iter([0, 1])}, ROWS, Y, "classes is or holds an"),
        (PCA, {}, X, Y, "A list of rows"),
        (PCA, {}, np.zeros((1, 1001)), Y, "at most 1000"),
        (PCA, {}, ROWS[:, 0], Y, "2-D"),
        (PCA, {}, pl.LazyFrame({"a": Y}), Y, "Collect"),
        (PCA, {}, pl.DataFrame({"a": ["1"]}), Y, "'a' of X is of type String"),
        (PCA, {}, DATES, Y, "'a' of X is of type datetime"),
        (PCA, {}, pa.table({"a": Y}), Y, "2-D NumPy array"),
        (PCA, {}, ROWS.astype(bytes), Y, "of X is of type"),
        (PCA, {}, pd.DataFrame({"a": pd.period_range("2020", periods=4)}), Y, "type period"),
        (LinearRegression, {"y_bounds": (0, 1)}, ROWS, pa.table({"y": Y}), "one column of"),
        (LinearRegression, {"y_bounds": (0, 1)}, ROWS, sparse.coo_array(np.array(Y)), "one column"),
        (LogisticRegression, {"classes": ["no", "yes"]}, ROWS, np.array(Y), "no label could"),
        (PCA, {"n_components": 3}, ROWS, Y, "from 1 to 2"),
        (PCA, {"n_components": "mle"}, ROWS, Y, "from 1 to 2"),
        (PCA, {"n_features": 3}, ROWS, Y, "X has 2 columns"),
        (PCA, {"row_norm": 1}, ROWS, Y, "Pass one of them"),
        (PCA, {"n_samples": 4}, ROWS, Y, "already says"),
        (LinearRegression, {}, ROWS, Y, "y_bounds must be declared"),
        (LinearRegression, {"y_bounds": (0, 1)}, ROWS, Y[1:], "one value for each row"),
        (LinearRegression, {"y_bounds": (0, 1)}, ROWS, ROWS, "one value for each row"),
        (LogisticRegression, {}, ROWS, Y, "classes must be declared"),
        (LogisticRegression, {"classes": [1, 1.0]}, ROWS, Y, "different labels"),
        (LogisticRegression, {"classes": [1, "a"]}, ROWS, Y, "all text or all numbers"),
        (LogisticRegression, {"classes": [0, 1]}, ROWS, None, "one value for each row"),
    ],
)
def test_bad_input_is_refused_before_any_charge(kind, given, rows, target, words):
    context = dp.Context.compositor([0], dp.unit_of(contributions=1), dp.loss_of(1))
    with pytest.raises(dp.ReticentError, match=words):
        kind(**{"x_bounds": (0, 4), **given}, epsilon=1, context=context).fit(rows, target)
    assert context.current_privacy_loss().epsilon == 0
