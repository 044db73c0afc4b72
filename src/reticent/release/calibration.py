"""From a query's shape and budget to its mechanisms and cost. No private row is read."""

from dataclasses import dataclass, replace
from fractions import Fraction

from reticent.accounting.composition import nothing, split
from reticent.accounting.loss import PrivacyLoss
from reticent.analysis.aggregates import Shape
from reticent.base.errors import InvalidInputError, quoted
from reticent.base.statistics import Stat
from reticent.base.totals import Need, Rows
from reticent.mechanisms.choice import measurements_for
from reticent.mechanisms.keys import KeySelection
from reticent.mechanisms.measurement import Measurement
from reticent.plan.tables import Aggregate
from reticent.release.public_tables import count_keys

# Beyond these, scales and error bounds leave the range of a float.
_LEAST_BUDGET, _LARGEST_BUDGET = Fraction(1, 10**30), 10**30


@dataclass(frozen=True)
class Calibration:
    query: Aggregate
    """With every public key spelled out."""
    shape: Shape
    selection: tuple[KeySelection, PrivacyLoss] | None
    measurements: tuple[tuple[Measurement, PrivacyLoss], ...]
    cost: PrivacyLoss

    @property
    def needs(self) -> list[Need]:
        needs = [need for measurement, _ in self.measurements for need in measurement.needs]
        return [self.selection[0].total, *needs] if self.selection else needs


def calibrate(query: Aggregate, shape: Shape, budget: PrivacyLoss) -> Calibration:
    """Split the budget between choosing keys and the measurements. Only keys take delta."""
    keys = shape.keys
    reach = shape.reach(count_keys(keys.table) if keys.table and keys.counted else None)
    statistics = query.statistics
    selection = None
    if query.by and keys.table is None:
        _require_delta(query, budget)
        selection = KeySelection(tuple(s for s in statistics if s.kind is Stat.LEN), Rows(), reach)
        statistics = tuple(s for s in statistics if s not in selection.statistics)

    types = [field.dtype for field in query.inputs]
    measurements = measurements_for(statistics, types, reach, gaussian=budget.measure == "rho")
    weights = [selection.weight if selection else 0, *(m.weight for m in measurements)]
    if any(weights):
        _require_usable(budget)
        cost = budget if selection else replace(budget, delta=Fraction(0))
        first, *shares = split(replace(budget, delta=Fraction(0)), weights)
    else:
        first = cost = nothing(budget)
        shares = [cost] * len(measurements)
    return Calibration(
        replace(query, keys=keys.table),
        shape,
        (selection, replace(first, delta=budget.delta)) if selection else None,
        tuple(zip(measurements, shares, strict=True)),
        cost,
    )


def _require_delta(query: Aggregate, budget: PrivacyLoss) -> None:
    if not budget.delta and not budget.unlimited:
        raise InvalidInputError(
            f"Grouping by {quoted(field.name for field in query.by)} needs either public keys "
            "or a delta.\nList the keys with .with_keys(...), or pass delta= to choose them "
            "privately."
        )


def _require_usable(budget: PrivacyLoss) -> None:
    if not budget.unlimited and not _LEAST_BUDGET <= budget.amount <= _LARGEST_BUDGET:
        raise InvalidInputError(
            f"No statistic can be released at {budget}.\n"
            f"Give the query {budget.measure} above 0, between 1e-30 and 1e30."
        )
