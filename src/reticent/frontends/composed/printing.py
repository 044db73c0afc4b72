"""Dates and times as text, in a strftime format. Names are English, whatever the locale."""

import re
from collections.abc import Callable
from functools import partial

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Expr
from reticent.core.plan.types import INT, STRING
from reticent.frontends.composed.text import joined, padded
from reticent.frontends.composed.times import part, weekday_from_sunday
from reticent.frontends.composed.trees import cast, op

_LONGEST = 200
_PIECE = re.compile(r"%(?P<flags>[-_^#=]*)(?P<letter>\.?[36]?.?)|[^%]+", re.DOTALL)
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_MONTHS = "January February March April May June July August September October November December"
_SHORTHANDS = {
    "F": "%Y-%m-%d",
    "D": "%m/%d/%y",
    "T": "%H:%M:%S",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "e": "%_d",
    "k": "%_H",
    "l": "%_I",
    "h": "%b",
    "P": "%#p",
    ".3f": ".%3f",
    ".6f": ".%6f",
}


def _of(name: str) -> Callable[[Expr], Expr]:
    return partial(part, name=name)


def _week_from(x: Expr, weekday: Expr) -> Expr:
    """Weeks that start on weekday 0, where the days before the first such are week 0."""
    return op("floor_divide", op("subtract", op("add", part(x, "ordinal_day"), 6), weekday), 7)


def _twelve_hour(x: Expr) -> Expr:
    return op("add", op("modulo", op("add", part(x, "hour"), 11), 12), 1)


# Each number, and its digits.
_NUMBERS: dict[str, tuple[Callable[[Expr], Expr], int]] = {
    "Y": (_of("year"), 4),
    "y": (lambda x: op("modulo", part(x, "year"), 100), 2),
    "G": (_of("iso_year"), 4),
    "q": (_of("quarter"), 1),
    "m": (_of("month"), 2),
    "V": (_of("week"), 2),
    "U": (lambda x: _week_from(x, weekday_from_sunday(x)), 2),
    "W": (lambda x: _week_from(x, op("subtract", part(x, "weekday"), 1)), 2),
    "j": (_of("ordinal_day"), 3),
    "d": (_of("day"), 2),
    "u": (_of("weekday"), 1),
    "w": (weekday_from_sunday, 1),
    "o": (lambda x: op("add", weekday_from_sunday(x), 1), 1),
    "H": (_of("hour"), 2),
    "I": (_twelve_hour, 2),
    "M": (_of("minute"), 2),
    "S": (_of("second"), 2),
    "3f": (_of("millisecond"), 3),
    "6f": (_of("microsecond"), 6),
}
# Each number from 1, and its names.
_NAMES: dict[str, tuple[Callable[[Expr], Expr], list[str]]] = {
    "A": (_of("weekday"), _DAYS.split()),
    "a": (_of("weekday"), [name[:3] for name in _DAYS.split()]),
    "B": (_of("month"), _MONTHS.split()),
    "b": (_of("month"), [name[:3] for name in _MONTHS.split()]),
    "p": (lambda x: op("add", op("ge", part(x, "hour"), 12), 1), ["AM", "PM"]),
}


def printed(x: Expr, layout: str) -> Expr:
    """After %, a number takes - for no padding or _ for spaces.

    For other dialects' formats, a name takes ^ for capitals, # for none and = for a width of 9,
    and %o is the weekday from Sunday as 1.
    """
    if len(layout) > _LONGEST:
        raise InvalidInputError(
            f"A date format has more than {_LONGEST} characters.\nShorten it, and add text after."
        )
    return joined(*(_piece(x, found) for found in _PIECE.finditer(layout)), *[""] * (not layout))


def _piece(x: Expr, found: re.Match[str]) -> Expr | str:
    flags, letter = found["flags"], found["letter"]
    if letter is None or found[0] == "%%":
        return letter or found[0]
    if letter in _NUMBERS:
        of, digits = _NUMBERS[letter]
        if "-" in flags or "_" in flags:
            text = cast(of(x), STRING)
            return text if "-" in flags else padded(text, digits, " ", True)
        return op("tail", cast(op("add", of(x), 10 ** max(digits, 4)), STRING), digits)
    if letter in _NAMES:
        of, names = _NAMES[letter]
        case = str.upper if "^" in flags else str.lower if "#" in flags else str
        shown = tuple(case(name).ljust(9 * ("=" in flags)) for name in names)
        numbers = tuple(range(1, len(names) + 1))
        return op("lookup", of(x), None, options=(numbers, INT, shown, STRING))
    if letter in _SHORTHANDS and not flags:
        return printed(x, _SHORTHANDS[letter])
    known = " ".join(f"%{each}" for each in (*_NUMBERS, *_NAMES, *_SHORTHANDS) if each != "o")
    raise InvalidInputError(f"A date format cannot print {found[0]}.\nUse {known}.")
