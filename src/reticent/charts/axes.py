"""The scale that a measure's ranges are drawn against."""

from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

from reticent.charts.cells import Cell, possible, shown, unit
from reticent.charts.figures import Measure
from reticent.charts.rounding import decimal, significant, written

_ABBREVIATIONS = ((12, "T"), (9, "B"), (6, "M"), (3, "k"))


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.low) / (self.high - self.low)


def axis(measure: Measure, cells: Sequence[Cell]) -> Axis | None:
    """An axis with room around every mark, within the limits. Those of totals include zero."""
    values = [cell.estimate for cell in cells if cell.estimate is not None]
    spans = [cell.span for cell in cells if cell.span]
    values += [end for span in spans for end in span]
    if not values:
        return None
    low, high = min(values), max(values)
    room = max((end - start for start, end in spans), default=0) / 4
    if high - low <= 1e-9 * abs(high):
        room = abs(high) / 10 or 1
    least, greatest = (float(shown(measure, limit)) for limit in possible(measure))
    least, greatest = min(least, low), max(greatest, high)
    low, high = max(low - room, least), min(high + room, greatest)
    if measure.kind in ("count", "sum"):
        low, high = min(low, 0), max(high, 0)
    # Ticks that are close together for their size have long labels, so there are fewer.
    steps = 5 if high - low > max(abs(low), abs(high)) / 1000 else 2
    locator = MaxNLocator(steps, steps=[1, 2, 5, 10], integer=measure.kind == "count")
    ticks = [float(tick) for tick in locator.tick_values(low, high)]
    low, high = max(ticks[0], min(least, low)), min(ticks[-1], max(greatest, high))
    if low >= high:
        low, high = low - 1, high + 1
    place = decimal(ticks[1] - ticks[0]).adjusted()
    ticks = [round(tick, 1 - place) for tick in ticks]
    labelled = ((tick, _brief(tick, place) + unit(measure)) for tick in ticks)
    return Axis(low, high, tuple(tick for tick in labelled if low <= tick[0] <= high))


def _brief(tick: float, place: int) -> str:
    """A tick's label, abbreviated where ticks are thousands or more apart."""
    value = significant(decimal(tick), 14)
    for power, letter in _ABBREVIATIONS:
        if place >= max(power - 1, 3) and power <= value.adjusted() < 15:
            return written(value.scaleb(-power).normalize()) + letter
    return written(value)
