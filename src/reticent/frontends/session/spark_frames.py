"""Public tables for a program that may expect either a Polars frame or a Spark frame."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import polars as pl

from reticent.core.errors import InvalidInputError

# Both libraries have these methods, and mean the same by them where Polars takes the arguments.
_SHARED = ("drop", "filter", "join", "limit", "sample", "select", "sort", "unpivot")


def for_either(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows, with Spark's methods too if a Spark session is running."""
    return rows if _running_spark() is None else PublicFrame(rows)


def to_spark(rows: pl.DataFrame, spark: object) -> Any:
    if not hasattr(spark, "createDataFrame"):
        raise InvalidInputError(
            f"spark cannot be a value of type {type(spark).__name__}.\n"
            "Pass a SparkSession, or leave it out for a Polars frame."
        )
    from pyspark.sql.pandas.types import from_arrow_schema

    table = rows.cast({pl.Enum: pl.String}).to_arrow(compat_level=pl.CompatLevel.oldest())
    types = from_arrow_schema(table.schema, prefer_timestamp_ntz=True)
    return spark.createDataFrame(table if rows.width else [], types)


class PublicFrame(pl.DataFrame):
    """A Polars frame that hands the calls which only Spark understands to a copy in Spark."""

    def __getattr__(self, name: str) -> Any:
        spark = _running_spark()
        # Spark reads _jdf, or _plan and _session, of a frame that is passed to it.
        is_asked = not name.startswith("_") or name in ("_jdf", "_plan", "_session")
        if spark is None or not is_asked:
            raise AttributeError(f"'DataFrame' object has no attribute {name!r}")
        return getattr(self._in_spark(), name)

    def show(self, *arguments: Any, **options: Any) -> None:
        """Print the first rows, as Spark does unless an option is Polars' own."""
        suits_spark = options.keys() <= {"n", "truncate", "vertical"} and None not in arguments
        shown: Any = self._in_spark() if suits_spark and _running_spark() else super()
        shown.show(*arguments, **options)

    def _in_spark(self) -> Any:
        """A Spark column belongs to one frame, so the copy is kept while the rows are the same."""
        spark, (rows, copy) = _running_spark(), vars(self).get("_copy", (None, None))
        if copy is None or copy.sparkSession is not spark or not self.equals(rows):
            rows, copy = vars(self)["_copy"] = self.clone(), to_spark(self, spark)
        return copy


def _shared(name: str) -> Callable[..., Any]:
    in_polars = getattr(pl.DataFrame, name)

    def method(self: PublicFrame, *arguments: Any, **options: Any) -> Any:
        is_sql = name == "filter" and any(
            isinstance(each, str) and each not in self.columns for each in arguments
        )
        given = [*arguments, *options.values()]
        is_for_spark = is_sql or _holds_spark(given) or not _takes(in_polars, arguments, options)
        if is_for_spark and _running_spark():
            return getattr(self._in_spark(), name)(*arguments, **options)
        return for_either(in_polars(self, *arguments, **options))

    method.__name__, method.__doc__ = name, in_polars.__doc__
    return method


for _name in _SHARED:
    setattr(PublicFrame, _name, _shared(_name))


def _takes(method: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    try:
        inspect.signature(method).bind(None, *arguments, **options)
    except TypeError:
        return False
    return True


def _holds_spark(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_spark, value))
    return type(value).__module__.startswith("pyspark.")


def _running_spark() -> Any:
    """The program's Spark session, or None. This never imports Spark or starts it."""
    if sql := sys.modules.get("pyspark.sql"):
        with suppress(RuntimeError):
            return sql.SparkSession.active()
    return None
