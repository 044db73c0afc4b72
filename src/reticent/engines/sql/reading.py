"""The exact totals of one release's rows. Only totals by key leave the engine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np
import polars as pl

from reticent.core.engine import Cells
from reticent.core.exact import Ints, combine
from reticent.core.plan.types import Schema
from reticent.core.totals import (
    BinCounts,
    Clipped,
    Distinct,
    Exact,
    Grid,
    Histogram,
    Marginal,
    Need,
    Norms,
    PersonVector,
    Rows,
    RowTotal,
    Total,
)
from reticent.engines.polars.running import join, run
from reticent.engines.polars.totals import to_ints
from reticent.engines.sql.backend import Backend
from reticent.engines.sql.frames import Frame, edges_below
from reticent.engines.sql.keys import Listed, as_keys, sent
from reticent.engines.sql.people import PersonCells, person_cells
from reticent.engines.sql.relations import Relation, fresh
from reticent.engines.sql.tables import Lowering
from reticent.engines.sql.totals import LIMB_BITS, ROWS, limb_totals, snapped, summed
from reticent.engines.sql.trees import NULL, Sql, add, cast, column, is_null, multiply, negated


@dataclass(frozen=True, repr=False)
class SqlReading:
    lowering: Lowering
    frame: Frame
    """With keys in k0, k1, ... and inputs in v0, v1, ..."""
    by: Schema
    listed: Listed | None
    person: str

    def within(self, keys: pl.DataFrame) -> "SqlReading":
        return replace(self, listed=sent(keys, self.by, self.lowering.tables.backend))

    def one_row_each(self) -> "SqlReading":
        frame = self.frame
        values = [frame.key(name) for name in frame.names if name != self.person]
        rows = self.lowering.chooser(frame, [self.person], 1).spaced_rows(self.listed_rows, values)
        return replace(self, frame=replace(frame, rows=rows))

    def cells(self, needs: Sequence[Need]) -> Cells:
        needs, dialect = list(dict.fromkeys(needs)), self.frame.dialect
        plain = [need for need in needs if isinstance(need, RowTotal)]
        marginals = [need for need in needs if isinstance(need, Marginal)]
        keys = self.listed.keys if self.listed else None if self.by else pl.DataFrame()
        totals: dict[Total, Ints] = {}
        if plain or keys is None:
            sums: dict[Total, list[Sql]] = {
                need: limb_totals(need, self._input(need), dialect) for need in plain or [Rows()]
            }
            keys, totals = self._by_key(self.frame.rows, sums, keys)
        for first in (need for need in needs if isinstance(need, Clipped) and not need.coordinate):
            cells, bits = self._cells_of_people(first.vector), first.limit.bit_length()
            sums = {
                replace(first, coordinate=i): summed(column(place), bits, dialect)
                for i, place in enumerate(cells.places)
            }
            totals |= self._by_key(cells.clipped(first), sums, keys)[1]
        exact = Exact(
            keys.height if self.by else 1,
            totals,
            {n: self._count_bins(n, keys) for n in needs if isinstance(n, Histogram | Norms)},
            count_marginals(self.frame, marginals, self.lowering.tables.backend),
        )
        return Cells(keys, exact)

    @cached_property
    def listed_rows(self) -> Relation:
        return self.listed.admit(self.frame, self.frame.rows) if self.listed else self.frame.rows

    @property
    def _by(self) -> list[str]:
        return [self.frame.names[name] for name in self.by]

    def _input(self, need: RowTotal | Histogram) -> Sql:
        if isinstance(need, Rows):
            return NULL
        return (self.frame.key if isinstance(need, Distinct) else self.frame.column)(
            f"v{need.input}"
        )

    def _fetch(self, groups: Relation) -> pl.DataFrame:
        """Groups that will not be published are dropped in the engine, where that is known."""
        if self.listed:
            groups = self.listed.admit(self.frame, groups)
        expected = self.listed.keys.height if self.listed else 0
        return as_keys(self.lowering.tables.backend.fetch(groups, expected), self.frame)

    def _by_key(
        self, rows: Relation, sums: Mapping[Total, Sequence[Sql]], keys: pl.DataFrame | None
    ) -> tuple[pl.DataFrame, dict[Total, Ints]]:
        limbs = {need: {fresh(): part for part in parts} for need, parts in sums.items()}
        aggregates = {name: part for parts in limbs.values() for name, part in parts.items()}
        found, by = self._fetch(rows.group(self._by, aggregates)), list(self.by)
        if keys is None:
            found = found.sort(by, nulls_last=True)
        elif by:
            found = run(join(keys.lazy(), found.lazy(), by, "left", in_order=True))
        totals = {
            need: combine(
                [2 ** (LIMB_BITS * i) for i in range(len(parts))],
                [to_ints(found[name]) for name in parts],
            )
            for need, parts in limbs.items()
        }
        return found.select(by), totals

    def _cells_of_people(self, vector: PersonVector) -> PersonCells:
        frame = replace(self.frame, rows=self.listed_rows).keyed([self.person])
        frame = frame.clustered(self.person)
        inputs = {
            int(name[1:]): (held, frame.types[name])
            for name, held in frame.names.items()
            if name not in self.by
        }
        person = frame.names[self.person]
        return person_cells(frame.rows, person, self._by, inputs, vector, frame.dialect)

    def _count_bins(self, need: Histogram | Norms, keys: pl.DataFrame) -> BinCounts:
        count, backend = fresh(), self.lowering.tables.backend
        if isinstance(need, Norms):
            people = self._cells_of_people(need.vector).norm_bins(need.edges)
            place, found = (
                people.columns[0],
                backend.fetch(people.group(people.columns, {count: ROWS})),
            )
        else:
            place, rows = self._binned(need)
            found = self._fetch(rows.group([*self._by, place], {count: ROWS}))
        if isinstance(need, Norms) or not self.by:
            found = found.with_columns(group=pl.lit(0))
        else:
            numbered = keys.lazy().with_row_index("group")
            found = run(join(found.lazy(), numbered, list(self.by), "inner").sort("group"))
        return BinCounts(*(to_ints(found[name]) for name in ("group", place, count)))

    def _binned(self, need: Histogram) -> tuple[str, Relation]:
        value, place, dialect = fresh(), fresh(), self.frame.dialect
        rows = self.frame.rows.extend({value: cast(self._input(need), "DOUBLE")})
        if isinstance(need.bins, Grid):
            found = snapped(column(value), need.bins, dialect)
        else:
            found = edges_below(value, need.bins, dialect, or_equal=True)
        return place, rows.filter(negated(is_null(column(value)))).extend({place: found})


# Many marginals in one pass over the rows. Only their counts leave the engine.

_AT_ONCE = 500
"""The most marginals in one statement, which must stay small enough to compile."""


def count_marginals(
    frame: Frame, needs: Sequence[Marginal], backend: Backend
) -> dict[Marginal, Ints]:
    found: dict[Marginal, Ints] = {}
    for start in range(0, len(needs), _AT_ONCE):
        found |= _count(frame, needs[start : start + _AT_ONCE], backend)
    return found


def _count(frame: Frame, needs: Sequence[Marginal], backend: Backend) -> dict[Marginal, Ints]:
    """The cells of all the tables are numbered in a row. Each row becomes one number a table."""
    dialect, place, count = frame.dialect, fresh(), fresh()
    starts = list(accumulate((math.prod(need.shape) for need in needs), initial=0))

    def cell(need: Marginal, start: int) -> Sql:
        number, stride = dialect.integer(start), math.prod(need.shape)
        for i, size in zip(need.inputs, need.shape, strict=True):
            stride //= size
            number = add(number, multiply(frame.column(f"v{i}"), dialect.integer(stride)))
        return number

    cells = dialect.unnested(list(map(cell, needs, starts)))
    rows = frame.rows.select({place: cells}).filter(negated(is_null(column(place))))
    found = backend.fetch(rows.group([place], {count: ROWS}))
    counts = np.zeros(starts[-1], dtype=np.int64)
    counts[to_ints(found[place])] = to_ints(found[count])
    tables = np.split(counts, starts[1:-1])
    return {need: table.reshape(need.shape) for need, table in zip(needs, tables, strict=True)}
