"""Public tables, evaluated with no private source at hand."""

import numpy as np
import polars as pl

from reticent.core.calibration import within_key_limit
from reticent.core.plan.tables import Product, Project, Public, Table
from reticent.core.plan.types import Schema
from reticent.core.stability.rules import describe
from reticent.engines.polars.running import run
from reticent.engines.polars.tables import Lowering, Tables


def _lowering() -> Lowering:
    return Lowering(Tables({}, np.zeros_like))


def collect(table: Table) -> dict[str, pl.Series]:
    frame = _lowering().table(table, None)
    rows = run(frame.lazy)
    return {name: rows[column] for name, column in frame.names.items()}


def keys(table: Table, types: Schema) -> pl.DataFrame:
    return _lowering().keys(table, types)


def count_rows(table: Table) -> int:
    """Products are counted without being built."""
    if isinstance(table, Public):
        return table.rows.height
    if isinstance(table, Project) and table.fields:
        return count_rows(table.table)
    if isinstance(table, Product):
        return count_rows(table.left) * count_rows(table.right)
    return int(run(_lowering().table(table, ()).lazy.select(pl.len())).item())


def evaluate(table: Table) -> pl.DataFrame:
    """A public table's rows, in no fixed order."""
    names, columns = describe(table, {}).schema, collect(table)
    return pl.DataFrame({name: columns[name] for name in names})


def count_keys(keys: Table) -> int:
    """At least the number of distinct keys. A set too large to publish is refused."""
    return within_key_limit(count_rows(keys))
