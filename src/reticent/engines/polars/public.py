"""Public tables, evaluated with no private source in reach."""

import numpy as np
import polars as pl

from reticent.base.types import Schema
from reticent.engines.polars.running import run
from reticent.engines.polars.tables import Lowering, Tables
from reticent.plan.tables import Product, Public, Table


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
    if isinstance(table, Product):
        return count_rows(table.left) * count_rows(table.right)
    return int(run(_lowering().table(table, ()).lazy.select(pl.len())).item())
