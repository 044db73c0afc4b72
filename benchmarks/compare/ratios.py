"""Our error over the best peer's, with an interval, for each task and table of data."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from accuracy_reticent import GROUPED, LENGTH, PLAN
from libraries import PEERS
from tasks import DEFAULT, TASKS, TUNED, VECTOR, results_file

RESAMPLES, MOST_BATCHES = 2000, 1000


@dataclass(frozen=True)
class Row:
    title: str
    task: str
    score: str = "squared"
    against: Callable[[str], bool] = lambda setting: not setting.startswith(TUNED)
    ours: str = "default"

    @property
    def more_is_better(self):
        return self.score == "kept"


def any_setting(setting):
    return True


def defaults(setting):
    return setting.startswith(DEFAULT)


def grouped_sums(setting):
    return not setting.startswith(VECTOR)


ROWS = [
    Row("one count", "count"),
    Row("one sum", "total"),
    Row("one median, in value", "median", "value"),
    Row("one median, in ranks", "median", "rank"),
    Row("a mean", "mean"),
    Row("count, sum and mean", "together"),
    Row("length, sum and mean", "together", ours=LENGTH),
    Row("a variance", "variance"),
    Row("nine deciles, in value", "deciles", "value"),
    Row("nine deciles, in ranks", "deciles", "rank"),
    Row("per-person sums", "person_sums"),
    Row("per-person sums, without vector sums", "person_sums", against=grouped_sums),
    Row("100 counts in a plan", "many_counts", ours=PLAN),
    Row("100 counts in a plan, against defaults", "many_counts", against=defaults, ours=PLAN),
    Row("100 counts in one query", "many_counts", ours=GROUPED),
    Row("unknown keys kept", "keys", "kept"),
    Row("a mean, peers tuned on the answer", "mean", against=any_setting),
    Row("a variance, peers tuned on the answer", "variance", against=any_setting),
]


@dataclass(frozen=True)
class Measured:
    setting: str
    figure: float
    resampled: np.ndarray
    repeats: int


@dataclass(frozen=True)
class Ratio:
    row: Row
    dataset: str
    ours: Measured
    peers: dict[str, Measured]
    """Each peer's best setting, the best peer first."""

    @property
    def best(self):
        return next(iter(self.peers.values()))

    @property
    def value(self):
        return float(_divided(self.ours.figure, self.best.figure))

    @property
    def interval(self):
        ratios = _divided(self.ours.resampled, self.best.resampled)
        return tuple(np.quantile(ratios, [0.025, 0.975], method="nearest"))

    @property
    def standing(self):
        low, high = self.interval
        if low <= 1 <= high:
            return "tie"
        return "win" if (low > 1) == self.row.more_is_better else "loss"


def _divided(ours, theirs):
    """Two exact answers tie."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(ours == theirs, 1, np.divide(ours, theirs))


@cache
def _results(library, task):
    return json.loads(results_file(library, task).read_text())


def _measured(setting, scores, kind, rng):
    """Repeats are independent, so resampling equal batches of them is a bootstrap too."""
    scores = np.array(scores[kind])
    batches = np.array([b.mean() for b in np.array_split(scores, min(len(scores), MOST_BATCHES))])
    means = rng.choice(batches, (RESAMPLES, len(batches))).mean(axis=1)
    power = 0.5 if kind == "squared" else 1
    return Measured(setting, scores.mean() ** power, means**power, len(scores))


def _ratio(row, dataset, rng):
    def badness(measured):
        return -measured.figure if row.more_is_better else measured.figure

    peers = {}
    for library, title in PEERS.items():
        found = _results(library, row.task)[dataset]
        tried = [
            _measured(name, found[name], row.score, rng) for name in filter(row.against, found)
        ]
        if tried:
            peers[title] = min(tried, key=badness)
    ours = _measured(row.ours, _results("reticent", row.task)[dataset][row.ours], row.score, rng)
    return Ratio(row, dataset, ours, dict(sorted(peers.items(), key=lambda p: badness(p[1]))))


def ratios():
    rng = np.random.default_rng(0)
    return [_ratio(row, dataset, rng) for row in ROWS for dataset in TASKS[row.task][0]]
