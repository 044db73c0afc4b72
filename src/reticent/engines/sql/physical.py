"""Polars columns to and from the types that hold them in SQL."""

import polars as pl

from reticent.base.types import DataType, Kind, to_polars

_AS_THEY_ARE = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING)


def to_held(values: pl.Expr, dtype: DataType) -> pl.Expr:
    if dtype.item is not None:
        if dtype.item.kind in _AS_THEY_ARE:
            return values
        return values.list.eval(to_held(pl.element(), dtype.item))
    if dtype.kind in (Kind.NULL, Kind.OTHER):
        return values.cast(pl.Boolean)
    return values if dtype.kind in _AS_THEY_ARE else values.to_physical().cast(pl.Int64)


def from_held(values: pl.Expr, dtype: DataType) -> pl.Expr:
    target = to_polars(dtype)
    if dtype.item is not None:
        if dtype.item.kind in _AS_THEY_ARE:
            return values
        return values.list.eval(from_held(pl.element(), dtype.item))
    if dtype.kind in (Kind.NULL, Kind.OTHER):
        return pl.repeat(None, values.len(), dtype=target)
    if dtype.kind is Kind.ENUM:
        return pl.lit(pl.Series(dtype.levels or (), dtype=target)).gather(values)
    return values.cast(target)
