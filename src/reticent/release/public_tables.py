"""Facts about public tables, which cost nothing to learn."""

import polars as pl

from reticent.analysis.tables import public_schema
from reticent.base.errors import InvalidInputError
from reticent.engines.polars.public import collect, count_rows
from reticent.plan.tables import Table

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
