"""Answers: the estimates drawn from a query's measurements, and how they are stored.

A stored answer holds noisy values and how they were drawn, so it gives intervals with no plan.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core import calibration as core_calibration
from reticent.core import measuring
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.engine import Reading
from reticent.core.measuring import Calibration
from reticent.core.mechanisms.measurement import Chosen, NoisyTable
from reticent.core.plan.codec import Tags
from reticent.core.stability.queries import Shape
from reticent.core.stored import pack, unpack
from reticent.engines.polars.public import count_rows
from reticent.postprocess import cutoffs, estimates
from reticent.postprocess.estimates import Estimate, TotalEstimate
from reticent.postprocess.estimators import estimates_of, noisy_vectors
from reticent.postprocess.rollups import RolledEstimate

# Here the radii of Laplace and Gaussian noise stand as their standard deviations do.
_ALPHA = 0.1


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
    estimates: Mapping[str, Estimate | RolledEstimate]
    sizes: Sizes | None
    """Present where the keys were chosen privately."""
    chosen: Chosen
    """For each statistic with open bounds, what they were set to."""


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
}


class _Estimator:
    """What the core asks of post-processing, during a table query and after it."""

    bounds, norm = staticmethod(cutoffs.bounds), staticmethod(cutoffs.norm_cutoff)

    def prefers(self, gaussian: NoisyTable, laplace: NoisyTable) -> bool:
        return is_better(errors(self.answer(gaussian)), errors(self.answer(laplace)))

    def answer(self, table: NoisyTable) -> Answer:
        found: dict[str, Estimate] = {}
        sizes = None
        for measurement in filter(None, [table.sizes, *table.measurements]):
            found |= estimates_of(measurement)
        if keys := table.sizes:
            whole = "step" not in keys.terms
            published = TotalEstimate("keys", keys.draw, noisy_vectors(keys)[0], whole, signed=True)
            sizes = Sizes(published, keys.terms["threshold"])
        return Answer(table.keys, {name: found[name] for name in table.names}, sizes, table.chosen)

    def to_bytes(self, answer: Any) -> bytes:
        return pack(answer, TAGS)

    def from_bytes(self, stored: bytes) -> Any:
        """Queries that were calibrated together are stored as one list."""
        return unpack(stored, TAGS)


ESTIMATOR = _Estimator()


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
