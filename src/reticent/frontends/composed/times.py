"""Months' ends, and the whole months or working days between moments."""

from collections.abc import Sequence
from itertools import accumulate

from reticent.core.plan.expressions import DAY, Expr
from reticent.core.plan.types import DATE, DURATION, INT
from reticent.frontends.composed.trees import cast, op


def part(x: Expr, name: str) -> Expr:
    return op("date_part", x, options=(name,))


def clock_count(x: Expr) -> Expr:
    """The microseconds from 1970 to what the clocks show at a date or a datetime."""
    return cast(op("to_local", x), INT)


def moved_to(x: Expr, clock: Expr) -> Expr:
    """The moment in the type of x whose `clock_count` is this, or null if the clocks skip it.

    The second move makes up for any change of the clocks during the first.
    """
    for _ in range(2):
        x = op("add", x, cast(op("subtract", clock, clock_count(x)), DURATION))
    return op("case", op("eq", clock_count(x), clock), x, None)


def on_first(x: Expr) -> Expr:
    """The same time on the first day of the month."""
    days = op("subtract", 1, part(x, "day"))
    return moved_to(x, op("add", clock_count(x), op("multiply", days, DAY)))


def last_day(x: Expr) -> Expr:
    """The date on which the month ends. Four days after the 28th is always in the next one."""
    later = op("add", cast(cast(op("to_local", x), DATE), INT), op("subtract", 32, part(x, "day")))
    overshoot = op("coalesce", part(cast(later, DATE), "day"), 1)  # December 9999 has no next.
    return cast(op("subtract", later, overshoot), DATE)


def days_in_month(x: Expr) -> Expr:
    return part(last_day(x), "day")


def is_leap_year(x: Expr) -> Expr:
    march = op("make_datetime", part(x, "year"), 3, 1, 0, 0, 0, 0)
    return op("eq", part(march, "ordinal_day"), 61)


def weekday_from_sunday(x: Expr) -> Expr:
    return op("modulo", part(x, "weekday"), 7)


def whole_months(start: Expr, end: Expr, month_ends_count: bool = False) -> Expr:
    """Complete months, cut towards 0. Each month is laid out as 32 days, so that none overlaps.

    With `month_ends_count`, a month is complete on its last day, as from 31 May to 30 June.
    """

    def place(x: Expr, other: Expr) -> Expr:
        day = part(x, "day")
        if month_ends_count:
            is_last = op("eq", part(other, "day"), days_in_month(other))
            is_cut = op("and", op("lt", x, other), is_last)
            day = op("least", day, op("case", is_cut, part(other, "day"), None))
        months = op("add", op("multiply", part(x, "year"), 12), part(x, "month"))
        days = op("add", op("multiply", months, 32), day)
        return op("add", op("multiply", days, DAY), op("modulo", clock_count(x), DAY))

    return whole(op("subtract", place(end, start), place(start, end)), 32 * DAY)


def working_days(start: Expr, end: Expr, week: Sequence[bool], holidays: Sequence[int]) -> Expr:
    """The working days from one date up to another. `week` starts on Monday, and 1970 did not."""
    works = [*week[3:], *week[:3]]
    so_far = tuple(accumulate(works[:-1], initial=0))
    days_off = tuple(sorted({day for day in holidays if works[day % 7]}))

    def before(x: Expr) -> Expr:
        # Counting backwards leaves out the earlier date, and takes in the later one.
        day = op("add", cast(cast(x, DATE), INT), op("gt", start, end))
        rest = op("lookup", op("modulo", day, 7), None, options=(tuple(range(7)), INT, so_far, INT))
        count = op("add", op("multiply", op("floor_divide", day, 7), sum(week)), rest)
        return op("subtract", count, op("bin", day, options=(days_off, INT, True, None)))

    return op("subtract", before(end), before(start))


def whole(count: Expr, size: int) -> Expr:
    """An integer divided by a constant, and cut towards 0."""
    return op("whole_units", cast(count, DURATION), options=(size,))
