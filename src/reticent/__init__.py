"""Publish statistics about people with differential privacy.

The names listed here, and those of `reticent.polars`, `reticent.examples` and
`reticent.testing`, are public. Every other module is internal.
"""

from reticent import examples, polars, testing
from reticent.accounting.loss import PrivacyLoss, loss_of
from reticent.base.errors import BudgetExceededError, ReticentError
from reticent.frontends.context.context import Context, enable_features
from reticent.frontends.context.declarations import unit_of
from reticent.frontends.context.query import Query
from reticent.frontends.context.statistics import length as len
from reticent.release.result import Release
from reticent.sources.files import scan

__all__ = [
    "BudgetExceededError",
    "Context",
    "PrivacyLoss",
    "Query",
    "Release",
    "ReticentError",
    "enable_features",
    "examples",
    "len",
    "loss_of",
    "polars",
    "scan",
    "testing",
    "unit_of",
]
