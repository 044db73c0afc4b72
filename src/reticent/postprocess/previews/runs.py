"""Many releases of one query on public rows, each compared with the truth."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.engine import Cells, Reading
from reticent.core.exact import Floats
from reticent.core.measuring import Calibration
from reticent.core.noise.entropy import uniform_below_each
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.tables import Aggregate, Public
from reticent.core.stability.queries import analyse
from reticent.core.totals import Need
from reticent.engines.polars.engine import PolarsEngine
from reticent.io.source import Source
from reticent.postprocess.answers import Answer, add_noise, calibrate
from reticent.postprocess.previews.plans import as_chosen, samples
from reticent.postprocess.previews.truth import Tally, Truth

_FEWEST_RUNS, _MOST_RUNS, _SECONDS = 20, 1000, 0.25
_SAMPLES = 20
"""How often rows are truncated. That is the slow part, so later runs take turns with them."""
_KEY_SETS_KEPT = 8


class Simulation:
    """One query's rows and true answers, which serve for any budget."""

    def __init__(
        self, query: Aggregate, catalog: Catalog, tables: Mapping[str, pl.DataFrame]
    ) -> None:
        self._query, self._catalog = query, catalog
        self._shape = shape = analyse(query, catalog)
        sources = {name: Source(rows.lazy(), catalog[name].schema) for name, rows in tables.items()}
        count = _SAMPLES if samples(query.table) else 1
        # An engine remembers its pinned tables, so each sample has its own.
        engines = [PolarsEngine(sources, uniform_below_each) for _ in range(count)]
        self._readings = [
            _Cached(engine.read(shape.query, shape.keys.schema, shape.person)) for engine in engines
        ]
        self.chooses_keys = bool(query.by) and shape.keys.table is None
        differing = self._readings if self.chooses_keys else self._readings[:1]
        self.truth = Truth(shape, catalog, tables, [each.cells([]).keys for each in differing])

    def run(self, budget: PrivacyLoss, repeats: int | None) -> Tally:
        """With no number of repeats, go on for as long as feels instant."""
        calibration, truth = calibrate(self._shape, budget), self.truth
        tally, end = Tally(self._query.statistics, truth), time.monotonic() + _SECONDS
        # Under Gaussian noise the shares are in rho, and people are clipped in another norm.
        measure = next((share.measure for _, share in calibration.parts), budget.measure)
        unlimited = PrivacyLoss(measure, Fraction(0), unlimited=True)
        settled: dict[str, _Noiseless] = {}
        for run in range(repeats or _MOST_RUNS):
            if repeats is None and run >= _FEWEST_RUNS and time.monotonic() > end:
                break
            reading = self._readings[run % len(self._readings)]
            answer = add_noise(calibration, reading)
            if (chosen := repr(answer.chosen)) not in settled:
                settled[chosen] = self._noiseless(as_chosen(self._query, answer.chosen), unlimited)
            exact, kept, keys = settled[chosen], np.arange(truth.count), None
            if self.chooses_keys:
                keys = pl.DataFrame(dict(zip(truth.keys.columns, answer.keys, strict=True)))
                kept = truth.places(keys)
            # People are clipped across the published groups, so there the keys matter.
            if keys is not None and self._query.clip:
                limited = _spread(add_noise(exact.calibration, reading.within(keys)), kept, truth)
            else:
                if reading not in exact.limited:
                    rows = reading.within(truth.keys) if self.chooses_keys else reading
                    whole = add_noise(exact.calibration, rows)
                    exact.limited[reading] = _spread(whole, np.arange(truth.count), truth)
                limited = exact.limited[reading]
            tally.add(kept, exact.clamped, limited, _spread(answer, kept, truth))
        return tally

    def _noiseless(self, query: Aggregate, unlimited: PrivacyLoss) -> "_Noiseless":
        """The keys are listed, so that none is chosen a second time."""
        if self.chooses_keys:
            listed = Public(tuple(self._shape.keys.schema.items()), self.truth.keys)
            query = replace(query, keys=listed)
        calibration = calibrate(analyse(query, self._catalog), unlimited)
        return _Noiseless(calibration, self.truth.clamped(query.statistics), {})


@dataclass(frozen=True)
class _Noiseless:
    """The answers before noise, at one choice of bounds and norms."""

    calibration: Calibration
    clamped: dict[str, Floats]
    limited: dict["_Cached", dict[str, Floats]]


def _spread(answer: Answer, places: np.ndarray, truth: Truth) -> dict[str, Floats]:
    """An answer's values in the order of all the keys, with NaN for those that it lacks."""
    values = {name: np.full(truth.count, np.nan) for name in answer.estimates}
    for name, estimate in answer.estimates.items():
        values[name][places] = estimate.values()
    return values


class _Cached:
    """A reading that keeps its totals, so that a further run costs only its noise."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._cells: dict[tuple[Need, ...], Cells] = {}
        self._narrowed: list[tuple[pl.DataFrame, _Cached]] = []

    def cells(self, needs: Sequence[Need]) -> Cells:
        if (found := self._cells.get(tuple(needs))) is None:
            found = self._cells[tuple(needs)] = self._reading.cells(needs)
        return found

    def within(self, keys: pl.DataFrame) -> "_Cached":
        for earlier, narrowed in self._narrowed:
            if earlier.equals(keys):
                return narrowed
        narrowed = _Cached(self._reading.within(keys))
        self._narrowed = [(keys, narrowed), *self._narrowed[: _KEY_SETS_KEPT - 1]]
        return narrowed

    def __getattr__(self, name: str) -> Any:
        """The other steps draw at random, so each run takes them anew."""
        return getattr(self._reading, name)
