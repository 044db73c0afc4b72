"""Centring and scaling features privately, and finding how long their rows are.

Declared bounds are seldom tight, and few rows are near a corner of them. Noise that is sized for
a typical row is several times less than noise that is sized for the corner.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from reticent.base.exact import Floats, Ints
from reticent.mechanisms.row_sums import ONE, Meter, snap, sum_of_rows

_CENTRE, _SPREAD, _LENGTHS = Fraction(8, 100), Fraction(6, 100), Fraction(4, 100)
REST = 1 - _CENTRE - _SPREAD - _LENGTHS
"""The part of the budget that `standardise` leaves."""

_CORNER = 2**30
_BINS = 10
_MOST_CUT = 0.6


@dataclass(frozen=True, repr=False)
class Standardised:
    """Each row is `constant`, then (feature - centre) · gain. All but the rows is released."""

    rows: Ints
    count: float
    constant: int
    centre: Floats
    gain: Floats
    radii: Ints
    longer: Floats
    """How many rows are longer than each radius but the last, less a margin for the noise."""

    def radius(self, cut: float) -> int:
        """The least radius that about `cut` rows exceed.

        Callers cut a number of rows in proportion to their noise, so the bias fades as it does.
        """
        enough = np.append(self.longer <= min(cut, _MOST_CUT * self.count), True)
        return int(self.radii[enough.argmax()])


def standardise(features: Floats, meter: Meter) -> Standardised:
    """Features are within ±1. No row comes out longer than 2^30 and its rounding."""
    count, centre = _centre(features, meter.part(_CENTRE))
    centred = features - centre
    spread = _spread(centred, count, meter.part(_SPREAD))
    # A variance is at most twice the mean distance, so no feature dominates, however rare it is.
    scale = np.sqrt(spread)
    constant = 1.3 * scale.mean()
    stretch = _CORNER / meter.length(np.append(constant, (1 + np.abs(centre)) / scale))
    gain, whole = stretch / scale, max(1, round(constant * stretch))
    rows = np.column_stack([np.full(len(features), whole, np.int64), snap(centred * gain)])
    shortest = min(0.7 * meter.length(np.append(whole, spread * gain)), _CORNER / 2)
    radii = snap(np.geomspace(shortest, _CORNER, _BINS + 1))
    longer = _longer(rows, radii, meter.part(_LENGTHS))
    return Standardised(rows, count, whole, centre, gain, radii, longer)


def _centre(features: Floats, meter: Meter) -> tuple[float, Floats]:
    """A row adds ONE, and at most ONE for each feature. A mean lost in noise tends to 0."""
    rows = snap(np.column_stack([np.ones(len(features)), features]) * ONE)
    norms = rows.shape[1] * ONE, rows.shape[1] * ONE**2
    sums, noise = meter.measure(sum_of_rows(rows), *norms) / ONE, meter.deviation(*norms) / ONE
    count = max(float(sums[0]), 2 * noise, 1.0)
    return count, np.clip(sums[1:] / count / (1 + (2 * noise / count) ** 2), -1, 1)


def _spread(centred: Floats, count: float, meter: Meter) -> Floats:
    """Each feature's mean distance from its centre. A row adds a vector of norm at most ONE."""
    radius = 0.75 * meter.length(np.ones(centred.shape[1]))
    rows = meter.shrink(snap(np.abs(centred) * (ONE / radius)), ONE)
    sums = meter.measure(sum_of_rows(rows), ONE, ONE**2, acute=True)
    noise = meter.deviation(ONE, ONE**2, acute=True)
    spread: Floats = np.hypot(np.maximum(sums, 0), 2 * noise) * radius / ONE / count
    return np.clip(spread, 2.0**-16, 1)


def _longer(rows: Ints, radii: Ints, meter: Meter) -> Floats:
    """From a histogram of lengths, where a row adds 1 to one bin."""
    bins = np.searchsorted(radii[:-1], meter.lengths(rows))
    counts = meter.measure(np.bincount(bins, minlength=len(radii)), 1, 1, acute=True)
    margins = meter.deviation(acute=True) / 2 * np.sqrt(np.arange(1, _BINS + 1))
    longer: Floats = (np.cumsum(counts[:0:-1]) - margins)[::-1]
    return longer
