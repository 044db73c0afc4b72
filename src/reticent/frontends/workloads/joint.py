"""Queries on the same rows, as one job whose answers agree."""

import decimal
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from enum import Enum, auto
from fractions import Fraction
from functools import partial
from typing import Any

from reticent.core.accounting.gaussian import for_gaussian_noise, price
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.jobs import partitions_of
from reticent.core.ledger.state import checksum
from reticent.core.mechanisms.residuals import MOST_CELLS, MOST_RESIDUALS, Axes
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import to_json
from reticent.core.plan.expressions import Call, Column, Expr, Value, columns_of
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.types import STRING, Kind
from reticent.core.plan.typing.operands import checked_literal
from reticent.core.release import Receipt
from reticent.core.reuse import ReusingJob, residual_names, whole_sets
from reticent.core.stability.partitions import partitions_read, row_wise_source
from reticent.core.workload import WorkloadJob, movement_of
from reticent.frontends.frame import Frame, Hints, by_lineage, constants_of
from reticent.frontends.workloads.categories import Variable, is_slice
from reticent.frontends.workloads.members import Asked, Member, too_large
from reticent.frontends.workloads.tabulating import Tabulation
from reticent.postprocess.answers import Answers
from reticent.postprocess.forecast import statistic_named, target_of
from reticent.postprocess.joint.answers import JointEstimator, Summed, Tabulated
from reticent.postprocess.joint.covariance import Table, subsets
from reticent.postprocess.joint.strategy import Goal, Planner
from reticent.postprocess.joint.topping_up import top_up
from reticent.postprocess.notes import limits_of
from reticent.postprocess.result import Release, release_of, released
from reticent.postprocess.shown import Shown
from reticent.postprocess.wording import in_words

_MOST_WORDS = 2000
# A mean's error depends on where it lies. These two places weigh as an even spread over 0..1 does.
_TYPICAL, _WORST = (0.5 - 12**-0.5, 0.5 + 12**-0.5), (0.0, 1.0)


class Sharing(Enum):
    """Under reuse, how far a workload goes to have the same residuals as others."""

    KEYS = auto()  # listed columns keep all their keys
    WITHIN_PARTITIONS = auto()  # and filters on them are slices, unless they select partitions
    ALL = auto()


class Joint:
    """The order and the names of its members make no difference to what the ledger holds.

    With `sharing`, it draws on stored residuals, unless it is `fresh`, and stores its own.
    """

    def __init__(
        self,
        curator: Curator,
        hints: Hints,
        members: Sequence[Member],
        nonnegative: bool = False,
        sharing: Sharing | None = None,
        fresh: bool = False,
    ) -> None:
        self._curator, self._sharing, self._fresh = curator, sharing, fresh
        self.members = members = sorted(members, key=lambda member: member.text)
        closed = self._declared(hints.exhaustive)
        listed = self._listed(hints) if sharing else {}
        self._common = common = self._kept_as_filters(listed, closed)
        widely = sharing not in (None, Sharing.KEYS)
        found = Tabulation(members, common, members[0].facts.schema, closed, listed, widely)
        sizes = [each.size for each in found.dimensions]
        _require_room(members, found.queries, sizes)
        partitions = [] if sharing is Sharing.ALL else self._partitions()
        rows = self._limited([*common, *partitions, *found.filters], hints)
        queries = [
            replace(query, notes=self._notes(member, query, rows), whole=self._whole(member))
            for member, query in zip(members, found.queries, strict=True)
        ]
        numbers = {i: each.bounds for i, each in enumerate(found.dimensions) if each.bounds}
        weights = self._weights(queries, set(numbers))
        self.weight = sum(weights, Fraction(0))
        goals = [
            goal
            for member, query, weight in zip(members, queries, weights, strict=True)
            for goal in _goals(member, query, float(weight / (self.weight or 1)))
        ]
        if nonnegative:
            goals += [_rows_behind(goal) for goal in goals if goal.table.scored in numbers]
        movement = movement_of(rows, curator.catalog)
        self._planner = Planner(goals, sizes, numbers, movement, residuals_only=bool(sharing))
        asked = checksum(*(member.text for member in members), str(nonnegative))
        self.question = plan.Workload(rows, tuple(found.dimensions), asked)
        names = residual_names(curator, self.question, self._planner.residuals) if sharing else {}
        self._estimator = JointEstimator(queries, sizes, nonnegative, names)
        said = "; ".join(in_words(member.asked.query) for member in members[:5])
        several = f"{len(members)} tables that agree: " * (len(members) > 1)
        self._words = (several + said)[:_MOST_WORDS]

    def drawing(self) -> "Joint":
        """The same workload, no longer fresh."""
        other = copy(self)
        other._fresh = False
        return other

    def least(self, like: PrivacyLoss) -> PrivacyLoss | None:
        """What its accuracies need, to four digits, in the measure of `like`, if it has any."""
        if not self._planner.targets:
            return None
        amount = _rounded_up(self._planner.least(like.measure))
        if gaussian := for_gaussian_noise(like, additive=True, thresholds=False):
            rho = replace(gaussian, amount=_rounded_up(self._planner.least("rho")))
            if (epsilon := _rounded_up(float(price(rho, like.delta)))) < amount:
                return replace(like, amount=epsilon)
        return replace(like, amount=amount, delta=Fraction(0), unlimited=False)

    def job(
        self, budget: PrivacyLoss | None, question: str | None = None
    ) -> WorkloadJob | ReusingJob:
        words, planner = self._words, self._planner
        if self._sharing is None or budget is None:
            return WorkloadJob(self.question, budget, words, self._estimator, planner.strategy)
        buying = partial(top_up, planner), tuple(planner.residuals), question, self._fresh
        return ReusingJob(self.question, budget, words, self._estimator, *buying)

    def releases(self, paid: Receipt) -> list[Release]:
        """In the order of its members. One query may have been paid for before reuse was on."""
        if not isinstance(paid.answer, Answers):
            return [release_of(self._curator, self.members[0].asked.query, paid)]
        answers = zip(self.members, paid.answer.answers, paid.answer.notes, strict=True)
        return [
            released(
                self._curator,
                Shown(answer, rolled=member.asked.rolled, limits=notes),
                paid,
                member.asked.query,
                self.question.table,
            )
            for member, answer, notes in answers
        ]

    def cost(self, budget: PrivacyLoss) -> PrivacyLoss:
        return self.job(budget).rehearse(self._curator, budget)[0]

    def rehearse(self, budget: PrivacyLoss) -> list[Release]:
        """Releases of zeros, with the real ones' keys, errors and cost."""
        cost, table = self.job(budget).rehearse(self._curator, budget)
        return self.releases(Receipt(self._estimator.answer(table), cost, 0, False))

    def held_by(self) -> list[int]:
        """The entries that hold its residuals, or none if some residual is not held."""
        names = self._estimator.names
        sets = whole_sets(self.question, names, self._curator.account.held(names.values()))
        return sorted({x.entry for each in sets[:1] for x in each})

    def _declared(self, keys: Mapping[str, Sequence[Any]]) -> dict[Expr, Sequence[Any]]:
        """What is declared of some columns, wherever the rows still hold those unchanged."""
        declared = by_lineage(keys, self._curator.catalog)
        columns = self.members[0].facts.columns.items()
        return {Column(name): declared[column] for name, column in columns if column in declared}

    def _listed(self, hints: Hints) -> dict[Expr, Sequence[Value]]:
        """The keys of each column that the members read, where its type or declaration has them."""
        declared = self._declared(hints.keys)
        listed: dict[Expr, Sequence[Value]] = {}
        read = {name for member in self.members for name in member.columns}
        for name, dtype in self.members[0].facts.schema.items():
            if name in read and Column(name) in declared:
                listed[Column(name)] = constants_of(declared[Column(name)], dtype)
            elif name in read and (levels := Variable(Column(name), dtype, None).closed):
                listed[Column(name)] = tuple(levels)
        return listed

    def _kept_as_filters(
        self, listed: Mapping[Expr, Sequence[Value]], closed: Collection[Expr]
    ) -> list[Expr]:
        """The tests of all the members, but for those that are to be slices.

        A filter that comes before a truncation decides which rows are kept, so it stays.
        """
        first, partitions = self.members[0], self._curator.partitions
        tests = [test for test in first.tests if all(test in each.tests for each in self.members)]
        if self._sharing is None:
            return tests
        sliced = set(listed) if self._sharing is not Sharing.KEYS else set()
        if partitions and self._sharing is Sharing.WITHIN_PARTITIONS:
            sliced.discard(Column(partitions.column))
        if first.asked.wording.rows:
            sliced.clear()

        def stays(test: Expr) -> bool:
            column, *others = [Column(name) for name in columns_of(test)] or [Column("")]
            if others or column not in sliced:
                return True
            dtype, keys = first.facts.schema[column.name], tuple(listed[column])
            return not is_slice(test, column, dtype, keys, column in closed)

        return sorted(filter(stays, tests), key=lambda test: to_json(test) or "")

    def _whole(self, member: Member) -> set[str]:
        """By itself and under reuse, a query's counts and whole sums look as they do without."""
        query = member.asked.query
        if member.in_batch or member.has_totals:
            return set()
        return {
            each.name
            for each in query.statistics
            if each.bounds is None
            or (
                each.kind is Stat.SUM
                and query.inputs[each.inputs[0]].dtype.kind is Kind.INT
                and not any(end % 1 for end in each.bounds)
            )
        }

    def _partitions(self) -> list[Expr]:
        """Where every query reads only some partitions, a test that keeps just those."""
        curator, base = self._curator, self.members[0].base
        tables = [each.asked.wording.rows or each.asked.query.table for each in self.members]
        if not (curator.partitions and row_wise_source(base)):
            return []
        if not all(partitions_of(curator, table) for table in tables):
            return []
        column, dtype = curator.partitions.column, self.members[0].facts.schema
        read = {x for t in tables for x in partitions_read(t, column, curator.catalog) or ()}
        listed = tuple(sorted(read, key=str)), STRING if dtype[column].is_text else dtype[column]
        return [Call("is_in", (Column(column),), listed)]

    def _limited(self, tests: Sequence[Expr], hints: Hints) -> plan.Table:
        """One truncation serves all the tables. It keeps as many rows as any one of them could."""
        rows = Frame(self.members[0].base, self._curator.catalog)
        if tests:
            rows = rows.filter(Call("and", tuple(tests)))
        if rows.facts.stability and rows.facts.stability.most_rows() < math.inf:
            return rows.table
        if not hints.max_rows:
            raise InvalidInputError(
                "Tables that agree need one limit on a person's rows, and nothing sets it.\n"
                "Set max_rows under [unit] in the declaration, first GROUP BY the identifier in a "
                "subquery, or in Python call .truncate_per_group(k)."
            )
        return rows.truncate_rows(hints.max_rows * (hints.max_groups or 1), []).table

    def _notes(self, member: Member, query: Tabulated, rows: plan.Table) -> tuple[str, ...]:
        asked = member.asked.query
        for name in [*(field.name for field in asked.by), *(s.name for s in asked.statistics)]:
            checked_literal(name, STRING)
        notes = list(limits_of(replace(asked, table=rows, clip=None), self._curator.catalog))
        if member.asked.wording.rows and not set(member.tests) <= set(self._common):
            notes.insert(-1, "The limit on a person's rows applies before this table's filter.")
        if member.has_totals and member.is_within_keys and not member.has_others:
            notes.insert(0, "Totals are of the rows that are within the listed keys.")
        return tuple(notes)

    def _weights(self, queries: Sequence[Tabulated], numbers: set[int]) -> list[Fraction]:
        """With no weight of its own, a mean or a sum is free where its histogram is asked for."""
        counted = {
            axes
            for query in queries
            for each in query.statistics
            for table in each.tables
            if table.scored is None
            for axes in subsets(table.axes)
        }

        def weight(member: Member, query: Tabulated) -> Fraction:
            tables = [table for each in query.statistics for table in each.tables]
            is_free = all(t.scored not in (None, *numbers) and t.axes in counted for t in tables)
            is_unweighted = is_free or member.asked.accuracy is not None
            return member.asked.weight or Fraction(not is_unweighted)

        return list(map(weight, self.members, queries))


def _goals(member: Member, query: Tabulated, weight: float) -> Iterator[Goal]:
    """Each statistic is in units of the most that one row adds, and by default at one accuracy."""
    asked, accuracies = member.asked, {}
    if asked.accuracy is not None:
        named = (
            [statistic_named(asked.query, asked.column)] if asked.column else asked.query.statistics
        )
        accuracies = {each.name: _accuracy(asked, each, each.name in query.whole) for each in named}
    for each in query.statistics:
        statistic = each.statistic
        accuracy = accuracies.get(statistic.name, min(accuracies.values(), default=None))
        tables = list(_noisy_parts(each, _TYPICAL if accuracy is None else _WORST))
        share = weight / len(query.statistics) / len(tables)
        is_count = statistic.name in accuracies and statistic.bounds is None
        yield from (Goal(table, share, accuracy, is_count) for table in tables)


def _accuracy(asked: Asked, statistic: Statistic, is_rounded: bool) -> float:
    """A value that is rounded is within a whole number if its noise is within a half more."""
    target = target_of(
        statistic, statistic.kind is Stat.MEAN, asked.accuracy or 0, asked.group_size
    )
    target = math.floor(target) + 0.5 if is_rounded else target
    if not 1e-12 < (accuracy := target / _unit(statistic.kind, statistic.bounds)) < 1e12:
        raise InvalidInputError(
            f'No budget gives "{statistic.name}" an accuracy of {asked.accuracy:g}.\n'
            "Ask for one that is nearer the size of its values."
        )
    return accuracy


def _rows_behind(goal: Goal) -> Goal:
    """Raising cells to 0 would spoil a sum if the rows that it is of were all but unmeasured."""
    rows = replace(goal.table, scored=None, scores=None)
    return Goal(rows, goal.weight / 10, goal.accuracy and goal.accuracy * 3)


def _unit(kind: Stat, bounds: tuple[float, float] | None) -> float:
    low, high = bounds or (0, 1)
    return high - low if kind is Stat.MEAN else max(-low, high)


def _noisy_parts(summed: Summed, means: Sequence[float]) -> Iterator[Table]:
    """The sums whose noise is the statistic's. For a mean, that is total - mean·count."""
    unit = _unit(summed.statistic.kind, summed.statistic.bounds)
    for i, table in enumerate(summed.tables):
        if table.scores is None:
            yield table
        elif summed.presence is None:
            yield replace(table, scores=table.scores / unit)
        else:
            yield from (replace(table, scores=table.scores - m * summed.presence[i]) for m in means)


def _require_room(
    members: Sequence[Member], queries: Sequence[Tabulated], sizes: Sequence[int]
) -> None:
    """The largest tables are counted first, so that the one which is named is among them."""
    tables = {
        table.axes: member.asked.name
        for member, query in zip(members, queries, strict=True)
        for each in query.statistics
        for table in each.tables
    }
    cells = {axes: math.prod(sizes[i] + 1 for i in axes) for axes in tables}
    seen: dict[Axes, int] = {}
    for axes in sorted(tables, key=lambda axes: -cells[axes]):
        if 2 ** len(axes) <= MOST_RESIDUALS:
            seen |= {part: math.prod(sizes[i] for i in part) for part in subsets(axes)}
        if (count := max(len(seen), 2 ** len(axes))) > MOST_RESIDUALS:
            raise too_large(tables[axes], f"{count:,} residuals", MOST_RESIDUALS)
        if (total := sum(seen.values())) > MOST_CELLS:
            raise too_large(tables[axes], f"{total:,} cells", MOST_CELLS)


def _rounded_up(amount: float) -> Fraction:
    return Fraction(decimal.Context(4, decimal.ROUND_CEILING).create_decimal_from_float(amount))
