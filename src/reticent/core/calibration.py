"""From a query's shape and budget to its mechanisms and price. No private row is read."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import TypeAlias

from reticent.core.accounting.gaussian import ExactShare, delta_for_keys, for_gaussian_noise
from reticent.core.accounting.loss import PrivacyLoss, nothing, require_usable, split
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.measuring import Calibration, Selection, rehearse
from reticent.core.mechanisms.measurement import Advisor, Setting
from reticent.core.mechanisms.moments import Count
from reticent.core.mechanisms.partition_selection import (
    LEAST_GROUPS,
    KeySelection,
    WeightedSelection,
)
from reticent.core.mechanisms.registry import REGISTRY, Part, clipped_parts_for, parts_for
from reticent.core.meter import Price
from reticent.core.plan.missing import is_complete
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Aggregate, Table
from reticent.core.stability.contributions import Change
from reticent.core.stability.queries import Shape
from reticent.core.totals import Distinct, Rows

MOST_KEYS = 200_000_000

CountRows: TypeAlias = Callable[[Table], int]


@dataclass(frozen=True, repr=False)
class LaplaceBudget(PrivacyLoss):
    """An (epsilon, delta) whose user has asked for Laplace noise."""


def calibrate(
    shape: Shape, budget: PrivacyLoss, advisor: Advisor, count_rows: CountRows
) -> Calibration:
    """Epsilon takes Laplace noise and rho Gaussian. With a delta, epsilon takes the better one."""
    counted = shape.keys.table if shape.keys.counted else None
    keys = within_key_limit(count_rows(counted)) if counted else None
    asked_for = isinstance(budget, LaplaceBudget)
    budget = PrivacyLoss(**vars(budget)) if asked_for else budget
    share_out = partial(_share_out, shape, keys, advisor)
    plain = share_out(budget)
    weighted = plain.selection and isinstance(plain.selection[0], WeightedSelection)
    if weighted and budget.measure == "epsilon" and not budget.unlimited:
        halved = for_gaussian_noise(budget, additive=True, thresholds=True) or nothing(budget)
        return replace(share_out(halved), price=Price(budget, halved))
    if asked_for or not plain.price.cost.amount:
        return plain
    gaussian = _with_gaussian_noise(plain, budget, share_out)
    return gaussian if gaussian and advisor.prefers(rehearse(gaussian), rehearse(plain)) else plain


def within_key_limit(keys: int) -> int:
    if keys > MOST_KEYS:
        raise InvalidInputError(
            f"The query has {keys:,} public keys, and the limit is {MOST_KEYS:,}.\n"
            "Group by fewer columns, or list only the combinations that can occur."
        )
    return keys


def is_additive(query: Aggregate) -> bool:
    return all(REGISTRY[statistic.kind].additive for statistic in query.statistics)


def _with_gaussian_noise(
    plain: Calibration, budget: PrivacyLoss, share_out: Callable[[PrivacyLoss], Calibration]
) -> Calibration | None:
    """The same query under the rho that the budget buys. It costs the whole budget."""
    additive, shared = is_additive(plain.shape.query), None
    whole = for_gaussian_noise(budget, additive, thresholds=False)
    if whole and plain.selection and isinstance(selection := plain.selection[0], KeySelection):
        moved = selection.contribution
        by_one = moved.per_group == 1 and moved.change is Change.ADD_OR_REMOVE
        if isinstance(whole, ExactShare) and by_one:
            trial = share_out(replace(whole, delta=budget.delta)).selection
            assert trial is not None
            shared = trial[1].amount, min(moved.rows, moved.groups)
            for_keys = delta_for_keys(whole, *shared, budget.amount, budget.delta)
            whole = replace(whole, delta=for_keys) if for_keys else None
        else:
            whole = for_gaussian_noise(budget, additive, thresholds=True)
    return replace(share_out(whole), price=Price(budget, whole, shared)) if whole else None


def _share_out(
    shape: Shape, keys: int | None, advisor: Advisor, budget: PrivacyLoss
) -> Calibration:
    """Split the budget between partition selection and the rest. Only the first takes delta."""
    query = shape.query
    selection = _selection(shape) if query.by and shape.keys.table is None else None
    answered = selection.statistics if selection else ()
    statistics = [statistic for statistic in query.statistics if statistic not in answered]
    types = [field.dtype for field in query.inputs]
    complete = [
        i
        for i, field in enumerate(query.inputs)
        if shape.stability.public_lengths and is_complete(field.expr, query.table)
    ]
    gaussian, groups = budget.measure == "rho", keys if query.by else 1
    setting = Setting(types, shape.votes, gaussian, advisor, groups, complete)
    parts = _parts(shape, statistics, keys, setting)
    if selection:
        _require_delta(shape, budget)

    weights = [selection.weight if selection else 0, *(part.mechanism.weight for part in parts)]
    if any(weights):
        require_usable(budget)
        cost = budget if selection else replace(budget, delta=Fraction(0))
        first, *shares = split(replace(budget, delta=Fraction(0)), weights)
    else:
        first = cost = nothing(budget)
        shares = [cost] * len(parts)
    return Calibration(
        shape,
        (selection, replace(first, delta=budget.delta)) if selection else None,
        tuple(zip(parts, shares, strict=True)),
        Price(cost, cost),
    )


def _selection(shape: Shape) -> Selection:
    """Size a group by its people where they are known, and else by its rows."""
    statistics, stability = shape.query.statistics, shape.stability
    lengths = () if shape.query.clip else tuple(s for s in statistics if s.kind is Stat.LEN)
    if shape.person is None:
        return KeySelection(lengths, Rows(), shape.contribution(None))
    if shape.query.clip and stability.contribution_of_people(shape.by, None) is None:
        return KeySelection((), Rows(), shape.votes, sampled=True)
    groups = shape.contribution_of_people(None).groups // stability.blocks
    if not statistics and groups >= LEAST_GROUPS:
        return WeightedSelection(shape.person, groups, stability.blocks)
    people = tuple(s for s in statistics if shape.counts_people(s))
    if stability.most_rows(shape.by) == 1:
        return KeySelection(people + lengths, Rows(), shape.contribution_of_people(None))
    return KeySelection(people, Distinct(shape.person), shape.contribution_of_people(None))


def _parts(
    shape: Shape, statistics: list[Statistic], keys: int | None, setting: Setting
) -> list[Part]:
    """Each statistic is limited by clipping, by a person's groups, or by their rows."""
    parts = []
    if clip := shape.query.clip:
        unlimited = shape.stability.contribution_of_people(shape.by, None) is None
        clipped = [
            s
            for s in statistics
            if REGISTRY[s.kind].clippable or (unlimited and shape.counts_people(s))
        ]
        parts += clipped_parts_for(clipped, clip, setting)
        statistics = [s for s in statistics if s not in clipped]
    people = tuple(filter(shape.counts_people, statistics))
    if people and shape.person is not None:
        parts.append(
            Part(Count(people, Distinct(shape.person), shape.contribution_of_people(keys)))
        )
    if others := [s for s in statistics if s not in people]:
        parts += parts_for(others, replace(setting, contribution=shape.contribution(keys)))
    return parts


def _require_delta(shape: Shape, budget: PrivacyLoss) -> None:
    if not budget.delta and not budget.unlimited:
        raise InvalidInputError(
            f"Grouping by {quoted(field.name for field in shape.query.by)} needs either public "
            "keys or a delta.\nList the keys with .with_keys(...), or in SQL with USING KEYS, "
            "or pass delta= to choose them privately.",
            "Group by a KeySet, or choose the keys privately with an ApproxDPBudget or with "
            "loss_of(rho=..., delta=...).",
        )
