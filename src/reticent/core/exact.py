"""Exact numbers: rationals, integer arrays that never wrap, and reals with proven bounds."""

import math
import numbers
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from decimal import Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.errors import InvalidInputError

Number: TypeAlias = int | float | Fraction | Decimal

Ints: TypeAlias = NDArray[Any]
"""Exact integers: an int64 array, or an array of Python ints where int64 could wrap."""

Floats: TypeAlias = NDArray[np.float64]

_INT64_LIMIT = 2**63


def simplest_fraction(value: float) -> Fraction:
    """The fraction with the least denominator that rounds to `value`."""
    if value < 0:
        return -simplest_fraction(-value)
    if value.is_integer():
        return Fraction(int(value))
    top, bottom = value.as_integer_ratio()
    beside = (math.nextafter(value, end).as_integer_ratio() for end in (0, math.inf))
    below, above = ((top * b + a * bottom, 2 * b * bottom) for a, b in beside)
    # These midpoints have larger denominators than `value` between them, so neither is returned.
    return _simplest_between(*below, *above)


def _simplest_between(a: int, b: int, c: int, d: int) -> Fraction:
    """Follow the continued fraction that a/b and c/d share, then take the least next term."""
    terms = []
    while (top := -(-a // b)) * d > c:
        terms.append(whole := a // b)
        a, b, c, d = d, c - whole * d, b, a - whole * b
    bottom = 1
    for whole in reversed(terms):
        top, bottom = whole * top + bottom, top
    return Fraction(top, bottom)


def rational(value: object, name: str) -> Fraction:
    """Read a user's finite number exactly. A float means its simplest fraction."""
    if type(value) is Fraction and type(value.numerator) is type(value.denominator) is int:
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real | Decimal):
        raise InvalidInputError(f"{name} must be a number, not {value!r}.")
    if isinstance(value, numbers.Rational):
        return Fraction(int(value.numerator), int(value.denominator))
    if not (value.is_finite() if isinstance(value, Decimal) else math.isfinite(value)):
        raise InvalidInputError(f"{name} must be a finite number, not {value}.")
    return Fraction(value) if isinstance(value, Decimal) else simplest_fraction(float(value))


def positive_int(value: object, name: str) -> int:
    """Read a user's count of rows, groups or queries."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise InvalidInputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return int(value)


def listed(values: object) -> list[Any]:
    """The items of a user's list, tuple, range or array. Anything else has none."""
    if isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0:
        return []
    return list(values) if isinstance(values, Iterable) else []


def sqrt_up(value: Fraction | int) -> Fraction:
    """A rational that is at least the square root, and equal to it when that is rational."""
    value = Fraction(value)
    scaled = (value.numerator * value.denominator) << 128
    root = math.isqrt(scaled)
    return Fraction(root + (root * root < scaled), value.denominator << 64)


def magnitude(values: Ints) -> int:
    """The largest absolute value, or 0 for an empty array."""
    return max(int(values.max()), -int(values.min())) if values.size else 0


def combine(weights: Sequence[int], arrays: Sequence[Ints]) -> Ints:
    """The exact weighted sum of integer arrays of one shape."""
    terms = [(weight, array) for weight, array in zip(weights, arrays, strict=True) if weight]
    reach = sum(abs(weight) * max(1, magnitude(array)) for weight, array in terms)
    dtype = np.int64 if reach < _INT64_LIMIT else object
    total: Ints = np.zeros(arrays[0].shape, dtype=dtype)
    for weight, array in terms:
        term = array.astype(dtype, copy=False)
        total += term if weight == 1 else weight * term
    return total


def sum_over(table: Ints, axes: Sequence[bool]) -> Ints:
    """The exact sums along the axes that are marked."""
    dtype = np.int64 if magnitude(table) * table.size < _INT64_LIMIT else object
    along = tuple(i for i, marked in enumerate(axes) if marked)
    return np.asarray(table.astype(dtype, copy=False).sum(along), dtype=dtype)


Ball: TypeAlias = Any
"""An interval that holds the true value. A comparison is true only when it is certain."""


def ball(value: Fraction | int) -> Ball:
    # Most queries need no transcendental function, so they do not wait for this import.
    from flint import arb, fmpq

    return arb(fmpq(value.numerator, value.denominator))


def upper(value: Ball) -> Fraction:
    """A rational that is at least the true value."""
    mantissa, exponent = value.upper().man_exp()
    return int(mantissa) * Fraction(2) ** int(exponent)


def log_up(value: Fraction) -> Fraction:
    """At least the logarithm, and far closer to it than a float could show."""
    with precisely():
        return upper(ball(value).log())


def precisely() -> AbstractContextManager[None]:
    """Work to 256 bits, for sums whose terms nearly cancel."""
    from flint import ctx

    precision: AbstractContextManager[None] = ctx.workprec(256)
    return precision


def as_floats(vectors: Iterable[Ints]) -> list[Floats]:
    """Floats return only after the noise."""
    return [vector.astype(np.float64) for vector in vectors]
