"""Functions that only DuckDB's dialect has, or to which it gives a meaning of its own."""

import re

import polars as pl

from reticent.core.plan.types import Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter import numbers
from reticent.frontends.sql_adapter.conversions import (
    apply,
    as_date,
    as_text,
    as_timestamp,
    constant,
)
from reticent.frontends.sql_adapter.site import Rule, Site
from reticent.frontends.sql_adapter.times import add_days, days_between, is_interval, shift

MOST_ARGS = {
    name: most
    for most, names in (
        (1, "LOG2 LOG10 DAYOFWEEK ISODOW"),
        (2, "LEFT RIGHT LTRIM RTRIM MOD DATE_TRUNC DATETRUNC DATE_ADD STRFTIME STRPTIME"),
        (3, "SUBSTR SUBSTRING DATE_DIFF DATEDIFF"),
    )
    for name in names.split()
}
"""The functions whose extra arguments sqlglot would drop."""

_PER_YEAR = {"YEAR": 1, "QUARTER": 4, "MONTH": 12}
_PRINTED = {"%Y": "year", "%m": "month", "%d": "day", "%H": "hour", "%M": "minute", "%S": "second"}


def _part(x: Typed, part: str) -> Typed:
    return apply("date_part", x, options=(part,))


def _date_diff(site: Site) -> Typed:
    """The number of boundaries between periods that are crossed."""
    unit = site.word("unit").removesuffix("S")
    end, start = as_date(site.arg()), as_date(site.arg("expression"))
    if unit == "DAY":
        return days_between(end, start)
    if unit not in _PER_YEAR:
        raise site.refusal(f"in {unit} is not supported", "Use 'day', 'month', 'quarter', 'year'.")

    def crossed(part: str) -> Typed:
        return apply("subtract", _part(end, part), _part(start, part))

    whole = apply("multiply", crossed("year"), _PER_YEAR[unit])
    return whole if unit == "YEAR" else apply("add", whole, crossed(unit.lower()))


def _date_add(site: Site) -> Typed:
    step = site.raw("expression")
    if is_interval(step):
        return shift(site.arg(), step, 1)
    return add_days(as_date(site.arg()), site.arg("expression"))


def _strftime(site: Site) -> Typed:
    moment = as_timestamp(site.arg())

    def printed(piece: str) -> Typed:
        if not piece.startswith("%"):
            return constant(piece)
        if piece not in _PRINTED:
            raise site.refusal(f"cannot print {piece}", f"Use {', '.join(_PRINTED)}.")
        padded = as_text(apply("add", _part(moment, _PRINTED[piece]), 10_000))
        return apply("tail", padded, 4 if piece == "%Y" else 2)

    pieces = re.findall(r"%.?|[^%]+", site.text("format", "format")) or [""]
    return apply("concat", *map(printed, pieces), options=("", False))


def _split_part(site: Site) -> Typed:
    separator = pl.escape_regex(site.text("delimiter", "separator"))
    position = site.integer("part_index", "position")
    if not separator or not 1 <= position <= 100:
        raise site.refusal(
            "needs a separator, and a position from 1 to 100", "Write SPLIT_PART(code, '-', 1)."
        )
    x = as_text(site.arg())
    pattern = rf"(?s)\A(?:.*?{separator}){{{position - 1}}}(.*?)(?:{separator}|\z)"
    return apply("coalesce", apply("extract", x, options=(pattern, 1)), apply("head", x, 0))


def _quotient(site: Site) -> Typed:
    """Only integers are divided to a whole number."""
    x, y = numbers.pair(site)
    return apply("divide", x, y) if Kind.FLOAT in (x.kind, y.kind) else numbers.quotient(x, y)


RULES: dict[str, Rule] = {
    "DateDiff": Rule("this expression unit date_part_boundary", _date_diff),
    "DateAdd": Rule("this expression", _date_add),
    "DayOfWeekIso": Rule("this", lambda site: _part(as_date(site.arg()), "weekday")),
    "TimeToStr": Rule("this format", _strftime),
    "SplitPart": Rule("this delimiter part_index", _split_part),
    "IntDiv": Rule("this expression", _quotient),
}
