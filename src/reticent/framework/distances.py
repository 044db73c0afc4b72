"""Metrics between inputs, and measures of privacy loss between outputs.

Inside a chain a distance is exact: a Fraction, infinity, or a tuple of those. It becomes a
float only for the user, rounded up.
"""

import math
import numbers
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

from reticent.core.accounting.conversions import delta_for, epsilon_for
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, listed, rational, simplest_fraction

Amount: TypeAlias = Fraction | float
"""A float only when infinite."""


@dataclass(frozen=True, repr=False)
class Metric:
    name: str
    whole: bool = False
    """Whether it counts rows or changes."""
    parts: int = 1
    monotonic: bool = False
    user: bool = False
    descriptor: Any = None

    def _read(self, distance: Any) -> Any:
        if self.user:
            return distance
        amounts = read_amounts(distance, self.parts, f"A distance in {self}")
        if self.whole and amounts != math.inf and amounts.denominator != 1:
            raise InvalidInputError(f"A distance in {self} is a whole number, not {distance}.")
        return amounts

    def _show(self, distance: Any) -> Any:
        return distance if self.user else show(distance, whole=self.whole or self.parts > 1)

    def _within(self, distance: Any, limit: Any) -> bool:
        return bool(distance <= limit) if self.user else within(distance, limit)

    def __repr__(self) -> str:
        if self.user:
            return f"user_distance({self.name!r})"
        return f"{self.name}({'monotonic=True' * self.monotonic})"


@dataclass(frozen=True, repr=False)
class Measure:
    name: str
    approximate: bool = False

    def _read(self, loss: Any) -> Any:
        if self == PROFILE:
            raise InvalidInputError(
                "This measurement's loss is a curve of epsilon against delta.\n"
                "Pick a point on it with dp.c.make_fix_delta(measurement, delta)."
            )
        return read_amounts(loss, 1 + self.approximate, f"A loss in {self}")

    def _show(self, loss: Any) -> Any:
        return loss if self == PROFILE else show(loss)

    def _within(self, loss: Any, limit: Any) -> bool:
        return within(loss, limit)

    def __repr__(self) -> str:
        return f"approximate({self.name}())" if self.approximate else f"{self.name}()"


SYMMETRIC = Metric("symmetric_distance", whole=True)
CHANGE_ONE = Metric("change_one_distance", whole=True)
DISCRETE = Metric("discrete_distance", whole=True)
ABSOLUTE = Metric("absolute_distance")
L1 = Metric("l1_distance")
L2 = Metric("l2_distance")
L01INF = Metric("l01inf_distance", parts=3)
L02INF = Metric("l02inf_distance", parts=3)

PURE = Measure("max_divergence")
ZCDP = Measure("zero_concentrated_divergence")
PROFILE = Measure("smoothed_max_divergence")


def symmetric_distance() -> Metric:
    """The metric that counts rows added plus rows removed, in any order."""
    return SYMMETRIC


def change_one_distance() -> Metric:
    """The metric that counts rows replaced, between datasets of one size."""
    return CHANGE_ONE


def discrete_distance() -> Metric:
    """The metric that is 0 between equal values and 1 between any others."""
    return DISCRETE


def absolute_distance(T: object = None) -> Metric:
    """The metric of the gap between two numbers.

    `T` is accepted for OpenDP's sake, and is not used.
    """
    return ABSOLUTE


def l1_distance(T: object = None) -> Metric:
    """The metric that adds up the gaps between two vectors of one length.

    `T` is accepted for OpenDP's sake, and is not used.
    """
    return L1


def l2_distance(T: object = None) -> Metric:
    """The metric of Euclidean distance between two vectors of one length.

    `T` is accepted for OpenDP's sake, and is not used.
    """
    return L2


def linf_distance(T: object = None, monotonic: bool = False) -> Metric:
    """The metric of the largest gap between two vectors of one length.

    With `monotonic`, all the gaps have one sign, which halves the cost of a selection. `T` is
    accepted for OpenDP's sake, and is not used.
    """
    return Metric("linf_distance", monotonic=bool(monotonic))


def l01inf_distance(metric: Metric = ABSOLUTE) -> Metric:
    """A metric between dicts of numbers, for `make_laplace_threshold`.

    A distance is three numbers: how many keys differ, the sum of the gaps, and the largest gap.
    Gaps are always absolute, so `metric` is not used.
    """
    return L01INF


def l02inf_distance(metric: Metric = ABSOLUTE) -> Metric:
    """A metric between dicts of numbers, for `make_gaussian_threshold`.

    A distance is three numbers: how many keys differ, the Euclidean distance, and the largest gap.
    Gaps are always absolute, so `metric` is not used.
    """
    return L02INF


def user_distance(identifier: str, descriptor: Any = None) -> Metric:
    """A metric of your own, whose distances are passed between maps as they are.

    Two such metrics are equal if they have the same `identifier` and `descriptor`.
    """
    return Metric(str(identifier), user=True, descriptor=descriptor)


def max_divergence() -> Measure:
    """The measure of pure differential privacy, in which a loss is epsilon."""
    return PURE


def zero_concentrated_divergence() -> Measure:
    """The measure of zero-concentrated differential privacy, in which a loss is rho."""
    return ZCDP


def approximate(measure: Measure) -> Measure:
    """The given `measure` with a delta, in which a loss is (epsilon, delta) or (rho, delta)."""
    if measure not in (PURE, ZCDP):
        raise InvalidInputError(
            f"{measure!r} cannot be made approximate.\n"
            "Pass dp.max_divergence() or dp.zero_concentrated_divergence()."
        )
    return Measure(measure.name, approximate=True)


@dataclass(frozen=True)
class PrivacyProfile:
    """Every (epsilon, delta) that a zero-concentrated loss implies."""

    _rho: Amount
    _delta: Fraction

    def epsilon(self, delta: Number) -> float:
        """The epsilon at a total of `delta`."""
        return float_up(self._epsilon(read_amounts(delta, 1, "delta")))

    def delta(self, epsilon: Number) -> float:
        """The total delta at `epsilon`."""
        if not isinstance(self._rho, Fraction):
            return 1.0
        exact = rational(read_amounts(epsilon, 1, "epsilon"), "epsilon")
        return min(1.0, float_up(self._delta + delta_for(self._rho, exact)))

    def _epsilon(self, delta: Fraction) -> Amount:
        if delta >= 1 or (self._rho == 0 and delta >= self._delta):
            return Fraction(0)
        if delta <= self._delta or not isinstance(self._rho, Fraction):
            return math.inf
        return epsilon_for(self._rho, delta - self._delta)


def read_amounts(given: Any, parts: int, name: str) -> Any:
    if parts > 1:
        if len(listed(given)) != parts:
            raise InvalidInputError(f"{name} must be {parts} numbers, not {given!r}.")
        return tuple(read_amounts(part, 1, name) for part in given)
    infinite = isinstance(given, numbers.Real) and given == math.inf
    amount = math.inf if infinite else rational(given, name)
    if amount < 0:
        raise InvalidInputError(f"{name} cannot be negative, as {given} is.")
    return amount


def show(distance: Any, whole: bool = False) -> Any:
    if isinstance(distance, tuple):
        return tuple(show(part, whole) for part in distance)
    exact = whole and distance != math.inf and distance == int(distance)
    return int(distance) if exact else float_up(distance)


def within(distance: Any, limit: Any) -> bool:
    pairs = zip(distance, limit, strict=True) if isinstance(limit, tuple) else [(distance, limit)]
    return all(part <= most for part, most in pairs)


def float_up(amount: Amount) -> float:
    """The nearest float, or the next, so that the fraction that it means is no smaller."""
    if amount > 1e308:
        return math.inf
    nearest = float(amount)
    return nearest if simplest_fraction(nearest) >= amount else math.nextafter(nearest, math.inf)


def read_metric(metric: object) -> Metric:
    if not isinstance(metric, Metric):
        raise InvalidInputError(
            f"Expected a metric, not a {type(metric).__name__}.\n"
            "Pass one such as dp.symmetric_distance()."
        )
    return metric


def read_measure(measure: object, *allowed: Measure) -> Measure:
    allowed = allowed or (PURE, ZCDP, approximate(PURE), approximate(ZCDP))
    if not isinstance(measure, Measure) or measure not in allowed:
        raise InvalidInputError(
            f"This needs a loss in {' or '.join(map(repr, allowed))}, not in {measure!r}.\n"
            "Convert it with dp.c.make_pureDP_to_zCDP, make_approximate or make_fix_delta."
        )
    return measure
