"""Linear functions of released statistics, and how far their noise strays.

A form keeps the function that takes a statistic's cells to its own rows, and not the matrix of
it, so that nothing large is built unless an interval is asked for.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.exact import Floats
from reticent.core.meter import Family
from reticent.postprocess import tails
from reticent.postprocess.answers import Answer, AnyEstimate
from reticent.postprocess.estimates import MeanEstimate, Stacked, TotalEstimate
from reticent.postprocess.joint.estimates import REUSED, Cell, JointMean, JointTotal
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
    def parts(self) -> list["Source"]:
        return [Source(self.answer, each) for each in getattr(self.estimate, "parts", ())]

    @cached_property
    def centres(self) -> Floats:
        """Before any floor or rounding."""
        match self.estimate:
            case TotalEstimate(total=total):
                return total.values
            case JointTotal(centres=centres) | RolledEstimate(centres=centres):
                return centres
            case Stacked():
                return self.estimate.joined([each.centres for each in self.parts])
        return self.estimate.values().astype(np.float64)

    @cached_property
    def cells(self) -> list[Cell | None] | None:
        """Where it is part of a workload, whose covariances are known."""
        estimate, count = self.estimate, len(self.centres)
        if not isinstance(estimate, JointTotal | JointMean) or count > _MOST_JOINT_CELLS:
            return None
        return [found and found[1] for found in map(estimate.linear, range(count))]

    @cached_property
    def blocks(self) -> Rows:
        """Cells with different numbers have no noise in common."""
        if not isinstance(self.estimate, Stacked):
            return np.arange(len(self.centres))
        sizes = [len(each.centres) for each in self.parts]
        if any(isinstance(each, JointTotal | JointMean) for each in self.estimate.parts):
            return np.repeat(np.arange(len(sizes)), sizes)[self.estimate.order]
        return np.arange(sum(sizes))

    @cached_property
    def step(self) -> float:
        """Noise comes in whole steps. Half of one covers its tail as if it did not."""
        if isinstance(self.estimate, TotalEstimate):
            return float(np.abs(self.estimate.total.weights).max(initial=0)) / 2
        return max((each.step for each in self.parts), default=0)

    def radii(self, alpha: float, is_part: bool = False) -> tuple[Floats, Floats]:
        """Each cell's, as a part that is unbiased and known to no other block, and any other."""
        estimate, none = self.estimate, np.zeros_like(self.centres)
        if isinstance(estimate, Stacked):
            found = [each.radii(alpha, is_part=True) for each in self.parts]
            return estimate.joined([x for x, _ in found]), estimate.joined([x for _, x in found])
        if isinstance(estimate, TotalEstimate):
            deviation = estimate.draw.deviation * np.linalg.norm(estimate.total.weights)
            return none + deviation * tails.radius_per_deviation(estimate.draw.family, alpha), none
        if isinstance(estimate, JointTotal):
            reach = estimate.radius(estimate.deviations, alpha)
            is_clear = np.full(len(reach), is_part)
        else:
            ends = estimate.margins(alpha)
            reach = np.fmax(self.centres - ends["low"], ends["high"] - self.centres)
            is_clear = np.zeros(len(reach), np.bool_)
            if isinstance(estimate, MeanEstimate) or (is_part and isinstance(estimate, JointMean)):
                is_clear = (ends["low"] > estimate.low) & (ends["high"] < estimate.high)
        if not is_part and self.cells is not None:
            return none, np.where([cell is None for cell in self.cells], reach, 0)
        return np.where(is_clear, reach, 0), np.where(is_clear, 0, reach)

    @cached_property
    def _beside(self) -> list[Floats]:
        """The centres of every statistic of its answer."""
        return [Source(self.answer, each).centres for each in self.answer.estimates.values()]

    def _may_share_answer(self, other: "Source") -> bool:
        """Equal parts of a query may each be handed a copy of one stored answer."""
        if self.answer is other.answer:
            return True
        ours, theirs = self._beside, other._beside
        return len(ours) == len(theirs) and all(
            np.array_equal(x, y, equal_nan=True) for x, y in zip(ours, theirs, strict=True)
        )

    def may_share_noise(self, other: "Source") -> bool:
        """An answer does not say which statistics shared a mechanism, but it can rule that out."""
        a, b = self.estimate, other.estimate
        if not self._may_share_answer(other):
            # Two answers may rest on the same stored measurements, or be tables of one workload.
            draws = [x.basis.draw for x in (a, b) if isinstance(x, JointTotal | JointMean)]
            is_reused = all(each.startswith(REUSED) for each in draws)
            return len(draws) == 2 and (is_reused or draws[0] == draws[1])
        if isinstance(a, MeanEstimate) and isinstance(b, MeanEstimate):
            return np.array_equal(a.count.values, b.count.values)
        if not (isinstance(a, TotalEstimate) and isinstance(b, TotalEstimate)):
            return True
        if len(a.total.weights) == 1 and np.array_equal(a.total.weights, b.total.weights):
            return np.array_equal(a.total.values, b.total.values)
        return a.draw == b.draw


_Map: TypeAlias = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class _Term:
    mix: _Map
    """From a row for each cell to a row for each of the form's."""
    reads: Rows | None
    """The one cell behind each row, if no row mixes several."""
    summed: "tuple[_Term, Spans, _Map] | None" = None
    """If each row is a multiple of one span's sum: what is summed, and the steps that follow."""

    def then(self, step: _Map, reads: Rows | None) -> "_Term":
        """The step takes each of its rows from one row, times a number."""
        summed = self.summed
        later = summed and (summed[0], summed[1], lambda sums: step(summed[2](sums)))
        return _Term(lambda cells: step(self.mix(cells)), reads, later)

    def sums(self, spans: Spans) -> "_Term":
        summed = None if self.reads is None else (self, spans, np.asarray)
        return _Term(lambda cells: spans.sums(self.mix(cells)), None, summed)

    def plus(self, other: "_Term") -> "_Term":
        ours, theirs = self.reads, other.reads
        is_same = ours is not None and theirs is not None and np.array_equal(ours, theirs)
        return _Term(lambda cells: self.mix(cells) + other.mix(cells), ours if is_same else None)

    def norms(self, rows: int, radii: Floats, blocks: Rows) -> tuple[Floats, Floats]:
        """Each row's sum of its cells' radii times their weights, and the L2 norm of those.

        The norm is the sum where cells of one block may meet.
        """
        count = len(radii)
        if not radii.any():
            return np.zeros(rows), np.zeros(rows)
        if self.reads is not None:
            weights = np.abs(self.mix(np.ones((count, 1)))[:, 0])
            own = np.where(weights == 0, 0, weights * taken(radii, self.reads))
            return own, own
        if self.summed is not None:
            inner, spans, later = self.summed
            own = inner.norms(len(spans.order), radii, blocks)[0]
            is_open = spans.sums(np.isinf(own)) > 0
            first, second = (spans.sums(np.where(np.isfinite(own), own, 0) ** p) for p in (1, 2))
            is_apart = _is_apart(np.append(blocks, -1)[inner.reads], spans)
            both = np.stack([first, np.where(is_apart, np.sqrt(second.clip(0)), first)], axis=1)
            first, second = np.abs(later(np.where(is_open[:, None], np.inf, both))).T
            return first, second
        if rows * count > _MOST_WEIGHTS:
            return np.full(rows, np.nan), np.full(rows, np.nan)
        first, second = np.zeros((2, rows))
        width = max(_BLOCK // max(rows, count, 1), 1)
        for start in range(0, count, width):
            block = radii[start : start + width]
            weights = self.mix(np.eye(count, len(block), -start))
            sizes = np.where(weights == 0, 0, np.abs(weights) * block)
            first, second = first + sizes.sum(axis=1), second + np.sum(sizes**2, axis=1)
        return first, np.sqrt(second) if len(np.unique(blocks)) == count else first


def _is_apart(blocks: Rows, spans: Spans) -> NDArray[np.bool_]:
    """Whether a span has no block twice: each place's last earlier twin is before its start."""
    ordered = blocks[spans.order]
    places = np.argsort(ordered, kind="stable")
    twins = np.full(len(ordered) + 1, -1)
    is_twin = (ordered[places[1:]] == ordered[places[:-1]]) & (ordered[places[1:]] >= 0)
    twins[places[1:][is_twin] + 1] = places[:-1][is_twin]
    return np.maximum.accumulate(twins)[spans.stop] < spans.start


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
        terms = {source: term.sums(spans) for source, term in kept.terms.items()}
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
        term, rows = self.terms[source], len(self.centres)
        independent, other = source.radii(alpha)
        total, norm = term.norms(rows, independent, source.blocks)
        # This is the largest of the radii that a row adds up, where those are alike.
        usual = np.divide(norm**2, total, out=np.zeros(rows), where=(total > 0) & (total < np.inf))
        step = (
            min(source.step / independent.min(), 1) if independent.all() and independent.size else 0
        )
        return norm + usual * step, term.norms(rows, other, source.blocks)[0]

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
