"""The stages of a release: keys, then open bounds, then the measurements.

Each adds noise once, and sees only the noisy output of those before it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.accounting.composition import split
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.engine import Cells, Reading
from reticent.core.mechanisms.measurement import Mechanism
from reticent.core.mechanisms.partition_selection import Sizes, WeightedSelection
from reticent.core.mechanisms.registry import Part
from reticent.core.plan.statistics import Bounds
from reticent.core.totals import BinCounts, Exact, Histogram, Need, Norms, Total
from reticent.postprocess.estimates import Estimate
from reticent.postprocess.rollups import RolledEstimate

if TYPE_CHECKING:
    from reticent.core.calibration import Calibration

Chosen: TypeAlias = dict[str, dict[str, Bounds | float]]


@dataclass(frozen=True)
class Answer:
    """Everything that a release shows. It holds nothing exact that is not public."""

    keys: pl.DataFrame
    estimates: Mapping[str, Estimate | RolledEstimate]
    sizes: Sizes | None
    """Present where the keys were chosen privately."""
    chosen: Chosen
    """For each statistic with open bounds, what they were set to."""


def add_noise(calibration: "Calibration", reading: Reading) -> Answer:
    query, sizes = calibration.shape.query, None
    estimates: dict[str, Estimate] = {}
    if calibration.selection:
        selection, share = calibration.selection
        if isinstance(selection, WeightedSelection):
            found, kept, sizes = _in_rounds(selection, share, reading)
        else:
            rows = reading.one_row_each() if selection.sampled else reading
            found = rows.cells([selection.total])
            kept, sizes, estimates = selection.release(found.exact, share)
        reading = reading.within(_copy_rows(found.keys, pl.Series(kept)))

    chosen: Chosen = {}
    settled = [_settle(part, share, reading, chosen) for part, share in calibration.parts]
    cells = reading.cells([need for measurement, _ in settled for need in measurement.needs])
    for measurement, share in settled:
        estimates |= measurement.release(cells.exact, share)
    keys = pl.DataFrame({field.name: cells.keys.to_series(i) for i, field in enumerate(query.by)})
    return Answer(keys, {s.name: estimates[s.name] for s in query.statistics}, sizes, chosen)


def _in_rounds(
    selection: WeightedSelection, share: PrivacyLoss, reading: Reading
) -> tuple[Cells, NDArray[np.bool_], Sizes]:
    """Each round weighs the keys that are not yet published. Sizes are as the last one's."""
    first = cells = reading.cells([selection.total])
    kept, weights = np.zeros(first.exact.groups, np.bool_), np.zeros(first.exact.groups)
    for turn, spend in enumerate(selection.rounds(share)):
        waiting = np.flatnonzero(~kept)
        if turn:
            cells = reading.within(first.keys.filter(pl.Series(~kept))).cells([selection.total])
        passed, sizes = selection.release(cells.exact, spend)
        kept[waiting[passed]], weights[waiting[passed]] = True, sizes.estimate.total.values
    shown = replace(sizes.estimate.total, values=weights[kept])
    return first, kept, replace(sizes, estimate=replace(sizes.estimate, total=shown))


def _settle(
    part: Part, share: PrivacyLoss, reading: Reading, chosen: Chosen
) -> tuple[Mechanism, PrivacyLoss]:
    measurement = part.measurement
    *spends, rest = _shares(part, share)
    for choice, spend in zip(part.choices, spends, strict=True):
        rows = reading.one_row_each() if choice.sampled else reading
        exact = rows.cells([choice.needs(measurement)]).exact
        measurement, value = choice.settle(measurement, exact, spend, rest)
        for statistic in measurement.statistics:
            if choice.concerns(statistic):
                chosen.setdefault(statistic.name, {})[choice.label] = value
    return measurement, rest


def _shares(part: Part, share: PrivacyLoss) -> list[PrivacyLoss]:
    """Each choice takes its fraction of what is left, and the measurement the rest."""
    shares = []
    for choice in part.choices:
        spend, share = split(share, [choice.fraction, 1 - choice.fraction])
        shares.append(spend)
    return [*shares, share]


def rehearse(calibration: "Calibration") -> Answer:
    """The answer for no groups at all, whose estimates already know their error."""
    parts = tuple((Part(p.measurement), _shares(p, share)[-1]) for p, share in calibration.parts)
    return add_noise(replace(calibration, parts=parts), _Nothing(len(calibration.shape.query.by)))


@dataclass(frozen=True)
class _Nothing:
    width: int

    def cells(self, needs: Sequence[Need]) -> Cells:
        empty = np.zeros(0, dtype=np.int64)
        exact = Exact(
            0,
            {need: empty for need in needs if isinstance(need, Total)},
            {n: BinCounts(empty, empty, empty) for n in needs if isinstance(n, Histogram | Norms)},
        )
        return Cells(pl.DataFrame(schema={f"k{i}": pl.Null for i in range(self.width)}), exact)

    def within(self, keys: pl.DataFrame) -> "_Nothing":
        return self

    def one_row_each(self) -> "_Nothing":
        return self


def _copy_rows(keys: pl.DataFrame, kept: pl.Series) -> pl.DataFrame:
    """Filter into new memory: a filtered frame shares buffers that hold the withheld keys."""
    return pl.DataFrame(
        [
            pl.Series(column.name, column.to_list(), pl.String)
            if column.dtype == pl.String
            else column.gather(np.arange(len(column)))
            for column in keys.filter(kept).iter_columns()
        ]
    )
