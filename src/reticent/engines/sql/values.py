"""Reading stored columns, and preparing values to be grouped or added up."""

import math

from sqlglot import exp

from reticent.base.types import FLOAT, INT, STRING, DataType, Kind
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.expressions import lower
from reticent.engines.sql.relations import fresh
from reticent.engines.sql.trees import NULL, Sql, add, between, case, cast, column, fn, word
from reticent.plan.expressions import RANGES, Call, Column, Expr, Literal
from reticent.sources.engine_tables import EngineTable
from reticent.sources.engine_types import Stored


def cleaned(x: Sql, stored: Stored, backend: Backend) -> Sql:
    """A stored value in the type that holds it. What does not fit becomes null."""
    dialect, kind = backend.dialect, stored.dtype.kind
    if stored.item is not None:
        item = exp.to_identifier(fresh("item"))
        rule = cleaned(item, stored.item, backend)
        return dialect.each(x, exp.Lambda(this=rule, expressions=[item], colon=True))
    if kind in (Kind.NULL, Kind.OTHER):
        return dialect.literal(None, stored.dtype)
    value = backend.read(x, stored)
    if stored.form == "digits":
        # Equal numbers give equal text whatever their scale.
        whole = fn("REGEXP_REPLACE", value, word("[.]0*$"), word(""))
        trimmed = fn("REGEXP_REPLACE", whole, word("0+$"), word(""))
        return case((fn("CONTAINS", whole, word(".")), trimmed), otherwise=whole)
    if kind is Kind.FLOAT:
        return dialect.shielded(value)
    if kind in (Kind.DATE, Kind.DATETIME):
        return case((between(value, *map(dialect.integer, RANGES[kind])), value))
    return value


def as_declared(table: EngineTable, name: str) -> Expr:
    """From a cleaned column to its declared type, with its codes replaced."""
    dtype = table.schema[name]
    value = converted(Column(name), table.stored[name].dtype, dtype)
    if not (codes := table.recoded.get(name)):
        return value
    spelling = value
    if dtype == STRING:
        stripped = Call("strip", (value,), (None, True, True, STRING, STRING))
        spelling = Call("lowercase", (stripped,), (STRING, STRING))
    options = tuple(codes), dtype, tuple(codes.values()), dtype, dtype, dtype
    return Call("lookup", (spelling, value), options)


def converted(value: Expr, found: DataType, wanted: DataType) -> Expr:
    if found.kind is Kind.NULL:
        return Literal(None, wanted)
    if found == wanted or found.kind is wanted.kind is Kind.INT:
        return value
    return Call("cast", (value,), (wanted, found, wanted))


def as_key(x: Sql, dtype: DataType, dialect: Dialect) -> Sql:
    """Give values that share a group the same bits, and so the same hash."""
    if dtype.kind is Kind.FLOAT:
        nan = dialect.real(math.nan)
        return case((fn("ISNAN", x), nan), otherwise=add(x, dialect.real(0.0)))
    if dtype.item is not None:
        return dialect.comparable(cast(fn("TO_JSON", x), dialect.text_type), STRING)
    return dialect.comparable(x, dtype)


def as_value(x: Sql, dtype: DataType, dialect: Dialect) -> Sql:
    """Make NaN missing."""
    if dtype.kind is Kind.FLOAT:
        return case((fn("ISNAN", x), NULL), otherwise=x)
    return dialect.comparable(x, dtype)


def edges_below(name: str, edges: tuple[float, ...], dialect: Dialect, or_equal: bool) -> Sql:
    """How many of the ascending edges are below a float column, or equal to it if so asked."""
    options = edges, FLOAT, not or_equal, None, FLOAT, INT
    return lower(Call("bin", (Column(name),), options), {name: name}, dialect)


def stored_column(table: EngineTable, name: str, backend: Backend) -> Sql:
    return cleaned(column(table.slots[name]), table.stored[name], backend)
