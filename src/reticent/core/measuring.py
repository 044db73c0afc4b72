"""The stages of a table query: partition selection, open bounds and norms, then measurement.

Each adds noise once, and sees only the noisy output of those before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeAlias, cast

import numpy as np
import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, split
from reticent.core.engine import Cells, Engine, Reading
from reticent.core.mechanisms.bounds import Choice
from reticent.core.mechanisms.measurement import Chosen, Mechanism, NoisyTable
from reticent.core.mechanisms.partition_selection import KeySelection, WeightedSelection
from reticent.core.mechanisms.registry import Part
from reticent.core.meter import Meter, Price
from reticent.core.plan.statistics import Bounds
from reticent.core.stability.queries import Shape
from reticent.core.stages import Stages
from reticent.core.totals import (
    BinCounts,
    Distinct,
    Exact,
    Histogram,
    Need,
    Norms,
    Rows,
    RowTotal,
    Total,
)
from reticent.core.work import Load

Selection: TypeAlias = KeySelection | WeightedSelection
_Read: TypeAlias = Callable[[Need, bool], Exact]


@dataclass(frozen=True)
class Calibration:
    """A query's mechanisms, each with its share of the budget."""

    shape: Shape
    selection: tuple[Selection, PrivacyLoss] | None
    parts: tuple[tuple[Part, PrivacyLoss], ...]
    price: Price


@dataclass(frozen=True, repr=False)
class LastRead:
    """A job that has one read left, which an engine may serve together with other jobs'."""

    reading: Reading
    needs: Sequence[Need]
    finish: Callable[[Cells], Any]


def begin(calibration: Calibration, reading: Reading, stages: Stages) -> LastRead:
    query, meter, sizes = calibration.shape.query, stages.meter, None
    if calibration.selection:
        selection, share = calibration.selection
        later = (need for x, _ in calibration.parts if not x.choices for need in x.mechanism.needs)
        reading = _Ahead(reading, [need for need in later if isinstance(need, RowTotal)])
        keys, sizes = stages.keep("keys", share, partial(selection.select, reading, share, meter))
        reading = reading.within(keys)
    chosen: Chosen = {}
    read = _first_choices(calibration, reading)
    settled = [_settle(part, share, read, stages, chosen) for part, share in calibration.parts]

    def finish(cells: Cells) -> NoisyTable:
        found = [mechanism.measure(cells.exact, share, meter) for mechanism, share in settled]
        keys = {field.name: cells.keys.to_series(i) for i, field in enumerate(query.by)}
        names = [statistic.name for statistic in query.statistics]
        return NoisyTable(pl.DataFrame(keys), names, found, sizes, chosen)

    return LastRead(reading, [need for each, _ in settled for need in each.needs], finish)


def measure(calibration: Calibration, reading: Reading, meter: Meter | None = None) -> NoisyTable:
    """All the stages at once. Without a release's meter, this is for rows that are not private."""
    last = begin(calibration, reading, Stages(meter or Meter(calibration.price)))
    return cast(NoisyTable, last.finish(last.reading.cells(last.needs)))


def rehearse(calibration: Calibration) -> NoisyTable:
    """The output for no groups at all, which already holds the law of its noise."""
    parts = tuple((Part(p.mechanism), _shares(p, share)[-1]) for p, share in calibration.parts)
    return measure(replace(calibration, parts=parts), _Nothing(len(calibration.shape.query.by)))


def load_of(calibration: Calibration, engine: Engine) -> Load:
    """The totals of each stage. Choosing keys may take one row of each person, as bounds may."""
    shape, parts = calibration.shape, [part for part, _ in calibration.parts]
    stages: list[list[Need]] = [[need for part in parts for need in part.mechanism.needs]]
    by_person: list[list[Need]] = [[Distinct(0)]]
    for part in parts:
        for choice in part.choices:
            stages += [[choice.needs(part.mechanism)], *by_person * 2 * choice.sampled]
    if calibration.selection is None:
        keys = shape.keys.table
        return Load(shape.query, stages, engine.count_rows(keys) if keys else 1)
    sizes = rehearse(calibration).sizes
    assert sizes is not None
    is_weighted = isinstance(calibration.selection[0], WeightedSelection)
    stages += by_person * (3 if is_weighted else bool(shape.people)) or [[Rows()]]
    stages[-1] = [*stages[-1], *(need for need in stages[0] if isinstance(need, RowTotal))]
    return Load(shape.query, stages, threshold=sizes.terms["threshold"])


def _first_choices(calibration: Calibration, reading: Reading) -> _Read:
    """The first choice of each part depends on no other, so one reading serves them all."""
    firsts = [(x.choices[0], x.mechanism) for x, _ in calibration.parts if x.choices]
    needs = [choice.needs(mechanism) for choice, mechanism in firsts if not choice.sampled]
    together = cache(lambda: reading.cells(needs).exact)

    def read(need: Need, sampled: bool) -> Exact:
        if need in needs and not sampled:
            return together()
        return (reading.one_row_each() if sampled else reading).cells([need]).exact

    return read


def _settle(
    part: Part, share: PrivacyLoss, read: _Read, stages: Stages, chosen: Chosen
) -> tuple[Mechanism, PrivacyLoss]:
    mechanism = part.mechanism
    *spends, rest = _shares(part, share)

    def choose(choice: Choice, spend: PrivacyLoss) -> Bounds | float:
        exact = read(choice.needs(mechanism), choice.sampled)
        return choice.choose(mechanism, exact, spend, rest, stages.meter)

    for choice, spend in zip(part.choices, spends, strict=True):
        value = stages.keep(choice.label, spend, partial(choose, choice, spend))
        mechanism = choice.settle(mechanism, value)
        for statistic in filter(choice.concerns, mechanism.statistics):
            chosen.setdefault(statistic.name, {})[choice.label] = value
    return mechanism, rest


def _shares(part: Part, share: PrivacyLoss) -> list[PrivacyLoss]:
    """Each choice takes its fraction of what is left, and the measurement the rest."""
    shares = []
    for choice in part.choices:
        spend, share = split(share, [choice.fraction, 1 - choice.fraction])
        shares.append(spend)
    return [*shares, share]


class _Ahead:
    """While keys are chosen, it also takes totals for later, which no other key can change."""

    def __init__(self, reading: Reading, later: Sequence[RowTotal]) -> None:
        self._reading, self._later = reading, later
        self._found: Cells | None = None

    def cells(self, needs: Sequence[Need]) -> Cells:
        self._found = self._reading.cells([*needs, *self._later])
        return self._found

    def one_row_each(self) -> Reading:
        return self._reading.one_row_each()

    def within(self, keys: pl.DataFrame) -> Reading:
        """Keys that an earlier run stored may not all occur in this one's sample."""
        reading, found = self._reading.within(keys), self._found
        if found is None or found.keys.schema != keys.schema:
            return reading
        chosen = pl.concat([found.keys, keys]).is_duplicated().to_numpy()[: found.keys.height]
        totals = ((n, x[chosen]) for n, x in found.exact.totals.items() if isinstance(n, RowTotal))
        known = Cells(keys, Exact(keys.height, dict(totals), {}))
        return _Known(reading, known) if chosen.sum() == keys.height else reading


@dataclass(frozen=True, repr=False)
class _Known:
    reading: Reading
    known: Cells

    def cells(self, needs: Sequence[Need]) -> Cells:
        has_all = all(need in self.known.exact.totals for need in needs)
        return self.known if has_all else self.reading.cells(needs)

    def within(self, keys: pl.DataFrame) -> Reading:
        return self.reading.within(keys)

    def one_row_each(self) -> Reading:
        return self.reading.one_row_each()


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
