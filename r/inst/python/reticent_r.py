"""The Python end of the R package: it carries columns and values across, and decides nothing.

A column travels as bytes with a mask, since reticulate alone loses NA and 64-bit integers.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

import reticent as dp
from reticent.core.stability.rules import describe
from reticent.framework import combinators, distances, domains
from reticent.frontends.frame import by_lineage

_STORED = {"logical": np.int32, "integer": np.int32, "integer64": np.int64, "text": np.int32}
_ATOMS = {int: pl.Int64, float: pl.Float64, str: pl.String, bool: pl.Boolean}
_CLASSES = {
    dp.Transformation: "transformation",
    dp.Measurement: "measurement",
    combinators.Odometer: "odometer",
    combinators.Queryable: "queryable",
    distances.Metric: "metric",
    distances.Measure: "measure",
    distances.PrivacyProfile: "privacy_profile",
    domains.Domain: "domain",
}


# Columns


def series(
    kind: str, data: bytes, missing: bytes, texts: bytes, is_enum: bool, zone: str | None
) -> pl.Series:
    """The type follows from `kind` alone. Text is a position in `texts`, which end in NUL."""
    values = pl.Series(np.frombuffer(data, _STORED.get(kind, np.float64)).copy())
    values = values.scatter(np.flatnonzero(np.frombuffer(missing, np.uint8)), None)
    match kind:
        case "logical":
            return values.cast(pl.Boolean)
        case "integer":
            return values.cast(pl.Int64)
        case "text":
            known = bytes(texts).decode(errors="replace").split("\0")[:-1]
            return pl.Series(known, dtype=pl.Enum(known) if is_enum else pl.String).gather(values)
        case "Date":
            return values.floor().cast(pl.Int32, strict=False).cast(pl.Date)
        case "POSIXct":
            moments = _microseconds(values).cast(pl.Datetime("us", "UTC"))
            return moments.dt.convert_time_zone(zone or "UTC")
        case "difftime":
            return _microseconds(values).cast(pl.Duration("us"))
    return values


def _microseconds(seconds: pl.Series) -> pl.Series:
    whole = seconds.floor()
    whole = whole.set((whole.abs() > 9e12).fill_null(False), None).cast(pl.Int64, strict=False)
    return whole * 10**6 + ((seconds - whole) * 1e6).round().cast(pl.Int64, strict=False)


def frame(names: list[str], columns: list[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def packed(values: pl.Series) -> dict[str, Any]:
    """A column as the parts from which R makes a vector."""
    # Polars would read a name such as ^x$ as a pattern.
    values, dtype = values.alias("values"), values.dtype
    parts: dict[str, Any] = {"missing": bytearray(values.is_null().to_numpy().tobytes())}
    if isinstance(dtype, pl.List):
        items = [values.explode().clear() if x is None else x for x in values]
        return {"kind": "list", "items": list(map(packed, items))}
    if dtype.is_nested() or dtype in (pl.Object, pl.Binary):
        return {"kind": "list", "items": []}
    if isinstance(dtype, pl.Enum):
        parts["levels"] = dtype.categories.to_list()
    if dtype.is_integer():
        kind = "integer64"
    elif dtype.is_numeric():
        kind = "double"
    elif dtype in (pl.Boolean, pl.Null):
        kind = "logical"
    elif dtype == pl.Date:
        kind = "Date"
    elif isinstance(dtype, pl.Datetime):
        kind, parts["zone"] = "POSIXct", dtype.time_zone or "UTC"
        values = _seconds(values.dt.epoch("us"))
    elif dtype in (pl.Duration, pl.Time):
        kind, values = "difftime", _seconds(values.cast(pl.Duration("us")).cast(pl.Int64))
    else:
        return parts | {"kind": "text", "texts": values.cast(pl.String).fill_null("").to_list()}
    stored = values.cast(pl.Int64 if kind == "integer64" else pl.Float64).fill_null(0)
    return parts | {"kind": kind, "data": bytearray(stored.to_numpy().tobytes())}


def _seconds(microseconds: pl.Series) -> pl.Series:
    return microseconds // 10**6 + pl.Series((microseconds % 10**6).to_numpy() / 1e6)


def packed_frame(table: pl.DataFrame | pl.Schema) -> list[dict[str, Any]]:
    """A schema gives columns with no rows."""
    columns = table.to_frame() if isinstance(table, pl.Schema) else table
    return [packed(each) | {"name": each.name} for each in columns]


# What a declaration says


def with_declared_keys(context: dp.Context) -> dp.Context:
    """The verbs then take a declaration's keys, as SQL does."""
    context._hints = replace(context._hints, keys_in_python=bool(context._hints.keys))
    return context


def declared_bounds(query: dp.Query, name: str) -> tuple[float, float] | None:
    """Those of a column that the query still holds unchanged."""
    catalog = query._curator.catalog
    column = describe(query._rows.table, catalog).columns[name]
    return by_lineage(query._hints.bounds, catalog).get(column)


def column_names(context: dp.Context) -> list[list[str]]:
    return [list(table.schema) for table in context._curator.catalog.values()]


def small_integers(context: dp.Context) -> list[str]:
    """The columns whose declared keys are all integers that R can hold."""
    return [
        name
        for name, keys in context._hints.keys.items()
        if all(isinstance(key, int) and abs(key) < 2**31 for key in keys)
    ]


def is_by_person(query: dp.Query, names: list[str]) -> bool:
    return query.group_by(names)._is_by_person


# Plain values


def member(values: pl.Series, domain: object, names: pl.Series | None = None) -> Any:
    """An R vector in the form that `domain` holds. One that does not fit is left to be refused."""
    if isinstance(domain, domains.MapDomain) and names is not None:
        kind = _atom_type(domain.key_domain)
        keys = names.cast(pl.Int64, strict=False) if kind is int else names
        keys = names.replace_strict({"TRUE": True}, default=False) if kind is bool else keys
        return dict(zip(keys, _atoms(values, domain.value_domain), strict=True))
    if isinstance(domain, domains.VectorDomain):
        return _atoms(values, domain.element_domain)
    atoms = _atoms(values, domain)
    is_single = len(atoms) == 1 and not isinstance(domain, domains.BitVectorDomain)
    return atoms[0] if is_single else atoms


def _atoms(values: pl.Series, domain: object) -> list[Any]:
    """R writes 1 for a double, and NA where a float domain has NaN."""
    kind = _atom_type(domain)
    if kind is float and isinstance(domain, domains.AtomDomain):
        return values.fill_null(float("nan")).to_list()
    if kind is int and values.dtype.is_float():
        return [int(x) if x is not None and x.is_integer() else x for x in values]
    return values.to_list()


def _atom_type(domain: object) -> type | None:
    inner = getattr(domain, "element_domain", None) or getattr(domain, "value_domain", None)
    return _atom_type(inner) if inner else getattr(domain, "T", None)


def described(value: Any, domain: object = None) -> dict[str, Any]:
    """Any value as a tree from which R makes its own. `domain` types an empty or missing one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, pl.DataFrame):
        return {"form": "frame", "columns": packed_frame(value)}
    if isinstance(value, bytes):
        return {"form": "raw", "data": bytearray(value)}
    if isinstance(value, Mapping):
        names = [str(key).upper() if isinstance(key, bool) else str(key) for key in value]
        return described(list(value.values()), domain) | {"names": names}
    dtype = _ATOMS.get(_atom_type(domain))
    if value is None and dtype is None:
        return {"form": "null"}
    items = value if isinstance(value, list | tuple) else [value]
    items = [x.item() if isinstance(x, np.generic) else x for x in items]
    items = [float(x) if isinstance(x, Fraction) else x for x in items]
    kinds = {type(x) for x in items if x is not None}
    if not isinstance(value, tuple) and len(kinds) < 2 and kinds <= _ATOMS.keys():
        dtype = _ATOMS[kinds.pop()] if kinds else dtype or pl.Float64
        return {"form": "vector", "column": packed(pl.Series(items, dtype=dtype))}
    if isinstance(value, list | tuple):
        return {"form": "list", "items": [described(each) for each in items]}
    name = next((name for kind, name in _CLASSES.items() if isinstance(value, kind)), None)
    return {"form": name or ("function" if callable(value) else "other"), "object": value}


class RError(Exception):
    """An R function failed. R keeps the condition, and signals it again."""


def callback(function: Callable[..., list[Any]]) -> Callable[..., Any]:
    """An R function that returns its result, or its error, in a list of one."""

    def called(*arguments: Any) -> Any:
        (result,) = function(*arguments)
        if isinstance(result, BaseException):
            raise result
        return result

    return called
