"""Reading one JSON object a line into cells."""

import json
from pathlib import Path

import polars as pl

from reticent.core.errors import DataError
from reticent.io.grid import Grid, trimmed
from reticent.io.layout import shown


def read_json_lines(path: Path, text: str) -> Grid:
    """Polars would pick one type for a key from all the rows, so each value is taken alone."""
    rows = {
        line: _object(path, line, record)
        for line, record in enumerate(text.split("\n"), 1)
        if record.strip()
    }
    keys = list(dict.fromkeys(key for row in rows.values() for key in row))
    cells, is_number = [], []
    for slot, key in enumerate(keys):
        values = [row.get(key) for row in rows.values()]
        cells.append(pl.Series(str(slot), [_text(value) for value in values], pl.String))
        is_number.append(pl.Series(str(slot), [isinstance(value, float) for value in values]))
    if not keys:
        raise DataError(f"The objects in {path} are empty.\nGive each a key for every column.")
    names = [key.strip() for key in keys]
    return Grid(names, trimmed(pl.DataFrame(cells)), pl.Series(list(rows)), pl.DataFrame(is_number))


def _object(path: Path, line: int, record: str) -> dict[str, object]:
    try:
        row = json.loads(record)
    except (ValueError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise DataError(
            f"Line {line} of {path} is not a whole JSON object: {shown(record)}.\n"
            "Write JSON Lines, with one object on each line."
        )
    return row


def _text(value: object) -> str | None:
    if value is None:
        return None
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    # JSON can spell half a character, which UTF-8 cannot.
    return text.encode(errors="replace").decode()
