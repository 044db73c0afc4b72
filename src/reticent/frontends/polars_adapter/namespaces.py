"""The functions of Polars' .str and .dt namespaces, with pl.date, pl.datetime and pl.duration."""

import re
from dataclasses import replace
from functools import reduce
from itertools import chain, pairwise

import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import CLOCK_PARTS, DATE_PARTS, TIME_UNITS, Call, Expr, Literal
from reticent.core.plan.types import DATE, DATETIME, DURATION, INT, STRING, TIME, DataType, Kind
from reticent.frontends.composed import text, times
from reticent.frontends.composed.printing import printed
from reticent.frontends.composed.trees import cast, op
from reticent.frontends.polars_adapter.functions import Function, Invocation, call, direct, instead
from reticent.frontends.polars_adapter.tree import (
    cast_to,
    fields,
    items,
    named_type,
    read_type,
    read_values,
    read_zone,
    reads_other_rows,
    unknown_form,
    unsupported,
    variant,
)

_MONTHS = {"y": 12, "q": 3, "mo": 1}
_DAYS = {"w": 7, "d": 1}
_LENGTHS = {unit: length for unit, length in TIME_UNITS.items() if length}
_TERM = re.compile(r"([0-9]{1,18})(mo|ms|us|[yqwdhms])")
_TOTALS = {
    "Days": "d",
    "Hours": "h",
    "Minutes": "m",
    "Seconds": "s",
    "Milliseconds": "ms",
    "Microseconds": "us",
}


def _contains(use: Invocation) -> Expr:
    literal, _ = use.fields("literal", "strict")
    return Call("contains", (use.args[0],), (use.constant(1, "pattern"), not literal))


def _strip(name: str, start: bool, end: bool) -> Function:
    def build(use: Invocation) -> Expr:
        return Call("strip", (use.args[0],), (use.constant(1, "characters"), start, end))

    return Function(name, build, (2,))


def _strip_affix(name: str, shape: str) -> Function:
    def build(use: Invocation) -> Expr:
        affix = use.constant(1, "text")
        if not isinstance(affix, str):
            raise InvalidInputError(f"{name} needs text, not {affix!r}.")
        pattern = shape.format(pl.escape_regex(affix))
        return Call("replace_text", (use.args[0],), (pattern, True, "", False))

    return Function(name, build, (2,))


def _replace(use: Invocation) -> Expr:
    count, literal = use.fields("n", "literal")
    if count not in (1, -1):
        raise unsupported(f"str.replace(n={count})", "Replace the first match, or use replace_all.")
    pattern, replacement = use.constant(1, "pattern"), use.constant(2, "replacement")
    return Call("replace_text", (use.args[0],), (pattern, not literal, replacement, count == -1))


def _extract(use: Invocation) -> Expr:
    return Call("extract", (use.args[0],), (use.constant(1, "pattern"), use.options))


def _split(use: Invocation) -> Expr:
    if use.options is not False:
        raise unsupported("str.split(inclusive=True)", "Leave it out.")
    return Call("split", (use.args[0],), (use.constant(1, "separator"),))


def _concat(use: Invocation) -> Expr:
    return Call("concat", tuple(use.args), tuple(use.fields("delimiter", "ignore_nulls")))


def _to_integer(use: Invocation) -> Expr:
    target, _ = use.fields("dtype", "strict")
    if use.constant(1, "base") != 10:
        raise unsupported("str.to_integer in a base other than 10")
    digits = cast(use.args[0], STRING)
    return cast(digits, INT) if target is None else cast_to(digits, {"Literal": target})


def _pad(name: str, at_start: bool) -> Function:
    def build(use: Invocation) -> Expr:
        (fill,) = use.fields("fill_char")
        return text.padded(use.args[0], use.constant(1, "length"), fill, at_start)

    return Function(name, build, (2,), has_options=True)


def _zfill(use: Invocation) -> Expr:
    x, width = use.args[0], use.constant(1, "length")
    unsigned = text.padded(x, width, "0", True)
    assert isinstance(width, int)
    signed = text.joined("-", text.padded(op("tail", x, -1), max(width - 1, 0), "0", True))
    return op("case", op("starts_with", x, "-"), signed, unsigned)


def _count_matches(use: Invocation) -> Expr:
    return text.count_matches(use.args[0], str(use.constant(1, "pattern")), not use.options)


def _contains_any(use: Invocation) -> Expr:
    (ignores_case,) = use.fields("ascii_case_insensitive")
    words = read_values(use.name, *use.lists).values
    if not words or not all(isinstance(word, str) for word in words):
        raise InvalidInputError(f'{use.name} needs a list of texts.\nPass one such as ["a", "b"].')
    pattern = "|".join(pl.escape_regex(str(word)) for word in words)
    if ignores_case:
        pattern = re.sub("[A-Za-z]", lambda x: f"[{x[0].lower()}{x[0].upper()}]", pattern)
    return op("contains", use.args[0], options=(pattern, True))


def _format(use: Invocation) -> Expr:
    """Only newer Polars has `specs`. The places of the values count bytes."""
    layout, places, *specs = use.fields("format", "insertions", *{"specs"} & {*use.options})
    if any(map(any, specs)):
        raise unsupported("pl.format with a format specifier", "Use {} with .round(...).")
    edges = pairwise([0, *items(use.name, places, len(use.args)), None])
    first, *between = (layout.encode()[start:end].decode() for start, end in edges)
    return text.joined(first, *chain.from_iterable(zip(use.args, between, strict=True)))


def _strptime(use: Invocation) -> Expr:
    target, settings = items(use.name, use.options, 2)
    layout, _, exact, _ = fields(use.name, settings, "format", "strict", "exact", "cache")
    if layout is None:
        raise reads_other_rows(
            "Parsing dates with an inferred format",
            'Give the format, as in .str.to_date("%Y-%m-%d").',
        )
    if not exact:
        raise unsupported("Parsing dates with exact=False", "Use .str.extract(...) first.")
    _check_ambiguous(use, 1)
    tag, body = variant(named_type(target))
    # Polars picks a unit to suit the format's fraction of a second. Ours is always the same.
    if tag == "Datetime":
        body = ["Microseconds", items(use.name, body, 2)[1]]
    dtype = read_type({tag: body})
    if dtype == TIME:
        dated = text.joined("1970 ", use.args[0])
        return cast(op("parse_datetime", dated, options=(f"%Y {layout}",)), TIME)
    parsed = Call("parse_datetime", (use.args[0],), (layout,))
    has_offset = re.search(r"%[:#]?z", layout.replace("%%", ""))
    if dtype.kind is Kind.DATETIME and dtype.zone is None:
        return parsed
    if dtype.zone is not None and not has_offset:
        return Call("from_local", (parsed,), (dtype.zone,))
    return Call("cast", (parsed,), (dtype,))


STRING_FUNCTIONS: dict[str, Function] = {
    "Contains": Function("str.contains", _contains, (2,), has_options=True),
    "StartsWith": direct("str.starts_with", "starts_with", arity=2),
    "EndsWith": direct("str.ends_with", "ends_with", arity=2),
    "Lowercase": direct("str.to_lowercase", "lowercase"),
    "Uppercase": direct("str.to_uppercase", "uppercase"),
    "LenChars": direct("str.len_chars", "length"),
    "Slice": direct("str.slice", "slice", arity=3),
    "Head": direct("str.head", "head", arity=2),
    "Tail": direct("str.tail", "tail", arity=2),
    "StripChars": _strip("str.strip_chars", True, True),
    "StripCharsStart": _strip("str.strip_chars_start", True, False),
    "StripCharsEnd": _strip("str.strip_chars_end", False, True),
    "StripPrefix": _strip_affix("str.strip_prefix", "^{}"),
    "StripSuffix": _strip_affix("str.strip_suffix", "{}$"),
    "Replace": Function("str.replace", _replace, (3,), has_options=True),
    "Extract": Function("str.extract", _extract, (2,), has_options=True),
    "Split": Function("str.split", _split, (2,), has_options=True),
    "ConcatHorizontal": Function("pl.concat_str", _concat, None, has_options=True),
    "ToInteger": Function("str.to_integer", _to_integer, (2,), has_options=True),
    "PadStart": _pad("str.pad_start", True),
    "PadEnd": _pad("str.pad_end", False),
    "ZFill": Function("str.zfill", _zfill, (2,)),
    "CountMatches": Function("str.count_matches", _count_matches, (2,), has_options=True),
    "ContainsAny": Function("str.contains_any", _contains_any, (2,), has_options=True, lists=(1,)),
    "Format": Function("pl.format", _format, None, has_options=True),
    "LenBytes": instead("str.len_bytes", "Use .str.len_chars()."),
    "Find": instead("str.find", "Use .str.split(text).list.first().str.len_chars()."),
    "Titlecase": instead("str.to_titlecase", "Use .str.to_lowercase(), or .replace({...})."),
    "SplitExact": instead("str.split_exact", "Use .str.split(separator).list.get(index)."),
    "ReplaceMany": instead("str.replace_many", "Use .str.replace_all(...) for each text."),
    "ExtractAll": instead("str.extract_all", "Use .str.extract or .str.count_matches."),
    "ExtractGroups": instead("str.extract_groups", "Use .str.extract(pattern, group)."),
    "SplitN": instead("str.splitn", "Use .str.split(separator).list.get(index)."),
    "Strptime": Function("str.strptime", _strptime, (2,), has_options=True),
}


def _check_ambiguous(use: Invocation, index: int) -> None:
    """An ambiguous local time gives null, so refuse a request for anything else."""
    rule = use.constant(index, "rule for ambiguous times")
    if rule not in ("raise", "null"):
        raise unsupported(f"ambiguous={rule!r}", "Leave it out: ambiguous times become null.")


def _period(use: Invocation) -> list[tuple[int, str]]:
    """Read a period such as "1mo" or "-2h30m" as signed counts of units."""
    written = str(use.constant(1, "period"))
    body = written.removeprefix("-")
    if not body or _TERM.sub("", body):
        raise InvalidInputError(
            f"{use.name} cannot read the period {written!r}.\n"
            'Write a number and one of y, q, mo, w, d, h, m, s, ms or us, as in "1mo".'
        )
    sign = 1 if body == written else -1
    return [(sign * int(count), unit) for count, unit in _TERM.findall(body)]


def _in_units(terms: list[tuple[int, str]], sizes: dict[str, int]) -> int:
    return sum(count * sizes.get(unit, 0) for count, unit in terms)


def _truncate(use: Invocation) -> Expr:
    terms = _period(use)
    units = {unit for _, unit in terms}
    if units <= set(_MONTHS):
        period = _in_units(terms, _MONTHS), "mo"
    elif len(terms) == 1:
        period = terms[0]
    elif units.isdisjoint([*_MONTHS, "w"]):
        period = _in_units(terms, _LENGTHS), "us"
    else:
        raise unsupported("dt.truncate by months or weeks mixed with other units", "Use one unit.")
    return Call("truncate", (use.args[0],), period)


def _round(use: Invocation) -> Expr:
    terms = _period(use)
    if any(unit in _MONTHS for _, unit in terms):
        raise unsupported("dt.round to months, quarters or years", "Use .dt.truncate(...).")
    later = call("add", use.args[0], Literal(_in_units(terms, _LENGTHS) // 2, DURATION))
    return _truncate(replace(use, args=[later, use.args[1]]))


def _month_end(use: Invocation) -> Expr:
    return op("add_calendar", times.on_first(*use.args), options=(1, -1))


def _replace_parts(use: Invocation) -> Expr:
    _check_ambiguous(use, 8)
    x, *given, _ = use.args
    names = ("year", "month", "day", "hour", "minute", "second", "microsecond")
    kept = (times.part(op("to_local", x), name) for name in names)
    parts = (op("coalesce", new, old) for new, old in zip(given, kept, strict=True))
    return times.moved_to(x, cast(op("make_datetime", *parts), INT))


def _to_string(use: Invocation) -> Expr:
    (x,) = use.args
    if use.options == "iso":
        return cast(x, STRING)
    return printed(x, str(use.options))


def _timestamp(use: Invocation) -> Expr:
    count = cast(cast(use.args[0], DATETIME), INT)
    if use.options == "Nanoseconds":
        return op("multiply", count, 1_000)
    if use.options not in ("Microseconds", "Milliseconds"):
        raise unknown_form(use.name)
    return op("floor_divide", count, _LENGTHS[_TOTALS[use.options]])


def _calendar(use: Invocation) -> tuple[list[bool], list[int]]:
    """Older Polars lists the holidays among the options, and newer Polars as an input."""
    week, *listed = use.fields("week_mask", *["holidays"] * (not use.lists))
    holidays = listed[0] if listed else read_values(use.name, *use.lists).values
    return week, [day for day in holidays if isinstance(day, int)]


def _is_business_day(use: Invocation) -> Expr:
    week, holidays = _calendar(use)
    days = tuple(day for day, works in enumerate(week, 1) if works)
    works = op("is_in", times.part(use.args[0], "weekday"), options=(days, INT))
    is_holiday = op("is_in", cast(op("to_local", *use.args), DATE), options=(tuple(holidays), DATE))
    return op("and", works, op("not", is_holiday))


def _offset_by(use: Invocation) -> Expr:
    terms, x = _period(use), use.args[0]
    calendar = _in_units(terms, _MONTHS), _in_units(terms, _DAYS)
    clock = _in_units([term for term in terms if term[1] not in _DAYS], _LENGTHS)
    moved = Call("add_calendar", (x,), calendar) if any(calendar) else x
    return call("add", moved, Literal(clock, DURATION)) if clock else moved


def _total(name: str, microseconds: int) -> Function:
    def build(use: Invocation) -> Expr:
        (fractional,) = use.fields("fractional")
        if fractional:
            return call("divide", *use.args, Literal(microseconds, DURATION))
        return Call("whole_units", tuple(use.args), (microseconds,))

    return Function(name, build, has_options=True)


def _datetime(use: Invocation) -> Expr:
    zone = read_type({"Datetime": use.fields("time_unit", "time_zone")}).zone
    _check_ambiguous(use, 7)
    local = call("make_datetime", *use.args[:7])
    return local if zone is None else Call("from_local", (local,), (zone,))


def _duration(use: Invocation) -> Expr:
    read_type({"Duration": use.options})
    zero = Literal(0, INT)
    *counts, nanoseconds = use.args
    if nanoseconds != zero:
        raise unsupported("pl.duration(nanoseconds=...)", "Use microseconds.")
    terms = [
        call("multiply", Literal(length, DURATION), count)
        for count, length in zip(counts, _LENGTHS.values(), strict=True)
        if count != zero
    ]
    return reduce(lambda x, y: call("add", x, y), terms) if terms else Literal(0, DURATION)


def _replace_time_zone(use: Invocation) -> Expr:
    target, non_existent = items(use.name, use.options, 2)
    if non_existent not in ("Raise", "Null"):
        raise unknown_form(use.name)
    _check_ambiguous(use, 1)
    x, zone = use.args[0], read_zone(target)
    return call("to_local", x) if zone is None else Call("from_local", (x,), (zone,))


def _convert_time_zone(use: Invocation) -> Expr:
    return Call("cast", tuple(use.args), (DataType(Kind.DATETIME, zone=read_zone(use.options)),))


def _tag_of(part: str) -> str:
    return "WeekDay" if part == "weekday" else part.title().replace("_", "")


TEMPORAL_FUNCTIONS: dict[str, Function] = {
    **{_tag_of(part): direct(f"dt.{part}", "date_part", part) for part in DATE_PARTS + CLOCK_PARTS},
    **{
        f"Total{word}": _total(f"dt.total_{word.lower()}", _LENGTHS[unit])
        for word, unit in _TOTALS.items()
    },
    "Date": Function("dt.date", lambda use: Call("cast", (call("to_local", *use.args),), (DATE,))),
    "Time": Function("dt.time", lambda use: cast(op("to_local", *use.args), TIME)),
    "ToString": Function("dt.strftime", _to_string, has_options=True),
    "TimeStamp": Function("dt.timestamp", _timestamp, has_options=True),
    "DaysInMonth": Function("dt.days_in_month", lambda use: times.days_in_month(*use.args)),
    "IsLeapYear": Function("dt.is_leap_year", lambda use: times.is_leap_year(*use.args)),
    "MonthStart": Function("dt.month_start", lambda use: times.on_first(*use.args)),
    "MonthEnd": Function("dt.month_end", _month_end),
    "Round": Function("dt.round", _round, (2,)),
    "Replace": Function("dt.replace", _replace_parts, (9,)),
    "Truncate": Function("dt.truncate", _truncate, (2,)),
    "OffsetBy": Function("dt.offset_by", _offset_by, (2,)),
    "DatetimeFunction": Function("pl.datetime", _datetime, (8,), has_options=True),
    "Duration": Function("pl.duration", _duration, (8,), has_options=True),
    "ReplaceTimeZone": Function("dt.replace_time_zone", _replace_time_zone, (2,), has_options=True),
    "ConvertTimeZone": Function("dt.convert_time_zone", _convert_time_zone, has_options=True),
}

BUSINESS_FUNCTIONS: dict[str, Function] = {
    "IsBusinessDay": Function(
        "dt.is_business_day", _is_business_day, (1, 2), has_options=True, lists=(1,)
    ),
    "BusinessDayCount": Function(
        "pl.business_day_count",
        lambda use: times.working_days(use.args[0], use.args[1], *_calendar(use)),
        (2, 3),
        has_options=True,
        lists=(2,),
    ),
}
