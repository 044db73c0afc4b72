"""Reading a CSV file into a typed table."""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import polars as pl

from reticent.base.errors import DataError, quoted
from reticent.base.types import STRING, DataType, Kind, to_polars
from reticent.sources.conversion import check_conversion, convert
from reticent.sources.csv_records import read_records, without_blank_lines
from reticent.sources.declaration import read_declaration
from reticent.sources.inference import infer_types


def read_csv(path: Path, schema: object) -> pl.DataFrame:
    """Read the whole file now, so that nothing in it can make a later query fail."""
    names = _column_names(path)
    slots = [str(position) for position in range(len(names))]
    declared = read_declaration(schema, names)
    for name, dtype in declared.items():
        check_conversion(name, STRING, dtype)
    types = {slots[names.index(name)]: dtype for name, dtype in declared.items()}
    if undeclared := [slot for slot in slots if slot not in types]:
        types |= infer_types(_text_blocks(path, slots), undeclared)
    table = pl.concat(
        pl.DataFrame([_typed(column, types[column.name]) for column in block])
        for block in _text_blocks(path, slots)
    )
    table.columns = names
    return table


def _typed(text: pl.Series, dtype: DataType) -> pl.Series:
    if dtype.is_numeric:
        # A shortcut only: `convert` gives the same value for every cell that a cast can read.
        plain = text.cast(to_polars(dtype), strict=False)
        if plain.null_count() == text.null_count():
            return plain.fill_nan(None) if dtype.kind is Kind.FLOAT else plain
    parsed = convert(pl.col(text.name), STRING, dtype).alias(text.name)
    return text.to_frame().lazy().select(parsed).collect().to_series()


def _column_names(path: Path) -> list[str]:
    header, rows = islice(read_records(path), 2)
    try:
        names = next(csv.reader([header.decode(errors="replace")]))
    except csv.Error as error:
        raise DataError(
            f"The first line of {path} is not a header: {error}.\nMake it name the columns."
        ) from error
    if names.count("") > 1:
        # Spreadsheets pad their rows with empty cells.
        while len(names) > 1 and not names[-1]:
            names.pop()
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"The header of {path} repeats {quoted(repeated)}.\nGive each column its own name."
        )
    if len(names) == 1 and _mostly_several_cells(rows):
        raise DataError(
            f"The first line of {path} names one column, but the rows have several.\n"
            "Remove any title above the header, and quote cells that hold a comma."
        )
    return names


def _mostly_several_cells(records: bytes) -> bool:
    cells = _as_text(records, ["0", "1"])
    return 2 * cells["1"].count() > cells["0"].count()


def _text_blocks(path: Path, slots: list[str]) -> Iterator[pl.DataFrame]:
    for records in islice(read_records(path), 1, None):
        yield _as_text(records, slots)


def _as_text(records: bytes, slots: list[str]) -> pl.DataFrame:
    """Split records into cells. Short rows are filled with nulls, and long ones are cut."""
    text = ",".join(slots).encode() + b"\n" + records
    return pl.read_csv(
        without_blank_lines(text) if len(slots) > 1 else text,
        infer_schema=False,
        truncate_ragged_lines=True,
        encoding="utf8-lossy",
    )
