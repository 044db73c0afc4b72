"""Internal: the constructors behind `dp.c`, which make measurements out of others."""

import copy
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from itertools import compress
from threading import Lock
from typing import Any, NoReturn

import numpy as np

from reticent.core.errors import BudgetExceededError, InvalidInputError, LedgerError
from reticent.core.exact import Ball, Number, ball, listed, rational, upper
from reticent.core.noise.bernoulli import bernoulli
from reticent.framework.core import Measurement, Space, misfit, require_member, then
from reticent.framework.distances import (
    PROFILE,
    PURE,
    SYMMETRIC,
    ZCDP,
    Amount,
    Measure,
    Metric,
    PrivacyProfile,
    approximate,
    read_measure,
    read_metric,
    within,
)
from reticent.framework.domains import Domain, VectorDomain, read_domain

# Beyond these a sample gains nothing worth computing, and the loss without it is used.
_MOST_ROWS = 200
_LARGEST_EPSILON = 10_000


def make_composition(measurements: Iterable[Measurement]) -> Measurement:
    """A measurement that runs all the `measurements`, and gives a list of their releases.

    They must share an input domain, a metric and a measure. Its loss is the sum of theirs.
    """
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
        """The loss of the measurements answered so far, for inputs `d_in` apart."""
        distance, measure = self._odometer.input_metric._read(d_in), self._odometer.output_measure
        return measure._show(_total(measure, (each._map(distance) for each in self._answered)))

    def __reduce__(self) -> NoReturn:
        raise LedgerError("A budget cannot be pickled or copied: each copy could spend it again.")


@dataclass(frozen=True)
class Odometer:
    """A counter of privacy loss, from `make_fully_adaptive_composition`.

    Calling it on a member of `input_domain` gives a queryable, which refuses nothing. That answers
    measurements under `input_metric`, and adds up their loss in `output_measure`.
    """

    input_domain: Domain
    input_metric: Metric
    output_measure: Measure

    @property
    def input_space(self) -> Space:
        """The pair of the input domain and the input metric."""
        return self.input_domain, self.input_metric

    def __call__(self, value: Any) -> Queryable:
        require_member(self.input_domain, value)
        return Queryable(self, value, lambda measurements: None)


def make_fully_adaptive_composition(
    input_domain: Domain, input_metric: Metric, output_measure: Measure
) -> Odometer:
    """An odometer, which counts the loss of measurements that are chosen one by one.

    Calling it on data gives a queryable, which you call with measurements whose loss is in
    `output_measure`. It refuses none of them. To set a limit, pass it to `make_privacy_filter`.
    """
    return Odometer(
        read_domain(input_domain), read_metric(input_metric), read_measure(output_measure)
    )


def make_privacy_filter(odometer: Odometer, d_in: Any, d_out: Any) -> Measurement:
    """A measurement that limits an `odometer` to the total loss `d_out`.

    Calling it on data gives a queryable, which refuses any measurement that would exceed that total
    for inputs `d_in` apart.
    """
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
    """A measurement whose release answers a fixed number of measurements, one by one.

    Calling it on data gives a queryable. `d_mids` lists the most that each query may cost in
    `output_measure`, for inputs `d_in` apart. Its own loss is their sum.
    """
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

    start = partial(Queryable, odometer, admit=admit)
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


def make_approximate(measurement: Measurement) -> Measurement:
    """The same `measurement`, with its loss stated as a pair whose delta is 0."""
    measure = _measure_of(measurement, PURE, ZCDP)
    return _restated(measurement, approximate(measure), lambda loss: (loss, Fraction(0)))


def make_pureDP_to_zCDP(measurement: Measurement) -> Measurement:
    """The same `measurement`, with its epsilon stated as a rho of epsilon²/2. Any delta stays."""
    if _measure_of(measurement, PURE, approximate(PURE)) == PURE:
        return _restated(measurement, ZCDP, lambda epsilon: epsilon**2 / 2)
    return _restated(measurement, approximate(ZCDP), lambda loss: (loss[0] ** 2 / 2, loss[1]))


def make_zCDP_to_approxDP(measurement: Measurement) -> Measurement:
    """The same `measurement`, with its rho stated as a curve of epsilon against delta.

    Its map gives a profile, which has the methods `epsilon(delta)` and `delta(epsilon)`.
    """
    if _measure_of(measurement, ZCDP, approximate(ZCDP)) == ZCDP:
        measurement = make_approximate(measurement)
    return _restated(measurement, PROFILE, lambda loss: PrivacyProfile(*loss))


def make_fix_delta(measurement: Measurement, delta: Number) -> Measurement:
    """The same `measurement`, with its loss stated as (epsilon, delta) at this total `delta`.

    The measurement's loss must be in rho, or be a curve from `make_zCDP_to_approxDP`.
    """
    if _measure_of(measurement, PROFILE, ZCDP, approximate(ZCDP)) != PROFILE:
        measurement = make_zCDP_to_approxDP(measurement)
    total = rational(delta, "delta")
    if not 0 < total < 1:
        raise InvalidInputError(f"delta must be between 0 and 1, such as 1e-7, not {delta}.")
    return _restated(
        measurement, approximate(PURE), lambda profile: (profile._epsilon(total), total)
    )


def _measure_of(measurement: object, *allowed: Measure) -> Measure:
    if not isinstance(measurement, Measurement):
        raise InvalidInputError(
            f"Expected a measurement, not a {type(measurement).__name__}.\n"
            "Start the chain from a (domain, metric) pair, and end it with noise."
        )
    return read_measure(measurement.output_measure, *allowed)


def _restated(
    measurement: Measurement, measure: Measure, convert: Callable[[Any], Any]
) -> Measurement:
    return replace(measurement, output_measure=measure, _map=lambda d: convert(measurement._map(d)))


def make_poisson_amplification(measurement: Measurement, rate: Number) -> Measurement:
    """Run a `measurement` on a secret sample of the rows, which lowers its loss.

    Each row is kept with probability `rate`. The sample is drawn here, since one that anyone has
    seen amplifies nothing.
    """
    paired = _measure_of(measurement, PURE, approximate(PURE)).approximate
    domain, metric = measurement.input_space
    if not isinstance(domain, VectorDomain) or domain.size is not None or metric != SYMMETRIC:
        needs = f"a vector of unknown size under {SYMMETRIC}"
        raise misfit("Amplification", domain, metric, needs, "Leave the size out of the domain.")
    chance = rational(rate, "rate")
    if not 0 < chance <= 1:
        raise InvalidInputError(f"rate must be above 0 and at most 1, not {rate}.")

    def release(rows: Any) -> Any:
        kept = bernoulli(chance, len(rows))
        sample = rows[kept] if isinstance(rows, np.ndarray) else list(compress(rows, kept))
        return measurement._function(sample)

    def loss(rows: int) -> tuple[Amount, Amount]:
        inner = measurement._map(Fraction(rows))
        return inner if paired else (inner, Fraction(0))

    def bound(distance: Fraction) -> Any:
        amplified = plain = loss(int(distance))
        if 0 < distance <= _MOST_ROWS and chance < 1 and max(plain) <= _LARGEST_EPSILON:
            nothing = Fraction(0), Fraction(0)
            amplified = _amplified([nothing, *map(loss, range(1, int(distance) + 1))], chance)
        best = min(amplified, plain)
        return best if paired else best[0]

    return replace(measurement, _function=release, _map=bound)


def _amplified(losses: list[tuple[Any, Any]], rate: Fraction) -> tuple[Amount, Amount]:
    """From the losses at 0..k rows, the loss when each of a person's k rows is sampled.

    Let one input have a rows of its own and the other b = k - a, and let C be the chance of an
    outcome on their shared rows alone. If i and j of those rows are sampled, the first input
    gives it a chance of at most E[exp(e_i)]·C + E[d_i], and the second at least
    E[exp(-e_j)]·C - E[exp(-e_j)·d_j]. Eliminating C gives the bound for each a.
    """
    up = [ball(epsilon).exp() for epsilon, _ in losses]
    deltas = [ball(delta) for _, delta in losses]
    terms = up, deltas, [1 / x for x in up], [d / x for d, x in zip(deltas, up, strict=True)]
    means: list[list[Ball]] = []
    for rows in range(len(losses)):
        chances = [
            ball(math.comb(rows, i)) * ball(rate) ** i * ball(1 - rate) ** (rows - i)
            for i in range(rows + 1)
        ]
        means.append([sum(p * x for p, x in zip(chances, xs, strict=False)) for xs in terms])
    epsilon = delta = Fraction(0)
    for first, second in zip(means, reversed(means), strict=True):
        ratio = first[0] / second[2]
        epsilon = max(epsilon, upper(ratio.log()))
        delta = max(delta, upper(first[1] + ratio * second[3]))
    return epsilon, min(delta, Fraction(1))


def make_select_private_candidate(
    measurement: Measurement, stop_probability: Number, threshold: Number
) -> Measurement:
    """Repeat a `measurement` of (score, candidate) until a score reaches `threshold`.

    The release is that pair. After each miss it gives up, with None, with probability
    `stop_probability`. However many tries that takes, it costs twice the measurement's epsilon (Liu
    and Talwar 2019).
    """
    _measure_of(measurement, PURE)
    stop, least = rational(stop_probability, "stop_probability"), rational(threshold, "threshold")
    if not 0 <= stop <= 1:
        raise InvalidInputError(f"stop_probability must be from 0 to 1, not {stop_probability}.")

    def release(value: Any) -> Any:
        while True:
            scored = measurement._function(copy.deepcopy(value))
            if scored[0] >= least:
                return scored
            if stop and bernoulli(stop, 1)[0]:
                return None

    return replace(measurement, _function=release, _map=lambda d: 2 * measurement._map(d))


then_adaptive_composition = then(make_adaptive_composition)

# OpenDP's older names.
make_basic_composition = make_composition
make_sequential_composition = make_adaptive_composition

__all__ = [
    "make_adaptive_composition",
    "make_approximate",
    "make_basic_composition",
    "make_composition",
    "make_fix_delta",
    "make_fully_adaptive_composition",
    "make_poisson_amplification",
    "make_privacy_filter",
    "make_pureDP_to_zCDP",
    "make_select_private_candidate",
    "make_sequential_composition",
    "make_zCDP_to_approxDP",
    "then_adaptive_composition",
]
