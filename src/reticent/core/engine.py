"""The contract between the core and an engine, which turns plans into exact integers.

1. Totals are exact, as `totals` defines them, whatever the order or partitioning of the rows.
2. Every expression means what `OPERATORS` says, and no row can make it fail or warn.
3. A random choice among a person's rows rests on those rows and on fresh draws alone.
4. Keys come sorted with nulls last, and each listed key has a cell, whether or not it has rows.
5. No error or log quotes a private row.
6. Only `read` and `cells` read private rows.
7. A query's cells are the same in a batch as alone.

The tests in tests/engines/contract hold every engine to this.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.plan.declaration import Catalog
from reticent.core.plan.tables import Aggregate, Step, Table
from reticent.core.plan.types import Schema
from reticent.core.totals import Exact, Need

Draw: TypeAlias = Callable[[NDArray[np.int64]], NDArray[np.int64]]
"""Gives one uniform integer below each bound."""


@dataclass(frozen=True, repr=False)
class Cells:
    keys: pl.DataFrame
    """One row a group, sorted with nulls last. Columns follow the grouping by position."""
    exact: Exact


class Reading(Protocol):
    """The rows of one query. Its stages all see the same truncation."""

    def cells(self, needs: Sequence[Need]) -> Cells:
        """The exact totals of each of its keys or, if it has none, of each key that occurs."""

    def within(self, keys: pl.DataFrame) -> "Reading":
        """The same rows, with these keys, which came from `cells`."""

    def one_row_each(self) -> "Reading":
        """One row of each person, drawn uniformly from those within the keys."""


Read: TypeAlias = tuple[Reading, Sequence[Need]]


class Engine(Protocol):
    def try_out(self, query: Step, catalog: Catalog) -> None:
        """Refuse a plan with an expression that fails by itself on made-up rows."""

    def check(self, query: Aggregate, key_types: Schema, person: int | None) -> None:
        """Refuse a query that could not be read here."""

    def count_rows(self, public: Table) -> int: ...

    def read(self, query: Aggregate, key_types: Schema, person: int | None) -> Reading:
        """Start reading a query's rows. `person` is the input that holds the identifier."""

    def cells(self, batch: Sequence[Read]) -> list[Cells]:
        """The cells of several of its readings. Those on one table may share a scan."""

    def export(self, result: pl.DataFrame) -> Any:
        """A published table, in the type of frame that a session returns."""
