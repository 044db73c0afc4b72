"""Running queries on Spark, with only the calls that Spark Connect has too."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from typing import Any
from uuid import uuid4

import polars as pl
from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.types import Kind
from reticent.engines.sql.backend import Digests, Mapper, masked
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.dialects.spark import SPARK
from reticent.engines.sql.frames import Frame
from reticent.engines.sql.relations import Relation, fresh, of_native
from reticent.engines.sql.totals import ROWS, summed
from reticent.engines.sql.trees import Sql, cast, column, fn, subtract, word
from reticent.io.engine_tables import Host, Stored

# A page of results stays far below the driver's default limit of 1 GB.
_ROWS_A_PAGE = 2_000_000
_SKIPPING = "spark.sql.files.ignoreCorruptFiles"
_MICROSECOND = exp.Interval(this=word("0.000001"), unit=exp.Var(this="SECOND"))
_PLAIN_PLANS = ("LocalRelation", "Range ")
_PLAIN_FORMATS = ("parquet", "orc")
# These print a failed query's message, which may quote a row.
_LOGGERS = ("DataFrameQueryContextLogger", "SQLQueryContextLogger")


class SparkBackend:
    dialect: Dialect = SPARK
    fragile: tuple[Kind, ...] = (Kind.DATE, Kind.DATETIME)
    spills = True

    def __init__(self, session: Any) -> None:
        self._session = session

    def shares(self, host: Host) -> bool:
        return host.handle is self._session

    def read(self, x: Sql, stored: Stored) -> Sql:
        match stored.dtype.kind:
            case Kind.INT | Kind.FLOAT:
                return cast(x, SPARK.type_name(stored.dtype))
            case Kind.STRING if stored.form == "digits":
                # Unlike CAST, this never writes an exponent.
                return cast(x, "STRING", safe=True)
            case Kind.STRING:
                return fn("TRY_VALIDATE_UTF8", cast(x, "STRING COLLATE UTF8_BINARY"))
            case Kind.DATE:
                return SPARK.days(x)
            case Kind.DATETIME if stored.dtype.zone:
                return fn("UNIX_MICROS", x)
            case Kind.DATETIME:
                # TIMESTAMPDIFF would go through the session's time zone.
                epoch = cast(word("1970-01-01"), "TIMESTAMP_NTZ")
                return SPARK.quotient(subtract(x, epoch), _MICROSECOND)
            case Kind.DURATION:
                return SPARK.quotient(x, _MICROSECOND)
        return x

    def upload(self, rows: pl.DataFrame) -> Relation:
        return of_native(self.export(rows), rows.columns)

    def bind(self, rows: Relation) -> Any:
        if str(self._session.conf.get(_SKIPPING)).lower() == "true":
            raise InvalidInputError(
                f"With {_SKIPPING}, one row could hide a whole file.\nTurn it off."
            )
        with self._frame(rows) as frame:
            return frame.schema

    def fetch(self, rows: Relation, expected: int = 0) -> pl.DataFrame:
        def pages() -> pl.DataFrame:
            with self._frame(rows) as frame:
                if expected <= _ROWS_A_PAGE:
                    return pl.DataFrame(frame.toArrow())
                count = -(-expected // _ROWS_A_PAGE)
                paged = frame.selectExpr("*", f"PMOD(HASH(*), {count}) AS page").persist()
                try:
                    parts = (paged.where(paged.page == i).drop("page") for i in range(count))
                    return pl.concat(pl.DataFrame(part.toArrow()) for part in parts)
                finally:
                    paged.unpersist()

        return masked(SPARK, pages)

    def keep(self, rows: Relation) -> Relation:
        return self._held(rows, lambda frame: frame)

    def let_go(self, held: Relation) -> None:
        """Java would wait for its collector. Connect has no such calls, and frees it on a drop."""
        with suppress(Exception):
            blocks = held.inputs[held.name]._jdf.queryExecution().logical().rdd()
            blocks.context().unpersistRDD(blocks.id(), False)

    def run_python(
        self, rows: Relation, together: str | None, function: Mapper, result: pl.DataFrame
    ) -> Relation:
        schema = _spark_schema(result.schema)

        def on_arrow(batches: Iterator[Any]) -> Iterator[Any]:
            from pyspark.sql.pandas.types import to_arrow_schema

            for made in function(map(pl.DataFrame, batches)):
                yield from _arrow(made).cast(to_arrow_schema(schema)).to_batches()

        def mapped(frame: Any) -> Any:
            if together is not None:
                frame = frame.repartition(together).sortWithinPartitions(together)
            return frame.mapInArrow(on_arrow, schema)

        held = self._held(rows, mapped)
        return of_native(held.inputs[held.name], result.columns)

    def check_python(self, function: Mapper) -> None:
        from pyspark import cloudpickle

        try:
            cloudpickle.dumps(function)
        except Exception as error:
            raise InvalidInputError(
                f"The function cannot be sent to Spark's executors: {error}.\n"
                "Let it use only values that can be pickled."
            ) from None

    def is_plain(self, native: Any) -> bool:
        rows = of_native(native, native.columns)
        with self._frame(rows, "EXPLAIN EXTENDED ") as frame:
            text = frame.collect()[0][0]
        plan = text.partition("== Optimized Logical Plan ==")[2].partition("== Physical Plan")[0]
        *above, leaf = [line.lstrip("+- ") for line in plan.strip().splitlines()] or [""]
        is_file = leaf.startswith("Relation") and leaf.lower().endswith(_PLAIN_FORMATS)
        # Any call or operator is printed with brackets or with words besides AS.
        renames = all(
            line.startswith("Project [") and all(map(_is_rename, line[9:-1].split(", ")))
            for line in above
        )
        return renames and (is_file or leaf.startswith(_PLAIN_PLANS))

    def run_through(self, rows: Relation) -> None:
        with self._frame(rows) as frame:
            frame.write.format("noop").mode("overwrite").save()

    def digest(self, frame: Frame) -> Digests:
        """The rows stay on the cluster, and get a digest from a hash that Spark keeps fixed."""
        names = sorted(frame.names)
        rows = frame.rows.select({fresh(): SPARK.hash(frame.key(name)) for name in names})
        cells = [column(cell) for cell in rows.columns]
        hashes = SPARK.hash(*cells), SPARK.hash(fn("SORT_ARRAY", SPARK.array(cells)))
        sums = [ROWS, *(limb for each in hashes for limb in summed(each, 63, SPARK))]
        count, *totals = self.fetch(rows.group([], {fresh(): total for total in sums})).row(0)
        half = len(totals) // 2

        def seal(*parts: object) -> str:
            return sha256(repr(["spark", count, *parts]).encode()).hexdigest()

        return seal(names, totals[:half]), seal(totals[half:]) if count else None

    def export(self, result: pl.DataFrame) -> Any:
        schema = _spark_schema(result.schema)
        plain = result.select(
            pl.nth(i).cast(pl.String if dtype == pl.Enum else dtype).alias(f"c{i}")
            for i, dtype in enumerate(result.dtypes)
        )
        frame = self._session.createDataFrame(_arrow(plain), _spark_schema(plain.schema))
        return frame.toDF(*schema.names)

    def _held(self, rows: Relation, change: Callable[[Any], Any]) -> Relation:
        """A lost block of a checkpoint fails the query, where a cache would compute it anew."""

        def checkpoint() -> Any:
            with self._frame(rows) as frame:
                return change(frame).localCheckpoint()

        return of_native(masked(SPARK, checkpoint), rows.columns)

    @contextmanager
    def _frame(self, rows: Relation, prefix: str = "") -> Iterator[Any]:
        """A query's frame. The views that it reads exist only inside the block."""
        views = {name: f"reticent_{uuid4().hex}" for name in rows.inputs}
        steps: dict[str, Sql] = {
            name: exp.select("*").from_(view, copy=False) for name, view in views.items()
        }
        query = Relation(rows.name, rows.columns, {**steps, **rows.steps}).statement()
        with ExitStack() as stack:
            for logger in map(logging.getLogger, _LOGGERS):
                logger.addFilter(silence := lambda _: False)
                stack.callback(logger.removeFilter, silence)
            for name, view in views.items():
                # Dropping a view uncaches any equal frame, so it gets a column that none has.
                rows.inputs[name].selectExpr("*", f"'{view}' AS filler").createTempView(view)
                stack.callback(self._drop, view)
            yield self._session.sql(prefix + SPARK.render(query))

    def _drop(self, view: str) -> None:
        # A session that has ended has no views, and its error would hide the first.
        with suppress(Exception):
            self._session.catalog.dropTempView(view)


def _is_rename(item: str) -> bool:
    before = item.rpartition(" AS ")[0] or item
    return before.count("#") == 1 and not {*"()[].", " "} & {*before}


def _arrow(rows: pl.DataFrame) -> Any:
    return rows.to_arrow(compat_level=pl.CompatLevel.oldest())


def _spark_schema(schema: pl.Schema) -> Any:
    from pyspark.sql import types

    def convert(dtype: Any) -> Any:
        if dtype == pl.List:
            return types.ArrayType(convert(dtype.inner))
        if dtype == pl.Datetime:
            return types.TimestampType() if dtype.time_zone else types.TimestampNTZType()
        known = {
            pl.Null: types.NullType,
            pl.Boolean: types.BooleanType,
            pl.Int64: types.LongType,
            pl.Float64: types.DoubleType,
            pl.Date: types.DateType,
            pl.Duration: types.DayTimeIntervalType,
        }
        return known.get(dtype.base_type(), types.StringType)()

    return types.StructType([types.StructField(n, convert(t)) for n, t in schema.items()])
