"""Aggregates on Polars' streaming engine."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from reticent.core.engine import Cells, Draw, Read
from reticent.core.exact import Ints
from reticent.core.plan import tables as plan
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
    Rows,
    RowTotal,
    Total,
)
from reticent.engines.lowering import IsSeeded, Pins
from reticent.engines.polars import totals
from reticent.engines.polars.clipping import People
from reticent.engines.polars.running import Passes, flags, join, run, run_together
from reticent.engines.polars.tables import Lowering, Tables
from reticent.engines.polars.truncation import keep_rows, label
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
        may_be_long = not all(map(_adds_no_rows, plan.steps_of(query.table)))
        facts = f"v{person}", self._tables.draw, lowering.scanned, may_be_long
        return PolarsReading(rows, names, keys, *facts)


def _adds_no_rows(step: plan.Step) -> bool:
    if isinstance(step, plan.Join):
        return step.how in ("semi", "anti")
    return not isinstance(step, plan.Union | plan.Repeat | plan.Explode | plan.Apply)


@dataclass(frozen=True, repr=False)
class PolarsReading:
    rows: pl.LazyFrame
    """With keys in k0, k1, ... and inputs in v0, v1, ..."""
    by: list[str]
    keys: pl.DataFrame | None
    person: str
    draw: Draw
    scanned: Collection[tuple[str, str]] = ()
    may_be_long: bool = True
    """Whether a step may have made more rows than the table has."""
    people: list[People] = field(default_factory=list)
    """Once they have been sorted. Later readings within its keys have them too."""

    def within(self, keys: pl.DataFrame) -> "PolarsReading":
        return replace(self, keys=keys, people=[*self.people])

    def one_row_each(self) -> "PolarsReading":
        rows = run(self.listed_rows.select(pl.col("^[kv][0-9]+$")))
        kept = keep_rows([label(rows[self.person])], [], 1, "sample", self.draw)
        return replace(self, rows=rows.filter(pl.Series(kept)).lazy(), people=[])

    def cells(self, needs: Sequence[Need]) -> Cells:
        return run_together([self.passes(needs)])[0]

    def passes(self, needs: Sequence[Need]) -> Passes[Cells]:
        needs = list(dict.fromkeys(needs))
        plain = [need for need in needs if isinstance(need, RowTotal)]
        marginals = [need for need in needs if isinstance(need, Marginal)]
        terms, sums = totals.sum_up_terms(plain or [Rows()], self.may_be_long)
        keys = self.keys if self.by else pl.DataFrame()
        integers: dict[Total, Ints] = {}
        if keys is None and any(isinstance(need, Clipped | Norms) for need in needs):
            keys = self._people.keys
        if plain == [Rows()] and keys is not None and totals.consecutive(keys):
            integers[Rows()] = yield from totals.tally(
                *totals.numbered(self.rows, keys), keys.height
            )
        elif plain or keys is None:
            found = yield self._by_key(self.rows.with_columns(terms), sums, keys)
            keys = pl.DataFrame([found[name] for name in self.by])
            integers |= {total: totals.to_ints(found[f"t{i}"]) for i, total in enumerate(plain)}
        for first in (need for need in needs if isinstance(need, Clipped) and not need.coordinate):
            coordinates = enumerate(self._people.clipped(first, keys))
            integers |= {replace(first, coordinate=i): each for i, each in coordinates}
        histograms: dict[Histogram | Norms, BinCounts] = {}
        for need in needs:
            if isinstance(need, Norms):
                histograms[need] = self._people.norms(need, keys)
            elif isinstance(need, Histogram):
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

    @property
    def _people(self) -> People:
        if not self.people:
            self.people.append(
                People(self.rows, self.person, self.by, self.keys if self.by else None)
            )
        return self.people[0]

    def _count_bins(self, need: Histogram, keys: pl.DataFrame) -> Passes[BinCounts]:
        bins = 1 + (need.bins.steps if isinstance(need.bins, Grid) else len(need.bins))
        rows, group = totals.numbered(self.rows, keys)
        cell = group * (0 if need.pooled else bins) + totals.bin_of(need, pl.col(f"v{need.input}"))
        weight = totals.term_of(need.weights) if need.weights else None
        if (size := bins * (1 if need.pooled else max(keys.height, 1))) <= totals.MOST_CELLS:
            table = yield from totals.tally(rows, cell, size, weight)
            cells = np.flatnonzero(table)
            return BinCounts(*np.divmod(cells, bins), table[cells])
        count = pl.len() if weight is None else weight.sum()
        counts = rows.with_columns(cell=cell).group_by("cell").agg(count=count)
        found = yield counts.filter(pl.col("cell").is_not_null(), pl.col("count") > 0).sort("cell")
        return BinCounts(*np.divmod(found["cell"].to_numpy(), bins), totals.to_ints(found["count"]))
