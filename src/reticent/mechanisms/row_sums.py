"""Noisy sums of one short integer vector for each row, from which models are fitted.

A row's vector must depend on that row and on released values alone. So floats pass only through
single operations that IEEE 754 rounds one way: never through BLAS, a float sum or `exp`, whose
last bit can depend on where in the array a row is, and so on who else is there.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from reticent.accounting.loss import PrivacyLoss
from reticent.base.exact import Floats, Ints, combine
from reticent.base.unit import Reach
from reticent.mechanisms.additive import Noise, noise_for

ONE = 2**19
"""The integer that stands for 1."""

_BLOCK = 2**12


@dataclass(frozen=True)
class Meter:
    """A budget with no delta, and how many rows one person changes.

    Lengths are in L2 under rho, and in L1 under epsilon.
    """

    budget: PrivacyLoss
    reach: Reach

    @property
    def gaussian(self) -> bool:
        return self.budget.measure == "rho"

    def part(self, fraction: Fraction) -> "Meter":
        return replace(self, budget=replace(self.budget, amount=self.budget.amount * fraction))

    def measure(self, total: Ints, l1: int, l2_squared: int, acute: bool = False) -> Floats:
        """Spend the budget on a sum of vectors within these norms. Only its own norm is used.

        Two such vectors, or one and zero, are at most twice the norm apart. If they are `acute`,
        no two have a negative inner product, and the squared L2 distance is at most doubled.
        """
        noisy = self._noise(l1, l2_squared, acute).add_to(total.ravel())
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
            self.reach.l1(Fraction(l1), Fraction(2 * l1)),
            self.reach.l2_squared(Fraction(l2_squared), Fraction((2 if acute else 4) * l2_squared)),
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
