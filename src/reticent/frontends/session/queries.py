"""Finished queries, which become plans once a session gives them its tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import polars as pl

from reticent.base.exact import Number, rational
from reticent.base.statistics import Statistic
from reticent.frontends.frame import Frame
from reticent.frontends.session.keyset import KeySet
from reticent.frontends.session.mechanisms import Mechanism
from reticent.frontends.session.tables import Rows, Tables
from reticent.plan.expressions import Column, Expr
from reticent.plan.tables import Aggregate

Keys: TypeAlias = KeySet | tuple[str, ...]
"""Listed keys, or the columns whose keys are left to the release."""

Values: TypeAlias = Callable[[Frame], Expr | None]


@dataclass(frozen=True, eq=False, repr=False)
class Query:
    """A query that any session with its tables can evaluate, any number of times."""

    _rows: Rows
    _keys: Keys
    _statistics: Sequence[Statistic] = ()
    _values: Values = lambda _: None
    _mechanism: Mechanism = Mechanism.DEFAULT
    _least: float | None = None

    def _plan(self, tables: Tables) -> Aggregate:
        frame = self._rows.build(tables)
        by, keys = key_columns(self._keys), None
        if isinstance(self._keys, KeySet) and by:
            keys = self._keys._frame.table
        if not by and not self._statistics:
            by = [name for name in frame.schema if name != frame.identifier]
        values = self._values(frame)
        statistics = [(statistic, values) for statistic in self._statistics]
        return frame.aggregate([(name, Column(name)) for name in by], statistics, keys)

    def _finish(self, released: pl.DataFrame) -> pl.DataFrame:
        if self._least is None:
            return released
        return released.filter(released[self._statistics[0].name] >= self._least)

    def __repr__(self) -> str:
        names = [statistic.name for statistic in self._statistics]
        return f"Query({self._rows.source_id!r}, by={key_columns(self._keys)}, statistics={names})"


class GroupbyCountQuery(Query):
    """A count, whose small results can be left out."""

    def suppress(self, threshold: Number) -> Query:
        """Leave out the groups whose noisy count is below `threshold`. This is free."""
        return replace(self, _least=float(rational(threshold, "threshold")))


def key_columns(keys: Keys) -> list[str]:
    return keys.columns() if isinstance(keys, KeySet) else list(keys)
