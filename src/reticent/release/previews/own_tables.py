"""Noticing that the rows given as public are the private ones, without reading either.

This catches a slip, and is no defence: whoever can pass the private rows already has them.
"""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

from reticent.base.errors import InvalidInputError
from reticent.engines.engine import Engine
from reticent.engines.polars.engine import PolarsEngine
from reticent.sources.engine_tables import EngineTable, engine_of, engine_table
from reticent.sources.source import Source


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
