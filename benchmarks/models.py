"""Our estimators beside diffprivlib's and scikit-learn's own, at epsilon 1 on real data."""

import json
import sys

import numpy as np
import polars as pl
from common import CACHE, HERE, in_process, peer, table
from models_scores import EPSILON, REPEATS, SCORES, scores

import reticent as dp

DATA = HERE.resolve().parents[1] / "shared" / "data"
PUMS = {
    "age": (18, 100),
    "sex": (0, 1),
    "educ": (1, 16),
    "race": (1, 6),
    "income": (0, 500_000),
    "married": (0, 1),
}
# One fit of diffprivlib's PCA to all of Adult's columns takes too long to repeat.
AMOUNTS = ["age", "fnlwgt", "education-num", "capital-gain", "capital-loss", "hours-per-week"]


def tasks():
    """Each is a name, a kind of model, and a split whose columns are scaled by their bounds."""
    codes = json.loads((DATA / "adult_domain.json").read_text())
    adult = {name: (0, count - 1) for name, count in codes.items()}
    for name, file, bounds, columns, amount, label in (
        ("Adult", "adult.csv.gz", adult, AMOUNTS, "hours-per-week", "income>50K"),
        ("PUMS", "pums_1000.csv", PUMS, list(PUMS), "income", "married"),
    ):
        frame = pl.read_csv(DATA / file, schema=dict.fromkeys(bounds, pl.Float64)).select(
            ((pl.col(column) - lower) * 2 / (upper - lower) - 1).clip(-1, 1)
            for column, (lower, upper) in bounds.items()
        )
        yield name, "PCA", _split(frame[columns], frame[label])
        for kind, target in (("linear", amount), ("logistic", label)):
            yield name, kind, _split(frame.drop(target), frame[target])


def _split(features, target):
    X, y = features.to_numpy(), target.to_numpy()
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5])
    return {"X": X[train], "y": y[train], "X_test": X[test], "y_test": y[test]}


def ours(kind, **unit):
    given = {"epsilon": EPSILON, "x_bounds": (-1, 1), **unit}
    if kind == "PCA":
        return dp.sklearn.decomposition.PCA(3, **given)
    if kind == "linear":
        return dp.sklearn.linear_model.LinearRegression(y_bounds=(-1, 1), **given)
    return dp.sklearn.linear_model.LogisticRegression(classes=[-1, 1], **given)


def not_private(kind):
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression, LogisticRegression

    if kind == "logistic":
        return LogisticRegression(C=1e6, max_iter=1000)
    return PCA(3) if kind == "PCA" else LinearRegression()


def show():
    if not DATA.is_dir():
        sys.exit(f"The models are scored on adult.csv.gz and pums_1000.csv, in {DATA}.")
    # diffprivlib 0.6.6 does not import under the newest scikit-learn.
    python = peer("diffprivlib", "diffprivlib==0.6.6", "scikit-learn==1.5.2", "scipy<1.15")
    rows = []
    for name, kind, split in tasks():
        np.savez(CACHE / "split.npz", **split)
        theirs = in_process(python, "models_diffprivlib.py", kind, "split.npz")
        exact = scores(kind, not_private(kind), split)
        measured = [
            [scores(kind, ours(kind, **unit), split) for _ in range(REPEATS)]
            for unit in ({"n_changes": 1}, {})
        ]
        for score in SCORES[kind]:
            cells = [*theirs[score], *([run[score] for run in runs] for runs in measured)]
            rows.append((name, f"{kind}, {score}", f"{exact[score]:.4f}", *map(_summary, cells)))
    header = "diffprivlib", "diffprivlib, tuned", "ours, replaced", "ours, added or removed"
    table(("data", "score", "not private", *header), rows)


def _summary(values):
    mean, spread, median = np.mean(values), np.std(values, ddof=1), np.median(values)
    return f"{mean:.4f} ± {spread:.4f}" if spread < 10 else f"diverges (median {median:.0e})"


if __name__ == "__main__":
    show()
