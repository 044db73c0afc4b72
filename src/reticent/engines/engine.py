"""What the release path asks of an engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import polars as pl

from reticent.base.totals import Exact, Need
from reticent.base.types import Schema
from reticent.plan.tables import Aggregate


@dataclass(frozen=True, repr=False)
class Cells:
    keys: pl.DataFrame
    """One row a group, sorted with nulls last. Columns follow the grouping by position."""
    exact: Exact


class Engine(Protocol):
    def aggregate(self, query: Aggregate, key_types: Schema, needs: Sequence[Need]) -> Cells:
        """The exact totals of each distinct key in `query.keys`, or of each that occurs."""
