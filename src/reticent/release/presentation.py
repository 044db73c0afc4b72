"""Work on noisy values after their release, which costs nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Presentation:
    """How a release's keys and statistics become the columns and rows that were asked for."""

    arrange: Callable[[pl.DataFrame], tuple[pl.DataFrame, pl.Series]]
    """From the released frame to the one shown, and the released row behind each of its rows."""
    sources: Mapping[str, str]
    """For each shown column that is a key or a statistic unchanged, which one."""
