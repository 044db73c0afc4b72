"""Functions that whole queries have and Spark's expressions lack, or read in another way.

They are DuckDB's, with those of PostgreSQL and MySQL that do not clash with them.
"""

from sqlglot import exp

from reticent.core.plan.types import Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter import date_formats, date_parts, numbers
from reticent.frontends.sql_adapter.conversions import (
    apply,
    as_date,
    as_time,
    as_timestamp,
    negative,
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


def _date_diff(site: Site) -> Typed:
    """With two arguments it is MySQL's, which takes the end first."""
    if "end" in site.args:
        return date_parts.boundaries_crossed(site)
    return days_between(as_date(site.arg("unit")), as_date(site.arg("start")))


def _moved(site: Site, x: Typed, name: str, sign: int) -> Typed:
    step: exp.Expression = site.raw(name)
    if is_interval(step):
        return shift(site, x, step, sign)
    days = site.arg(name)
    return add_days(as_date(x), days if sign > 0 else negative(days))


def _date_sub(site: Site) -> Typed:
    """With two arguments it is MySQL's, which moves a date back."""
    if "end" in site.args:
        return date_parts.complete_periods(site, month_ends_count=True)
    return _moved(site, site.arg("unit"), "start", -1)


def _mover(sign: int) -> Rule:
    return Rule("this expression", lambda site: _moved(site, site.arg(), "expression", sign))


def _quotient(site: Site) -> Typed:
    """Only integers are divided to a whole number."""
    x, y = numbers.pair(site)
    return apply("divide", x, y) if Kind.FLOAT in (x.kind, y.kind) else numbers.quotient(x, y)


RULES: dict[str, Rule] = {
    **date_formats.RULES,
    **dict.fromkeys(("date_diff", "datediff"), Rule("unit start end", _date_diff)),
    **dict.fromkeys(("date_sub", "datesub"), Rule("unit start end", _date_sub)),
    **dict.fromkeys(("date_add", "adddate"), _mover(1)),
    "subdate": _mover(-1),
    "date": Rule("this", lambda site: as_date(site.arg())),
    "time": Rule("this", lambda site: as_time(site.arg())),
    "timestamp": Rule("this", lambda site: as_timestamp(site.arg())),
    "IntDiv": Rule("this expression", _quotient),
    **dict.fromkeys(("trunc", "truncate"), Rule("this decimals", numbers.cut_off)),
}
