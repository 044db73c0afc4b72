"""Printing data, on stdout."""

import json
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from typer import Option

from reticent_cli.terminal import printable

if TYPE_CHECKING:
    import polars as pl


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[Format, Option("--format", help="How to print the data.")]


def show(frame: "pl.DataFrame", format: Format) -> None:
    from reticent.publishing.bundles import to_csv

    if format is Format.CSV:
        print(printable(to_csv(frame), keep="\n\t"), end="")
    elif format is Format.JSON:
        print(json.dumps(json.loads(frame.write_json()), indent=1))
    else:
        print(_aligned(frame))


def _aligned(frame: "pl.DataFrame") -> str:
    columns = []
    for column in frame:
        cells = [printable(text, keep="") for text in (column.name, *map(_cell, column.to_list()))]
        width = max(map(len, cells))
        pad = str.rjust if column.dtype.is_numeric() else str.ljust
        columns.append([pad(cells[0], width), "-" * width, *(pad(c, width) for c in cells[1:])])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e15 else f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)
