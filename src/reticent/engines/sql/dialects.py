"""Where Spark and DuckDB spell the same thing differently.

Values are held in types that no session setting can change the meaning of: dates, datetimes
and durations are the integers of a plan's constants, and an enum is its level's position.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from sqlglot import exp

from reticent.core.errors import InvalidInputError
from reticent.core.plan.expressions import Value
from reticent.core.plan.types import DataType, Kind
from reticent.engines.sql.spark_calls import as_calls
from reticent.engines.sql.trees import (
    FALSE,
    NULL,
    TRUE,
    Sql,
    add,
    case,
    cast,
    column,
    fn,
    gt,
    lt,
    number,
    subtract,
    window,
    word,
)


class Dialect(ABC):
    name: ClassVar[str]
    """As sqlglot knows it."""
    title: ClassVar[str]
    text_type: ClassVar[str]
    wide_type: ClassVar[str]
    """Integers of up to 126 bits."""

    def render(self, tree: Sql) -> str:
        return tree.sql(self.name, copy=False)

    def type_name(self, dtype: DataType) -> str:
        """The type that holds a column."""
        if dtype.item is not None:
            return self.list_type(self.type_name(dtype.item))
        if dtype.kind in (Kind.BOOL, Kind.NULL, Kind.OTHER):
            return "BOOLEAN"
        return {Kind.FLOAT: "DOUBLE", Kind.STRING: self.text_type}.get(dtype.kind, "BIGINT")

    def literal(self, value: Value, dtype: DataType) -> Sql:
        """A constant of exactly the type that holds `dtype`."""
        if value is None:
            return cast(NULL, self.type_name(dtype))
        match dtype.kind:
            case Kind.BOOL:
                return TRUE if value else FALSE
            case Kind.FLOAT:
                return self.real(float(value))
            case Kind.STRING:
                return self.text(str(value))
            case Kind.ENUM:
                return self.integer(list(dtype.levels or ()).index(value))
        return self.integer(int(value))

    def integer(self, value: int) -> Sql:
        return cast(number(value), "BIGINT")

    def real(self, value: float) -> Sql:
        """Through text, since a literal with a point is a decimal."""
        special = {math.inf: "Infinity", -math.inf: "-Infinity"}
        return cast(word("NaN" if value != value else special.get(value, repr(value))), "DOUBLE")

    def refusal(self, what: str, fix: str) -> InvalidInputError:
        """The error for a step whose meaning this engine cannot be held to."""
        return InvalidInputError(f"{what} cannot run on {self.title}.\n{fix}")

    def clipped(self, x: Sql, low: float, high: float) -> Sql:
        """A float that is not NaN, brought within bounds. Null stays null."""
        least, most = self.real(low), self.real(high)
        return case((lt(x, least), least), (gt(x, most), most), otherwise=x)

    def nearest(self, x: Sql) -> Sql:
        """A float below 2^51 in size as the nearest BIGINT, ties to even.

        Adding 1.5·2^52 leaves no bits for a fraction, so the sum does the rounding.
        """
        return subtract(cast(add(x, self.real(1.5 * 2**52)), "BIGINT"), self.integer(3 * 2**51))

    def shielded(self, x: Sql) -> Sql:
        """A stored float, which no filter can be moved into the scan of.

        There it would skip Parquet row groups by statistics that leave NaN out, and so by other
        people's rows.
        """
        return add(x, self.real(0.0))

    @abstractmethod
    def position(self, block: Sequence[Sql], order: Sequence[Sql]) -> Sql:
        """A row's place in its block, from 1, as a BIGINT."""

    @abstractmethod
    def clustering(self, name: str) -> exp.Hint | None:
        """A hint that brings equal values of a column together, where rows are on many machines."""

    @abstractmethod
    def lower_median(self, x: Sql) -> Sql:
        """An aggregate: the middle value, or the lower of two."""

    @abstractmethod
    def opaque(self, x: Sql) -> Sql:
        """The value of a column, whose formula the optimiser can no longer see."""

    @abstractmethod
    def unnested(self, items: Sql) -> Sql:
        """A column that makes one row of each item of a list."""

    @abstractmethod
    def each(self, items: Sql, rule: exp.Lambda) -> Sql:
        """A list with a rule applied to each item."""

    @abstractmethod
    def list_type(self, item: str) -> str: ...

    @abstractmethod
    def text(self, value: str) -> Sql:
        """A user's text, in hexadecimal, so that no setting reads an escape or variable in it."""

    @abstractmethod
    def comparable(self, x: Sql, dtype: DataType) -> Sql:
        """A value that compares, groups and sorts by code point, whatever the collation."""

    @abstractmethod
    def whole(self, x: Sql) -> Sql:
        """A float below 2^63 in size, cut towards 0, as a BIGINT."""

    @abstractmethod
    def quotient(self, x: Sql, y: Sql) -> Sql:
        """The quotient of two integers, cut towards 0. It must exist and fit a BIGINT."""

    @abstractmethod
    def shifted(self, x: Sql, bits: int) -> Sql:
        """A BIGINT over 2^bits, rounded down."""

    @abstractmethod
    def hash(self, *values: Sql) -> Sql:
        """A well-mixed BIGINT that is not negative, and is equal for equal values."""


class Spark(Dialect):
    name, title, text_type, wide_type = "spark", "Spark", "STRING", "DECIMAL(38, 0)"

    def position(self, block: Sequence[Sql], order: Sequence[Sql]) -> Sql:
        # ROW_NUMBER has 32 bits.
        return window(exp.Count(this=exp.Star()), block, order, until="CURRENT ROW")

    def clustering(self, name: str) -> exp.Hint | None:
        return exp.Hint(expressions=[fn("REPARTITION", column(name))])

    def lower_median(self, x: Sql) -> Sql:
        middle = fn("PERCENTILE_DISC", self.real(0.5))
        return exp.WithinGroup(this=middle, expression=exp.Order(expressions=[x]))

    def opaque(self, x: Sql) -> Sql:
        return self.unnested(fn("ARRAY", x))

    def unnested(self, items: Sql) -> Sql:
        return fn("EXPLODE", items)

    def each(self, items: Sql, rule: exp.Lambda) -> Sql:
        return fn("TRANSFORM", items, exp.Lambda(this=rule.this, expressions=rule.expressions))

    def render(self, tree: Sql) -> str:
        return super().render(as_calls(tree))

    def list_type(self, item: str) -> str:
        return f"ARRAY<{item}>"

    def text(self, value: str) -> Sql:
        return cast(fn("UNHEX", word(value.encode().hex())), "STRING")

    def comparable(self, x: Sql, dtype: DataType) -> Sql:
        # A collation belongs to a column's type, and is dropped as the column is read.
        return x

    def whole(self, x: Sql) -> Sql:
        return cast(x, "BIGINT")

    def quotient(self, x: Sql, y: Sql) -> Sql:
        return fn("DIV", x, y)

    def shifted(self, x: Sql, bits: int) -> Sql:
        return fn("SHIFTRIGHT", x, number(bits))

    def hash(self, *values: Sql) -> Sql:
        # XXHASH64 skips nulls, and would take (1, null) for (null, 1).
        marked = [part for value in values for part in (fn("ISNULL", value), value)]
        return fn("SHIFTRIGHTUNSIGNED", fn("XXHASH64", *marked), number(1))


class DuckDB(Dialect):
    name, title, text_type, wide_type = "duckdb", "DuckDB", "VARCHAR", "HUGEINT"

    def shielded(self, x: Sql) -> Sql:
        # DuckDB carries statistics through arithmetic, but not through TRY.
        return super().shielded(fn("TRY", x))

    def position(self, block: Sequence[Sql], order: Sequence[Sql]) -> Sql:
        return window(fn("ROW_NUMBER"), block, order)

    def clustering(self, name: str) -> exp.Hint | None:
        return None

    def lower_median(self, x: Sql) -> Sql:
        return fn("QUANTILE_DISC", x, self.real(0.5))

    def opaque(self, x: Sql) -> Sql:
        return self.unnested(fn("LIST_VALUE", x))

    def unnested(self, items: Sql) -> Sql:
        return fn("UNNEST", items)

    def each(self, items: Sql, rule: exp.Lambda) -> Sql:
        return fn("LIST_TRANSFORM", items, rule)

    def list_type(self, item: str) -> str:
        return f"{item}[]"

    def text(self, value: str) -> Sql:
        return fn("DECODE", fn("UNHEX", word(value.encode().hex())))

    def comparable(self, x: Sql, dtype: DataType) -> Sql:
        if dtype.kind is not Kind.STRING:
            return x
        return exp.Paren(this=exp.Collate(this=x, expression=exp.Var(this="C")))

    def whole(self, x: Sql) -> Sql:
        return cast(fn("TRUNC", x), "BIGINT")

    def quotient(self, x: Sql, y: Sql) -> Sql:
        return cast(exp.IntDiv(this=x, expression=y), "BIGINT")

    def shifted(self, x: Sql, bits: int) -> Sql:
        return exp.Paren(this=exp.BitwiseRightShift(this=x, expression=number(bits)))

    def hash(self, *values: Sql) -> Sql:
        # Several values are combined weakly, so their hash is hashed again.
        return cast(self.shifted(fn("HASH", fn("HASH", *values)), 1), "BIGINT")


SPARK, DUCKDB = Spark(), DuckDB()
