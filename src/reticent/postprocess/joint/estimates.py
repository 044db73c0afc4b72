"""Counts, sums and means that rest on shared measurements, with intervals from their covariance."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.meter import Family
from reticent.postprocess import tails
from reticent.postprocess.estimates import Noisy, Prediction, Values, as_integers, ratios, settle
from reticent.postprocess.joint.covariance import Table, covariance
from reticent.postprocess.quotients import fieller

# Laplace noise on counts is in whole steps. Half of one covers its tail as if it were not.
_HALF_STEP = 0.5

REUSED = "reused "
"""Starts the name of a draw that may have noise in common with others."""


@dataclass(frozen=True)
class Basis:
    """How each row of an estimate rests on a workload's noise."""

    draw: str
    """Equal for estimates from the same measurements."""
    tables: list[Table]
    variances: list[Floats]
    """For each table, those of its residuals."""
    rows: NDArray[np.int64]
    """The place of each row among the cells of all the tables."""

    def cell(self, row: int, scores: list[Floats] | None = None) -> "Cell":
        place = int(self.rows[row])
        for i, table in enumerate(self.tables):
            if place < (size := math.prod(margin.count for margin in table.margins)):
                scored = table if scores is None else replace(table, scores=scores[i])
                return Cell(self.draw, scored.cell(place), self.variances[i])
            place -= size
        raise IndexError(row)


@dataclass(frozen=True)
class Cell:
    """The noise in one published value, or for a mean its linear part."""

    draw: str
    weights: dict[int, Floats]
    variances: Floats

    def covariance(self, other: "Cell") -> float:
        shared = self.draw == other.draw
        return covariance(self.weights, other.weights, self.variances) if shared else 0.0


def deviation_for(accuracy: float, is_whole: bool, family: Family, alpha: float) -> float:
    """The largest standard deviation at which a count, or else another sum, has this accuracy."""
    radius = tails.radius_per_deviation(family, alpha)
    step = _HALF_STEP * (is_whole and family is Family.LAPLACE)
    return max((accuracy - step) / radius, accuracy / (radius + 1))


@dataclass(frozen=True)
class JointTotal:
    """The `shown` values differ from the unbiased `centres` only where none may be negative."""

    aggregate: str
    family: str
    shown: Floats
    centres: Floats
    deviations: Floats
    signed: bool
    basis: Basis
    whole: bool = False

    def values(self) -> Values:
        return self._tidy(self.shown)

    def margins(self, alpha: float) -> dict[str, Values]:
        radius = self.radius(self.deviations, alpha)
        low, high, shown = self.centres - radius, self.centres + radius, self.shown
        if self.whole:
            low, high, shown = np.ceil(low), np.floor(high), np.rint(shown)
        return {
            "low": self._tidy(np.minimum(low, shown)),
            "high": self._tidy(np.maximum(high, shown)),
        }

    def predict(self, alpha: float) -> Prediction:
        deviation = self.deviations.max(initial=0, keepdims=True)
        radius = float(self.radius(deviation, alpha)[0])
        accuracy = math.ceil(radius - 0.5) if self.whole else radius
        return Prediction(self.aggregate, self.family, _scale(self.family, deviation[0]), accuracy)

    def _tidy(self, values: Floats) -> Values:
        values = values if self.signed else np.maximum(values, 0)
        return as_integers(values) if self.whole else values

    def radius(self, deviations: Floats, alpha: float) -> Floats:
        is_coarse = self.family == Family.LAPLACE and self.aggregate != "sum"
        steps = np.minimum(deviations, _HALF_STEP * is_coarse)
        return deviations * tails.radius_per_deviation(Family(self.family), alpha) + steps

    def linear(self, row: int) -> tuple[float, Cell] | None:
        return float(self.centres[row]), self.basis.cell(row)


@dataclass(frozen=True)
class JointMean:
    """`totals` add up values rescaled from low..high to 0..1, as `shown` is."""

    family: str
    shown: Floats
    totals: Floats
    counts: Floats
    covariances: tuple[Floats, Floats, Floats]
    """Of the total with itself, of the total with the count, and of the count with itself."""
    low: float
    high: float
    basis: Basis
    presence: list[Floats]
    """For each table, the scores that give the count."""

    def values(self) -> Values:
        return self._rescale(self.shown)

    def margins(self, alpha: float) -> dict[str, Values]:
        """The covariance is written as weights on two independent draws, for Fieller's method."""
        totals, both, counts = self.covariances
        spread = np.sqrt(counts)
        along = np.divide(both, spread, out=np.zeros_like(both), where=spread > 0)
        weights = np.stack([along, np.sqrt(np.maximum(totals - along**2, 0))], axis=1)
        count = Noisy(self.counts, np.stack([spread, np.zeros_like(spread)], axis=1))
        radius = tails.radius_per_deviation(Family(self.family), alpha)
        low, high = settle(*ratios(self.totals, weights, count, 1.0, radius), self.shown, 1.0)
        return {"low": self._rescale(low), "high": self._rescale(high)}

    def predict(self, alpha: float) -> Prediction:
        totals, both, counts = self.covariances
        worst = np.maximum(totals, totals - 2 * both + counts).max(initial=0)
        deviation = math.sqrt(worst) * (self.high - self.low)
        accuracy = float(self.radius(np.array(deviation), alpha))
        return Prediction("mean × count", self.family, _scale(self.family, deviation), accuracy)

    def radius(self, deviations: Floats, alpha: float) -> Floats:
        return deviations * tails.radius_per_deviation(Family(self.family), alpha)

    def linear(self, row: int) -> tuple[float, Cell] | None:
        """None where the count is too uncertain for the mean to be all but linear in the noise."""
        count = self.counts[row]
        if count <= 10 * math.sqrt(self.covariances[2][row]):
            return None
        mean, width = self.totals[row] / count, self.high - self.low
        pairs = zip(self.basis.tables, self.presence, strict=True)
        scores = [(table.scores - mean * ones) * width / count for table, ones in pairs]
        return float(self.low + mean * width), self.basis.cell(row, scores)

    def _rescale(self, unit: Floats) -> Floats:
        return np.clip(self.low + unit * (self.high - self.low), self.low, self.high)


@dataclass(frozen=True)
class JointQuotient:
    """`scale` times one sum over another, within low..high. It agrees with those sums."""

    top: JointTotal
    bottom: JointTotal
    scale: float
    low: float
    high: float
    usual: tuple[float, float]
    """The values between which its error is forecast."""

    def values(self) -> Values:
        least = np.maximum(self.bottom.deviations, 1e-300)
        quotients = self.top.shown / np.maximum(self.bottom.shown, least)
        return np.clip(quotients * self.scale, self.low, self.high)

    def margins(self, alpha: float) -> dict[str, Values]:
        radius, point = tails.radius_per_deviation(Family(self.top.family), alpha), self.values()
        low, high = (x.clip(self.low, self.high) for x in fieller(*self._sums, radius))
        return {"low": np.minimum(low, point), "high": np.maximum(high, point)}

    def predict(self, alpha: float) -> Prediction:
        (top, bottom), family = self._sums, self.top.family
        noises = [np.linalg.norm(top.weights - x * bottom.weights, axis=1) for x in self.usual]
        deviation = float(np.max(noises, initial=0))
        accuracy = deviation * tails.radius_per_deviation(Family(family), alpha)
        return Prediction("ratio × denominator", family, _scale(family, deviation), accuracy)

    @cached_property
    def _sums(self) -> tuple[Noisy, Noisy]:
        """With their covariance written as weights on two independent draws."""
        rows, spread = range(len(self.top.centres)), self.bottom.deviations
        both = np.array(
            [self.top.basis.cell(i).covariance(self.bottom.basis.cell(i)) for i in rows]
        )
        along = np.divide(both, spread, out=np.zeros_like(spread), where=spread > 0)
        apart = np.sqrt(np.maximum(self.top.deviations**2 - along**2, 0))
        top = Noisy(self.top.centres, np.stack([along, apart], axis=1))
        return top * self.scale, Noisy(self.bottom.centres, np.stack([spread, 0 * spread], axis=1))


def difference(
    first: JointTotal | JointMean, a: int, second: JointTotal | JointMean, b: int, alpha: float
) -> tuple[float, float] | None:
    """An interval for one row less another, if both are linear in noise of known covariance."""
    ours, theirs = first.linear(a), second.linear(b)
    if ours is None or theirs is None:
        return None
    (x, f), (y, g) = ours, theirs
    if f.draw != g.draw and f.draw.startswith(REUSED) and g.draw.startswith(REUSED):
        return None
    apart = f.covariance(f) + g.covariance(g)
    variance = apart - 2 * f.covariance(g)
    deviation = np.array(math.sqrt(variance) if variance > 1e-12 * apart else 0.0)
    radius = max(float(each.radius(deviation, alpha)) for each in (first, second))
    return x - y - radius, x - y + radius


def _scale(family: str, deviation: float) -> float:
    """Of one draw with that standard deviation."""
    return float(deviation) / (math.sqrt(2) if family == Family.LAPLACE else 1)
