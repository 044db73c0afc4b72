"""Aggregates on Polars' streaming engine."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from reticent.core.engine import Cells, Draw, Read
from reticent.core.exact import Ints
from reticent.core.plan import tables as plan
from reticent.core.plan.tables import Aggregate, Field, Public
from reticent.core.plan.types import Schema
from reticent.core.totals import Clipped, Distinct, Exact, Need, Norms, Rows, RowTotal, Total
from reticent.engines.lowering import IsSeeded, Pins
from reticent.engines.polars import totals
from reticent.engines.polars.clipping import People
from reticent.engines.polars.keys import as_keys, numbered, rough_place
from reticent.engines.polars.running import Passes, flags, join, run_together
from reticent.engines.polars.tables import Lowering, Tables
from reticent.engines.polars.tallies import tally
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
            *as_keys([frame.column(each.name) for each in by], key_types),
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
        """Only a query that clips people asks for this, and it needs them sorted anyway."""
        return replace(self, rows=self._people.one_row_each(self.draw).lazy(), people=[])

    def cells(self, needs: Sequence[Need]) -> Cells:
        return run_together([self.passes(needs)])[0]

    def passes(self, needs: Sequence[Need]) -> Passes[Cells]:
        """A hash table that has to find or match the keys also takes the totals, if it can."""
        needs = list(dict.fromkeys(needs))
        of_people = [need for need in needs if isinstance(need, Clipped | Norms)]
        keys = self._people.keys if of_people else self.keys if self.by else pl.DataFrame()
        place = None if keys is None else rough_place(keys)
        plain = [need for need in needs if isinstance(need, RowTotal)]
        hashed: list[RowTotal] = []
        if place is None or any(isinstance(need, Distinct) for need in plain):
            are_short = all(totals.fits_a_word(need, self.may_be_long) for need in plain)
            hashed = [need for need in plain if are_short or isinstance(need, Distinct)]
        integers: dict[Total, Ints] = {}
        if hashed or keys is None:
            terms, sums = totals.sum_up_terms(hashed or [Rows()])
            found = yield self._by_key(self.rows.with_columns(terms), sums, keys)
            keys = pl.DataFrame([found[name] for name in self.by])
            integers |= {total: totals.to_ints(found[f"t{i}"]) for i, total in enumerate(hashed)}
        exact = Exact(keys.height if self.by else 1, {}, {})
        rest = [x for x in needs if x not in hashed and not isinstance(x, Clipped | Norms)]
        if rest:
            rows, place = numbered(self.rows, keys) if place is None else (self.rows, place)
            exact = yield from tally(rows, place if self.by else None, exact.groups, rest)
        histograms = dict(exact.histograms)
        for need in of_people:
            if isinstance(need, Norms):
                histograms[need] = self._people.norms(need)
            elif not need.coordinate:
                coordinates = enumerate(self._people.clipped(need))
                integers |= {replace(need, coordinate=i): each for i, each in coordinates}
        return Cells(
            keys, replace(exact, totals=integers | {**exact.totals}, histograms=histograms)
        )

    def _by_key(
        self, rows: pl.LazyFrame, sums: Sequence[pl.Expr], keys: pl.DataFrame | None
    ) -> pl.LazyFrame:
        if not self.by:
            return rows.select(sums)
        groups = rows.group_by(self.by).agg(sums)
        if keys is None:
            return groups.sort(self.by, nulls_last=True)
        return join(keys.lazy(), groups, self.by, "left", in_order=True)

    @property
    def _people(self) -> People:
        keys = self.keys if self.by else None
        if not self.people:
            self.people.append(People.of(self.rows, self.person, self.by, keys))
        elif keys is not None:
            self.people[0] = self.people[0].within(keys)
        return self.people[0]
