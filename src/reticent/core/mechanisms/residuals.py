"""Tables by listed columns, measured whole or as residuals (Xiao, He, Zhang and Kifer 2023).

A table's residual is what is left of it once the mean is taken out along each axis. Every table
is a sum of the residuals of the subsets of its axes, so tables that share axes share
measurements. Theorem 4 of docs/concepts/proofs.md bounds how far one person moves each.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Ints, combine, magnitude
from reticent.core.mechanisms.measurement import Measurement
from reticent.core.meter import NO_NOISE, Meter, Noise, noise_for
from reticent.core.stability.contributions import Change, ContributionBounds

Axes: TypeAlias = tuple[int, ...]
"""The positions of some of a workload's dimensions, in rising order."""

MOST_CELLS, MOST_RESIDUALS = 10_000_000, 20_000
"""In a workload, counting the table on every subset of each table's axes once."""

# Integers are stretched until Gaussian noise is this many steps wide, and so all but continuous.
_STEPS = 256


@dataclass(frozen=True)
class Tabulation:
    """One table to measure, or its residual, and its claim on the budget."""

    axes: Axes
    residual: bool
    weight: int = 1
    signed: bool = False
    """Whether its last axis, of two categories, is replaced by the second less the first."""


@dataclass(frozen=True)
class Movement:
    """How far one person moves the total, and a table with at least one axis."""

    total: ContributionBounds
    cells: ContributionBounds

    def is_public(self, shape: Sequence[int]) -> bool:
        return not shape and self.total.change is Change.REPLACE_IN_PLACE

    def distances(self, shape: Sequence[int], of: Tabulation) -> tuple[Fraction, Fraction]:
        """In L1 and squared L2, of a table of rows or of `centred` of it."""
        if not shape:
            return (Fraction(0), Fraction(0)) if self.is_public(()) else self.total.of_counts()
        if of.signed:
            one = Fraction(1)
            return self.cells.l1(one, 2 * one), self.cells.l2_squared(one, 4 * one)
        if not of.residual:
            return self.cells.of_counts()
        l1 = Fraction(math.prod(2 * (n - 1) for n in shape))
        squared = Fraction(math.prod(n * (n - 1) for n in shape))
        apart = 2 * squared * (1 + Fraction(1, min(shape) - 1))
        return self.cells.l1(l1, 2 * l1), self.cells.l2_squared(squared, apart)


@dataclass(frozen=True)
class TableMechanism:
    """A row adds `unit` to the table in all, and nothing below 0 to any cell."""

    tabulation: Tabulation
    shape: tuple[int, ...]
    unit: int
    movement: Movement

    def measure(self, exact: Ints | None, share: PrivacyLoss, meter: Meter) -> Measurement:
        """With no `exact` table, this gives only the law of the noise."""
        residual, (stretch, noise) = self.tabulation.residual, self._noise(share)
        vectors = []
        if exact is not None:
            if self.tabulation.signed:
                exact = combine([-1, 1], list(exact.reshape(-1, 2).T))
            integers = combine([stretch], [np.ravel(centred(exact) if residual else exact)])
            paid = noise if self.movement.is_public(self.shape) else meter.pay(noise)
            vectors.append(paid.add_to(integers).astype(np.float64))
        steps = stretch * self.unit * (math.prod(self.shape) if residual else 1)
        terms = {"axes": self.tabulation.axes, "step": 1 / steps}
        kind = "signed" if self.tabulation.signed else "residual" if residual else "table"
        return Measurement(kind, (), noise.draw, vectors, terms)

    def _noise(self, share: PrivacyLoss) -> tuple[int, Noise]:
        if self.movement.is_public(self.shape):
            return 1, NO_NOISE
        l1, squared = self.movement.distances(self.shape, self.tabulation)
        stretch = 1
        if share.measure == "rho" and not share.unlimited:
            stretch += math.isqrt(int(2 * share.amount * _STEPS**2 / (squared * self.unit**2)))
        factor = stretch * self.unit
        return stretch, noise_for(l1 * factor, squared * factor**2, share)


def centred(table: Ints) -> Ints:
    """Replace x by n·x - sum(x) along each axis, of length n. It is exact, and never wraps."""
    growth = math.prod(2 * n for n in table.shape)
    table = table.astype(np.int64 if magnitude(table) * growth < 2**63 else object)
    for axis, n in enumerate(table.shape):
        table = np.asarray(n * table - table.sum(axis, keepdims=True))
    return table


def cover(tables: Iterable[Axes], sizes: Sequence[int], most_cells: int) -> dict[Axes, Axes]:
    """For each table, a wider one that holds it. They are few, and grow only up to `most_cells`."""
    wanted = sorted(set(tables), key=lambda axes: (-len(axes), axes))
    members = np.zeros((len(wanted), len(sizes)))
    for row, axes in enumerate(wanted):
        members[row, list(axes)] = 1
    found: dict[Axes, Axes] = {}
    logs, waiting = np.log(np.array(sizes, dtype=np.float64)), np.arange(len(wanted))
    while waiting.size:
        rows = members[waiting]
        held = rows[0].copy()
        while True:
            # Take the axis that brings the most tables nearest to being held, for its cells.
            lacking, room = rows @ (1 - held), math.log(most_cells) - logs @ held + 1e-9
            votes = np.where(rows @ (logs * (1 - held)) <= room, 8.0**-lacking, 0)
            gains = (votes @ rows) * (1 - held) / logs
            if not gains.any():
                break
            held[gains.argmax()] = 1
        axes = tuple(np.flatnonzero(held).tolist())
        found |= {wanted[row]: axes for row in waiting[lacking == 0]}
        waiting = waiting[lacking > 0]
    return found
