"""The covariance of two columns, over the rows that have both."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Ints, as_floats, combine
from reticent.core.mechanisms.measurement import Definition, Measurement, Setting
from reticent.core.mechanisms.moments import grid_for
from reticent.core.meter import Meter, noise_for
from reticent.core.plan.statistics import Bounds, Stat, Statistic
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import Exact, Grid, GridProduct

# The product of two values on such grids is below 2^48, so its noise fits 64 bits too.
_MOST_STEPS = 2**24


@dataclass(frozen=True)
class Covariance:
    """Each row shares one weight among the four corners of its bounds, by how near it is.

    On grids of R and S steps, a row at (t, u) adds (R - t)(S - u), t(S - u), (R - t)u and tu.
    None is negative and they add up to RS, so a row's L1 and L2 norms are at most RS. Two rows
    have no negative inner product, so they are at most 2RS apart in L1, and sqrt(2)·RS in L2.
    """

    statistics: tuple[Statistic, ...]
    contribution: ContributionBounds
    inputs: tuple[int, ...]
    bounds: tuple[Bounds, ...]

    weight = 1

    @cached_property
    def grids(self) -> list[Grid]:
        return [grid_for(pair, {Stat.COV}, False, _MOST_STEPS) for pair in self.bounds]

    @property
    def needs(self) -> tuple[GridProduct, ...]:
        """The sums of 1, t, u and tu."""
        (x, y), (across, up) = self.inputs, self.grids
        return tuple(GridProduct(((x, t), (y, u))) for u in (None, up) for t in (None, across))

    def integers(self, exact: Exact) -> list[Ints]:
        r, s = (grid.steps for grid in self.grids)
        sums = [exact.totals[need] for need in self.needs]
        corners = (r * s, -s, -r, 1), (0, s, 0, -1), (0, 0, r, -1), (0, 0, 0, 1)
        return [combine(weights, sums) for weights in corners]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        row, moved = Fraction(math.prod(grid.steps for grid in self.grids)), self.contribution
        return moved.l1(row, 2 * row), moved.l2_squared(row**2, 2 * row**2)

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        noise = meter.pay(noise_for(*self.sensitivity(), share))
        vectors = as_floats(map(noise.add_to, self.integers(exact)))
        step = 1 / math.prod(grid.steps for grid in self.grids)
        widths = tuple(grid.steps / grid.scale for grid in self.grids)
        terms = {"step": step, "widths": widths}
        return Measurement("corners", self.statistics, noise.draw, vectors, terms)


def _covariance(statistics: tuple[Statistic, ...], setting: Setting) -> Covariance:
    first = statistics[0]
    assert first.bounds is not None
    bounds = first.bounds, *first.other_bounds
    return Covariance(statistics, setting.contribution, first.inputs, bounds)


DEFINITIONS = {Stat.COV: Definition(_covariance, inputs=2, numeric=True, bounded=True)}
