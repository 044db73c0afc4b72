"""SPSS, Stata and SAS files, and what their codebooks say of each column."""

import math
import pickle
import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from reticent.core.errors import DataError
from reticent.io.limits import most_cells, most_unpacked, require_dense, too_large_unpacked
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

_DAY = 86_400 * 10**6
_FIRST_DAYS = {"SPSS": date(1582, 10, 14), "Stata": date(1960, 1, 1), "SAS": date(1960, 1, 1)}
# By a column's format, without its width: the type, and the microseconds in one stored unit.
_MOMENTS = {
    "SPSS": [("[AEJS]?DATE", pl.Date, 10**6), ("DATETIME|YMDHMS", pl.Datetime, 10**6)],
    "Stata": [("%-?t?d.*", pl.Date, _DAY), ("%-?t[cC](?!HH:MM(:SS)?$).*", pl.Datetime, 1000)],
    "SAS": [
        ("DATE|WEEKDAT[EX]|(MMDDYY|DDMMYY|YYMMDD)[BCDNPS]?|(IS|[BE])8601DA", pl.Date, _DAY),
        ("DATETIME|DTDATE|DATEAMPM|MDYAMPM|(IS|[BE])8601D[NT]", pl.Datetime, 10**6),
    ],
}
_READER = """
import pickle, sys
sys.path[:], kind, file, options = pickle.load(sys.stdin.buffer)
import pyreadstat
try:
    answer = getattr(pyreadstat, "read_" + kind)(file, output_format="dict", **options)
except Exception as error:
    answer = str(error) or type(error).__name__
pickle.dump(answer, sys.stdout.buffer)
"""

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
        import pyreadstat  # noqa: F401
    except ImportError:
        raise DataError(
            f'Reading the {PROGRAMS[kind]} file {file} needs the "stats" extra.\n'
            'In a clone of Reticent, run: pip install ".[stats]"'
        ) from None
    if kind == "xport" and file.stat().st_size % 80:
        raise ValueError("It ends within a record.")  # It does not say how many rows it has.
    options: dict[str, object] = {"disable_datetime_conversion": True}
    options |= {"encoding": encoding} if encoding and kind != "por" else {}
    options |= {"user_missing": True} if kind == "sav" else {}
    about = _read_apart(kind, file, metadataonly=True, **options)[1]
    names = about.column_names
    declared = {names[at]: specs[name] for at, name in match_columns(specs, names).items()}
    wanted, size = list(declared) if only else names, file.stat().st_size
    fitting = most_unpacked(size) // max(1, sum(about.variable_storage_width[x] for x in wanted))
    most = min(most_cells(size) // len(wanted), fitting) + 1
    rows, about = _read_apart(kind, file, usecols=wanted, row_limit=most, **options)
    height = len(rows[wanted[0]])
    require_dense(file, height, len(wanted), size)
    if height > fitting:
        raise too_large_unpacked(file, size, "Save it again without compression.")
    labelled = about.variable_value_labels
    if kind == "sas7bdat" and (catalogue := _catalogue(file)):
        formats = _read_apart("sas7bcat", catalogue)[1].value_labels
        # A format's name may be followed by a width, as in SEXF8.
        known = {name.rstrip(_WIDTH): labels for name, labels in formats.items()}
        labelled = {n: known.get(x.rstrip(_WIDTH), {}) for n, x in about.variable_to_label.items()}
    columns, codebook = [], {}
    for name in list(rows):
        spec, stored = declared.get(name, ColumnSpec()), about.readstat_variable_types[name]
        ranges = [(x["lo"], x["hi"]) for x in about.missing_ranges.get(name, [])]
        column = _cleaned(_stored(name, rows.pop(name), stored), ranges, spec)
        column = _dated(column, PROGRAMS[kind], about.original_variable_types[name])
        if not (only or spec.type) and _is_whole(column):
            column = column.cast(pl.Int64)
        elif spec.type == "string" and column.dtype.is_float():
            column = column.cast(pl.String).str.strip_suffix(".0")
        columns.append(column)
        if codes := _codes(column.dtype, labelled.get(name, {}), ranges):
            codebook[name] = codes
    return pl.DataFrame(columns), codebook


def _read_apart(kind: str, file: Path, **options: object) -> Any:
    """ReadStat can crash on a damaged file, so it runs in a process of its own."""
    request = pickle.dumps((sys.path, kind, str(file), options))
    done = subprocess.run([sys.executable, "-Pc", _READER], input=request, capture_output=True)
    answer = "Its reader crashed." if done.returncode else pickle.loads(done.stdout)
    if isinstance(answer, str) and re.search("(?i)encoding|codec|character set", answer):
        raise DataError(
            f"The text in {file} is not in the encoding that was assumed.\n"
            'Set encoding to the one that it was saved in, such as "cp1252".'
        )
    if isinstance(answer, str):
        raise ValueError(answer)
    return answer


def _catalogue(file: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    beside = file.with_suffix(".sas7bcat"), file.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, beside), None)


def _stored(name: str, cells: Any, stored: str) -> pl.Series:
    """The type comes from the file's header, whatever the rows hold."""
    if stored == "string":
        return pl.Series(name, list(cells), pl.String).replace("", None)
    numbers = pl.Series(name, cells, pl.Float64).fill_nan(None)
    return numbers.cast(pl.Int64) if stored.startswith("int") else numbers


def _dated(column: pl.Series, program: str, form: str | None) -> pl.Series:
    """Numbers that are shown as dates, as dates. One that is out of range becomes null."""
    start = (_FIRST_DAYS[program] - date(1970, 1, 1)).days * _DAY
    for pattern, dtype, unit in _MOMENTS[program]:
        if column.dtype.is_numeric() and re.fullmatch(pattern, (form or "").rstrip(_WIDTH)):
            count = pl.first().cast(pl.Float64)
            count = pl.when((count * unit).abs() < 2**60).then(count)
            part = ((count - count.floor()) * unit).round().cast(pl.Int64)
            moment = (count.floor().cast(pl.Int64) * unit + part + start).cast(pl.Datetime("us"))
            return column.to_frame().select(moment.cast(dtype)).to_series()
    return column


def _cleaned(column: pl.Series, ranges: list[tuple[Any, Any]], spec: ColumnSpec) -> pl.Series:
    is_text = column.dtype == pl.String
    value = pl.first()
    is_code = [value.is_between(pl.lit(low), pl.lit(high)) for low, high in ranges]
    is_key = [value == x for x in spec.keys or () if isinstance(x, str if is_text else int | float)]
    if not is_code:
        return column
    kept = ~pl.any_horizontal(is_code) | pl.any_horizontal(False, *is_key)
    return column.to_frame().select(pl.when(kept).then(value)).to_series()


def _is_whole(column: pl.Series) -> bool:
    """SPSS and SAS store every number as a float."""
    return column.dtype.is_float() and ((column == column.floor()) & (column.abs() <= 2**53)).all()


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
