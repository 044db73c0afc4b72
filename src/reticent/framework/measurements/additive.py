"""Laplace and Gaussian noise on numbers, vectors and dicts."""

from fractions import Fraction
from typing import Any

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Number, rational, sqrt_up
from reticent.core.meter import Family
from reticent.framework.core import Measurement, misfit
from reticent.framework.distances import (
    ABSOLUTE,
    L01INF,
    L02INF,
    L1,
    L2,
    PURE,
    ZCDP,
    Amount,
    Metric,
    approximate,
)
from reticent.framework.domains import AtomDomain, Domain, MapDomain, VectorDomain, like
from reticent.framework.measurements.noising import Noiser, read_scale

# Rounding is allowed for at this length, where a vector's own is not public.
_LONGEST = 2**32


def make_laplace(input_domain: Domain, input_metric: Metric, scale: Number) -> Measurement:
    """Laplace noise on a number or a vector. Epsilon is the distance over the scale."""
    return _additive("laplace", Family.LAPLACE, input_domain, input_metric, scale, (L1,))


def make_gaussian(input_domain: Domain, input_metric: Metric, scale: Number) -> Measurement:
    """Gaussian noise of deviation `scale`. Rho is (distance / scale)² / 2."""
    # An L1 distance is at least the L2 distance.
    return _additive("gaussian", Family.GAUSSIAN, input_domain, input_metric, scale, (L2, L1))


def make_laplace_threshold(
    input_domain: Domain, input_metric: Metric, scale: Number, threshold: Number
) -> Measurement:
    """Laplace noise on a dict's values, keeping the keys that end strictly above `threshold`."""
    return _thresholded(Family.LAPLACE, input_domain, input_metric, scale, threshold, (L01INF,))


def make_gaussian_threshold(
    input_domain: Domain, input_metric: Metric, scale: Number, threshold: Number
) -> Measurement:
    """Gaussian noise on a dict's values, keeping the keys that end strictly above `threshold`."""
    metrics = (L02INF, L01INF)
    return _thresholded(Family.GAUSSIAN, input_domain, input_metric, scale, threshold, metrics)


def _additive(
    name: str,
    family: Family,
    domain: Domain,
    metric: Metric,
    scale: Number,
    metrics: tuple[Metric, ...],
) -> Measurement:
    vector = domain if isinstance(domain, VectorDomain) else None
    atom = vector.element_domain if vector else domain
    if not _is_number(atom) or metric not in (metrics if vector else (ABSOLUTE,)):
        needs = f"a number under {ABSOLUTE}, or a vector of numbers under {metrics[0]}"
        raise misfit(name, domain, metric, needs, "Aggregate first, as with dp.t.then_sum().")
    noiser = Noiser(family, read_scale(scale), _is_float(atom))
    length = (vector.size or _LONGEST) if vector else 1

    def release(value: Any) -> Any:
        if not vector:
            return noiser.add_to([value]).item()
        if len(value) > length:
            raise InvalidInputError(
                f"A vector of over {_LONGEST:,} values needs a size in its domain."
            )
        return like(value, noiser.add_to(value))

    measure = PURE if family is Family.LAPLACE else ZCDP
    return Measurement(domain, metric, release, lambda d: noiser.loss(d, length), measure)


def _thresholded(
    family: Family,
    domain: Domain,
    metric: Metric,
    scale: Number,
    threshold: Number,
    metrics: tuple[Metric, ...],
) -> Measurement:
    """Outside the event that a key of one input alone is kept, this is noise on shared keys.

    There are at most l0 such keys, each of value at most the largest gap. A key whose value
    is 0 is at distance 0 from an absent one, so it is never kept.
    """
    if (
        not isinstance(domain, MapDomain)
        or not _is_number(domain.value_domain)
        or not isinstance(domain.key_domain, AtomDomain)
        or domain.key_domain.T is float
        or metric not in metrics
    ):
        needs = f"a dict from text, integers or booleans to numbers, under {metrics[0]}"
        raise misfit("A threshold", domain, metric, needs, "Start with dp.t.then_count_by().")
    key = domain.key_domain.T
    noiser = Noiser(family, read_scale(scale), _is_float(domain.value_domain))
    limit = rational(threshold, "threshold")
    if abs(limit) > 1e300:
        raise InvalidInputError("threshold must be within ±1e300.")
    limit = Fraction(float(limit)) if noiser.floats else limit

    def release(values: Any) -> dict[Any, Any]:
        keys = sorted(key(each) for each, value in values.items() if value > 0 or value < 0)
        noisy = noiser.add_to([values[each] for each in keys]).tolist()
        return {each: value for each, value in zip(keys, noisy, strict=True) if value > limit}

    def bound(distance: tuple[Fraction, Fraction, Fraction]) -> tuple[Amount, Fraction]:
        keys, total, largest = distance
        largest = min(largest, total)
        if not keys or not largest:
            return Fraction(0), Fraction(0)
        total = min(total, keys * largest)
        if family is Family.GAUSSIAN:
            squared = min(
                total**2, keys * largest**2, total * largest if metric == L01INF else total**2
            )
            total = sqrt_up(squared)
        return noiser.loss(total, keys), min(
            Fraction(1), keys * noiser.chance_above(limit - largest)
        )

    measure = approximate(PURE if family is Family.LAPLACE else ZCDP)
    return Measurement(domain, metric, release, bound, measure)


def _is_number(domain: Domain) -> bool:
    return isinstance(domain, AtomDomain) and domain.T in (int, float)


def _is_float(domain: Domain) -> bool:
    return isinstance(domain, AtomDomain) and domain.T is float
