"""The job of a contingency table: choosing and measuring marginals, or counts by a few columns.

This is the only holder of their exact counts. What steers it sees noisy counts and private
choices alone, so it may decide each step from the earlier ones. Each step debits the meter, and
sums of epsilon and of rho hold under such adaptive choices.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats, Ints, sqrt_up
from reticent.core.jobs import calibrated, check_on_engine, partitions_of, shape_of, text_of
from reticent.core.measuring import measure
from reticent.core.mechanisms.measurement import Advisor, NoisyTable
from reticent.core.meter import Draw, Price, noise_for
from reticent.core.noise.selection import exponential_mechanism, permute_and_flip
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import TAGS, Tags, to_json
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Expr, Literal
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.types import INT
from reticent.core.plan.typing import resolve
from reticent.core.release import Job, Prepared
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.stability.queries import analyse
from reticent.core.stability.rules import describe
from reticent.core.stages import Stages
from reticent.core.totals import Marginal
from reticent.core.validation import validate

Clique: TypeAlias = tuple[int, ...]
"""The positions of some columns, in rising order."""
Counter: TypeAlias = Callable[[Sequence[Clique]], Sequence[Ints]]
"""Reads the rows once, and gives the exact table of each clique."""

_T = TypeVar("_T")
_LENGTH = Statistic("", Stat.LEN, signed=True)
_STEPS = 16
"""An expected count is rounded to this fraction of a row."""
_WEIGHTS = 1024
_LARGEST = 2.0**50


@dataclass(frozen=True)
class Measured:
    """A noisy table with an axis for each column. A cell that was not measured is NaN."""

    columns: Clique
    values: Floats
    std: float


@dataclass(frozen=True)
class Candidate:
    """A marginal that could be measured. All of it is public or already noisy."""

    columns: Clique
    expected: Floats
    handicap: float = 0.0
    """How far from `expected` it must be, in L1, to be worth measuring."""
    weight: float = 1.0


def _is_next(stages: Stages, name: str, share: PrivacyLoss) -> bool:
    """Record this as the next step, unless an interrupted run recorded another in its place."""
    step = f"{name} at {type(share).__name__} {vars(share)}"
    return stages.keep("step", PrivacyLoss("rho", Fraction(0)), lambda: step, reads=False) == step


def _step(stages: Stages, name: str, share: PrivacyLoss, draw: Callable[[], _T], reads: bool) -> _T:
    """A resumed program has seen its earlier steps, so any other in their place is unpaid for."""
    if not _is_next(stages, name, share):
        raise InvalidInputError(
            "This release was interrupted, and now takes other steps than it did.\n"
            "Ask at a slightly different budget, which is a new charge."
        )
    return stages.keep(name, share, draw, reads)


def _name_of(columns: Clique, shape: tuple[int, ...]) -> str:
    return f"marginal {columns} of {shape}"


class Marginals:
    def __init__(
        self, count: Counter, contribution: ContributionBounds, budget: PrivacyLoss, stages: Stages
    ) -> None:
        self._count, self._contribution, self._budget = count, contribution, budget
        self._stages = stages
        self._exact: dict[Clique, Ints] = {}

    def read(self, cliques: Sequence[Clique]) -> None:
        """Count those that are not at hand in one pass, and forget all others."""
        known = self._exact
        wanted = [clique for clique in dict.fromkeys(cliques) if clique not in known]
        known |= dict(zip(wanted, self._count(wanted) if wanted else [], strict=True))
        self._exact = {clique: known[clique] for clique in cliques}

    def release(self, columns: Clique, part: Fraction) -> Measured:
        """A row is in one cell or in none, so the table moves as a grouped count does."""
        share, exact = self.share(part), self._exact[columns]
        noise = noise_for(*self._contribution.of_counts(), share)

        def draw() -> Floats:
            return self._stages.meter.pay(noise).add_to(exact.ravel()).astype(np.float64)

        noisy = _step(self._stages, _name_of(columns, exact.shape), share, draw, False)
        return Measured(columns, noisy.reshape(exact.shape), noise.draw.deviation)

    def choose(self, candidates: Sequence[Candidate], part: Fraction) -> int:
        """The position of one that is far from what was expected of it.

        A score is weight·(|counts - expected|₁ - handicap), in integers. The counts move by at
        most d in L1, so by the triangle inequality each score moves by at most D = d times the
        largest weight. At scale t, permute-and-flip is 2D/t-private. The exponential mechanism
        has its log-ratios in a range of 2D/t, so is (2D/t)²/8-zCDP (Cesar and Rogers 2021).
        """
        share, offered = self.share(part), [each.columns for each in candidates]
        draw = partial(self._best, candidates, share)
        return _step(self._stages, f"one of {offered}", share, draw, False)

    def _best(self, candidates: Sequence[Candidate], share: PrivacyLoss) -> int:
        self._stages.meter.pay_to_select(share)
        weights = [float(each.weight) for each in candidates]
        if not all(0 < weight < math.inf for weight in weights):
            raise InvalidInputError("A marginal's weight must be above 0.")
        heaviest = max(weights)
        scores = [
            math.ceil(weight / heaviest * _WEIGHTS) * self._distance(each)
            for weight, each in zip(weights, candidates, strict=True)
        ]
        if share.unlimited:
            return scores.index(max(scores))
        penalties = -np.array([scores], dtype=object)
        moved = _WEIGHTS * _STEPS * self._contribution.of_counts()[0]
        if share.measure == "rho":
            return int(exponential_mechanism(penalties, sqrt_up(moved**2 / share.amount / 2))[0])
        return int(permute_and_flip(penalties, 2 * moved / share.amount)[0])

    def _distance(self, candidate: Candidate) -> int:
        """Expected counts are scaled to add up to at most 2^50, so 64 bits hold the sum."""
        exact, expected = self._exact[candidate.columns], np.array(candidate.expected, np.float64)
        if expected.shape != exact.shape:
            raise InvalidInputError("A marginal needs one expected count for each of its cells.")
        expected = np.clip(np.nan_to_num(expected), 0, _LARGEST)
        expected = expected * (_STEPS * _LARGEST / max(expected.sum(), _LARGEST))
        gaps = exact * _STEPS - np.rint(expected).astype(np.int64)
        return int(np.abs(gaps).sum()) - round(float(candidate.handicap) * _STEPS)

    def share(self, part: Fraction) -> PrivacyLoss:
        return replace(self._budget, amount=self._budget.amount * part, delta=Fraction(0))


def count_noise(contribution: ContributionBounds, share: PrivacyLoss) -> Draw:
    """The noise in each cell of a marginal that is measured with this share."""
    return noise_for(*contribution.of_counts(), share).draw


def noise_level(contribution: ContributionBounds, share: PrivacyLoss) -> float:
    """The standard deviation of that noise."""
    return count_noise(contribution, share).deviation


class Tabulator:
    """A table as a steering program may see it: only through noise that the meter pays for."""

    def __init__(self, curator: Curator, table: plan.Table, stages: Stages) -> None:
        self._curator, self._table, self._stages = curator, table, stages

    def census(self, column: plan.Field, share: PrivacyLoss, advisor: Advisor) -> NoisyTable:
        """A column's keys, and the number of rows of each."""
        query = census_of(self._table, column)
        calibration = calibrated(self._curator, query, share, advisor)
        shape, stages = calibration.shape, self._stages
        check_on_engine(self._curator, shape)

        def draw() -> NoisyTable:
            reading = self._curator.engine.read(shape.query, shape.keys.schema, shape.person)
            return measure(calibration, reading, stages.meter)

        return _step(stages, f"keys of {to_json(column)}", calibration.price.spends, draw, True)

    def size(self, share: PrivacyLoss) -> float | None:
        """The number of rows, as a marginal of one cell.

        It is None, and free, in an interrupted release that went on without it, as those of
        earlier versions did. That is known from the names of its steps, which it has seen.
        """
        whole = self.marginals([Literal(0, INT)], [1], share)
        if not _is_next(replace(self._stages), _name_of((0,), (1,)), whole.share(Fraction(1))):
            return None
        whole.read([(0,)])
        return float(whole.release((0,), Fraction(1)).values[0])

    def marginals(
        self, codes: Sequence[Expr], sizes: Sequence[int], budget: PrivacyLoss
    ) -> Marginals:
        """Of the columns that `codes` compute. A code that is not below its size is null."""
        curator, sizes = self._curator, tuple(sizes)
        query = coded(self._table, curator.catalog, codes, sizes)
        check_on_engine(curator, shape_of(curator, query))

        def count(cliques: Sequence[Clique]) -> list[Ints]:
            if not all(
                x and all(type(i) is int and 0 <= i < len(sizes) for i in x) for x in cliques
            ):
                raise InvalidInputError("A marginal needs the positions of some of the columns.")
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
        validate(table, curator.catalog, curator.confined_to, plan.Table)
        contribution_of(table, curator.catalog)
        spends = self.steering.spends(budget)
        price = Price(budget, spends)
        price = Price(spends, spends) if spends.measure == budget.measure else price

        def check() -> None:
            for query in self.steering.queries():
                check_on_engine(curator, shape_of(curator, query))

        def run(stages: Stages) -> Any:
            return self.steering.run(Tabulator(curator, table, stages), budget)

        text = text_of(curator, self.question, {**self.tags, **TAGS})
        return Prepared(price, run, check, text, partitions_of(curator, table))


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
