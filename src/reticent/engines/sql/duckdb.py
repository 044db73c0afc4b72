"""Running queries on DuckDB, through the relations that were passed in."""

import json
from threading import RLock
from typing import Any

import polars as pl
from sqlglot import exp

from reticent.core.plan.types import Kind
from reticent.engines.sql.backend import Batches, Digests, Mapper, masked
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.dialects.duckdb import DUCKDB
from reticent.engines.sql.frames import Frame, from_held
from reticent.engines.sql.relations import Relation, fresh, of_native
from reticent.engines.sql.trees import Sql, case, cast, column, fn, lt, remainder, subtract, word
from reticent.io.digest import digest_batches
from reticent.io.engine_tables import Host, Stored, engine_of

_ROWS_AT_ONCE = 2**17
_PLAIN_STEPS = {"SEQ_SCAN", "TABLE_SCAN", "PARQUET_SCAN", "READ_PARQUET", "ARROW_SCAN"}


class DuckDBBackend:
    dialect: Dialect = DUCKDB
    fragile: tuple[Kind, ...] = (Kind.STRING, Kind.DATETIME)
    spills = False

    def __init__(self, handle: Any) -> None:
        # A relation does not give its connection away, but it can run a query on it.
        self._handle = handle
        self._anchor = handle if engine_of(handle) else handle.sql("SELECT 1")
        # A connection runs one query at a time, and a new one ends the last.
        self._turn = RLock()

    def shares(self, host: Host) -> bool:
        if host.handle is self._handle or host.engine != "duckdb":
            return host.engine == "duckdb"
        import duckdb

        try:
            self.bind(of_native(host.handle, ["s0"]))
        except duckdb.Error:
            return False
        return True

    def read(self, x: Sql, stored: Stored) -> Sql:
        if stored.form == "nanoseconds":
            ticks, thousand = fn("EPOCH_NS", x), DUCKDB.integer(1000)
            below = lt(remainder(ticks, thousand), DUCKDB.integer(0))
            cut = DUCKDB.quotient(ticks, thousand)
            return case((below, subtract(cut, DUCKDB.integer(1))), otherwise=cut)
        match stored.dtype.kind:
            case Kind.INT:
                return cast(x, "BIGINT", safe=True)
            case Kind.FLOAT:
                # Only text takes a decimal to the nearest float.
                return cast(cast(x, "VARCHAR") if stored.form else x, "DOUBLE")
            case Kind.STRING:
                return DUCKDB.comparable(cast(x, "VARCHAR"), stored.dtype)
            case Kind.DATE:
                return subtract(x, cast(word("1970-01-01"), "DATE"))
            case Kind.DATETIME | Kind.DURATION:
                return fn("TRY", fn("EPOCH_US", x))
        return x

    def upload(self, rows: pl.DataFrame) -> Relation:
        return of_native(rows.to_arrow(compat_level=pl.CompatLevel.oldest()), rows.columns)

    def bind(self, rows: Relation) -> Any:
        return self._query(rows.statement(), rows)

    def fetch(self, rows: Relation, expected: int = 0) -> pl.DataFrame:
        with self._turn:
            return masked(DUCKDB, lambda: pl.DataFrame(self._arrow(rows)))

    def keep(self, rows: Relation) -> Relation:
        return self.upload(self.fetch(rows))

    def let_go(self, held: Relation) -> None:
        """Python frees it as soon as it is dropped."""

    def run_python(
        self, rows: Relation, together: str | None, function: Mapper, result: pl.DataFrame
    ) -> Relation:
        with self._turn:
            made = masked(DUCKDB, lambda: list(function(self.batches(rows, together))))
        return self.upload(pl.concat([result, *made]))

    def batches(self, rows: Relation, order: str | None = None) -> Batches:
        query = rows.statement()
        if order is not None:
            query.set("order", exp.Order(expressions=[column(order)]))
        with self._turn:
            yield from map(pl.DataFrame, self._query(query, rows).to_arrow_reader(_ROWS_AT_ONCE))

    def check_python(self, function: Mapper) -> None:
        """It runs in this process, so any will do."""

    def is_plain(self, native: Any) -> bool:
        name = fresh("reticent_table_")
        with self._turn:
            plan = native.query(name, f"EXPLAIN (FORMAT JSON) SELECT * FROM {name}").fetchall()
        return all(
            step["name"].strip() in _PLAIN_STEPS and "Filters" not in step.get("extra_info", {})
            for step in json.loads(plan[-1][1])
        )

    def run_through(self, rows: Relation) -> None:
        everything = fn("MAX", fn("HASH", *map(column, rows.columns)))
        with self._turn:
            self._arrow(rows.group([], {fresh(): everything}))

    def digest(self, frame: Frame) -> Digests:
        """DuckDB runs in this process, so its rows get the digest that Polars' would."""
        names = sorted(frame.names)
        columns = [from_held(pl.col(frame.names[name]), frame.types[name]) for name in names]
        named = [values.alias(str(i)) for i, values in enumerate(columns)]
        batches = (batch.select(named) for batch in self.batches(frame.rows))
        return masked(DUCKDB, lambda: digest_batches(names, batches))

    def export(self, result: pl.DataFrame) -> pl.DataFrame:
        return result

    def _arrow(self, rows: Relation) -> Any:
        return self.bind(rows).to_arrow_reader(_ROWS_AT_ONCE).read_all()

    def _query(self, query: Sql, rows: Relation) -> Any:
        """DuckDB finds a table by its name among the caller's variables, and registers nothing."""
        call = {"anchor": self._anchor, "name": fresh("reticent_"), "text": DUCKDB.render(query)}
        with self._turn:
            return eval("anchor.query(name, text)", {**rows.inputs, **call})
