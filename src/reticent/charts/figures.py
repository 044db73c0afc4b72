"""Released numbers and models, ready to be shown. Nothing here is private."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import polars as pl


@dataclass(frozen=True)
class Measure:
    """A column of values. Where the frame has `<name>_low` and `<name>_high`, those are its range.

    A quantile has `<name>_rank_error` instead, and a column computed from others has neither.
    """

    name: str
    kind: Literal["count", "sum", "mean", "spread", "quantile", "rate", "ratio", "other"]
    limits: tuple[float, float] | None = None
    """The least and greatest possible values, where known. A rate is from 0 to 1."""
    size: int | None = None
    """For a quantile, a public guess at the number of values in a group, if there is one."""


@dataclass(frozen=True)
class Difference:
    """One measure in a first group, less that in a second."""

    measure: str
    first: str
    second: str
    value: float
    low: float
    high: float
    rows: tuple[int, int] | None = None
    """The rows of the two groups, if both are in one figure."""

    @property
    def is_directed(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Sampled:
    """What a measure shows of a population, where the rows are a sample of it."""

    apart: frozenset[tuple[int, int]]
    """The pairs of rows that can be told apart, the higher first."""
    most_rows: float
    """Of one person, in all the groups."""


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
    agrees: bool = False
    """Whether it was measured with others. Its counts are then signed floats that add up."""
    missing: str = "(missing)"
    """The label of a null key."""
    sample: Mapping[str, Sampled] | None = None
    """Where the rows are a sample, for each measure whose sampling error has a bound."""


@dataclass(frozen=True, eq=False)
class Battery:
    """The figures that one query gives for every combination of its placeholders' values."""

    title: Callable[[Mapping[str, str]], str]
    """From the words for each placeholder."""
    placeholders: Mapping[str, Sequence[str]]
    """The words for each value of each."""
    figures: Sequence[Figure]
    """The last placeholder changes fastest."""
    orders: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """The keys of columns, in the order in which they were declared."""
    is_complete: bool = True
    """Whether every figure has all of its groups and no subtotals. Only then are there shares."""


# What a page says of a synthetic table's model. Its text is already fit to show.


@dataclass(frozen=True)
class ColumnCard:
    name: str
    categories: str
    groups: int
    margin: float
    """What the noise in the count of a category stays within, 95 times in 100."""
    grade: str
    """One of good, rough and useless."""
    reason: str
    """Why it is not good."""
    blanks: float
    """The part of the rows in which it is blank."""


@dataclass(frozen=True)
class Relationship:
    columns: Sequence[str]
    cells: int
    margin: float
    strength: float
    """The part of the rows that would move to another cell if the columns were unrelated."""
    noise: float
    """The part that the noise alone is expected to move."""

    @property
    def verdict(self) -> str:
        if self.strength > 2 * self.noise:
            return "Clear"
        return "Rough" if self.strength > self.noise else "Lost in the noise"


@dataclass(frozen=True)
class ModelCard:
    rows: int
    """About how many were counted."""
    truncation: str
    """Which rows were left out, if any."""
    columns: Sequence[ColumnCard]
    relationships: Sequence[Relationship]
    pairs: Sequence[Sequence[str]]
    """For each two columns: "same", "measured", "linked" through others, or "apart"."""
