"""Public rows, put in the place of a query's private tables."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from reticent.core.curator import Curator
from reticent.core.engine import Engine
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.tables import Aggregate
from reticent.core.plan.types import DataType, Kind, to_polars
from reticent.engines.lowering import read_by
from reticent.engines.polars.engine import PolarsEngine
from reticent.io.engine_tables import EngineTable, engine_of, engine_table
from reticent.io.frames import public_frame
from reticent.io.source import Source
from reticent.postprocess.previews.plans import columns_read


def stand_ins(curator: Curator, query: Aggregate, data: object) -> dict[str, pl.DataFrame]:
    """For each table that the query reads, rows of its schema. Unread columns are null."""
    needed = _needed(query, curator.catalog)
    given = _by_table(data, list(needed), curator.catalog)
    for table in given.values():
        refuse_own(curator.engine, table)
    tables = {}
    for name, columns in needed.items():
        rows = public_frame(given[name])[0]
        what = "The public rows" + f' for "{name}"' * (len(curator.catalog) > 1)
        if missing := sorted(columns - set(rows.columns)):
            raise InvalidInputError(
                f"{what} have no column {quoted(missing)}, which the query reads.\n"
                f"Add it, or rename one of {quoted(rows.columns)}."
            )
        tables[name] = pl.DataFrame(
            {
                column: _converted(rows[column], dtype, what)
                if column in columns and dtype.kind not in (Kind.NULL, Kind.OTHER)
                else pl.Series(dtype=to_polars(dtype)).clear(rows.height)
                for column, dtype in curator.catalog[name].schema.items()
            }
        )
    return tables


def _needed(query: Aggregate, catalog: Catalog) -> dict[str, set[str]]:
    uses = list(columns_read(query.table, read_by([*query.by, *query.inputs])))
    if query.keys is not None:
        uses += columns_read(query.keys, None)
    needed: dict[str, set[str]] = {}
    for name, wanted in uses:
        columns = (c for c in catalog[name].schema if wanted is None or c in wanted)
        needed.setdefault(name, set()).update(columns)
    return needed


def _by_table(data: Any, names: list[str], catalog: Catalog) -> Mapping[str, object]:
    """A dict holds tables, unless its values are columns."""
    column = (list, tuple, range, pl.Series)
    is_dict = isinstance(data, Mapping) and not any(
        isinstance(value, column) or getattr(value, "ndim", None) == 1 for value in data.values()
    )
    given = data if is_dict else {names[0]: data}
    if set(names) - given.keys() or given.keys() - catalog.keys():
        example = ", ".join(f'"{name}": ...' for name in names)
        found = f"are for {quoted(map(str, given))}" if is_dict else "are one table"
        raise InvalidInputError(
            f"The query reads {quoted(names)}, but the public rows {found}.\n"
            f"Pass a table for each, as in {{{example}}}."
        )
    return {name: given[name] for name in names}


def _converted(column: pl.Series, dtype: DataType, what: str) -> pl.Series:
    """Any conversion will do that loses no value."""
    if column.dtype == to_polars(dtype):
        return column
    problem = f'{what} have {column.dtype} in "{column.name}", where the private table has {dtype}'
    try:
        source = Source(column.alias("x").to_frame().lazy(), {"x": dtype})
    except InvalidInputError:
        raise InvalidInputError(f"{problem}.\nCast the column to that type.") from None
    converted = public_frame(source)[0].to_series()
    lost = column.alias("x").filter(converted.is_null()).drop_nulls().drop_nans()
    if len(lost):
        raise InvalidInputError(
            f"{problem}, and {lost[0]!r} does not convert.\n"
            "Round or replace such values, or make them null."
        )
    return converted


# Noticing that the rows given as public are the private ones, without reading either.
# This catches a slip, and is no defence: whoever can pass the private rows already has them.


def refuse_own(engine: Engine, data: object) -> None:
    held: Any = engine if isinstance(engine, PolarsEngine) else vars(engine)["_tables"]
    for private in held.sources.values():
        if isinstance(private, Source):
            same = _same_source(private, data)
        else:
            same = _same_in_engine(private, data) and held.backend.shares(engine_table(data).host)
        if same:
            raise InvalidInputError(
                "These rows are the private table, and a preview shows exact answers.\n"
                "Pass public or synthetic rows with the same columns."
            )


def _same_source(private: Source, data: object) -> bool:
    if isinstance(data, Source) and data._rows is private._rows:
        return True
    if callable(private.origin) and data is not None and private.origin() is data:
        return True
    return bool((files := _files(data)) and files & _files(private))


def _files(table: object) -> set[Path]:
    """The files that a table is known to read when it is run."""
    if isinstance(table, Source):
        known = table._files or ([table.origin] if isinstance(table.origin, Path) else table._files)
        return _files(table._rows) if known is None else {file.resolve() for file in known}
    if isinstance(table, pl.LazyFrame):
        # A plan that cannot be shown is refused later, when its rows are read.
        with suppress(pl.exceptions.PolarsError, OSError):
            scans = re.findall(r"SCAN \[(.+)\]", table.explain(optimized=False))
            return {Path(path).resolve() for scan in scans for path in scan.split(", ")[:1]}
    return set()


def _same_in_engine(private: EngineTable, data: object) -> bool:
    if engine_of(data) != private.host.engine:
        return False
    ours, theirs = private.native, engine_table(data).native
    if private.host.engine == "spark":
        return bool(ours.sameSemantics(theirs))
    return bool(ours.sql_query() == theirs.sql_query())
