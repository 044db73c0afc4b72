"""The accuracy tasks: their data, their budgets, and how an answer is scored.

A library's module has one function for each task. Given a dataset, it yields the name of each
setting that it tries, with that setting's repeated answers.

Usage: python tasks.py LIBRARY [TASK ...]
"""

import json
import sys
import time
from importlib import import_module

import datasets
import numpy as np

EPSILON, MEDIAN_EPSILON, DELTA = 1.0, 0.1, 1e-6
DECILES = [i / 10 for i in range(1, 10)]
COUNTS = 100

TUNED, DEFAULT, VECTOR = "tuned: ", "default: ", "vector: "
"""Mark settings that rest on the true answer, need no asking, or recast groups as one vector."""


def squared(answers, truth, unit=1):
    errors = (np.asarray(answers, dtype=float) - truth) / unit
    return {"squared": (errors**2).reshape(len(errors), -1).mean(axis=1)}


def three_errors(column, answers):
    """Each error is in units of the most that one row can change that statistic."""
    values, width = column.values, column.width
    truth = len(values), values.sum(), values.mean()
    return squared(answers, truth, np.array([1, width, width / len(values)]))


def quantile_errors(column, answers, ranks):
    """Sorting is free and only helps. A value that many rows share covers all their ranks."""
    values = np.sort(column.values)
    answers = np.sort(np.reshape(answers, (-1, len(ranks))), axis=1)
    wanted = np.array(ranks) * len(values)
    below, through = (np.searchsorted(values, answers, side) for side in ("left", "right"))
    return {
        "value": np.abs(answers - np.quantile(values, ranks)).mean(axis=1),
        "rank": np.maximum(below - wanted, wanted - through).clip(min=0).mean(axis=1),
    }


def group_errors(table, answers):
    truth = np.bincount(table["group"], table.get("value"))
    return squared(np.reshape(answers, (-1, len(truth))), truth)


COLUMNS = list(datasets.BOUNDS)
TASKS = {
    "count": (["income"], lambda column, answers: squared(answers, len(column.values))),
    "total": (COLUMNS, lambda column, answers: squared(answers, column.values.sum())),
    "mean": (COLUMNS, lambda column, answers: squared(answers, column.values.mean())),
    "together": (COLUMNS, three_errors),
    "variance": (COLUMNS, lambda column, answers: squared(answers, column.values.var())),
    "median": (COLUMNS, lambda column, answers: quantile_errors(column, answers, [0.5])),
    "deciles": (COLUMNS, lambda column, answers: quantile_errors(column, answers, DECILES)),
    "person_sums": (["lognormal spending", "Pareto spending"], group_errors),
    "many_counts": (["everyone"], group_errors),
    "keys": (["Zipf 1.0", "Zipf 1.3"], lambda _, answers: {"kept": np.array(answers)}),
}


def repeated(draw, seconds, most=20_000):
    """As many answers as fit in some processor time."""
    answers, end = [], time.process_time() + seconds
    while len(answers) < most and time.process_time() < end:
        answers.append(draw())
    return answers


def results_file(library, task):
    return datasets.FOLDER / library / f"{task}.json"


def measure(library, task):
    """Save each repeat's scores, by dataset, setting and kind of score."""
    answer = getattr(import_module(f"accuracy_{library}"), task)
    names, score = TASKS[task]
    found = {}
    for name in names:
        data = datasets.load(name)
        found[name] = {
            setting: {kind: scores.tolist() for kind, scores in score(data, answers).items()}
            for setting, answers in answer(data)
        }
    results_file(library, task).parent.mkdir(exist_ok=True)
    results_file(library, task).write_text(json.dumps(found))


if __name__ == "__main__":
    library, *chosen = sys.argv[1:]
    for task in chosen or TASKS:
        started = time.perf_counter()
        measure(library, task)
        print(f"{library}, {task}: {time.perf_counter() - started:.0f} s", flush=True)
