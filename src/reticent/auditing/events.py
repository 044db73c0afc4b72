"""From a mechanism's outputs to the event that best tells two sets of runs apart."""

import math
import numbers
import warnings
from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import LedgerError
from reticent.core.exact import Floats
from reticent.postprocess.result import Release

Features: TypeAlias = dict[str, Floats]
"""One number for each run, or NaN where that run had no such part."""

Score: TypeAlias = Callable[[Features, int], Floats]
"""From the features of so many runs to one number for each run."""
Candidate: TypeAlias = tuple[Callable[[float], str], Score]
"""A score, after the words for its reaching a threshold."""

# Past these, the parts of one output and the features of all are left out.
_MOST_PARTS = 300
_MOST_FEATURES = 2000

_THRESHOLDS = 200
_ORDERS = 1 + np.geomspace(1e-3, 300, 40)


def observe(mechanism: Callable[[], Any], runs: int) -> Features:
    """Run it many times. An error or a warning is an output too."""
    features: Features = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for run in range(runs):
            try:
                parts = list(_parts("output", mechanism()))
            except Exception as error:
                require_not_a_ledger(error)
                parts = [(f"raises {type(error).__name__}", 1.0)]
            parts += [(f"warns {str(warning.message)[:60]!r}", 1.0) for warning in caught]
            caught.clear()
            for name, value in parts:
                if name not in features and len(features) < _MOST_FEATURES:
                    features[name] = np.full(runs, np.nan)
                if name in features:
                    features[name][run] = value
    return features


def require_not_a_ledger(error: Exception) -> None:
    if isinstance(error, LedgerError):
        raise error


def with_low_bits(features: Features) -> Features:
    """Add the place of each float's lowest set bit, which floating-point noise gives away."""
    added = {}
    for name, values in features.items():
        usable = np.isfinite(values) & (values != 0)
        fraction, exponent = np.frexp(np.where(usable, values, 1))
        mantissa = (np.abs(fraction) * 2**53).astype(np.int64)
        place = np.log2(mantissa & -mantissa) + exponent - 53
        if (place < 0).any():
            added[f"the lowest set bit of {name}"] = np.where(usable, place, np.nan)
    return features | added


def _parts(path: str, value: Any) -> Iterator[tuple[str, float]]:
    if isinstance(value, Release):
        value = value.collect()
    if isinstance(value, numbers.Real | np.bool_) and not math.isnan(value):
        yield path, float(value)
        yield f"{path} is of type {type(value).__name__}", 1.0
    elif isinstance(value, pl.DataFrame):
        yield f"{path} has the columns {dict(value.schema)}", 1.0
        for column in value.head(_MOST_PARTS):
            yield from _parts(f"{path}[{column.name!r}]", column.to_list())
    elif isinstance(value, Mapping | Set):
        yield f"len({path})", len(value)
        for place, key in zip(range(_MOST_PARTS), value, strict=False):
            if isinstance(value, Mapping):
                yield f"the place of {key!r} in {path}", place
                yield from _parts(f"{path}[{key!r}]", value[key])
            else:
                yield f"{path} holds {key!r}", 1.0
    elif isinstance(value, list | tuple | bytes) or (isinstance(value, np.ndarray) and value.ndim):
        yield f"len({path})", len(value)
        for place, item in enumerate(value[:_MOST_PARTS]):
            yield from _parts(f"{path}[{place}]", item)
            if isinstance(item, str):
                yield f"{path} holds {item!r}", 1.0
    else:
        yield f"{path} is {value!r}", 1.0


@dataclass(frozen=True)
class Event:
    """A score reaches a threshold. It is likelier on the first input unless `swapped`."""

    words: str
    score: Score
    threshold: float
    swapped: bool
    promise: float
    """The loss that it showed on the runs that it was picked from."""

    def hits(self, features: Features, runs: int) -> int:
        return int((self.score(features, runs) >= self.threshold).sum())


def least_epsilon(likely: Floats, unlikely: Floats, delta: float) -> Floats:
    """From likely <= exp(epsilon)·unlikely + delta."""
    return np.log(np.maximum((likely - delta) / unlikely, 1))


def least_rho(likely: Floats, unlikely: Floats, delta: float) -> Floats:
    """Whether the event happens is post-processing, so it obeys every Rényi bound.

    A delta may hide that much of the likely side's event, and of the other side's opposite.
    """
    p = np.clip((likely - delta) / (1 - delta), 1e-300, 1 - 1e-15)[..., None]
    q = np.minimum(np.clip(unlikely / (1 - delta), 1e-300, 1 - 1e-15)[..., None], p)
    inside = _ORDERS * np.log(p) + (1 - _ORDERS) * np.log(q)
    outside = _ORDERS * np.log1p(-p) + (1 - _ORDERS) * np.log1p(-q)
    rho: Floats = (np.logaddexp(inside, outside) / (_ORDERS * (_ORDERS - 1))).max(axis=-1)
    return np.maximum(rho - 1e-9, 0)


def best_event(first: Features, second: Features, runs: int, claim: PrivacyLoss, z: float) -> Event:
    """Try thresholds on each feature and on all together, allowing `z` standard errors."""
    least = least_rho if claim.measure == "rho" else least_epsilon
    best = Event("anything", lambda _, size: np.zeros(size), 0, False, 0)
    # Thresholds crowd towards the top, where rare events are.
    ranks = np.concatenate([np.linspace(1, 2 * runs, _THRESHOLDS), np.geomspace(1, 2 * runs, 40)])
    for words, score in _candidates(first, second, runs):
        sides = [np.sort(np.nan_to_num(score(side, runs), nan=-np.inf)) for side in (first, second)]
        pooled = np.sort(np.concatenate(sides))
        thresholds = np.unique(pooled[-ranks.astype(int)])
        thresholds = thresholds[thresholds > -np.inf]
        counts = [runs - np.searchsorted(side, thresholds) for side in sides]
        for swapped in (False, True) if len(thresholds) else ():
            likely = _wilson(counts[swapped], runs, -z)
            unlikely = _wilson(counts[not swapped], runs, z)
            losses = least(likely, unlikely, float(claim.delta))
            if losses.max() > best.promise:
                threshold = float(thresholds[losses.argmax()])
                best = Event(words(threshold), score, threshold, swapped, float(losses.max()))
    return best


def _candidates(first: Features, second: Features, runs: int) -> Iterator[Candidate]:
    moved = {}
    for name in {**first, **second}:
        a, b = _column(first, name, runs), _column(second, name, runs)
        values = np.concatenate([a, b])
        if np.isfinite(values).any():
            yield from _alone(name, values)
        if (np.abs(values) < 1e100).all():
            spread = float(a.std() + b.std()) / 2
            if spread and abs(a.mean() - b.mean()) > 4 * spread / runs**0.5:
                moved[name] = float(a.mean()), float(b.mean()), spread
    if len(moved) > 1:
        words = f"{', '.join(list(moved)[:3])}{', ...' * (len(moved) > 3)} lean one way together"
        for power, sign in product((1, 2), (1, -1)):
            yield lambda _: words, _together(moved, power, sign)


def _alone(name: str, values: Floats) -> Iterator[Candidate]:
    """The scores of one feature, whose `values` are those of both sides."""
    least, most, has_gaps = np.nanmin(values), np.nanmax(values), np.isnan(values).any()
    if has_gaps:
        absent = f"not: {name}" if least == most == 1 else f"{name} is absent"
        yield lambda _: absent, lambda f, n: np.where(np.isnan(_column(f, name, n)), 1, np.nan)
    if least < most:
        yield lambda t: f"{name} >= {t:.6g}", lambda f, n: _column(f, name, n)
        yield lambda t: f"{name} <= {-t + 0:.6g}", lambda f, n: -_column(f, name, n)
    elif has_gaps:
        yield lambda _: name, lambda f, n: _column(f, name, n)


def _together(moved: Mapping[str, tuple[float, float, float]], power: int, sign: int) -> Score:
    """Parts that each move a little can move a lot together.

    A `power` of 1 weighs them as Laplace noise would have it, and 2 as Gaussian noise would.
    """

    def score(features: Features, runs: int) -> Floats:
        total = np.zeros(runs)
        for name, (here, there, spread) in moved.items():
            x = np.nan_to_num(_column(features, name, runs)).clip(-1e100, 1e100)
            total += np.abs((x - there) / spread) ** power - np.abs((x - here) / spread) ** power
        return sign * total

    return score


def _column(features: Features, name: str, runs: int) -> Floats:
    return features[name] if name in features else np.full(runs, np.nan)


def _wilson(hits: np.ndarray, runs: int, z: float) -> Floats:
    """A quick stand-in for the exact bound, good enough to choose by."""
    spread = z * np.sqrt(hits * (runs - hits) / runs + z * z / 4)
    bound: Floats = (hits + z * z / 2 + spread) / (runs + z * z)
    return bound
