"""The bounds and class labels that a user declares."""

import numbers
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, listed, rational

# A covariance holds products of widths, and a slope their ratios.
_LARGEST, _NARROWEST = 10**60, 1e-60
_MOST_FEATURES = 1000


@dataclass(frozen=True)
class Box:
    """A lower and an upper bound for each column."""

    lower: Floats
    upper: Floats

    @property
    def middle(self) -> Floats:
        return (self.lower + self.upper) / 2

    @property
    def half(self) -> Floats:
        return (self.upper - self.lower) / 2

    def rescale(self, values: Floats) -> Floats:
        """Clamp each value, and map its bounds to ±1. NaN stays NaN."""
        with np.errstate(all="ignore"):
            scaled: Floats = np.clip((values - self.middle) / self.half, -1, 1)
        return scaled

    def restore(self, weights: Floats) -> Floats:
        """Columns of an intercept and slopes on rescaled values, in the values' own units."""
        slopes = weights[1:] / self.half[:, None]
        return np.vstack([weights[0] - self.middle @ slopes, slopes])


def read_box(bounds: object, name: str, width: int | None) -> Box:
    """One pair for each column, or one for all `width` of them."""
    if bounds is None:
        raise InvalidInputError(
            f"{name} must be declared, since reading it from the data would not be private.\n"
            f"Pass {name}=(lower, upper), from what you knew before seeing the data."
        )
    pairs = _items(bounds, name)
    if pairs and not _items(pairs[0], name):
        if width is None:
            raise InvalidInputError(
                "A list of rows does not declare how many features it has.\n"
                f"Pass an array or a frame, or list one pair in {name} for each feature."
            )
        pairs = [pairs] * width
    if len(pairs) > _MOST_FEATURES:
        raise InvalidInputError(
            f"A model takes at most {_MOST_FEATURES} features, not {len(pairs)}.\n"
            "Use fewer: each one adds to the noise on all the others."
        )
    ends = np.array([_read_pair(pair, name) for pair in pairs or [bounds]])
    if width not in (None, len(ends)):
        raise InvalidInputError(
            f"The number of pairs in {name} is {len(ends)}, and that of columns is {width}.\n"
            "Pass one (lower, upper) for each column, or a single pair for all."
        )
    return Box(ends[:, 0], ends[:, 1])


def _read_pair(pair: object, name: str) -> list[float]:
    exact = [rational(end, f"Each end in {name}") for end in _items(pair, name)]
    ends = [float(end) for end in exact if abs(end) <= _LARGEST]
    if len(exact) != 2 or len(ends) != 2 or ends[1] - ends[0] < _NARROWEST:
        raise InvalidInputError(
            f"{pair!r} in {name} is not a pair of bounds.\n"
            "Pass (lower, upper), within ±1e60, and with upper at least 1e-60 above lower."
        )
    return ends


def read_classes(classes: object) -> list[Any]:
    """Sorted, as scikit-learn's scores expect."""
    labels = [x.item() if isinstance(x, np.generic) else x for x in _items(classes, "classes")]
    alike = all(isinstance(x, str) for x in labels) or all(
        isinstance(x, numbers.Real) and x == x for x in labels
    )
    if not alike or len(labels) < 2 or len(set(labels)) < len(labels):
        raise InvalidInputError(
            "classes must be declared, as two or more different labels: all text or all numbers.\n"
            "Pass, for example, classes=[0, 1]. Reading them from the data would not be private."
        )
    return sorted(labels)


def _items(values: object, name: str) -> list[Any]:
    """An estimator keeps its arguments as they were given, and reads them at every fit."""
    if isinstance(values, Iterator):
        raise InvalidInputError(
            f"{name} is or holds an iterator, which a second fit would find empty.\n"
            "Wrap it in list(...)."
        )
    return listed(values)
