"""The job of a workload that draws on stored residuals, and buys only what its planner asks for.

The planner sees the precision that is held of each residual. That depends on earlier queries and
their budgets, and never on a row. Each residual that it buys with Gaussian noise is a claim, which
is drawn once: by this job, or by any other that needs it first.

Where a truncation samples the rows, each reading has another table, and residuals of two readings
add up to a table that neither had. So there a job takes all its residuals from one stored reading,
or else measures them all. It makes no claims, which other readings could draw.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import polars as pl

from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.curator import Curator
from reticent.core.engine import Cells
from reticent.core.jobs import Estimator, MeasuringJob
from reticent.core.ledger.measurements import Held, Reuse
from reticent.core.ledger.state import checksum, to_text
from reticent.core.measuring import LastRead
from reticent.core.mechanisms.measurement import Measurement, NoisyTable
from reticent.core.mechanisms.residuals import Axes, TableMechanism, Tabulation
from reticent.core.meter import Draw, Family, Meter, Price
from reticent.core.plan import tables as plan
from reticent.core.plan.codec import to_json
from reticent.core.release import Prepared
from reticent.core.stages import Stages, pack, unpack
from reticent.core.work import Load
from reticent.core.workload import Strategy, Tables, calibrate_tables, prepared


def residual_names(
    curator: Curator, question: plan.Workload, residuals: Sequence[Axes]
) -> dict[Axes, str]:
    """Each says all that its integers depend on: the snapshot, the rows and the dimensions."""
    rows = to_json(question.table, len(curator.catalog) == 1)
    place = checksum(to_text(["residual", curator.snapshot, rows]))
    dimensions = [checksum(str(to_json(each))) for each in question.dimensions]
    return {axes: checksum(place, *(dimensions[i] for i in axes)) for axes in residuals}


def is_sampled(table: plan.Table) -> bool:
    """Whether two readings may give different rows. A pin lasts only as long as its process."""

    def samples(step: plan.Step) -> bool:
        if isinstance(step, plan.TruncateRows | plan.TruncateGroups):
            return step.keep not in ("first", "last")
        return isinstance(step, plan.Join) and any(cap.sample for cap in step.caps or ())

    return any(map(samples, plan.steps_of(table)))


def whole_sets(
    question: plan.Workload, names: Mapping[Axes, str], held: Sequence[Held]
) -> list[list[Held]]:
    """The sets that have every residual and may be combined, from the least error in a cell."""
    sets: dict[object, list[Held]] = defaultdict(list)
    sampled = is_sampled(question.table)
    for each in held:
        if bool(each.reading) == sampled:
            sets[(each.entry, each.reading) if sampled else None].append(each)
    sizes = [each.size for each in question.dimensions]
    weights = {x: math.prod(sizes[i] * (sizes[i] - 1) for i in axes) for axes, x in names.items()}
    whole = (each for each in sets.values() if {x.name for x in each} == weights.keys())
    return sorted(whole, key=lambda each: sum(x.variance * weights[x.name] for x in each))


@dataclass(frozen=True)
class _Purchase:
    names: dict[Axes, str]
    mechanisms: dict[str, TableMechanism]
    """Of each residual, by its name."""
    tables: Tables
    held: list[Held]
    """Those that it draws on."""
    reuse: Reuse


@dataclass(frozen=True)
class ReusingJob(MeasuringJob):
    question: plan.Workload
    budget: PrivacyLoss
    words: str
    estimator: Estimator
    planner: Callable[[PrivacyLoss, Mapping[Axes, float]], Strategy]
    residuals: tuple[Axes, ...]
    asked: str | None = None
    """What its answer is kept under, if not its plan and its budget."""
    fresh: bool = False

    def prepare(self, curator: Curator, budget: PrivacyLoss) -> Prepared:
        purchase = self._purchase(curator, budget)
        found = prepared(
            curator, self.question, purchase.tables, partial(self._run, curator, purchase)
        )
        asked = self.asked or curator.question(found.plan or "", budget)
        load = partial(_load_of, curator, purchase)
        return replace(found, question=asked, reuse=purchase.reuse, load=load)

    def rehearse(self, curator: Curator, budget: PrivacyLoss) -> tuple[PrivacyLoss, NoisyTable]:
        """Its cost, and the law of the noise in all that it would rest on."""
        purchase = self._purchase(curator, budget)
        tables, axes = purchase.tables, {name: each for each, name in purchase.names.items()}
        held = [law_of(each, axes[each.name]) for each in purchase.held]
        return tables.price.cost, replace(tables.measure(None, Meter(tables.price)), held=held)

    def kept(self, output: NoisyTable) -> Mapping[Held, bytes]:
        """One charge may pay for several workloads, each with its own sample of the same rows."""
        reading = checksum(str(to_json(self.question))) if is_sampled(self.question.table) else ""
        return {replace(x, reading=reading): values for x, values in super().kept(output).items()}

    def _purchase(self, curator: Curator, budget: PrivacyLoss) -> _Purchase:
        """Gaussian intervals would not hold for Laplace noise, so a rho draws on Gaussian alone."""
        residuals = [Tabulation(axes, bool(axes)) for axes in tuple(self.residuals)]
        checked = calibrate_tables(curator, self.question, Strategy(_ONE, tuple(residuals)), _ONE)
        names = residual_names(
            curator, self.question, [x.tabulation.axes for x, _ in checked.parts]
        )
        wanted = () if self.fresh else tuple(names.values())
        seen = curator.account.held(wanted)
        held = [each for each in seen if each.gaussian or budget.measure != "rho"]
        axes = {name: each for each, name in names.items()}

        def strategy(held: Sequence[Held]) -> Strategy:
            precisions = dict.fromkeys(names, 0.0)
            for each in held:
                precisions[axes[each.name]] += 1 / (each.variance or 1e-150)
            return self.planner(budget, precisions)

        if sampled := is_sampled(self.question.table):
            readings = whole_sets(self.question, names, held)
            held = next((each for each in readings if not strategy(each).tabulations), [])
        tables = calibrate_tables(curator, self.question, strategy(held), budget)
        rests_on = tuple(sorted({each.entry for each in held}))
        reuse = Reuse(rests_on, () if sampled else _claims(tables, names), wanted, frozenset(seen))
        mechanisms = {names[x.tabulation.axes]: x for x, _ in checked.parts}
        return _Purchase(names, mechanisms, tables, held, reuse)

    def _run(self, curator: Curator, purchase: _Purchase, stages: Stages) -> Any:
        """A claim that has no values yet is drawn on the rho that its own charge paid."""
        account, own = curator.account, purchase.reuse.claims
        axes = {name: each for each, name in purchase.names.items()}
        values = account.values_of([*purchase.held, *(replace(x, entry=stages.entry) for x in own)])
        waiting = [each for each, stored in values.items() if stored is None]
        claimed = [
            (purchase.mechanisms[each.name], PrivacyLoss("rho", each.rho or Fraction(0)))
            for each in waiting
        ]
        bought = [] if own else purchase.tables.parts
        tables = replace(purchase.tables, parts=[*claimed, *bought])

        def finish(cells: Cells | None) -> NoisyTable:
            drawn = {
                each: pack(tables.draw(mechanism, share, cells, Meter(Price(share, share))))
                for each, (mechanism, share) in zip(waiting, claimed, strict=True)
            }
            if drawn:
                curator.require_unchanged()
                account.store_claims(drawn)
            stored = values | account.values_of(waiting)
            held = [_placed(unpack(x or b""), axes[each.name]) for each, x in stored.items()]
            new = [
                tables.draw(mechanism, share, cells, stages.meter) for mechanism, share in bought
            ]
            return NoisyTable(pl.DataFrame(), [], new, None, {}, held)

        if not tables.parts:
            return finish(None)
        return LastRead(curator.engine.read(tables.shape.query, {}, None), tables.needs, finish)


_ONE = PrivacyLoss("rho", Fraction(1))


def _load_of(curator: Curator, purchase: _Purchase) -> Load:
    """A claim that has no values may still have none when the job runs. No other can come."""
    claims = (each for each in purchase.held if each.rho is not None)
    waiting = [each for each, values in curator.account.values_of(claims).items() if not values]
    parts = [*((purchase.mechanisms[x.name], _ONE) for x in waiting), *purchase.tables.parts]
    return replace(purchase.tables, parts=parts).load if parts else Load()


def _claims(tables: Tables, names: Mapping[Axes, str]) -> tuple[Held, ...]:
    """All its measurements if they are distinct residuals under a plain rho, or else none."""
    claims, meter = {}, Meter(tables.price)
    for mechanism, share in tables.parts:
        wanted = mechanism.tabulation
        is_residual = wanted.axes in names and (wanted.residual or not wanted.axes)
        if not is_residual or share != PrivacyLoss("rho", share.amount):
            return ()
        meter.debit(share)
        law = mechanism.measure(None, share, meter)
        variance = (law.draw.deviation * law.terms["step"]) ** 2
        claims[names[wanted.axes]] = Held(names[wanted.axes], variance, True, share.amount)
    return tuple(claims.values()) if len(claims) == len(tables.parts) else ()


def law_of(held: Held, axes: Axes) -> Measurement:
    """A stored residual's noise, without its values."""
    family = Family.GAUSSIAN if held.gaussian else Family.LAPLACE
    draw = Draw(family, math.sqrt(held.variance) / Draw(family, 1).deviation)
    return Measurement("residual", (), draw, [], {"axes": axes, "step": 1.0})


def _placed(stored: Measurement, axes: Axes) -> Measurement:
    """The same dimensions may have had other positions in the workload that measured them."""
    return replace(stored, terms=stored.terms | {"axes": axes})
