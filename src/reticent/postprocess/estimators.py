"""From a measurement's noisy vectors to an estimate of each of its statistics."""

import math
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from reticent.core.mechanisms.measurement import Measurement
from reticent.core.mechanisms.moments import Form
from reticent.core.plan.statistics import Stat, Statistic
from reticent.postprocess.estimates import (
    BoundEstimate,
    CovarianceEstimate,
    Estimate,
    MeanEstimate,
    Noisy,
    QuantileEstimate,
    TotalEstimate,
    Values,
    VarianceEstimate,
    as_integers,
)

_COUNT_FORMS: dict[Stat, Form] = {
    Stat.LEN: (1, 0, 0, 0),
    Stat.COUNT: (0, 1, 0, 0),
    Stat.NULL_COUNT: (1, -1, 0, 0),
}


def estimates_of(measurement: Measurement) -> dict[str, Estimate]:
    estimator = _ESTIMATORS[measurement.mechanism]
    return {each.name: estimator(each, measurement) for each in measurement.statistics}


def noisy_vectors(measurement: Measurement) -> list[Noisy]:
    """Each has its own draw. One that follows those of a design is public, and has none."""
    count, step = len(measurement.vectors), measurement.terms.get("step", 1)
    units = np.eye(count, len(measurement.terms.get("design", range(count))))
    return [Noisy(*pair) * step for pair in zip(measurement.vectors, units, strict=True)]


def _total(statistic: Statistic, of: Measurement, total: Noisy | None = None) -> Estimate:
    """A count or a sum. Where the vectors count in steps, people were scaled down."""
    is_sum = statistic.kind is Stat.SUM
    whole, signed = not is_sum or of.terms["whole"], is_sum or statistic.signed
    total = total or noisy_vectors(of)[0]
    return TotalEstimate(statistic.kind, of.draw, total, whole, signed, scaled="step" in of.terms)


def _moment(statistic: Statistic, of: Measurement) -> Estimate:
    kind, grid = statistic.kind, of.terms["grid"]
    forms = *of.terms["design"], _COUNT_FORMS[Stat.LEN]
    known = dict(zip(forms, noisy_vectors(of), strict=False))
    if kind in _COUNT_FORMS:
        return _total(statistic, of, _solve(_COUNT_FORMS[kind], known))
    if kind is Stat.SUM:
        return _total(statistic, of, _solve((0, grid.origin, 1, 0), known) * (1 / grid.scale))
    count, total = _solve((0, 1, 0, 0), known), _solve((0, 0, 1, 0), known, grid.steps)
    mean = MeanEstimate(of.draw, count, total, *of.terms["bounds"])
    if kind is Stat.MEAN:
        return mean
    squares = _solve((0, 0, 0, 1), known, grid.steps)
    return VarianceEstimate(mean, squares, statistic.ddof, root=kind is Stat.STD)


def _covariance(statistic: Statistic, of: Measurement) -> Estimate:
    neither, right, up, both = noisy_vectors(of)
    count = neither + right + up + both
    x, y = (MeanEstimate(of.draw, count, side + both, 0.0, 1.0) for side in (right, up))
    return CovarianceEstimate(x, y, both, math.prod(of.terms["widths"]), statistic.ddof)


def _quantile(statistic: Statistic, of: Measurement) -> Estimate:
    place = sorted({each.rank or 0 for each in of.statistics}).index(statistic.rank or 0)
    scale, slack = of.terms["errors"][place]
    return QuantileEstimate(
        of.terms["method"], scale, of.terms["choices"], _chosen(of, place), slack
    )


def _bound(statistic: Statistic, of: Measurement) -> Estimate:
    return BoundEstimate(statistic.kind, of.draw, _chosen(of, statistic.kind is Stat.UPPER_BOUND))


def _chosen(of: Measurement, place: int) -> Values:
    return as_integers(of.vectors[place]) if of.terms["whole"] else of.vectors[place]


_ESTIMATORS: dict[str, Callable[[Statistic, Measurement], Estimate]] = {
    "count": _total,
    "sum": _total,
    "moments": _moment,
    "corners": _covariance,
    "quantiles": _quantile,
    "range": _bound,
}


def _solve(target: Form, known: dict[Form, Noisy], divisor: int = 1) -> Noisy:
    """Combine measured forms into the target, by exact elimination.

    The forms are independent and span every target that their design serves.
    """
    # One equation for each of n, m, s and q, and one unknown for each form.
    rows = [[Fraction(form[i]) for form in (*known, target)] for i in range(4)]
    for j in range(len(known)):
        pivot = next(i for i in range(j, 4) if rows[i][j])
        rows[j], rows[pivot] = rows[pivot], rows[j]
        rows[j] = [x / rows[j][j] for x in rows[j]]
        for i in set(range(4)) - {j}:
            rows[i] = [x - rows[i][j] * y for x, y in zip(rows[i], rows[j], strict=True)]
    terms = [noisy * float(rows[j][-1] / divisor) for j, noisy in enumerate(known.values())]
    return sum(terms[1:], terms[0])
