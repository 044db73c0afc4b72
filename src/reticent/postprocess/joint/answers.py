"""The answers of a workload's queries, all drawn from the same measurements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.mechanisms.measurement import NoisyTable
from reticent.core.meter import Family
from reticent.core.plan.statistics import Stat, Statistic
from reticent.postprocess.answers import Answer, Answers, Estimator
from reticent.postprocess.joint import reconciling
from reticent.postprocess.joint.covariance import Table, subsets
from reticent.postprocess.joint.estimates import Basis, JointMean, JointTotal

NONNEGATIVE = (
    "Counts were adjusted so that none is negative and the tables still agree. That biases them: "
    "small counts up, and large ones down. Each range is that of the count before the adjustment, "
    "cut at 0 and widened if need be to hold the value shown."
)


@dataclass(frozen=True)
class Summed:
    """A statistic as a table for each of its query's sets of keys."""

    statistic: Statistic
    tables: list[Table]
    """For a mean, with scores from 0 to 1."""
    presence: list[Floats] | None = None
    """For a mean, the scores that give each table's count."""


@dataclass(frozen=True)
class Tabulated:
    """A query as sums of a workload's cells."""

    keys: pl.DataFrame
    rows: NDArray[np.int64]
    """The place of each row among the cells of a statistic's tables."""
    statistics: list[Summed]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class JointEstimator(Estimator):
    queries: Sequence[Tabulated]
    sizes: Sequence[int]
    nonnegative: bool

    def answer(self, table: NoisyTable) -> Any:
        wanted = sorted(
            {t.axes for q in self.queries for each in q.statistics for t in each.tables}
        )
        residuals, variances = reconciling.estimate(
            table.measurements, reconciling.closure(wanted), self.sizes
        )
        shown = unbiased = reconciling.tables_of(residuals)
        if self.nonnegative:
            shown = reconciling.without_negatives(residuals, variances, wanted, self.sizes)
        families = {each.draw.family for each in table.measurements} - {Family.NONE}
        family = str(min(families, default=Family.NONE))
        draw = sha256(b"".join(x.tobytes() for x in residuals.values())).hexdigest()[:16]

        def estimate(of: Summed, rows: NDArray[np.int64]) -> JointTotal | JointMean:
            def cells(tables: Sequence[Table], fine: reconciling.ByAxes) -> Floats:
                return np.concatenate([each.of(fine[each.axes]) for each in tables])[rows]

            def covariances(first: Sequence[Table], second: Sequence[Table]) -> Floats:
                parts = map(Table.covariances, first, second, basis.variances)
                return np.concatenate(list(parts))[rows]

            tables, kind = of.tables, of.statistic.kind
            own = [np.array([variances[s] for s in subsets(each.axes)]) for each in tables]
            basis, centres = Basis(draw, tables, own, rows), cells(tables, unbiased)
            values = centres if shown is unbiased else cells(tables, shown)
            spread = np.maximum(covariances(tables, tables), 0)
            if of.presence is None:
                signed = kind is Stat.SUM or not self.nonnegative
                return JointTotal(kind, family, values, centres, np.sqrt(spread), signed, basis)
            counted = [replace(t, scores=ones) for t, ones in zip(tables, of.presence, strict=True)]
            count = cells(counted, shown)
            means = np.clip(0.5 + (values - count / 2) / np.maximum(count, 1), 0, 1)
            moments = spread, covariances(tables, counted), covariances(counted, counted).clip(0)
            low, high = of.statistic.bounds or (0, 1)
            counts = cells(counted, unbiased)
            return JointMean(family, means, centres, counts, moments, low, high, basis, of.presence)

        answers = [
            Answer(q.keys, {x.statistic.name: estimate(x, q.rows) for x in q.statistics}, None, {})
            for q in self.queries
        ]
        notes = [(*[NONNEGATIVE] * self.nonnegative, *query.notes) for query in self.queries]
        return Answers(answers, notes)
