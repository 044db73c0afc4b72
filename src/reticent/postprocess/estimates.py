"""Estimates and their intervals, from noisy values alone.

Each is plain data, so a release can give intervals at any level without new noise.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.meter import Draw
from reticent.postprocess import tails

Values: TypeAlias = NDArray[Any]

_LARGEST_INT64_FLOAT = math.nextafter(2.0**63, 0)


@dataclass(frozen=True)
class Noisy:
    """Per group, a true value plus the sum of `weights` times one measurement's draws."""

    values: Floats
    weights: Floats

    def __add__(self, other: "Noisy") -> "Noisy":
        return Noisy(self.values + other.values, self.weights + other.weights)

    def __mul__(self, factor: float) -> "Noisy":
        return Noisy(self.values * factor, self.weights * factor)


@dataclass(frozen=True)
class Prediction:
    """What is known of an estimate's error before any row is read."""

    aggregate: str
    distribution: str
    scale: float
    accuracy: float


def predicted(aggregate: str, draw: Draw, cases: list[Floats], alpha: float) -> Prediction:
    """Predict for the worst of several weightings of the draws."""
    draws = max(np.count_nonzero(weights) for weights in cases)
    distribution = f"{draw.family} ({draws} draws)" if draws > 1 and draw.scale else draw.family
    scale = draw.scale * max(float(np.abs(weights).max(initial=0)) for weights in cases)
    accuracy = max(tails.radius(draw, weights, alpha) for weights in cases)
    return Prediction(aggregate, str(distribution), scale, accuracy)


def as_integers(values: Floats) -> NDArray[np.int64]:
    return np.rint(np.clip(values, -_LARGEST_INT64_FLOAT, _LARGEST_INT64_FLOAT)).astype(np.int64)


@dataclass(frozen=True)
class TotalEstimate:
    """A count or a sum."""

    aggregate: str
    draw: Draw
    total: Noisy
    whole: bool
    signed: bool
    scaled: bool = False
    """Whether people were scaled down, which leaves a true total that need not be whole."""

    def values(self) -> Values:
        return self._tidy(self.total.values)

    def margins(self, alpha: float) -> dict[str, Values]:
        radius = tails.radius(self.draw, self.total.weights, alpha)
        low, high = self.total.values - radius, self.total.values + radius
        if self.whole and self.scaled:
            low, high = np.floor(low), np.ceil(high)
        elif self.whole:
            nearest = np.rint(self.total.values)
            low, high = np.minimum(np.ceil(low), nearest), np.maximum(np.floor(high), nearest)
        return {"low": self._tidy(low), "high": self._tidy(high)}

    def predict(self, alpha: float) -> Prediction:
        exact = predicted(self.aggregate, self.draw, [self.total.weights], alpha)
        accuracy = math.ceil(exact.accuracy - 0.5) if self.whole else exact.accuracy
        return Prediction(exact.aggregate, exact.distribution, exact.scale, accuracy)

    def _tidy(self, values: Floats) -> Values:
        values = values if self.signed else np.maximum(values, 0)
        return as_integers(values) if self.whole else values


@dataclass(frozen=True)
class MeanEstimate:
    """A mean. `total` adds up values rescaled from low..high to 0..1."""

    draw: Draw
    count: Noisy
    total: Noisy
    low: float
    high: float

    def values(self) -> Values:
        return self._rescale(self.unit_values())

    def margins(self, alpha: float) -> dict[str, Values]:
        low, high = self.unit_interval(alpha)
        return {"low": self._rescale(low), "high": self._rescale(high)}

    def predict(self, alpha: float) -> Prediction:
        # The error times the count is the noise in total - mean·count: worst at either end.
        ends = [self.total.weights, self.total.weights - self.count.weights]
        width = self.high - self.low
        return predicted("mean × count", self.draw, [end * width for end in ends], alpha)

    def unit_values(self) -> Floats:
        centred = self.total.values - self.count.values / 2
        return np.clip(0.5 + centred / np.maximum(self.count.values, 1), 0, 1)

    def unit_interval(self, alpha: float) -> tuple[Floats, Floats]:
        weights = self.total.weights[None, :]
        low, high = _ratios(self.total.values, weights, self.count, 1.0, self.draw, alpha)
        return settle(low, high, self.unit_values(), 1.0)

    def _rescale(self, unit: Floats) -> Floats:
        return np.clip(self.low + unit * (self.high - self.low), self.low, self.high)


@dataclass(frozen=True)
class VarianceEstimate:
    """A variance or, with `root`, a standard deviation. `squares` is on the mean's 0..1 scale."""

    mean: MeanEstimate
    squares: Noisy
    ddof: int
    root: bool

    def values(self) -> Values:
        return self._rescale(self._unit_values())

    def margins(self, alpha: float) -> dict[str, Values]:
        """Around the true mean, the squared deviations over count - ddof are the variance.

        So this joins the intervals of that ratio across an interval for the mean, which
        takes a tenth of alpha.
        """
        count = self.mean.count
        freedom = Noisy(count.values - self.ddof, count.weights)
        first, last = self.mean.unit_interval(alpha / 10)
        largest = 0.5 if self.ddof else 0.25
        low, high = np.full_like(first, np.nan), np.full_like(first, np.nan)
        for step in np.linspace(0, 1, 9):
            centre = first + step * (last - first)
            values, weights = self._deviations(centre), self._deviation_weights(centre[:, None])
            ends = _ratios(values, weights, freedom, largest, self.mean.draw, alpha * 0.9)
            low, high = np.fmin(low, ends[0]), np.fmax(high, ends[1])
        low, high = settle(low, high, self._unit_values(), largest)
        return {"low": self._rescale(low), "high": self._rescale(high)}

    def predict(self, alpha: float) -> Prediction:
        width = self.mean.high - self.mean.low
        cases = [
            (self._deviation_weights(centre) - variance * self.mean.count.weights) * width**2
            for centre in np.linspace(0, 1, 5)
            for variance in (0, centre * (1 - centre))
        ]
        return predicted("variance × count", self.mean.draw, cases, alpha)

    def _deviations(self, centre: Floats) -> Floats:
        total, count = self.mean.total.values, self.mean.count.values
        return self.squares.values - 2 * centre * total + centre**2 * count

    def _deviation_weights(self, centre: Floats) -> Floats:
        total, count = self.mean.total.weights, self.mean.count.weights
        return self.squares.weights - 2 * centre * total + centre**2 * count

    def _unit_values(self) -> Floats:
        count = self.mean.count
        variance = self._deviations(self.mean.unit_values()) / np.maximum(
            count.values - self.ddof, 1
        )
        # A sample variance passes 1/4 only in a tiny group, and noise hides whether it is one.
        blur = self.mean.draw.scale * float(np.linalg.norm(count.weights))
        size = np.maximum(count.values, max(2.0, blur))
        return np.clip(variance, 0, size / (size - self.ddof) / 4)

    def _rescale(self, unit: Floats) -> Floats:
        variance = unit * (self.mean.high - self.mean.low) ** 2
        return np.sqrt(variance) if self.root else variance


@dataclass(frozen=True)
class CovarianceEstimate:
    """`products` adds up x·y, with both on the 0..1 scale of their means. `area` undoes that."""

    x: MeanEstimate
    y: MeanEstimate
    products: Noisy
    area: float
    ddof: int

    @property
    def largest(self) -> float:
        """On the 0..1 scale. It is as for a variance."""
        return 0.5 if self.ddof else 0.25

    def values(self) -> Values:
        return self._unit_values() * self.area

    def margins(self, alpha: float) -> dict[str, Values]:
        """As for a variance, across intervals for both means, which share a tenth of alpha."""
        count, largest = self.x.count, self.largest
        freedom = Noisy(count.values - self.ddof, count.weights)
        low, high = np.full_like(count.values, np.nan), np.full_like(count.values, np.nan)
        centres = (np.linspace(*mean.unit_interval(alpha / 20), 5) for mean in (self.x, self.y))
        for a, b in product(*centres):
            # Shifted, so that the ratio lies between 0 and twice the largest.
            values = self._around(a, b, "values") + largest * freedom.values
            weights = self._around(a[:, None], b[:, None], "weights") + largest * freedom.weights
            ends = _ratios(values, weights, freedom, 2 * largest, self.x.draw, alpha * 0.9)
            low, high = np.fmin(low, ends[0]), np.fmax(high, ends[1])
        point = self._unit_values()
        low, high = (end - largest for end in settle(low, high, point + largest, 2 * largest))
        return {
            "low": np.minimum(low, point) * self.area,
            "high": np.maximum(high, point) * self.area,
        }

    def predict(self, alpha: float) -> Prediction:
        # The noise is largest where all the rows are in one corner, and any corner is like another.
        return predicted(
            "covariance × count", self.x.draw, [self.products.weights * self.area], alpha
        )

    def _around(self, a: Floats, b: Floats, part: str) -> Floats:
        """The sum of (x - a)(y - b), in values or in the weights of their noise."""
        terms = self.products, self.x.total, self.y.total, self.x.count
        products, xs, ys, count = (getattr(each, part) for each in terms)
        return np.asarray(products - b * xs - a * ys + a * b * count)

    def _unit_values(self) -> Floats:
        around = self._around(self.x.unit_values(), self.y.unit_values(), "values")
        count = self.x.count
        blur = self.x.draw.scale * float(np.linalg.norm(count.weights))
        size = np.maximum(count.values, max(2.0, blur))
        most = size / (size - self.ddof) / 4
        return np.clip(around / np.maximum(count.values - self.ddof, 1), -most, most)


@dataclass(frozen=True)
class QuantileEstimate:
    """A chosen candidate. Its error is in ranks: rows between it and the true quantile."""

    distribution: str
    scale: float
    choices: int
    """How many wrong choices the error bound must rule out, each counted by its prior odds."""
    chosen: Values
    slack: float = 0.0
    """What cutting the rows at other quantiles adds to the bound."""

    def values(self) -> Values:
        return self.chosen

    def margins(self, alpha: float) -> dict[str, Values]:
        return {"rank_error": np.full(len(self.chosen), self.predict(alpha).accuracy)}

    def predict(self, alpha: float) -> Prediction:
        # Some candidate has distance 0, so one at distance d has chance at most exp(-d/scale).
        accuracy = self.scale * math.log(self.choices / alpha) + self.slack
        return Prediction("quantile, in ranks", self.distribution, self.scale, accuracy)


@dataclass(frozen=True)
class BoundEstimate:
    """A clamping bound. It has no true value; the noise is in the counts that it came from."""

    aggregate: str
    draw: Draw
    chosen: Values

    def values(self) -> Values:
        return self.chosen

    def margins(self, alpha: float) -> dict[str, Values]:
        return {}

    def predict(self, alpha: float) -> Prediction:
        return predicted(f"{self.aggregate}, in rows", self.draw, [np.ones(1)], alpha)


@dataclass(frozen=True)
class Stacked:
    """One statistic in periods that were released apart, and so have no noise in common."""

    parts: tuple[Any, ...]
    order: NDArray[np.int64]
    signed: bool = False
    """Whether to lift the floor of any count."""

    def values(self) -> Values:
        return self.joined([each.values() for each in self._parts])

    def margins(self, alpha: float) -> dict[str, Values]:
        found = [each.margins(alpha) for each in self._parts]
        return {name: self.joined([each[name] for each in found]) for name in found[-1]}

    def predict(self, alpha: float) -> Prediction:
        found: Prediction = self.parts[-1].predict(alpha)
        return found

    def joined(self, parts: list[Values]) -> Values:
        return np.concatenate(parts)[self.order]

    @property
    def _parts(self) -> list[Any]:
        return [replace(x, signed=True) if self.signed else x for x in self.parts]


def typical(estimate: object) -> object:
    """One that says what kind of statistic it is."""
    return estimate.parts[-1] if isinstance(estimate, Stacked) else estimate


Estimate: TypeAlias = (
    TotalEstimate
    | MeanEstimate
    | VarianceEstimate
    | CovarianceEstimate
    | QuantileEstimate
    | BoundEstimate
)


def _ratios(
    top: Floats, top_weights: Floats, bottom: Noisy, largest: float, draw: Draw, alpha: float
) -> tuple[Floats, Floats]:
    radius = tails.radius_per_norm(draw, len(bottom.weights), alpha)
    return ratios(top, top_weights, bottom, largest, radius)


def ratios(
    top: Floats, top_weights: Floats, bottom: Noisy, largest: float, radius: float
) -> tuple[Floats, Floats]:
    """The least and greatest r in 0..largest that top/bottom could be; NaN if none could.

    For the true r, top - r·bottom is noise alone, however small the group (Fieller's method).
    It is within `radius` times its weights' norm where a quadratic in r is not positive, so the
    extremes are among that quadratic's roots and the ends of the range.
    """
    bound, both = radius**2, np.sum(top_weights * bottom.weights, axis=1)
    above, below = np.sum(top_weights**2, axis=1), np.sum(bottom.weights**2, axis=-1)
    a = bottom.values**2 - bound * below
    b = top * bottom.values - bound * both
    c = top**2 - bound * above
    # b² - a·c, with the products of the large values cancelled by hand.
    crossed = top[:, None] * bottom.weights - bottom.values[:, None] * top_weights
    gram = above * below - both**2
    discriminant = bound * (np.sum(crossed**2, axis=1) - bound * gram)
    with np.errstate(divide="ignore", invalid="ignore"):
        roots = [(b + sign * np.sqrt(discriminant)) / a for sign in (-1, 1)]
    points = np.stack(
        [
            np.where(c <= 0, 0.0, np.nan),
            np.where(a * largest**2 - 2 * b * largest + c <= 0, largest, np.nan),
            *(np.where((root >= 0) & (root <= largest), root, np.nan) for root in roots),
        ]
    )
    return np.fmin.reduce(points), np.fmax.reduce(points)


def settle(low: Floats, high: Floats, point: Floats, largest: float) -> tuple[Floats, Floats]:
    """Make intervals hold their estimate. Where no value fits the noise, rule none out."""
    low, high = np.nan_to_num(low, nan=0.0), np.nan_to_num(high, nan=largest)
    return np.minimum(low, point), np.maximum(high, point)
