"""A digest of a table that stays in its engine."""

from hashlib import sha256

import polars as pl

from reticent.engines.sql.backend import Backend, masked
from reticent.engines.sql.duckdb import DuckDBBackend
from reticent.engines.sql.frames import Frame, from_held
from reticent.engines.sql.relations import fresh
from reticent.engines.sql.totals import ROWS, summed
from reticent.engines.sql.trees import Sql, column, fn
from reticent.io.digest import digest_batches


def digest(frame: Frame, backend: Backend) -> tuple[str, str | None]:
    """One digest that covers the columns' names, and one that does not unless there is no row.

    DuckDB runs in this process, so its rows get the digest that Polars' would. Spark's stay
    on the cluster, and get one of their own, from a hash whose values Spark keeps fixed.
    """
    names = sorted(frame.names)
    if isinstance(backend, DuckDBBackend):
        columns = [from_held(pl.col(frame.names[name]), frame.types[name]) for name in names]
        named = [values.alias(str(i)) for i, values in enumerate(columns)]
        batches = (batch.select(named) for batch in backend.batches(frame.rows))
        found: tuple[str, str | None] = masked(
            frame.dialect, lambda: digest_batches(names, batches)
        )
        return found

    def hashed(cells: list[Sql]) -> list[Sql]:
        return summed(frame.dialect.hash(*cells), 63, frame.dialect)

    cells = {name: fresh() for name in names}
    rows = frame.rows.select({cells[n]: frame.dialect.hash(frame.key(n)) for n in names})
    ordered = [column(cell) for cell in cells.values()]
    sums = [ROWS, *hashed(ordered), *hashed([fn("SORT_ARRAY", fn("ARRAY", *ordered))])]
    count, *totals = backend.fetch(rows.group([], {fresh(): total for total in sums})).row(0)
    half = len(totals) // 2

    def seal(*parts: object) -> str:
        return sha256(repr(["spark", count, *parts]).encode()).hexdigest()

    return seal(names, totals[:half]), seal(totals[half:]) if count else None
