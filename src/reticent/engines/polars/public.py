"""Public tables, evaluated with no private source at hand."""

import numpy as np
import polars as pl

from reticent.core.errors import InvalidInputError
from reticent.core.plan.tables import Product, Public, Table
from reticent.core.plan.types import Schema
from reticent.core.stability.rules import public_schema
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
    if isinstance(table, Product):
        return count_rows(table.left) * count_rows(table.right)
    return int(run(_lowering().table(table, ()).lazy.select(pl.len())).item())


MOST_KEYS = 200_000_000


def count_keys(keys: Table) -> int:
    """At least the number of distinct keys. A set too large to publish is refused."""
    count = count_rows(keys)
    if count > MOST_KEYS:
        raise InvalidInputError(
            f"The query has {count:,} public keys, and the limit is {MOST_KEYS:,}.\n"
            "Group by fewer columns, or list only the combinations that can occur."
        )
    return count


def evaluate(table: Table) -> pl.DataFrame:
    """A public table's rows, in no fixed order."""
    names, columns = public_schema(table, {}), collect(table)
    return pl.DataFrame({name: columns[name] for name in names})
