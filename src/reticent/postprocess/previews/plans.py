"""The other plans that a preview compares a query with: with no limits, or another setting."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from reticent.core.accounting.loss import PrivacyLoss, loss_of
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.exact import positive_int, rational
from reticent.core.mechanisms.measurement import Chosen
from reticent.core.mechanisms.registry import REGISTRY
from reticent.core.plan import tables as plan
from reticent.core.plan.expressions import columns_of
from reticent.core.plan.statistics import (
    AUTO_SHARE,
    Bounds,
    Stat,
    Statistic,
    read_bounds,
    read_clip,
)
from reticent.core.plan.tables import Aggregate, Table, TruncateGroups, TruncateRows
from reticent.engines.lowering import Wanted, also, read_by


def rewritten(table: plan.Table, change: Callable[[plan.Table], plan.Table]) -> plan.Table:
    """The plan with `change` made to every step, from the sources up."""
    inputs: dict[str, Any] = {n: rewritten(inner, change) for n, inner in _inputs(table).items()}
    return change(replace(table, **inputs))


def without_limits(table: plan.Table, sources: Mapping[str, plan.Public]) -> plan.Table:
    """The same steps as a public table, with none that drops rows to limit a person."""

    def lifted(step: plan.Table) -> plan.Table:
        match step:
            case plan.Scan(name):
                return sources[name]
            case plan.TruncateRows(inner) | plan.TruncateGroups(inner) | plan.Pinned(inner):
                return inner
            case plan.Join():
                return replace(step, caps=None)
            case plan.Explode():
                return replace(step, limit=None)
            case plan.Apply():
                return replace(step, most_rows=None)
        return step

    return rewritten(table, lifted)


def samples(table: plan.Table) -> bool:
    """Whether it may keep other rows each time that it runs."""
    return any(
        isinstance(step, plan.TruncateRows | plan.TruncateGroups)
        or (isinstance(step, plan.Join) and step.caps is not None)
        for step in plan.steps_of(table)
    )


def columns_read(table: plan.Table, wanted: Wanted) -> Iterator[tuple[str, Wanted]]:
    """Each use of a private table, with names among which are all the columns that it needs."""
    match table:
        case plan.Scan(name):
            yield name, wanted
        case plan.DeclaredKeys(name, fields):
            yield name, read_by(fields)
        case plan.Filter(inner, predicate):
            yield from columns_read(inner, also(wanted, columns_of(predicate)))
        case plan.Project(inner, fields):
            used = (each for each in fields if wanted is None or each.name in wanted)
            yield from columns_read(inner, read_by(used))
        case plan.TruncateRows() | plan.TruncateGroups():
            orders = table.keep if isinstance(table.keep, tuple) else ()
            read = read_by([*table.by, *(order.field for order in orders)])
            yield from columns_read(table.table, also(wanted, {table.identifier, *read}))
        case plan.Join(left, right, on, how):
            added = () if how in ("semi", "anti") else wanted
            yield from columns_read(left, also(wanted, (name for name, _ in on)))
            yield from columns_read(right, also(added, (name for _, name in on)))
        case plan.PerPerson(inner, by, summaries):
            used = (each.input for each in summaries if wanted is None or each.name in wanted)
            yield from columns_read(inner, read_by([*by, *used]))
        case plan.Window() | plan.Explode():
            yield from columns_read(table.table, also(wanted, read_by(plan.fields_of(table))))
        case plan.Pinned(inner) | plan.Repeat(inner):
            yield from columns_read(inner, wanted)
        case plan.Union(left, right):
            yield from columns_read(left, wanted)
            yield from columns_read(right, wanted)
        case _:
            for inner in _inputs(table).values():
                yield from columns_read(inner, None)


def _inputs(table: plan.Table) -> dict[str, plan.Table]:
    return {n: getattr(table, n) for n in ("table", "left", "right") if hasattr(table, n)}


_LIMITS = {
    "max_rows": (TruncateRows, "truncate_per_group"),
    "max_groups": (TruncateGroups, "truncate_num_groups"),
}


@dataclass(frozen=True)
class Variant:
    value: float | Bounds
    query: Aggregate
    budget: PrivacyLoss


def vary(
    query: Aggregate, budget: PrivacyLoss, setting: str, value: object, column: str | None
) -> Variant:
    if setting in ("epsilon", "rho"):
        amount = rational(value, setting)
        loss = (
            loss_of(amount, budget.delta)
            if setting == "epsilon"
            else loss_of(None, budget.delta, amount)
        )
        if setting == budget.measure:  # A budget's class may ask for a kind of noise.
            loss = replace(budget, amount=amount, unlimited=False)
        return Variant(float(amount), query, loss)
    if setting in _LIMITS:
        limit = positive_int(value, f"Each of {setting}")
        return Variant(limit, replace(query, table=_limited(query.table, setting, limit)), budget)
    if setting == "bounds":
        bounds = read_bounds(value)
        return Variant(bounds, _bounded(query, bounds, column), budget)
    norm = read_clip(rational(value, "Each norm"), AUTO_SHARE).norms
    assert isinstance(norm, float)
    return Variant(norm, _clipped(query, norm, column), budget)


def as_chosen(query: Aggregate, chosen: Chosen) -> Aggregate:
    """The query as if it had been given the bounds and norms that one release chose."""
    statistics = []
    for statistic in query.statistics:
        made = chosen.get(statistic.name, {})
        if isinstance(norm := made.get("norm"), float):
            query = _clipped(query, norm, statistic.name)
        if isinstance(bounds := made.get("bounds"), tuple):
            statistic = replace(statistic, bounds=bounds, auto_bounds=False)
        statistics.append(statistic)
    return replace(query, statistics=tuple(statistics))


def _limited(table: Table, setting: str, limit: int) -> Table:
    kind, method = _LIMITS[setting]
    if not any(isinstance(step, kind) for step in plan.steps_of(table)):
        raise InvalidInputError(
            f"The query has no limit for {setting}= to change.\n"
            f"Preview one that has, as from .{method}(...)."
        )

    def change(step: Table) -> Table:
        if isinstance(step, TruncateRows | TruncateGroups) and isinstance(step, kind):
            return replace(step, limit=limit)
        return step

    return rewritten(table, change)


def _bounded(query: Aggregate, bounds: Bounds, column: str | None) -> Aggregate:
    """Statistics of the same values change together, so that they go on sharing noise."""
    bounded = [
        s
        for s in query.statistics
        if REGISTRY[s.kind].bounded and not (s.candidates or s.other_bounds)
    ]
    inputs = {s.inputs for s in bounded if column in (None, s.name)}
    if len(inputs) != 1:
        raise _which("bounds", bounded, column)
    changed = {
        s: replace(s, bounds=bounds, auto_bounds=False) for s in bounded if s.inputs in inputs
    }
    return replace(query, statistics=tuple(changed.get(s, s) for s in query.statistics))


def _clipped(query: Aggregate, norm: float, column: str | None) -> Aggregate:
    """A norm that all statistics share changes for all."""
    if query.clip is None:
        raise InvalidInputError(
            "The query has no norm to change.\nPreview one that has, from .clip_per_person()."
        )
    if not isinstance(query.clip.norms, tuple):
        return replace(query, clip=replace(query.clip, norms=norm))
    clipped = [s for s in query.statistics if REGISTRY[s.kind].clippable or s.kind is Stat.N_UNIQUE]
    names = [s.name for s in clipped if column in (None, s.name)]
    if len(names) != 1:
        raise _which("norm", clipped, column)
    norms = {**dict(query.clip.norms), names[0]: norm}
    return replace(query, clip=replace(query.clip, norms=tuple(sorted(norms.items()))))


def _which(setting: str, having: list[Statistic], column: str | None) -> InvalidInputError:
    if not having:
        return InvalidInputError(f"The query has no {setting} to change.\nSweep its budget.")
    cause = "It is unclear whose" if column is None else f'"{column}" has no'
    return InvalidInputError(
        f"{cause} {setting} to change.\nPass column=, one of {quoted(s.name for s in having)}."
    )
