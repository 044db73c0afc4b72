"""CSV that a spreadsheet will not run."""

import re

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_CONTROL = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"


def to_csv(frame: pl.DataFrame) -> str:
    """Text that could start a formula gets a leading apostrophe. Control codes are replaced."""
    columns = {}
    for title, column in frame.to_dict().items():
        column = column.alias("values")  # Polars reads some names as patterns.
        if column.dtype == pl.List(pl.String):
            column = column.list.join(", ")
        elif column.dtype == pl.Duration:
            column = column.dt.to_string()
        if column.dtype in (pl.String, pl.Enum):
            column = column.cast(pl.String).str.replace(_FORMULA, "'${1}")
            column = column.str.replace_all(_CONTROL, "\ufffd")
        name = re.sub(_CONTROL, "\ufffd", re.sub(_FORMULA, r"'\1", title))
        columns[name + "'" * (name in columns)] = column
    return pl.DataFrame(columns).write_csv()
