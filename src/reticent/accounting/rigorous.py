"""Real functions with proven bounds, through Arb's ball arithmetic."""

from contextlib import AbstractContextManager
from fractions import Fraction
from typing import Any, TypeAlias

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
