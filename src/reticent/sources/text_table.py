"""From cells of text to a typed table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from reticent.base.types import STRING, DataType, Kind, to_polars
from reticent.sources.conversion import check_conversion
from reticent.sources.dates import ISO_UTC, find_format
from reticent.sources.declaration import read_type
from reticent.sources.grid import CELL, Column
from reticent.sources.inference import infer_type
from reticent.sources.layout import ColumnSpec, Layout
from reticent.sources.notes import Notes, counted
from reticent.sources.numbers import find_marks
from reticent.sources.spelling import is_missing, is_one_of, read_text, recode


@dataclass(frozen=True)
class TypedColumn:
    text: Column
    dtype: DataType
    spec: ColumnSpec
    layout: Layout

    def values(self) -> pl.Series:
        cells, read = self.text.cells, read_text(CELL, self.dtype, self.spec, self.layout)
        if self.dtype.is_numeric and self.layout.decimal == ".":
            # A shortcut only: `read_text` gives the same value for every cell that a cast reads.
            plain = cells.cast(to_polars(self.dtype), strict=False)
            if plain.null_count() == cells.null_count():
                cells = plain.fill_nan(None) if self.dtype.kind is Kind.FLOAT else plain
                read = recode(CELL, self.dtype, self.spec)
        return cells.to_frame("cell").lazy().select(read.alias(self.text.name)).collect()[:, 0]

    def unreadable(self) -> tuple[str, int, str] | None:
        """The column's name, how many cells do not fit its type, and the first of them."""
        value = read_text(CELL, self.dtype, replace(self.spec, missing=()), self.layout)
        odd = value.is_null() & ~is_missing(CELL, self.spec)
        if self.dtype.is_text:
            odd |= CELL.str.contains("\ufffd")
        count = self.text.count(odd)
        return (self.text.name, count, self.text.first(odd)) if count else None


def resolve_marks(
    columns: Mapping[str, Column], specs: Mapping[str, ColumnSpec], layout: Layout, notes: Notes
) -> Layout:
    if layout.decimal is not None and layout.thousands is not None:
        return layout
    numeric = [name for name, spec in specs.items() if spec.type in (None, "int", "float")]
    return find_marks([_present(columns[name], specs[name]) for name in numeric], layout, notes)


def resolve_column(
    column: Column, spec: ColumnSpec, dtype: DataType | None, layout: Layout, notes: Notes
) -> TypedColumn:
    """Settle whatever the spec leaves open. `dtype` is a type finer than a spec can name."""
    spelled = column.with_decimal(layout.decimal)
    kind, form = spec.type, spec.format or layout.date_format
    if kind is None and any(isinstance(key, str) for key in spec.keys or ()):
        kind = "string"
    if kind is None:
        kind, form = infer_type(_present(spelled, spec), form, layout, notes)
    if kind not in ("date", "datetime"):
        form = None
    elif form is None:
        form = find_format(_present(column, spec))
    if dtype is None:
        dtype = read_type(column.name, kind)
        if kind == "datetime" and form == ISO_UTC:
            dtype = replace(dtype, zone="UTC")
    check_conversion(column.name, STRING, dtype)
    if spec.keys and dtype.is_text:
        _note_other_keys(column, spec, notes)
    text = spelled if dtype.is_numeric else column
    return TypedColumn(text, dtype, replace(spec, type=kind, format=form), layout)


def _present(column: Column, spec: ColumnSpec) -> Column:
    return column.where(~is_missing(CELL, spec))


def _note_other_keys(column: Column, spec: ColumnSpec, notes: Notes) -> None:
    other = ~is_one_of(CELL, (*(spec.keys or ()), *spec.missing))
    if count := column.count(other):
        notes.add(
            f'"{column.name}" has {counted(count, "cell")} outside its keys, from '
            f"{column.first(other)}. Correct the file, or add to keys or missing."
        )
