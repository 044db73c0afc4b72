"""The windows of `group_by_dynamic`. They lie on a public grid, which no row moves."""

import datetime
import math
import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.expressions import DAY, TIME_UNITS, Column, Expr, Literal
from reticent.core.plan.types import DURATION, Kind
from reticent.frontends.frame import Frame
from reticent.frontends.polars_adapter import translate
from reticent.frontends.reshaping import MOST_COPIES, by_label, repeat
from reticent.frontends.windows import Windows, op

_UNITS = {
    **{unit: (0, 0, length or 0) for unit, length in TIME_UNITS.items()},
    "y": (12, 0, 0),
    "q": (3, 0, 0),
    "mo": (1, 0, 0),
    "w": (0, 7, 0),
    "d": (0, 1, 0),
    "i": (0, 0, 1),
}
_TERM = r"(\d{1,18})([a-z]+)"
DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


@dataclass(frozen=True)
class Length:
    months: int = 0
    days: int = 0
    ticks: int = 0
    """Microseconds, or the units of an integer."""

    def after(self, times: pl.Expr, count: int, is_integer: bool) -> pl.Expr:
        if is_integer:
            return times + count * self.ticks
        for amount, unit in ((self.months, "mo"), (self.days, "d"), (self.ticks, "us")):
            times = times.dt.offset_by(f"{amount * count}{unit}") if amount * count else times
        return times

    def microseconds(self, days_a_month: int) -> int:
        return (self.months * days_a_month + self.days) * DAY + self.ticks


def read_length(given: object, name: str, is_integer: bool) -> Length:
    if isinstance(given, datetime.timedelta) and not is_integer:
        return Length(0, given.days, given.seconds * 10**6 + given.microseconds)
    text = given if isinstance(given, str) and re.fullmatch(f"-?({_TERM})+", given) else "0x"
    terms, sign = re.findall(_TERM, text), -1 if text.startswith("-") else 1
    if any(unit not in _UNITS or (unit == "i") != is_integer for _, unit in terms):
        example = '"10i"' if is_integer else '"1d", "2w" or "1mo"'
        raise InvalidInputError(f"{name}={given!r} is not a length.\nWrite it like {example}.")
    return Length(*(sign * sum(int(n) * _UNITS[unit][i] for n, unit in terms) for i in range(3)))


def time_windows(
    frame: Frame, index: Expr, every: Any, period: object, offset: object, closed: str, day: str
) -> tuple[Frame, Expr, Expr]:
    """A row for each window that a row is in, and the two ends of that window."""
    one_of("closed", closed, ("left", "right", "both", "none"))
    one_of("start_by", day, ("window", *DAYS))
    time = Windows(frame).unused()
    frame = frame.with_columns([(time, index)])
    kind = frame.schema[time].kind
    if kind not in (Kind.DATE, Kind.DATETIME, Kind.INT):
        raise InvalidInputError(
            f"Time windows need dates, datetimes or integers, not {frame.schema[time]}.\n"
            "Cast the column first."
        )
    whole = kind is Kind.INT
    step = read_length(every, "every", whole)
    width = step if period is None else read_length(period, "period", whole)
    shifts = [Length() if offset is None else read_length(offset, "offset", whole)]
    if day in DAYS and isinstance(every, str) and every.endswith("w"):
        shifts.append(Length(days=DAYS.index(day)))
    if min(step.microseconds(28), width.microseconds(28)) <= 0:
        raise InvalidInputError('every and period must be above 0.\nWrite them like "1w".')
    if shifts[0].months and (step.days or step.ticks):
        raise InvalidInputError(
            "Months differ in length, so they cannot offset windows of days or hours.\n"
            'Write the offset like "3d".'
        )
    if kind is Kind.DATE and any(each.ticks % DAY for each in (step, width, *shifts)):
        raise InvalidInputError(
            "Windows of dates take whole days.\nWrite the lengths so, or cast to pl.Datetime first."
        )

    def tree(expr: pl.Expr) -> Expr:
        return translate(expr, frame.schema)[0][1]

    times = pl.col(time)
    if closed == "right":
        times = (Length(days=1) if kind is Kind.DATE else Length(ticks=1)).after(times, -1, whole)
    for shift in shifts:
        times = shift.after(times, -1, whole)
    grid = times // step.ticks * step.ticks if whole else times.dt.truncate(every)
    frame = frame.with_columns([(latest := Windows(frame).unused(), tree(grid))])
    is_monthly = not (step.days or step.ticks or width.days or width.ticks)
    ratio = width.microseconds(28 if is_monthly else 31) / step.microseconds(28)
    copies = math.floor(ratio) + 1 if closed == "both" else math.ceil(ratio)
    if width == step and closed != "both":
        copies = 1
    if copies > MOST_COPIES:
        raise InvalidInputError(
            f"Each row would be in {copies:,} windows.\n"
            f"Make period at most {MOST_COPIES} times every."
        )
    if copies > 1:
        frame = repeat(frame, label := Windows(frame).unused(), [*map(str, range(copies))])
        starts = [tree(step.after(pl.col(latest), -back, whole)) for back in range(copies)]
        frame = frame.with_columns([(latest, by_label(label, frame.schema[label], starts))])
    start = pl.col(latest)
    for shift in shifts:
        start = shift.after(start, 1, whole)
    low, high = tree(start), tree(width.after(start, 1, whole))
    if width != step or closed in ("both", "none"):
        after = op("ge" if closed in ("left", "both") else "gt", Column(time), low)
        before = op("le" if closed in ("right", "both") else "lt", Column(time), high)
        frame = frame.filter(op("and", after, before))
    return frame, low, high


def is_within(frame: Frame, x: Column, y: Column, tolerance: object) -> Expr:
    """Whether two numbers or times are at most that far apart."""
    if frame.schema[x.name].is_numeric and isinstance(tolerance, int | float):
        return op("le", op("abs", op("subtract", x, y)), float(tolerance))
    length = read_length(tolerance, "tolerance", is_integer=False)
    if length.months:
        raise InvalidInputError('A tolerance cannot be in months.\nWrite it like "30d".')
    most = Literal(length.microseconds(0), DURATION)
    return op("le", op("abs", op("subtract", x, y)), most)


def one_of(name: str, given: object, allowed: tuple[str, ...]) -> None:
    if not isinstance(given, str) or given not in allowed:
        raise InvalidInputError(f"{name}={given!r} is not supported.\nUse {quoted(allowed)}.")
