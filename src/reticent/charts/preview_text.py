"""A preview's errors as a table of plain text, and the words that its plot shares."""

import math

import polars as pl

from reticent.charts.text import decimal, label, significant, written

PARTS = {
    "error": "total error",
    "noise": "noise",
    "clamping": "clamping",
    "truncation": "truncation",
    "dropped_keys": "dropped keys",
}
MEANING = "Each figure is a root mean square in the data's units, so the parts do not simply add."
NO_RELEASE = "This is not a release, and nothing was charged."


def as_table(heading: str, errors: pl.DataFrame, private_keys: int | None) -> str:
    """`private_keys` is how many keys there were to choose among, if they were chosen."""
    shown = {"size": "true size", **PARTS}
    if private_keys is None:
        del shown["dropped_keys"]
    rows = [["", *shown.values()]]
    for row in errors.iter_rows(named=True):
        rows.append([label(row["column"]), *(number(row[name]) for name in shown)])
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = [
        "   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    ]
    if private_keys is not None:
        share = number(100 * errors["share_dropped"][0])
        lines.append(f"Keys dropped: {share}% of {private_keys:,}, on average.")
    return "\n".join([heading, *lines, MEANING, NO_RELEASE])


def number(value: float | None, digits: int = 3) -> str:
    if value is None or math.isinf(value):
        return "-" if value is None else "infinite"
    return written(significant(decimal(value), digits))
