"""A PostgreSQL table or view, read by one statement, and the copy that keeps it as it was."""

import io
import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from reticent.core.errors import DataError, InvalidInputError
from reticent.io.schema import match_columns

_SETTINGS = (
    "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL DateStyle = ISO;"
    " SET LOCAL TimeZone = UTC; SET LOCAL extra_float_digits = 3"
)
_MOMENT = "%Y-%m-%d %H:%M:%S%.f"
_NUMBERS = "reticent numbers"
"""A key of the copy's metadata: the columns of numbers that it keeps exactly, as text."""

# By the start of the SQLSTATE.
_CAUSES = {
    ("42P01", "3F000", "42602", "42601", "0A000"): "has no such table or view.\nWrite it as in "
    "SQL, such as hr.staff, with double quotes around a name that has capitals.",
    ("42501",): "does not let this user read it.\nGrant SELECT on it, or connect as another user.",
    ("57014", "55P03"): "cancelled the reading.\nRaise this user's statement_timeout.",
    ("22",): "failed on one of the rows.\nCorrect the view, or the text's encoding.",
}


def is_database(source: object) -> bool:
    return isinstance(source, str) and source.startswith(("postgresql://", "postgres://"))


def fetch(
    url: str,
    table: str | None,
    names: Collection[str] | None,
    folder: Path | None = None,
    limit: int | None = None,
) -> IO[bytes]:
    """These columns, or all, as Parquet: in a nameless file in `folder`, or else in memory."""
    if not isinstance(table, str) or not table:
        raise InvalidInputError(
            "A database needs the name of a table or a view.\n"
            'Give table = "staff" in a declaration, table= in dp.scan, or --table in init.'
        )
    with _writing(folder), _scratch(folder) as text:
        with _transaction(url, table) as cursor:
            columns = _copy(cursor, table, names, limit, text)
        text.flush()
        text.seek(0)
        slots = dict.fromkeys(map(str, range(len(columns) + 1)), pl.String())
        rows = pl.scan_csv(text, has_header=True, schema=slots).select(
            _typed(pl.nth(at), each).alias(each.name) for at, each in enumerate(columns, 1)
        )
        numbers = [x.name for x in columns if _kind(x) == "numeric" and _exact_type(x) is None]
        copy = _scratch(folder)
        rows.sink_parquet(copy, metadata={_NUMBERS: json.dumps(numbers)})
        copy.flush()
    return copy


def open_copy(copy: IO[bytes] | Path) -> tuple[pl.LazyFrame, list[str]]:
    """Its rows, and the columns of text that are read as floats unless they are declared."""
    if not isinstance(copy, Path):
        copy.seek(0)
    numbers = json.loads(pl.read_parquet_metadata(copy)[_NUMBERS])
    if not isinstance(copy, Path):
        copy.seek(0)
    return pl.scan_parquet(copy, glob=False, hive_partitioning=False), numbers


def keep(copy: IO[bytes], path: Path) -> None:
    """The file appears whole, and is for its owner alone to read from its first byte."""
    with _writing(path.parent):
        handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
        try:
            with open(handle, "wb") as file:
                copy.seek(0)
                shutil.copyfileobj(copy, file)
                file.flush()
                os.fsync(handle)
            os.replace(draft, path)
        finally:
            Path(draft).unlink(missing_ok=True)


def _scratch(folder: Path | None) -> IO[bytes]:
    if folder is None:
        return io.BytesIO()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return tempfile.TemporaryFile(dir=folder)


@contextmanager
def _writing(folder: Path | None) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidInputError(
            f"The copy of the rows cannot be written in {folder}: {error.strerror or error}.\n"
            "Mend that, or name another folder as copy_in."
        ) from None


@contextmanager
def _transaction(url: str, table: str) -> Iterator[Any]:
    """No message holds a part of the URL or of the server's own words, which may quote a row."""
    try:
        import psycopg
    except ImportError:
        raise InvalidInputError(
            'Reading from PostgreSQL needs the "postgres" extra.\n'
            'In a clone of Reticent, run: pip install ".[postgres]"'
        ) from None
    from reticent.core.ledger.postgres import connect, unreachable

    try:
        with connect(url) as connection, connection.transaction(), connection.cursor() as cursor:
            cursor.execute(_SETTINGS)
            yield cursor
    except (psycopg.Error, UnicodeError) as error:
        state = getattr(error, "sqlstate", None) or ""
        causes = [cause for states, cause in _CAUSES.items() if state.startswith(states)]
        lost = unreachable(error, "Check the server, and try again.")
        failed = f"failed with {type(error).__name__} ({state}).\nIts log says why."
        cause = causes[0] if causes else lost or failed
        kind = DataError if state.startswith("22") else InvalidInputError
        raise kind(f'Reading "{table}" failed: the database {cause}') from None


def _copy(
    cursor: Any, table: str, names: Collection[str] | None, limit: int | None, text: IO[bytes]
) -> list[Any]:
    """Write the rows as CSV, after a filler cell so that no line is empty. Give their columns."""
    # The server resolves the name, and gives it back quoted.
    (relation,) = cursor.execute("SELECT %s::regclass::text", [table]).fetchone()
    columns = list(cursor.execute(f"SELECT * FROM {relation} LIMIT 0").description)
    if names is not None:
        columns = [columns[at] for at in sorted(match_columns(names, [x.name for x in columns]))]
    casts = {"money": "::numeric::text", "bool": "::int"}
    cells = ['"' + x.name.replace('"', '""') + '"' + casts.get(_kind(x), "::text") for x in columns]
    listed = ", ".join(f'{cell} AS "{at}"' for at, cell in enumerate(["0", *cells]))
    query = f"SELECT {listed} FROM {relation} LIMIT {'ALL' if limit is None else limit}"
    with cursor.copy(f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)") as rows:
        for row in rows:
            text.write(row)
    return columns


def _kind(column: Any) -> str:
    from psycopg.postgres import types

    found = types.get(column.type_code)
    return found.name if found and found.oid == column.type_code else "text"


def _exact_type(column: Any) -> pl.DataType | None:
    digits, places = column.precision, column.scale
    if digits is None or not 0 <= places <= digits <= 38:
        return None
    return pl.Int64() if digits <= 18 and not places else pl.Decimal(digits, places)


def _typed(text: pl.Expr, column: Any) -> pl.Expr:
    """Infinite dates, years before 1 and a numeric NaN are null. Any other type is its text."""
    match _kind(column):
        case "int2" | "int4" | "int8":
            return text.cast(pl.Int64)
        case "float4" | "float8" | "money":
            return text.cast(pl.Float64, strict=False)
        case "numeric":
            if (exact := _exact_type(column)) is not None:
                return text.cast(exact, strict=False)
            # 1 and 1.0 are one number, and so one person.
            return text.str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "${1}")
        case "bool":
            return text == "1"
        case "date":
            return text.str.to_date("%Y-%m-%d", strict=False)
        case "timestamp" | "timestamptz" as kind:
            zone = "UTC" if kind == "timestamptz" else None
            clock = text.str.strip_suffix("+00")
            return clock.str.to_datetime(_MOMENT, time_unit="us", time_zone=zone, strict=False)
    return text
