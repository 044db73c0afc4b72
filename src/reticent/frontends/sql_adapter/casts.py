"""CAST and TRY_CAST. Both give null for a row that does not convert."""

from collections.abc import Callable
from functools import partial

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import BOOL, FLOAT, INT, STRING, Kind
from reticent.core.plan.typing.operands import Typed
from reticent.frontends.sql_adapter.conversions import (
    apply,
    as_date,
    as_text,
    as_timestamp,
    as_truth,
    cast,
    constant,
    trimmed,
)
from reticent.frontends.sql_adapter.site import Rule, Site, set_args


def _numeric(site: Site, x: Typed) -> Typed:
    """Dialects disagree about the number that a time stands for, so none is chosen."""
    if x.kind in (Kind.DATE, Kind.DATETIME, Kind.DURATION):
        raise site.refusal(f"cannot make a number of {x}", "Use DATEDIFF or EXTRACT.")
    return trimmed(x) if x.dtype.is_text else x


def _to_integer(site: Site, x: Typed, bits: int) -> Typed:
    if x.kind is Kind.FLOAT and not site.conventions.cast_truncates:
        x = apply("round", x, options=(0, True))
    whole, limit = cast(_numeric(site, x), INT), 1 << (bits - 1)
    if bits == 64 or (isinstance(whole.constant, int) and -limit <= whole.constant < limit):
        return whole
    return apply("within", whole, options=(-limit, limit - 1))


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
    "FLOAT": _to_float,
    "DOUBLE": _to_float,
    "DECIMAL": _to_decimal,
    "BOOLEAN": _to_boolean,
    "TEXT": lambda site, x: as_text(x),
    "VARCHAR": lambda site, x: as_text(x),
    "DATE": lambda site, x: as_date(x),
    "TIMESTAMP": lambda site, x: as_timestamp(x),
    "TIMESTAMPTZ": lambda site, x: as_timestamp(x),
    "TIMESTAMPNTZ": lambda site, x: apply("to_local", as_timestamp(x)),
}


def _cast(site: Site) -> Typed:
    target = site.raw("to")
    name = target.this.name if isinstance(target.this, exp.DataType.Type) else "this type"
    if name not in _TARGETS:
        raise site.refusal(
            f"to {name} is not supported",
            "Cast to BOOLEAN, INT, BIGINT, DOUBLE, DECIMAL(p, s), STRING, DATE or TIMESTAMP.",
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


RULES: dict[str, Rule] = dict.fromkeys(("Cast", "TryCast"), Rule("this to safe", _cast))
