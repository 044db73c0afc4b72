"""Accepting a user's frame as a private source or as a public table."""

import os
import sys
import weakref
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

import polars as pl

from reticent.core.errors import DataError, InvalidInputError, quoted
from reticent.core.plan.types import Schema
from reticent.io.conversion import PARSED_KINDS
from reticent.io.engine_tables import EngineTable, Private, engine_of, engine_table
from reticent.io.foreign_frames import from_arrow_column, from_pandas_column
from reticent.io.passwords import has_password
from reticent.io.schema import read_declaration
from reticent.io.source import Source, check_dictionaries, reading

_PLAIN_PLANS = ("DF [", "Parquet SCAN [", "Ipc SCAN [")


def as_source(data: object, schema: Mapping[str, object] | None = None) -> Source:
    """Make a source of a Polars, pandas or Arrow frame; `schema` is as for `scan`.

    Whatever could fail because of a row fails here, before any query is charged.
    """
    if isinstance(data, Source):
        return data if schema is None else Source(_under_own_names(data), schema, data._files)
    if isinstance(data, pl.LazyFrame):
        rows = _settled(data)
        return Source(rows, schema, None if rows is data else ())
    with reading("The frame", "Convert it to a Polars DataFrame first."):
        source = Source(_to_polars(data, schema).lazy(), schema)
    with suppress(TypeError):
        source.origin = weakref.ref(data)
    return source


def as_private(data: object, schema: Mapping[str, object] | None = None) -> Private:
    """A Spark frame or a DuckDB relation stays in its engine. Any other table is a source."""
    if engine_of(data):
        data = engine_table(data)
    return data.declared(schema) if isinstance(data, EngineTable) else as_source(data, schema)


def public_frame(data: object) -> tuple[pl.DataFrame, Schema]:
    """Clean and collect a small public table, which may also be a dict of lists."""
    source = as_source(_from_dict(data) if isinstance(data, Mapping) else data)
    with reading("The public table", "Check that it can be collected."):
        return _under_own_names(source).collect(), source.schema


def _under_own_names(source: Source) -> pl.LazyFrame:
    return source.frame({name: name for name in source.schema})


def _settled(frame: pl.LazyFrame) -> pl.LazyFrame:
    """Run a plan once and keep its rows, unless it only reads columns that are already typed.

    A kept result cannot fail, warn or change when a query reads it. An unfamiliar plan is run.
    """
    with reading(
        "The LazyFrame",
        "Make it collect without error: open a CSV file with dp.scan(path), and cast with "
        "strict=False.",
    ):
        step = frame.explain(optimized=False).partition("\n")[0]
        if not step.startswith(_PLAIN_PLANS):
            return frame.collect(engine="streaming").lazy()
        if not step.startswith("DF") and ", " in step:
            # Several files may disagree. This opens each, and skips every Parquet row group.
            index = uuid4().hex
            frame.with_row_index(index).filter(pl.col(index).is_null()).collect(engine="streaming")
        check_dictionaries(frame)
        return frame


def _to_polars(data: Any, schema: object) -> pl.DataFrame:
    if isinstance(data, pl.DataFrame):
        return data
    if engine := engine_of(data):
        fetched = data.toArrow() if engine == "spark" else data.to_arrow_reader().read_all()
        # The session's time zone must not matter.
        zoned = pl.col(pl.Datetime(time_zone="*")).dt.convert_time_zone("UTC")
        return _to_polars(fetched, schema).with_columns(zoned)
    # A library that is not loaded cannot have made `data`, so neither is imported here.
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(data, pandas.DataFrame):
        names = _distinct(data.columns)
        types = read_declaration(schema, names)
        declared = {name for name, dtype in types.items() if dtype.kind in PARSED_KINDS}
        columns = [
            from_pandas_column(data.iloc[:, position], name in declared)
            for position, name in enumerate(names)
        ]
        return _table(names, columns)
    if arrow and isinstance(data, arrow.Table | arrow.RecordBatch):
        return _table(_distinct(data.schema.names), map(from_arrow_column, data.columns))
    is_column = isinstance(data, pl.Series) or (pandas and isinstance(data, pandas.Series))
    if hasattr(data, "__arrow_c_stream__") and not is_column:
        return pl.DataFrame(data)
    if isinstance(data, str | os.PathLike):
        path = "path" if has_password(data) else repr(str(data))
        raise InvalidInputError(
            f"A table is needed here, not a path.\nOpen the file with dp.scan({path})."
        )
    raise InvalidInputError(
        f"A table is needed here, not a value of type {type(data).__name__}.\n"
        "Pass a Polars, pandas, Arrow, DuckDB or Spark frame, or open a file with dp.scan(path)."
    )


def _from_dict(data: Mapping[Any, Any]) -> pl.DataFrame:
    fix = "Give each column a list of values of one type, all lists of the same length."
    columns = []
    for name, values in data.items():
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise InvalidInputError(f'The column "{name}" is not a list.\n{fix}')
        columns.append(_column(name, values))
    if len({len(column) for column in columns}) > 1:
        raise InvalidInputError(f"The columns differ in length.\n{fix}")
    return _table(_distinct(data), columns)


def _column(name: str, values: Iterable[Any]) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, range) and values:
        ends = values.start, values.stop, values.step
        if max(map(abs, ends)) < 2**61:
            return pl.int_range(*ends, eager=True)
    return _from_list(name, list(values))


def _from_list(name: str, values: list[Any]) -> pl.Series:
    """Mixed integers and floats are floats. Any other mixture would lose values."""
    floats = any(issubclass(kind, float) for kind in set(map(type, values)))
    try:
        return pl.Series(values, dtype=pl.Float64 if floats else None)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InvalidInputError(
            f'The values of "{name}" do not share a type.\nUse one type, and None for null.'
        ) from error


def _distinct(labels: Iterable[object]) -> list[str]:
    names = [str(label) for label in labels]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"The table repeats the column {quoted(repeated)}.\nRename one of them.")
    return names


def _table(names: list[str], columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names, columns, strict=True)))
