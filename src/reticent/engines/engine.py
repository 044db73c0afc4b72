"""What the release path asks of an engine."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.base.totals import Exact, Need
from reticent.base.types import Schema
from reticent.plan.tables import Aggregate, Field, Public

Draw: TypeAlias = Callable[[NDArray[np.int64]], NDArray[np.int64]]
"""Gives one uniform integer below each bound."""


@dataclass(frozen=True, repr=False)
class Cells:
    keys: pl.DataFrame
    """One row a group, sorted with nulls last. Columns follow the grouping by position."""
    exact: Exact


class Reading(Protocol):
    """The rows of one release. Its stages all see the same truncation."""

    def cells(self, needs: Sequence[Need]) -> Cells:
        """The exact totals of each of its keys or, if it has none, of each key that occurs."""

    def within(self, keys: pl.DataFrame) -> "Reading":
        """The same rows, with these keys, which came from `cells`."""

    def one_row_each(self) -> "Reading":
        """One row of each person, drawn uniformly from those within the keys."""


class Engine(Protocol):
    name: str

    def failure_of(self, rows: Public, fields: Sequence[Field]) -> str | None:
        """Compute every field on every one of some public rows, and give any error's message."""

    def check(self, query: Aggregate, key_types: Schema, person: int | None) -> None:
        """Refuse a query that could not be read here. This reads no private row."""

    def export(self, result: pl.DataFrame) -> Any:
        """A published table, in the type of frame that a session returns."""

    def read(self, query: Aggregate, key_types: Schema, person: int | None) -> Reading:
        """Start reading a query's rows. `person` is the input that holds the identifier."""
