"""Tables with rows but no columns, and functions that make no new column.

An engine counts a table's rows by its columns, so a spare one stands in while they are made.
"""

from collections.abc import Callable, Mapping, Sized
from typing import Any

import polars as pl

from reticent.core.plan.expressions import Literal
from reticent.core.plan.tables import Public
from reticent.core.plan.types import BOOL, Schema
from reticent.frontends.frame import Frame, public_table
from reticent.io.source import reading

Function = Callable[[Any], Any]

NO_COLUMNS = Frame(Public((), pl.DataFrame()), {})


def read_public(data: Any) -> Frame:
    """A public table, which may have no columns."""
    columns: object = data
    if isinstance(data, pl.LazyFrame):
        with reading("The public table", "Check that it can be collected."):
            columns = data.collect_schema()
    elif not isinstance(data, Mapping):
        columns = getattr(data, "columns", None)
    return NO_COLUMNS if isinstance(columns, Sized) and not len(columns) else public_table(data)


def mapped(
    frame: Frame, step: Callable[[Frame, Function, Schema], Frame], f: Function, columns: Schema
) -> Frame:
    """Apply a step that calls `f` for a row or for a list of rows, with these new columns."""
    if columns or not callable(f):
        return step(frame, f, columns)
    spare = "_" * (1 + max(map(len, frame.schema), default=0))

    def marked(given: object) -> object:
        made = f(given)
        if isinstance(made, Mapping):
            return {spare: None}
        return [{spare: None} if isinstance(row, Mapping) else row for row in made]

    return step(frame, marked, {spare: BOOL}).drop([spare])


def pinned(frame: Frame) -> Frame:
    """The same rows, computed once."""
    if frame.schema:
        return frame.pinned()
    return frame.with_columns([("row", Literal(True, BOOL))]).pinned().drop(["row"])
