"""The job of a workload: many tables by listed columns, from one reading of the rows.

Which tables to measure, and with what weights, is the choice of a planner that sees only public
facts. It is not trusted: the noise for each is worked out here, and the meter pays for it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import polars as pl

from reticent.core.accounting.loss import PrivacyLoss, nothing, require_usable, split
from reticent.core.contingency import contribution_of
from reticent.core.curator import Curator
from reticent.core.engine import Cells
from reticent.core.errors import InvalidInputError
from reticent.core.exact import Ints, combine, sum_over
from reticent.core.jobs import (
    Estimator,
    MeasuringJob,
    check_on_engine,
    partitions_of,
    shape_of,
    text_of,
)
from reticent.core.measuring import LastRead
from reticent.core.mechanisms.measurement import Measurement, NoisyTable
from reticent.core.mechanisms.moments import grid_for
from reticent.core.mechanisms.residuals import (
    MOST_CELLS,
    MOST_RESIDUALS,
    Axes,
    Movement,
    TableMechanism,
    Tabulation,
    cover,
)
from reticent.core.meter import Meter, Price
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import check_form
from reticent.core.plan.declaration import Catalog
from reticent.core.plan.expressions import Call, Literal
from reticent.core.plan.statistics import Stat, Statistic, read_bounds
from reticent.core.plan.types import INT
from reticent.core.plan.typing import resolve
from reticent.core.release import Prepared
from reticent.core.stability.partitions import row_wise_source
from reticent.core.stability.queries import Shape, analyse
from reticent.core.stages import Stages
from reticent.core.totals import Exact, Grid, GridSum, Marginal, Present, Rows
from reticent.core.validation import validate
from reticent.core.work import Load

_LENGTH = Statistic("", Stat.LEN)
# An engine counts a few tables of up to this many cells, and the others are sums of those.
_CELLS_IN_A_COUNT = 2**17
# A strategy may measure wider tables, and whole ones beside their residuals.
_ROOM = 3


@dataclass(frozen=True)
class Strategy:
    """What to measure, and the loss that those measurements divide between them."""

    spends: PrivacyLoss
    tabulations: tuple[Tabulation, ...]


@dataclass(frozen=True)
class WorkloadJob(MeasuringJob):
    question: plan.Workload
    budget: PrivacyLoss | None
    words: str
    estimator: Estimator
    planner: Callable[[PrivacyLoss], Strategy]

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        tables = calibrate_tables(curator, self.question, self.planner(budget), budget)
        return prepared(curator, self.question, tables, partial(tables.start, curator))

    def rehearse(self, curator: Curator, budget: PrivacyLoss) -> tuple[PrivacyLoss, NoisyTable]:
        """Its cost, and its measurements with no values, which hold the law of their noise."""
        tables = calibrate_tables(curator, self.question, self.planner(budget), budget)
        return tables.price.cost, tables.measure(None, Meter(tables.price))


def prepared(
    curator: Curator, question: plan.Workload, tables: "Tables", run: Callable[[Stages], Any]
) -> Prepared:
    table, check = question.table, partial(check_on_engine, curator, tables.shape)
    text, partitions = text_of(curator, question), partitions_of(curator, table)
    scan = row_wise_source(table)
    return Prepared(tables.price, run, check, text, partitions, scan, load=lambda: tables.load)


def movement_of(table: plan.Table, catalog: Catalog) -> Movement:
    cells = contribution_of(table, catalog)
    return Movement(
        analyse(plan.Aggregate(table, (), (), (_LENGTH,)), catalog).contribution(None), cells
    )


@dataclass(frozen=True)
class Tables:
    """A workload's mechanisms, each with its share. Its query has an input for each dimension."""

    shape: Shape
    sizes: tuple[int, ...]
    grids: dict[int, Grid]
    parts: list[tuple[TableMechanism, PrivacyLoss]]
    price: Price

    @cached_property
    def needs(self) -> list[Marginal]:
        wanted = (self._needs(mechanism.tabulation.axes) for mechanism, _ in self.parts)
        return list(dict.fromkeys(need for needs in wanted for need in needs))

    @property
    def load(self) -> Load:
        cells = sum(math.prod(mechanism.shape) for mechanism, _ in self.parts)
        return Load(self.shape.query, [self.needs], cells)

    def start(self, curator: Curator, stages: Stages) -> LastRead:
        reading = curator.engine.read(self.shape.query, {}, None)
        return LastRead(reading, self.needs, partial(self.measure, meter=stages.meter))

    def measure(self, cells: Cells | None, meter: Meter) -> NoisyTable:
        """With no `cells`, this gives only the law of the noise."""
        found = [self.draw(mechanism, share, cells, meter) for mechanism, share in self.parts]
        return NoisyTable(pl.DataFrame(), [], found, None, {})

    def draw(
        self, mechanism: TableMechanism, share: PrivacyLoss, cells: Cells | None, meter: Meter
    ) -> Measurement:
        exact = None if cells is None else self._exact(mechanism.tabulation.axes, cells.exact)
        return mechanism.measure(exact, share, meter)

    @cached_property
    def _cover(self) -> dict[Axes, Axes]:
        coded = (self._coded(mechanism.tabulation.axes) for mechanism, _ in self.parts)
        return cover(coded, self.sizes, min(_CELLS_IN_A_COUNT, 4 * MOST_CELLS // len(self.parts)))

    def _coded(self, axes: Axes) -> Axes:
        return tuple(i for i in axes if i not in self.grids)

    def _needs(self, axes: Axes) -> list[Marginal]:
        """The rows of a wider table or, for a number, also its values and their sum."""
        wide = self._cover[self._coded(axes)]
        count = partial(Marginal, wide, tuple(self.sizes[i] for i in wide))
        needs = [count(Rows())]
        for i in set(axes) & self.grids.keys():
            present = Present(i) if self.sizes[i] == 3 else Rows()
            needs += [count(present), count(GridSum(i, self.grids[i]))]
        return needs

    def _exact(self, axes: Axes, exact: Exact) -> Ints:
        """A number at t of R steps adds R - t and t to its two ends, and a missing one R alone."""
        rows, *numbers = (
            sum_over(exact.marginals[need], [i not in axes for i in need.inputs])
            for need in self._needs(axes)
        )
        if not numbers:
            return rows
        (i,) = set(axes) & self.grids.keys()
        r = self.grids[i].steps
        forms = [(0, r, -1), (0, 0, 1), (r, -r, 0)][: self.sizes[i]]
        return np.stack([combine(form, [rows, *numbers]) for form in forms], axes.index(i))


def calibrate_tables(
    curator: Curator, question: plan.Workload, strategy: Strategy, budget: PrivacyLoss
) -> Tables:
    """Every row is in one cell of each table, since a code that is out of range counts as 0."""
    check_form(question)
    table, dimensions = question.table, tuple(enumerate(question.dimensions))
    schema = validate(table, curator.catalog, curator.confined_to, plan.Table).schema
    sizes, grids, inputs = tuple(d.size for _, d in dimensions), {}, []
    for i, each in dimensions:
        field = plan.Field("", *resolve(each.values, schema))
        _require(2 <= each.size <= (3 if each.bounds else MOST_CELLS) and field.dtype.is_numeric)
        if each.bounds:
            grids[i] = grid_of(each)
        else:
            within = Call("within", (each.values,), (0, each.size - 1))
            field = plan.Field("", *resolve(Call("coalesce", (within, Literal(0, INT))), schema))
        inputs.append(field)
    # Equal inputs would be merged, and so lose their places.
    named = tuple(plan.Field(str(i), x.expr, x.dtype) for i, x in enumerate(inputs))
    shape = shape_of(curator, plan.Aggregate(table, (), named, (_LENGTH,)))
    movement, mechanisms = movement_of(table, curator.catalog), []
    for wanted in tuple(strategy.tabulations):
        axes, weight, residual = tuple(wanted.axes), wanted.weight, bool(wanted.residual)
        _require(all(type(i) is int and 0 <= i < len(sizes) for i in axes))
        _require(axes == tuple(sorted(set(axes))) and type(weight) is int and weight > 0)
        units = [grids[i].steps for i in axes if i in grids]
        _require(len(units) <= 1)
        cells, unit = tuple(sizes[i] for i in axes), math.prod(units)
        signed = bool(wanted.signed)
        _require(not signed or (cells[-1:] == (2,) and not residual))
        mechanisms.append(
            TableMechanism(Tabulation(axes, residual, weight, signed), cells, unit, movement)
        )
    _require(len(mechanisms) <= _ROOM * MOST_RESIDUALS)
    _require(sum(math.prod(each.shape) for each in mechanisms) <= _ROOM * MOST_CELLS)
    is_free = all(movement.is_public(each.shape) for each in mechanisms)
    spends = nothing(budget) if is_free else strategy.spends
    price = Price(budget, spends)
    price = Price(spends, spends) if spends.measure == budget.measure else price
    return Tables(shape, sizes, grids, _shared_out(mechanisms, spends), price)


def grid_of(dimension: plan.Dimension) -> Grid:
    return grid_for(read_bounds(dimension.bounds), {Stat.MEAN}, whole=False)


def _shared_out(
    mechanisms: Sequence[TableMechanism], spends: PrivacyLoss
) -> list[tuple[TableMechanism, PrivacyLoss]]:
    weights = [x.tabulation.weight * (not x.movement.is_public(x.shape)) for x in mechanisms]
    if not any(weights):
        return [(each, nothing(spends)) for each in mechanisms]
    require_usable(spends)
    _require(max(weights) <= 2**64)
    return list(zip(mechanisms, split(spends, weights), strict=True))


def _require(holds: bool) -> None:
    if not holds:
        raise InvalidInputError(
            "This workload is refused: its tables do not fit its dimensions, or are too large.\n"
            "Build it with context.batch."
        )
