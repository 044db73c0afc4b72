"""What each released value may be shown as, the scale that it is drawn against, and its row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import groupby
from typing import Any, Literal

from reticent.charts.figures import Figure, Measure
from reticent.charts.rounding import whole_counts
from reticent.charts.text import decimal, label, outward, significant, written, written_range

_ABBREVIATIONS = ((12, "T"), (9, "B"), (6, "M"), (3, "k"))
_ROUGH_RANKS, _USELESS_RANKS = 0.1, 0.5
"""A quantile's error, as a part of its group, above which it is shown roughly, or not at all."""
_POINTS_OF_A_SHARE = 0.1


@dataclass(frozen=True)
class Cell:
    state: Literal["range", "point", "noisy", "words"]
    text: str
    span: tuple[float, float] | None = None
    """The range as it is written, so that bars, text and sentences agree."""
    estimate: float | None = None
    whole: int | None = None
    """In a table that agrees with others, a count that is rounded to add up with the rest."""

    @property
    def number(self) -> str:
        return "" if self.whole is None else written(Decimal(self.whole))


def cells_of(figure: Figure, measure: Measure, included: Sequence["Row"]) -> list[Cell]:
    """A measure's cells in the first rows of a figure."""
    cells = [cell(measure, row.values) for row in included]
    adds_up = figure.agrees and measure.kind == "count"
    if not adds_up or (wholes := whole_counts(figure, measure.name)) is None:
        return cells
    return [replace(each, whole=whole) for each, whole in zip(cells, wholes, strict=False)]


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


def _too_noisy(measure: Measure, value: float, low: float, high: float) -> bool:
    """Whether a range covers over half of the limits, or outsizes the estimate."""
    if not all(map(math.isfinite, (value, low, high))):
        return True
    if limits := judging_limits(measure):
        return high - low > (limits[1] - limits[0]) / 2 or _outsizes_mean(measure, value, low, high)
    return high - low > (max(value, 0) if measure.kind == "count" else abs(value))


def _outsizes_mean(measure: Measure, value: float, low: float, high: float) -> bool:
    """Wide limits do not make 34,000 ± 36,000 of any use.

    A mean may rightly be near 0 if its limits lie well on both sides of that, or if it is a share.
    """
    least, greatest = possible(measure)
    is_share = (least, greatest) in ((0, 1), (0, 100))
    allowed = greatest * _POINTS_OF_A_SHARE if is_share else min(-least, greatest)
    return measure.kind == "mean" and high - low > max(abs(value), allowed)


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
    if low is None or high is None or _too_noisy(measure, value, low, high):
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
        part = rank_error / measure.size if measure.size else 0
        if not math.isfinite(rank_error) or part > _USELESS_RANKS:
            return Cell("noisy", "Too noisy to use")
        if part > _ROUGH_RANKS:
            number = significant(number, 2, keep_whole=1000 <= abs(value) < 2200)
            text = f"roughly {written(number)}, within {math.ceil(100 * part)} percentile points"
            return Cell("point", text, estimate=float(number))
        ranks = outward(Decimal(0), decimal(rank_error), whole=True)[1]
        text += f", within {written(ranks)} {'rank' if ranks == 1 else 'ranks'}"
    return Cell("point", text, estimate=float(number))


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
    ticks = _ticks(low, high, steps, whole=measure.kind == "count")
    low, high = max(ticks[0], min(least, low)), min(ticks[-1], max(greatest, high))
    if low >= high:
        low, high = low - 1, high + 1
    place = decimal(ticks[1] - ticks[0]).adjusted()
    ticks = [round(tick, 1 - place) for tick in ticks]
    labelled = ((tick, _brief(tick, place) + unit(measure)) for tick in ticks)
    return Axis(low, high, tuple(tick for tick in labelled if low <= tick[0] <= high))


def _ticks(low: float, high: float, steps: int, whole: bool) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten, which cover from low to high in few steps."""
    start, end = decimal(low), decimal(high)
    least = max((end - start) / steps, Decimal(whole)) or Decimal(1)
    sizes = (Decimal(factor).scaleb(least.adjusted()) for factor in (1, 2, 5, 10))
    step = next(size for size in sizes if size >= least)
    first, last = math.floor(start / step), math.ceil(end / step)
    return [float(index * step) for index in range(first, max(last, first + 1) + 1)]


def _brief(tick: float, place: int) -> str:
    """A tick's label, abbreviated where ticks are thousands or more apart."""
    value = significant(decimal(tick), 14)
    for power, letter in _ABBREVIATIONS:
        if place >= max(power - 1, 3) and power <= value.adjusted() < 15:
            return written(value.scaleb(-power).normalize()) + letter
    return written(value)


@dataclass(frozen=True)
class Row:
    label: str
    values: Mapping[str, Any]
    family: tuple[str, ...] | None = ()
    """The keys that it shares with the rows it is compared with. None for a total."""
    indent: int = 0
    subtotal: bool = False
    section: str | None = None
    """The heading that begins at this row."""

    @property
    def biased(self) -> bool:
        return self.values.get("biased_upward") is True


def rows(figure: Figure, most: int) -> list[Row]:
    records = figure.frame.head(most).to_dicts()
    paths = [tuple(label(record[key], figure.missing) for key in figure.keys) for record in records]
    keyed = zip(paths, records, strict=True)
    if figure.depth is not None:
        return [_rolled_up(path, record, record[figure.depth]) for path, record in keyed]
    if not _falls_into_sections(paths):
        return [Row(" / ".join(path) or "All", record) for path, record in keyed]
    result: list[Row] = []
    for path, record in keyed:
        family = path[:-1]
        section = None if result and result[-1].family == family else " / ".join(family)
        result.append(Row(path[-1], record, family, indent=1, section=section))
    return result


def _rolled_up(path: tuple[str, ...], record: Mapping[str, Any], depth: int) -> Row:
    if depth == 0:
        return Row("All", record, family=None, subtotal=True)
    return Row(path[depth - 1], record, path[: depth - 1], depth, subtotal=depth < len(path))


def _falls_into_sections(paths: Sequence[tuple[str, ...]]) -> bool:
    """Whether rows that share all but their last key lie together, so headings move none."""
    runs = [family for family, _ in groupby(path[:-1] for path in paths)]
    return any(runs) and len(set(runs)) == len(runs) < len(paths)
