"""A query with one of its budget, bounds or limits set to another value."""

from dataclasses import dataclass, replace

from reticent.accounting.loss import PrivacyLoss, loss_of
from reticent.base.errors import InvalidInputError, quoted
from reticent.base.exact import positive_int, rational
from reticent.base.statistics import AUTO_SHARE, Bounds, Stat, Statistic, read_bounds, read_clip
from reticent.plan.tables import Aggregate, Table, TruncateGroups, TruncateRows
from reticent.release.answer import Chosen
from reticent.release.previews.plans import rewritten, steps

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
        loss = loss_of(**{setting: amount}, delta=budget.delta)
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
    if not any(isinstance(step, kind) for step in steps(table)):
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
    bounded = [s for s in query.statistics if s.kind.needs_bounds and not s.candidates]
    inputs = {s.input for s in bounded if column in (None, s.name)}
    if len(inputs) != 1:
        raise _which("bounds", bounded, column)
    changed = {
        s: replace(s, bounds=bounds, auto_bounds=False) for s in bounded if s.input in inputs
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
    clipped = [s for s in query.statistics if s.kind is not Stat.QUANTILE]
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
