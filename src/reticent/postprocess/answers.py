"""Answers: the estimates drawn from a query's measurements, and how they are stored.

A stored answer holds noisy values and how they were drawn, so it gives intervals with no plan.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core import calibration as core_calibration
from reticent.core import measuring
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.engine import Reading
from reticent.core.ledger.measurements import Held
from reticent.core.measuring import Calibration
from reticent.core.mechanisms.measurement import Chosen, Measurement, NoisyTable
from reticent.core.mechanisms.moments import Form
from reticent.core.plan.codec import Tags
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.stability.queries import Shape
from reticent.core.stages import pack, unpack
from reticent.engines.polars.public import count_rows
from reticent.postprocess import cutoffs, estimates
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
from reticent.postprocess.joint.covariance import Margin, Table
from reticent.postprocess.joint.estimates import Basis, JointMean, JointQuotient, JointTotal
from reticent.postprocess.quotients import (
    CorrelationEstimate,
    RatioEstimate,
    WeightedMeanEstimate,
    correlation_of,
)
from reticent.postprocess.rollups import RolledEstimate

# Here the radii of Laplace and Gaussian noise stand as their standard deviations do.
_ALPHA = 0.1

Measured: TypeAlias = Estimate | RatioEstimate | CorrelationEstimate
AnyEstimate: TypeAlias = (
    Measured | estimates.Stacked | RolledEstimate | JointTotal | JointMean | JointQuotient
)


@dataclass(frozen=True)
class Sizes:
    """The noisy sizes of the published groups, and the threshold that they passed.

    Of keys chosen in rounds, they are weights, and the draw and threshold are the last round's.
    """

    estimate: TotalEstimate
    threshold: int

    def biased_upward(self, alpha: float) -> NDArray[np.bool_]:
        """Whether a group could be small enough that it needed luck to be published."""
        radius = self.estimate.predict(alpha).accuracy
        return self.estimate.total.values <= self.threshold + 2 * radius


@dataclass(frozen=True)
class Answer:
    """Everything that a release shows. It holds nothing exact that is not public."""

    keys: pl.DataFrame
    estimates: Mapping[str, AnyEstimate]
    sizes: Sizes | None
    """Present where the keys were chosen privately."""
    chosen: Chosen
    """For each statistic with open bounds, what they were set to."""


@dataclass(frozen=True)
class Answers:
    """Of the queries of a workload, each with the sentences that are to go with it."""

    answers: list[Answer]
    notes: list[tuple[str, ...]]


# These tags and names are the stored format, whatever the classes and fields come to be called.
TAGS: Tags = {
    Answer: "answer keys estimates sizes chosen",
    Sizes: "sizes estimate threshold",
    estimates.Noisy: "noisy values weights",
    estimates.TotalEstimate: "total aggregate draw total whole signed scaled",
    estimates.MeanEstimate: "mean draw count total low high",
    estimates.VarianceEstimate: "variance mean squares ddof root",
    estimates.CovarianceEstimate: "covariance x y products area ddof",
    estimates.QuantileEstimate: "quantile distribution scale choices chosen slack",
    estimates.BoundEstimate: "bound aggregate draw chosen",
    WeightedMeanEstimate: "weighted_mean draw count total low high",
    RatioEstimate: "ratio draw top bottom signed usual",
    CorrelationEstimate: "correlation draw count x y xx yy xy",
    Answers: "answers answers notes",
    JointTotal: "joint_total aggregate family shown centres deviations signed basis whole",
    JointMean: "joint_mean family shown totals counts covariances low high basis presence",
    JointQuotient: "joint_quotient top bottom scale low high usual",
    Basis: "basis draw tables variances rows",
    Table: "sums margins scored scores",
    Margin: "margin axis groups count",
}


class Estimator:
    """What the core asks of post-processing, during a table query and after it."""

    bounds, norm = staticmethod(cutoffs.bounds), staticmethod(cutoffs.norm_cutoff)

    def prefers(self, gaussian: NoisyTable, laplace: NoisyTable) -> bool:
        return is_better(errors(self.answer(gaussian)), errors(self.answer(laplace)))

    def answer(self, table: NoisyTable) -> Answer:
        found: dict[str, Measured] = {}
        sizes = None
        for measurement in filter(None, [table.sizes, *table.measurements]):
            found |= estimates_of(measurement)
        if keys := table.sizes:
            whole = "step" not in keys.terms
            published = TotalEstimate("keys", keys.draw, noisy_vectors(keys)[0], whole, signed=True)
            sizes = Sizes(published, keys.terms["threshold"])
        return Answer(table.keys, {name: found[name] for name in table.names}, sizes, table.chosen)

    def kept(self, table: NoisyTable) -> Mapping[Held, bytes]:
        return {}

    def to_bytes(self, answer: Any) -> bytes:
        return pack(answer, TAGS)

    def from_bytes(self, stored: bytes) -> Any:
        """Queries that were calibrated together are stored as one list."""
        return unpack(stored, TAGS)


ESTIMATOR = Estimator()


def calibrate(shape: Shape, budget: PrivacyLoss) -> Calibration:
    """As a release would."""
    return core_calibration.calibrate(shape, budget, ESTIMATOR, count_rows)


def rehearse(calibration: Calibration) -> Answer:
    """The answer for no groups at all, whose estimates already know their error."""
    return ESTIMATOR.answer(measuring.rehearse(calibration))


def add_noise(calibration: Calibration, reading: Reading) -> Answer:
    """The answer on public or made-up rows, for which nothing is charged."""
    return ESTIMATOR.answer(measuring.measure(calibration, reading))


def errors(rehearsal: Answer) -> list[float]:
    """Each statistic's predicted error, and the threshold for keys."""
    found = [float(each.predict(_ALPHA).accuracy) for each in rehearsal.estimates.values()]
    return found + ([float(rehearsal.sizes.threshold)] if rehearsal.sizes else [])


def is_better(ours: Sequence[float], theirs: Iterable[float]) -> bool:
    """By the geometric mean, since errors are in many units. A tie is not worth a delta."""
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return (
        all(b for _, b in pairs) and sum(math.log(a / b) if a else -math.inf for a, b in pairs) < 0
    )


_COUNT_FORMS: dict[Stat, Form] = {
    Stat.LEN: (1, 0, 0, 0),
    Stat.COUNT: (0, 1, 0, 0),
    Stat.NULL_COUNT: (1, -1, 0, 0),
}


def estimates_of(measurement: Measurement) -> dict[str, Measured]:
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
    whole = not is_sum or of.terms["whole"]
    signed = not statistic.floored if is_sum else statistic.signed
    total = total or noisy_vectors(of)[0]
    return TotalEstimate(statistic.kind, of.draw, total, whole, signed, scaled="step" in of.terms)


def _moment(statistic: Statistic, of: Measurement) -> Estimate:
    kind, grid = statistic.kind, of.terms["grid"]
    forms = *of.terms["design"], _COUNT_FORMS[Stat.COUNT if "complete" in of.terms else Stat.LEN]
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


def _of_two(statistic: Statistic, of: Measurement) -> Measured:
    if statistic.kind is Stat.CORR:
        return correlation_of(of.draw, noisy_vectors(of))
    neither, right, up, both = noisy_vectors(of)
    count = neither + right + up + both
    if statistic.kind is not Stat.COV:
        (width, height), low = of.terms["widths"], of.terms["lows"][0]
        bottom = (up + both) * height
        if statistic.kind is Stat.WEIGHTED_MEAN:
            return WeightedMeanEstimate(of.draw, bottom, both * height, low, low + width)
        top, largest = (right + both) * width + count * low, max(-low, low + width)
        return RatioEstimate(of.draw, top, bottom, low < 0, largest / height)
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


_ESTIMATORS: dict[str, Callable[[Statistic, Measurement], Measured]] = {
    "count": _total,
    "sum": _total,
    "moments": _moment,
    "corners": _of_two,
    "quantiles": _quantile,
    "range": _bound,
}


def _solve(target: Form, known: dict[Form, Noisy], divisor: int = 1) -> Noisy:
    """Combine measured forms into the target, by exact elimination.

    The forms are independent and span every target that their design serves.
    """
    # One equation for each of n, m, s and q, and one unknown for each form.
    rows = [[form[i] for form in (*known, target)] for i in range(4)]
    for j in range(len(known)):
        pivot = next(i for i in range(j, 4) if rows[i][j])
        rows[j], rows[pivot] = rows[pivot], rows[j]
        for i, row in enumerate(rows):
            if i != j and row[j]:
                rows[i] = [x * rows[j][j] - y * row[j] for x, y in zip(row, rows[j], strict=True)]
    weights = (float(Fraction(row[-1], row[j] * divisor)) for j, row in enumerate(rows))
    terms = [noisy * weight for noisy, weight in zip(known.values(), weights, strict=False)]
    return sum(terms[1:], terms[0])
