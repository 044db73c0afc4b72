"""Functions of dates and timestamps."""

import re

from reticent.core.plan.expressions import CLOCK_PARTS
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter.conversions import (
    MOMENTS,
    apply,
    as_date,
    as_text,
    as_timestamp,
)
from reticent.frontends.sql_adapter.intervals import add_days, days_between, duration
from reticent.frontends.sql_adapter.site import Rule, Site

_FIELDS = {
    **{name: name.lower() for name in ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY")},
    **{name: name.lower() for name in ("HOUR", "MINUTE", "SECOND")},
    **dict.fromkeys(("DAYOFWEEK", "DOW"), "weekday"),
    "DOY": "ordinal_day",
}
_PERIODS = {
    **dict.fromkeys(("YEAR", "YYYY", "YY"), (12, "mo")),
    "QUARTER": (3, "mo"),
    **dict.fromkeys(("MONTH", "MON", "MM"), (1, "mo")),
    "WEEK": (1, "w"),
    **dict.fromkeys(("DAY", "DD"), (1, "d")),
    "HOUR": (1, "h"),
    "MINUTE": (1, "m"),
    "SECOND": (1, "s"),
}
_FORMAT_PIECE = re.compile(r"(%-?[A-Za-z])(?:strict)?|'([^'%]+)'|([A-Za-z%'\[\]])")


def _part(site: Site, x: Typed, part: str) -> Typed:
    value = apply(
        "date_part", as_timestamp(x) if part in CLOCK_PARTS else as_date(x), options=(part,)
    )
    if part == "weekday":
        return apply("add", apply("modulo", value, 7), site.conventions.sunday)
    return value


def _part_rule(part: str) -> Rule:
    return Rule("this", lambda site: _part(site, site.arg(), part))


def _extract(site: Site) -> Typed:
    field = site.word("this")
    if field not in _FIELDS:
        raise site.refusal(f"of {field} is not supported", f"Use {', '.join(_FIELDS)}.")
    return _part(site, site.arg("expression"), _FIELDS[field])


def _truncate(site: Site) -> Typed:
    unit = site.word("unit")
    if unit not in _PERIODS:
        raise site.refusal(f"to {unit} is not supported", f"Use {', '.join(_PERIODS)}.")
    return apply("truncate", as_timestamp(site.arg()), options=_PERIODS[unit])


def _layout(site: Site) -> str:
    """sqlglot has turned the format into strftime's, and left alone what it does not know."""

    def piece(found: re.Match[str]) -> str:
        if found[3]:
            raise site.refusal(
                f'cannot read "{found[3]}" in a format',
                "Use fields such as yyyy, MM, dd, HH, mm and ss, and quote other letters.",
            )
        return "%6f" if found[1] == "%f" else found[1] or found[2]

    return _FORMAT_PIECE.sub(piece, site.text("format", "format"))


def _parsed(site: Site) -> Typed:
    x = site.arg()
    if "format" not in site.args:
        return x
    layout = _layout(site)
    return x if x.kind in MOMENTS else apply("parse_datetime", as_text(x), options=(layout,))


def _date_add(site: Site) -> Typed:
    if site.word("unit") != "DAY":
        raise site.refusal("counts only days", "Add an INTERVAL instead.")
    return add_days(as_date(site.arg()), site.arg("expression"))


def _add_months(site: Site) -> Typed:
    months = site.integer("expression", "number of months")
    return apply("add_calendar", as_date(site.arg()), options=(months, 0))


def _date_diff(site: Site) -> Typed:
    return days_between(as_date(site.arg()), as_date(site.arg("expression")))


RULES: dict[str, Rule] = {
    **{name: _part_rule(name.lower()) for name in ("Year", "Quarter", "Month", "Week", "Day")},
    **{name: _part_rule(name.lower()) for name in ("Hour", "Minute", "Second")},
    "DayOfMonth": _part_rule("day"),
    "DayOfWeek": Rule("this zero_based", lambda site: _part(site, site.arg(), "weekday")),
    "DayOfYear": _part_rule("ordinal_day"),
    "WeekOfYear": _part_rule("week"),
    "Extract": Rule("this expression", _extract),
    "date_part": Rule("this expression", _extract),
    "TimestampTrunc": Rule("this unit", _truncate),
    "DateTrunc": Rule("this unit", lambda site: as_date(_truncate(site))),
    "TsOrDsToDate": Rule("this format safe", lambda site: as_date(_parsed(site))),
    "StrToTime": Rule("this format safe", lambda site: as_timestamp(_parsed(site))),
    "TsOrDsAdd": Rule("this expression unit", _date_add),
    "AddMonths": Rule("this expression", _add_months),
    "DateDiff": Rule("this expression", _date_diff),
    "Interval": Rule("this unit", lambda site: duration(site.node)),
}
