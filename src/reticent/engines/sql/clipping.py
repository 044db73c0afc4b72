"""Scaling each person's totals to a norm, in integers, for all of a query's vectors at once.

A person's norm comes from the very cells that it scales: by a window over them, or by a join
where they are computed only once. So the bound holds whatever a second reading would have given.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from reticent.core.plan.types import DataType
from reticent.core.totals import CELL_BITS, ROUND_UP, BinCounts, Clipped, Norms, PersonVector
from reticent.engines.sql.dialects import Dialect
from reticent.engines.sql.frames import Frame, edges_below
from reticent.engines.sql.relations import Relation, fresh, kept
from reticent.engines.sql.totals import FloatSum, coordinate, limbs, reduced, sum_of_floats
from reticent.engines.sql.trees import (
    Sql,
    add,
    any_of,
    bit_and,
    case,
    cast,
    column,
    fn,
    ge,
    gt,
    lt,
    multiply,
    same,
    subtract,
    window,
)

FEW_CELLS = 2**12
"""Up to this many in one person's vector, its norm needs no sum of more than 64 bits."""

_MOST_SENT = 2_000_000
"""The most people whose norms are sent to every machine, so that no cell need move."""

_HALF = 24
"""To be squared, a cell is split into two limbs of this many bits."""

_Norm: TypeAlias = tuple[Sequence[Sql], Callable[[Sequence[Sql]], Sql]]
"""Terms to add up over a person's cells, and the norm that their sums stand for."""


@dataclass(frozen=True)
class PersonCells:
    """One row for each person and group, with a column for each coordinate of each vector."""

    rows: Relation
    person: str
    by: Sequence[str]
    places: Mapping[PersonVector, Sequence[str]]
    dialect: Dialect
    person_type: DataType
    is_held: bool = False
    """Whether the engine holds the rows, and fails rather than compute them again."""
    seen: Mapping[Norms, BinCounts] = field(default_factory=dict)
    """The norms of an earlier reading. They choose between plans that give the same totals."""

    def norm_bins(self, needs: Sequence[Norms]) -> tuple[Relation, list[Sql]]:
        """One row for each person, and their bin for each need."""
        sizes, lengths = {}, {}
        for need in needs:
            cells = map(column, self.places[need.vector])
            sums = [sum_of_floats(_size(x, need.vector), self.dialect) for x in cells]
            terms = [reduce(add, parts) for parts in zip(*(s.terms for s in sums), strict=True)]
            sizes[name := fresh()] = FloatSum(terms, sums[0].result).reduction(self.dialect)
            lengths[name] = fn("SQRT", column(name)) if need.vector.euclidean else column(name)
        people = reduced(self.rows, [self.person], sizes).select(lengths)
        return people, [self._bin(n, x.edges) for n, x in zip(lengths, needs, strict=True)]

    def clipped(
        self, clips: Sequence[Clipped], groups: int | None
    ) -> tuple[Relation, dict[Clipped, Sql]]:
        """The cells, and their integer coordinates, each person's of norm at most the limit.

        `groups` is the most that one person can be in, if that is known.
        """
        rows, vectors = self._rounded(clips)
        dialect, limits = self.dialect, {fresh(): self.dialect.integer(x.limit) for x in clips}
        sums: dict[str, Sql] = {}
        norms: dict[str, Sql] = {}
        cuts: dict[str, Sql] = {}
        found = {}
        for clip, cells, (norm, limit) in zip(clips, vectors, limits.items(), strict=True):
            few = groups is not None and groups * len(cells) <= FEW_CELLS
            terms, length = (self._short_norm if few else self._long_norm)(cells, clip.vector)
            sums |= (own := {fresh(): fn("SUM", term) for term in terms})
            norms[norm] = fn("GREATEST", length([*map(column, own)]), limit)
            for i, x in enumerate(cells):
                product = multiply(self._wide(x), self._wide(limit))
                scaled = dialect.quotient(product, self._wide(column(norm)))
                cuts[name := fresh()] = case((gt(column(norm), limit), scaled), otherwise=x)
                found[replace(clip, coordinate=i)] = column(name)
        if not (dialect.materializes or self._few_are_cut(clips)):
            windows = {name: self._over_person(x) for name, x in sums.items()}
            return rows.extend(windows).extend(norms).extend(cuts), found
        rows, other = self._once(rows), fresh()
        people = rows.group([self.person], sums).select({other: column(self.person), **norms})
        people = people.filter(any_of(*(gt(column(norm), x) for norm, x in limits.items())))
        ends = (dialect.comparable(column(x), self.person_type) for x in (self.person, other))
        return rows.join(people, [same(*ends)], "left", dialect.sending(people.name)).extend(
            cuts
        ), found

    def _few_are_cut(self, clips: Sequence[Clipped]) -> bool:
        """Whether held cells can stay where they are, with no window and a small join."""
        if not (self.is_held and all(map(self._fits, clips))):
            return False
        bins = ((clip.limit, *self._ceilings(clip)) for clip in clips)
        return bool(sum(count[top > limit].sum() for limit, top, count in bins) <= _MOST_SENT)

    def _fits(self, clip: Clipped) -> bool:
        """Whether nobody was seen who would need halving."""
        return bool((self._ceilings(clip)[0] < 2.0 ** (CELL_BITS - 1)).all())

    def _ceilings(self, clip: Clipped) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """For each bin of people: about their greatest norm once scaled, and their number.

        A counted norm cuts off what is below 2^-31 of a cell, and may saturate above 2^46.
        """
        for need, found in self.seen.items():
            if need.vector == clip.vector:
                edges = np.array([*need.edges, math.inf])[found.bin]
                tops = np.where(edges < 2.0**45, np.maximum(edges, 2.0**-30), math.inf)
                return tops * clip.scale, found.count
        return np.array([math.inf]), np.array([_MOST_SENT + 1])

    def _rounded(self, clips: Sequence[Clipped]) -> tuple[Relation, list[list[Sql]]]:
        """Each clip's cells, scaled, halved until a person's largest fits, and rounded."""
        dialect, real, room = self.dialect, self.dialect.real, 2.0**CELL_BITS
        largest: dict[str, Sql] = {}
        factors: dict[str, Sql] = {}
        rounded: list[dict[str, Sql]] = []
        for clip in clips:
            cells = [multiply(column(x), real(clip.scale)) for x in self.places[clip.vector]]
            if self._fits(clip):
                # This changes nothing, unless the table has changed since it was last read.
                cells = [fn("LEAST", fn("GREATEST", x, real(-room)), real(room)) for x in cells]
            else:
                most, factor, sizes = fresh(), fresh(), [fn("ABS", x) for x in cells]
                largest[most] = self._over_person(fn("MAX", fn("GREATEST", real(1), *sizes)))
                factors[factor] = self._halving(column(most))
                cells = [multiply(x, column(factor)) for x in cells]
            rounded.append({fresh(): dialect.nearest(x) for x in cells})
        rows = self._once(self.rows).extend(largest).extend(factors) if largest else self.rows
        integers = {name: x for cells in rounded for name, x in cells.items()}
        rows = rows.select({**kept([self.person, *self.by]), **integers})
        return rows, [[*map(column, cells)] for cells in rounded]

    def _halving(self, largest: Sql) -> Sql:
        """The power of two that makes a person's largest cell fit. They stay above the limit."""
        real = self.dialect.real
        halved = fn("POW", real(2), subtract(real(CELL_BITS), self._exponent(largest, ge)))
        return case((lt(largest, real(2.0**CELL_BITS)), real(1)), otherwise=halved)

    def _exponent(self, x: Sql, passes: Callable[[Sql, Sql], Sql]) -> Sql:
        """Of the first power of two that a positive float does not pass, as a float.

        A rounded logarithm is within about a half of the truth, so one comparison settles it.
        """
        real = self.dialect.real
        guess = cast(fn("FLOOR", add(fn("LOG2", x), real(0.5))), "DOUBLE")
        return add(guess, case((passes(x, fn("POW", real(2), guess)), real(1)), otherwise=real(0)))

    def _bin(self, norm: str, edges: tuple[float, ...]) -> Sql:
        """Successive powers of two need no search, whose SQL is long and slow to compile."""
        first = math.frexp(edges[0])[1] - 1 if edges else 0
        if not edges or any(math.frexp(x) != (0.5, first + 1 + i) for i, x in enumerate(edges)):
            return edges_below(norm, edges, self.dialect, or_equal=False)
        real = self.dialect.real
        within = fn("LEAST", fn("GREATEST", column(norm), real(edges[0])), real(2 * edges[-1]))
        return self.dialect.whole(subtract(self._exponent(within, gt), real(first)))

    def _long_norm(self, cells: Sequence[Sql], vector: PersonVector) -> _Norm:
        def length(sums: Sequence[Sql]) -> Sql:
            return self._wide(self._root(cast(sums[0], "DOUBLE"))) if vector.euclidean else sums[0]

        return [reduce(add, (_size(self._wide(x), vector) for x in cells))], length

    def _short_norm(self, cells: Sequence[Sql], vector: PersonVector) -> _Norm:
        """The same norm from 64-bit sums, which are several times faster than Spark's decimals.

        With at most 2^12 cells of at most 2^47, each sum is below 2^61, and the squares add up
        to at most 2^106. That is two floats of 53 bits, whose sum is rounded once.
        """
        dialect, sizes = self.dialect, [fn("ABS", x) for x in cells]
        if not vector.euclidean:
            return [reduce(add, sizes)], lambda sums: cast(sums[0], "BIGINT")
        halves = [limbs(x, 2 * _HALF, _HALF, dialect) for x in sizes]
        terms = [
            reduce(add, (multiply(x[i], x[j]) for x in halves)) for i, j in ((0, 0), (0, 1), (1, 1))
        ]

        def part(x: Sql, bits: int, place: int) -> Sql:
            return multiply(bit_and(x, dialect.integer(2**bits - 1)), dialect.integer(2**place))

        def length(sums: Sequence[Sql]) -> Sql:
            low, mixed, high = (cast(x, "BIGINT") for x in sums)
            middle = add(add(mixed, mixed), dialect.shifted(low, _HALF))
            top, spare = add(high, dialect.shifted(middle, _HALF)), 53 - 2 * _HALF
            parts = part(low, _HALF, 0), part(middle, _HALF, _HALF), part(top, spare, 2 * _HALF)
            upper = multiply(cast(dialect.shifted(top, spare), "DOUBLE"), dialect.real(2.0**53))
            return cast(self._root(add(upper, cast(reduce(add, parts), "DOUBLE"))), "BIGINT")

        return terms, length

    def _root(self, squares: Sql) -> Sql:
        return fn("CEIL", multiply(fn("SQRT", squares), self.dialect.real(ROUND_UP)))

    def _once(self, rows: Relation) -> Relation:
        """Even for a window, which DuckDB may compute by reading its rows a second time."""
        return rows.once() if self.dialect.materializes else rows

    def _over_person(self, aggregate: Sql) -> Sql:
        return window(aggregate, [column(self.person)])

    def _wide(self, x: Sql) -> Sql:
        return cast(x, self.dialect.wide_type)


def _size(x: Sql, vector: PersonVector) -> Sql:
    return multiply(x, x) if vector.euclidean else fn("ABS", x)


def person_cells(
    frame: Frame, name: str, by: Sequence[str], vectors: Iterable[PersonVector]
) -> PersonCells:
    """The identifier is the frame's column `name`, and its inputs are v0, v1, ..."""
    person, dialect = frame.names[name], frame.dialect
    places = {vector: [fresh() for _ in vector.coordinates] for vector in vectors}
    results, in_units = {}, {}
    for vector, names in places.items():
        for x, parts in zip(names, vector.coordinates, strict=True):
            results[x] = coordinate(parts, frame)
            in_units[x] = multiply(column(x), dialect.real(vector.unit))
    cells = reduced(frame.rows, [person, *by], results).extend(in_units)
    return PersonCells(cells, person, by, places, dialect, frame.types[name])
