"""From cells of text to a typed table of records."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from reticent.core.plan.types import STRING, DataType, Kind, to_polars
from reticent.io.conversion import (
    ISO_UTC,
    check_conversion,
    folded,
    is_missing,
    is_one_of,
    read_text,
    recode,
)
from reticent.io.grid import CELL, Grid, Notes, TextColumn, counted, shown
from reticent.io.inference import find_format, find_marks, infer_type
from reticent.io.schema import ColumnSpec, Layout, read_type

TOTAL = r"(?i)^(?:(?:grand |sub-?)?totals?|sum|summe|gesamt|totaal|totale):?$"


@dataclass(frozen=True)
class TypedColumn:
    text: TextColumn
    dtype: DataType
    spec: ColumnSpec
    layout: Layout

    def values(self) -> pl.Series:
        if (plain := self.plain(self.text.cells)) is not None:
            return plain
        return self._read(self.text.cells, read_text(CELL, self.dtype, self.spec, self.layout))

    def plain(self, cells: pl.Series) -> pl.Series | None:
        """A shortcut only: `read_text` gives the same value for every cell that a cast reads."""
        if not (self.dtype.is_numeric and self.layout.decimal == "."):
            return None
        plain = cells.cast(to_polars(self.dtype), strict=False)
        if plain.null_count() != cells.null_count():
            return None
        plain = plain.fill_nan(None) if self.dtype.kind is Kind.FLOAT else plain
        return self._read(plain, recode(CELL, self.dtype, self.spec))

    def _read(self, cells: pl.Series, read: pl.Expr) -> pl.Series:
        return cells.to_frame("cell").lazy().select(read.alias(self.text.name)).collect()[:, 0]

    def odd(self) -> pl.Expr:
        """Whether a cell does not fit its type."""
        value = read_text(CELL, self.dtype, replace(self.spec, missing=()), self.layout)
        odd = value.is_null() & ~is_missing(CELL, self.spec)
        return odd | CELL.str.contains("\ufffd") if self.dtype.is_text else odd

    def unreadable(self) -> tuple[str, int, str] | None:
        """The column's name, how many cells do not fit its type, and the first of them."""
        count = self.text.count(self.odd())
        return (self.text.name, count, self.text.first(self.odd())) if count else None


def resolve_marks(
    columns: Mapping[str, TextColumn], specs: Mapping[str, ColumnSpec], layout: Layout, notes: Notes
) -> Layout:
    if layout.decimal is not None and layout.thousands is not None:
        return layout
    numeric = [name for name, spec in specs.items() if spec.type in (None, "int", "float")]
    return find_marks([_present(columns[name], specs[name]) for name in numeric], layout, notes)


def resolve_column(
    column: TextColumn, spec: ColumnSpec, dtype: DataType | None, layout: Layout, notes: Notes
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


def _present(column: TextColumn, spec: ColumnSpec) -> TextColumn:
    return column.where(~is_missing(CELL, spec))


def _note_other_keys(column: TextColumn, spec: ColumnSpec, notes: Notes) -> None:
    other = ~is_one_of(CELL, (*(spec.keys or ()), *spec.missing))
    if count := column.count(other):
        notes.add(
            f'"{column.name}" has {counted(count, "cell")} outside its keys, from '
            f"{column.first(other)}. Correct the file, or add to keys or missing."
        )


def drop_non_records(
    grid: Grid, specs: Mapping[int, ColumnSpec], footer: str | None, notes: Notes
) -> tuple[Grid, str, str]:
    """Drop blank rows and the footer. Gives that footer, and the one that would be detected.

    Under a given `footer`, each row is judged by its own cells. `specs` goes by position.
    """
    leading = grid.cells.select(pl.coalesce(pl.all()).alias("cell"))
    # Where there is one column, a blank line is how a missing value is written.
    several = len(grid.names) > 1
    blank = leading["cell"].is_null() & several
    declared = is_one_of(CELL, filter(None, (footer or "").split("|")))
    tests = leading.select(usual=CELL.str.contains(TOTAL), declared=declared).fill_null(False)
    likely = tests["usual"] & several
    if likely.any():
        likely &= grid.cells.select(_is_total(specs)).to_series()
    labels = leading.select(folded(CELL)).to_series()
    # A label that other rows have too, or that has records below it, is a value like any other.
    last_record = (~blank & ~likely).arg_true().max()
    is_value = pl.int_range(len(labels), eager=True) <= (-1 if last_record is None else last_record)
    is_value &= ~labels.str.contains("^(?:sub|grand)").fill_null(False)
    values = labels.filter(tests["usual"] & is_value)
    found = likely & ~labels.is_in(values.implode()).fill_null(False)
    total = found if footer is None else tests["declared"] & (likely | ~tests["usual"])

    def labelled(rows: pl.Series) -> str:
        return "|".join(leading["cell"].filter(rows).unique(maintain_order=True))

    def first(rows: pl.Series) -> str:
        return f"{shown(leading['cell'].filter(rows)[0])} on line {grid.lines.filter(rows)[0]}"

    if blank.any():
        line = grid.lines.filter(blank)[0]
        notes.add(f"Skipped {counted(int(blank.sum()), 'blank row')}, from line {line}.")
    if total.any():
        notes.add(
            f"Skipped {counted(int(total.sum()), 'total row')}, from {first(total)}. "
            'If that is a value like any other, set footer to "".',
            doubt=footer is None,
        )
    if (kept := likely & ~total).any():
        notes.add(
            f"Kept {counted(int(kept.sum()), 'row')} like {first(kept)}. If those are totals and "
            f'not records, set footer to "{labelled(likely)}".',
            doubt=footer is None and kept.sum() < 3,
        )
    return (
        grid.without(blank | total),
        labelled(found) if footer is None else footer,
        labelled(found),
    )


def _is_total(specs: Mapping[int, ColumnSpec]) -> pl.Expr:
    """Whether the label is the row's only word, and is not a declared key."""
    words = pl.sum_horizontal(pl.all().str.contains(r"\p{L}{2}"))
    keys = (
        (is_one_of(pl.nth(position), spec.keys) & folded(pl.nth(position)).str.contains(TOTAL))
        for position, spec in specs.items()
        if spec.keys
    )
    return (words == 1) & ~pl.any_horizontal(pl.lit(False), *keys).fill_null(False)


def note_long_rows(grid: Grid, notes: Notes, *, doubt: bool) -> None:
    for position in range(len(grid.names), grid.cells.width):
        extra = grid.column(position, "")
        if rows := extra.cells.count():
            notes.add(
                f"Cut the cells past the last named column in {counted(rows, 'row')}, from "
                f"{extra.first(CELL.is_not_null())}. Quote any cell that holds the separator, "
                "and check header_row and row_names.",
                doubt=doubt,
            )
            return


def note_last_row(grid: Grid, table: pl.DataFrame, notes: Notes) -> None:
    """Point out a last row that looks like a footnote or an unlabelled total. It is kept."""
    if table.height < 4:
        return
    filled = grid.cells.select(pl.sum_horizontal(pl.all().is_not_null())).to_series()
    first = grid.cells.item(-1, 0)
    sums = [column for column in table if _ends_in_its_sum(column)]
    if first and filled[-1] == 1 and (filled[:-1] > 2).all():
        what = f"holds only {shown(first)}"
    # In a short table, one column may add up by chance.
    elif len(sums) > 1 or (sums and (table.height > 10 or not first)):
        what = f'holds {sums[0][-1]}, the total of "{sums[0].name}"'
    else:
        return
    notes.add(
        f"Line {grid.lines[-1]} {what}, and was read as a row. If it is not one, delete it.",
        doubt=True,
    )


def _ends_in_its_sum(column: pl.Series) -> bool:
    if not column.dtype.is_numeric() or not column[-1]:
        return False
    above = column[:-1].cast(pl.Float64)
    return (above != 0).sum() > 2 and bool(abs(float(above.sum()) / column[-1] - 1) < 1e-9)
