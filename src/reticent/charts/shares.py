"""One group's noisy counts of each answer as percentages, with their margin of error."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from reticent.charts.rounding import apportion

WIDEST_MARGIN = 15
"""In percentage points. Past this, a bar would show more noise than answers."""


@dataclass(frozen=True)
class Shares:
    percents: list[int]
    """They add up to 100."""
    margin: int
    """In percentage points, for the answer that has the widest."""
    total: float
    lifted: bool
    """Whether noise took a count below 0."""


def shares(
    rows: Sequence[Mapping[str, Any]], column: str, agrees: bool, sampling: float = 0
) -> Shares | None:
    """None where they are too noisy to use.

    A share p of a total N errs by about (e - p·E) / N, for noise e in its own count and E in
    the total. Independent noise combines like the sides of a right angle. In tables that agree
    a group's noise tends to cancel, which leaves E nearer 0, so the margin is at least e's own.
    In a sample, its square gains p(1 - p) / N times `sampling`.
    """
    ends = [(row[column], row[f"{column}_low"], row[f"{column}_high"]) for row in rows]
    if not all(number is not None and math.isfinite(number) for each in ends for number in each):
        return None
    # A count may have been raised to 0, but its range is still centred on the signed value.
    counts = [value if agrees or value else min((low + high) / 2, 0) for value, low, high in ends]
    radii = [max(high - n, n - low) for n, (_, low, high) in zip(counts, ends, strict=True)]
    total, squares = math.fsum(counts), math.fsum(radius**2 for radius in radii)
    if total <= 0:
        return None
    parts = _nonnegative([count / total for count in counts])
    error = max(
        max(radius, math.sqrt((1 - 2 * part) * radius**2 + part**2 * squares))
        for part, radius in zip(parts, radii, strict=True)
    )
    # With no answer of some kind in the sample, a few may yet be in the population.
    doubt = max(part * (1 - part) for part in parts) * total + sampling / 4
    error = math.sqrt(error**2 + sampling * doubt)
    # Making room for a count that was below 0 lowers the others, and the margin allows for that.
    lowered = max(counts) / total - max(parts)
    margin = math.ceil(round(100 * (error / total + lowered), 6))
    if margin > WIDEST_MARGIN:
        return None
    percents = apportion([100 * part for part in parts], 100)
    return Shares(percents, margin, total, lifted=min(counts) < 0)


def _nonnegative(parts: Sequence[float]) -> list[float]:
    """The nearest shares that add up to 1 with none below 0: the others give up equal amounts."""
    sums = accumulate(sorted(parts, reverse=True))
    cut = max((running - 1) / count for count, running in enumerate(sums, 1))
    return [max(part - cut, 0) for part in parts]
