"""How far a released value would move in another sample, from public facts and noisy values.

People are taken to be drawn independently. A statistic's error is then a sum over people, whose
variance is at most the sum of their squares. By Cauchy–Schwarz, the square of a person's k rows
is at most k times the sum of those rows' squares, however alike they are. So with rows in 0..U:

    a total T                      k·U·T
    a mean of variance v           k·v/n, and v is at most (mean − L)(U − mean)
    a mean with weights up to w    k·w·v/W, for the total weight W
    a ratio R of totals X and Y    k·(Σx² + R²·Σy²)/Y², where neither is negative

Each unknown is taken at the end of its own interval that makes the variance larger.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from reticent.core.errors import InvalidInputError
from reticent.core.exact import Floats
from reticent.core.meter import Family
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Column
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Aggregate, Field, Table
from reticent.core.stability.rules import describe
from reticent.postprocess import tails
from reticent.postprocess.answers import AnyEstimate
from reticent.postprocess.estimates import MeanEstimate, Stacked, TotalEstimate, VarianceEstimate
from reticent.postprocess.joint.estimates import JointMean, JointQuotient, JointTotal
from reticent.postprocess.quotients import RatioEstimate
from reticent.postprocess.rollups import RolledEstimate
from reticent.postprocess.shown import Shown

_COUNTS = Stat.LEN, Stat.COUNT, Stat.NULL_COUNT, Stat.N_UNIQUE
_MEANS = Stat.MEAN, Stat.WEIGHTED_MEAN


class UnboundedSamplingError(InvalidInputError):
    """Nothing that is public or released bounds a column's sampling error."""


@dataclass(frozen=True, eq=False)
class Origin:
    """The query behind a release. A stored answer alone does not say how people count in it."""

    catalog: Catalog
    query: Aggregate
    rows: Table | None = None
    """Those of the workload that it was measured in, which limits people in its own way."""


def normal_radius(alpha: float) -> float:
    return tails.radius_per_deviation(Family.GAUSSIAN, alpha)


class Sampling:
    """One column of a release, as an estimate from a sample of people."""

    def __init__(self, shown: Shown, origin: Origin | None, column: str) -> None:
        self._shown, self._column = shown, column
        if origin is None:
            raise UnboundedSamplingError(
                "Sampling error depends on the query, and this release is a stored answer alone.\n"
                "Release the same query again, which is free, and compare that."
            )
        self._origin, self._query = origin, origin.query
        self._facts = describe(origin.query.table, origin.catalog)
        self._rate = next((rate for rate in shown.rates if rate.name == column), None)
        estimate = shown.estimate(self._rate.of if self._rate else column)
        found = (s for s in self._query.statistics if self._estimate(s) is estimate)
        statistic = next(found, None)
        if isinstance(estimate, Stacked):
            raise self._refusal(
                "its periods were released apart", "Release each by itself, and use compare_to."
            )
        if statistic is None:
            raise self._refusal(
                "it is computed from other results",
                "Compare a statistic as it was measured. Ask for a share as the mean of a "
                "condition, as in AVG(CASE WHEN ... THEN 1 ELSE 0 END), or with dp.ratio.",
            )
        if statistic.kind not in (*_COUNTS, *_MEANS, Stat.SUM, Stat.RATIO):
            raise self._refusal(
                "it is not a count, sum, rate, mean or ratio", "Compare one of those instead."
            )
        self._statistic = statistic
        self.variances(0.5)

    def may_oppose(self, other: "Sampling") -> bool:
        """Whether people who are in both releases could raise one value as they lower the other.

        Totals of what is never negative cannot. One measure, taken twice, is assumed not to.
        """
        if self._is_unsigned and other._is_unsigned:
            return False
        if self._origin.catalog.keys().isdisjoint(other._origin.catalog):
            return self._inputs != other._inputs
        ours, theirs = ([x._facts.derive([f])[f.name] for f in x._inputs] for x in (self, other))
        return ours != theirs

    def variances(self, alpha: float) -> Floats:
        """A bound for each shown row. Each unknown in it is underrated with chance `alpha`."""
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            if self._statistic.kind in _MEANS:
                found = self._of_mean(alpha)
            elif self._statistic.kind is Stat.RATIO:
                found = self._of_ratio(alpha)
            else:
                found = self._of_total(alpha)
            found = found[self._shown.rows]
            found = found / self._rate.denominators**2 if self._rate else found
        return np.where(np.isnan(found), np.inf, found)

    @property
    def most_in_all(self) -> float:
        return self._limits[1]

    @cached_property
    def _most(self) -> float:
        """The most that one person has in one group, in rows or as `clip_per_person` counts."""
        return self._limits[self._shown.rolled]

    @cached_property
    def _most_in_two(self) -> float:
        """A person may be above the mean in one group and below it in the other."""
        return min(self.most_in_all, 2 * self._most)

    @cached_property
    def _limits(self) -> tuple[float, float]:
        """In one group of all the keys, and in all the groups."""
        stability, statistic = self._facts.stability, self._statistic
        assert stability is not None
        groups, by = max(self._shown.answer.keys.height, 1), self._facts.derive(self._query.by)
        estimate, each = self._estimate(statistic), stability.most_rows(frozenset(by.values()))
        if self._counts_people(statistic):
            each, whole = 1.0, float(groups)
        elif isinstance(estimate, JointTotal | JointMean | JointQuotient):
            rows = describe(self._origin.rows or self._query.table, self._origin.catalog)
            each = whole = (rows.stability or stability).most_rows()
        elif norm := self._norm:
            # Under Gaussian noise the norm is in L2. There, and beside a mean, a row whose value
            # is midway between its bounds uses less of the norm, but half a row's worth or more.
            mixed = any(s.kind not in (*_COUNTS, Stat.SUM) for s in self._query.statistics)
            each = norm * (1 + (mixed and statistic.kind is not Stat.SUM))
            squared = estimate.predict(0.05).distribution.startswith(Family.GAUSSIAN)
            whole = each * (math.sqrt(groups) if squared else 1)
        else:
            whole = min(stability.most_rows(), each * groups)
        if each == math.inf:
            raise self._refusal(
                "nothing limits how many rows one person has in it",
                "Set max_rows under [unit] in the declaration, or call .truncate_per_group(k).",
            )
        return each * stability.blocks, whole * stability.blocks

    @cached_property
    def _norm(self) -> float | None:
        """What people were scaled down to, if they were."""
        name, clip, estimate = self._statistic.name, self._query.clip, self._own
        unscaled = isinstance(estimate, TotalEstimate) and not estimate.scaled
        if clip is None or unscaled or isinstance(estimate, JointTotal | JointMean | JointQuotient):
            return None
        given = dict(clip.norms).get(name) if isinstance(clip.norms, tuple) else clip.norms
        norm = given or self._shown.answer.chosen.get(name, {}).get("norm")
        return norm if isinstance(norm, int | float) else None

    def _of_total(self, alpha: float) -> Floats:
        statistic, (low, high) = self._statistic, _ends(self._own, alpha)
        if statistic.kind in _COUNTS:
            return _squares(high, self._most, alpha)
        largest = 1 if self._norm else max(-self._low, self._bounds[1])
        if self._low >= 0:
            return _squares(high, self._most * largest, alpha)
        if self._bounds[1] <= 0:
            return _squares(-low, self._most_in_two * largest, alpha)
        return self._most_in_two * largest**2 * self._most_rows(alpha)

    def _of_mean(self, alpha: float) -> Floats:
        (low, high), (least, most) = self._bounds, _ends(self._own, alpha)
        weight = self._statistic.other_bounds[0][1] if self._statistic.other_bounds else 1
        size = _least_denominator(self._own, alpha) / (self._most_in_two * weight)
        # On the scale from 0 to 1, the variance is largest at the mean that is nearest a half.
        least, most = (least - low) / (high - low), (most - low) / (high - low)
        middle, doubt = np.clip(0.5, least, most), normal_radius(alpha) / np.sqrt(size)
        variance = np.fmin(_raised(middle * (1 - middle), abs(1 - 2 * middle) * doubt), 0.25)
        for each in self._query.statistics:
            spread = self._estimate(each)
            if self._is_variance(each) and isinstance(spread, VarianceEstimate):
                released = _ends(replace(spread, root=False), alpha)[1] / (high - low) ** 2
                variance = np.fmin(variance, _raised(released, np.maximum(most, 1 - least) * doubt))
        return variance * (high - low) ** 2 / size

    def _of_ratio(self, alpha: float) -> Floats:
        (low, high), largest = self._bounds, self._statistic.other_bounds[0][1]
        size = _least_denominator(self._own, alpha)
        ratio, most = np.max(np.abs(_ends(self._own, alpha)), axis=0), self._most_in_two
        if low < 0:
            above = np.sqrt(most * self._most_rows(alpha)) * max(-low, high)
            return np.asarray(((above + ratio * np.sqrt(most * largest * size)) / size) ** 2)
        # The ratio itself is raised, or a numerator that chanced to be 0 would seem certain.
        ratio = _squares(ratio * size, most * high, alpha) / (most * high * size)
        return most * (high * ratio + largest * ratio**2) / size

    def _most_rows(self, alpha: float) -> Floats:
        """Values of both signs can cancel, so their total says nothing of their squares."""
        for each in self._query.statistics:
            own = each.kind is Stat.COUNT and each.inputs == self._statistic.inputs
            if self._counts_people(each) if self._norm else own or each.kind is Stat.LEN:
                high = _ends(self._estimate(each), alpha)[1]
                if self._norm:  # Each of the people who were scaled down has at most a norm.
                    return self._most * _squares(high, 1, alpha)
                return _squares(high, self._most, alpha) / self._most
        count = "the number of distinct people" if self._norm else "dp.len() or COUNT(*)"
        raise self._refusal(
            "its values may be negative, and the release has no count of them",
            f"Add {count} to the query, or give the values a lower bound of 0.",
        )

    def _is_variance(self, other: Statistic) -> bool:
        """Whether it is the spread of the very values that this is the mean of."""
        mine, spread = self._statistic, self._estimate(other)
        return (
            isinstance(spread, VarianceEstimate)
            and (mine.kind, mine.inputs) == (Stat.MEAN, other.inputs)
            and (spread.mean.low, spread.mean.high) == self._bounds
        )

    def _counts_people(self, statistic: Statistic) -> bool:
        people = [Column(name) for name in self._facts.identifiers]
        is_distinct = statistic.kind is Stat.N_UNIQUE
        return is_distinct and self._query.inputs[statistic.inputs[0]].expr in people

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        if isinstance(mean := self._own, MeanEstimate | JointMean):
            return mean.low, mean.high
        chosen = self._shown.answer.chosen.get(self._statistic.name, {})
        found = chosen.get("bounds", self._statistic.bounds)
        return found if isinstance(found, tuple) else (-math.inf, math.inf)

    @property
    def _inputs(self) -> list[Field]:
        return [self._query.inputs[i] for i in self._statistic.inputs]

    @property
    def _is_unsigned(self) -> bool:
        kind = self._statistic.kind
        return kind in _COUNTS or (kind is Stat.SUM and self._low >= 0)

    @property
    def _low(self) -> float:
        return self._bounds[0]

    @property
    def _own(self) -> AnyEstimate:
        return self._estimate(self._statistic)

    def _estimate(self, statistic: Statistic) -> AnyEstimate:
        return self._shown.answer.estimates[statistic.name]

    def _refusal(self, reason: str, fix: str) -> UnboundedSamplingError:
        return UnboundedSamplingError(
            f'The sampling error of "{self._column}" cannot be bounded: {reason}.\n{fix}'
        )


def _ends(estimate: AnyEstimate, alpha: float) -> tuple[Floats, Floats]:
    if isinstance(estimate, TotalEstimate | RolledEstimate | JointTotal):
        estimate = replace(estimate, signed=True)
    margins = estimate.margins(alpha)
    return margins["low"].astype(np.float64), margins["high"].astype(np.float64)


def _least_denominator(estimate: AnyEstimate, alpha: float) -> Floats:
    """The count or the total that it divides by, at the low end of its noise."""
    match estimate:
        case MeanEstimate(draw=draw, count=noisy) | RatioEstimate(draw=draw, bottom=noisy):
            radius = tails.radius_per_norm(draw, len(noisy.weights), alpha)
            least = noisy.values - radius * float(np.linalg.norm(noisy.weights))
        case JointMean():
            least = estimate.counts - estimate.radius(np.sqrt(estimate.covariances[2]), alpha)
        case _:
            assert isinstance(estimate, JointQuotient)
            least = _ends(estimate.bottom, alpha)[0]
    return np.maximum(least, 0)


def _squares(total: Floats, most: float, alpha: float) -> Floats:
    """A bound on the variance of a total to which each person adds from 0 to `most`."""
    return most * _raised(np.maximum(total, 0), normal_radius(alpha) * math.sqrt(most))


def _raised(seen: Floats, doubt: Floats | float) -> Floats:
    """The largest x with x ≤ seen + doubt·√x, as in Wilson's interval."""
    return np.asarray((doubt / 2 + np.sqrt(doubt**2 / 4 + seen)) ** 2)
