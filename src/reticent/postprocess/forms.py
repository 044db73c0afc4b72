"""Linear functions of released statistics, and how far their noise strays.

A form keeps the function that takes a statistic's cells to its own rows, and not the matrix of
it, so that nothing large is built unless an interval is asked for.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.meter import Family
from reticent.postprocess import tails
from reticent.postprocess.answers import Answer, AnyEstimate
from reticent.postprocess.estimates import MeanEstimate, TotalEstimate
from reticent.postprocess.joint.estimates import Cell, JointMean, JointTotal
from reticent.postprocess.rollups import RolledEstimate

Rows: TypeAlias = NDArray[np.int64]
"""Positions of rows, where -1 stands for none."""

_BLOCK = 4_000_000
_MOST_WEIGHTS = 400_000_000
_MOST_JOINT_CELLS = 2_000


@dataclass(frozen=True, eq=False)
class Spans:
    """For each row of a result, the rows `order[start:stop]` that it is computed from."""

    order: Rows
    start: Rows
    stop: Rows

    def sums(self, values: Floats) -> Floats:
        running = np.cumsum(
            np.concatenate([np.zeros((1, *values.shape[1:])), values[self.order]]), 0
        )
        found: Floats = running[self.stop] - running[self.start]
        return found


def taken(values: Floats, rows: Rows) -> Floats:
    found: Floats = np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])[rows]
    return found


@dataclass(frozen=True, eq=False)
class Source:
    """The cells of one released statistic."""

    answer: Answer
    estimate: AnyEstimate

    @cached_property
    def centres(self) -> Floats:
        """Before any floor or rounding."""
        match self.estimate:
            case TotalEstimate(total=total):
                return total.values
            case JointTotal(centres=centres) | RolledEstimate(centres=centres):
                return centres
        return self.estimate.values().astype(np.float64)

    @cached_property
    def cells(self) -> list[Cell | None] | None:
        """Where it is part of a workload, whose covariances are known."""
        estimate, count = self.estimate, len(self.centres)
        if not isinstance(estimate, JointTotal | JointMean) or count > _MOST_JOINT_CELLS:
            return None
        return [found and found[1] for found in map(estimate.linear, range(count))]

    def radii(self, alpha: float) -> tuple[Floats, Floats]:
        """Each cell's, as a part that is independent and unbiased, and a part that may not be."""
        estimate, none = self.estimate, np.zeros_like(self.centres)
        if isinstance(estimate, TotalEstimate):
            deviation = estimate.draw.deviation * np.linalg.norm(estimate.total.weights)
            return none + deviation * tails.radius_per_deviation(estimate.draw.family, alpha), none
        if isinstance(estimate, JointTotal):
            reach = estimate.radius(estimate.deviations, alpha)
        else:
            ends = estimate.margins(alpha)
            reach = np.fmax(self.centres - ends["low"], ends["high"] - self.centres)
        if self.cells is not None:
            return none, np.where([cell is None for cell in self.cells], reach, 0)
        if not isinstance(estimate, MeanEstimate):
            return none, reach
        is_clear = (ends["low"] > estimate.low) & (ends["high"] < estimate.high)
        return np.where(is_clear, reach, 0), np.where(is_clear, 0, reach)

    def may_share_noise(self, other: "Source") -> bool:
        """An answer does not say which statistics shared a mechanism, but it can rule that out."""
        a, b = self.estimate, other.estimate
        if self.answer is not other.answer:
            return False
        if isinstance(a, MeanEstimate) and isinstance(b, MeanEstimate):
            return np.array_equal(a.count.values, b.count.values)
        if not (isinstance(a, TotalEstimate) and isinstance(b, TotalEstimate)):
            return True
        if len(a.total.weights) == 1 and np.array_equal(a.total.weights, b.total.weights):
            return np.array_equal(a.total.values, b.total.values)
        return a.draw == b.draw


@dataclass(frozen=True, eq=False)
class _Term:
    mix: Callable[[Floats], Floats]
    """From a row for each cell to a row for each of the form's."""
    reads: Rows | None
    """The one cell behind each row, if no row mixes several."""

    def then(self, step: Callable[[Floats], Floats], reads: Rows | None) -> "_Term":
        return _Term(lambda cells: step(self.mix(cells)), reads)

    def plus(self, other: "_Term") -> "_Term":
        ours, theirs = self.reads, other.reads
        is_same = ours is not None and theirs is not None and np.array_equal(ours, theirs)
        return _Term(lambda cells: self.mix(cells) + other.mix(cells), ours if is_same else None)

    def weights(self, rows: int, scales: Floats) -> Iterator[Floats]:
        """Each cell's weight in each row, times its scale, in blocks of cells."""
        count = len(scales)
        if self.reads is not None:
            yield self.mix(np.ones((count, 1))) * taken(scales, self.reads)[:, None]
        elif rows * count > _MOST_WEIGHTS:
            yield np.full((rows, 1), np.nan)
        else:
            width = max(_BLOCK // max(rows, count, 1), 1)
            for first in range(0, count, width):
                block = scales[first : first + width]
                found = self.mix(np.eye(count, len(block), -first))
                yield np.where(found == 0, 0, found * block)


@dataclass(frozen=True, eq=False)
class Form:
    """A missing row has a centre of NaN. Floating-point warnings are for its user to silence."""

    centres: Floats
    terms: Mapping[Source, _Term]

    @staticmethod
    def of(source: Source) -> "Form":
        return Form(source.centres, {source: _Term(np.asarray, np.arange(len(source.centres)))})

    def __add__(self, other: "Form") -> "Form":
        terms = dict(self.terms)
        for source, term in other.terms.items():
            terms[source] = terms[source].plus(term) if source in terms else term
        return Form(self.centres + other.centres, terms)

    def __mul__(self, factors: Floats) -> "Form":
        terms = {s: t.then(lambda x: x * factors[:, None], t.reads) for s, t in self.terms.items()}
        return Form(self.centres * factors, terms)

    def where(self, kept: NDArray[np.bool_]) -> "Form":
        """It is exactly 0 in the other rows."""
        terms = {
            source: term.then(lambda x: np.where(kept[:, None], x, 0), term.reads)
            for source, term in self.terms.items()
        }
        return Form(np.where(kept, self.centres, 0), terms)

    def take(self, rows: Rows) -> "Form":
        terms = {
            source: term.then(
                lambda x: taken(x, rows),
                None if term.reads is None else np.append(term.reads, -1)[rows],
            )
            for source, term in self.terms.items()
        }
        return Form(taken(self.centres, rows), terms)

    def sums(self, spans: Spans) -> "Form":
        """Missing rows are skipped."""
        kept = self.where(np.isfinite(self.centres))
        terms = {source: term.then(spans.sums, None) for source, term in kept.terms.items()}
        return Form(spans.sums(kept.centres), terms)

    def radius(self, alpha: float) -> Floats:
        """Independent parts combine like the sides of a right angle, and any others add up.

        It is NaN where there are too many weights to go through.
        """
        groups: list[list[Source]] = []
        for source in self.terms:
            near = [each for each in groups if any(map(source.may_share_noise, each))]
            groups = [x for x in groups if x not in near] + [
                [source, *(s for x in near for s in x)]
            ]
        squares, loose = np.zeros((2, len(self.centres)))
        for group in groups:
            own = self._joint_radius(tuple(each for each in group if each.cells), alpha)
            for source in group:
                independent, other = self._radii(source, alpha)
                own, loose = own + independent, loose + other
            squares = squares + own**2
        found: Floats = np.sqrt(squares) + loose
        return found

    def _radii(self, source: Source, alpha: float) -> tuple[Floats, Floats]:
        term, rows, estimate = self.terms[source], len(self.centres), source.estimate
        independent, other = source.radii(alpha)
        squares, loose, largest = np.zeros((3, rows))
        for block in term.weights(rows, independent) if independent.any() else ():
            squares += np.sum(block**2, axis=1)
            largest = np.maximum(largest, np.abs(block).max(axis=1))
        for block in term.weights(rows, other) if other.any() else ():
            loose += np.abs(block).sum(axis=1)
        if isinstance(estimate, TotalEstimate) and independent.any():
            # Noise comes in whole steps. Half of one covers its tail as if it did not.
            step = np.abs(estimate.total.weights).max() / 2 / independent[0]
            return np.sqrt(squares) + largest * min(step, 1), loose
        return np.sqrt(squares), loose

    def _joint_radius(self, sources: tuple[Source, ...], alpha: float) -> Floats:
        """Different draws may have noise in common, if they rest on stored measurements."""
        total = np.zeros(len(self.centres))
        if not sources:
            return total
        mixed = np.hstack([self.terms[each].mix(np.eye(len(each.centres))) for each in sources])
        for family, places, covariances in _draws_of(sources):
            weights = mixed[:, places]
            deviation = np.sqrt(np.maximum(np.sum(weights @ covariances * weights, axis=1), 0))
            step = np.minimum(deviation, np.abs(weights).max(axis=1) / 2)
            total += deviation * tails.radius_per_deviation(family, alpha)
            total += step * (family is Family.LAPLACE)
        return total


@lru_cache(maxsize=2)
def _draws_of(sources: tuple[Source, ...]) -> list[tuple[Family, list[int], Floats]]:
    """For each, the places of its cells among those of all the sources, and their covariances."""
    cells = [
        (x, getattr(each.estimate, "family", "")) for each in sources for x in each.cells or ()
    ]
    draws: dict[tuple[str, str], dict[int, Cell]] = {}
    for place, (cell, family) in enumerate(cells):
        if cell is not None:
            draws.setdefault((cell.draw, family), {})[place] = cell
    return [(Family(key[1]), list(x), _covariances([*x.values()])) for key, x in draws.items()]


def _covariances(cells: Sequence[Cell]) -> Floats:
    """`Cell.covariance` of every pair, a row at a time. They are of one draw."""
    sizes = {axis: len(weights) for cell in cells for axis, weights in cell.weights.items()}
    theirs = {
        axis: np.array([cell.weights.get(axis, np.ones(size)) for cell in cells])
        for axis, size in sizes.items()
    }
    means, rows = {axis: each.mean(axis=1) for axis, each in theirs.items()}, []
    for cell in cells:
        outside = [means[axis] for axis in sizes if axis not in cell.weights]
        found = np.outer(cell.variances, np.prod([np.ones(len(cells)), *outside], axis=0))
        for axis, ours in cell.weights.items():
            spread, halves = ours.mean() * means[axis], found.reshape(2, -1, len(cells))
            found = spread * halves[0] + (theirs[axis] @ ours - spread * len(ours)) * halves[1]
        rows.append(found[0])
    return np.array(rows)
