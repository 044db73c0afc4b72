"""Bins for a column that has only bounds: how many, where, and how each is filled.

It reads noisy counts alone. The column is first counted in a few scouting bins, and its real bins
are then placed so that each holds about as many rows.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from reticent.core.contingency import Measured
from reticent.core.exact import Floats
from reticent.core.plan.types import INT, Kind
from reticent.models.axes import GRID_BINS, Axis, grid
from reticent.models.survey import non_negative

_FEWEST, _MOST, _MOST_SCOUTS = 4, 256, 48
_ZOOMS, _BINS_IN_A_ZOOM = (20, 400, 8000), 32
"""Amounts crowd near 0, so the parts of the range that are this small have finer grids."""
_EVEN = 0.12
"""The part of the bins that is spread over the range, wherever the rows seem to be."""
_STEEPEST = 8.0


def affordable(rows: float, std: float) -> int:
    """How many bins so many rows can fill, with this noise in the count of each.

    Wider bins blur the values, and narrower ones add up more noise. The power 2/3 balances a
    blur of 1/bins against a cumulative noise of std·√bins/rows.
    """
    bins = 0.8 * (max(rows, 0) / std) ** (2 / 3) if std else _MOST
    return round(min(max(bins, _FEWEST), _MOST))


@dataclass(frozen=True)
class Binning:
    """The cuts that a column may have. They are round numbers, and follow from its bounds."""

    axis: Axis

    def needs_scouting(self, bins: int) -> bool:
        return len(self._cuts) > len(self._grid) or not self._affords_grid(bins)

    def count(self, bins: int) -> int:
        """About how many bins the column gets, where it can afford `bins`."""
        return len(self._grid) + 1 if self._affords_grid(bins) else bins + self._has_zero_bin

    @property
    def grid_size(self) -> int:
        """The cells of the grid, with null. Finer bins earn no larger share of the budget, so the
        noise in a table of many rows is known beforehand."""
        return len(self._grid) + 2

    def unscouted(self) -> Axis:
        return replace(self.axis, cuts=self._grid)

    def scouting(self, bins: int) -> Axis:
        bins = min(bins, _MOST_SCOUTS)
        return replace(self.axis, cuts=self._at_equal_steps(self._guess(bins), bins))

    def placed(self, scouted: Axis, counts: Measured, bins: int) -> Axis:
        """Bins of about equal rows, from the counts in the bins of `scouted`, which omit null."""
        places = np.searchsorted(self._places, self._place(scouted.cuts or ()))
        guess, rows = self._guess(len(places) + 1), max(counts.values.sum(), 1.0)
        sizes = non_negative(counts.values, rows)
        below = np.interp(guess, [0, *guess[places], 1], [0, *sizes.cumsum() / rows])
        if self._has_zero_bin:
            below[0] = sizes[0] / rows
        doubt = min(counts.std / rows, 0.5)
        steps = (1 - _EVEN) * ((1 - doubt) * below + doubt * guess) + _EVEN * self._places
        cuts = {*self._at_equal_steps(steps, bins), *self._grid * self._affords_grid(bins)}
        return replace(self.axis, cuts=tuple(sorted(cuts)))

    def tilted(self, axis: Axis, counts: Measured) -> Axis:
        """Lean the values of each wide bin towards its denser neighbour.

        The density at a cut lies between those of its two bins, and nearer the narrower one's.
        """
        edges = np.array([0, *self._place(axis.cuts or ()), 1])
        wide = np.flatnonzero(np.diff(edges) > 0)
        if len(wide) < 2:
            return axis
        sizes = np.maximum(counts.values[wide], 0) + counts.std / 2 + 0.5
        widths = np.diff(edges)[wide]
        logs = np.log(sizes) - np.log(widths)
        at_cuts = logs[:-1] + np.diff(logs) * widths[:-1] / (widths[:-1] + widths[1:])
        tilts = np.zeros(len(edges) - 1)
        tilts[wide] = [logs[0] - at_cuts[0], *-np.diff(at_cuts) / 2, at_cuts[-1] - logs[-1]]
        # Real values gather on the round number in the middle of a narrow bin.
        tilts[np.diff(np.searchsorted(self._places, edges)) < 3] = 0
        return replace(axis, tilts=tuple(tilts.clip(-_STEEPEST, _STEEPEST).tolist()))

    def _affords_grid(self, bins: int) -> bool:
        """Only the whole grid shows heaps, such as 40 hours, so it is worth some more noise."""
        return len(self._grid) <= bins * max(1.5, 0.56 * math.sqrt(bins))

    @property
    def _span(self) -> tuple[Any, Any]:
        assert self.axis.span is not None
        return self.axis.span

    @property
    def _has_zero_bin(self) -> bool:
        return bool(self._span[0] == 0)

    @cached_property
    def _grid(self) -> tuple[Any, ...]:
        return self._grid_over(*self._span, GRID_BINS)

    @cached_property
    def _cuts(self) -> tuple[Any, ...]:
        (low, high), cuts = self._span, set(self._grid)
        for zoom in () if self.axis.is_calendar else _ZOOMS:
            reach = (Fraction(high) - Fraction(low)) / zoom
            if (start := max(low, -reach)) < (end := min(high, reach)):
                cuts.update(self._grid_over(start, end, _BINS_IN_A_ZOOM)[1:])
        return tuple(sorted(cut for cut in cuts if low <= cut < high))

    def _grid_over(self, low: Any, high: Any, bins: int) -> tuple[Any, ...]:
        """Times are cut at whole units, such as minutes."""
        if self.axis.dtype.kind is Kind.FLOAT:
            return grid((low, high), self.axis.dtype, bins)
        unit = self.axis.units[0]
        span = low // unit, -(-high // unit)
        return tuple(cut * unit for cut in grid(span, INT, bins))

    def _place(self, values: tuple[Any, ...]) -> Floats:
        """From 0 at the lower bound to 1 at the upper."""
        low, high = map(Fraction, self._span)
        return np.array([float((Fraction(value) - low) / (high - low)) for value in values])

    @cached_property
    def _places(self) -> Floats:
        return self._place(self._cuts)

    def _guess(self, bins: int) -> Floats:
        """The part of the rows below each cut, before any count: mostly on a logarithmic scale."""
        (zero,) = self._place((0,))
        if self.axis.is_calendar or abs(zero) > 10:
            return self._places
        logs = np.arcsinh((np.array([0, 1, *self._places]) - zero) * 40 * bins**2)
        guess: Floats = 0.7 * (logs[2:] - logs[0]) / (logs[1] - logs[0]) + 0.3 * self._places
        return guess

    def _at_equal_steps(self, rising: Floats, bins: int) -> tuple[Any, ...]:
        """The cuts at which `rising` is nearest 1/bins, 2/bins and so on."""
        nearest = np.abs(rising[:, None] - np.arange(1, bins) / bins).argmin(axis=0).tolist()
        return tuple(self._cuts[i] for i in sorted({*nearest, *[0] * self._has_zero_bin}))
