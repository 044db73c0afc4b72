"""Noisy sums of one short integer vector for each row, and standardising features by them.

A row's vector must depend on that row and on released values alone. So floats pass only through
single operations that IEEE 754 rounds one way: never through BLAS, a float sum or `exp`, whose
last bit can depend on where in the array a row is, and so on who else is there.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Floats, Ints, combine
from reticent.core.meter import Meter, Noise, noise_for
from reticent.core.stability.contributions import ContributionBounds

ONE = 2**19
"""The integer that stands for 1."""

_BLOCK = 2**12


@dataclass(frozen=True)
class RowBudget:
    """A budget with no delta, and how many rows one person changes.

    Lengths are in L2 under rho, and in L1 under epsilon.
    """

    budget: PrivacyLoss
    contribution: ContributionBounds
    meter: Meter

    @property
    def gaussian(self) -> bool:
        return self.budget.measure == "rho"

    def part(self, fraction: Fraction) -> "RowBudget":
        return replace(self, budget=replace(self.budget, amount=self.budget.amount * fraction))

    def measure(self, total: Ints, l1: int, l2_squared: int, acute: bool = False) -> Floats:
        """Spend the budget on a sum of vectors within these norms. Only its own norm is used.

        Two such vectors, or one and zero, are at most twice the norm apart. If they are `acute`,
        no two have a negative inner product, and the squared L2 distance is at most doubled.
        """
        noisy = self.meter.pay(self._noise(l1, l2_squared, acute)).add_to(total.ravel())
        return noisy.astype(np.float64).reshape(total.shape)

    def deviation(self, l1: int = 1, l2_squared: int = 1, acute: bool = False) -> float:
        """About the standard deviation of the noise that `measure` adds."""
        return self._noise(l1, l2_squared, acute).draw.scale * (1 if self.gaussian else 2**0.5)

    def length(self, public: Floats) -> float:
        return float(np.linalg.norm(public, 2 if self.gaussian else 1))

    def lengths(self, rows: Ints) -> Ints:
        """At least the norm of each row, which must be under 2^31.

        The sum of squares is exact, and its float root is off by far less than the 1 added.
        """
        if not self.gaussian:
            return np.asarray(np.abs(rows).sum(axis=1))
        roots: Floats = np.sqrt((rows * rows).sum(axis=1))
        return np.ceil(roots).astype(np.int64) + 1

    def shrink(self, rows: Ints, radius: int) -> Ints:
        """Rescale so that `radius` becomes ONE, and cut any longer row to that length.

        The divisor is at least the row's norm and the quotient is rounded toward zero.
        """
        divisors = np.maximum(self.lengths(rows), max(radius, 1))
        shrunk: Ints = np.sign(rows) * (np.abs(rows) * ONE // divisors[:, None])
        return shrunk

    def _noise(self, l1: int, l2_squared: int, acute: bool) -> Noise:
        return noise_for(
            self.contribution.l1(Fraction(l1), Fraction(2 * l1)),
            self.contribution.l2_squared(
                Fraction(l2_squared), Fraction((2 if acute else 4) * l2_squared)
            ),
            self.budget,
        )


def snap(values: Floats) -> Ints:
    snapped: Ints = np.rint(values).astype(np.int64)
    return snapped


def sum_of_products(left: Ints, right: Ints) -> Ints:
    """The exact sum over rows of their outer products. Entries must be within ±ONE.

    A block then stays under 2^50, and blocks are added without wrapping.
    """
    total: Ints = np.zeros((left.shape[1], right.shape[1]), np.int64)
    for start in range(0, len(left), _BLOCK):
        block = slice(start, start + _BLOCK)
        total = combine([1, 1], [total, left[block].T @ right[block]])
    return total


def sum_of_rows(rows: Ints) -> Ints:
    return sum_of_products(np.ones((len(rows), 1), np.int64), rows).ravel()


def row_by_row(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, rounded the same way for a row whatever the other rows are."""
    product = np.zeros((matrix.shape[1], len(rows)))
    for column, weights in zip(rows.T, matrix, strict=True):
        product += weights[:, None] * column
    return product.T


def gaussian_is_better(epsilon: Fraction, rho: Fraction, terms: int) -> bool:
    """For a row that adds 1 to each of `terms` numbers, by the standard deviation of the noise."""
    return bool(rho) and math.sqrt(terms / (2 * rho)) < 2**0.5 * terms / epsilon


# Centring and scaling features privately, and finding how long their rows are.
# Declared bounds are seldom tight, and few rows are near a corner of them. Noise that is sized for
# a typical row is several times less than noise that is sized for the corner.

_CENTRE, _SPREAD, _LENGTHS = Fraction(8, 100), Fraction(6, 100), Fraction(4, 100)
REST = 1 - _CENTRE - _SPREAD - _LENGTHS
"""The part of the budget that `standardise` leaves."""

_CORNER = 2**30
_BINS = 10
_MOST_CUT = 0.6


@dataclass(frozen=True, repr=False)
class Standardised:
    """Each row is `constant`, then (feature - centre) · gain. All but the rows is released."""

    rows: Ints
    count: float
    constant: int
    centre: Floats
    gain: Floats
    radii: Ints
    longer: Floats
    """How many rows are longer than each radius but the last, less a margin for the noise."""

    def radius(self, cut: float) -> int:
        """The least radius that about `cut` rows exceed.

        Callers cut a number of rows in proportion to their noise, so the bias fades as it does.
        """
        enough = np.append(self.longer <= min(cut, _MOST_CUT * self.count), True)
        return int(self.radii[enough.argmax()])


def standardise(features: Floats, budget: RowBudget) -> Standardised:
    """Features are within ±1. No row comes out longer than 2^30 and its rounding."""
    count, centre = _centre(features, budget.part(_CENTRE))
    centred = features - centre
    spread = _spread(centred, count, budget.part(_SPREAD))
    # A variance is at most twice the mean distance, so no feature dominates, however rare it is.
    scale = np.sqrt(spread)
    constant = 1.3 * scale.mean()
    stretch = _CORNER / budget.length(np.append(constant, (1 + np.abs(centre)) / scale))
    gain, whole = stretch / scale, max(1, round(constant * stretch))
    rows = np.column_stack([np.full(len(features), whole, np.int64), snap(centred * gain)])
    shortest = min(0.7 * budget.length(np.append(whole, spread * gain)), _CORNER / 2)
    radii = snap(np.geomspace(shortest, _CORNER, _BINS + 1))
    longer = _longer(rows, radii, budget.part(_LENGTHS))
    return Standardised(rows, count, whole, centre, gain, radii, longer)


def _centre(features: Floats, budget: RowBudget) -> tuple[float, Floats]:
    """A row adds ONE, and at most ONE for each feature. A mean lost in noise tends to 0."""
    rows = snap(np.column_stack([np.ones(len(features)), features]) * ONE)
    norms = rows.shape[1] * ONE, rows.shape[1] * ONE**2
    sums, noise = budget.measure(sum_of_rows(rows), *norms) / ONE, budget.deviation(*norms) / ONE
    count = max(float(sums[0]), 2 * noise, 1.0)
    return count, np.clip(sums[1:] / count / (1 + (2 * noise / count) ** 2), -1, 1)


def _spread(centred: Floats, count: float, budget: RowBudget) -> Floats:
    """Each feature's mean distance from its centre. A row adds a vector of norm at most ONE."""
    radius = 0.75 * budget.length(np.ones(centred.shape[1]))
    rows = budget.shrink(snap(np.abs(centred) * (ONE / radius)), ONE)
    sums = budget.measure(sum_of_rows(rows), ONE, ONE**2, acute=True)
    noise = budget.deviation(ONE, ONE**2, acute=True)
    spread: Floats = np.hypot(np.maximum(sums, 0), 2 * noise) * radius / ONE / count
    return np.clip(spread, 2.0**-16, 1)


def _longer(rows: Ints, radii: Ints, budget: RowBudget) -> Floats:
    """From a histogram of lengths, where a row adds 1 to one bin."""
    bins = np.searchsorted(radii[:-1], budget.lengths(rows))
    counts = budget.measure(np.bincount(bins, minlength=len(radii)), 1, 1, acute=True)
    margins = budget.deviation(acute=True) / 2 * np.sqrt(np.arange(1, _BINS + 1))
    longer: Floats = (np.cumsum(counts[:0:-1]) - margins)[::-1]
    return longer
