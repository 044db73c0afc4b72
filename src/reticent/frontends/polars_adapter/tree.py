"""Reading Polars' serialised nodes, types and constants, and saying why one is refused."""

import io
import re
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

import msgpack
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import RANGES, Call, Expr, Literal, Value, too_complex
from reticent.core.plan.types import (
    BOOL,
    DATE,
    DURATION,
    FLOAT,
    INT,
    NULL,
    STRING,
    TIME,
    DataType,
    Kind,
    from_polars,
)

Node: TypeAlias = Any
"""Decoded MessagePack. A Rust enum is its tag, or a dict from its tag to its contents."""

_PREFIXES = {
    "StringExpr": "str.",
    "TemporalExpr": "dt.",
    "ListExpr": "list.",
    "ArrayExpr": "arr.",
    "StructExpr": "struct.",
    "BinaryExpr": "bin.",
    "Categorical": "cat.",
    "Business": "dt.",
    "Agg": "",
    "Boolean": "",
    "Pow": "",
    "Trigonometry": "",
    "Range": "",
}

_SPELLINGS = {
    "q_cut": "qcut",
    "window": "over",
    "rolling_expr": "rolling_*",
    "random": "sample or shuffle",
    "slice": "slice, head or tail",
    "as_struct": "struct",
}

_PRIVATE_AGGREGATES = {
    "sum": ".dp.sum(bounds)",
    "mean": ".dp.mean(bounds)",
    "len": "dp.len()",
    "count": ".dp.count(), or dp.len() for rows",
    "null_count": ".dp.null_count()",
    "n_unique": ".dp.n_unique()",
    "median": ".dp.median(...)",
    "quantile": ".dp.quantile(...)",
    "min": ".dp.quantile(...) with a low quantile",
    "max": ".dp.quantile(...) with a high quantile",
    "std": ".dp.std(bounds)",
    "var": ".dp.var(bounds)",
}

_READS_OTHER_ROWS = re.compile(
    r"cum_|rolling|ewm_|arg_|sort|top_k|interpolate|is_(first|last)_distinct|sample|slice,"
    r"|(over|shift.*|rank|diff|pct_change|reverse|unique.*|is_unique|is_duplicated|first|last|any"
    r"|all|mode|filter|gather.*|explode|implode|drop_n.*|value_counts|product|rle.*|hist)$"
)

_OWN_ROW = "Use an expression that reads only its own row, or a .dp aggregate."
_WITHIN = (
    "With an identifier, .with_columns(...) also takes what docs/concepts/within.md lists, "
    ".over() it."
)

_LEAST, _MOST = RANGES[Kind.INT]

_NARROW_INTEGERS = {
    **{f"Int{bits}": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) for bits in (8, 16, 32)},
    **{f"UInt{bits}": (0, min(2**bits - 1, _MOST)) for bits in (8, 16, 32, 64, 128)},
}

_PLAIN_TYPES = {
    **dict.fromkeys(("Int", "Int64", "Int128", *_NARROW_INTEGERS), INT),
    **dict.fromkeys(("Float", "Float32", "Float64"), FLOAT),
    **dict.fromkeys(("Str", "String", "Categorical"), STRING),
    "Boolean": BOOL,
    "Date": DATE,
    "Time": TIME,
    "Null": NULL,
}

_NANOSECONDS = {"Nanoseconds": 1, "Microseconds": 1_000, "Milliseconds": 1_000_000}


def read_tree(expr: pl.Expr) -> Node:
    """Decode an expression. The JSON form would turn NaN and infinite constants into null."""
    try:
        packed = expr.meta.serialize(format="binary")
    except pl.exceptions.PolarsError:
        raise python_function() from None
    try:
        return msgpack.unpackb(packed, strict_map_key=False)
    except msgpack.StackError:
        raise too_complex() from None
    except ValueError:
        raise unknown_form("an expression") from None


def variant(node: Node) -> tuple[str, Node]:
    """Split a Rust enum into its tag and its contents."""
    if isinstance(node, str):
        return node, None
    if isinstance(node, dict) and len(node) == 1:
        ((tag, body),) = node.items()
        return str(tag), body
    raise unknown_form("an expression")


def fields(what: str, body: Node, *names: str) -> list[Node]:
    """The fields of a Rust struct, which must be exactly those named."""
    if not isinstance(body, dict) or set(body) != set(names):
        raise unknown_form(what)
    return [body[name] for name in names]


def items(what: str, body: Node, count: int) -> list[Node]:
    """The items of a Rust tuple, which must be exactly that many."""
    if not isinstance(body, list) or len(body) != count:
        raise unknown_form(what)
    return body


class Values(NamedTuple):
    """Constants that share a type."""

    values: tuple[Value, ...]
    dtype: DataType


def read_type(node: Node) -> DataType:
    """The type that a Polars type is read as."""
    tag, body = variant(node)
    if tag in _PLAIN_TYPES:
        return _PLAIN_TYPES[tag]
    if tag == "Enum":
        return _enum(*fields("an Enum", body, "strings"))
    if tag == "Datetime":
        unit, zone = items("a Datetime", body, 2)
        _require_microseconds(unit)
        return DataType(Kind.DATETIME, zone=read_zone(zone))
    if tag == "Duration":
        _require_microseconds(body)
        return DURATION
    raise unsupported(f"The type {tag}", "Use a number, text, an Enum, a date or a duration.")


def _require_microseconds(unit: Node) -> None:
    if unit != "Microseconds":
        raise unsupported(f"A time unit of {str(unit).lower()}", 'Use "us", the default.')


def _enum(packed: Node) -> DataType:
    return DataType(Kind.ENUM, levels=tuple(_read_series(packed)))


def read_zone(node: Node) -> str | None:
    return None if node is None else str(*fields("a time zone", node, "inner"))


def named_type(node: Node) -> Node:
    """The type inside a type expression, which must name it outright."""
    tag, body = variant(node)
    if tag != "Literal":
        raise unsupported("A type taken from an expression", "Name the type, as in pl.Int64.")
    return body


def cast_to(x: Expr, target: Node) -> Expr:
    """Cast to a type expression. Outside a narrow integer's range, the result is null."""
    polars_type = named_type(target)
    cast = Call("cast", (x,), (read_type(polars_type),))
    span = _NARROW_INTEGERS.get(variant(polars_type)[0])
    return Call("within", (cast,), span) if span else cast


def read_literal(node: Node) -> Literal:
    """Read the contents of a Literal node that holds one value."""
    form, scalar = variant(node)
    if form not in ("Dyn", "Scalar"):
        raise reads_other_rows(
            "A Series or array, matched to rows by position,",
            "Join a public table, or map values with .replace_strict({...}).",
        )
    tag, body = variant(scalar)
    if tag == "Null":
        return Literal(None, read_type(body))
    if tag in _PLAIN_TYPES and tag != "Categorical":
        value = _integer(body) if isinstance(body, bytes) else body
        if not isinstance(value, bool | int | float | str):
            raise unknown_form("a constant")
        if isinstance(value, int) and not _LEAST <= value <= _MOST:
            return Literal(float(value), FLOAT)
        return Literal(value, _PLAIN_TYPES[tag])
    if tag == "Decimal":
        digits, _, scale = items("a Decimal", body, 3)
        return Literal(float(Decimal(f"{_integer(digits)}e{-scale}")), FLOAT)
    if tag == "Datetime":
        count, unit, zone = items("a datetime", body, 3)
        return Literal(_microseconds(count, unit), DataType(Kind.DATETIME, zone=read_zone(zone)))
    if tag == "Duration":
        return Literal(_microseconds(*items("a duration", body, 2)), DURATION)
    if tag == "Enum":
        index, categories = fields("an Enum", body, "value", "categories")
        dtype = _enum(categories)
        return Literal((dtype.levels or ())[index], dtype)
    raise unsupported(f"A constant of type {tag}", "Use a number, text, a date or a duration.")


def _integer(packed: bytes) -> int:
    return int.from_bytes(packed, "big", signed=True)


def _microseconds(count: int, unit: str) -> int:
    if unit not in _NANOSECONDS:
        raise unknown_form("a time unit")
    return count * _NANOSECONDS[unit] // 1_000


def read_values(what: str, node: Node) -> Values:
    """Read an argument that lists constants: a list, a Series or a single value."""
    tag, body = variant(node)
    if tag != "Literal":
        raise InvalidInputError(
            f"{what} needs a list of constants, since a column would bring in other rows.\n"
            "Pass a Python list, or join a public table."
        )
    form, contents = variant(body)
    if form == "Series":
        return unpack_values(contents)
    if variant(contents)[0] == "List":
        return unpack_values(variant(contents)[1])
    single = read_literal(body)
    return Values((single.value,), single.dtype)


def unpack_values(packed: Node) -> Values:
    """Read a serialised Series."""
    values = _read_series(packed)
    if isinstance(values.dtype, pl.List) and len(values) == 1 and values[0] is not None:
        values = values[0]
    dtype = from_polars(values.dtype)
    if not dtype.is_scalar:
        raise unsupported(f"A list of {values.dtype}", "List numbers, texts, dates or durations.")
    if dtype.kind in (Kind.DATETIME, Kind.DURATION):
        values = values.dt.cast_time_unit("us")
    if values.dtype.is_temporal():
        values = values.to_physical()
    return Values(tuple(values.cast(pl.Float64) if dtype == FLOAT else values), dtype)


def _read_series(packed: Node) -> pl.Series:
    if not isinstance(packed, bytes):
        raise unknown_form("a list")
    return pl.read_ipc_stream(io.BytesIO(packed)).to_series()


def refusal(tag: str, body: Node) -> InvalidInputError:
    """The error for a node or a function that is not on the allow-list."""
    if tag.startswith("Anonymous"):
        return python_function()
    prefix = _PREFIXES.get(tag, "")
    if tag in _PREFIXES:
        tag, _ = variant(body)
    name = prefix + re.sub(r"(?<=[A-Za-z])(?=[A-Z])", "_", tag).lower()
    name = _SPELLINGS.get(name, name)
    if name in _PRIVATE_AGGREGATES:
        written = "pl.len()" if name == "len" else f".{name}()"
        return InvalidInputError(
            f"{written} would be an exact statistic of private rows.\n"
            f"Use {_PRIVATE_AGGREGATES[name]}, as the last step of .select(...) or .agg(...)."
            f" {_WITHIN}"
        )
    if name == "qcut":
        return bins_from_data(name)
    if _READS_OTHER_ROWS.match(name):
        return reads_other_rows(name, f"{_OWN_ROW} {_WITHIN}")
    return unsupported(name)


def unknown_form(what: str) -> InvalidInputError:
    return InvalidInputError(
        f"Polars {pl.__version__} describes {what} in a way that Reticent does not know.\n"
        "Leave out its optional arguments, upgrade Reticent, or use an older Polars."
    )


def python_function() -> InvalidInputError:
    return InvalidInputError(
        "A Python function or object (map_elements, map_batches, name.map) cannot be checked "
        "for privacy.\nWrite it with Polars expressions, such as pl.when(...).then(...)."
    )


def reads_other_rows(name: str, fix: str = _OWN_ROW) -> InvalidInputError:
    return InvalidInputError(f"{name} makes one row's value depend on other rows.\n{fix}")


def bins_from_data(name: str) -> InvalidInputError:
    return InvalidInputError(
        f"{name} takes its breaks from private rows.\n"
        "List the breaks yourself, as in .cut([18, 65]) or .bin_intervals([18, 65], labels=False)."
    )


def unsupported(name: str, fix: str = "") -> InvalidInputError:
    fix = fix or "Build it from the expressions that docs/reference/expressions.md lists."
    return InvalidInputError(f"{name} is not supported in a private query.\n{fix}")
