"""The calendar of a dataset that gains a day, a week or a month at a time."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Literal, TypeAlias

from reticent.core.errors import InvalidInputError

Every: TypeAlias = Literal["day", "week", "month"]
EVERY: tuple[Every, ...] = "day", "week", "month"
MOST_PERIODS = 10_000


def number_of(day: date, every: Every) -> int:
    """Periods that follow each other have numbers that do. A week starts on Monday."""
    if every == "month":
        return 12 * day.year + day.month - 1
    return (day.toordinal() - 1) // (7 if every == "week" else 1)


def start_of(number: int, every: Every) -> date:
    if every == "month":
        return date(number // 12, number % 12 + 1, 1)
    return date.fromordinal(number * (7 if every == "week" else 1) + 1)


def name_of(number: int, every: Every) -> str:
    """A period is named for its first day, so names sort as periods do."""
    return start_of(number, every).isoformat()


def read_period(period: object, every: Every) -> int:
    """The number of the period that a date is in. A month may be written without its day."""
    text = period.isoformat() if type(period) is date else str(period)
    try:
        return number_of(
            date.fromisoformat(text + "-01" * (len(text) == 7 and every == "month")), every
        )
    except ValueError:
        raise InvalidInputError(
            f"{period!r} does not name a {every}.\nGive a date in it, such as 2024-01-31."
        ) from None


@dataclass(frozen=True)
class Periods:
    """The periods that a table's rows are in, by name and in order. They are public."""

    column: str
    every: Every
    names: tuple[str, ...]
    most_per_person: int | None = None

    @property
    def days(self) -> list[date]:
        numbers = (read_period(name, self.every) for name in self.names)
        spans = ((start_of(n, self.every), start_of(n + 1, self.every)) for n in numbers)
        return [first + timedelta(i) for first, stop in spans for i in range((stop - first).days)]

    @property
    def most_days(self) -> int:
        """That one person has rows on."""
        count = min(len(self.names), self.most_per_person or len(self.names))
        return count * {"day": 1, "week": 7, "month": 31}[self.every]

    def __str__(self) -> str:
        first, last, count = self.names[0], self.names[-1], len(self.names)
        if count == 1:
            return first if self.every == "day" else f"the {self.every} of {first}"
        return f"{count} {self.every}s from {first} to {last}"
