"""diffprivlib's side of models.py. Each score is given untuned, and at its best setting."""

import json
import sys
import warnings

import numpy as np
from diffprivlib import BudgetAccountant, models
from diffprivlib.utils import PrivacyLeakWarning
from models_scores import EPSILON, REPEATS, SCORES, scores

TRIALS = 10


def settings(kind, width):
    """No row is longer than the root of the width, and most are shorter. The first is untuned."""
    norms = [width**0.5 * part for part in (1, 0.75, 0.5, 0.25)]
    if kind == "PCA":
        return [{"n_components": 3, "bounds": (-1, 1), "data_norm": norm} for norm in norms]
    if kind == "linear":
        return [{"bounds_X": (-1, 1), "bounds_y": (-1, 1)}]
    return [{"C": c, "data_norm": norm} for c in (1, 0.001, 0.01, 0.1, 10) for norm in norms]


def runs(kind, setting, split, count):
    make = getattr(models, kind if kind == "PCA" else f"{kind.capitalize()}Regression")
    return [
        scores(kind, make(epsilon=EPSILON, accountant=BudgetAccountant(), **setting), split)
        for _ in range(count)
    ]


if __name__ == "__main__":
    warnings.simplefilter("error", PrivacyLeakWarning)
    kind, split = sys.argv[1], dict(np.load(sys.argv[2]))
    options = settings(kind, split["X"].shape[1])
    tried = [runs(kind, setting, split, TRIALS) for setting in options]
    found, untuned = {}, runs(kind, options[0], split, REPEATS)
    for score, sign in SCORES[kind].items():
        best = np.argmax([sign * np.mean([run[score] for run in trial]) for trial in tried])
        tuned = runs(kind, options[best], split, REPEATS) if best else untuned
        found[score] = [[run[score] for run in each] for each in (untuned, tuned)]
    print(json.dumps(found))
