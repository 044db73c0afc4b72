"""Counts, sums, means and variances of one column, from one shared measurement."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from reticent.accounting.loss import PrivacyLoss
from reticent.base.exact import Ints, combine
from reticent.base.statistics import Bounds, Stat, Statistic
from reticent.base.totals import (
    Combination,
    Exact,
    Grid,
    GridSquares,
    GridSum,
    Present,
    Rows,
    RowTotal,
)
from reticent.base.unit import Change, Reach
from reticent.mechanisms.additive import noise_for
from reticent.mechanisms.designs import Design, Form, design_for, grid_for, sensitivity
from reticent.mechanisms.estimates import (
    Estimate,
    MeanEstimate,
    Noisy,
    TotalEstimate,
    VarianceEstimate,
)
from reticent.mechanisms.tails import Draw

_COUNT_FORMS: dict[Stat, Form] = {
    Stat.LEN: (1, 0, 0, 0),
    Stat.COUNT: (0, 1, 0, 0),
    Stat.NULL_COUNT: (1, -1, 0, 0),
}


@dataclass(frozen=True)
class Moments:
    statistics: tuple[Statistic, ...]
    reach: Reach
    input: int
    bounds: Bounds | None
    whole: bool
    """Whether the values and their bounds are integers."""
    gaussian: bool

    weight = 1

    @cached_property
    def grid(self) -> Grid | None:
        return self.bounds and grid_for(self.bounds, self._kinds, self.whole)

    @cached_property
    def design(self) -> Design:
        return design_for(self._kinds, self.grid, self.reach, self.gaussian)

    @property
    def needs(self) -> tuple[RowTotal, ...]:
        return tuple(self._totals.values())

    def integers(self, exact: Exact) -> list[Ints]:
        """The design's exact values, each with one entry per group."""
        arrays = [exact.totals[total] for total in self.needs]
        return [combine([form[i] for i in self._totals], arrays) for form in self.design]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        return sensitivity(self.design, self.grid.steps if self.grid else 1, self.reach)

    @property
    def coordinates(self) -> tuple[Combination, ...]:
        totals = self._totals.items()
        return tuple(tuple((form[i], t) for i, t in totals if form[i]) for form in self.design)

    def release(self, exact: Exact, share: PrivacyLoss) -> dict[str, Estimate]:
        noise, units = noise_for(*self.sensitivity(), share), np.eye(len(self.design))
        measured = [
            Noisy(noise.add_to(values).astype(np.float64), unit)
            for values, unit in zip(self.integers(exact), units, strict=True)
        ]
        if self._public_length:
            measured.append(Noisy(exact.totals[Rows()].astype(np.float64), 0 * units[0]))
        return self.estimates(measured, noise.draw)

    def estimates(self, measured: list[Noisy], draw: Draw) -> dict[str, Estimate]:
        """From the design's noisy values, followed by the length where that is public."""
        known = dict(zip((*self.design, _COUNT_FORMS[Stat.LEN]), measured, strict=False))
        return {s.name: self._estimate(s, known, draw) for s in self.statistics}

    def _estimate(self, statistic: Statistic, known: dict[Form, Noisy], draw: Draw) -> Estimate:
        kind, grid = statistic.kind, self.grid
        if grid is None or self.bounds is None or kind in _COUNT_FORMS:
            count = _solve(_COUNT_FORMS[kind], known)
            return TotalEstimate(kind, draw, count, whole=True, signed=statistic.signed)
        if kind is Stat.SUM:
            total = _solve((0, grid.origin, 1, 0), known) * (1 / grid.scale)
            return TotalEstimate(kind, draw, total, self.whole, signed=True)
        count = _solve((0, 1, 0, 0), known)
        mean = MeanEstimate(draw, count, _solve((0, 0, 1, 0), known, grid.steps), *self.bounds)
        if kind is Stat.MEAN:
            return mean
        squares = _solve((0, 0, 0, 1), known, grid.steps)
        return VarianceEstimate(mean, squares, statistic.ddof, root=kind is Stat.STD)

    @property
    def _kinds(self) -> frozenset[Stat]:
        return frozenset(statistic.kind for statistic in self.statistics)

    @property
    def _public_length(self) -> bool:
        return self.reach.change is Change.REPLACE_IN_PLACE

    @cached_property
    def _totals(self) -> dict[int, RowTotal]:
        """Those of n, m, s and q that are used, by position."""
        totals: list[RowTotal] = [Rows(), Present(self.input)]
        if grid := self.grid:
            totals += [GridSum(self.input, grid), GridSquares(self.input, grid)]
        used = [any(column) for column in zip(*self.design, strict=True)]
        used[0] |= self._public_length
        return {i: total for i, total in enumerate(totals) if used[i]}


def _solve(target: Form, known: dict[Form, Noisy], divisor: int = 1) -> Noisy:
    """Combine measured forms into the target, by exact elimination.

    The forms are independent and span every target that their design serves.
    """
    # One equation for each of n, m, s and q, and one unknown for each form.
    rows = [[Fraction(form[i]) for form in (*known, target)] for i in range(4)]
    for j in range(len(known)):
        pivot = next(i for i in range(j, 4) if rows[i][j])
        rows[j], rows[pivot] = rows[pivot], rows[j]
        rows[j] = [x / rows[j][j] for x in rows[j]]
        for i in set(range(4)) - {j}:
            rows[i] = [x - rows[i][j] * y for x, y in zip(rows[i], rows[j], strict=True)]
    terms = [noisy * float(rows[j][-1] / divisor) for j, noisy in enumerate(known.values())]
    return sum(terms[1:], terms[0])
