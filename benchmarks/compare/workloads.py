"""Reports of many overlapping tables: their data, their weights, and how an answer is scored.

A library's `answers(workload)` yields the name of each setting that it tries, with a function that
makes the whole report once. That gives the tables and the means, as two lists of arrays.

Usage: python workloads.py LIBRARY
"""

import json
import sys
import time
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from importlib import import_module
from itertools import combinations, product
from math import prod

import numpy as np
from datasets import FOLDER, PUBLIC, require_public

LIBRARIES = "reticent", "opendp", "tumult"
RHO = Fraction(1, 2)
RESPONDENTS, QUESTIONS, GROUPINGS = 5000, 15, {"sex": 2, "age": 5, "region": 8}
SCORES = np.arange(1, 6)
FEWEST_REPEATS, MOST_REPEATS, SECONDS = 4, 500, 40
"""A setting is repeated until it has had this much processor time, within these limits."""

BY_CELLS = "Adult, 91 two-way tables, weighted by cells"
EQUAL = "Adult, 91 two-way tables, equal weights"
SMALL = "Adult, 92 tables of 8 small columns"
BATTERY = "survey battery"


@dataclass(frozen=True)
class Workload:
    rows: dict[str, np.ndarray]
    sizes: dict[str, int]
    """Each column holds codes from 0 to one less than its size."""
    weights: dict[tuple[str, ...], int]
    """The columns of each table, and what multiplies its mean cell variance."""
    scored: bool = False
    """Whether each table also has the mean score of its second column, by its first."""

    def shape(self, columns):
        return [self.sizes[name] for name in columns]

    @cached_property
    def tables(self):
        tables = [np.zeros(self.shape(columns), np.int64) for columns in self.weights]
        for table, columns in zip(tables, self.weights, strict=True):
            np.add.at(table, tuple(self.rows[name] for name in columns), 1)
        return tables

    def errors(self, tables, means):
        weights = list(self.weights.values())
        found = {"counts": np.average(_squared(tables, self.tables), weights=weights)}
        if self.scored:
            found["means"] = np.mean(_squared(means, map(mean_scores, self.tables)))
        return found


def _squared(answers, truths):
    return [np.mean((a - truth) ** 2) for a, truth in zip(answers, truths, strict=True)]


def mean_scores(histograms):
    return histograms @ SCORES / histograms.sum(axis=1)


def save():
    """The groups are of unequal sizes, and each has its own mood."""
    require_public()
    rng = np.random.default_rng(0)
    rows = {
        name: rng.choice(size, RESPONDENTS, p=rng.dirichlet([10] * size))
        for name, size in GROUPINGS.items()
    }
    mood = rng.normal(0, 0.7, RESPONDENTS)
    mood += sum(rng.normal(0, 0.2, size)[rows[name]] for name, size in GROUPINGS.items())
    for number in range(1, QUESTIONS + 1):
        opinion = mood + rng.normal(rng.uniform(1.5, 3), 0.8, RESPONDENTS)
        rows[f"q{number}"] = opinion.round().clip(0, len(SCORES) - 1).astype(np.int64)
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.savez(FOLDER / "battery.npz", **rows)


def load():
    sizes = json.loads((PUBLIC / "adult_domain.json").read_text())
    header, *lines = np.loadtxt(PUBLIC / "adult.csv.gz", str, delimiter=",")
    adult = dict(zip(header.tolist(), np.array(lines).astype(np.int64).T, strict=True))
    cells = {pair: prod(map(sizes.get, pair)) for pair in combinations(sizes, 2)}
    small = [name for name, size in sizes.items() if size <= 16]
    few = [columns for width in (1, 2, 3) for columns in combinations(small, width)]
    survey = dict(np.load(FOLDER / "battery.npz"))
    questions = {name: len(SCORES) for name in survey if name not in GROUPINGS}
    pairs = dict.fromkeys(product(GROUPINGS, questions), 1)
    return {
        BY_CELLS: Workload(adult, sizes, cells),
        EQUAL: Workload(adult, sizes, dict.fromkeys(cells, 1)),
        SMALL: Workload(adult, sizes, dict.fromkeys(few, 1)),
        BATTERY: Workload(survey, GROUPINGS | questions, pairs, scored=True),
    }


def repeated_errors(workload, report):
    runs, end = [], time.process_time() + SECONDS
    while len(runs) < (MOST_REPEATS if time.process_time() < end else FEWEST_REPEATS):
        runs.append(workload.errors(*report()))
    return {kind: [run[kind] for run in runs] for kind in runs[0]}


def results_file(library):
    return FOLDER / library / "workloads.json"


def measure(library):
    """Save each repeat's mean squared errors, by workload, setting and kind of value."""
    answers, found = import_module(f"workloads_{library}").answers, {}
    for name, workload in load().items():
        started = time.perf_counter()
        found[name] = {
            setting: repeated_errors(workload, report) for setting, report in answers(workload)
        }
        print(f"{library}, {name}: {time.perf_counter() - started:.0f} s", flush=True)
    results_file(library).parent.mkdir(exist_ok=True)
    results_file(library).write_text(json.dumps(found))


if __name__ == "__main__":
    measure(sys.argv[1])
