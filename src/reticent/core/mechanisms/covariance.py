"""Covariances, correlations, ratios and weighted means, over the rows that have both values."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from itertools import product

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Ints, as_floats, combine
from reticent.core.mechanisms.measurement import Definition, Measurement, Setting
from reticent.core.mechanisms.moments import grid_for
from reticent.core.meter import Draw, Meter, noise_for
from reticent.core.plan.statistics import Bounds, Stat, Statistic
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import Combination, Exact, Grid, GridProduct

# By degree. Products stay below 2^63, and at degree 1 below 2^48, so that noise fits 64 bits too.
_MOST_STEPS = {1: 2**24, 2: 2**15}


@dataclass(frozen=True)
class Corners:
    """Each row shares one weight among the corners of its bounds, by how near it is.

    On grids of R and S steps, a row at (t, u) adds (R - t)(S - u), t(S - u), (R - t)u and tu. At
    degree 2 it adds the nine products of (R - t)², 2t(R - t) or t² with the same three in u. None
    is negative, and by the binomial theorem they add up to W = (RS)^degree. So a row's L1 and L2
    norms are at most W. Two rows have no negative inner product, so they are at most 2W apart in
    L1, and sqrt(2)·W in L2.

    Where t is a value and u its weight, the last two corners are the weight's rest and its part.
    A row that lacks either value adds nothing, which is within W of any other row.
    """

    statistics: tuple[Statistic, ...]
    contribution: ContributionBounds
    inputs: tuple[int, ...]
    bounds: tuple[Bounds, ...]
    degree: int = 1

    weight = 1

    @cached_property
    def grids(self) -> list[Grid]:
        most = _MOST_STEPS[self.degree]
        return [grid_for(pair, {Stat.COV}, False, most) for pair in self.bounds]

    @property
    def needs(self) -> tuple[GridProduct, ...]:
        """The sums of t^i·u^j, with i changing fastest."""
        across, up = (
            [((place, grid),) * power or ((place, None),) for power in range(self.degree + 1)]
            for place, grid in zip(self.inputs, self.grids, strict=True)
        )
        return tuple(GridProduct(t + u) for u, t in product(up, across))

    @property
    def coordinates(self) -> tuple[Combination, ...]:
        across, up = (_bernstein(grid.steps, self.degree) for grid in self.grids)
        forms = ([a * b for b, a in product(u, t)] for u, t in product(up, across))
        return tuple(tuple(x for x in zip(form, self.needs, strict=True) if x[0]) for form in forms)

    def integers(self, exact: Exact) -> list[Ints]:
        return [
            combine([weight for weight, _ in parts], [exact.totals[need] for _, need in parts])
            for parts in self.coordinates
        ]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        row, moved = Fraction(self._row), self.contribution
        return moved.l1(row, 2 * row), moved.l2_squared(row**2, 2 * row**2)

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        noise = meter.pay(noise_for(*self.sensitivity(), share))
        return self.measured([noise.add_to(x) for x in self.integers(exact)], noise.draw)

    def measured(self, vectors: list[Ints], draw: Draw) -> Measurement:
        terms = {
            "step": 1 / self._row,
            "widths": tuple(grid.steps / grid.scale for grid in self.grids),
            "lows": tuple(grid.origin / grid.scale for grid in self.grids),
        }
        return Measurement("corners", self.statistics, draw, as_floats(vectors), terms)

    @property
    def _row(self) -> int:
        return math.prod(grid.steps**self.degree for grid in self.grids)


def _bernstein(steps: int, degree: int) -> list[list[int]]:
    """For each k, the coefficients in t of C(degree, k)·t^k·(steps - t)^(degree - k)."""
    powers = range(degree + 1)
    return [
        [
            (-1) ** (i + k) * math.comb(degree, i) * math.comb(i, k) * steps ** (degree - i)
            for i in powers
        ]
        for k in powers
    ]


def _corners(statistics: tuple[Statistic, ...], setting: Setting, degree: int = 1) -> Corners:
    first = statistics[0]
    assert first.bounds is not None
    bounds = first.bounds, *first.other_bounds
    return Corners(statistics, setting.contribution, first.inputs, bounds, degree)


_OF_TWO = partial(Definition, inputs=2, numeric=True, bounded=True)
DEFINITIONS = {
    Stat.COV: _OF_TWO(_corners),
    **dict.fromkeys((Stat.RATIO, Stat.WEIGHTED_MEAN), _OF_TWO(_corners, clippable=True)),
    Stat.CORR: _OF_TWO(partial(_corners, degree=2)),
}
