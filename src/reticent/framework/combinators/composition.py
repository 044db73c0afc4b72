"""Several measurements of the same data. Epsilons, rhos and deltas each add up."""

import copy
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from threading import Lock
from typing import Any, NoReturn

from reticent.base.errors import BudgetExceededError, InvalidInputError, LedgerError
from reticent.base.exact import listed
from reticent.framework.core import Measurement, Space, require_member
from reticent.framework.distances import Measure, Metric, read_measure, read_metric, within
from reticent.framework.domains import Domain, read_domain


def make_composition(measurements: Iterable[Measurement]) -> Measurement:
    """Run them all, and give a list of their releases."""
    parts = listed(measurements)
    if not parts or not all(isinstance(part, Measurement) for part in parts):
        raise InvalidInputError("A composition needs a list of one or more measurements.")
    space, measure = parts[0].input_space, read_measure(parts[0].output_measure)
    for part in parts:
        _require_fit(space, measure, part)
    return Measurement(
        space[0],
        space[1],
        # A copy each, since a plugin that changed its input would change the others'.
        lambda value: [part._function(copy.deepcopy(value)) for part in parts],
        lambda distance: _total(measure, (part._map(distance) for part in parts)),
        measure,
    )


class Queryable:
    """Holds data, and answers measurements of it one at a time. It cannot be copied."""

    def __init__(
        self, odometer: "Odometer", value: Any, admit: Callable[[list[Measurement]], None]
    ) -> None:
        self._odometer = odometer
        self._value = copy.deepcopy(value)
        self._admit = admit
        self._answered: list[Measurement] = []
        self._lock = Lock()
        self._process = os.getpid()

    def __call__(self, measurement: Measurement) -> Any:
        if os.getpid() != self._process:
            raise LedgerError("This budget belongs to another process.\nQuery it from there.")
        _require_fit(self._odometer.input_space, self._odometer.output_measure, measurement)
        with self._lock:
            self._admit([*self._answered, measurement])
            self._answered.append(measurement)
        return measurement._function(copy.deepcopy(self._value))

    def privacy_loss(self, d_in: Any) -> Any:
        """The loss so far."""
        distance, measure = self._odometer.input_metric._read(d_in), self._odometer.output_measure
        return measure._show(_total(measure, (each._map(distance) for each in self._answered)))

    def __reduce__(self) -> NoReturn:
        raise LedgerError("A budget cannot be pickled or copied: each copy could spend it again.")


@dataclass(frozen=True)
class Odometer:
    """Called on data, it gives a queryable that keeps count and refuses nothing."""

    input_domain: Domain
    input_metric: Metric
    output_measure: Measure

    @property
    def input_space(self) -> Space:
        return self.input_domain, self.input_metric

    def __call__(self, value: Any) -> Queryable:
        require_member(self.input_domain, value)
        return Queryable(self, value, lambda measurements: None)


def make_fully_adaptive_composition(
    input_domain: Domain, input_metric: Metric, output_measure: Measure
) -> Odometer:
    """Any number of measurements, each chosen after the last. Limit it with a privacy filter."""
    return Odometer(
        read_domain(input_domain), read_metric(input_metric), read_measure(output_measure)
    )


def make_privacy_filter(odometer: Odometer, d_in: Any, d_out: Any) -> Measurement:
    """A queryable that refuses whatever would take the total above `d_out`."""
    if not isinstance(odometer, Odometer):
        raise InvalidInputError(
            "A filter needs an odometer.\nUse dp.c.make_fully_adaptive_composition."
        )
    measure = odometer.output_measure
    distance, total = odometer.input_metric._read(d_in), measure._read(d_out)

    def admit(measurements: list[Measurement]) -> None:
        _require(measure, _total(measure, (each._map(distance) for each in measurements)), total)

    return _interactive(odometer, distance, total, admit)


def make_adaptive_composition(
    input_domain: Domain,
    input_metric: Metric,
    output_measure: Measure,
    d_in: Any,
    d_mids: Iterable[Any],
) -> Measurement:
    """A queryable that answers one measurement within each of the losses `d_mids`, in turn."""
    odometer = make_fully_adaptive_composition(input_domain, input_metric, output_measure)
    distance, shares = input_metric._read(d_in), [output_measure._read(d) for d in listed(d_mids)]
    if not shares:
        raise InvalidInputError("d_mids must list the loss of each query, such as [0.5, 0.5].")

    def admit(measurements: list[Measurement]) -> None:
        if len(measurements) > len(shares):
            raise BudgetExceededError(
                f"All {len(shares)} queries have been made.\nPlan for more in d_mids."
            )
        _require(output_measure, measurements[-1]._map(distance), shares[len(measurements) - 1])

    return _interactive(odometer, distance, _total(output_measure, shares), admit)


def _interactive(
    odometer: Odometer, distance: Any, total: Any, admit: Callable[[list[Measurement]], None]
) -> Measurement:
    def bound(d_in: Any) -> Any:
        if not odometer.input_metric._within(d_in, distance):
            raise InvalidInputError(
                f"This was built for a d_in of {odometer.input_metric._show(distance)}, and says "
                "nothing of inputs further apart.\nBuild it with the larger d_in."
            )
        return total

    def start(value: Any) -> Queryable:
        return Queryable(odometer, value, admit)

    return Measurement(*odometer.input_space, start, bound, odometer.output_measure)


def _total(measure: Measure, losses: Iterable[Any]) -> Any:
    if not measure.approximate:
        return sum(losses, Fraction(0))
    pairs = list(losses)
    return tuple(sum((pair[i] for pair in pairs), Fraction(0)) for i in (0, 1))


def _require(measure: Measure, needed: Any, allowed: Any) -> None:
    if not within(needed, allowed):
        shown = measure._show(needed), measure._show(allowed)
        raise BudgetExceededError(
            f"This query needs the loss to reach {shown[0]}, but only {shown[1]} is allowed.\n"
            "Nothing was charged. Add more noise to it.",
            *shown,
        )


def _require_fit(space: Space, measure: Measure, part: object) -> None:
    if not isinstance(part, Measurement):
        raise InvalidInputError(
            f"A query must be a measurement, not a {type(part).__name__}.\nAdd noise."
        )
    space >> part
    read_measure(part.output_measure, measure)
