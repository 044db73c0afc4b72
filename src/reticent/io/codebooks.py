"""SPSS, Stata and SAS files, and what their codebooks say of each column."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from reticent.core.errors import DataError
from reticent.io.limits import most_cells, require_dense
from reticent.io.schema import ColumnSpec, match_columns

_SAS = bytes(12) + bytes.fromhex("c2ea8160")
_STARTS = {
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    _SAS: "sas7bdat",
    b"HEADER RECORD*******LIB": "xport",
}
# Stata before version 13, and SPSS's portable files, have no signature.
_SUFFIXES = {".dta": "dta", ".por": "por"}
PROGRAMS = {"sav": "SPSS", "por": "SPSS", "dta": "Stata", "sas7bdat": "SAS", "xport": "SAS"}
_MOST_CODES_IN_A_RANGE = 100
_WIDTH = ".0123456789"

Code = int | float | str


@dataclass(frozen=True)
class Codes:
    """A column's codebook. A program may have made it from the rows, so it is not yet public."""

    keys: list[Code]
    labels: list[str]
    missing: list[Code]


def kind_of(file: Path) -> str | None:
    with file.open("rb") as opened:
        start = opened.read(32)
    signed = (kind for signature, kind in _STARTS.items() if start.startswith(signature))
    return next(signed, _SUFFIXES.get(file.suffix.lower()))


def read_coded(
    file: Path, kind: str, specs: Mapping[str, ColumnSpec], only: bool, encoding: str | None
) -> tuple[pl.DataFrame, dict[str, Codes]]:
    """The rows, with codes in place of labels, and the codebook. With `only`, nothing is inferred.

    A code that the file marks as missing is null, unless it is one of its column's keys.
    """
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f'Reading the {PROGRAMS[kind]} file {file} needs the "stats" extra.\n'
            'In a clone of Reticent, run: pip install ".[stats]"'
        ) from None
    read: Callable[..., Any] = getattr(pyreadstat, f"read_{kind}")
    options: dict[str, object] = {"output_format": "polars"}
    options |= {"encoding": encoding} if encoding and kind != "por" else {}
    options |= {"user_missing": True} if kind == "sav" else {}
    names = read(str(file), metadataonly=True, **options)[1].column_names
    declared = {names[at]: specs[name] for at, name in match_columns(specs, names).items()}
    wanted, size = list(declared) if only else names, file.stat().st_size
    most = most_cells(size) // len(wanted) + 1
    rows, about = read(str(file), usecols=wanted, row_limit=most, **options)
    require_dense(file, rows.height, len(wanted), size)
    labelled = about.variable_value_labels
    if kind == "sas7bdat" and (catalogue := _catalogue(file)):
        formats = pyreadstat.read_sas7bcat(str(catalogue), output_format="polars")[1].value_labels
        # A format's name may be followed by a width, as in SEXF8.
        known = {name.rstrip(_WIDTH): labels for name, labels in formats.items()}
        labelled = {n: known.get(x.rstrip(_WIDTH), {}) for n, x in about.variable_to_label.items()}
    columns, codebook = [], {}
    for column in rows:
        name, spec = column.name, declared.get(column.name, ColumnSpec())
        ranges = [(x["lo"], x["hi"]) for x in about.missing_ranges.get(name, [])]
        is_text = about.readstat_variable_types[name] == "string"
        column = _cleaned(column, is_text, ranges, spec)
        if spec.type == "int" or not (only or spec.type):
            column = _whole(column)
        columns.append(column)
        if codes := _codes(column.dtype, labelled.get(name, {}), ranges):
            codebook[name] = codes
    return pl.DataFrame(columns), codebook


def _catalogue(file: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    beside = file.with_suffix(".sas7bcat"), file.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, beside), None)


def _cleaned(
    column: pl.Series, is_text: bool, ranges: list[tuple[Any, Any]], spec: ColumnSpec
) -> pl.Series:
    if is_text:
        column = column.cast(pl.String).replace("", None)
    elif column.dtype == pl.Null and spec.type not in ("date", "datetime"):
        column = column.cast(pl.Float64)
    if not (is_text or column.dtype.is_numeric()):
        return column
    value = pl.first()
    is_code = [value.is_between(pl.lit(low), pl.lit(high)) for low, high in ranges]
    is_key = [value == x for x in spec.keys or () if isinstance(x, str if is_text else int | float)]
    if not is_code:
        return column
    kept = ~pl.any_horizontal(is_code) | pl.any_horizontal(False, *is_key)
    return column.to_frame().select(pl.when(kept).then(value)).to_series()


def _whole(column: pl.Series) -> pl.Series:
    """SPSS and SAS store every number as a float. Nothing is lost or merged here."""
    if column.dtype.is_float() and ((column == column.floor()) & (column.abs() <= 2**53)).all():
        return column.cast(pl.Int64)
    return column


def _codes(
    dtype: pl.DataType, labels: Mapping[Any, str], ranges: list[tuple[Any, Any]]
) -> Codes | None:
    def as_read(code: Any) -> Any:
        """None for a code that no cell can hold, such as Stata's .a among numbers."""
        if dtype == pl.String:
            return code if isinstance(code, str) and code else None
        if not dtype.is_numeric() or isinstance(code, str) or not math.isfinite(code):
            return None
        return float(code) if dtype.is_float() else int(code) if code == int(code) else None

    missing = []
    for low, high in ranges:
        if low == high:
            missing.append(as_read(low))
        elif dtype.is_integer() and high - low < _MOST_CODES_IN_A_RANGE:
            missing += range(math.ceil(low), math.floor(high) + 1)
    keys = {
        key: label
        for code, label in labels.items()
        if (key := as_read(code)) is not None and not any(a <= key <= b for a, b in ranges)
    }
    listed = sorted({code for code in missing if code is not None})
    return Codes(sorted(keys), [keys[x] for x in sorted(keys)], listed) if keys or listed else None
