"""Ratios, weighted means and correlations, which divide by a noisy total other than a count."""

from dataclasses import dataclass

import numpy as np

from reticent.core.exact import Floats
from reticent.core.meter import Draw
from reticent.postprocess import tails
from reticent.postprocess.estimates import (
    MeanEstimate,
    Noisy,
    Prediction,
    Values,
    predicted,
    ratios,
    settle,
)

# With no noise at all, this stands in for a total of 0.
_TINY = 1e-300


def _blur(draw: Draw, total: Noisy) -> float:
    """A total below its own noise is taken to be that large, so that no quotient runs away."""
    return max(draw.scale * float(np.linalg.norm(total.weights)), _TINY)


def _unit(total: Noisy) -> float:
    """In units of its noise, a total's fourth power is within a float whatever its bounds."""
    return float(np.abs(total.weights).max(initial=0)) or 1.0


def fieller(top: Noisy, bottom: Noisy, radius: float) -> tuple[Floats, Floats]:
    """The ratios r for which top - r·bottom is within `radius` times the norm of its weights.

    They have no end where the denominator cannot be told from 0. The roots are sought as offsets
    from the plain ratio, where nothing large cancels.
    """
    units = _unit(top), _unit(bottom)
    top, bottom, bound = top * (1 / units[0]), bottom * (1 / units[1]), radius**2
    a = bottom.values**2 - bound * np.sum(bottom.weights**2, axis=-1)
    with np.errstate(divide="ignore", invalid="ignore"):
        centre = top.values / bottom.values
        left = top.weights - centre[:, None] * bottom.weights
        b, c = -bound * np.sum(left * bottom.weights, axis=1), bound * np.sum(left**2, axis=1)
        ends = (centre + (b + x * np.sqrt(b**2 + a * c)) / a for x in (-1, 1))
        low, high = (end * (units[0] / units[1]) for end in ends)
    is_clear = (a > 0) & (bottom.values > 0)
    return np.where(is_clear, low, -np.inf), np.where(is_clear, high, np.inf)


@dataclass(frozen=True)
class WeightedMeanEstimate(MeanEstimate):
    """Its `count` is the total weight."""

    def unit_values(self) -> Floats:
        weight = np.maximum(self.count.values, _blur(self.draw, self.count))
        return np.clip(0.5 + (self.total.values - self.count.values / 2) / weight, 0, 1)

    def unit_interval(self, alpha: float) -> tuple[Floats, Floats]:
        total, weight = (each * (1 / _unit(self.count)) for each in (self.total, self.count))
        radius = tails.radius_per_norm(self.draw, len(weight.weights), alpha)
        ends = ratios(total.values, total.weights[None, :], weight, 1.0, radius)
        return settle(*ends, self.unit_values(), 1.0)

    def predict(self, alpha: float) -> Prediction:
        found = super().predict(alpha)
        return Prediction("mean × total weight", found.distribution, found.scale, found.accuracy)


@dataclass(frozen=True)
class RatioEstimate:
    """A total over one that is not negative. Errors are forecast for ratios up to `usual`."""

    draw: Draw
    top: Noisy
    bottom: Noisy
    signed: bool
    usual: float

    def values(self) -> Values:
        found = self.top.values / np.maximum(self.bottom.values, _blur(self.draw, self.bottom))
        found = np.where((self.bottom.values <= 0) & (not self.draw.scale), np.nan, found)
        return found if self.signed else np.maximum(found, 0)

    def margins(self, alpha: float) -> dict[str, Values]:
        radius = tails.radius_per_norm(self.draw, len(self.top.weights), alpha)
        low, high = fieller(self.top, self.bottom, radius)
        low, point = low if self.signed else np.maximum(low, 0), self.values()
        return {"low": np.minimum(low, point), "high": np.maximum(high, point)}

    def predict(self, alpha: float) -> Prediction:
        ends = [-self.usual if self.signed else 0.0, self.usual]
        cases = [self.top.weights - ratio * self.bottom.weights for ratio in ends]
        return predicted("ratio × denominator", self.draw, cases, alpha)


@dataclass(frozen=True)
class CorrelationEstimate:
    """Totals of 1, x, y, x², y² and xy, with both columns on a scale from -1 to 1."""

    draw: Draw
    count: Noisy
    x: Noisy
    y: Noisy
    xx: Noisy
    yy: Noisy
    xy: Noisy

    def values(self) -> Values:
        (across, _), (up, _), (both, _) = self._spreads()
        least = _blur(self.draw, self.xx)
        if not self.draw.scale:
            across, up = (np.where(x > 1e-12 * self.count.values, x, np.nan) for x in (across, up))
        found: Floats = both / np.sqrt(np.maximum(across, least) * np.maximum(up, least))
        return found.clip(-1, 1)

    def margins(self, alpha: float) -> dict[str, Values]:
        """The error to first order, widened by how far the count and each spread may be out.

        Where one of those cannot be told from 0, no correlation is ruled out.
        """
        radius, point = tails.radius_per_norm(self.draw, 9, alpha), self.values()
        (across, of_across), (up, of_up), (_, of_both) = self._spreads()
        sizes = (across, of_across), (up, of_up), (self.count.values, self.count.weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            doubts = [radius * np.linalg.norm(w, axis=-1) / np.maximum(x, 0) for x, w in sizes]
            left = 1 - np.max(doubts, axis=0)
            relative = of_across / across[:, None] + of_up / up[:, None]
            noise = of_both / np.sqrt(across * up)[:, None] - point[:, None] * relative / 2
            reach = np.where(left > 0, radius * np.linalg.norm(noise, axis=1) / left, 2)
        return {"low": np.maximum(point - reach, -1), "high": np.minimum(point + reach, 1)}

    def predict(self, alpha: float) -> Prediction:
        """For columns that are spread evenly across their bounds, and so have variance 1/3."""
        squares = (self.xx.weights + self.yy.weights) / 2
        cases = [3 * (self.xy.weights - correlation * squares) for correlation in (0, 1)]
        return predicted("corr × count", self.draw, cases, alpha)

    def _spreads(self) -> list[tuple[Floats, Floats]]:
        """The sums of squares and of products around the means, each with its noise's weights."""
        size = np.maximum(self.count.values, min(1.0, _blur(self.draw, self.count)))
        means = {id(each): np.clip(each.values / size, -1, 1) for each in (self.x, self.y)}

        def around(products: Noisy, first: Noisy, second: Noisy) -> tuple[Floats, Floats]:
            a, b = means[id(first)], means[id(second)]
            factors = np.stack([np.ones_like(a), -b, -a, a * b], axis=1)
            terms = products, first, second, self.count
            values = np.stack([each.values for each in terms], axis=1)
            return np.sum(factors * values, axis=1), factors @ [each.weights for each in terms]

        x, y = self.x, self.y
        return [around(self.xx, x, x), around(self.yy, y, y), around(self.xy, x, y)]


def correlation_of(draw: Draw, corners: list[Noisy]) -> CorrelationEstimate:
    """From the nine corners. On the scale from -1 to 1, these weigh them into 1, x and x²."""
    powers = (1, 1, 1), (-1, 0, 1), (1, -1, 1)

    def total(i: int, j: int) -> Noisy:
        factors = np.outer(powers[j], powers[i]).ravel()
        terms = [each * float(factor) for each, factor in zip(corners, factors, strict=True)]
        return sum(terms[1:], terms[0])

    orders = (0, 0), (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)
    return CorrelationEstimate(draw, *(total(*each) for each in orders))
