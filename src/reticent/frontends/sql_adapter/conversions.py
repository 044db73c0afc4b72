"""Building typed expressions, with SQL's implicit conversions and its CAST.

CAST and TRY_CAST both give null for a row that does not convert.
"""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import DAY, RANGES, Option, Value
from reticent.core.plan.types import BOOL, DATE, DATETIME, FLOAT, INT, STRING, TIME, DataType, Kind
from reticent.core.plan.typing import RULES
from reticent.core.plan.typing.operands import Typed, checked_literal, on_first_day, read_time
from reticent.frontends.composed.trees import TYPES
from reticent.frontends.sql_adapter.site import Rule, Site, set_args

_POLARS_ADVICE = re.compile(r"\bpl\.|\.[a-z_]+\(|literal=|datetime\.date")

MOMENTS = (Kind.DATE, Kind.DATETIME)

_INTEGER = re.compile(r"\s*[-+]?[0-9]{1,30}\s*")
_LONE_DIGIT = re.compile(r"(?<=[- T:])([0-9])(?![0-9])")
_DATE_PREFIX = r"^\s*([0-9]{4}-[0-9]{1,2}-[0-9]{1,2})(?:[ T].*)?\s*$"
_CLOCK_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M", "%Y-%m-%d")
_FIRST_DAY = "1970-01-01 "
_OFFSET_FORMAT = "%Y-%m-%d %H:%M:%S%.f%#z"
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0"), False),
}


def constant(value: Value) -> Typed:
    return checked_literal(value, TYPES[type(value)])


def apply(op: str, *args: Typed | Value, options: tuple[Option, ...] = ()) -> Typed:
    """Apply an operator. A refusal keeps its cause, but not advice that is meant for Polars."""
    operands = [arg if isinstance(arg, Typed) else constant(arg) for arg in args]
    try:
        return RULES[op](op, operands, *options)
    except InvalidInputError as error:
        cause, _, fix = str(error).rpartition("\n")
        if not cause or not _POLARS_ADVICE.search(fix):
            raise
        if "literal=" in fix:
            fix = "Correct it. Look-around and back-references are not supported."
        elif "needs a condition" in cause:
            fix = "Compare it with something, as in age > 17."
        else:
            fix = "Convert it with CAST(... AS ...), or use another column."
        raise InvalidInputError(f"{cause}\n{fix}") from None


def cast(x: Typed, target: DataType) -> Typed:
    """Our own cast, without SQL's rules for text and times."""
    return apply("cast", x, options=(target,))


def null_if(condition: Typed, x: Typed) -> Typed:
    return apply("case", condition, None, x)


def negative(x: Typed) -> Typed:
    """-x, still a constant if x is one."""
    value = x.constant
    if x.dtype.is_numeric and isinstance(value, int | float):
        return constant(-value)
    return apply("multiply", x, -1)


def read_number(text: str) -> Typed:
    """The constant that a text spells: an integer where one holds it, else a float."""
    least, most = RANGES[Kind.INT]
    if _INTEGER.fullmatch(text) and least <= int(text) <= most:
        return constant(int(text))
    try:
        return constant(float(text))
    except ValueError:
        raise InvalidInputError(
            f"{text[:60]!r} is not a number.\n"
            "Write a number, or convert the other side with CAST(... AS STRING)."
        ) from None


def _read_moment(text: str) -> Typed:
    try:
        moment = datetime.fromisoformat(_LONE_DIGIT.sub(r"0\1", text.strip()))
    except ValueError:
        raise InvalidInputError(
            f"{text[:60]!r} is not a date.\nWrite it like '2024-01-31' or '2024-01-31 09:30:00'."
        ) from None
    epoch = datetime(1970, 1, 1, tzinfo=UTC if moment.tzinfo else None)
    dtype = DataType(Kind.DATETIME, zone="UTC" if moment.tzinfo else None)
    return checked_literal((moment - epoch) // timedelta(microseconds=1), dtype)


def trimmed(x: Typed) -> Typed:
    return apply("strip", x, options=(None, True, True))


def as_number(x: Typed) -> Typed:
    """Text as the number that it spells. Anything else is left for the operator to judge."""
    if isinstance(x.constant, str):
        return read_number(x.constant)
    return cast(trimmed(x), FLOAT) if x.dtype.is_text else x


def as_truth(x: Typed) -> Typed:
    """Text as the Boolean that it spells, or null."""
    options = tuple(_TRUTHS), STRING, tuple(_TRUTHS.values()), BOOL
    return apply("lookup", apply("lowercase", trimmed(x)), None, options=options)


def as_text(x: Typed) -> Typed:
    """A value as SQL prints it: a timestamp in local time, without trailing zeros."""
    if x.kind is Kind.TIME:
        return apply("tail", as_text(on_first_day(x)), -len(_FIRST_DAY))
    if x.kind is not Kind.DATETIME:
        return cast(x, STRING)
    printed = cast(apply("to_local", x), STRING)
    return apply("replace_text", printed, options=(r"\.?0{1,6}$", True, "", False))


def as_timestamp(x: Typed) -> Typed:
    if isinstance(x.constant, str):
        return _read_moment(x.constant)
    if x.dtype.is_text:
        text = apply("replace_text", trimmed(x), options=("T", False, " ", False))
        readings = [apply("parse_datetime", text, options=(each,)) for each in _CLOCK_FORMATS]
        in_utc = apply("parse_datetime", text, options=(_OFFSET_FORMAT,))
        return apply("coalesce", *readings, cast(in_utc, DATETIME))
    if x.kind not in (*MOMENTS, Kind.NULL):
        raise InvalidInputError(
            f"A date or a timestamp is needed, not {x}.\n"
            "Use another column, or read it with TO_DATE(text, format)."
        )
    return x if x.kind is Kind.DATETIME else cast(x, DATETIME)


def as_date(x: Typed) -> Typed:
    """The date of a moment on the clocks of its own time zone."""
    if x.kind is Kind.DATE:
        return x
    if x.dtype.is_text and x.constant is None:
        return cast(apply("extract", x, options=(_DATE_PREFIX, 1)), DATE)
    return cast(apply("to_local", as_timestamp(x)), DATE)


def as_time(x: Typed) -> Typed:
    """The time of day of a moment, or that which a text spells."""
    if isinstance(x.constant, str) and "-" not in x.constant:
        return read_time(x.constant.strip())
    if x.dtype.is_text and x.constant is None:
        dated = apply("concat", _FIRST_DAY, trimmed(x), options=("", False))
        x = apply("coalesce", as_timestamp(dated), as_timestamp(x))
    return x if x.kind is Kind.TIME else cast(apply("to_local", as_timestamp(x)), TIME)


def as_clock(x: Typed) -> Typed:
    """Something that has hours and minutes."""
    return x if x.kind is Kind.TIME else as_timestamp(x)


def from_epoch(x: Typed, microseconds: int) -> Typed:
    """The plain timestamp that is so many units after the start of 1970."""
    count = apply("round", apply("multiply", x, microseconds), options=(0, True))
    return cast(cast(count, INT), DATETIME)


def in_one_zone(operands: Sequence[Typed]) -> list[Typed]:
    """Read dates and plain timestamps in the time zone of the first operand that has one."""
    zone = next((x.dtype.zone for x in operands if x.dtype.zone), None)
    return [
        apply("from_local", x, options=(zone,))
        if zone and x.kind in MOMENTS and not x.dtype.zone
        else x
        for x in operands
    ]


def comparable(operands: Sequence[Typed]) -> list[Typed]:
    """Convert text to the type of what it is compared with."""
    other = next((x for x in operands if not x.dtype.is_text and x.kind is not Kind.NULL), None)
    if other is None:
        return list(operands)
    return in_one_zone([_text_like(x, other) if x.dtype.is_text else x for x in operands])


def _text_like(x: Typed, other: Typed) -> Typed:
    if other.dtype.is_numeric:
        return as_number(x)
    if other.kind is Kind.BOOL:
        return as_truth(x)
    if other.kind is Kind.DURATION:
        raise InvalidInputError(
            f"An interval cannot be compared with {x}.\nWrite it like INTERVAL '6 hours'."
        )
    if other.kind is Kind.TIME:
        return as_time(x)
    if other.kind not in MOMENTS:
        return x
    moment = as_timestamp(x)
    is_midnight = isinstance(moment.constant, int) and moment.constant % DAY == 0
    if other.kind is Kind.DATE and is_midnight and not moment.dtype.zone:
        return as_date(moment)
    return moment


def ordered(operands: Sequence[Typed]) -> list[Typed]:
    """Operands of an ordering. To SQL an enum is text, whatever the order of its levels."""
    return [cast(x, STRING) if x.kind is Kind.ENUM else x for x in comparable(operands)]


def _numeric(site: Site, x: Typed) -> Typed:
    """Dialects disagree about the number that a time stands for, so none is chosen."""
    if x.kind in (*MOMENTS, Kind.DURATION, Kind.TIME):
        raise site.refusal(f"cannot make a number of {x}", "Use DATEDIFF or EXTRACT.")
    return trimmed(x) if x.dtype.is_text else x


def _to_integer(site: Site, x: Typed, bits: int) -> Typed:
    if x.kind is Kind.FLOAT and not site.conventions.cast_truncates:
        x = apply("round", x, options=(0, True))
    whole, limit = cast(_numeric(site, x), INT), 1 << (bits - 1)
    if bits == 64 or (isinstance(whole.constant, int) and -limit <= whole.constant < limit):
        return whole
    return apply("within", whole, options=(-limit, limit - 1))


def _to_unsigned(site: Site, x: Typed) -> Typed:
    return apply("within", _to_integer(site, x, 64), options=(0, RANGES[Kind.INT][1]))


def _to_float(site: Site, x: Typed) -> Typed:
    return cast(_numeric(site, x), FLOAT)


def _to_decimal(site: Site, x: Typed) -> Typed:
    sizes = [size.name for size in site.raw("to").expressions]
    if not 1 <= len(sizes) <= 2 or not all(size.isdecimal() and len(size) < 3 for size in sizes):
        raise site.refusal("to DECIMAL needs a precision", "Write it like DECIMAL(10, 2).")
    precision, scale = map(int, [*sizes, "0"][:2])
    rounded = apply("round", _to_float(site, x), options=(scale, False))
    fits = apply("lt", apply("abs", rounded), 10.0 ** (precision - scale))
    return apply("case", fits, rounded, None)


def _to_boolean(site: Site, x: Typed) -> Typed:
    return as_truth(x) if x.dtype.is_text else cast(_numeric(site, x), BOOL)


_TARGETS: dict[str, Callable[[Site, Typed], Typed]] = {
    "TINYINT": partial(_to_integer, bits=8),
    "SMALLINT": partial(_to_integer, bits=16),
    "INT": partial(_to_integer, bits=32),
    "BIGINT": partial(_to_integer, bits=64),
    "INT128": partial(_to_integer, bits=64),
    **dict.fromkeys(("UNSIGNED", "UBIGINT", "UINT"), _to_unsigned),
    "FLOAT": _to_float,
    "DOUBLE": _to_float,
    "DECIMAL": _to_decimal,
    "BOOLEAN": _to_boolean,
    "TEXT": lambda site, x: as_text(x),
    "VARCHAR": lambda site, x: as_text(x),
    "DATE": lambda site, x: as_date(x),
    "TIME": lambda site, x: as_time(x),
    "TIMESTAMP": lambda site, x: as_timestamp(x),
    "TIMESTAMPTZ": lambda site, x: as_timestamp(x),
    "TIMESTAMPNTZ": lambda site, x: apply("to_local", as_timestamp(x)),
}


def _cast(site: Site) -> Typed:
    target = site.raw("to")
    name = target.this.name if isinstance(target.this, exp.DataType.Type) else "this type"
    if name == "USERDEFINED":
        name, target = target.text("kind").upper()[:60], exp.DataType(this=target.this)
    if name not in _TARGETS:
        raise site.refusal(
            f"to {name} is not supported",
            "Cast to BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL(p, s), STRING, DATE, TIME or TIMESTAMP.",
        )
    set_args(target, ["this", "expressions"] if name == "DECIMAL" else ["this"])
    x = site.arg()
    try:
        return _TARGETS[name](site, x)
    except InvalidInputError:
        # A constant that does not convert is a mistake, unless TRY_CAST asked for null.
        if "safe" not in site.args or not isinstance(x.constant, str):
            raise
        return _TARGETS[name](site, cast(constant(None), STRING))


CAST_RULES: dict[str, Rule] = dict.fromkeys(("Cast", "TryCast"), Rule("this to safe", _cast))
