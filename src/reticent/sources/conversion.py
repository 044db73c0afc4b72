"""From the type that a column has to the type that was declared for it."""

import polars as pl

from reticent.base.errors import InvalidInputError
from reticent.base.types import DataType, Kind, to_polars
from reticent.sources.cleaning import clean
from reticent.sources.parsing import PARSED_KINDS, in_zone, parse, whole

_NUMBERS = {Kind.BOOL, Kind.INT, Kind.FLOAT}
_MOMENTS = {Kind.DATE, Kind.DATETIME}


def check_conversion(name: str, found: DataType, wanted: DataType) -> None:
    """Refuse, from the two types alone, what `convert` cannot do."""
    kinds = {found.kind, wanted.kind}
    via_text = (found.is_text or wanted.is_text) and kinds.issubset(PARSED_KINDS)
    if found == wanted or found.kind is Kind.NULL or via_text:
        return
    if not (kinds <= _NUMBERS or kinds <= _MOMENTS):
        raise InvalidInputError(
            f'The column "{name}" holds {found}, which cannot be read as {wanted}.\n'
            "Declare another type, or leave the column out of schema=."
        )


def convert(column: pl.Expr, found: DataType, wanted: DataType) -> pl.Expr:
    """Convert a cleaned column row by row. A value with no counterpart becomes null."""
    if found == wanted:
        return column
    if found.kind is Kind.NULL:
        return column.cast(to_polars(wanted))
    if found.is_text or wanted.is_text:
        return parse(column.cast(pl.String), wanted)
    if wanted.kind is Kind.BOOL:
        return pl.when(column == 1).then(True).when(column == 0).then(False)
    if (found.kind, wanted.kind) == (Kind.FLOAT, Kind.INT):
        return whole(column)
    if wanted.kind is Kind.DATE:
        return column.dt.date()
    if wanted.kind is Kind.DATETIME and found.zone is None:
        return clean(in_zone(column.cast(pl.Datetime("us")), wanted.zone), to_polars(wanted))
    return clean(column.cast(to_polars(wanted), strict=False), to_polars(wanted))
