"""The answers of a workload's queries, all drawn from the same measurements."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.ledger.measurements import Held
from reticent.core.mechanisms.measurement import Measurement, NoisyTable
from reticent.core.mechanisms.residuals import Axes
from reticent.core.meter import Family
from reticent.core.plan.statistics import Bounds, Stat, Statistic
from reticent.core.reuse import law_of
from reticent.core.stages import pack
from reticent.postprocess.answers import Answer, Answers, AnyEstimate, Estimator
from reticent.postprocess.joint import reconciling
from reticent.postprocess.joint.covariance import Table, subsets
from reticent.postprocess.joint.estimates import REUSED, Basis, JointMean, JointQuotient, JointTotal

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
class Quotient:
    """A statistic that is measured as two sums, which follow each other under its name."""

    scale: float
    limits: Bounds
    usual: Bounds


@dataclass(frozen=True)
class Tabulated:
    """A query as sums of a workload's cells."""

    keys: pl.DataFrame
    rows: NDArray[np.int64]
    """The place of each row among the cells of a statistic's tables."""
    statistics: list[Summed]
    notes: tuple[str, ...] = ()
    whole: Collection[str] = ()
    """Those that are shown as in an ordinary query: whole, and floored unless signed."""
    quotients: Mapping[str, Quotient] = field(default_factory=dict)


@dataclass(frozen=True)
class JointEstimator(Estimator):
    queries: Sequence[Tabulated]
    sizes: Sequence[int]
    nonnegative: bool
    names: Mapping[Axes, str] = field(default_factory=dict)
    """Under reuse, what each residual is stored as."""

    def kept(self, table: NoisyTable) -> Mapping[Held, bytes]:
        """The residuals of measurements that were not stored as such, such as whole tables."""
        if not table.measurements:
            return {}
        found, variances = reconciling.estimate(table.measurements, list(self.names), self.sizes)
        gaussian, kept = _family(table.measurements) != Family.LAPLACE, {}
        for axes, name in self.names.items():
            held = Held(name, variances[axes], gaussian)
            kept[held] = pack(replace(law_of(held, axes), vectors=[found[axes].ravel()]))
        return kept

    def answer(self, table: NoisyTable) -> Any:
        wanted = sorted(
            {t.axes for q in self.queries for each in q.statistics for t in each.tables}
        )
        measurements = [*table.measurements, *table.held]
        residuals, variances = reconciling.estimate(
            measurements, reconciling.closure(wanted), self.sizes
        )
        shown = unbiased = reconciling.tables_of(residuals)
        if self.nonnegative:
            shown = reconciling.without_negatives(residuals, variances, wanted, self.sizes)
        family = _family(measurements)
        digest = sha256(b"".join(x.tobytes() for x in residuals.values())).hexdigest()[:16]
        draw = REUSED * bool(self.names) + digest

        def estimate(of: Summed, query: Tabulated) -> JointTotal | JointMean:
            rows, whole = query.rows, of.statistic.name in query.whole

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
                signed = of.statistic.signed if whole else not self.nonnegative
                signed = not of.statistic.floored if kind is Stat.SUM else signed
                return JointTotal(
                    kind, family, values, centres, np.sqrt(spread), signed, basis, whole
                )
            counted = [replace(t, scores=ones) for t, ones in zip(tables, of.presence, strict=True)]
            count = cells(counted, shown)
            means = np.clip(0.5 + (values - count / 2) / np.maximum(count, 1), 0, 1)
            moments = spread, covariances(tables, counted), covariances(counted, counted).clip(0)
            low, high = of.statistic.bounds or (0, 1)
            counts = cells(counted, unbiased)
            return JointMean(family, means, centres, counts, moments, low, high, basis, of.presence)

        def estimates(query: Tabulated) -> dict[str, AnyEstimate]:
            found: dict[str, AnyEstimate] = {}
            for each in query.statistics:
                name, own = each.statistic.name, estimate(each, query)
                if isinstance(top := found.get(name), JointTotal) and isinstance(own, JointTotal):
                    how = query.quotients[name]
                    found[name] = JointQuotient(top, own, how.scale, *how.limits, how.usual)
                else:
                    found[name] = own
            return found

        answers = [Answer(query.keys, estimates(query), None, {}) for query in self.queries]
        notes = [(*[NONNEGATIVE] * self.nonnegative, *query.notes) for query in self.queries]
        return Answers(answers, notes)


def _family(measurements: Sequence[Measurement]) -> str:
    """An interval for Laplace noise holds for a sum that has Gaussian noise too."""
    families = {each.draw.family for each in measurements}
    return str(next((x for x in (Family.LAPLACE, Family.GAUSSIAN) if x in families), Family.NONE))
