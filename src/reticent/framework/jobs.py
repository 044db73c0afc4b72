"""Plain values under a budget: what one person is in them, and the job that runs a chain."""

import copy
import json
import math
import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from reticent.core.accounting.loss import PrivacyLoss, covers
from reticent.core.curator import Curator
from reticent.core.errors import InvalidInputError
from reticent.core.meter import Price
from reticent.core.plan.declaration import PrivacyUnit
from reticent.core.release import Job, Prepared
from reticent.core.stages import Stages
from reticent.framework import distances
from reticent.framework.combinators import make_fix_delta
from reticent.framework.core import Measurement, Space, require_member
from reticent.framework.distances import ZCDP, read_measure
from reticent.framework.domains import Domain, atom_domain, is_vector, read_domain, vector_domain
from reticent.framework.search import binary_search


@dataclass(frozen=True)
class DistanceUnit:
    """One person moves a plain value by at most this distance."""

    metric: str
    distance: Fraction

    def __str__(self) -> str:
        """Vectors are neighbours only at one length, and noise on each place shows it."""
        words = f"One person moves the value by at most {self.distance} in {self.metric} distance."
        if self.metric == "absolute":
            return words
        if self.metric == "local":
            words = "The value is one person's, and may be replaced by any other."
        return f"{words} The length of a vector is treated as public."


@dataclass(frozen=True, repr=False)
class Values:
    """Private data that is not a table, and how far one person moves it."""

    data: Any
    space: Space
    distance: Fraction
    unit: PrivacyUnit | DistanceUnit


@dataclass(frozen=True)
class ChainJob(Job):
    """A measurement of a curator's values. Its own map prices it, and the meter is debited once."""

    build: Callable[[Any, PrivacyLoss], Any]
    """The chain, at a value of its open parameter and for a budget."""
    open: str | None
    """The name of the parameter that is set to just meet the budget."""
    plan: str | None
    budget: PrivacyLoss | None
    words: str

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        measurement, cost = self.settled(curator.values, budget)

        def run(stages: Stages) -> Any:
            stages.meter.debit(cost)
            return measurement._function(copy.deepcopy(curator.values.data))

        return Prepared(Price(cost, cost), run, plan=self.plan)

    def settled(self, values: Values, budget: PrivacyLoss) -> tuple[Measurement, PrivacyLoss]:
        parameter = self.parameter(values, budget) if self.open else None
        measurement = self._measurement(values, parameter, budget)
        cost = self._loss(values, measurement)
        if not covers(budget, cost):
            raise InvalidInputError(
                f"The chain costs {cost}, which is above its budget of {budget}.\n"
                "Leave its scale out, so that the budget settles it."
            )
        if not self.open:
            return measurement, cost
        # The search ends a hair inside the budget. Charging that would leave crumbs.
        whole = budget if cost.delta else replace(budget, delta=Fraction(0))
        return (
            measurement,
            whole
            if cost.measure == budget.measure and cost.amount > budget.amount * Fraction(999, 1000)
            else cost,
        )

    def parameter(self, values: Values, budget: PrivacyLoss) -> Any:
        if budget.unlimited:
            return float(self.open == "prob")
        return binary_search(
            lambda value: covers(
                budget, self._loss(values, self._measurement(values, value, budget))
            )
        )

    def _measurement(self, values: Values, parameter: Any, budget: PrivacyLoss) -> Measurement:
        chain = self.build(parameter, budget)
        if not isinstance(chain, Measurement):
            raise InvalidInputError(
                "This query adds no noise, so it cannot be released.\n"
                "End it with a measurement, such as .laplace()."
            )
        _ = values.space >> chain
        if (
            read_measure(chain.output_measure).name == ZCDP.name
            and budget.measure == "epsilon"
            and not budget.unlimited
        ):
            if not budget.delta:
                raise InvalidInputError(
                    "This chain's loss is in rho, which a pure epsilon cannot pay for.\n"
                    "Give the query a delta, or use .laplace()."
                )
            return make_fix_delta(chain, budget.delta)
        return chain

    def _loss(self, values: Values, measurement: Measurement) -> PrivacyLoss:
        bound, measure = measurement._map(values.distance), measurement.output_measure
        amount, delta = bound if measure.approximate else (bound, Fraction(0))
        unlimited = math.inf in (amount, delta)
        exact = (Fraction(0), Fraction(0)) if unlimited else (Fraction(amount), Fraction(delta))
        return PrivacyLoss(
            "rho" if measure.name == ZCDP.name and exact[0] else "epsilon", *exact, unlimited
        )


_METRICS = {
    "absolute": distances.ABSOLUTE,
    "l1": distances.L1,
    "l2": distances.L2,
    "local": distances.DISCRETE,
}


def to_values(data: Any, unit: object, domain: object) -> Values:
    """Checking the data against its domain is the curator's act, done once."""
    if isinstance(unit, DistanceUnit):
        metric, distance = _METRICS[unit.metric], unit.distance
    elif isinstance(unit, PrivacyUnit) and unit.identifier is None:
        metric = distances.CHANGE_ONE if unit.replaced else distances.SYMMETRIC
        distance = Fraction(unit.contributions)
    else:
        raise InvalidInputError(
            "Plain values need a privacy unit with no identifier.\n"
            "Pass, for example, dp.unit_of(contributions=1), or put the values in a frame."
        )
    declared = (
        _infer(data, metric == distances.CHANGE_ONE) if domain is None else read_domain(domain)
    )
    require_member(declared, data)
    if metric == distances.SYMMETRIC and getattr(declared, "size", None) is not None:
        # With a public size no row can be added, so a person's rows are replaced.
        distance, unit = 2 * distance, PrivacyUnit(int(distance), replaced=True)
    return Values(copy.deepcopy(data), (declared, metric), distance, unit)


def _infer(data: Any, sized: bool) -> Domain:
    items = data if is_vector(data) else [data]
    kinds = {_kind(item) for item in (items[:1] if isinstance(data, np.ndarray) else items)}
    kinds = {float} if kinds == {int, float} else kinds
    if len(kinds) != 1 or None in kinds or isinstance(data, Mapping):
        raise InvalidInputError(
            "The domain of these values cannot be told from them.\n"
            "Pass it, as in domain=dp.vector_domain(dp.atom_domain(T=float))."
        )
    atom = atom_domain(T=kinds.pop())
    return vector_domain(atom, len(data) if sized else None) if is_vector(data) else atom


def _kind(value: object) -> type | None:
    for kind, of in (
        (bool, bool | np.bool_),
        (int, numbers.Integral),
        (float, numbers.Real),
        (str, str),
    ):
        if isinstance(value, of):
            return kind
    return None


def plain_text(value: Any) -> str | None:
    """Text that is equal only for equal plain data, or None for anything else."""

    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray | np.generic | range):
            return encode(item.tolist() if hasattr(item, "tolist") else list(item))
        if isinstance(item, list | tuple):
            return [encode(each) for each in item]
        if isinstance(item, Mapping):
            return {"dict": sorted(json.dumps([encode(k), encode(v)]) for k, v in item.items())}
        if isinstance(item, Fraction | Decimal | bytes) or (
            isinstance(item, type) and item in (int, float, str, bool)
        ):
            return {"repr": repr(item)}
        if item is None or type(item) in (bool, int, float, str):
            return item
        raise TypeError

    try:
        return json.dumps({"version": 1, "value": encode(value)})
    except TypeError:
        return None
