"""Giving disjoint parts of a table a budget each."""

import math
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, unknown_column
from reticent.core.ledger.account import Account, Request
from reticent.core.ledger.datasets import Terms, open_dataset
from reticent.core.ledger.locations import open_database
from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.tables import Filter, Pinned, Table
from reticent.core.plan.types import STRING, DataType, Kind
from reticent.core.plan.typing import resolve
from reticent.core.stability.rules import describe
from reticent.io.frames import public_frame


def partition(
    curator: Curator, table: Table, column: str, values: Sequence[object], budget: PrivacyLoss
) -> list[tuple[Curator, Table]]:
    """Charge for the most partitions that one person is in, and give each the budget.

    A partition with none of the person's rows is the same for both neighbours, so only k
    budgets can tell them apart. They must be the same k for good: truncating afresh in each
    query would leak in all of them. So the table is pinned, and truncates once.
    """
    facts = describe(table, curator.catalog)
    if column not in facts.columns:
        raise unknown_column(column, facts.columns)
    if facts.stability is None:
        raise InvalidInputError("A public table has no budget to partition.\nName a private one.")
    literals = _literals(column, facts.schema[column], values)
    stability = facts.stability
    groups = stability.most_groups(frozenset([facts.columns[column]]))
    if groups == math.inf:
        raise InvalidInputError(
            f'Nothing limits how many values of "{column}" one person has.\n'
            f'Partition a view that enforces MaxGroupsPerID("{column}", k) or MaxRowsPerID(k).'
        )
    most = min(int(groups) * stability.blocks * (1 + stability.replaced), len(literals))
    pinned = Pinned(table)
    tests = [resolve(Call("eq_missing", (Column(column), x)), facts.schema)[0] for x in literals]
    curator.admit()
    curator.engine.try_out(table, curator.catalog)
    curator.require_unchanged()
    cost = replace(budget, amount=budget.amount * most, delta=budget.delta * most)
    words = f'{len(tests)} sessions of {budget}, partitioned by "{column}"'
    curator.account.charge(Request(cost, words, curator.snapshot))
    return [(_child(curator, budget), Filter(pinned, test)) for test in tests]


def _child(parent: Curator, budget: PrivacyLoss) -> Curator:
    """Its budget is in memory: after a restart, partitioning again is a new charge."""
    account = Account(open_database(None, create=True), parent.account.dataset, parent.account.user)
    open_dataset(
        account,
        Terms({"words": parent.protects, "partitions": None, "funded": True}, budget),
        None,
        None,
        True,
    )
    funders = (parent.account, *parent.funders)
    return replace(parent, account=account, allocation=None, partitions=None, funders=funders)


def _literals(column: str, dtype: DataType, values: Sequence[object]) -> list[Literal]:
    """The values in the column's own type, so that no row can equal two of them."""
    frame, schema = public_frame({"values": list(values)})
    given, series = schema["values"], frame.to_series()
    dtype = STRING if dtype.is_text else dtype
    if (given.kind, dtype.kind) == (Kind.INT, Kind.FLOAT):
        given, series = dtype, series.cast(pl.Float64)
    if not dtype.is_scalar or given.kind not in (dtype.kind, Kind.NULL) or given.zone != dtype.zone:
        raise InvalidInputError(
            f'The partitions are of type {given}, but "{column}" is of type {dtype}.\n'
            f"List them as {dtype} values."
        )
    if not len(series) or series.n_unique() < len(series):
        raise InvalidInputError("Partitions need one value each, all different.\nList each once.")
    return [Literal(value, dtype) for value in series.to_physical()]
