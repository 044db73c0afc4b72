"""Publish statistics about people with differential privacy.

The names in `__all__`, and in that of each module among them, are public. The rest is internal.
"""

from typing import TYPE_CHECKING

from reticent import c, examples, m, mbi, polars, sklearn, t, testing
from reticent.auditing.replay import replay
from reticent.auditing.sampling import audit
from reticent.core.accounting.loss import PrivacyLoss, loss_of
from reticent.core.errors import BudgetExceededError, LedgerError, ReticentError
from reticent.core.plan.declaration import Partitions
from reticent.framework.core import Measurement, Transformation, space_of
from reticent.framework.distances import (
    absolute_distance,
    approximate,
    change_one_distance,
    discrete_distance,
    l01inf_distance,
    l02inf_distance,
    l1_distance,
    l2_distance,
    linf_distance,
    max_divergence,
    symmetric_distance,
    user_distance,
    zero_concentrated_divergence,
)
from reticent.framework.domains import (
    atom_domain,
    bitvector_domain,
    domain_of,
    map_domain,
    option_domain,
    user_domain,
    vector_domain,
)
from reticent.framework.elsewhere import missing as _missing
from reticent.framework.search import (
    accuracy_to_discrete_gaussian_scale,
    accuracy_to_discrete_laplacian_scale,
    accuracy_to_gaussian_scale,
    accuracy_to_laplacian_scale,
    binary_search,
    binary_search_chain,
    binary_search_param,
    discrete_gaussian_scale_to_accuracy,
    discrete_laplacian_scale_to_accuracy,
    gaussian_scale_to_accuracy,
    laplacian_scale_to_accuracy,
)
from reticent.frontends.context.batch import Batch
from reticent.frontends.context.chains import register
from reticent.frontends.context.context import Context, enable_features
from reticent.frontends.context.declarations import unit_of
from reticent.frontends.context.query import Query
from reticent.frontends.context.statistics import corr, cov, ratio
from reticent.frontends.context.statistics import length as len
from reticent.frontends.ledger import Ledger
from reticent.frontends.session.aggregations import (
    AverageMechanism,
    CountDistinctMechanism,
    CountMechanism,
    GroupbyCountQuery,
    GroupedQueryBuilder,
    StdevMechanism,
    SumMechanism,
    VarianceMechanism,
)
from reticent.frontends.session.binning import BinningSpec
from reticent.frontends.session.budgets import (
    ApproxDPBudget,
    PrivacyBudget,
    PureDPBudget,
    RhoZCDPBudget,
)
from reticent.frontends.session.columns import AnalyticsDefault, ColumnDescriptor, ColumnType
from reticent.frontends.session.declaration import (
    AddMaxRows,
    AddMaxRowsInMaxGroups,
    AddOneRow,
    AddRowsWithID,
    ProtectedChange,
)
from reticent.frontends.session.keyset import KeySet
from reticent.frontends.session.query_builder import QueryBuilder, Row
from reticent.frontends.session.session import Session
from reticent.frontends.session.tables import (
    Constraint,
    MaxGroupsPerID,
    MaxRowsPerGroupPerID,
    MaxRowsPerID,
    TruncationStrategy,
)
from reticent.frontends.steps import DropExcess, DropNonUnique
from reticent.io.reading import scan
from reticent.postprocess.previews.preview import Preview
from reticent.postprocess.result import Release, concat
from reticent.publishing import append, publish
from reticent.serving import connect

OpenDPException = ReticentError
"""OpenDP's name for `ReticentError`, so that its `except` clauses keep working."""

__all__ = [
    "AddMaxRows",
    "AddMaxRowsInMaxGroups",
    "AddOneRow",
    "AddRowsWithID",
    "AnalyticsDefault",
    "ApproxDPBudget",
    "AverageMechanism",
    "Batch",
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
    "Measurement",
    "OpenDPException",
    "Partitions",
    "Preview",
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
    "Transformation",
    "TruncationStrategy",
    "VarianceMechanism",
    "absolute_distance",
    "accuracy_to_discrete_gaussian_scale",
    "accuracy_to_discrete_laplacian_scale",
    "accuracy_to_gaussian_scale",
    "accuracy_to_laplacian_scale",
    "append",
    "approximate",
    "atom_domain",
    "audit",
    "binary_search",
    "binary_search_chain",
    "binary_search_param",
    "bitvector_domain",
    "c",
    "change_one_distance",
    "concat",
    "connect",
    "corr",
    "cov",
    "discrete_distance",
    "discrete_gaussian_scale_to_accuracy",
    "discrete_laplacian_scale_to_accuracy",
    "domain_of",
    "enable_features",
    "examples",
    "gaussian_scale_to_accuracy",
    "l01inf_distance",
    "l02inf_distance",
    "l1_distance",
    "l2_distance",
    "laplacian_scale_to_accuracy",
    "len",
    "linf_distance",
    "loss_of",
    "m",
    "map_domain",
    "max_divergence",
    "mbi",
    "option_domain",
    "polars",
    "publish",
    "ratio",
    "register",
    "replay",
    "scan",
    "sklearn",
    "space_of",
    "symmetric_distance",
    "t",
    "testing",
    "unit_of",
    "user_distance",
    "user_domain",
    "vector_domain",
    "zero_concentrated_divergence",
]


if not TYPE_CHECKING:

    def __getattr__(name):
        fix = "See docs/reference. Most statistics are methods, as in pl.col.x.dp.mean(bounds)."
        raise _missing(name, __all__, fix)
