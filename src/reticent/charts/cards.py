"""What a page says of a synthetic table's model. Its text is already fit to show."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ColumnCard:
    name: str
    categories: str
    groups: int
    margin: float
    """What the noise in the count of a category stays within, 95 times in 100."""
    has_nulls: bool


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
