"""Released numbers, ready to be shown. Nothing here is private."""

from dataclasses import dataclass
from typing import Literal

import polars as pl


@dataclass(frozen=True)
class Measure:
    """A column of values. Where the frame has `<name>_low` and `<name>_high`, those are its range.

    A quantile has `<name>_rank_error` instead, and a column computed from others has neither.
    """

    name: str
    kind: Literal["count", "sum", "mean", "spread", "quantile", "rate", "other"]
    limits: tuple[float, float] | None = None
    """The least and greatest possible values, where known. A rate is from 0 to 1."""


@dataclass(frozen=True)
class Difference:
    """One measure in a first group, less that in a second."""

    measure: str
    first: str
    second: str
    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Figure:
    title: str
    frame: pl.DataFrame
    """One row a group, in the order to show. It may have a boolean `biased_upward`."""
    keys: tuple[str, ...]
    measures: tuple[Measure, ...]
    confidence: float = 0.95
    note: str = ""
    depth: str | None = None
    """In a roll-up, the column that says how many of the keys a row has: 0 for the total."""
    differences: tuple[Difference, ...] = ()
    remarks: tuple[str, ...] = ()
    """Sentences on what shaped the numbers besides noise."""
