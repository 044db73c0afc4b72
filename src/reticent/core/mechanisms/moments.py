"""Counts, sums, means and variances of one column, from one shared measurement.

Four totals describe a column in a group: its rows n, its present values m, their sum s on a
grid of R steps, and q, the sum of their squares over R. A design is a few integer
combinations of these. Each row adds its own vector to them, and the longest such vector
sets the noise, so a good design makes all of them equally long.

No design needs its own proof: `sensitivity` measures whatever it is given.
"""

import math
from collections.abc import Iterable, Set
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from itertools import combinations, pairwise
from typing import TypeAlias

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Ints, as_floats, combine
from reticent.core.mechanisms.measurement import Definition, Measurement, Setting, bounds_of
from reticent.core.meter import NO_NOISE, Draw, Meter, noise_for
from reticent.core.plan.statistics import Bounds, Stat, Statistic
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.totals import (
    Combination,
    Distinct,
    Exact,
    Grid,
    GridSquares,
    GridSum,
    Present,
    Rows,
    RowTotal,
)

Form: TypeAlias = tuple[int, int, int, int]
"""Weights on n, m, s and q."""

Design: TypeAlias = tuple[Form, ...]

# Squares of grid values must fit 63 bits.
_MOST_STEPS = 2**31
# A float holds every half up to here.
_MOST_EXACT_STEPS = 2**51

# Counts that are measured together are stretched, so that their noise is all but continuous.
_FINE = 2**20


def grid_for(bounds: Bounds, kinds: Set[Stat], whole: bool, most: int = _MOST_STEPS) -> Grid:
    """The finest power-of-two grid across the bounds. A lone sum of integers keeps step 1."""
    low, high = map(Fraction, bounds)
    # A sum moves by a value's distance from 0, so its grid must reach that far.
    ends = [low, high, Fraction(0)] if kinds <= {Stat.SUM, Stat.LEN} else [low, high]
    span = max(ends) - min(ends)
    exponent = math.floor(math.log2(most / span))
    while span * Fraction(2) ** exponent > most - 1:
        exponent -= 1
    unit_step = whole and kinds == {Stat.SUM} and span <= _MOST_EXACT_STEPS
    scale = Fraction(2) ** (0 if unit_step else exponent)
    origin = round(low * scale)
    return Grid(float(scale), origin, max(1, round(high * scale) - origin))


def design_for(
    kinds: Set[Stat], grid: Grid | None, contribution: ContributionBounds, gaussian: bool
) -> Design:
    """The design with the least error for these statistics of one column."""
    public_length = contribution.change is Change.REPLACE_IN_PLACE
    if grid is None:
        if public_length or kinds == {Stat.COUNT}:
            return ((0, 1, 0, 0),)
        if kinds == {Stat.NULL_COUNT}:
            return ((1, -1, 0, 0),)
        return ((0, _FINE, 0, 0), (_FINE, -_FINE, 0, 0))

    origin, r = grid.origin, grid.steps
    if kinds == {Stat.SUM}:
        return ((0, origin, 1, 0),)
    if kinds == {Stat.SUM, Stat.LEN}:
        # A missing value adds 0 to a sum, so measure distances from the ends of a range with 0.
        return ((-min(origin, 0), origin, 1, 0), (max(origin + r, 0), -origin, -1, 0))

    spread = bool(kinds & {Stat.VAR, Stat.STD})
    if public_length:
        # Centred values and their missing count; with n known, that gives m too.
        if spread:
            return ((0, -4 * r, 8, 0), (0, 2 * r, -16, 16), (3 * r, -3 * r, 0, 0))
        return ((0, -r, 2, 0), (r, -r, 0, 0))

    design: Design
    if not spread:
        # Distances from the two bounds (Kulesza, Suresh and Wang 2024).
        design, length = ((0, 0, 1, 0), (0, r, -1, 0)), r
    elif gaussian:
        # The count, centred values and centred squares, each within ±R a row.
        design, length = ((0, r, 0, 0), (0, -r, 2, 0), (0, r, -8, 8)), math.isqrt(3 * r * r)
    else:
        # (1 - t)², 2t(1 - t) and t², which add up to 1 (Takakura et al. 2025).
        design, length = ((0, r, -2, 1), (0, 0, 2, -2), (0, 0, 0, 1)), r
    if kinds & {Stat.LEN, Stat.NULL_COUNT}:
        # A missing value moves nothing above, so it can move a count of its own for free.
        return (*design, (length, -length, 0, 0))
    return design


@lru_cache
def sensitivity(
    design: Design, steps: int, contribution: ContributionBounds
) -> tuple[Fraction, Fraction]:
    """The L1 and squared L2 distances that one person can move a design's integers.

    A row adds (1, 0, 0, 0) to (n, m, s, q) if its value is missing, and otherwise
    (1, 1, t, t²/R ± 1/2) for some t in 0..R. Norms are convex, so their largest values are
    at the corners of any polygon around those points. An arc of a parabola lies within its
    two ends and the point where their tangents meet, which gives the corners.
    """
    knots = [Fraction(steps * i, 8) for i in range(9)]
    pairs = [(knots[0], knots[0]), *pairwise(knots), (knots[-1], knots[-1])]
    if not any(form[3] for form in design):
        pairs = [pairs[0], pairs[-1]]
    rows: list[tuple[Fraction | int, ...]] = [(1, 0, 0, 0)]
    for a, b in pairs:
        rows += [(1, 1, (a + b) / 2, a * b / steps + Fraction(side, 2)) for side in (-1, 1)]
    if contribution.change is not Change.REPLACE_IN_PLACE:
        rows.append((0, 0, 0, 0))

    corners = {
        tuple(sum(w * x for w, x in zip(form, row, strict=True)) for form in design) for row in rows
    }
    gaps = [[x - y for x, y in zip(*pair, strict=True)] for pair in combinations(corners, 2)]

    def longest(vectors: Iterable[Iterable[Fraction | int]], power: int) -> Fraction:
        return Fraction(max(sum(abs(Fraction(x)) ** power for x in vector) for vector in vectors))

    return (
        contribution.l1(longest(corners, 1), longest(gaps, 1)),
        contribution.l2_squared(longest(corners, 2), longest(gaps, 2)),
    )


@dataclass(frozen=True)
class Count:
    """A count of rows or of distinct values: adding, removing or changing a row moves it by 1.

    With no `contribution` it is declared public, and goes out as it is.
    """

    statistics: tuple[Statistic, ...]
    total: RowTotal
    contribution: ContributionBounds | None

    @property
    def weight(self) -> int:
        return int(self.contribution is not None)

    @property
    def needs(self) -> tuple[RowTotal, ...]:
        return (self.total,)

    @property
    def coordinates(self) -> tuple[Combination, ...]:
        return (((1, self.total),),)

    def integers(self, exact: Exact) -> list[Ints]:
        return [exact.totals[self.total]]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        if self.contribution is None:
            return Fraction(0), Fraction(0)
        return self.contribution.of_counts()

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        noise = meter.pay(noise_for(*self.sensitivity(), share)) if self.weight else NO_NOISE
        return self.measured([noise.add_to(exact.totals[self.total])], noise.draw)

    def measured(self, vectors: list[Ints], draw: Draw) -> Measurement:
        return Measurement("count", self.statistics, draw, as_floats(vectors), {})


@dataclass(frozen=True)
class Moments:
    statistics: tuple[Statistic, ...]
    contribution: ContributionBounds
    input: int
    bounds: Bounds | None
    whole: bool
    """Whether the values and their bounds are integers."""
    gaussian: bool
    complete: bool = False
    """Whether no value can be missing. No sensitivity rests on that."""

    weight = 1

    @cached_property
    def grid(self) -> Grid | None:
        return self.bounds and grid_for(self.bounds, self._kinds, self.whole)

    @cached_property
    def design(self) -> Design:
        design = design_for(self._kinds, self.grid, self.contribution, self.gaussian)
        return design[:-1] if self._public_count else design

    @property
    def needs(self) -> tuple[RowTotal, ...]:
        return tuple(self._totals.values())

    def integers(self, exact: Exact) -> list[Ints]:
        """The design's exact values, each with one entry per group."""
        arrays = [exact.totals[total] for total in self.needs]
        return [combine([form[i] for i in self._totals], arrays) for form in self.design]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        return sensitivity(self.design, self.grid.steps if self.grid else 1, self.contribution)

    @property
    def coordinates(self) -> tuple[Combination, ...]:
        totals = self._totals.items()
        return tuple(tuple((form[i], t) for i, t in totals if form[i]) for form in self.design)

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        """The design's noisy values are followed by the length, where that is public."""
        noise = meter.pay(noise_for(*self.sensitivity(), share))
        noisy = [noise.add_to(values) for values in self.integers(exact)]
        public = [exact.totals[Rows()]] if self._public_length else []
        return self.measured(noisy + public, noise.draw)

    def measured(self, vectors: list[Ints], draw: Draw) -> Measurement:
        terms = {
            "design": self.design,
            "grid": self.grid,
            "bounds": self.bounds,
            "whole": self.whole,
            **({"complete": True} if self._public_count else {}),
        }
        return Measurement("moments", self.statistics, draw, as_floats(vectors), terms)

    @property
    def _kinds(self) -> frozenset[Stat]:
        return frozenset(statistic.kind for statistic in self.statistics)

    @property
    def _public_length(self) -> bool:
        return self.contribution.change is Change.REPLACE_IN_PLACE

    @property
    def _public_count(self) -> bool:
        """Whether the length is the count of values, so that missing ones need no draw."""
        divided = self._kinds - {Stat.SUM}
        averaged = bool(divided) and divided <= {Stat.MEAN, Stat.VAR, Stat.STD}
        return self._public_length and self.complete and averaged

    @cached_property
    def _totals(self) -> dict[int, RowTotal]:
        """Those of n, m, s and q that are used, by position."""
        totals: list[RowTotal] = [Rows(), Present(self.input)]
        if grid := self.grid:
            totals += [GridSum(self.input, grid), GridSquares(self.input, grid)]
        used = [any(column) for column in zip(*self.design, strict=True)]
        used[0] |= self._public_length
        return {i: total for i, total in enumerate(totals) if used[i]}


def lengths(statistics: tuple[Statistic, ...], setting: Setting) -> Count:
    is_public = setting.contribution.change is Change.REPLACE_IN_PLACE
    return Count(statistics, Rows(), None if is_public else setting.contribution)


def distinct(statistics: tuple[Statistic, ...], setting: Setting) -> Count:
    return Count(statistics, Distinct(statistics[0].inputs[0]), setting.contribution)


def moments(statistics: tuple[Statistic, ...], setting: Setting) -> Moments:
    """The first statistic has the bounds, if any has."""
    first = statistics[0]
    column = first.inputs[0], bounds_of(first), setting.is_whole(first)
    return Moments(
        statistics,
        setting.contribution,
        *column,
        setting.gaussian,
        first.inputs[0] in setting.complete,
    )


DEFINITIONS = {
    Stat.LEN: Definition(lengths, inputs=0, clippable=True),
    Stat.N_UNIQUE: Definition(distinct),
    **dict.fromkeys((Stat.COUNT, Stat.NULL_COUNT), Definition(moments, clippable=True)),
    **dict.fromkeys(
        (Stat.SUM, Stat.MEAN, Stat.VAR, Stat.STD),
        Definition(moments, numeric=True, bounded=True, clippable=True),
    ),
}
