"""The same measurement, with its loss in another measure."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

from reticent.base.errors import InvalidInputError
from reticent.base.exact import Number, rational
from reticent.framework.core import Measurement
from reticent.framework.distances import (
    PROFILE,
    PURE,
    ZCDP,
    Measure,
    PrivacyProfile,
    approximate,
    read_measure,
)


def make_approximate(measurement: Measurement) -> Measurement:
    """Add a delta of 0."""
    measure = measure_of(measurement, PURE, ZCDP)
    return _restated(measurement, approximate(measure), lambda loss: (loss, Fraction(0)))


def make_pureDP_to_zCDP(measurement: Measurement) -> Measurement:
    """Epsilon implies a rho of epsilon²/2, and any delta stays."""
    if measure_of(measurement, PURE, approximate(PURE)) == PURE:
        return _restated(measurement, ZCDP, lambda epsilon: epsilon**2 / 2)
    return _restated(measurement, approximate(ZCDP), lambda loss: (loss[0] ** 2 / 2, loss[1]))


def make_zCDP_to_approxDP(measurement: Measurement) -> Measurement:
    """Its map gives a profile, with `epsilon(delta)` and `delta(epsilon)`."""
    if measure_of(measurement, ZCDP, approximate(ZCDP)) == ZCDP:
        measurement = make_approximate(measurement)
    return _restated(measurement, PROFILE, lambda loss: PrivacyProfile(*loss))


def make_fix_delta(measurement: Measurement, delta: Number) -> Measurement:
    """State a profile, or a zero-concentrated loss, as (epsilon, delta) at this total delta."""
    if measure_of(measurement, PROFILE, ZCDP, approximate(ZCDP)) != PROFILE:
        measurement = make_zCDP_to_approxDP(measurement)
    total = rational(delta, "delta")
    if not 0 < total < 1:
        raise InvalidInputError(f"delta must be between 0 and 1, such as 1e-7, not {delta}.")
    return _restated(
        measurement, approximate(PURE), lambda profile: (profile._epsilon(total), total)
    )


def measure_of(measurement: object, *allowed: Measure) -> Measure:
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
