"""From a query's shape and budget to its mechanisms and cost. No private row is read."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

from reticent.core.accounting.composition import nothing, split
from reticent.core.accounting.gaussian import ExactShare, allowance, delta_for_keys
from reticent.core.accounting.loss import PrivacyLoss
from reticent.core.errors import InvalidInputError, quoted
from reticent.core.mechanisms.moments import Count
from reticent.core.mechanisms.partition_selection import (
    LEAST_GROUPS,
    KeySelection,
    WeightedSelection,
)
from reticent.core.mechanisms.registry import Part, clipped_parts_for, parts_for
from reticent.core.plan.statistics import Stat, Statistic
from reticent.core.plan.tables import Aggregate
from reticent.core.stability.contributions import Change, ContributionBounds
from reticent.core.stability.queries import Shape
from reticent.core.stages import Answer, rehearse
from reticent.core.totals import Distinct, Rows
from reticent.engines.polars.public import count_keys

# Beyond these, scales and error bounds leave the range of a float.
_LEAST_BUDGET, _LARGEST_BUDGET = Fraction(1, 10**30), 10**30

_CLIPPED = (Stat.LEN, Stat.COUNT, Stat.NULL_COUNT, Stat.SUM, Stat.MEAN, Stat.VAR, Stat.STD)

Selection: TypeAlias = KeySelection | WeightedSelection


@dataclass(frozen=True)
class Calibration:
    shape: Shape
    selection: tuple[Selection, PrivacyLoss] | None
    parts: tuple[tuple[Part, PrivacyLoss], ...]
    cost: PrivacyLoss


def share_out(shape: Shape, budget: PrivacyLoss) -> Calibration:
    """Split the budget between choosing keys and the measurements. Only keys take delta."""
    query, keys = shape.query, shape.keys
    key_count = count_keys(keys.table) if keys.table and keys.counted else None
    selection = _selection(shape) if query.by and keys.table is None else None
    answered = selection.statistics if selection else ()
    statistics = [statistic for statistic in query.statistics if statistic not in answered]
    parts = _parts(shape, statistics, key_count, gaussian=budget.measure == "rho")
    if selection:
        _require_delta(shape, budget)

    weights = [selection.weight if selection else 0, *(part.measurement.weight for part in parts)]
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
        cost,
    )


def _selection(shape: Shape) -> Selection:
    """Size a group by its people where they are known, and else by its rows."""
    statistics, stability = shape.query.statistics, shape.stability
    lengths = () if shape.query.clip else tuple(s for s in statistics if s.kind is Stat.LEN)
    if shape.person is None:
        return KeySelection(lengths, Rows(), shape.contribution(None))
    if shape.query.clip and stability.contribution_of_people(shape.by, None) is None:
        votes = ContributionBounds(stability.blocks, stability.blocks, stability.blocks)
        return KeySelection((), Rows(), votes, sampled=True)
    groups = shape.contribution_of_people(None).groups // stability.blocks
    if not statistics and groups >= LEAST_GROUPS:
        return WeightedSelection(shape.person, groups, stability.blocks)
    people = tuple(s for s in statistics if _counts_people(s, shape))
    if stability.most_rows(shape.by) == 1:
        return KeySelection(people + lengths, Rows(), shape.contribution_of_people(None))
    return KeySelection(people, Distinct(shape.person), shape.contribution_of_people(None))


def _parts(
    shape: Shape, statistics: list[Statistic], key_count: int | None, gaussian: bool
) -> list[Part]:
    """Each statistic is limited by clipping, by a person's groups, or by their rows."""
    query, parts = shape.query, []
    types = [field.dtype for field in query.inputs]
    if query.clip:
        unlimited = shape.stability.contribution_of_people(shape.by, None) is None
        clipped = [
            s for s in statistics if s.kind in _CLIPPED or (unlimited and _counts_people(s, shape))
        ]
        parts += clipped_parts_for(clipped, types, query.clip, shape.stability.blocks, gaussian)
        statistics = [s for s in statistics if s not in clipped]
    people = tuple(s for s in statistics if _counts_people(s, shape))
    if people and shape.person is not None:
        parts.append(
            Part(Count(people, Distinct(shape.person), shape.contribution_of_people(key_count)))
        )
    if others := [s for s in statistics if s not in people]:
        parts += parts_for(
            others, types, shape.contribution(key_count), gaussian, key_count if query.by else 1
        )
    return parts


def _counts_people(statistic: Statistic, shape: Shape) -> bool:
    return statistic.kind is Stat.N_UNIQUE and statistic.input in shape.people


def _require_delta(shape: Shape, budget: PrivacyLoss) -> None:
    if not budget.delta and not budget.unlimited:
        raise InvalidInputError(
            f"Grouping by {quoted(field.name for field in shape.query.by)} needs either public "
            "keys or a delta.\nList the keys with .with_keys(...), or in SQL with USING KEYS, "
            "or pass delta= to choose them privately.",
            "Group by a KeySet, or choose the keys privately with an ApproxDPBudget or with "
            "loss_of(rho=..., delta=...).",
        )


def is_usable(budget: PrivacyLoss) -> bool:
    return budget.unlimited or _LEAST_BUDGET <= budget.amount <= _LARGEST_BUDGET


def require_usable(budget: PrivacyLoss) -> None:
    if not is_usable(budget):
        raise InvalidInputError(
            f"No statistic can be released at {budget}.\n"
            f"Give the query {budget.measure} above 0, between 1e-30 and 1e30."
        )


# From a query's shape and budget to its mechanisms and cost. No private row is read.

__all__ = ["Calibration", "LaplaceBudget", "calibrate", "errors", "is_additive", "is_better"]

# Here the radii of Laplace and Gaussian noise stand as their standard deviations do.
_ALPHA = 0.1


@dataclass(frozen=True, repr=False)
class LaplaceBudget(PrivacyLoss):
    """An (epsilon, delta) whose user has asked for Laplace noise."""


def calibrate(shape: Shape, budget: PrivacyLoss) -> Calibration:
    """Epsilon takes Laplace noise and rho Gaussian. With a delta, epsilon takes the better one."""
    asked_for = isinstance(budget, LaplaceBudget)
    budget = PrivacyLoss(**vars(budget)) if asked_for else budget
    plain = share_out(shape, budget)
    has_choice = budget.measure == "epsilon" and budget.delta and not budget.unlimited
    if asked_for or not has_choice or not plain.cost.amount:
        return plain
    gaussian = _with_gaussian_noise(plain, budget)
    if gaussian and is_better(errors(rehearse(gaussian)), errors(rehearse(plain))):
        return gaussian
    return plain


def is_additive(query: Aggregate) -> bool:
    """Whether all of its noise is added to integers, where a quantile is selected."""
    return all(statistic.kind is not Stat.QUANTILE for statistic in query.statistics)


def errors(rehearsal: Answer) -> list[float]:
    """Each statistic's predicted error, and the threshold for keys."""
    found = [float(each.predict(_ALPHA).accuracy) for each in rehearsal.estimates.values()]
    return found + ([float(rehearsal.sizes.threshold)] if rehearsal.sizes else [])


def is_better(ours: Sequence[float], theirs: Iterable[float]) -> bool:
    """By the geometric mean, since errors are in many units. A tie is not worth a delta."""
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if a != b]
    return (
        all(b for _, b in pairs) and sum(math.log(a / b) if a else -math.inf for a, b in pairs) < 0
    )


def _with_gaussian_noise(plain: Calibration, budget: PrivacyLoss) -> Calibration | None:
    """The same query under the rho that the budget allows. It costs the whole budget."""
    shape, selection = plain.shape, plain.selection and plain.selection[0]
    epsilon, delta, additive = budget.amount, budget.delta, is_additive(plain.shape.query)
    if selection is not None and not isinstance(selection, KeySelection):
        return None
    whole = allowance(epsilon, delta, additive)
    if not is_usable(whole):
        return None
    if selection is None:
        return replace(share_out(shape, whole), cost=budget)
    contribution = selection.contribution
    if isinstance(whole, ExactShare) and (contribution.per_group, contribution.change) == (
        1,
        Change.ADD_OR_REMOVE,
    ):
        trial = share_out(shape, replace(whole, delta=delta)).selection
        assert trial is not None
        groups = min(contribution.rows, contribution.groups)
        for_keys = delta_for_keys(whole, trial[1].amount, groups, epsilon, delta)
    else:
        whole, for_keys = allowance(epsilon, delta / 2, additive), delta / 2
    if for_keys == Fraction(0) or not is_usable(whole):
        return None
    return replace(share_out(shape, replace(whole, delta=for_keys)), cost=budget)
