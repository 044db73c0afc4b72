"""A table query as a measurement, which answers it on whichever table it is given."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError, ReticentError
from reticent.core.plan.declaration import PrivacyUnit
from reticent.core.plan.types import DataType
from reticent.engines.opening import open_curator
from reticent.framework.core import Measurement
from reticent.framework.distances import CHANGE_ONE, SYMMETRIC, Metric
from reticent.framework.domains import Domain
from reticent.framework.fixed_loss import measurement_at
from reticent.io.frames import as_private


@dataclass(frozen=True, repr=False)
class TableDomain(Domain):
    """Tables that have exactly these columns and types."""

    columns: tuple[tuple[str, DataType], ...]

    def member(self, value: Any) -> bool:
        try:
            return dict(as_private(value).schema) == dict(self.columns)
        except ReticentError:
            return False

    def __repr__(self) -> str:
        return f"the tables of {', '.join(f'{name} ({dtype})' for name, dtype in self.columns)}"


def resolved(curator: Curator, budget: PrivacyLoss, run: Callable[[Curator], Any]) -> Measurement:
    """Each call opens its table with `budget` as the total, so the core holds `run` to that."""
    (name, table), *others = curator.catalog.items()
    if others or table.periods or curator.warden:
        raise InvalidInputError(
            "Only a query on one table of your own, with no periods, can become a measurement.\n"
            "Call .cost() to see its loss, and .release() to answer it."
        )
    space = TableDomain(tuple(table.schema.items())), _metric_of(table.unit)
    return measurement_at(
        budget,
        table.unit.contributions,
        space,
        lambda data: run(open_curator({name: (as_private(data), table.unit)}, budget)),
    )


def _metric_of(unit: PrivacyUnit) -> Metric:
    """A unit that says more than a number of rows has a metric of its own, which nothing fits."""
    if replace(unit, replaced=False) == PrivacyUnit(unit.contributions):
        return CHANGE_ONE if unit.replaced else SYMMETRIC
    return Metric("privacy_unit_distance", whole=True, descriptor=unit)
