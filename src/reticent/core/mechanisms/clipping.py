"""Totals in which each person is scaled down to a norm, in place of dropping rows."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.exact import Ints, as_floats
from reticent.core.mechanisms.covariance import Corners
from reticent.core.mechanisms.measurement import Measurement
from reticent.core.mechanisms.moments import Count, Moments
from reticent.core.meter import Draw, Meter, noise_for
from reticent.core.plan.statistics import Bounds, Statistic
from reticent.core.totals import Clipped, Exact, PersonVector, ValueSum

_LIMIT_BITS = 40


@dataclass(frozen=True)
class Sum:
    """A sum in the data's own units. Clipping limits it, so it needs no bounds."""

    statistics: tuple[Statistic, ...]
    input: int
    bounds: Bounds | None
    whole: bool

    @property
    def coordinates(self) -> tuple[ValueSum]:
        return (ValueSum(self.input, self.bounds),)

    def measured(self, vectors: list[Ints], draw: Draw) -> Measurement:
        return Measurement("sum", self.statistics, draw, as_floats(vectors), {"whole": self.whole})


@dataclass(frozen=True)
class PersonClip:
    """Each person's integers, across all groups, have norm at most the limit.

    They depend on that person's rows alone, so `people` people move the sums by at most that
    many limits: in L1 for Laplace noise, and in L2 for Gaussian.
    """

    inner: Sum | Count | Moments | Corners
    """A count or a design, as for one row a person. Its norm is then counted in rows."""
    norm: float
    people: int
    gaussian: bool

    weight = 1

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return self.inner.statistics

    @cached_property
    def vector(self) -> PersonVector:
        length = 1.0
        if not isinstance(self.inner, Sum):
            l1, l2_squared = self.inner.sensitivity()
            length = math.sqrt(l2_squared) if self.gaussian else float(l1)
        return PersonVector(self.inner.coordinates, 1 / length, self.gaussian)

    @cached_property
    def needs(self) -> tuple[Clipped, ...]:
        scale = 2.0 ** (_LIMIT_BITS - math.frexp(self.norm)[1])
        limit = math.ceil(self.norm * scale)
        places = range(len(self.vector.coordinates))
        return tuple(Clipped(self.vector, scale, limit, i) for i in places)

    def integers(self, exact: Exact) -> list[Ints]:
        return [exact.totals[need] for need in self.needs]

    def sensitivity(self) -> tuple[Fraction, Fraction]:
        """Only the one in the vector's own norm holds, and only that one is used."""
        distance = Fraction(self.people * self.needs[0].limit)
        return distance, distance**2

    def measure(self, exact: Exact, share: PrivacyLoss, meter: Meter) -> Measurement:
        """The vectors count in steps, whose size in the inner measurement's units is a term."""
        noise = meter.pay(noise_for(*self.sensitivity(), share))
        inner = self.inner.measured([noise.add_to(x) for x in self.integers(exact)], noise.draw)
        step = inner.terms.get("step", 1) / (self.needs[0].scale * self.vector.unit)
        return replace(inner, terms=inner.terms | {"step": step})
