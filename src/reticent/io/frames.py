"""Accepting a Polars, pandas or Arrow frame as a private source or as a public table."""

import os
import sys
import weakref
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from math import isnan
from numbers import Integral, Real
from typing import Any
from uuid import uuid4

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import (
    BOOL,
    DATE,
    DATETIME,
    FLOAT,
    INT,
    STRING,
    DataType,
    Kind,
    Schema,
    from_polars,
)
from reticent.io.conversion import MOST_MILLISECONDS, PARSED_KINDS, parse
from reticent.io.engine_tables import EngineTable, Private, engine_of, engine_table
from reticent.io.passwords import has_password
from reticent.io.schema import distinct_names, read_declaration
from reticent.io.source import Source, check_dictionaries, reading

_PLAIN_PLANS = ("DF [", "Parquet SCAN [", "Ipc SCAN [")
_ALWAYS_CLEAN = (pl.Int64, pl.String, pl.Boolean, pl.Float64)

_OBJECT_TYPES: list[tuple[Any, DataType]] = [
    (bool | np.bool_, BOOL),
    (Integral, INT),
    (Real | Decimal, FLOAT),
    (datetime, DATETIME),
    (date, DATE),
]


def as_source(data: object, schema: Mapping[str, object] | None = None) -> Source:
    """Make a source of a Polars, pandas or Arrow frame; `schema` is as for `scan`.

    Whatever could fail because of a row fails here, before any query is charged.
    """
    if isinstance(data, Source):
        return data if schema is None else Source(_under_own_names(data), schema, data._files)
    if isinstance(data, pl.LazyFrame):
        rows = _materialized(data)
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
    data = _from_dict(data) if isinstance(data, Mapping) else data
    if type(data) is pl.DataFrame and data.width and all(x in _ALWAYS_CLEAN for x in data.dtypes):
        return data.clone(), {column.name: from_polars(column.dtype) for column in data}
    source = as_source(data)
    with reading("The public table", "Check that it can be collected."):
        return _under_own_names(source).collect(), source.schema


def with_times(data: object) -> Source:
    """A public table of keys, among which are times of day."""
    return as_source(_from_dict(data) if isinstance(data, Mapping) else data).with_times()


def _under_own_names(source: Source) -> pl.LazyFrame:
    return source.frame({name: name for name in source.schema})


def _materialized(frame: pl.LazyFrame) -> pl.LazyFrame:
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
        names = distinct_names(data.columns)
        types = read_declaration(schema, names)
        declared = {name for name, dtype in types.items() if dtype.kind in PARSED_KINDS}
        columns = [
            _from_pandas(data.iloc[:, position], name in declared)
            for position, name in enumerate(names)
        ]
        return _table(names, columns)
    if arrow and isinstance(data, arrow.Table | arrow.RecordBatch):
        return _table(distinct_names(data.schema.names), map(_from_arrow, data.columns))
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
        columns.append(_from_values(name, values))
    if len({len(column) for column in columns}) > 1:
        raise InvalidInputError(f"The columns differ in length.\n{fix}")
    return _table(distinct_names(data), columns)


def _from_values(name: str, values: Iterable[Any]) -> pl.Series:
    if isinstance(values, pl.Series):
        return values
    if isinstance(values, range) and values:
        ends = values.start, values.stop, values.step
        if max(map(abs, ends)) < 2**61:
            return pl.int_range(*ends, eager=True)
    items = list(values)
    # Mixed integers and floats are floats. Any other mixture would lose values.
    floats = any(issubclass(kind, float) for kind in set(map(type, items)))
    try:
        return pl.Series(items, dtype=pl.Float64 if floats else None)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        raise InvalidInputError(
            f'The values of "{name}" do not share a type.\nUse one type, and None for null.'
        ) from error


def _table(names: list[str], columns: Iterable[pl.Series]) -> pl.DataFrame:
    return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _from_arrow(column: Any) -> pl.Series:
    """Take an array or a chunked array, with any dictionary decoded."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_decimal(column.type):
        # Polars has no 256-bit decimal. Going through text rounds correctly.
        return pl.Series(column.cast(pa.string())).cast(pl.Float64, strict=False)
    try:
        return pl.Series(column)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return _unsupported(len(column))


def _unsupported(length: int) -> pl.Series:
    """A stand-in for a column that no query can read."""
    return pl.repeat(None, length, dtype=pl.Binary, eager=True)


def _from_pandas(column: Any, declared: bool) -> pl.Series:
    """Copy a pandas Series. What pandas counts as missing becomes null.

    Where a type that can be parsed is `declared`, Python objects are left as text.
    """
    dtype = column.dtype
    if dtype.name == "category":
        values = _from_pandas(dtype.categories.to_series(), declared)
        codes = pl.Series(column.cat.codes.to_numpy()).cast(pl.UInt32, strict=False)
        return values.gather(codes)
    if hasattr(dtype, "pyarrow_dtype") or getattr(dtype, "storage", None) == "pyarrow":
        shared = _from_arrow(column.array.__arrow_array__())
        return shared.gather(np.arange(len(shared)))  # it may be a view of a NumPy array
    missing = column.isna().to_numpy()
    if dtype.kind in "mM":
        copied = _from_times(column)
    elif dtype.kind in "biuf":
        plain = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", dtype))
        wide = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}[plain.kind]
        copied = pl.Series(np.array(column.to_numpy(dtype=wide, na_value=wide(0))))
    else:
        return _from_objects(np.where(missing, None, column.to_numpy(dtype=object)), declared)
    return copied.scatter(np.flatnonzero(missing), None) if missing.any() else copied


def _from_times(column: Any) -> pl.Series:
    zone = getattr(column.dtype, "tz", None)
    values = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
    ticks = values.astype(np.int64)
    unit: Any = np.datetime_data(values.dtype)[0]
    if unit == "s":
        # Polars has no seconds. A value that is clipped here is too large to survive cleaning.
        ticks, unit = ticks.clip(-MOST_MILLISECONDS, MOST_MILLISECONDS) * 1000, "ms"
    if values.dtype.kind == "m":
        return pl.Series(ticks).cast(pl.Duration(unit))
    # A fixed offset has no name, so it is shown in UTC.
    name = None if zone is None else getattr(zone, "key", None) or getattr(zone, "zone", None)
    return pl.Series(ticks).cast(pl.Datetime(unit, name or (None if zone is None else "UTC")))


def _from_objects(values: Any, declared: bool) -> pl.Series:
    """Python objects take the type that they all share, and otherwise become text."""
    classes = set(map(type, values)) - {type(None)}

    def all_are(kinds: Any) -> bool:
        return bool(classes) and all(issubclass(found, kinds) for found in classes)

    text = pl.Series([_text(value) for value in values], dtype=pl.String)
    if declared:
        return text
    if all_are(list | tuple | np.ndarray):
        return _from_lists(values)
    if all_are(timedelta):
        tick = timedelta(microseconds=1)
        ticks = [None if value is None else value // tick for value in values]
        return pl.Series(ticks, dtype=pl.Int64, strict=False).cast(pl.Duration("us"))
    if all_are(dict | bytes):
        return _unsupported(len(values))
    dtype = next((dtype for kinds, dtype in _OBJECT_TYPES if all_are(kinds)), STRING)
    if dtype.is_numeric and bool in classes:
        return text
    if dtype == DATETIME and any(value is not None and value.tzinfo for value in values):
        dtype = DataType(Kind.DATETIME, zone="UTC")
    return text.to_frame("text").select(parse(pl.col("text"), dtype)).to_series()


def _from_lists(values: Any) -> pl.Series:
    lengths = [0 if value is None else len(value) for value in values]
    items = (item for value in values if value is not None for item in value)
    present = (None if isinstance(item, float) and isnan(item) else item for item in items)
    flat = _from_objects(np.fromiter(present, dtype=object), declared=False)
    starts = np.cumsum([0, *lengths])[:-1]
    rows = [
        None if value is None else flat.slice(start, length)
        for value, start, length in zip(values, starts, lengths, strict=True)
    ]
    return pl.Series(rows, dtype=pl.List(flat.dtype))


def _text(value: object) -> str | None:
    """A lone surrogate is legal in Python's text, but not in UTF-8."""
    return None if value is None else str(value).encode(errors="replace").decode()
