"""Aggregates on Polars' streaming engine."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from reticent.core.engine import Cells, Draw, Read
from reticent.core.exact import Ints
from reticent.core.plan.tables import Aggregate, Field, Public
from reticent.core.plan.types import Schema
from reticent.core.totals import (
    BinCounts,
    Clipped,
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
from reticent.engines.lowering import IsSeeded, Pins
from reticent.engines.polars import totals
from reticent.engines.polars.running import Passes, flags, join, run, run_together
from reticent.engines.polars.tables import Lowering, Tables
from reticent.engines.polars.truncation import encode, keep_rows
from reticent.engines.trials import TriedEngine
from reticent.io.source import Source


class PolarsEngine(TriedEngine):
    name = "Polars"
    lowering = Lowering

    def __init__(
        self, sources: Mapping[str, Source], draw: Draw, is_seeded: IsSeeded | None = None
    ) -> None:
        self.sources = sources
        self._tables = Tables(sources, draw, Pins(is_seeded))

    def failure_of(self, rows: Public, fields: Sequence[Field]) -> str | None:
        """Polars takes other paths through its code for one row, and for none."""
        try:
            for part in (rows.rows, rows.rows.head(1), rows.rows.clear()):
                frame = Lowering(self._tables).compute(replace(rows, rows=part), fields)
                frame.lazy.collect(engine="streaming", optimizations=flags())
        except (Exception, pl.exceptions.PanicException) as error:
            return str(error) or type(error).__name__
        return None

    def cells(self, batch: Sequence[Read]) -> list[Cells]:
        """Sharing a scan has a cost, which is repaid once the average column is read twice."""
        ours = [(each, needs) for each, needs in batch if isinstance(each, PolarsReading)]
        scanned = [column for each, _ in ours for column in each.scanned]
        if len(ours) < len(batch) or len(scanned) < 2 * len(set(scanned)):
            return [reading.cells(needs) for reading, needs in batch]
        return run_together([each.passes(needs) for each, needs in ours])

    def check(self, query: Aggregate, key_types: Schema, person: int | None) -> None:
        """Every plan runs here."""

    def export(self, result: pl.DataFrame) -> pl.DataFrame:
        return result

    def read(self, query: Aggregate, key_types: Schema, person: int | None) -> "PolarsReading":
        lowering = self.lowering(self._tables)
        by = [replace(each, name=f"k{i}") for i, each in enumerate(query.by)]
        inputs = [replace(each, name=f"v{i}") for i, each in enumerate(query.inputs)]
        frame = lowering.compute(query.table, [*by, *inputs])
        rows = frame.lazy.with_columns(
            *totals.as_keys([frame.column(each.name) for each in by], key_types),
            *(
                totals.as_value(frame.column(each.name), each.dtype).alias(each.name)
                for each in inputs
            ),
        )
        keys = None if query.keys is None else lowering.keys(query.keys, key_types)
        names = [each.name for each in by]
        return PolarsReading(rows, names, keys, f"v{person}", self._tables.draw, lowering.scanned)


@dataclass(frozen=True, repr=False)
class PolarsReading:
    rows: pl.LazyFrame
    """With keys in k0, k1, ... and inputs in v0, v1, ..."""
    by: list[str]
    keys: pl.DataFrame | None
    person: str
    draw: Draw
    scanned: Collection[tuple[str, str]] = ()
    _people: dict[PersonVector, pl.DataFrame] = field(default_factory=dict, init=False)

    def within(self, keys: pl.DataFrame) -> "PolarsReading":
        return replace(self, keys=keys)

    def one_row_each(self) -> "PolarsReading":
        rows = run(self.listed_rows.select(pl.col("^[kv][0-9]+$")))
        kept = keep_rows([encode(rows[self.person])], [], 1, "sample", self.draw)
        return replace(self, rows=rows.filter(pl.Series(kept)).lazy())

    def cells(self, needs: Sequence[Need]) -> Cells:
        return run_together([self.passes(needs)])[0]

    def passes(self, needs: Sequence[Need]) -> Passes[Cells]:
        needs = list(dict.fromkeys(needs))
        plain = [need for need in needs if isinstance(need, RowTotal)]
        marginals = [need for need in needs if isinstance(need, Marginal)]
        terms, sums = totals.sum_up_terms(plain or [Rows()])
        keys = self.keys if self.by else pl.DataFrame()
        integers: dict[Total, Ints] = {}
        if plain == [Rows()] and keys is not None and totals.consecutive(keys):
            integers[Rows()] = yield from totals.tally(self.rows, keys, pl.lit(0), 1)
        elif plain or keys is None:
            found = yield self._by_key(self.rows.with_columns(terms), sums, keys)
            keys = found.select(self.by)
            integers |= {total: totals.to_ints(found[f"t{i}"]) for i, total in enumerate(plain)}
        for first in (need for need in needs if isinstance(need, Clipped) and not need.coordinate):
            places = range(len(first.vector.coordinates))
            scaled = totals.clipped_cells(self._cells_of_people(first.vector), first)
            found = yield self._by_key(scaled, [pl.col(f"x{i}").sum() for i in places], keys)
            integers |= {
                replace(first, coordinate=i): totals.to_ints(found[f"x{i}"]) for i in places
            }
        histograms = {}
        for need in (need for need in needs if isinstance(need, Histogram | Norms)):
            histograms[need] = yield from self._count_bins(need, keys)
        tables = yield from totals.count_marginals(self.rows, marginals)
        return Cells(keys, Exact(keys.height if self.by else 1, integers, histograms, tables))

    def _by_key(
        self, rows: pl.LazyFrame, sums: Sequence[pl.Expr], keys: pl.DataFrame | None
    ) -> pl.LazyFrame:
        if not self.by:
            return rows.select(sums)
        groups = rows.group_by(self.by).agg(sums)
        if keys is None:
            return groups.sort(self.by, nulls_last=True)
        return join(keys.lazy(), groups, self.by, "left", in_order=True)

    @cached_property
    def listed_rows(self) -> pl.LazyFrame:
        if self.keys is None:
            return self.rows
        return join(self.rows, self.keys.lazy(), self.by, "semi")

    def _cells_of_people(self, vector: PersonVector) -> pl.DataFrame:
        if vector not in self._people:
            self._people[vector] = totals.person_cells(
                self.listed_rows, self.person, self.by, vector
            )
        return self._people[vector]

    def _count_bins(self, need: Histogram | Norms, keys: pl.DataFrame) -> Passes[BinCounts]:
        count = pl.len()
        if isinstance(need, Norms):
            by, binned = (
                [],
                totals.norm_bins(self._cells_of_people(need.vector), need.vector, need.edges),
            )
        else:
            by, values = self.by, pl.col(f"v{need.input}")
            bins = 1 + (need.bins.steps if isinstance(need.bins, Grid) else len(need.bins))
            if need.weights:
                count = totals.weights_of(need.weights).sum()
            elif max(keys.height, 1) * bins <= totals.MOST_CELLS:
                table = yield from totals.tally(self.rows, keys, totals.bin_of(need, values), bins)
                filled = np.flatnonzero(table)
                return BinCounts(filled // bins, filled % bins, table[filled])
            binned = self.rows.filter(values.is_not_null()).with_columns(
                bin=totals.bin_of(need, values)
            )
        counts = binned.group_by(*by, "bin").agg(count=count).filter(pl.col("count") > 0)
        if by:
            numbered = keys.lazy().with_row_index("group")
            counts = join(counts, numbered, by, "inner").sort("group")
        found = yield counts if by else counts.with_columns(group=pl.lit(0))
        return BinCounts(*(totals.to_ints(found[name]) for name in ("group", "bin", "count")))
