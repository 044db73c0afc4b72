"""Public tables, evaluated with no private source in reach."""

import polars as pl

from reticent.engines.polars.running import run
from reticent.engines.polars.tables import Lowering
from reticent.plan.tables import Product, Public, Table


def count_rows(table: Table) -> int:
    """Products are counted without being built."""
    if isinstance(table, Public):
        return table.rows.height
    if isinstance(table, Product):
        return count_rows(table.left) * count_rows(table.right)
    lazy = Lowering({}).table(table, ()).lazy
    return int(run(lazy.select(pl.len())).item())
