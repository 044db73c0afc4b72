"""The jobs that read a table: a query, a contingency table, and a split into partitions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.calibration import calibrate
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Ints
from reticent.core.ledger.account import Account
from reticent.core.ledger.datasets import Terms, open_dataset
from reticent.core.ledger.locations import open_database
from reticent.core.measuring import Calibration, LastRead, begin, measure, rehearse
from reticent.core.mechanisms.marginals import Clique, Marginals
from reticent.core.mechanisms.measurement import Advisor, NoisyTable
from reticent.core.meter import Price
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import TAGS, Tags, to_json
from reticent.core.plan.declaration import Catalog, names_of
from reticent.core.plan.expressions import Call, Column, Expr, Literal
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.types import STRING
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import checked_literal, checked_type
from reticent.core.release import Job, Prepared
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.stability.partitions import partitions_read, row_wise_source
from reticent.core.stability.queries import Shape, analyse
from reticent.core.stability.rules import describe
from reticent.core.stages import Stages
from reticent.core.totals import Marginal
from reticent.core.validation import validate


class Estimator(Advisor, Protocol):
    """Post-processing for a table query. It is given noisy values only."""

    def answer(self, table: NoisyTable) -> Any: ...

    def to_bytes(self, answer: Any) -> bytes: ...

    def from_bytes(self, stored: bytes) -> Any: ...


@dataclass(frozen=True)
class TableJob(Job):
    query: plan.Aggregate
    budget: PrivacyLoss | None
    words: str
    estimator: Estimator

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        query, engine = self.query, curator.engine
        calibration = _calibrated(curator, query, budget, self.estimator)
        shape = calibration.shape

        def check() -> None:
            _check(curator, shape)
            rehearse(calibration)

        def run(stages: Stages) -> LastRead:
            reading = engine.read(shape.query, shape.keys.schema, shape.person)
            return begin(calibration, reading, stages)

        text = _text(curator, query)
        partitions, scan = _partitions(curator, query.table), row_wise_source(shape.query.table)
        return Prepared(calibration.price, run, check, text, partitions, scan)

    def answer(self, output: NoisyTable) -> Any:
        return self.estimator.answer(output)

    def to_bytes(self, answer: Any) -> bytes:
        return self.estimator.to_bytes(answer)

    def from_bytes(self, stored: bytes) -> Any:
        return self.estimator.from_bytes(stored)


class Tabulator:
    """A table as a steering program may see it: only through noise that the meter pays for."""

    def __init__(self, curator: Curator, table: plan.Table, stages: Stages) -> None:
        self._curator, self._table, self._stages = curator, table, stages

    def census(self, column: plan.Field, share: PrivacyLoss, advisor: Advisor) -> NoisyTable:
        """A column's keys, and the number of rows of each."""
        query = census_of(self._table, column)
        calibration = _calibrated(self._curator, query, share, advisor)
        shape, stages = calibration.shape, self._stages
        _check(self._curator, shape)

        def draw() -> NoisyTable:
            reading = self._curator.engine.read(shape.query, shape.keys.schema, shape.person)
            return measure(calibration, reading, stages.meter)

        return stages.keep(f"keys of {to_json(column)}", calibration.price.spends, draw)

    def marginals(
        self, codes: Sequence[Expr], sizes: Sequence[int], budget: PrivacyLoss
    ) -> Marginals:
        """Of the columns that `codes` compute. A row whose code is not below its size is left out."""
        curator = self._curator
        query = coded(self._table, curator.catalog, codes, sizes)
        _check(curator, _shape(curator, query))

        def count(cliques: Sequence[Clique]) -> list[Ints]:
            needs = [Marginal(clique, tuple(sizes[i] for i in clique)) for clique in cliques]
            exact = curator.engine.read(query, {}, None).cells(needs).exact
            if self._stages.curator:
                curator.require_unchanged()
            return [exact.marginals[need] for need in needs]

        return Marginals(count, contribution_of(self._table, curator.catalog), budget, self._stages)


class Steering(Protocol):
    """The program that chooses a contingency table's marginals. It is not trusted."""

    def spends(self, budget: PrivacyLoss) -> PrivacyLoss:
        """What its steps may add up to, in epsilon or in rho."""

    def queries(self) -> Sequence[plan.Aggregate]:
        """Some that are like those it will make, for the engine to check before the charge."""

    def run(self, table: Tabulator, budget: PrivacyLoss) -> Any:
        """Gives plain data."""


@dataclass(frozen=True)
class ContingencyJob(Job):
    question: plan.Contingency
    tags: Tags
    """Of the classes in the question that are the steering program's own."""
    budget: PrivacyLoss | None
    words: str
    steering: Steering

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        table = self.question.table
        validate(table, curator.catalog, curator.confined_to)
        contribution_of(table, curator.catalog)
        spends = self.steering.spends(budget)
        price = Price(budget, spends)
        price = Price(spends, spends) if spends.measure == budget.measure else price

        def check() -> None:
            for query in self.steering.queries():
                _check(curator, _shape(curator, query))

        def run(stages: Stages) -> Any:
            return self.steering.run(Tabulator(curator, table, stages), budget)

        text = _text(curator, self.question, {**self.tags, **TAGS})
        return Prepared(price, run, check, text, _partitions(curator, table))


_LENGTH = Statistic("", Stat.LEN, signed=True)


def census_of(table: plan.Table, column: plan.Field) -> plan.Aggregate:
    return plan.Aggregate(table, (replace(column, name="key"),), (), (_LENGTH,))


def coded(
    table: plan.Table, catalog: Catalog, codes: Sequence[Expr], sizes: Sequence[int]
) -> plan.Aggregate:
    schema = describe(table, catalog).schema
    within = (Call("within", (x,), (0, n - 1)) for x, n in zip(codes, sizes, strict=True))
    fields = tuple(plan.Field("", *resolve(code, schema)) for code in within)
    return plan.Aggregate(table, (), fields, (_LENGTH,))


def contribution_of(table: plan.Table, catalog: Catalog) -> ContributionBounds:
    """How far one person moves any marginal: all their rows may share a cell, or change cell.

    A marginal is a count grouped by a row-wise function of the table, so this is the table's
    bound on rows, with nothing assumed of the groups.
    """
    shape = analyse(plan.Aggregate(table, (), (), (_LENGTH,)), catalog)
    if shape.stability.contribution(shape.by, None) is None:
        raise InvalidInputError(
            "Nothing limits how many rows one person has.\n"
            "Call .truncate_per_group(k) before the contingency table."
        )
    rows = shape.contribution(None).rows
    change = Change.REPLACE if shape.stability.replaced else Change.ADD_OR_REMOVE
    return ContributionBounds(rows, rows, rows, change)


@dataclass(frozen=True)
class PartitionJob(Job):
    """Gives each of some disjoint parts of a table the budget, as a curator and its table.

    A partition with none of the person's rows is the same for both neighbours, so only k
    budgets can tell them apart. They must be the same k for good: truncating afresh in each
    query would leak in all of them. So the table is pinned, and truncates once.
    """

    table: plan.Table
    column: str
    values: Sequence[Literal]
    budget: PrivacyLoss | None
    words: str

    is_stored = False

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        facts, column = validate(self.table, curator.catalog, curator.confined_to), self.column
        tests = [
            resolve(Call("eq_missing", (Column(column), x)), facts.schema)[0] for x in self.values
        ]
        if (stability := facts.stability) is None:
            raise InvalidInputError(
                "A public table has no budget to partition.\nName a private one."
            )
        # They are in the column's own type, so no row can equal two that differ.
        dtype = STRING if facts.schema[column].is_text else checked_type(facts.schema[column])
        checked = (
            checked_literal(x.value, dtype).constant for x in self.values if x.dtype == dtype
        )
        different = {value if value == value else "NaN" for value in checked}
        if not 0 < len(different) == len(tests):
            raise InvalidInputError(
                "Partitions need one value each, all different.\nList each once."
            )
        groups = stability.most_groups(frozenset([facts.columns[column]]))
        if groups == math.inf:
            raise InvalidInputError(
                f'Nothing limits how many values of "{column}" one person has.\n'
                f'Partition a view that enforces MaxGroupsPerID("{column}", k) or MaxRowsPerID(k).'
            )
        most = min(int(groups) * stability.blocks * (1 + stability.replaced), len(tests))
        cost = replace(budget, amount=budget.amount * most, delta=budget.delta * most)

        def run(stages: Stages) -> list[tuple[Curator, plan.Table]]:
            stages.meter.debit(cost)
            pinned = plan.Pinned(self.table)
            return [(_child(curator, budget, plan.Filter(pinned, test))) for test in tests]

        check = partial(curator.engine.try_out, self.table, curator.catalog)
        return Prepared(Price(cost, cost), run, check)


def _child(parent: Curator, budget: PrivacyLoss, rows: plan.Table) -> tuple[Curator, plan.Table]:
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
    child = replace(parent, account=account, allocation=None, partitions=None, funders=funders)
    return replace(child, confined_to=rows), rows


def _shape(curator: Curator, query: plan.Aggregate) -> Shape:
    validate(query, curator.catalog, curator.confined_to)
    return analyse(query, curator.catalog)


def _calibrated(
    curator: Curator, query: plan.Aggregate, budget: PrivacyLoss, advisor: Advisor
) -> Calibration:
    return calibrate(_shape(curator, query), budget, advisor, curator.engine.count_rows)


def _check(curator: Curator, shape: Shape) -> None:
    curator.engine.try_out(shape.query, curator.catalog)
    curator.engine.check(shape.query, shape.keys.schema, shape.person)


def _text(curator: Curator, question: object, tags: Tags = TAGS) -> str | None:
    durable = curator.account.database.durable
    return to_json(question, len(curator.catalog) == 1, tags=tags) if durable else None


def _partitions(curator: Curator, table: plan.Table) -> tuple[str, ...] | None:
    declared = curator.partitions
    values = declared and partitions_read(table, declared.column, curator.catalog)
    return names_of(declared, values) if declared and values else None
