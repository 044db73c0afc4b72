"""What one released value may be shown as, judged from noisy values alone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

from reticent.charts.figures import Measure
from reticent.charts.rounding import decimal, outward, significant, written, written_range
from reticent.charts.text import label


@dataclass(frozen=True)
class Cell:
    state: Literal["range", "point", "noisy", "words"]
    text: str
    span: tuple[float, float] | None = None
    """The range as it is written, so that bars, text and sentences agree."""
    estimate: float | None = None


def cell(measure: Measure, row: Mapping[str, Any]) -> Cell:
    value = row[measure.name]
    if value is None:
        return Cell("words", "No value")
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return Cell("words", label(value))
    if isinstance(value, Decimal):
        value = float(value)
    if f"{measure.name}_low" in row and f"{measure.name}_high" in row:
        return _ranged(measure, value, row[f"{measure.name}_low"], row[f"{measure.name}_high"])
    if not math.isfinite(value):
        return Cell("words", "No value")
    return _point(measure, value, row.get(f"{measure.name}_rank_error"))


def too_noisy(measure: Measure, value: float, low: float, high: float) -> bool:
    """Whether a range covers over half of the limits or, without those, outsizes the estimate."""
    if not all(map(math.isfinite, (value, low, high))):
        return True
    if limits := judging_limits(measure):
        return high - low > (limits[1] - limits[0]) / 2
    return high - low > (max(value, 0) if measure.kind == "count" else abs(value))


def judging_limits(measure: Measure) -> tuple[float, float] | None:
    """The limits to hold a range's width against. A total is held against its own size."""
    limits = possible(measure)
    if measure.kind in ("count", "sum") or not math.isfinite(limits[1] - limits[0]):
        return None
    return limits


def possible(measure: Measure) -> tuple[float, float]:
    """The least and greatest values that the measure can take."""
    if measure.limits:
        return measure.limits
    if measure.kind == "rate":
        return 0, 1
    return 0 if measure.kind in ("count", "spread") else -math.inf, math.inf


def shown(measure: Measure, value: float) -> Decimal:
    """A value in the reader's unit: a rate is a percentage."""
    return decimal(value).scaleb(2) if measure.kind == "rate" else decimal(value)


def unit(measure: Measure) -> str:
    return "%" if measure.kind == "rate" else ""


def _ranged(measure: Measure, value: float, low: float | None, high: float | None) -> Cell:
    if low is None or high is None or too_noisy(measure, value, low, high):
        return Cell("noisy", "Too noisy to use")
    least, greatest = (shown(measure, limit) for limit in possible(measure))
    ends = outward(shown(measure, low), shown(measure, high), whole=measure.kind == "count")
    start, end, estimate = (
        least if number < least else greatest if number > greatest else number
        for number in (*ends, shown(measure, value))
    )
    text = written_range(start, end, unit(measure))
    return Cell("range", text, (float(start), float(end)), float(estimate))


def _point(measure: Measure, value: float, rank_error: float | None) -> Cell:
    # Four digits before the point are kept, as they may well be a year.
    number = significant(shown(measure, value), 3, keep_whole=abs(value) < 10_000)
    text = f"about {written(number)}{unit(measure)}"
    if rank_error is not None:
        if not math.isfinite(rank_error):
            return Cell("noisy", "Too noisy to use")
        ranks = outward(Decimal(0), decimal(rank_error), whole=True)[1]
        text += f", within {written(ranks)} {'rank' if ranks == 1 else 'ranks'}"
    return Cell("point", text, estimate=float(number))
