"""The exact integers that mechanisms ask for and engines return, one per group.

`input` is a position among the query's inputs. Null and NaN are missing, and every total
but `Rows` skips them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Ints


@dataclass(frozen=True)
class Grid:
    """Snaps x to the integer t = floor(clip(x * scale - origin, 0, steps) + 1/2).

    The clip follows all float arithmetic, so t is in 0..steps whatever x is.
    """

    scale: float
    origin: int
    steps: int


@dataclass(frozen=True)
class Rows:
    pass


@dataclass(frozen=True)
class Present:
    input: int


@dataclass(frozen=True)
class Distinct:
    input: int


@dataclass(frozen=True)
class GridSum:
    """The sum of t."""

    input: int
    grid: Grid


@dataclass(frozen=True)
class GridSquares:
    """The sum of t² / steps, each term rounded half up."""

    input: int
    grid: Grid


@dataclass(frozen=True)
class Histogram:
    """Counts by bin: t on a grid, or else the number of edges that are at most x."""

    input: int
    bins: Grid | tuple[float, ...]
    weights: GridSum | None = None
    """With these, a row counts t times."""
    pooled: bool = False
    """Whether only the sum over all groups is wanted, so that it may be given as the first's."""


@dataclass(frozen=True)
class Marginal:
    """Over all groups, a total of the rows with each combination of some inputs, and none missing.

    Each input is an integer from 0 to below its place in `shape`.
    """

    inputs: tuple[int, ...]
    shape: tuple[int, ...]
    total: Rows | Present | GridSum = Rows()


@dataclass(frozen=True)
class GridProduct:
    """Over rows with all these inputs, the sum of the product of t for those with a grid."""

    factors: tuple[tuple[int, Grid | None], ...]


RowTotal: TypeAlias = Rows | Present | Distinct | GridSum | GridSquares | GridProduct


@dataclass(frozen=True)
class ValueSum:
    """One person's sum of clamped values: a float that depends on their rows alone."""

    input: int
    bounds: tuple[float, float] | None


Combination: TypeAlias = tuple[tuple[int, RowTotal], ...]


@dataclass(frozen=True)
class PersonVector:
    """For one person: `unit` times each coordinate, in each of their groups."""

    coordinates: tuple[Combination | ValueSum, ...]
    unit: float
    euclidean: bool
    """Whether its norm is L2 rather than L1."""


CELL_BITS = 47
"""Squares of this size, over 2^32 groups, fit 128 bits."""
ROUND_UP = 1 + 2.0**-48
"""This outweighs the rounding of a conversion to float and a square root."""


@dataclass(frozen=True)
class Clipped:
    """The sum over people of one coordinate, after each one's vector is cut down to size.

    The vector times `scale`, halved until it fits `CELL_BITS` bits, is rounded to integers. If its
    norm, rounded up, is above `limit`, each is multiplied by limit/norm and rounded toward 0.
    """

    vector: PersonVector
    scale: float
    limit: int
    coordinate: int


@dataclass(frozen=True)
class Norms:
    """How many people's norms are above exactly i of the edges, for each i. It has one group."""

    vector: PersonVector
    edges: tuple[float, ...]


Total: TypeAlias = RowTotal | Clipped


@dataclass(frozen=True)
class BinCounts:
    """The non-empty bins of a histogram, in order of group."""

    group: NDArray[np.int64]
    bin: NDArray[np.int64]
    count: NDArray[np.int64]

    def dense(self, start: int, stop: int, bins: int) -> NDArray[np.int64]:
        """The counts of groups start..stop, one row each."""
        part = slice(*np.searchsorted(self.group, [start, stop]))
        table = np.zeros((stop - start, bins), dtype=np.int64)
        table[self.group[part] - start, self.bin[part]] = self.count[part]
        return table

    def pooled(self, bins: int) -> NDArray[np.int64]:
        """The counts of all groups together, as one row."""
        table = np.zeros((1, bins), dtype=np.int64)
        np.add.at(table[0], self.bin, self.count)
        return table


@dataclass(frozen=True, repr=False)
class Exact:
    """Totals before noise. They never leave the release path."""

    groups: int
    totals: Mapping[Total, Ints]
    histograms: Mapping[Histogram | Norms, BinCounts]
    marginals: Mapping[Marginal, Ints] = field(default_factory=dict)


Need: TypeAlias = Total | Histogram | Norms | Marginal
