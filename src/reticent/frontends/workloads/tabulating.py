"""From queries on the same rows to the dimensions of a workload, and each query as sums of cells.

A dimension is a variable, or several whose keys are listed only in some combinations. Its
categories are its atoms, merged wherever no query tells them apart.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.mechanisms.residuals import MOST_CELLS
from reticent.core.plan.codec import to_json
from reticent.core.plan.expressions import Call, Column, Expr, Literal, columns_of
from reticent.core.plan.statistics import Bounds, Stat
from reticent.core.plan.tables import Dimension
from reticent.core.plan.types import FLOAT, INT, Kind, Schema
from reticent.core.plan.typing import resolve
from reticent.core.workload import grid_of
from reticent.frontends.workloads.categories import Variable, mapped, plain
from reticent.frontends.workloads.members import Member, Value, too_large
from reticent.postprocess.joint.answers import Summed, Tabulated
from reticent.postprocess.joint.covariance import Margin, Table
from reticent.postprocess.shown import DEPTH, grouping_column

Ints = NDArray[np.int64]
Tie = tuple[Variable, ...]
Number = tuple[Expr, Bounds]
Listing = tuple[Ints, list[Ints]]
"""For each of a query's groups the places of its keys, and for each key the place of each atom."""

# Past this many categories, a mean is far noisier from its histogram than measured as a number.
_MOST_SCORED = 16


@dataclass(frozen=True)
class _Statistic:
    value: Value
    tests: list[tuple[Variable, Expr]]
    source: Variable | Number | None
    """The variable whose histogram gives its values, or the number that is measured for them."""


@dataclass(frozen=True)
class _Draft:
    """A table over atoms. For each tie that it uses: each atom's group, and how many there are."""

    groups: dict[Tie, tuple[Ints, int]]
    scored: Tie | None
    scores: Floats
    """NaN where the value is missing."""


class Tabulation:
    """`common` tests hold for all the rows, and `closed` gives all that some columns can hold.

    The `listed` columns keep a category for each of their keys, and the dimensions are in a fixed
    order, so that other workloads have the same residuals. `widely`, a statistic's values come from
    the dimension that the most other statistics could use.
    """

    def __init__(
        self,
        members: Sequence[Member],
        common: Sequence[Expr],
        schema: Schema,
        closed: Mapping[Expr, Sequence[Any]],
        listed: Mapping[Expr, Sequence[Any]],
        widely: bool,
    ) -> None:
        self._listed, self._widely = listed, widely
        self._schema, self._closed, self._common = schema, closed, common
        self._variables: dict[Expr, Variable] = {}
        self._numbers: dict[Number, bool] = {}
        """Whether each needs its count of values too."""
        for member in members:
            for expr, keys in zip(member.by, member.constants, strict=True):
                self._variable(expr).group_by(keys)
        values = (x.expr for member in members for x in member.values if x.statistic.bounds)
        for column in (
            Column(name) for expr in values if expr for name in sorted(columns_of(expr))
        ):
            if widely and column in listed:
                self._variable(column)
        self._grouped = list(self._variables.values())
        sources = [[self._source(value) for value in member.values] for member in members]
        statistics = [
            [self._statistic(member, *pair) for pair in zip(member.values, own, strict=True)]
            for member, own in zip(members, sources, strict=True)
        ]
        self._ties = self._tie(members)
        listings = [self._listing(*pair) for pair in zip(members, statistics, strict=True)]
        drafts = [
            [[self._draft(member, listing, each, keys) for keys in member.sets] for each in own]
            for member, listing, own in zip(members, listings, statistics, strict=True)
        ]
        self.dimensions: list[Dimension] = []
        self.filters: list[Expr] = []
        """They drop the rows that are in no cell of any table."""
        self._axes: dict[Tie | Number, tuple[int, Ints]] = {}
        """Each dimension's position, and one atom of each of its categories."""
        self._add_dimensions([draft for own in drafts for each in own for draft in each])
        self.queries = [
            Tabulated(
                *self._rows(member, listing),
                list(map(self._summed, own, tables)),
                quotients=member.quotients,
            )
            for member, listing, own, tables in zip(
                members, listings, statistics, drafts, strict=True
            )
        ]

    # Which variables there are, and what must be decided on their atoms.

    def _variable(self, expr: Expr) -> Variable:
        if expr not in self._variables:
            dtype = resolve(expr, self._schema)[1]
            self._variables[expr] = Variable(expr, dtype, self._closed.get(expr))
            self._variables[expr].group_by(self._listed.get(expr, ()))
        return self._variables[expr]

    def _source(self, value: Value) -> Variable | Number | None:
        expr, bounds = value.expr, value.statistic.bounds
        if expr is None or bounds is None:
            return None
        is_scored = isinstance(expr, Call) and expr.op == "lookup"
        span = range(math.floor(bounds[0]), math.ceil(bounds[1]) + 1)
        for each in self._grouped:
            is_short = max(len(each.points), len(each.closed or ())) <= _MOST_SCORED
            is_listed = each.dtype.kind is Kind.INT and all(x in each.points for x in span)
            if (is_short or is_scored) and each.adopt(expr, span if is_listed else None):
                return each
        number = expr, bounds
        self._numbers[number] = (
            self._numbers.get(number) or value.statistic.kind is Stat.MEAN or self._widely
        )
        return number

    def _statistic(
        self, member: Member, value: Value, source: Variable | Number | None
    ) -> _Statistic:
        tests = [*member.tests, *value.tests]
        if value.expr is not None and source is None:
            source = next((number for number in self._numbers if number[0] == value.expr), None)
            if source is None:
                tests.append(self._presence(value.expr, value.statistic.kind is Stat.COUNT))
            else:
                self._numbers[source] = True
        placed, others = [], []
        for test in dict.fromkeys(tests):
            if self._listed and test in self._common:
                continue
            variable = next((each for each in self._grouped if each.adopt(test)), None)
            if variable is None and test in self._common:
                continue
            if variable := variable or self._own_variable(test):
                placed.append((variable, test))
            else:
                others.append(test)
        if others:
            flag = self._variable(resolve(Call("and", tuple(others)), self._schema)[0])
            flag.adopt(flag.expr)
            placed.append((flag, flag.expr))
        return _Statistic(value, placed, source)

    def _own_variable(self, test: Expr) -> Variable | None:
        name, *others = columns_of(test) or [None]
        if name is None or others or not self._schema[name].is_scalar:
            return None
        variable = self._variable(Column(name))
        return variable if variable.adopt(test) else None

    def _presence(self, expr: Expr, present: bool) -> Expr:
        missing = Call("is_null", (expr,))
        if resolve(expr, self._schema)[1].kind is Kind.FLOAT:
            missing = Call("or", (missing, Call("is_nan", (expr,))))
        return resolve(Call("not", (missing,)) if present else missing, self._schema)[0]

    def _tie(self, members: Sequence[Member]) -> dict[Variable, Tie]:
        ties: dict[Variable, Tie] = {each: (each,) for each in self._variables.values()}
        for member in members:
            joined = {other for i in member.tied for other in ties[self._variables[member.by[i]]]}
            tie = tuple(each for each in ties if each in joined)
            if (cells := math.prod(len(each.atoms) for each in tie)) > MOST_CELLS:
                raise too_large(member.asked.name, f"{cells:,} cells", MOST_CELLS)
            ties |= dict.fromkeys(tie, tie)
        return ties

    # Each table, over atoms.

    def _listing(self, member: Member, statistics: Sequence[_Statistic]) -> Listing:
        """Declared keys gain a null for the other values, unless a filter leaves none of those."""
        places, sizes, of_atoms = member.listing[1], [], []
        for expr, keys in zip(member.by, member.constants, strict=True):
            variable, known = self._variables[expr], {x: place for place, x in enumerate(keys)}
            found = np.array([known.get(atom, -1) for atom in variable.atoms])
            if member.has_others:
                if any(self._passing(each, variable)[found < 0].any() for each in statistics):
                    known.setdefault(None, len(known))
                found[found < 0] = known.get(None, -1)
            of_atoms.append(found)
            sizes.append(len(known))
        if sizes and not member.tied:
            places = np.indices(sizes).reshape(len(sizes), -1).T
        return places, of_atoms

    def _passing(self, statistic: _Statistic, variable: Variable) -> NDArray[np.bool_]:
        tests = (variable.results[test] for own, test in statistic.tests if own is variable)
        every = np.ones(len(variable.atoms), dtype=np.bool_)
        return reduce(np.logical_and, (x == 1 for x in tests), every)

    def _draft(
        self,
        member: Member,
        listing: Listing,
        statistic: _Statistic,
        keys: tuple[int, ...],
    ) -> _Draft:
        places, of_atoms = listing
        by, source = [self._variables[expr] for expr in member.by], statistic.source
        used = [*by, *(variable for variable, _ in statistic.tests)]
        scored = self._ties[source] if isinstance(source, Variable) else None
        groups, scores = {}, np.zeros(0)
        for tie in dict.fromkeys([*map(self._ties.__getitem__, used), *filter(None, [scored])]):
            indices = np.indices([len(each.atoms) for each in tie]).reshape(len(tie), -1)
            atoms = dict(zip(tie, indices, strict=True))
            own = [i for i, variable in enumerate(by) if variable in atoms]
            shown = [i for i in own if i in keys]
            held = np.zeros((indices.shape[1], len(by)), np.int64)
            for i in own:
                held[:, i] = of_atoms[i][atoms[by[i]]]
            kept = _ranks(held, places, own if member.is_within_keys else shown)[0] >= 0
            for variable in tie:
                kept &= self._passing(statistic, variable)[atoms[variable]]
            ranks, count = _ranks(held, places, shown)
            groups[tie] = np.where(kept, ranks, -1), count
            if isinstance(source, Variable) and tie == scored:
                assert statistic.value.expr is not None
                numbers = source.results[statistic.value.expr]
                scores = np.clip(numbers, *statistic.value.statistic.bounds or ())[atoms[source]]
        return _Draft(groups, scored, scores)

    # Each table, over the categories of dimensions.

    def _add_dimensions(self, drafts: Sequence[_Draft]) -> None:
        found: dict[Tie | Number, tuple[Dimension, Ints]] = {}
        for tie in dict.fromkeys(self._ties.values()):
            if own := [draft for draft in drafts if tie in draft.groups]:
                found[tie] = self._categories(tie, own, len(own) == len(drafts))
        for number, counted in self._numbers.items():
            found[number] = self._number(*number, counted), np.zeros(0, np.int64)
        for key in sorted(
            found, key=lambda key: (found[key][0].bounds is not None, to_json(found[key][0]))
        ):
            self._axes[key] = len(self.dimensions), found[key][1]
            self.dimensions.append(found[key][0])

    def _categories(
        self, tie: Tie, drafts: Sequence[_Draft], in_all: bool
    ) -> tuple[Dimension, Ints]:
        """A tie's dimension, and the first atom of each category. Listed keys come first."""
        groups = {each.groups[tie][0].tobytes(): each.groups[tie][0] for each in drafts}
        scored = {each.scores.tobytes(): each.scores for each in drafts if each.scored == tie}
        traits = [
            *groups.values(),
            *(np.unique(x, return_inverse=True)[1] for x in scored.values()),
        ]
        unused = np.asarray((np.stack([*groups.values()]) < 0).all(0) & in_all)
        order = np.arange(len(unused))
        if len(tie) == 1 and (keys := set(map(plain, self._listed.get(tie[0].expr, ())))):
            is_key = np.array([atom in keys for atom in tie[0].atoms])
            traits.append(np.where(is_key, order, -1))
            unused[:], order = False, order + len(order) * ~is_key
        marks = np.where(unused[:, None], -2, np.stack(traits, axis=1))
        _, firsts, inverse = np.unique(marks, axis=0, return_index=True, return_inverse=True)
        atoms = np.array(sorted(firsts[~unused[firsts]], key=order.__getitem__), dtype=np.int64)
        places = {atom: place for place, atom in enumerate(atoms.tolist())}
        code = _code(tie, [places.get(atom) for atom in firsts[inverse.ravel()].tolist()])
        if unused.any():
            self.filters.append(Call("not", (Call("is_null", (code,)),)))
        return Dimension(resolve(code, self._schema)[0], max(len(atoms), 2)), atoms

    def _number(self, expr: Expr, bounds: Bounds, counted: bool) -> Dimension:
        """In a sum alone, a missing value is as good as 0."""
        if counted or bounds[0] == 0:
            return Dimension(expr, 2 + counted, bounds)
        ends = [Literal(end, FLOAT) for end in bounds]
        clamped = Call("clip", (Call("cast", (expr,), (FLOAT,)), *ends))
        filled = Call("case", (self._presence(expr, True), clamped, Literal(0.0, FLOAT)))
        reach = min(bounds[0], 0.0), max(bounds[1], 0.0)
        if bounds[0] < 0 < bounds[1]:
            reach = min(bounds[0], -bounds[1]), max(bounds[1], -bounds[0])
        return Dimension(resolve(filled, self._schema)[0], 2, reach)

    def _summed(self, of: _Statistic, drafts: Sequence[_Draft]) -> Summed:
        statistic, tables, presence = of.value.statistic, [], []
        low, high = statistic.bounds or (0, 1)
        for draft in drafts:
            margins, scored, scores = [], None, np.zeros(0)
            for tie, (groups, count) in draft.groups.items():
                axis, atoms = self._axes[tie]
                padding = self.dimensions[axis].size - len(atoms)
                if tie == draft.scored:
                    scored, scores = axis, np.append(draft.scores[atoms], [np.nan] * padding)
                if tie == draft.scored or count > 1 or groups[atoms].any() or not len(atoms):
                    padded = np.pad(groups[atoms], (0, padding), constant_values=-1)
                    margins.append(Margin(axis, padded, count))
            if isinstance(of.source, tuple):
                scored = self._axes[of.source][0]
                grid, size = grid_of(self.dimensions[scored]), self.dimensions[scored].size
                ends = np.array([grid.origin, grid.origin + grid.steps, np.nan]) / grid.scale
                margins.append(Margin(scored, np.zeros(size, np.int64), 1))
                scores = ends[:size]
            present = 1.0 - np.isnan(scores)
            weights = {
                Stat.SUM: np.nan_to_num(scores),
                Stat.MEAN: np.nan_to_num((scores - low) / (high - low)),
                Stat.NULL_COUNT: 1 - present,
            }.get(statistic.kind, present)
            table = Table(tuple(sorted(margins, key=lambda margin: margin.axis)))
            tables.append(
                table if scored is None else replace(table, scored=scored, scores=weights)
            )
            presence.append(present)
        return Summed(statistic, tables, presence if statistic.kind is Stat.MEAN else None)

    def _rows(self, member: Member, listing: Listing) -> tuple[pl.DataFrame, Ints]:
        """The keys in order, with each total just before its parts, and each row's cell."""
        values, places = member.listing[0], listing[0]
        axes = [self._axes[self._ties[self._variables[expr]]][0] for expr in member.by]
        parts, cells, start = [], [], 0
        for keys in member.sets:
            firsts = np.unique(_ranks(places, places, keys)[0], return_index=True)[1]
            rows = np.where([i in keys for i in range(len(values))], places[firsts], -1)
            cell, size = np.zeros(len(rows), np.int64), 1
            for axis in sorted(set(axes)):
                ranks, count = _ranks(rows, places, [i for i in keys if axes[i] == axis])
                cell, size = cell * count + ranks, size * count
            parts.append(rows)
            cells.append(start + cell)
            start += size
        rows = np.concatenate(parts)
        order = np.lexsort([np.arange(len(rows)), *rows.T[::-1]])
        rows, names = rows[order], [field.name for field in member.asked.query.by]
        frame = {
            name: column.clone().append(column.clear(1))[rows[:, i] % (len(column) + 1)]
            for i, (name, column) in enumerate(zip(names, values, strict=True))
        }
        if member.asked.rolled:
            frame[DEPTH] = pl.Series((rows >= 0).sum(1))
        elif member.has_totals:
            frame |= {
                grouping_column(n): pl.Series(1 * (rows[:, i] < 0)) for i, n in enumerate(names)
            }
        return pl.DataFrame(frame), np.concatenate(cells)[order]


def _ranks(rows: Ints, listed: Ints, columns: Sequence[int]) -> tuple[Ints, int]:
    """Each row's place among the listed ones that differ in these columns, or -1; and how many."""
    ours, theirs = np.zeros(len(rows), np.int64), np.zeros(len(listed), np.int64)
    if not columns:
        return ours, 1
    for i in columns:
        radix = int(listed[:, i].max()) + 2
        ours, theirs = ours * radix + rows[:, i] + 1, theirs * radix + listed[:, i] + 1
    known = np.unique(theirs)
    places = np.searchsorted(known, ours).clip(max=len(known) - 1)
    return np.where(known[places] == ours, places, -1), len(known)


def _code(tie: Tie, classes: list[int | None]) -> Expr:
    if len(tie) == 1:
        return tie[0].code(classes)
    atom: Expr = Literal(0, INT)
    for each in tie:
        stride = Call("multiply", (atom, Literal(len(each.atoms), INT)))
        atom = Call("add", (stride, each.code(range(len(each.atoms)))))
    return mapped(atom, INT, dict(enumerate(classes)), Literal(classes[-1], INT))
