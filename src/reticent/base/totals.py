"""The exact integers that mechanisms ask for and engines return, one per group.

`input` is a position among the query's inputs. Null and NaN are missing, and every total
but `Rows` skips them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.base.exact import Ints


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


Total: TypeAlias = Rows | Present | Distinct | GridSum | GridSquares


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

    def keep(self, kept: NDArray[np.bool_]) -> "BinCounts":
        rows = kept[self.group]
        position = np.cumsum(kept, dtype=np.int64) - 1
        return BinCounts(position[self.group[rows]], self.bin[rows], self.count[rows])


@dataclass(frozen=True, repr=False)
class Exact:
    """Totals before noise. They never leave the release path."""

    groups: int
    totals: Mapping[Total, Ints]
    histograms: Mapping[Histogram, BinCounts]

    def keep(self, kept: NDArray[np.bool_]) -> "Exact":
        return Exact(
            int(kept.sum()),
            {total: values[kept] for total, values in self.totals.items()},
            {histogram: counts.keep(kept) for histogram, counts in self.histograms.items()},
        )


Need: TypeAlias = Total | Histogram
