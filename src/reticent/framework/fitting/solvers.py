"""Least squares from a noisy Gram matrix, and logistic regression from noisy gradients."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from reticent.core.exact import Floats, Ints, combine
from reticent.framework.fitting.row_sums import (
    ONE,
    REST,
    RowBudget,
    row_by_row,
    snap,
    standardise,
    sum_of_products,
)


def noisy_gram(rows: Ints, budget: RowBudget) -> tuple[Floats, float]:
    """The sum of z·zᵀ over rows z of norm at most ONE, and the noise off its diagonal.

    The diagonal is released with weight a, and the entries above it with weight b. With (1, 2) a
    row's L1 norm is ‖z‖₁². With (5, 7) the inner product of rows y and z is
    24.5·(y·z)² + 0.5·Σy²z², which is never negative, and at most 25·‖z‖₂⁴ where y = z.
    """
    on, off = (5, 7) if budget.gaussian else (1, 2)
    row, column = np.triu_indices(rows.shape[1])
    entries, diagonal = sum_of_products(rows, rows)[row, column], row == column
    weighted = combine([on, off], [entries * diagonal, entries * ~diagonal])
    norms = ONE**2, 25 * ONE**4
    gram = np.empty((rows.shape[1],) * 2)
    noisy = budget.measure(weighted, *norms, acute=True) / np.where(diagonal, on, off)
    gram[row, column] = gram[column, row] = noisy
    return gram, budget.deviation(*norms, acute=True) / off


@dataclass(frozen=True)
class Scatter:
    """Released moments. The covariance of features i and j is matrix[i, j]·scale[i]·scale[j]."""

    count: float
    mean: Floats
    matrix: Floats
    scale: Floats
    noise: float
    """The standard deviation of the noise on an entry of the matrix."""

    def covariance(self) -> Floats:
        """Positive definite: no variance is put below what the noise could hide."""
        values, vectors = np.linalg.eigh(self.matrix)
        raised = vectors * np.maximum(values, self.noise) @ vectors.T
        covariance: Floats = raised * np.outer(self.scale, self.scale)
        return covariance

    def least_squares(self) -> Floats:
        """The intercept and slopes that predict the last feature from the others.

        A direction is damped where its variance is near the noise, and left alone well above it.
        So is one whose covariance with the target would be near the noise even in a perfect fit.
        """
        values, vectors = np.linalg.eigh(self.matrix[:-1, :-1])
        values = np.maximum(values, 0)
        damping = 2 * self.noise * len(values) ** 0.5
        inverse = values / (values**2 + damping**2)
        signal = (max(self.matrix[-1, -1], 0) + self.noise) * (values + self.noise) / len(values)
        trusted = signal / (signal + self.noise**2)
        slopes = vectors @ (inverse * trusted * (self.matrix[-1, :-1] @ vectors))
        slopes *= self.scale[-1] / self.scale[:-1]
        return np.append(self.mean[-1] - self.mean[:-1] @ slopes, slopes)


def scatter(features: Floats, budget: RowBudget) -> Scatter:
    """Spend the whole budget on the moments of features that are within ±1.

    Shrinking a long row shrinks its constant too, so it keeps its place and loses weight.
    """
    table, budget = standardise(features, budget), budget.part(REST)
    width = table.rows.shape[1]
    cut = 25 * budget.deviation(acute=True) * width ** (1 if budget.gaussian else 1.5)
    radius = table.radius(cut)
    gram, noise = noisy_gram(budget.shrink(table.rows, radius), budget)
    constant = max(table.constant * ONE // radius, 1)
    weight = max(gram[0, 0], table.count * constant**2 / 2, 4 * noise)
    offset, scale = gram[0, 1:] / weight, constant * radius / ONE / table.gain
    mean = np.clip(table.centre + offset * scale, -1, 1)
    matrix = gram[1:, 1:] / weight - np.outer(offset, offset)
    # With no noise, rounding still leaves specks where a variance should be 0.
    least = 1e-9 * max(float(np.abs(matrix).max()), 1e-9)
    return Scatter(table.count, mean, matrix, scale, max(noise / weight, least))


_GRAM = Fraction(20, 100)
_MOST_STEPS = 80
# With this momentum, a step under 1.5 times the inverse curvature is stable.
_MOMENTUM, _STEP = 0.5, 1.4
_DAMPING = 2

_TICKS, _WIDEST_GAP = 256, 16
_ODDS = snap(2**24 * np.exp(-np.arange(_TICKS * _WIDEST_GAP + 1) / _TICKS))


def logistic(features: Floats, labels: Ints, classes: int, budget: RowBudget) -> Floats:
    """Spend the whole budget. Gives a column of an intercept and slopes for each score.

    Features are within ±1, and labels count from 0. Two classes have one score between them.
    A long row loses weight whatever its label is, so a model that is true stays the best fit.
    """
    table = standardise(features, budget)
    width, scores = table.rows.shape[1], 1 if classes == 2 else classes
    descent = budget.part(REST - _GRAM)
    steps = _steps(table.count, width, scores, descent)
    each = descent.part(Fraction(1, steps))
    radius = table.radius(40 * width * each.deviation())
    shrunk = budget.shrink(table.rows, radius)
    rows = np.asfortranarray(table.rows * (ONE / radius))

    gram, gram_noise = noisy_gram(shrunk, budget.part(_GRAM))
    values, vectors = np.linalg.eigh(gram)
    values = np.maximum(values, 0)
    # No Hessian is above a quarter of the Gram matrix, or a half with several scores.
    curvature = np.hypot(values, gram_noise * width**0.5) / (4 if scores == 1 else 2)
    curvature = np.maximum(curvature, max(1e-6 * curvature.max(), 1))
    typical = max(table.constant * ONE / radius, 1) * width**0.5

    path = [np.zeros((width, scores))] * 2
    for _ in range(steps):
        ahead = path[-1] + _MOMENTUM * (path[-1] - path[-2])
        usual = math.sqrt(float((values @ (vectors.T @ ahead) ** 2).sum()) / table.count)
        most = _largest_residual(usual * steps / 4) if scores == 1 else ONE
        errors = np.clip(residuals(row_by_row(rows, ahead), labels), -most, most)
        norms = _norms(scores, most)
        gradient = each.measure(sum_of_products(shrunk, errors), *norms) / ONE
        if scores > 1:
            # The true gradient adds up to 0 over the classes.
            gradient -= gradient.mean(axis=1, keepdims=True)
        # Where rows are few, a step is shortened until its noise barely moves a score.
        damped = np.hypot(curvature, _DAMPING * each.deviation(*norms) / ONE * typical)
        path.append(ahead - _STEP * vectors / damped @ (vectors.T @ gradient))

    weights = np.mean(path[2 + steps // 2 :], axis=0) * (ONE / radius)
    slopes = weights[1:] * table.gain[:, None]
    return np.vstack([weights[0] * table.constant - table.centre @ slopes, slopes])


def residuals(scores: Floats, labels: Ints) -> Ints:
    """Each class's chance, less ONE for the row's own class.

    Chances are rounded down, so they add up to at most ONE. The own class is then off by at most
    ONE, and so are the others together.
    """
    both = np.column_stack([np.zeros(len(scores)), scores]) if scores.shape[1] == 1 else scores
    both = np.ascontiguousarray(both.T)
    odds = _ODDS[snap(np.fmin(both.max(axis=0) - both, _WIDEST_GAP) * _TICKS)]
    errors: Ints = odds * ONE // odds.sum(axis=0)
    errors[labels, np.arange(len(labels))] -= ONE
    return errors[-scores.shape[1] :].T


def _largest_residual(score: float) -> int:
    """Of two classes, where scores are within this size. Small weights so need less noise.

    Residuals are clamped to it. With more steps it allows for rarer scores, so the bias fades.
    """
    return math.ceil(ONE / (1 + math.exp(-score)))


def _norms(scores: int, most: int) -> tuple[int, int]:
    """A row's gradient is the outer product of the row and its residuals, so norms multiply."""
    sides = min(scores, 2)
    return sides * most * ONE, sides * (most * ONE) ** 2


def _steps(count: float, width: int, scores: int, budget: RowBudget) -> int:
    """More steps get closer, but each is noisier: by less under rho than under epsilon."""
    sides = min(scores, 2)
    noise = budget.deviation(sides * width, sides * width) * (width * scores) ** 0.5
    wanted = (1.5 if budget.gaussian else 0.6) * (count / noise) ** 0.5 if noise else _MOST_STEPS
    return int(np.clip(round(wanted), 2, _MOST_STEPS))
