"""For test suites. Whatever is released with these is marked as not private."""

from fractions import Fraction

from reticent.accounting.loss import PrivacyLoss
from reticent.noise.entropy import seeded

__all__ = ["seeded", "unlimited"]


def unlimited() -> PrivacyLoss:
    """An infinite budget. A query that names no budget of its own then gets no noise."""
    return PrivacyLoss("epsilon", Fraction(0), unlimited=True)
