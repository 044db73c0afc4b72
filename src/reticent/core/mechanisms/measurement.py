"""What a mechanism is, what it gives, and how a kind of statistic says which one measures it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import polars as pl
from numpy.typing import NDArray

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Floats
from reticent.core.meter import Draw, Meter
from reticent.core.plan.statistics import Bounds, Statistic
from reticent.core.plan.types import DataType, Kind
from reticent.core.stability.contributions import ContributionBounds
from reticent.core.totals import Exact, Need


@dataclass(frozen=True)
class Measurement:
    """Noisy vectors with an entry for each group, their query, and their noise.

    It holds nothing exact that is not public. Estimates are drawn from it outside the core.
    """

    mechanism: str
    statistics: tuple[Statistic, ...]
    draw: Draw
    vectors: list[NDArray[Any]]
    terms: dict[str, Any]
    """The public facts that say what the vectors are, such as bounds and a design."""


class Mechanism(Protocol):
    """One use of noise, which answers one or more statistics."""

    @property
    def statistics(self) -> tuple[Statistic, ...]: ...

    @property
    def weight(self) -> int:
        """Its claim on the query's budget. At 0 it needs no noise."""

    @property
    def needs(self) -> tuple[Need, ...]:
        """The exact integers that it reads."""

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        """Add noise that costs at most `share`."""


@dataclass(frozen=True)
class NoisyTable:
    """All that leaves the core for one query."""

    keys: pl.DataFrame
    names: list[str]
    """Of its statistics, in the order in which they were asked for."""
    measurements: list[Measurement]
    sizes: Measurement | None
    """Present where the keys were chosen privately."""
    chosen: "Chosen"
    held: Sequence[Measurement] = ()
    """Those that are stored by name in the ledger, whichever release drew them."""


Chosen: TypeAlias = dict[str, dict[str, Bounds | float]]
"""For each statistic with open bounds or an open norm, what they were set to."""


class Advisor(Protocol):
    """Post-processing that a release consults. Bad advice costs accuracy, and never privacy."""

    def prefers(self, gaussian: NoisyTable, laplace: NoisyTable) -> bool:
        """Whether the first rehearsal promises less error."""

    def bounds(
        self, noisy: Floats, draw: Draw, edges: Floats, error: float
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds for each row of noisy counts, in bins on both sides of 0."""

    def norm(self, noisy: Floats, draw: Draw, edges: Floats, error: float) -> float:
        """The norm to clip people to, from noisy counts of their norms."""


@dataclass(frozen=True)
class Setting:
    """The public facts that a query's mechanisms are made from."""

    types: Sequence[DataType]
    contribution: ContributionBounds
    gaussian: bool
    advisor: Advisor
    groups: int | None = None
    """The number of groups in the output, where that is public."""
    complete: Collection[int] = ()
    """The inputs that cannot be missing."""

    def is_whole(self, statistic: Statistic) -> bool:
        """Whether its values, and its bounds or candidates, are integers."""
        constants = statistic.bounds or statistic.candidates or ()
        is_integer = self.types[statistic.inputs[0]].kind is Kind.INT
        return is_integer and all(x.is_integer() for x in constants)


@dataclass(frozen=True)
class Definition:
    """An entry of the registry: all that the core knows of a kind of statistic."""

    mechanism: Callable[[tuple[Statistic, ...], Setting], Mechanism]
    """Statistics that have this in common, with their inputs and bounds, share one."""
    inputs: int = 1
    numeric: bool = False
    bounded: bool = False
    """Whether each input needs bounds."""
    additive: bool = True
    """Whether all its noise is added to integers, and none goes into a selection."""
    clippable: bool = False
    """Whether a person can be scaled down in it, in place of dropping their rows."""


def bounds_of(statistic: Statistic) -> Bounds | None:
    """Until open bounds are chosen they are 0 and 1, so that a forecast is for each unit."""
    return (0.0, 1.0) if statistic.auto_bounds else statistic.bounds
