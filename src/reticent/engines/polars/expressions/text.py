"""Text, times, and casts that give null where Polars would fail or leave a type's range.

Patterns are constants that have been compiled once already. Times stay within the years 1 to 9999.
"""

import re
from functools import cache

import polars as pl

from reticent.core.plan.expressions import DAY, RANGES
from reticent.core.plan.types import DataType, Kind, to_polars
from reticent.engines.polars.expressions.numbers import Rule, Site

_LONGEST = 2**40
"""Longer than any text, and short enough that an offset plus a length cannot wrap."""

_FIXED_WIDTH = re.compile(r"(%[YmdHMS]|[-/:.| T])*")
_FIXED_FRACTION = re.compile(r"(?:%T|:%S)%\.([369])f(?:$|%[#:]*z|[^%0-9])")
_FIELD_RANGES = ((1, 9999), (1, 12), (1, 31), (0, 23), (0, 59), (0, 59), (0, 999_999))


def _position(count: pl.Expr) -> pl.Expr:
    return count.clip(-_LONGEST, _LONGEST)


def _slice(site: Site) -> pl.Expr:
    x, offset, length = site.args
    length = length.fill_null(2 * _LONGEST)
    part = x.str.slice(_position(offset), length.clip(0, 2 * _LONGEST))
    return pl.when(length >= 0).then(part)


def _concat(site: Site) -> pl.Expr:
    separator, skip_nulls = site.options
    return pl.concat_str(site.args, separator=separator, ignore_nulls=skip_nulls)


def _contains(site: Site) -> pl.Expr:
    pattern, is_regex = site.options
    return site.x.str.contains(pattern, literal=not is_regex)


def _strip(site: Site) -> pl.Expr:
    characters, start, end = site.options
    x = site.x.str.strip_chars_start(characters) if start else site.x
    return x.str.strip_chars_end(characters) if end else x


def _replace_text(site: Site) -> pl.Expr:
    pattern, is_regex, replacement, every = site.options
    replace = site.x.str.replace_all if every else site.x.str.replace
    # Older Polars takes a plain pattern for a literal, and then leaves $1 as it is.
    grouped = f"(?:{pattern})" if is_regex and re.fullmatch(r"[^\\()\[\]]*", pattern) else pattern
    return replace(grouped, replacement, literal=not is_regex)


def _lowercase(site: Site) -> pl.Expr:
    x = site.x
    if _misplaces_final_sigma():
        cased, skipped = r"[\p{Cased}--\p{Case_Ignorable}]", r"\p{Case_Ignorable}*"
        # Twice, since a match takes up the next letter, which may be a sigma too.
        for _ in range(2):
            x = x.str.replace_all(f"Σ({skipped}{cased})", "σ${1}")
        x = x.str.replace_all(f"({cased}{skipped})Σ", "${1}ς").str.replace_all("Σ", "σ")
    return x.str.to_lowercase()


@cache
def _misplaces_final_sigma() -> bool:
    """Older Polars looks at the wrong letters to tell whether a sigma ends a word."""
    return bool(pl.Series(["aΣ"]).str.to_lowercase().item() != "aς")


def _in_range(count: pl.Expr, dtype: DataType) -> pl.Expr:
    """Read an Int64 as a date, a datetime or a time of day, or as null outside their range."""
    low, high = RANGES[dtype.kind]
    return pl.when(count.is_between(low, high)).then(count.clip(low, high)).cast(to_polars(dtype))


def _checked(site: Site, moment: pl.Expr) -> pl.Expr:
    return _in_range(moment.cast(pl.Int64), site.result)


def _parse_datetime(site: Site) -> pl.Expr:
    """Polars' quick parser can read past the end of a short text, after a month's name.

    It gives way to the general parser on meeting %t, which matches any white space or none.
    """
    (layout,) = site.options
    if not _FIXED_WIDTH.fullmatch(layout):
        layout = f"%t{layout}"
    parsed = site.x.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    if fraction := _FIXED_FRACTION.search(layout):
        # Older Polars takes any number of digits there.
        digits = site.x.str.extract(r":\s*[0-9]+\.([0-9]+)").str.len_chars()
        parsed = pl.when(digits.is_null() | (digits == int(fraction[1]))).then(parsed)
    return _checked(site, parsed)


def _make_datetime(site: Site) -> pl.Expr:
    """Polars raises for a day that does not exist, so count on from the first of the month."""
    fields = list(zip(site.args, _FIELD_RANGES, strict=True))
    year, month, day, hour, minute, second, fraction = (x.clip(*span) for x, span in fields)
    days = pl.date(year, month, 1).cast(pl.Int64) + day - 1
    exists = days.cast(pl.Date).dt.day() == day
    count = days * DAY + ((hour * 60 + minute) * 60 + second) * 1_000_000 + fraction
    valid = pl.all_horizontal(exists, *(x.is_between(*span) for x, span in fields))
    return pl.when(valid).then(count).cast(pl.Datetime("us"))


def _date_part(site: Site) -> pl.Expr:
    part: pl.Expr = getattr(site.x.dt, site.options[0])()
    return part.cast(pl.Int64)


def _truncate(site: Site) -> pl.Expr:
    count, unit = site.options
    return _checked(site, site.x.dt.truncate(f"{count}{unit}"))


def _add_calendar(site: Site) -> pl.Expr:
    months, days = site.options
    moved = site.x.dt.offset_by(f"{months}mo") if months else site.x
    return _in_range(moved.cast(pl.Int64) + days * DAY, site.result)


def _from_local(site: Site) -> pl.Expr:
    (zone,) = site.options
    return _checked(site, site.x.dt.replace_time_zone(zone, ambiguous="null", non_existent="null"))


def _whole_units(site: Site) -> pl.Expr:
    unit: int = site.options[0]
    count = site.x.cast(pl.Int64)
    return pl.when(count < 0).then(count + (unit - 1)).otherwise(count) // unit


def _cast(site: Site) -> pl.Expr:
    x, target = site.x, to_polars(site.result)
    match site.subject.kind, site.result.kind:
        case Kind.STRING, Kind.INT:
            return _text_to_integer(x)
        case Kind.STRING, Kind.BOOL:
            word = x.str.to_lowercase()
            return pl.when(word.is_in(["true", "false"])).then(word == "true")
        case Kind.FLOAT, Kind.STRING:
            # Kernels disagree about the sign of a zero, so it must never show.
            text = pl.when(x == 0).then(0.0).otherwise(x).cast(target)
            # Older Polars leaves the plus out of an exponent.
            return text.str.replace("e([0-9])", "e+${1}")
        case Kind.ENUM, Kind.ENUM:
            return x.cast(pl.String).cast(target, strict=False)
        case Kind.INT, Kind.DATE | Kind.DATETIME | Kind.TIME:
            return _in_range(x, site.result)
        case Kind.DATE, Kind.DATETIME:
            return (x.cast(pl.Int64) * DAY).cast(target)
        case Kind.DATETIME, Kind.DATE:
            return (x.cast(pl.Int64) // DAY).cast(target, strict=False)
        case Kind.DATETIME, Kind.DATETIME:
            return x.cast(pl.Int64).cast(target)
    return x.cast(target, strict=False)


def _text_to_integer(x: pl.Expr) -> pl.Expr:
    """Read digits exactly, and forms such as 3.0 and 1e+05 through a float."""
    number = x.cast(pl.Float64, strict=False)
    whole = pl.when((number == number.floor()) & (number.abs() < 2.0**63)).then(number)
    return pl.coalesce(x.cast(pl.Int64, strict=False), whole.cast(pl.Int64, strict=False))


RULES: dict[str, Rule] = {
    "concat": _concat,
    "contains": _contains,
    "starts_with": lambda site: site.x.str.starts_with(site.args[1]),
    "ends_with": lambda site: site.x.str.ends_with(site.args[1]),
    "lowercase": _lowercase,
    "uppercase": lambda site: site.x.str.to_uppercase(),
    "length": lambda site: site.x.str.len_chars().cast(pl.Int64),
    "slice": _slice,
    "head": lambda site: site.x.str.head(_position(site.args[1])),
    "tail": lambda site: site.x.str.tail(_position(site.args[1])),
    "strip": _strip,
    "replace_text": _replace_text,
    "extract": lambda site: site.x.str.extract(*site.options),
    "split": lambda site: site.x.str.split(*site.options),
    "list_join": lambda site: site.x.list.drop_nulls().list.join(*site.options),
    "parse_datetime": _parse_datetime,
    "make_datetime": _make_datetime,
    "date_part": _date_part,
    "truncate": _truncate,
    "add_calendar": _add_calendar,
    "to_local": lambda site: _checked(site, site.x.dt.replace_time_zone(None)),
    "from_local": _from_local,
    "whole_units": _whole_units,
    "cast": _cast,
}
