"""The jobs that read a table as a plan says: a query, and a split into partitions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, nothing
from reticent.core.calibration import LaplaceBudget, calibrate
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.ledger.account import Account
from reticent.core.ledger.datasets import Terms, open_dataset
from reticent.core.ledger.locations import open_database
from reticent.core.ledger.measurements import Held, Reuse
from reticent.core.measuring import Calibration, LastRead, begin, load_of, rehearse
from reticent.core.mechanisms.measurement import Advisor, NoisyTable
from reticent.core.mechanisms.partition_selection import KeySelection
from reticent.core.meter import Price
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import TAGS, Tags, check_form, to_json
from reticent.core.plan.expressions import Call, Column, Literal
from reticent.core.plan.types import STRING
from reticent.core.plan.typing import resolve
from reticent.core.plan.typing.operands import checked_literal, checked_type
from reticent.core.release import Job, Prepared
from reticent.core.stability.partitions import loss_follows_rows, row_wise_source
from reticent.core.stability.queries import Shape, analyse
from reticent.core.stages import Stages
from reticent.core.validation import validate
from reticent.core.views import partitions_of as partitions_of
from reticent.core.work import Load


class Estimator(Advisor, Protocol):
    """Post-processing for a table query. It is given noisy values only."""

    def answer(self, table: NoisyTable) -> Any: ...

    def kept(self, table: NoisyTable) -> Mapping[Held, bytes]:
        """What later queries may draw on."""

    def to_bytes(self, answer: Any) -> bytes: ...

    def from_bytes(self, stored: bytes) -> Any: ...


@dataclass(frozen=True)
class Recall:
    """What a front end says of a job under reuse. It decides which stored answer serves it."""

    question: str | None = None
    rests_on: tuple[int, ...] = ()


class MeasuringJob(Job):
    """A job whose output is measurements, from which an estimator draws its answer."""

    estimator: Estimator
    can_join = True

    def answer(self, output: NoisyTable) -> Any:
        return self.estimator.answer(output)

    def kept(self, output: NoisyTable) -> Mapping[Held, bytes]:
        """Only a charge can make a claim."""
        return {replace(x, rho=None): values for x, values in self.estimator.kept(output).items()}

    def to_bytes(self, answer: Any) -> bytes:
        return self.estimator.to_bytes(answer)

    def from_bytes(self, stored: bytes) -> Any:
        return self.estimator.from_bytes(stored)


@dataclass(frozen=True)
class TableJob(MeasuringJob):
    query: plan.Aggregate
    budget: PrivacyLoss | None
    words: str
    estimator: Estimator
    recall: Recall | None = None

    follows_rows = True

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        query, engine = self.query, curator.engine
        calibration = calibrated(curator, query, budget, self.estimator)
        shape = calibration.shape

        def check() -> None:
            check_on_engine(curator, shape)
            rehearse(calibration)

        def run(stages: Stages) -> LastRead:
            reading = engine.read(shape.query, shape.keys.schema, shape.person)
            return begin(calibration, reading, stages)

        text = text_of(curator, query)
        partitions, scan = partitions_of(curator, query.table), row_wise_source(shape.query.table)
        load = partial(load_of, calibration, engine)
        return recalled(
            Prepared(calibration.price, run, check, text, partitions, scan, load=load), self.recall
        )


@dataclass(frozen=True)
class StoredJob(MeasuringJob):
    """An answer from stored measurements alone. It reads no row, and costs nothing."""

    query: plan.Aggregate
    budget: PrivacyLoss
    words: str
    estimator: Estimator
    recall: Recall

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        free, output = nothing(budget), NoisyTable(pl.DataFrame(), [], [], None, {})
        text = text_of(curator, self.query)
        prepared = Prepared(Price(free, free), lambda _: output, plan=text, load=Load)
        return recalled(prepared, self.recall)


def recalled(prepared: Prepared, recall: Recall | None) -> Prepared:
    if recall is None:
        return prepared
    return replace(
        prepared, question=recall.question, reuse=Reuse(tuple(map(int, recall.rests_on)))
    )


@dataclass(frozen=True)
class PartitionJob(Job):
    """Gives each of some disjoint parts of a table the budget, as a curator and its table.

    A partition with none of the person's rows is the same for both neighbours, so only k
    budgets can tell them apart. They must be the same k for good: truncating afresh in each
    query would leak in all of them. So the table is pinned, and truncates once.

    Where `loss_follows_rows`, those k partitions together lose only one budget, which is the cost.
    """

    table: plan.Table
    column: str
    values: Sequence[Literal]
    budget: PrivacyLoss | None
    words: str

    is_stored = False
    follows_rows = True

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        facts = validate(self.table, curator.catalog, curator.confined_to, plan.Table)
        _require_proportional(curator, self.table)
        column, values = self.column, tuple(self.values)
        check_form(Call("", (Column(column), *values)))
        dtype = resolve(Column(column), facts.schema)[1]
        tests = [resolve(Call("eq_missing", (Column(column), x)), facts.schema)[0] for x in values]
        if (stability := facts.stability) is None:
            raise InvalidInputError(
                "A public table has no budget to partition.\nName a private one."
            )
        # They are in the column's own type, so no row can equal two that differ.
        dtype = STRING if dtype.is_text else checked_type(dtype)
        typed = (x for x in values if isinstance(x, Literal) and x.dtype == dtype)
        checked = (checked_literal(x.value, dtype).constant for x in typed)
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
        if most > 1 and loss_follows_rows(stability):
            most, curator = 1, replace(curator, shares_rows=True)
        # A partition may spend its budget on any noise, so it is no share of the exact curve.
        budget = PrivacyLoss(**vars(budget))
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
    return replace(child, confined_to=rows, reuse=False, timeline=None, scope=None), rows


def shape_of(curator: Curator, query: plan.Aggregate) -> Shape:
    validate(query, curator.catalog, curator.confined_to, plan.Aggregate)
    _require_proportional(curator, query.table)
    return analyse(query, curator.catalog)


def _require_proportional(curator: Curator, table: plan.Table) -> None:
    """One row can change a whole group's summary, however small its partition's share is."""
    if curator.shares_rows and plan.is_pooled(table):
        raise InvalidInputError(
            "These partitions were paid for as one, which covers no ordinary aggregate.\n"
            "Use private aggregates, or query the table without partitioning it."
        )


def permitted(curator: Curator, budget: PrivacyLoss) -> PrivacyLoss:
    """The delta of Gaussian noise need not shrink with a partition's share of the rows."""
    needs_laplace = curator.shares_rows and budget.measure == "epsilon"
    return LaplaceBudget(**vars(budget)) if needs_laplace else budget


def calibrated(
    curator: Curator, query: plan.Aggregate, budget: PrivacyLoss, advisor: Advisor
) -> Calibration:
    shape, budget = shape_of(curator, query), permitted(curator, budget)
    found = calibrate(shape, budget, advisor, curator.engine.count_rows)
    match found.selection:
        case KeySelection(contribution=moved) as keys, share if curator.shares_rows:
            # A bound on groups does not shrink with a partition's share of the rows.
            spread = replace(keys, contribution=replace(moved, groups=moved.rows))
            return replace(found, selection=(spread, share))
    return found


def check_on_engine(curator: Curator, shape: Shape) -> None:
    curator.engine.try_out(shape.query, curator.catalog)
    curator.engine.check(shape.query, shape.keys.schema, shape.person)


def text_of(curator: Curator, question: object, tags: Tags = TAGS) -> str | None:
    is_lone = len(curator.catalog) == 1
    return to_json(question, is_lone, tags=tags) if curator.keeps_answers else None
