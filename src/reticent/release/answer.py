"""Adding noise, once, to exact totals."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from reticent.base.totals import BinCounts, Exact, Histogram
from reticent.engines.engine import Cells
from reticent.mechanisms.estimates import Estimate
from reticent.mechanisms.keys import Sizes
from reticent.release.calibration import Calibration


@dataclass(frozen=True)
class Answer:
    """Everything that a release shows. It holds nothing exact that is not public."""

    keys: pl.DataFrame
    estimates: Mapping[str, Estimate]
    sizes: Sizes | None
    """Present where the keys were chosen privately."""


def add_noise(calibration: Calibration, cells: Cells) -> Answer:
    keys, exact, sizes = cells.keys, cells.exact, None
    estimates: dict[str, Estimate] = {}
    if calibration.selection:
        selection, share = calibration.selection
        kept, sizes, estimates = selection.release(exact, share)
        keys, exact = _copy_rows(keys, pl.Series(kept)), exact.keep(kept)
    for measurement, share in calibration.measurements:
        estimates |= measurement.release(exact, share)
    query = calibration.query
    named = {field.name: keys.to_series(i) for i, field in enumerate(query.by)}
    ordered = {statistic.name: estimates[statistic.name] for statistic in query.statistics}
    return Answer(pl.DataFrame(named), ordered, sizes)


def rehearse(calibration: Calibration) -> Answer:
    """The answer for no groups at all, whose estimates already know their error."""
    empty = np.zeros(0, dtype=np.int64)
    exact = Exact(
        0,
        {need: empty for need in calibration.needs if not isinstance(need, Histogram)},
        {n: BinCounts(empty, empty, empty) for n in calibration.needs if isinstance(n, Histogram)},
    )
    keys = pl.DataFrame(schema={f"k{i}": pl.Null for i in range(len(calibration.query.by))})
    return add_noise(calibration, Cells(keys, exact))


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
