"""For test suites. What is released with these is not private, and no durable ledger takes it."""

from fractions import Fraction

from reticent.auditing.assertions import (
    assert_budget_enforced,
    assert_close,
    assert_private,
    neighbours,
)
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.noise.entropy import seeded

__all__ = [
    "assert_budget_enforced",
    "assert_close",
    "assert_private",
    "neighbours",
    "seeded",
    "unlimited",
]


def unlimited() -> PrivacyLoss:
    """An infinite budget. A query that names no budget of its own then gets no noise."""
    return PrivacyLoss("epsilon", Fraction(0), unlimited=True)
