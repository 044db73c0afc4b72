"""Expand pl.all(), pl.col("a", "b") and other selectors against a schema."""

import polars as pl

from reticent.base.errors import InvalidInputError, unknown_column
from reticent.base.types import Kind, Schema
from reticent.frontends.polars_adapter.constants import read_type
from reticent.frontends.polars_adapter.refusals import unsupported
from reticent.frontends.polars_adapter.tree import Node, fields, items, variant

_FAMILIES = {
    "Numeric": (Kind.INT, Kind.FLOAT),
    "Integer": (Kind.INT,),
    "Float": (Kind.FLOAT,),
    "Temporal": (Kind.DATE, Kind.DATETIME, Kind.DURATION),
    "Enum": (Kind.ENUM,),
}

# A schema no longer tells narrower types from these.
_EXACT_TYPES = ("Int64", "Float64", "String", "Boolean", "Date", "Datetime", "Duration", "Enum")


def select(selector: Node, schema: Schema) -> list[str]:
    """The names that a selector picks, in Polars' order."""
    tag, body = variant(selector)
    if tag in ("Wildcard", "Empty"):
        return list(schema) if tag == "Wildcard" else []
    if tag == "ByName":
        names, strict = fields("pl.col", body, "names", "strict")
        if strict and (missing := [name for name in names if name not in schema]):
            raise unknown_column(missing[0], schema)
        return [name for name in dict.fromkeys(names) if name in schema]
    if tag == "ByIndex":
        return _by_index(schema, *fields("pl.nth", body, "indices", "strict"))
    if tag == "Matches":
        return _matching(schema, body)
    if tag == "ByDType":
        return _by_type(schema, *variant(body))
    if tag not in ("Union", "Difference", "Intersect", "ExclusiveOr"):
        raise unsupported(f"The selector {tag}", "Name the columns.")
    left, right = (select(side, schema) for side in items("a selector", body, 2))
    if tag in ("Difference", "Intersect"):
        return [name for name in left if (name in right) == (tag == "Intersect")]
    picked = {*left, *right} if tag == "Union" else {*left} ^ {*right}
    return [name for name in schema if name in picked]


def _by_index(schema: Schema, indices: list[int], strict: bool) -> list[str]:
    names = list(schema)
    valid = [index for index in indices if -len(names) <= index < len(names)]
    if strict and valid != indices:
        raise InvalidInputError(f"The table has {len(names)} columns, too few for {indices}.")
    return [names[index] for index in valid]


def _matching(schema: Schema, pattern: str) -> list[str]:
    names = pl.Series(list(schema), dtype=pl.String)
    try:
        return names.filter(names.str.contains(pattern)).to_list()
    except pl.exceptions.PolarsError:
        raise InvalidInputError(
            f"{pattern!r} is not a usable regular expression.\nCorrect it, or name the columns."
        ) from None


def _by_type(schema: Schema, family: str, types: Node) -> list[str]:
    if family in _FAMILIES:
        return [name for name, dtype in schema.items() if dtype.kind in _FAMILIES[family]]
    if family != "AnyOf" or any(variant(each)[0] not in _EXACT_TYPES for each in types):
        raise unsupported(
            "Selecting columns by that type",
            "Name the columns, or use cs.numeric(), cs.integer(), cs.float() or cs.string().",
        )
    wanted = [read_type(each) for each in types]
    kinds = {dtype.kind for dtype in wanted} - {Kind.ENUM, Kind.DATETIME}
    return [name for name, dtype in schema.items() if dtype.kind in kinds or dtype in wanted]
