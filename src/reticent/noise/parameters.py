"""The check on a sampler's scale or variance."""

from fractions import Fraction

from reticent.base.errors import InvalidInputError
from reticent.base.exact import rational


def positive(value: Fraction, name: str) -> Fraction:
    """Read a parameter as a ratio of Python ints. Zero is refused: it would mean no noise."""
    exact = rational(value, name)
    if exact.numerator <= 0:
        raise InvalidInputError(f"{name} must be above 0, not {value}.")
    return exact
