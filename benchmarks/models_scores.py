"""How a model is scored on held-out rows, the same in our environment and in diffprivlib's."""

import numpy as np

EPSILON, REPEATS = 1.0, 100
# The sign is that of an improvement.
SCORES = {
    "PCA": {"variance kept": 1},
    "linear": {"R²": 1},
    "logistic": {"accuracy": 1, "log loss": -1},
}


def scores(kind, model, split):
    model.fit(split["X"].copy(), split["y"].copy())
    X, y = split["X_test"], split["y_test"]
    if kind == "PCA":
        return {"variance kept": (X @ model.components_.T).var(axis=0).sum() / X.var(axis=0).sum()}
    if kind == "linear":
        return {"R²": model.score(X, y)}
    loss = np.logaddexp(0, -y * model.decision_function(X)).mean()
    return {"accuracy": model.score(X, y), "log loss": loss}
