"""Row-wise expressions. Each is total, and reads nothing but its own row."""

from dataclasses import dataclass
from typing import TypeAlias

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import DataType, Kind

Value: TypeAlias = bool | int | float | str | None
"""A constant. Dates are days, and datetimes and durations microseconds, since 1970 in UTC.
A time of day is nanoseconds since midnight."""

Option: TypeAlias = "Value | DataType | tuple[Option, ...]"


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True)
class Literal:
    value: Value
    dtype: DataType


@dataclass(frozen=True)
class Call:
    """An operator applied to `args`. Its `options` are constants, in the operator's order."""

    op: str
    args: tuple["Expr", ...]
    options: tuple[Option, ...] = ()


Expr: TypeAlias = Column | Literal | Call


def columns_of(expr: Expr) -> frozenset[str]:
    """The names of the columns that an expression reads."""
    if isinstance(expr, Call):
        return frozenset().union(*map(columns_of, expr.args))
    return frozenset([expr.name] if isinstance(expr, Column) else [])


@dataclass(frozen=True)
class Operator:
    """What an operator takes and what it means on every engine."""

    args: str
    """The arguments' names. A last name that starts with * stands for one or more."""
    options: str
    meaning: str


# Unless a meaning says otherwise, a null argument gives null, and so does a result outside
# RANGES. NaN equals itself and is above every number. No operator can tell -0.0 from 0.0.
# An enum is ordered by its levels, and text by code point.
#
# A resolved call has two more options after those named here: the type of its first
# argument, then the type of its result. Arguments that meet have been cast to one type.
# Arithmetic on times has become arithmetic on integers, and calendars see no time zone.
OPERATORS: dict[str, Operator] = {
    "add": Operator("x y", "", "x + y"),
    "subtract": Operator("x y", "", "x - y"),
    "multiply": Operator("x y", "", "x * y"),
    "divide": Operator("x y", "", "x / y as a correctly rounded float; null if y is 0"),
    "floor_divide": Operator("x y", "", "floor(x / y); null if y is 0"),
    "modulo": Operator("x y", "", "x - y * floor(x / y); null if y is 0"),
    "power": Operator(
        "x y", "", "x ** y; null if that is not real, if 0 is inverted, or for integers if y < 0"
    ),
    "abs": Operator("x", "", "the magnitude"),
    "sign": Operator("x", "", "-1, 0, 1 or NaN, in the type of x"),
    "floor": Operator("x", "", "the nearest whole float at or below x"),
    "ceil": Operator("x", "", "the nearest whole float at or above x"),
    "round": Operator("x", "decimals half_even", "ties go to even, or else away from 0"),
    "exp": Operator("x", "", "e ** x"),
    "log": Operator("x", "base", "the logarithm; null if x <= 0"),
    "log1p": Operator("x", "", "the natural logarithm of 1 + x; null if x <= -1"),
    "is_nan": Operator("x", "", "whether x is NaN"),
    "is_finite": Operator("x", "", "whether x is neither NaN nor infinite"),
    "eq": Operator("x y", "", "x = y"),
    "ne": Operator("x y", "", "x != y"),
    "lt": Operator("x y", "", "x < y"),
    "le": Operator("x y", "", "x <= y"),
    "gt": Operator("x y", "", "x > y"),
    "ge": Operator("x y", "", "x >= y"),
    "eq_missing": Operator("x y", "", "x = y, where null equals null; never null"),
    "is_null": Operator("x", "", "whether x is null; never null"),
    "is_in": Operator("x", "values type", "whether x equals one of the non-null values"),
    "not": Operator("x", "", "not x"),
    "and": Operator("*x", "", "false if any is false, else null if any is null, else true"),
    "or": Operator("*x", "", "true if any is true, else null if any is null, else false"),
    "case": Operator(
        "*x", "", "of (condition, value, ..., default), the value after the first true condition"
    ),
    "coalesce": Operator("*x", "", "the first that is not null"),
    "least": Operator("*x", "", "the smallest, skipping null, and NaN unless there is no number"),
    "greatest": Operator("*x", "", "the largest, skipping null, and NaN unless there is no number"),
    "clip": Operator(
        "x low high",
        "",
        "low if x < low, else high if x > high, else x; NaN stays; a null or NaN bound is none",
    ),
    "within": Operator("x", "low high", "the integer x if low <= x <= high, else null"),
    "bin": Operator(
        "x",
        "breaks type right_closed labels",
        "how many breaks are below x (or equal, unless right_closed), or the label of that"
        " index; null for NaN",
    ),
    "lookup": Operator(
        "x default",
        "keys key_type values value_type",
        "the value whose key is x, else default; null may be a key",
    ),
    "replace": Operator("x", "keys key_type values value_type", "lookup, with x as the default"),
    "cast": Operator(
        "x",
        "type",
        "x in another type, or null. A float is cut towards 0. Text must spell a whole number to"
        " be an integer, and true or false to be a Boolean. Times count as in Value, in UTC",
    ),
    "concat": Operator("*x", "separator skip_nulls", "the texts joined"),
    "contains": Operator("x", "pattern is_regex", "whether the pattern occurs in x"),
    "starts_with": Operator("x y", "", "whether x starts with y"),
    "ends_with": Operator("x y", "", "whether x ends with y"),
    "lowercase": Operator("x", "", "x in Unicode lower case"),
    "uppercase": Operator("x", "", "x in Unicode upper case"),
    "length": Operator("x", "", "the number of code points"),
    "slice": Operator(
        "x offset length",
        "",
        "the part of x in a window that starts at offset (from the end if negative); a null"
        " length is unlimited; null if length < 0",
    ),
    "head": Operator("x n", "", "the first n code points, or all but the last -n"),
    "tail": Operator("x n", "", "the last n code points, or all but the first -n"),
    "strip": Operator("x", "characters start end", "x trimmed of these, or of white space if null"),
    "replace_text": Operator(
        "x",
        "pattern is_regex replacement all",
        "x with the first or every match replaced; after a regex, $1 stands for a group",
    ),
    "extract": Operator("x", "pattern group", "a group of the regex's first match, or null"),
    "split": Operator("x", "separator", "the list of texts between separators"),
    "list_contains": Operator("list x", "", "whether an item equals x, where null equals null"),
    "list_length": Operator("list", "", "the number of items, null ones too"),
    "list_get": Operator("list", "index", "the item there (from the end if negative), or null"),
    "list_join": Operator("list", "separator", "the texts that are not null, joined"),
    "parse_datetime": Operator(
        "x", "format", "the datetime that x spells in a strftime format, in UTC if that has %z"
    ),
    "make_datetime": Operator(
        "year month day hour minute second microsecond", "", "that datetime, if it exists"
    ),
    "date_part": Operator("x", "part", "one of DATE_PARTS or CLOCK_PARTS, as ISO 8601 counts it"),
    "truncate": Operator(
        "x",
        "count unit",
        "the start of the period of count TIME_UNITS that holds x. Weeks count from Monday"
        " 5 January 1970, and the rest from the start of 1970",
    ),
    "add_calendar": Operator(
        "x", "months days", "x plus months, stopping at the month's last day, then plus days"
    ),
    "to_local": Operator("x", "", "what the clocks of its time zone show at x"),
    "from_local": Operator("x", "zone", "the instant when that zone's clocks show x, if just one"),
    "whole_units": Operator("x", "microseconds", "a duration in such units, cut towards 0"),
}

DATE_PARTS = ("year", "iso_year", "quarter", "month", "week", "day", "weekday", "ordinal_day")
CLOCK_PARTS = ("hour", "minute", "second", "millisecond", "microsecond")

DAY = 86_400_000_000
TIME_UNITS: dict[str, int | None] = {
    "mo": None,
    "w": 7 * DAY,
    "d": DAY,
    "h": 3_600_000_000,
    "m": 60_000_000,
    "s": 1_000_000,
    "ms": 1_000,
    "us": 1,
}
"""Each unit's length in microseconds, where it has one."""

RANGES: dict[Kind, tuple[int, int]] = {
    Kind.INT: (-(2**63), 2**63 - 1),
    Kind.DURATION: (-(2**63), 2**63 - 1),
    Kind.DATE: (-719_162, 2_932_896),
    Kind.DATETIME: (-719_162 * DAY, 2_932_897 * DAY - 1),
    Kind.TIME: (0, 1_000 * DAY - 1),
}
"""The least and greatest Value of each kind that is held as an integer."""

MAX_DEPTH = 128
"""Comparing, hashing and storing a tree all recurse, and must fit Python's stack."""


def too_complex() -> InvalidInputError:
    """The error for an expression that is too deep or too large to handle."""
    return InvalidInputError(
        "This expression is too deeply nested or too large.\n"
        "Compute it in steps with .with_columns(...), or use .is_in(...), .replace_strict(...) "
        "or pl.sum_horizontal(...) in place of a long chain."
    )
