"""Sums, means and variances, computed exactly and rounded once."""

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from itertools import product

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.framework.core import Transformation
from reticent.framework.distances import ABSOLUTE, Metric
from reticent.framework.domains import INT_RANGE, AtomDomain, Domain
from reticent.framework.transformations.rows import NUMBERS, Array, Map, Rows, read_rows

# A float sum of unknown size stops growing at this many times the larger bound.
_SATURATION = 2**30
# A block's sum of products of two digits is at most 2^52, so a float holds it exactly.
_DIGIT_BITS = 18
_BLOCK = 2**16


def make_sum(input_domain: Domain, input_metric: Metric) -> Transformation:
    """A transformation from bounded numbers to their sum. Put `then_clamp` before it.

    A row added or removed moves it by at most the larger bound, and a row replaced by at most
    the gap between the bounds. Saturating never moves two sums further apart.
    """
    rows = read_rows("sum", input_domain, input_metric)
    low, high = _bounds(rows)
    largest = max(-low, high)
    bound = rows.sized_bound(largest, high - low)
    if rows.atom().T is float:
        limit = largest * (rows.domain.size or _SATURATION)
        return _rounded(rows, _power_sum, bound, limit)

    def total(values: Array) -> int:
        return min(max(int(_power_sum(values)), INT_RANGE[0]), INT_RANGE[1])

    return rows.step(total, bound, AtomDomain(int), ABSOLUTE)


def make_mean(input_domain: Domain, input_metric: Metric) -> Transformation:
    """A transformation from bounded numbers to their mean.

    Their number n must be public, so give the domain a size or put `then_resize` before it. The
    mean moves by 1/n of what the sum does.
    """
    rows = read_rows("mean", input_domain, input_metric)
    (low, high), size = _bounds(rows), _size(rows)
    bound = rows.sized_bound(0, (high - low) / size)
    return _rounded(rows, lambda values: _power_sum(values) / size, bound, max(-low, high))


def make_variance(
    input_domain: Domain, input_metric: Metric, ddof: int = 1, S: object = None
) -> Transformation:
    """A transformation from bounded numbers to their variance.

    Their number n must be public, so give the domain a size or put `then_resize` before it. The
    squared deviations are added up, and divided by n - `ddof`. `S` is not used.

    Their sum is that of the other rows plus (x - m)²·(n - 1)/n, where x is one row and m the
    mean of the others. Whatever replaces x, (x - m)² is between 0 and the squared range.
    """
    rows = read_rows("variance", input_domain, input_metric)
    (low, high), size = _bounds(rows), _size(rows)
    if not AtomDomain(int, (0, size - 1)).member(ddof):
        raise InvalidInputError(f"ddof must be a whole number from 0 to {size - 1}, not {ddof!r}.")
    divisor = size - int(ddof)

    def variance(values: Array) -> Fraction:
        return (_power_sum(values, 2) - _power_sum(values) ** 2 / size) / divisor

    spread = (high - low) ** 2 / divisor
    return _rounded(
        rows, variance, rows.sized_bound(0, spread * (size - 1) / size), spread * size / 4
    )


def _rounded(
    rows: Rows,
    exact: Callable[[Array], Fraction],
    bound: Map,
    limit: Fraction,
) -> Transformation:
    """The float nearest an exact statistic that saturates at ±`limit`.

    Each of two results is rounded by at most half the spacing of floats at the limit.
    Equal statistics round alike, so a bound of 0 needs no allowance.
    """
    limit = min(limit, Fraction(sys.float_info.max))
    allowance = Fraction(math.ulp(float(limit)))

    def nearest(values: Array) -> float:
        return float(min(max(exact(values), -limit), limit)) + 0.0

    def widened(distance: Fraction) -> Fraction:
        gap = bound(distance)
        return gap + allowance if gap else gap

    return rows.step(nearest, widened, AtomDomain(float), ABSOLUTE)


def _power_sum(values: Array, power: int = 1) -> Fraction:
    """The exact sum of the values, or with a `power` of 2 of their squares."""
    blocks = (values[start : start + _BLOCK] for start in range(0, len(values), _BLOCK))
    return sum((_block_sum(block, power) for block in blocks), Fraction(0))


def _block_sum(values: Array, power: int) -> Fraction:
    """Write each value as digits times a power of two, and add up the digits of each power."""
    if values.dtype == np.float64:
        mantissas, exponents = np.frexp(values)
        integers, exponents, length = (mantissas * 2.0**53).astype(np.int64), exponents - 53, 3
    else:
        integers, exponents, length = values, np.zeros(len(values), dtype=np.int32), 4
    *lower, top = range(0, length * _DIGIT_BITS, _DIGIT_BITS)
    digits = {place: (integers >> place) & (2**_DIGIT_BITS - 1) for place in lower}
    digits[top] = integers >> top
    least = int(exponents.min())
    shifts, total = (exponents - least).astype(np.intp) * power, 0
    for places in product(digits, repeat=power):
        sums = np.bincount(shifts, math.prod(digits[place] for place in places))
        total += sum(int(sums[at]) << (at + sum(places)) for at in np.flatnonzero(sums).tolist())
    return total * Fraction(2) ** (least * power)


def _bounds(rows: Rows) -> tuple[Fraction, Fraction]:
    atom = rows.atom(*NUMBERS)
    if atom.bounds is None or atom.nan:
        raise rows.misfit("bounded numbers without NaN", "Put dp.t.then_clamp(bounds) before it.")
    return Fraction(atom.bounds[0]), Fraction(atom.bounds[1])


def _size(rows: Rows) -> int:
    if rows.domain.size is None:
        fix = "Put dp.t.then_resize(size, constant) before it, or give the domain a size."
        raise rows.misfit("a public size", fix)
    return rows.domain.size
