"""Casts that give null where Polars would fail or leave a type's range."""

import polars as pl

from reticent.core.plan.expressions import DAY
from reticent.core.plan.types import Kind, to_polars
from reticent.engines.polars.expressions.site import Rule, Site, in_range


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
        case Kind.INT, Kind.DATE | Kind.DATETIME:
            return in_range(x, site.result)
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


RULES: dict[str, Rule] = {"cast": _cast}
