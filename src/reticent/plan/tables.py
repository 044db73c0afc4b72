"""Table operations, and the one aggregate that ends every query."""

from dataclasses import dataclass
from typing import TypeAlias

import polars as pl

from reticent.base.statistics import Statistic
from reticent.base.types import DataType
from reticent.plan.expressions import Expr


@dataclass(frozen=True)
class Field:
    """A column to compute. Its expression has been resolved to `dtype`."""

    name: str
    expr: Expr
    dtype: DataType


@dataclass(frozen=True)
class Scan:
    """A private table."""

    source: str


@dataclass(frozen=True, eq=False)
class Public:
    """Rows that everyone may know. The frame's columns follow `columns` by position."""

    columns: tuple[tuple[str, DataType], ...]
    rows: pl.DataFrame


@dataclass(frozen=True)
class DeclaredKeys:
    """The distinct values of a private table's columns, which its curator declared public."""

    source: str
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Filter:
    table: "Table"
    predicate: Expr


@dataclass(frozen=True)
class Project:
    table: "Table"
    fields: tuple[Field, ...]


@dataclass(frozen=True)
class Product:
    """Every pairing of the rows of two public tables."""

    left: "Table"
    right: "Table"


Table: TypeAlias = Scan | Public | DeclaredKeys | Filter | Project | Product


@dataclass(frozen=True)
class Aggregate:
    """Private statistics of `inputs`, for each distinct row of `keys` or of `by`."""

    table: Table
    by: tuple[Field, ...]
    inputs: tuple[Field, ...]
    statistics: tuple[Statistic, ...]
    keys: Table | None = None
