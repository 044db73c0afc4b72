"""A query's mechanisms, and each one's share of a budget in one kind of noise."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeAlias

from reticent.accounting.composition import nothing, split
from reticent.accounting.loss import PrivacyLoss
from reticent.analysis.aggregates import Shape
from reticent.base.errors import InvalidInputError, quoted
from reticent.base.statistics import Stat, Statistic
from reticent.base.totals import Distinct, Rows
from reticent.base.unit import Reach
from reticent.mechanisms.choice import Part, clipped_parts_for, parts_for
from reticent.mechanisms.counts import Count
from reticent.mechanisms.keys import KeySelection
from reticent.mechanisms.weighted_keys import LEAST_GROUPS, WeightedSelection
from reticent.release.public_tables import count_keys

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
    statistics, influence = shape.query.statistics, shape.influence
    lengths = () if shape.query.clip else tuple(s for s in statistics if s.kind is Stat.LEN)
    if shape.person is None:
        return KeySelection(lengths, Rows(), shape.reach(None))
    if shape.query.clip and influence.reach_of_people(shape.by, None) is None:
        votes = Reach(influence.blocks, influence.blocks, influence.blocks)
        return KeySelection((), Rows(), votes, sampled=True)
    groups = shape.reach_of_people(None).groups // influence.blocks
    if not statistics and groups >= LEAST_GROUPS:
        return WeightedSelection(shape.person, groups, influence.blocks)
    people = tuple(s for s in statistics if _counts_people(s, shape))
    if influence.most_rows(shape.by) == 1:
        return KeySelection(people + lengths, Rows(), shape.reach_of_people(None))
    return KeySelection(people, Distinct(shape.person), shape.reach_of_people(None))


def _parts(
    shape: Shape, statistics: list[Statistic], key_count: int | None, gaussian: bool
) -> list[Part]:
    """Each statistic is limited by clipping, by a person's groups, or by their rows."""
    query, parts = shape.query, []
    types = [field.dtype for field in query.inputs]
    if query.clip:
        unlimited = shape.influence.reach_of_people(shape.by, None) is None
        clipped = [
            s for s in statistics if s.kind in _CLIPPED or (unlimited and _counts_people(s, shape))
        ]
        parts += clipped_parts_for(clipped, types, query.clip, shape.influence.blocks, gaussian)
        statistics = [s for s in statistics if s not in clipped]
    people = tuple(s for s in statistics if _counts_people(s, shape))
    if people and shape.person is not None:
        parts.append(Part(Count(people, Distinct(shape.person), shape.reach_of_people(key_count))))
    if others := [s for s in statistics if s not in people]:
        parts += parts_for(
            others, types, shape.reach(key_count), gaussian, key_count if query.by else 1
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
