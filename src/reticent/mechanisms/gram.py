"""Means and covariances from one noisy Gram matrix, and the least squares that they imply."""

from dataclasses import dataclass

import numpy as np

from reticent.base.exact import Floats, Ints, combine
from reticent.mechanisms.row_sums import ONE, Meter, sum_of_products
from reticent.mechanisms.standardising import REST, standardise


def noisy_gram(rows: Ints, meter: Meter) -> tuple[Floats, float]:
    """The sum of z·zᵀ over rows z of norm at most ONE, and the noise off its diagonal.

    The diagonal is released with weight a, and the entries above it with weight b. With (1, 2) a
    row's L1 norm is ‖z‖₁². With (5, 7) the inner product of rows y and z is
    24.5·(y·z)² + 0.5·Σy²z², which is never negative, and at most 25·‖z‖₂⁴ where y = z.
    """
    on, off = (5, 7) if meter.gaussian else (1, 2)
    row, column = np.triu_indices(rows.shape[1])
    entries, diagonal = sum_of_products(rows, rows)[row, column], row == column
    weighted = combine([on, off], [entries * diagonal, entries * ~diagonal])
    norms = ONE**2, 25 * ONE**4
    gram = np.empty((rows.shape[1],) * 2)
    noisy = meter.measure(weighted, *norms, acute=True) / np.where(diagonal, on, off)
    gram[row, column] = gram[column, row] = noisy
    return gram, meter.deviation(*norms, acute=True) / off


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


def scatter(features: Floats, meter: Meter) -> Scatter:
    """Spend the whole budget on the moments of features that are within ±1.

    Shrinking a long row shrinks its constant too, so it keeps its place and loses weight.
    """
    table, meter = standardise(features, meter), meter.part(REST)
    width = table.rows.shape[1]
    cut = 25 * meter.deviation(acute=True) * width ** (1 if meter.gaussian else 1.5)
    radius = table.radius(cut)
    gram, noise = noisy_gram(meter.shrink(table.rows, radius), meter)
    constant = max(table.constant * ONE // radius, 1)
    weight = max(gram[0, 0], table.count * constant**2 / 2, 4 * noise)
    offset, scale = gram[0, 1:] / weight, constant * radius / ONE / table.gain
    mean = np.clip(table.centre + offset * scale, -1, 1)
    matrix = gram[1:, 1:] / weight - np.outer(offset, offset)
    # With no noise, rounding still leaves specks where a variance should be 0.
    least = 1e-9 * max(float(np.abs(matrix).max()), 1e-9)
    return Scatter(table.count, mean, matrix, scale, max(noise / weight, least))
