"""Publish statistics about people with differential privacy.

The names listed here, and those of `reticent.polars`, `reticent.examples` and
`reticent.testing`, are public. Every other module is internal.
"""

from reticent import examples, polars, testing
from reticent.accounting.loss import PrivacyLoss, loss_of
from reticent.base.errors import BudgetExceededError, LedgerError, ReticentError
from reticent.base.partitions import Partitions
from reticent.frontends.context.context import Context, enable_features
from reticent.frontends.context.declarations import unit_of
from reticent.frontends.context.query import Query
from reticent.frontends.context.statistics import length as len
from reticent.frontends.joins import DropExcess, DropNonUnique
from reticent.frontends.ledger import Ledger
from reticent.frontends.session.aggregations import GroupedQueryBuilder
from reticent.frontends.session.binning import BinningSpec
from reticent.frontends.session.budgets import (
    ApproxDPBudget,
    PrivacyBudget,
    PureDPBudget,
    RhoZCDPBudget,
)
from reticent.frontends.session.columns import AnalyticsDefault, ColumnDescriptor, ColumnType
from reticent.frontends.session.constraints import (
    Constraint,
    MaxGroupsPerID,
    MaxRowsPerGroupPerID,
    MaxRowsPerID,
    TruncationStrategy,
)
from reticent.frontends.session.keyset import KeySet
from reticent.frontends.session.mechanisms import (
    AverageMechanism,
    CountDistinctMechanism,
    CountMechanism,
    StdevMechanism,
    SumMechanism,
    VarianceMechanism,
)
from reticent.frontends.session.protected_changes import (
    AddMaxRows,
    AddMaxRowsInMaxGroups,
    AddOneRow,
    AddRowsWithID,
    ProtectedChange,
)
from reticent.frontends.session.queries import GroupbyCountQuery
from reticent.frontends.session.query_builder import QueryBuilder, Row
from reticent.frontends.session.session import Session
from reticent.release.result import Release
from reticent.sources.files import scan

__all__ = [
    "AddMaxRows",
    "AddMaxRowsInMaxGroups",
    "AddOneRow",
    "AddRowsWithID",
    "AnalyticsDefault",
    "ApproxDPBudget",
    "AverageMechanism",
    "BinningSpec",
    "BudgetExceededError",
    "ColumnDescriptor",
    "ColumnType",
    "Constraint",
    "Context",
    "CountDistinctMechanism",
    "CountMechanism",
    "DropExcess",
    "DropNonUnique",
    "GroupbyCountQuery",
    "GroupedQueryBuilder",
    "KeySet",
    "Ledger",
    "LedgerError",
    "MaxGroupsPerID",
    "MaxRowsPerGroupPerID",
    "MaxRowsPerID",
    "Partitions",
    "PrivacyBudget",
    "PrivacyLoss",
    "ProtectedChange",
    "PureDPBudget",
    "Query",
    "QueryBuilder",
    "Release",
    "ReticentError",
    "RhoZCDPBudget",
    "Row",
    "Session",
    "StdevMechanism",
    "SumMechanism",
    "TruncationStrategy",
    "VarianceMechanism",
    "enable_features",
    "examples",
    "len",
    "loss_of",
    "polars",
    "scan",
    "testing",
    "unit_of",
]
