"""Telling which marks a file uses for decimals and thousands."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from reticent.base.errors import DataError
from reticent.sources.grid import CELL, Column
from reticent.sources.layout import THOUSANDS, Layout
from reticent.sources.notes import Notes
from reticent.sources.spelling import plain_number

_NUMERALS = CELL.str.contains(r"^[-+−]?[0-9.,][0-9.,'’\s]*(?:[eE][-+]?[0-9]+)?$")
_MARKED = CELL.str.contains(r"[.,'’\s]")


def find_marks(columns: Sequence[Column], layout: Layout, notes: Notes) -> Layout:
    """Fill in `decimal` and `thousands` from the columns that may hold numbers."""
    marked = [
        column.typed_in().where(_NUMERALS & _MARKED)
        for column in columns
        if column.count(_NUMERALS & _MARKED) and column.mostly(_NUMERALS)
    ]
    implied = {".": ",", ",": "."}.get(layout.thousands or "")
    decimal = layout.decimal or implied or _find_decimal(marked, layout, notes)
    thousands = layout.thousands
    if thousands is None:
        thousands = _find_thousands(marked, decimal, notes)
    return replace(layout, decimal=decimal, thousands=thousands)


def _find_decimal(columns: Sequence[Column], layout: Layout, notes: Notes) -> str:
    marks = THOUSANDS if layout.thousands is None else (layout.thousands,)
    point, comma = (
        pl.any_horizontal(_fits(decimal, mark) for mark in marks if mark != decimal)
        for decimal in ".,"
    )
    # Most files have only plain decimals, which one cheap test settles.
    plain = _fits(".", "")
    if all(column.always(plain) for column in columns) and (
        not columns or any(column.count(~CELL.str.contains(r"\.[0-9]{3}$")) for column in columns)
    ):
        return "."
    points, commas = _count(columns, point & ~comma), _count(columns, comma & ~point)
    if commas > points:
        notes.add(
            f"{_first(columns, comma & ~point)} was taken to show that the decimal mark is a "
            "comma. If it is not, set decimal.",
            doubt=bool(points) or layout.separator == ",",
        )
        return ","
    if not points and _count(columns, point & comma):
        unclear = point & comma & (CELL.str.contains(",") | (layout.separator == ";"))
        unclear &= CELL.str.contains("[.,]")
        if _count(columns, unclear):
            raise DataError(
                f"{_first(columns, unclear)} could have a decimal mark or a thousands mark.\n"
                'Set decimal to "." or ",".'
            )
        if _count(columns, dotted := point & comma & CELL.str.contains("[.]")):
            notes.add(
                f"{_first(columns, dotted)} was read with a decimal point. "
                'If the point marks thousands, set decimal to ",".'
            )
    return "."


def _find_thousands(columns: Sequence[Column], decimal: str, notes: Notes) -> str:
    unread = [column.where(~_fits(decimal, "")) for column in columns]
    unread = [column for column in unread if len(column.cells)]
    counts = {mark: _count(unread, _fits(decimal, mark)) for mark in THOUSANDS if mark != decimal}
    best = max(counts, key=counts.__getitem__)
    if not counts[best]:
        return ""
    notes.add(
        f'{_first(unread, _fits(decimal, best))} was taken to show that "{best}" marks thousands. '
        'If it does not, set thousands to "".'
    )
    return best


def _fits(decimal: str, thousands: str) -> pl.Expr:
    return plain_number(CELL, decimal, thousands).cast(pl.Float64, strict=False).is_not_null()


def _count(columns: Sequence[Column], test: pl.Expr) -> int:
    return sum(column.count(test) for column in columns)


def _first(columns: Sequence[Column], test: pl.Expr) -> str:
    column = next(column for column in columns if column.count(test))
    return f'In "{column.name}", {column.first(test)}'
