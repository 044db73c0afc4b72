"""Which tables and residuals to measure, and how finely. Only public facts are used.

A cell's variance is a sum over residuals of a coefficient over a precision. Each measurement adds
to some precisions, in proportion to its rho or to the square of its epsilon. With Gaussian noise
on residuals the optimum has a closed form (Xiao et al. 2023), which one step below reaches. With
Laplace noise there are local optima (McKenna et al. 2018), so several starts are tried. One of
them measures each table that was asked for, so the result is never worse than that.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, reduce

import numpy as np

from reticent.core.accounting.gaussian import for_gaussian_noise
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Floats
from reticent.core.mechanisms.residuals import MOST_CELLS, Movement, Tabulation, cover
from reticent.core.meter import Family
from reticent.core.plan.statistics import Bounds
from reticent.core.workload import Strategy
from reticent.postprocess.joint.covariance import Table, subsets
from reticent.postprocess.joint.estimates import deviation_for
from reticent.postprocess.joint.reconciling import closure

ALPHA = 0.05
"""The chance that a cell may miss its accuracy."""

_MERGED_CELLS = (4, 8, 16, 32, 64, 128, 256, 1024, 4096, 16384, 65536)
# Each residual of a table keeps this part of a cell's claim, so that none is left unmeasured.
_LEAST_CLAIM = 1e-8


@dataclass(frozen=True)
class Goal:
    """A weight on the mean variance of a table's cells, or an accuracy for the worst of them."""

    table: Table
    weight: float = 0.0
    accuracy: float | None = None
    is_whole: bool = False


class Sparse:
    """A matrix, from the columns and values in each row."""

    def __init__(self, rows: Sequence[tuple[Sequence[int], Floats]], width: int) -> None:
        self._rows = np.repeat(np.arange(len(rows)), [len(columns) for columns, _ in rows])
        self._columns = np.array([i for columns, _ in rows for i in columns], dtype=np.int64)
        self._values = np.concatenate([np.zeros(0), *(values for _, values in rows)])
        self.height, self._width = len(rows), width

    def times(self, vector: Floats) -> Floats:
        return np.bincount(self._rows, self._values * vector[self._columns], self.height).astype(
            np.float64
        )

    def combined(self, weights: Floats) -> Floats:
        """The weighted sum of its rows."""
        return np.bincount(self._columns, self._values * weights[self._rows], self._width).astype(
            np.float64
        )


class Planner:
    """Each dimension in `numbers` holds a bounded number. A table may have only one of them."""

    def __init__(
        self,
        goals: Sequence[Goal],
        sizes: Sequence[int],
        numbers: Mapping[int, Bounds],
        movement: Movement,
        residuals_only: bool = False,
    ) -> None:
        self.residuals_only = residuals_only
        self.sizes, self.numbers, self.movement = sizes, numbers, movement
        self.goals = goals
        self.residuals = closure(goal.table.axes for goal in goals)
        self.places = {axes: i for i, axes in enumerate(self.residuals)}
        self.targets = [goal for goal in goals if goal.accuracy is not None]
        self.claims = Sparse(list(map(self._claims, goals)), len(self.places)).combined(
            np.array([goal.weight for goal in goals])
        )
        self.limits = Sparse(list(map(self._claims, self.targets)), len(self.places))
        self._searches: dict[bool, _Search] = {}

    def least(self, measure: str) -> float:
        """The epsilon or rho that the accuracies need."""
        return float(self._search(measure == "rho").for_targets.sum())

    def strategy(self, budget: PrivacyLoss) -> Strategy:
        """With a delta, epsilon buys whichever noise gives less error."""
        options = [replace(budget, delta=Fraction(0))]
        options += filter(None, [for_gaussian_noise(budget, additive=True, thresholds=False)])
        found = [
            (*self._search(each.measure == "rho").plan(1 if each.unlimited else each.amount), each)
            for each in options
        ]
        _, tabulations, spends = min(found, key=lambda each: each[0])
        return Strategy(spends, tabulations)

    def gain(self, each: Tabulation, gaussian: bool) -> tuple[list[int], Floats]:
        """The precision that it adds to each residual, for a whole unit of budget."""
        sizes = self.sizes
        shape = [sizes[i] for i in each.axes]
        l1, squared = self.movement.distances(shape, each)
        variance = float(squared / 2 if gaussian else 2 * l1**2) or 1.0
        if each.residual:
            return [self.places[each.axes]], np.array([math.prod(shape) ** 2 / variance])
        parts = subsets(each.axes)[each.signed :: 1 + each.signed]
        parts, variance = [x for x in parts if x in self.places], variance / (1 + each.signed)
        cells = np.array([math.prod(sizes[i] for i in axes) for axes in parts])
        return [self.places[axes] for axes in parts], cells / math.prod(shape) / variance

    def precisions(self, strategy: Strategy) -> Floats:
        """What it gives each residual."""
        gaussian, amount = strategy.spends.measure == "rho", float(strategy.spends.amount)
        gains = Sparse(
            [self.gain(each, gaussian) for each in strategy.tabulations], len(self.places)
        )
        paying = [x.weight * (not self.movement.is_public(x.axes)) for x in strategy.tabulations]
        return gains.combined((np.array(paying) * (amount / (sum(paying) or 1))) ** (2 - gaussian))

    @cached_property
    def worst_cells(self) -> Sparse:
        """For each goal, the coefficients in the variance of its noisiest cell."""
        return Sparse([self._claims(goal, True) for goal in self.goals], len(self.places))

    def allowed(self, family: Family) -> Floats:
        """For each goal, the variance that its accuracy allows, or 0 if it has none."""
        deviations = [deviation_for(x.accuracy or 0, x.is_whole, family, ALPHA) for x in self.goals]
        # A little is kept back for the rounding of weights and scales.
        return 0.999 * np.square(deviations)

    def is_signed(self, axis: int) -> bool:
        """Whether it holds a number that is only summed, and may be on either side of 0."""
        return self.sizes[axis] == 2 and self.numbers.get(axis, (0, 0))[0] < 0

    def _search(self, gaussian: bool) -> "_Search":
        if gaussian not in self._searches:
            self._searches[gaussian] = _Search(self, gaussian)
        return self._searches[gaussian]

    def _claims(self, goal: Goal, worst: bool = False) -> tuple[list[int], Floats]:
        """The coefficient of each residual in a cell's variance."""
        table, factors = goal.table, [np.ones(1)]
        for margin, terms in zip(table.margins, table.overlaps(table), strict=True):
            typical = terms.max(1) if worst or goal.accuracy is not None else terms.mean(1)
            factors.append(typical + _LEAST_CLAIM * np.array([len(margin.groups) ** -2, 1]))
        claims = reduce(np.multiply.outer, factors).ravel()
        claims[0] *= not self.movement.is_public(())
        return [self.places[axes] for axes in subsets(table.axes)], claims


class _Search:
    """The candidates for one kind of noise. A plan is the part of the budget that each gets."""

    def __init__(self, planner: Planner, gaussian: bool) -> None:
        self._planner, self._power = planner, 1 if gaussian else 2
        self._family = Family.GAUSSIAN if gaussian else Family.LAPLACE
        starts = list(self._gaussian_starts() if gaussian else self._laplace_starts())
        self._candidates = list(dict.fromkeys(each for start in starts for each in start))
        self._starts = [np.array([x.get(each, 0) for each in self._candidates]) for x in starts]
        self._gains = Sparse(
            [planner.gain(x, gaussian) for x in self._candidates], len(planner.places)
        )
        self._plans: dict[Fraction | int, tuple[float, tuple[Tabulation, ...]]] = {}

    def plan(self, amount: Fraction | int) -> tuple[float, tuple[Tabulation, ...]]:
        """A measure of the error, and what to measure. Accuracies are met first, if they can be."""
        if amount not in self._plans:
            self._plans[amount] = self._plan(min(max(float(amount), 1e-30), 1e30))
        return self._plans[amount]

    @cached_property
    def for_targets(self) -> Floats:
        """The cheapest plan found that reaches every accuracy."""
        targets = self._planner.targets
        if not targets:
            return np.zeros(len(self._candidates))
        variances = self._planner.allowed(self._family)
        variances = variances[variances > 0]
        limits, best, cost = self._planner.limits, self._starts[0], math.inf
        for start in self._starts:
            plan, prices = start / start.sum(), np.ones(len(targets))
            for _ in range(400 if len(self._starts) == 1 else 100):
                excess = limits.times(self._variances(plan)) / variances
                if (needed := excess.max() ** (1 / self._power)) < cost:
                    best, cost = plan, needed
                prices = np.maximum(prices * excess / max(float(prices @ excess), 1e-300), 1e-12)
                before, plan = plan, self._step(plan, 0.0, limits.combined(prices / variances), 1.0)
                if np.abs(plan - before).sum() < 1e-9:
                    break
        return np.asarray(best * cost)

    def _plan(self, amount: float) -> tuple[float, tuple[Tabulation, ...]]:
        claims, floor = self._planner.claims, self.for_targets / amount
        error, spare = float(floor.sum()), 1 - float(floor.sum())
        best = floor if error else self._starts[0]
        if claims.any():
            error, spare = math.inf, max(spare, 1e-9)
            for start in [*self._starts, *[floor + self._starts[0] / 100] * bool(floor.any())]:
                extra = start * spare / start.sum()
                for _ in range(200):
                    plan = floor + extra
                    if (found := float(claims @ self._variances(plan))) < error:
                        best, error = plan, found
                    before, extra = extra, self._step(extra, floor, claims, spare)
                    if np.abs(extra - before).sum() < 1e-7:
                        break
            error /= amount**self._power
        return error, self._tabulations(best / best.sum())

    def _step(self, extra: Floats, floor: Floats | float, claims: Floats, total: float) -> Floats:
        """Give more to those whose next unit of budget would take away the most variance."""
        plan = extra + floor
        worth = self._gains.times(claims * self._variances(plan) ** 2) * plan ** (self._power - 1)
        grown = extra * worth ** (1 / (self._power + 1))
        return np.asarray(grown * total / grown.sum()) if grown.any() else extra

    def _variances(self, plan: Floats) -> Floats:
        return 1 / np.maximum(self._gains.combined(plan**self._power), 1e-100)

    def _tabulations(self, plan: Floats) -> tuple[Tabulation, ...]:
        """Leave out those that add all but nothing to any precision, and give each residual one."""
        useful = self._gains.times(self._variances(plan)) * plan**self._power > 1e-6
        measured = self._gains.combined(useful.astype(np.float64)) > 0
        kept = {
            replace(each, weight=max(1, round(part * 2**40)))
            for each, part, use in zip(self._candidates, plan, useful, strict=True)
            if use
        }
        kept |= {
            Tabulation(axes, self._power == 1 and bool(axes))
            for axes, known in zip(self._planner.residuals, measured, strict=True)
            if not known or self._planner.movement.is_public(axes)
        }
        return tuple(
            sorted(kept, key=lambda each: (each.axes, each.residual, each.signed, each.weight))
        )

    def _gaussian_starts(self) -> Iterator[dict[Tabulation, float]]:
        """A replaced row may move a table less than it moves each residual at its worst."""
        planner = self._planner
        start = {Tabulation(axes, bool(axes)): 1.0 for axes in planner.residuals}
        is_replaced = planner.movement.cells.of_counts() != planner.movement.total.of_counts()
        if is_replaced and not planner.residuals_only:
            yield dict.fromkeys(self._asked, 1.0)
            start |= dict.fromkeys(self._asked, 1.0)
        yield start

    def _laplace_starts(self) -> Iterator[dict[Tabulation, float]]:
        """The tables that were asked for, and those merged into ever fewer and wider ones."""
        planner, asked, seen = self._planner, self._asked, []
        yield asked
        if signed := {x: asked[x] for x in asked if x.axes and planner.is_signed(x.axes[-1])}:
            rest = {
                each: weight * (1e-4 if each in signed else 1) for each, weight in asked.items()
            }
            yield rest | {replace(each, signed=True): weight for each, weight in signed.items()}
        yield {Tabulation(axes, False): 0.2 for axes in planner.residuals} | asked
        by_number = defaultdict(list)
        for each in asked:
            by_number[frozenset(each.axes).intersection(planner.numbers)].append(each.axes)
        for most in _MERGED_CELLS:
            merged: dict[Tabulation, float] = defaultdict(float)
            for tables in by_number.values():
                for axes, wide in cover(tables, planner.sizes, most).items():
                    merged[Tabulation(wide, False)] += asked[Tabulation(axes, False)] ** 3
            cells = sum(math.prod(planner.sizes[i] for i in each.axes) for each in merged)
            if cells <= MOST_CELLS and merged.keys() not in seen:
                seen.append(merged.keys())
                yield {each: weight ** (1 / 3) for each, weight in merged.items()}

    @cached_property
    def _asked(self) -> dict[Tabulation, float]:
        """Each table's axes, with a share that follows its weight."""
        weights: dict[Tabulation, float] = defaultdict(float)
        for goal in self._planner.goals:
            weights[Tabulation(goal.table.axes, False)] += goal.weight
        most = max(weights.values()) or 1
        return {each: (weight or most) / most for each, weight in weights.items()}
