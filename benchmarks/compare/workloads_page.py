"""The tables of the page for reports of many tables, from the saved errors."""

import json

import numpy as np
from common import markdown
from libraries import PEERS
from ratios import Measured, Ratio, Row
from splits import EVEN
from workloads import LIBRARIES, results_file

DRAWS = 200_000


def _measured(setting, squares, rng):
    """Some settings have too few repeats to resample, so this draws from Student's t instead."""
    repeats, mean = len(squares), np.mean(squares)
    relative = np.std(squares, ddof=1) / repeats**0.5 / mean
    drawn = mean * np.exp(relative * rng.standard_t(repeats - 1, DRAWS))
    return Measured(setting, mean**0.5, drawn**0.5, repeats)


def _ratio(title, ours, peers):
    """`peers` is pairs of a library's title and one of its settings."""
    best = min(peers, key=lambda peer: peer[1].figure)
    return Ratio(Row(title, "workloads"), title, ours, dict([best]))


def _ratio_cells(ratio):
    low, high = ratio.interval
    return next(iter(ratio.peers)), f"{ratio.value:.3f} ({low:.3f} to {high:.3f})"


def _error_cell(measured):
    low, high = np.quantile(measured.resampled, [0.025, 0.975])
    margin = (high - low) / 2 / measured.figure
    return f"{measured.figure:#.4g} ± {margin:.1%} (n = {measured.repeats})"


def _results():
    """Each row's title, our error, and every setting of every peer."""
    rng = np.random.default_rng(0)
    saved = {library: json.loads(results_file(library).read_text()) for library in LIBRARIES}
    for name, found in saved.pop("reticent").items():
        [(setting, errors)] = found.items()
        for kind, squares in errors.items():
            peers = [
                (PEERS[library], _measured(tried, theirs[kind], rng))
                for library, results in saved.items()
                for tried, theirs in results[name].items()
            ]
            title = f"{name}, {kind}" if len(errors) > 1 else name
            yield title, _measured(setting, squares, rng), peers


def tables():
    ratios, errors = [], []
    for title, ours, peers in _results():
        even = _ratio(title, ours, [peer for peer in peers if peer[1].setting == EVEN])
        best = _ratio(title, ours, peers)
        ratios.append((title, *_ratio_cells(even), *_ratio_cells(best)))
        for setting in dict.fromkeys(measured.setting for _, measured in peers):
            theirs = (measured for _, measured in peers if measured.setting == setting)
            errors.append((title, _error_cell(ours), setting, *map(_error_cell, theirs)))
    interval, names = "ratio (95% interval)", dict.fromkeys(name for name, _ in peers)
    beside = "best peer, even split", interval, "best peer, best split", interval
    headers = ("workload", *beside), ("workload", "Reticent", "the peers' budget", *names)
    return "\n".join(map(markdown, headers, (ratios, errors)))
