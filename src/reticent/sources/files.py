"""Opening a local file as a private table."""

import os
import warnings
from collections.abc import Mapping
from pathlib import Path

from reticent.base.errors import InvalidInputError
from reticent.sources.declaration import read_declaration
from reticent.sources.reading import ColumnSpec, Layout, read_file
from reticent.sources.source import Source


def scan(
    path: str | os.PathLike[str],
    *,
    schema: Mapping[str, object] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    sheet: str | int | None = None,
    date_format: str | None = None,
) -> Source:
    """Open a local CSV, TSV, JSON Lines or xlsx file, or a Parquet file, folder or glob.

    `schema` maps some or all column names to a Polars type, a Python type, or one of "int",
    "float", "string", "bool", "date" and "datetime". A cell that does not fit its column's
    type is null. `header_row` and a sheet's position count from 1. A file with no header needs
    `header_row=0`: `schema` then names its columns in order, and the rest are `column_2` and so on.

    Types and options that are not given are worked out from the rows. That is the curator's
    act, outside the privacy guarantee, as are the errors and warnings raised here; give them
    all to keep the reading of each row independent of the others.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InvalidInputError(
            "dp.scan needs the path of a file or a folder.\n"
            "A frame needs no scan: pass it as data= directly."
        )
    layout = Layout(separator, decimal, thousands, encoding, header_row, sheet, date_format)
    names = [str(name) for name in schema] if isinstance(schema, Mapping) else []
    types = read_declaration(schema, names)
    columns = {name: ColumnSpec(t.kind.value, keys=t.levels) for name, t in types.items()}
    result = read_file(path, layout, columns, types=types)
    for doubt in result.doubts:
        warnings.warn(f"{path}: {doubt}", stacklevel=2)
    result.source.origin = Path(path).expanduser().resolve()
    return result.source
