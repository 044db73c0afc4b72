"""Queries on the same rows, as one job whose answers agree."""

import decimal
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

from reticent.core.accounting.gaussian import for_gaussian_noise, price
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.jobs import partitions_of
from reticent.core.ledger.state import checksum
from reticent.core.mechanisms.residuals import MOST_CELLS, MOST_RESIDUALS, Axes
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import Call, Column, Expr, Value
from reticent.core.plan.statistics import Stat
from reticent.core.plan.types import STRING
from reticent.core.plan.typing.operands import checked_literal
from reticent.core.release import Receipt
from reticent.core.stability.partitions import partitions_read, row_wise_source
from reticent.core.stability.rules import source_column
from reticent.core.workload import WorkloadJob, movement_of, rehearse_tables
from reticent.frontends.frame import Frame, Hints
from reticent.frontends.workloads.members import Member, too_large
from reticent.frontends.workloads.tabulating import Tabulation
from reticent.postprocess.forecast import statistic_named, target_of
from reticent.postprocess.joint.answers import JointEstimator, Summed, Tabulated
from reticent.postprocess.joint.covariance import Table, subsets
from reticent.postprocess.joint.strategy import Goal, Planner
from reticent.postprocess.notes import limits_of
from reticent.postprocess.result import Release
from reticent.postprocess.shown import Shown
from reticent.postprocess.wording import in_words

_MOST_WORDS = 2000
# A mean's error depends on where it lies. These two places weigh as an even spread over 0..1 does.
_TYPICAL, _WORST = (0.5 - 12**-0.5, 0.5 + 12**-0.5), (0.0, 1.0)


class Joint:
    """The order and the names of its members make no difference to what the ledger holds."""

    def __init__(
        self, curator: Curator, hints: Hints, members: Sequence[Member], nonnegative: bool = False
    ) -> None:
        self._curator = curator
        self.members = members = sorted(members, key=lambda member: member.text)
        first = members[0]
        common = [test for test in first.tests if all(test in each.tests for each in members)]
        self._common = common
        found = Tabulation(members, common, first.facts.schema, self._closed(hints))
        sizes = [each.size for each in found.dimensions]
        _require_room(members, found.queries, sizes)
        rows = self._limited([*common, *self._partitions(), *found.filters], hints)
        queries = [
            replace(query, notes=self._notes(member, query, rows))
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
        self._planner = Planner(goals, sizes, numbers, movement_of(rows, curator.catalog))
        asked = checksum(*(member.text for member in members), str(nonnegative))
        self._question = plan.Workload(rows, tuple(found.dimensions), asked)
        self._estimator = JointEstimator(queries, sizes, nonnegative)
        said = "; ".join(in_words(member.asked.query) for member in members[:5])
        self._words = (f"{len(members)} tables that agree: " * (len(members) > 1) + said)[
            :_MOST_WORDS
        ]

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

    def job(self, budget: PrivacyLoss | None) -> WorkloadJob:
        return WorkloadJob(
            self._question, budget, self._words, self._estimator, self._planner.strategy
        )

    def releases(self, paid: Receipt) -> list[Release]:
        """In the order of its members."""
        answers = zip(self.members, paid.answer.answers, paid.answer.notes, strict=True)
        charge = paid.cost, self._curator.protects, paid.private, (paid.entry,)
        return [
            Release(Shown(answer, rolled=member.asked.rolled, limits=notes), *charge)
            for member, answer, notes in answers
        ]

    def cost(self, budget: PrivacyLoss) -> PrivacyLoss:
        return rehearse_tables(self._curator, self.job(budget), budget)[0]

    def rehearse(self, budget: PrivacyLoss) -> list[Release]:
        """Releases of zeros, with the real ones' keys, errors and cost."""
        cost, table = rehearse_tables(self._curator, self.job(budget), budget)
        return self.releases(Receipt(self._estimator.answer(table), cost, 0, False))

    def _closed(self, hints: Hints) -> dict[Expr, Sequence[Value]]:
        """The keys of exhaustive columns, wherever the rows still hold those unchanged."""
        catalog = self._curator.catalog
        declared = {
            source_column(source, name, catalog): keys
            for source in catalog
            for name, keys in hints.exhaustive.items()
        }
        columns = self.members[0].facts.columns.items()
        return {Column(name): declared[column] for name, column in columns if column in declared}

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
    """Each statistic is in units of the most that one row adds, and all aim at one accuracy."""
    asked, accuracy, named = member.asked, None, None
    if asked.accuracy is not None:
        named = statistic_named(asked.query, asked.column)
        target = target_of(named, named.kind is Stat.MEAN, asked.accuracy, asked.group_size)
        if not 1e-12 < (accuracy := target / _unit(named.kind, named.bounds)) < 1e12:
            raise InvalidInputError(
                f'No budget gives "{named.name}" an accuracy of {asked.accuracy:g}.\n'
                "Ask for one that is nearer the size of its values."
            )
    for each in query.statistics:
        tables = list(_noisy_parts(each, _TYPICAL if accuracy is None else _WORST))
        share = weight / len(query.statistics) / len(tables)
        is_whole = each.statistic is named and each.statistic.bounds is None
        yield from (Goal(table, share, accuracy, is_whole) for table in tables)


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
